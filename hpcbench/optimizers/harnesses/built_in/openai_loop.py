"""The `openai` harness: the built-in loop on the official SDK."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import openai

from hpcbench.optimizers.harnesses.built_in.cut_off import TokenLimits
from hpcbench.optimizers.harnesses.built_in.loop import ModelReply, NewChat, run_loop
from hpcbench.optimizers.harnesses.built_in.responses_loop import ResponsesChat
from hpcbench.optimizers.harnesses.built_in.sent_back import parsable
from hpcbench.optimizers.meter.apis import APIS, ReplyBuilder
from hpcbench.optimizers.task.task import AgentTask
from hpcbench.store.transcript import ToolCall

API = APIS["chat"]


def run(task: AgentTask) -> None:
    with chats(task) as new_chat:
        run_loop(task, new_chat)


@contextmanager
def chats(task: AgentTask) -> Iterator[NewChat]:
    """Yield a function that starts conversations on the setup's API. Retries and time limits are the meter's."""
    with openai.DefaultHttpxClient(trust_env=False, verify=False) as http:
        url = f"{task.url}/v1"
        client = openai.OpenAI(base_url=url, api_key=task.token, http_client=http, max_retries=0, timeout=None)
        if task.conditions.api == "responses":
            yield partial(ResponsesChat, client, TokenLimits.of(task), task.conditions.stream)
        else:
            yield partial(CompletionsChat, client, TokenLimits.of(task))


class CompletionsChat:
    """A Chat on the chat completions API."""

    def __init__(self, client: openai.OpenAI, limits: TokenLimits, system: str, tools: list[dict[str, Any]]) -> None:
        self._client = client
        self._limits = limits
        self._messages: list[Any] = [{"role": "system", "content": system}] if system else []
        self._options: dict[str, Any] = {"tools": list(map(API.tool, tools))} if tools else {}

    def ask(self, text: str) -> ModelReply:
        return self._send([{"role": "user", "content": text}])

    def answer(self, results: Sequence[tuple[ToolCall, str]]) -> ModelReply:
        return self._send([{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in results])

    def _send(self, messages: list[dict[str, Any]]) -> ModelReply:
        self._messages += messages
        completion = self._client.chat.completions.create(model="model", messages=self._messages, **self._options)
        whole = completion.model_dump(exclude_none=True, warnings=False)
        reply = ReplyBuilder()
        API.read(whole, reply)
        calls = reply.tool_calls
        message = whole["choices"][0].get("message", {})
        # The server's own fields, such as its reasoning, go back to it as they came.
        kept = {key: value for key, value in message.items() if value not in ([], "")}
        for sent, call in zip(kept.get("tool_calls", ()), calls, strict=True):
            sent.pop("index", None)  # some servers send this field of a stream, and others refuse it
            sent["id"] = call.id
            sent["type"] = "function"
            sent["function"] = {"name": call.function.name, "arguments": parsable(call.function.arguments)}
        self._messages.append({"role": "assistant", "content": ""} | kept)
        return ModelReply(reply.text, calls, cut_off=self._limits.have_cut(API, reply))

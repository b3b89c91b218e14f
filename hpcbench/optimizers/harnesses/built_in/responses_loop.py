"""The built-in loop's conversation on the Responses API, which the `openai` harness uses under `api: responses`."""

from collections.abc import Sequence
from typing import Any

import openai

from hpcbench.optimizers.harnesses.built_in.cut_off import TokenLimits
from hpcbench.optimizers.harnesses.built_in.loop import ModelReply
from hpcbench.optimizers.harnesses.built_in.sent_back import parsable
from hpcbench.optimizers.meter.apis import APIS, Json, ReplyBuilder
from hpcbench.optimizers.meter.apis.reply import NOTHING, text_of
from hpcbench.store.transcript import ToolCall

API = APIS["responses"]


class ResponsesChat:
    """A Chat on the Responses API. The server stores nothing, so each reply's items go back, reasoning too."""

    def __init__(
        self, client: openai.OpenAI, limits: TokenLimits, stream: bool, system: str, tools: list[Json]
    ) -> None:
        self._client = client
        self._limits = limits
        self._stream = stream
        self._items: list[Any] = []
        self._options: dict[str, Any] = {"model": "model"}
        if system:
            self._options["instructions"] = system
        if tools:
            self._options["tools"] = list(map(API.tool, tools))

    def ask(self, text: str) -> ModelReply:
        return self._send([{"role": "user", "content": text}])

    def answer(self, results: Sequence[tuple[ToolCall, str]]) -> ModelReply:
        return self._send([{"type": "function_call_output", "call_id": c.id, "output": text} for c, text in results])

    def _send(self, items: list[Json]) -> ModelReply:
        self._items += items
        response = None
        while response is None:  # the meter refuses the request once it gives the server up
            response = self._streamed() if self._stream else self._whole()
        reply = ReplyBuilder()
        API.read(response, reply)
        self._items += _sent_back(response.get("output") or [], reply.tool_calls)
        return ModelReply(reply.text, reply.tool_calls, cut_off=self._limits.have_cut(API, reply))

    def _whole(self) -> Json:
        response = self._client.responses.create(input=self._items, **self._options)
        return dict(response.model_dump(exclude_none=True, warnings=False))

    def _streamed(self) -> Json | None:
        """Return the response in the stream's last event, or None if the meter broke the stream off."""
        items = []  # some servers do not repeat them in the last event
        with self._client.responses.create(input=self._items, stream=True, **self._options) as events:
            try:
                for event in events:
                    piece = event.model_dump(exclude_none=True, warnings=False)
                    if piece.get("type") == "response.output_item.done":
                        items.append(piece["item"])
                    elif piece.get("type") in ("response.completed", "response.incomplete"):
                        return dict(piece["response"], output=piece["response"].get("output") or items)
            except openai.APIError:
                return None
        raise ConnectionError("the server did not answer with a whole stream. Unset `stream`.")


def _sent_back(output: list[Json], calls: Sequence[ToolCall]) -> list[Json]:
    """Return a reply's items in a form that servers take: none is empty, and reasoning is never the last."""
    items = []
    next_calls = iter(calls)
    for item in output:
        if item["type"] == "function_call":
            call = next(next_calls)
            items.append(item | {"call_id": call.id, "arguments": parsable(call.function.arguments)})
        elif item["type"] == "message":
            parts = [part for part in item["content"] if text_of(part.get("text") or part.get("refusal")).strip()]
            if parts:
                items.append(item | {"content": parts})
        elif item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content"):
            items.append(item)  # reasoning with neither would be looked up by its id, and was never stored
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    return items or [{"role": "assistant", "content": NOTHING}]

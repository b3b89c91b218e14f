"""Giving a model its reasoning back on chat completions, which has no standard field for that.

Kimi, DeepSeek and Gemini need it between tool calls. A harness sends it only for the models that it knows by name.
"""

from dataclasses import dataclass, field

from hpcbench.optimizers.meter.apis import Json, ReplyBuilder
from hpcbench.optimizers.meter.apis.chat import CALL_FIELD, OPAQUE_FIELDS, TEXT_FIELDS
from hpcbench.optimizers.meter.apis.reply import text_of

Key = tuple[int, tuple[str, ...]]


@dataclass(frozen=True)
class _Reasoning:
    of_message: Json
    of_calls: Json  # by the call's id


@dataclass
class ReasoningMemory:
    """One episode's replies, known by their place in the conversation and by their calls' ids or else their text."""

    _replies: dict[Key, _Reasoning] = field(default_factory=dict)

    def remember(self, request: Json, reply: ReplyBuilder) -> None:
        """Keep a reply's reasoning, in whichever fields the server gave it."""
        sent = reply.messages
        kept: Json = {name: reply.reasoning for name in TEXT_FIELDS if name in reply.filled_fields}
        for name in OPAQUE_FIELDS:
            if pieces := [each[name] for each in sent if each.get(name)]:
                are_lists = all(isinstance(piece, list) for piece in pieces)
                kept[name] = [item for piece in pieces for item in piece] if are_lists else pieces[-1]
        if "</think>" in reply.text:  # no parser took it out, and LiteLLM would
            kept["content"] = reply.text
        calls = (call for each in sent for call in each.get("tool_calls") or ())
        of_calls = {text_of(call.get("id")): call[CALL_FIELD] for call in calls if call.get(CALL_FIELD)}
        place = sum(message["role"] == "assistant" for message in request["messages"])
        self._replies[_key(place, [call.id for call in reply.tool_calls], reply.text)] = _Reasoning(kept, of_calls)

    def restored(self, request: Json) -> Json:
        """Return the request with each earlier reply's reasoning as the server gave it."""
        messages = []
        place = 0
        for message in request["messages"]:
            if message["role"] == "assistant":
                ids = [call.get("id") for call in message.get("tool_calls") or ()]
                reasoning = self._replies.get(_key(place, ids, text_of(message.get("content"))))
                message = _with_reasoning(message, reasoning) if reasoning else message
                place += 1
            messages.append(message)
        return request | {"messages": messages}


def _key(place: int, call_ids: list[str], text: str) -> Key:
    return place, tuple(call_ids or [text.rpartition("</think>")[2].strip()])


def _with_reasoning(message: Json, reasoning: _Reasoning) -> Json:
    restored = {key: value for key, value in message.items() if key not in (*TEXT_FIELDS, *OPAQUE_FIELDS)}
    if reasoning.of_calls:
        signed = reasoning.of_calls
        restored["tool_calls"] = [
            call | {CALL_FIELD: signed[call["id"]]} if call["id"] in signed else call for call in message["tool_calls"]
        ]
    return restored | reasoning.of_message

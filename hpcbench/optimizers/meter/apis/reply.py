"""A model's reply, in terms that all APIs share."""

import json
from dataclasses import dataclass, field
from typing import Any

from hpcbench.core.wire import Usage
from hpcbench.store.transcript import FunctionCall, ToolCall, TranscriptEntry

Json = dict[str, Any]
NOTHING = "(nothing)"  # stands for an empty reply in later requests, since many servers refuse an empty message

# The values of `Reply.finish` with which the model ended its own turn, and those with which it reached its limit.
# A gateway may pass on the word of whatever stands behind it, so every word counts on every API.
STOP_REASONS = frozenset(
    {"stop", "tool_calls", "function_call", "end_turn", "tool_use", "stop_sequence", "completed"}  # the APIs' own
    | {"eos", "eos_token", "complete", "tool_call", "repetition"}  # Together, TGI, Cohere and vLLM
)
CUT_OFF_REASONS = frozenset({"length", "max_tokens", "max_output_tokens"})


@dataclass
class PartialCall:
    """A tool call whose arguments may still be arriving."""

    id: str = ""
    name: str = ""
    argument_parts: list[str] = field(default_factory=list)


@dataclass
class ReplyBuilder:
    """Collects a reply's pieces. They are joined only when read, so a long stream takes linear time."""

    text_parts: list[str] = field(default_factory=list)
    reasoning_parts: list[str] = field(default_factory=list)
    refusal_parts: list[str] = field(default_factory=list)  # what the server gave in place of text
    calls: dict[object, PartialCall] = field(default_factory=dict)
    counts: Json = field(default_factory=dict)  # the server's usage, as it came
    finish: str | None = None  # the server's own word for how the reply ended, in lower case, if it gave one
    error: Any = None  # an error that came inside a successful answer, as it came
    messages: list[Json] = field(default_factory=list)  # on chat completions, what held more than text and calls
    filled_fields: set[str] = field(default_factory=set)  # on chat completions, the fields that held reasoning as text

    @property
    def text(self) -> str:
        return valid_unicode("".join(self.text_parts))

    @property
    def reasoning(self) -> str:
        return valid_unicode("".join(self.reasoning_parts))

    @property
    def refusal(self) -> str:
        return valid_unicode("".join(self.refusal_parts))

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """A call that the server left without an id is given one."""
        return tuple(
            ToolCall(
                id=valid_unicode(call.id) or f"call_{number}",
                function=FunctionCall(
                    name=valid_unicode(call.name), arguments=valid_unicode("".join(call.argument_parts))
                ),
            )
            for number, call in enumerate(self.calls.values())
        )

    def call(self, key: object) -> PartialCall:
        """Return the call that the server's pieces know by `key`, starting it if it is new."""
        return self.calls.setdefault(key, PartialCall())

    def entry(self, usage: Usage) -> TranscriptEntry:
        return TranscriptEntry(
            role="assistant",
            content=self.text or self.refusal,
            reasoning=self.reasoning or None,
            tool_calls=self.tool_calls or None,
            usage=usage,
        )


def valid_unicode(text: str) -> str:
    """Replace any half of a surrogate pair. JSON can spell one, and nothing can encode it."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_of(content: Any) -> str:
    """Return the text of a message's content, which is a string, a list of blocks or null."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if isinstance(block, dict) and block.get("text"))
    return str(content or "")


def finish_of(reason: Any) -> str | None:
    """Return a finish reason in lower case. Some servers write the absence of one as text."""
    word = text_of(reason).lower()
    return None if word in ("", "null", "none") else word


def arguments_of(arguments: Any) -> str:
    """Return a call's arguments as JSON text. Some servers send them as an object."""
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments)

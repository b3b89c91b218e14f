"""OpenAI's chat completions, which nearly every server speaks."""

from collections.abc import Iterator

from hpcbench.core.wire import Usage
from hpcbench.optimizers.meter.apis.reply import (
    NOTHING,
    Json,
    ReplyBuilder,
    arguments_of,
    finish_of,
    text_of,
    valid_unicode,
)
from hpcbench.optimizers.meter.apis.urls import join_url, openai_headers
from hpcbench.optimizers.meter.apis.usage import inclusive_usage
from hpcbench.store.transcript import TranscriptEntry

TEXT_FIELDS = ("reasoning_content", "reasoning")
OPAQUE_FIELDS = ("reasoning_details", "thinking_blocks", "extra_content")  # signed or encrypted
CALL_FIELD = "extra_content"  # Gemini signs each call's reasoning here
ROLES = {"developer": "system", "function": "tool"}


class ChatApi:
    """An Api, whose methods protocol.py documents."""

    name = "chat"
    path = "/chat/completions"
    conversation_field = "messages"
    limit_fields: tuple[str, ...] = ("max_completion_tokens", "max_tokens")
    needs_limit = False

    def url(self, base_url: str) -> str:
        return join_url(base_url, self.path)

    def headers(self, base_url: str, key: str) -> dict[str, str]:
        return openai_headers(base_url, key)

    def question(self, text: str) -> Json:
        return {"messages": [{"role": "user", "content": text}]}

    def tool(self, schema: Json) -> Json:
        return {"type": "function", "function": schema}

    def reasoning(self, effort: str) -> Json:
        return {"reasoning_effort": effort}

    def prepared(self, request: Json) -> Json:
        body = request | {"messages": list(map(_not_empty, request["messages"]))}
        if request.get("stream"):  # it carries no usage unless it is asked to
            body["stream_options"] = (request.get("stream_options") or {}) | {"include_usage": True}
        return body

    def entries(self, request: Json) -> Iterator[TranscriptEntry | None]:
        for message in request["messages"]:
            role = ROLES.get(message["role"], message["role"])
            text = valid_unicode(text_of(message.get("content")))
            call = message.get("tool_call_id")
            yield None if role == "assistant" else TranscriptEntry(role=role, content=text, tool_call_id=call)

    def read(self, piece: Json, reply: ReplyBuilder) -> None:
        reply.counts = piece.get("usage") or reply.counts
        if piece.get("error"):
            reply.error = piece["error"]
        elif piece.get("object") == "error":
            reply.error = piece
        for choice in (piece.get("choices") or [])[:1]:
            reply.error = choice.get("error") or reply.error  # where OpenRouter puts its providers' errors
            if choice.get("finish_reason"):
                reply.finish = _finish(choice) or reply.finish
            whole = choice.get("message")
            _read_message(whole or choice.get("delta") or {}, reply, is_whole=bool(whole))

    def usage(self, counts: Json) -> Usage:
        if not isinstance(counts, dict):
            return Usage()
        names = ("prompt_tokens", "prompt_tokens_details", "completion_tokens", "total_tokens")
        return inclusive_usage(*map(counts.get, names))


def _not_empty(message: Json) -> Json:
    """Give an earlier reply that was empty some text, since many servers refuse an empty message."""
    if message["role"] != "assistant" or message.get("tool_calls") or message.get("function_call"):
        return message
    if text_of(message.get("content")).strip():
        return message
    return {key: value for key, value in message.items() if key != "tool_calls"} | {"content": NOTHING}


def _finish(choice: Json) -> str | None:
    """Return the finish reason. For a call that its provider could not read, OpenRouter's own is only `error`."""
    native = finish_of(choice.get("native_finish_reason"))
    return native if native and native.startswith("malformed") else finish_of(choice["finish_reason"])


def _read_message(message: Json, reply: ReplyBuilder, *, is_whole: bool) -> None:
    reply.text_parts.append(text_of(message.get("content")))
    if message.keys() <= {"role", "content"}:  # as in most of a stream's events
        return
    _keep_reasoning(message, reply)
    reply.refusal_parts.append(text_of(message.get("refusal")))
    reply.reasoning_parts.append(text_of(message.get("reasoning_content") or message.get("reasoning")))
    for position, part in enumerate(message.get("tool_calls") or ()):
        _read_call(part, position if is_whole else part.get("index", position), reply)


def _keep_reasoning(message: Json, reply: ReplyBuilder) -> None:
    """Keep what may have to go back to the server. The other deltas are dropped, since a stream may have a million."""
    reply.filled_fields.update(name for name in TEXT_FIELDS if message.get(name))
    is_signed = any(call.get(CALL_FIELD) for call in message.get("tool_calls") or ())
    if is_signed or any(map(message.get, OPAQUE_FIELDS)):
        reply.messages.append(message)


def _read_call(part: Json, key: object, reply: ReplyBuilder) -> None:
    call = reply.call(key)
    function = part.get("function") or {}
    call.id = text_of(part.get("id")) or call.id
    call.name = text_of(function.get("name")) or call.name
    call.argument_parts.append(arguments_of(function.get("arguments")))

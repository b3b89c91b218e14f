"""Anthropic's messages API, which vLLM, SGLang and llama.cpp speak too."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from hpcbench.core.wire import Usage
from hpcbench.optimizers.meter.apis.cache_marks import with_cache_marks
from hpcbench.optimizers.meter.apis.reply import (
    NOTHING,
    Json,
    ReplyBuilder,
    arguments_of,
    finish_of,
    text_of,
    valid_unicode,
)
from hpcbench.optimizers.meter.apis.urls import join_url
from hpcbench.optimizers.meter.apis.usage import are_counts
from hpcbench.store.transcript import TranscriptEntry


class MessagesApi:
    """An Api, whose methods protocol.py documents."""

    name = "messages"
    path = "/messages"
    conversation_field = "messages"
    limit_fields: tuple[str, ...] = ("max_tokens",)
    needs_limit = True

    def url(self, base_url: str) -> str:
        return join_url(base_url, self.path)

    def headers(self, base_url: str, key: str) -> dict[str, str]:
        headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
        if urlsplit(base_url).hostname != "api.anthropic.com":
            headers["Authorization"] = f"Bearer {key}"  # vLLM and SGLang read this
        return headers

    def question(self, text: str) -> Json:
        return {"messages": [{"role": "user", "content": text}]}

    def tool(self, schema: Json) -> Json:
        return {"name": schema["name"], "description": schema["description"], "input_schema": schema["parameters"]}

    def reasoning(self, effort: str) -> Json:
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}

    def prepared(self, request: Json) -> Json:
        return with_cache_marks(request | {"messages": list(map(_not_empty, request["messages"]))})

    def entries(self, request: Json) -> Iterator[TranscriptEntry | None]:
        yield (
            TranscriptEntry(role="system", content=valid_unicode(text_of(request["system"])))
            if request.get("system")
            else None
        )
        for message in request["messages"]:
            content = message["content"]
            for block in content if isinstance(content, list) else ():
                if block.get("type") == "tool_result":
                    result = valid_unicode(text_of(block.get("content")))
                    yield TranscriptEntry(role="tool", content=result, tool_call_id=block.get("tool_use_id"))
            text = "" if message["role"] == "assistant" else valid_unicode(text_of(content))
            yield TranscriptEntry(role=message["role"], content=text) if text else None

    def read(self, piece: Json, reply: ReplyBuilder) -> None:
        reply.error = piece.get("error") or reply.error
        message = piece.get("message") or piece
        delta = piece.get("delta") or {}
        counts = message.get("usage")
        if isinstance(counts, dict):
            reply.counts |= {key: count for key, count in counts.items() if count is not None}
        reply.finish = finish_of(message.get("stop_reason") or delta.get("stop_reason")) or reply.finish
        whole = isinstance(piece.get("content"), list)
        blocks = enumerate(piece["content"]) if whole else [(piece.get("index"), piece.get("content_block") or delta)]
        for index, block in blocks:
            reply.text_parts.append(text_of(block.get("text")))
            reply.reasoning_parts.append(text_of(block.get("thinking")))
            if block.get("type") == "tool_use":
                call = reply.call(index)
                call.id = text_of(block.get("id"))
                call.name = text_of(block["name"])
                if whole or block.get("input"):  # in a stream it starts empty, and follows in pieces
                    call.argument_parts = [arguments_of(block.get("input"))]
            if "partial_json" in block:
                reply.call(index).argument_parts.append(text_of(block["partial_json"]))

    def usage(self, counts: Json) -> Usage:
        """Here the input's count leaves out both what was read from the cache and what was written to it."""
        names = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
        given, written, cached, output = map(counts.get, names)
        if not are_counts(given, written, cached, output):
            return Usage()
        fresh = None if given is None else given + (written or 0)
        return Usage(fresh_tokens=fresh, cached_tokens=cached, output_tokens=output, cache_write_tokens=written)


def _not_empty(message: Json) -> Json:
    """Mend an earlier reply. Anthropic refuses a text block of white space, and nothing after the reasoning."""
    if message["role"] != "assistant":
        return message
    content = message["content"]
    blocks = content if isinstance(content, list) else [{"type": "text", "text": text_of(content)}]
    blocks = [block for block in blocks if block.get("type") != "text" or text_of(block.get("text")).strip()]
    if all(block.get("type") in ("thinking", "redacted_thinking") for block in blocks):
        blocks.append({"type": "text", "text": NOTHING})
    return message | {"content": blocks}

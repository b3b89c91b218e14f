"""Anthropic caches a prompt only up to a mark. Other APIs cache by themselves, so the marks keep costs alike."""

from typing import Any

from hpcbench.optimizers.meter.apis.reply import Json

MOST_MARKS = 4  # a request with more is refused
MARK = {"cache_control": {"type": "ephemeral"}}


def with_cache_marks(request: Json) -> Json:
    """Mark the end of the conversation, and the system prompt, which all of a setup's episodes share.

    A harness's own marks stay. With those, only the end is added, since longer-lived marks must come first.
    """
    messages = request["messages"]
    own = _count_marks(request)
    if not messages or own >= MOST_MARKS or request.get("cache_control") or messages[-1]["role"] == "assistant":
        return request
    last = messages[-1] | {"content": _marked(messages[-1]["content"])}
    marked = request | {"messages": [*messages[:-1], last]}
    if not own and request.get("system"):
        marked["system"] = _marked(request["system"])
    return marked


def _count_marks(request: Json) -> int:
    lists = [request.get("tools"), request.get("system"), *(message["content"] for message in request["messages"])]
    return sum(map(_marks_in, lists))


def _marks_in(blocks: Any) -> int:
    """Count the marks in a list of blocks, and in the blocks that a tool's result holds."""
    if not isinstance(blocks, list):
        return 0
    return sum(bool(block.get("cache_control")) + _marks_in(block.get("content")) for block in blocks)


def _marked(content: str | list[Json]) -> str | list[Json]:
    if not content:
        return content
    blocks: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*blocks[:-1], MARK | blocks[-1]]

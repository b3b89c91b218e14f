"""Turning a server's token counts into ours. If any count is not a count, all are unknown."""

from typing import Any

from hpcbench.core.wire import Usage

MOST_TOKENS = 10**9  # far above any window, and low enough that an episode's sum fits a column


def are_counts(*values: Any) -> bool:
    """Whether each value is absent or a possible number of tokens."""
    return all(value is None or (type(value) is int and 0 <= value <= MOST_TOKENS) for value in values)


def inclusive_usage(prompt: Any, details: Any, output: Any, total: Any) -> Usage:
    """Read counts in OpenAI's manner, where the prompt's count includes the cached tokens."""
    details = details if isinstance(details, dict) else {}
    cached = details.get("cached_tokens")
    written = details.get("cache_write_tokens")
    if not are_counts(prompt, cached, written, output, total):
        return Usage()
    if prompt is None:
        return Usage(output_tokens=output)
    fresh = prompt - (cached or 0)
    if fresh < 0:
        return Usage()
    if output is not None and total is not None:
        output = max(output, total - prompt)  # some servers count reasoning in the total alone
    if written is not None and written > fresh:  # some gateways count a write among the cached tokens
        written = None
    return Usage(fresh_tokens=fresh, cached_tokens=cached, output_tokens=output, cache_write_tokens=written)

"""Our own count of a conversation's tokens, calibrated on the server's counts of earlier turns. All pure."""

import re
from dataclasses import dataclass
from typing import Any

from hpcbench.core.wire import Usage
from hpcbench.optimizers.meter.apis import Json

PROMPT_FIELDS = ("system", "instructions", "tools", "messages", "input")
REASONING_FIELDS = frozenset({"reasoning", "reasoning_content", "reasoning_details", "extra_content"})
REASONING_TYPES = ("reasoning", "thinking", "redacted_thinking")
# Where no parser has taken the reasoning out of a reply's text, one of these ends it.
REASONING_END = re.compile(r"</[\w:]{0,9}think(?:ing)?>|\[/THINK\]|<channel\|>|<\|end\|>")
ATTACHMENT_TYPES = ("image", "image_url", "input_image", "document", "file", "input_file")
USUAL_BYTES_PER_TOKEN = 4.0
MOST_BYTES_PER_TOKEN = 10.0  # over a whole prompt. A server that counts fewer tokens is no yardstick.
TEMPLATE_TOKENS = 1000  # the most that a chat template adds by itself
ATTACHMENT_TOKENS = 5000
LARGEST_WINDOW = 10_000_000
LETTERS = b" " * 33 + b"a" * 223  # turns each byte into a space or an "a"


@dataclass(frozen=True)
class Extent:
    """How much a request holds. Reasoning is kept apart, since a chat template may leave it out."""

    text_bytes: int = 0
    words: int = 0
    reasoning_bytes: int = 0
    attachments: int = 0
    replies: int = 0  # the model's earlier messages and calls


@dataclass(frozen=True)
class Counted:
    """An earlier request, with the server's count of its prompt."""

    extent: Extent
    tokens: int

    @property
    def bytes_per_token(self) -> float:
        return self.extent.text_bytes / self.tokens


@dataclass(frozen=True)
class TokenEstimate:
    """The tokens of a prompt. `least` and `most` hold for any tokenizer, and `low` for a usual one."""

    least: int
    low: int
    usual: int  # a count below this is worth a check
    likely: int
    most: int
    earlier: int | None = None  # the server's count of the prompt that this one continues


def extent_of(request: Json) -> Extent:
    """Measure a request of any of the APIs."""
    texts: list[str] = []
    said: list[str] = []  # by the model
    reasoning: list[str] = []
    attachments = replies = 0
    # Each value that is still to be walked, with the list that its strings go to.
    left: list[tuple[Any, list[str]]] = [(request.get(field), texts) for field in PROMPT_FIELDS]
    while left:
        value, found = left.pop()
        if isinstance(value, str):
            found.append(value)
        elif isinstance(value, list):
            left += [(item, found) for item in value]
        elif isinstance(value, dict) and value.get("type") in ATTACHMENT_TYPES:
            attachments += 1
        elif isinstance(value, dict):
            if value.get("role") == "assistant" or value.get("type") == "function_call":
                replies += 1
                found = said
            is_reasoning = value.get("type") in REASONING_TYPES
            for name, item in value.items():
                left.append((item, reasoning if is_reasoning or name in REASONING_FIELDS else found))
    for each in said:
        *thoughts, rest = REASONING_END.split(each)
        reasoning += thoughts
        texts.append(rest)
    text = _joined(texts)
    words = text.translate(LETTERS).count(b"a ")  # several times faster than a split
    return Extent(len(text), words, len(_joined(reasoning)), attachments, replies)


def estimate_prompt(extent: Extent, earlier: Counted | None, *, continues: bool) -> TokenEstimate:
    """Estimate a prompt's tokens. If it `continues` the earlier request, only what was added is in doubt."""
    if earlier and earlier.bytes_per_token > MOST_BYTES_PER_TOKEN:
        earlier = None
    ratio = max(earlier.bytes_per_token, 2.0) if earlier else USUAL_BYTES_PER_TOKEN
    wide_ratio = max(ratio, USUAL_BYTES_PER_TOKEN)
    unseen = TEMPLATE_TOKENS + extent.reasoning_bytes + extent.attachments * ATTACHMENT_TOKENS
    if not (earlier and continues):
        return TokenEstimate(
            least=extent.words // 2,
            low=round(extent.text_bytes / (1.5 * wide_ratio)),
            usual=round(extent.text_bytes / (1.25 * wide_ratio)),
            likely=round(extent.text_bytes / ratio),
            most=extent.text_bytes + unseen,
        )
    added = max(0, extent.text_bytes - earlier.extent.text_bytes)
    kept = earlier.tokens - earlier.extent.reasoning_bytes // 2
    return TokenEstimate(
        least=kept + (extent.words - earlier.extent.words) // 2,
        low=kept + round(added / (1.5 * wide_ratio)),
        usual=kept + round(added / (1.05 * wide_ratio)),
        likely=earlier.tokens + round(added / ratio),
        most=earlier.tokens + added + unseen,
        earlier=earlier.tokens,
    )


def estimate_tokens(characters: int) -> int:
    """Estimate the tokens of a reply."""
    return round(characters / USUAL_BYTES_PER_TOKEN)


def prompt_tokens(usage: Usage) -> int | None:
    """Return the server's count of the whole prompt, cached or not, if it gave one."""
    return None if usage.fresh_tokens is None else usage.fresh_tokens + (usage.cached_tokens or 0)


def possible_usage(usage: Usage, prompt: TokenEstimate, reply_characters: int, window: int | None) -> Usage:
    """Return the server's counts, or none if they cannot be those of this exchange."""
    counted = prompt_tokens(usage)
    output = usage.output_tokens
    bound = window or LARGEST_WINDOW
    if counted is None or output is None:
        return Usage()
    if counted == 0 or (output == 0 and reply_characters):
        return Usage()
    if counted > max(bound, prompt.most) or output > max(bound, 4 * reply_characters):
        return Usage()
    return usage


def _joined(texts: list[str]) -> bytes:
    return " ".join(texts).encode(errors="replace")

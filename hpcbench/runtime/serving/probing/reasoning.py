"""Finding the request fields that make a server keep to `reasoning_effort`. Several ignore the usual ones."""

import re

from hpcbench.optimizers.meter.apis import Json, ReplyBuilder
from hpcbench.runtime.serving.probing.descriptions import ServerKind

THINKING_IN_TEXT = re.compile(r"\s*<think>\s*[^\s<]")  # as a server without a reasoning parser leaves it


def fields_to_try(kind: ServerKind | None, api: str, effort: str | None) -> list[Json | None]:
    """Return the ways to ask this server for an effort, in order. None stands for the API's usual fields.

    A later way is tried only if the model reasons when told not to.
    """
    if effort is None:
        return [None]
    if kind is ServerKind.LLAMACPP or (kind is ServerKind.VLLM and api == "messages" and effort == "none"):
        return [_template_arguments(effort)]
    return [None, _template_arguments(effort)] if effort == "none" else [None]


def has_reasoned(reply: ReplyBuilder) -> bool:
    """Whether a reply shows reasoning: in its counts, in a field of its own, or in its text."""
    counts = reply.counts if isinstance(reply.counts, dict) else {}
    details = counts.get("completion_tokens_details") or counts.get("output_tokens_details")
    counted = isinstance(details, dict) and details.get("reasoning_tokens")
    return bool(counted or reply.reasoning.strip() or THINKING_IN_TEXT.match(reply.text))


def _template_arguments(effort: str) -> Json:
    """Return the fields that go straight to the chat template, as vLLM's chat API itself fills them."""
    level = {} if effort == "none" else {"reasoning_effort": effort}
    return {"chat_template_kwargs": {"enable_thinking": effort != "none", **level}}

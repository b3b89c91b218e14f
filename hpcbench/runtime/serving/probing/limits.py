"""Learning how much a server lets a reply and a conversation hold."""

from dataclasses import dataclass, replace

from hpcbench.core.errors import UserError
from hpcbench.core.settings import Conditions
from hpcbench.optimizers.meter.apis import Api, Json, ReplyBuilder
from hpcbench.runtime.serving.probing.descriptions import ServerDescription, ServerKind
from hpcbench.runtime.serving.probing.probes import (
    QUICK_ANSWER_S,
    NotAnsweringError,
    ProbeRefusedError,
    ServerProber,
    SlowReplyError,
)

QUESTION = "What is 17 + 25? Answer with the number alone."
LONG_QUESTION = "What is 17 + 25? Count up to the answer from 1, and write out every number."  # 80 tokens or more
ROOM_TO_REPLY = 16  # tokens: the least that OpenAI's Responses API takes
ROOM_TO_THINK = 2048  # a reasoning model thinks before it answers
SMALLEST_DEFAULT_WINDOW = 16_384  # a server's own choice of less would decide many episodes
LARGEST_OVERFILLED_WINDOW = 32_768  # a server that truncates reads, and may bill, a whole window
HOW_TO_WIDEN: dict[ServerKind | None, str] = {
    ServerKind.OLLAMA: "Start Ollama with OLLAMA_CONTEXT_LENGTH={tokens}",
    ServerKind.LM_STUDIO: "Load the model in LM Studio with a context length of {tokens}",
    ServerKind.LLAMACPP: "Give llama-server a --ctx-size of {tokens} times its --parallel, if the model has that many",
}
# From each server's source.
SHARES_WINDOW = {ServerKind.VLLM: True, ServerKind.SGLANG: True, ServerKind.LLAMACPP: False, ServerKind.OLLAMA: False}
TRUNCATES = {ServerKind.VLLM: False, ServerKind.LLAMACPP: False, ServerKind.OLLAMA: True}


@dataclass(frozen=True)
class FirstReply:
    """The first request that a server answered, without any of the setup's conditions."""

    request: Json
    reply: ReplyBuilder
    limit_field: str | None  # None: it refuses every field, or ignores it
    room: int | None  # the small limit that it took in that field


def first_reply(prober: ServerProber, conditions: Conditions) -> FirstReply:
    """Get a first reply from the server, and find the request field that limits a reply's length."""
    api = prober.api
    question = {"model": conditions.model_id or "scripted", **api.question(LONG_QUESTION)}
    # `max_tokens` comes first, since no server is known to ignore it.
    fields = sorted(api.limit_fields, key=lambda name: name != "max_tokens")
    refusals = []
    unlimited = None  # a reply that ran past its limit
    for room in (ROOM_TO_REPLY, ROOM_TO_THINK):  # some reasoning models refuse a limit that they would reach
        for field in fields:
            request = question | {field: room}
            # A gateway may refuse a field with a 500. That is no outage if the other field is answered.
            others = [other for other in fields if other != field]
            control = question | {others[0]: room} if others else None
            try:
                reply = replace(prober, control=control).ask(request)
            except ProbeRefusedError as refusal:
                refusals.append(refusal)
                continue
            if _output_tokens(api, reply) <= 2 * room:
                return FirstReply(request, reply, limit_field=field, room=room)
            unlimited = FirstReply(request | api.question(QUESTION), reply, limit_field=None, room=None)
        if unlimited:
            return unlimited
    request = question | api.question(QUESTION)
    try:
        return FirstReply(request, prober.ask(request), limit_field=None, room=None)
    except ProbeRefusedError:
        raise UserError(
            f"{refusals[0]}\nCheck MODEL_ID, that BASE_URL is what comes before {api.path} (it usually ends in /v1),"
            f" and that the server has the {api.name} API."
        ) from None


def check_window(found: ServerDescription, conditions: Conditions) -> None:
    """Raises UserError if the server gives a conversation less than the setup means it to have."""
    if found.window is None:
        return
    wanted = conditions.context_length
    if wanted and wanted > found.window:
        problem = f"context_length is {wanted:,}, and the server gives a conversation only {found.window:,} tokens."
    elif not wanted and found.window < min(found.model_window or 0, SMALLEST_DEFAULT_WINDOW):
        wanted = min(found.model_window or 0, 2 * SMALLEST_DEFAULT_WINDOW)
        problem = (
            f"the model can hold {found.model_window:,} tokens, and the server has loaded it with a window of only"
            f" {found.window:,}, which would cut episodes short."
        )
    else:
        return
    widen = HOW_TO_WIDEN.get(found.kind, "Give the server a window of {tokens}")
    raise UserError(f"{problem} {widen.format(tokens=wanted)}, or set CONTEXT_LENGTH={found.window}.")


def measure_small_window(
    prober: ServerProber, found: ServerDescription, first: FirstReply, conditions: Conditions
) -> int | None:
    """Return the window of a server that truncates and does not tell it, if it is less than the setup needs."""
    needed = conditions.context_length or min(found.model_window or 0, SMALLEST_DEFAULT_WINDOW)
    if not needed:
        return None
    words = min(needed, LARGEST_OVERFILLED_WINDOW)
    try:
        reply = prober.ask(_long_request(prober.api, first, words))
    except ProbeRefusedError:
        return None
    read = _prompt_tokens(prober.api, reply)
    return read if 0 < read < 0.9 * words else None


def limit_shares_window(prober: ServerProber, found: ServerDescription, first: FirstReply) -> bool:
    """Whether a limit of the whole window is refused, while one that leaves room for the prompt is not."""
    if found.kind in SHARES_WINDOW:
        return SHARES_WINDOW[found.kind]
    if not found.window or not first.limit_field:
        return False
    request = first.request | prober.api.question(QUESTION)
    if _takes(prober, request | {first.limit_field: found.window}):
        return False
    smaller = max(found.window - 512, found.window // 2)
    return _takes(prober, request | {first.limit_field: smaller})


def truncates(prober: ServerProber, found: ServerDescription, first: FirstReply) -> bool | None:
    """Whether the server silently cuts a conversation that is too long. None means that it is unknown.

    This sends one that cannot fit, where that is cheap. The meter looks for truncation in any case.
    """
    if found.kind in TRUNCATES:
        return TRUNCATES[found.kind]
    if not found.window or found.window > LARGEST_OVERFILLED_WINDOW:
        return None
    try:
        reply = prober.send(_long_request(prober.api, first, found.window * 5 // 4), 3 * QUICK_ANSWER_S)
    except ProbeRefusedError:
        return False
    except (NotAnsweringError, UserError):
        return None
    return True if 0 < _prompt_tokens(prober.api, reply) <= found.window else None


def _takes(prober: ServerProber, request: Json) -> bool:
    """Whether the server accepts a request. Any error is a no: a large limit may be beyond the key's credit."""
    try:
        prober.send(request, QUICK_ANSWER_S)
    except SlowReplyError:
        return True
    except (NotAnsweringError, ProbeRefusedError, UserError):
        return False
    return True


def _long_request(api: Api, first: FirstReply, tokens: int) -> Json:
    return first.request | api.question("word " * tokens + QUESTION)


def _prompt_tokens(api: Api, reply: ReplyBuilder) -> int:
    usage = api.usage(reply.counts)
    return (usage.fresh_tokens or 0) + (usage.cached_tokens or 0)


def _output_tokens(api: Api, reply: ReplyBuilder) -> int:
    """Return the reply's length in tokens. Without the server's count, each word is at least one."""
    return api.usage(reply.counts).output_tokens or len(f"{reply.reasoning} {reply.text}".split())

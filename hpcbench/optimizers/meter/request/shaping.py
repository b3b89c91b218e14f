"""Making every harness's request carry the setup's conditions, and none of the harness's own. All pure."""

import hashlib

from hpcbench.core.request_fields import REPLACED_FIELDS
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.settings import Conditions
from hpcbench.core.terms import Engine
from hpcbench.optimizers.meter.apis import Api, Json

USUAL_LIMIT = 32_000  # where the API demands one. A hosted model refuses a limit above its own longest reply.


def with_conditions(api: Api, request: Json, conditions: Conditions, traits: ServerTraits, draw: str = "") -> Json:
    """Return the request with the setup's model, sampling, reasoning and reply limit in place of the harness's.

    `draw` names this sample, such as by its slot and turn. Under one `seed`, the same name draws the same again.
    """
    body = {key: value for key, value in request.items() if key not in REPLACED_FIELDS}
    body["model"] = conditions.model_id or "scripted"
    sampling = {"temperature": conditions.temperature, "top_p": conditions.top_p, "top_k": conditions.top_k}
    body |= {key: value for key, value in sampling.items() if value is not None}
    if conditions.seed is not None:
        body["seed"] = _seed_of(conditions.seed, draw)
    if conditions.reasoning_effort:
        learnt = traits.reasoning_fields
        body |= api.reasoning(conditions.reasoning_effort) if learnt is None else learnt
    body = with_limit(api, body, reply_limit(api, conditions, traits), traits)
    return _merged(api.prepared(body), conditions.extra_body)


def small_request(api: Api, text: str, limit: int | None, conditions: Conditions, traits: ServerTraits) -> Json:
    """Return a request of one message under the setup's conditions, with a reply limit of its own."""
    return with_limit(api, with_conditions(api, api.question(text), conditions, traits), limit, traits)


def reply_limit(api: Api, conditions: Conditions, traits: ServerTraits) -> int | None:
    """Return the limit of every reply. None leaves a reply all of the window that the prompt leaves."""
    if conditions.max_reply_tokens or not api.needs_limit:
        return conditions.max_reply_tokens
    window = window_of(conditions, traits) or USUAL_LIMIT
    may_be_hosted = conditions.engine is Engine.ENDPOINT and not traits.limit_shares_window
    return min(window, USUAL_LIMIT) if may_be_hosted else window


def window_of(conditions: Conditions, traits: ServerTraits) -> int | None:
    """Return the tokens that a conversation may hold, if anything tells."""
    return min(filter(None, (traits.window, conditions.context_length)), default=None)


def with_limit(api: Api, request: Json, tokens: int | None, traits: ServerTraits) -> Json:
    """Return the request with this reply limit, or with none, in the field that the server reads."""
    body = {key: value for key, value in request.items() if key not in api.limit_fields}
    if tokens is not None:
        field = traits.limit_field if traits.limit_field in api.limit_fields else api.limit_fields[0]
        body[field] = tokens
    return body


def limit_of(api: Api, request: Json) -> int | None:
    """Return the reply limit that a request carries, if any."""
    return next((request[field] for field in api.limit_fields if field in request), None)


def _seed_of(seed: int, draw: str) -> int:
    """Return 31 bits, which every server takes for a seed."""
    return int.from_bytes(hashlib.sha256(f"{seed} {draw}".encode()).digest()[:4]) >> 1


def _merged(body: Json, extra: Json) -> Json:
    """Merge `extra` into the body, key by key, so that `reasoning: {summary: auto}` keeps the effort."""
    merged = dict(body)
    for key, value in extra.items():
        both_objects = isinstance(value, dict) and isinstance(body.get(key), dict)
        merged[key] = _merged(body[key], value) if both_objects else value
    return merged

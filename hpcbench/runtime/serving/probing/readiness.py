"""Asking a model server whether it works. /health and /v1/models both answer while the engine behind them does not."""

import contextlib
import json
import re
from dataclasses import replace

from hpcbench.core.errors import UserError, suggest
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.settings import Conditions
from hpcbench.core.setup import Setup
from hpcbench.optimizers.meter.apis import Json, ReplyBuilder
from hpcbench.optimizers.meter.request.shaping import with_conditions, with_limit
from hpcbench.runtime.frozen import endpoint_key
from hpcbench.runtime.serving.probing.acceptance import TOOL
from hpcbench.runtime.serving.probing.descriptions import listed_models
from hpcbench.runtime.serving.probing.limits import QUESTION, ROOM_TO_THINK, FirstReply, first_reply
from hpcbench.runtime.serving.probing.probes import (
    QUICK_ANSWER_S,
    NotAnsweringError,
    ProbeRefusedError,
    ServerProber,
    new_client,
    prober_of,
)
from hpcbench.runtime.serving.probing.traits import learn_traits

# One right answer is enough: the check is for a server that emits garbage, and a model that can code may miscount.
EASY_QUESTIONS = {
    QUESTION: "42",
    "What is the capital of France? Answer with one word.": "Paris",
    "Which day comes after Monday? Answer with one word.": "Tuesday",
}
ANSWER_CHARACTERS = 200  # at either end of a reply. Long garbage may hold any word somewhere.
TOOL_REQUEST = "Call the tool `add` with a=17 and b=25."
TRIES = 3  # a sampled call can be off once


class NonsenseError(Exception):
    """The server answers, and is wrong."""


def check_ready(prober: ServerProber, setup: Setup, first: FirstReply) -> ServerTraits:
    """Learn the server's traits, and run the setup's `ready_check`: a right `answer`, or also a call of `tools`."""
    traits = learn_traits(prober, setup, first)
    level = setup.operations.ready_check
    conditions = setup.conditions
    if level == "reply":
        return traits
    _check_answers(prober, conditions, traits)
    if level == "answer":
        return traits
    if not calls_tool(prober, conditions, traits):
        raise NonsenseError("the server parsed no tool call. Check TOOL_PARSER, or set READY_CHECK=answer.")
    return traits.model_copy(update={"tools": "called"})


def check_shared(setup: Setup, url: str, key: str) -> ServerTraits:
    """A wave checks a shared server for itself, since its conditions and its API may not be the `serve` job's."""
    with new_client(setup) as http:
        prober = prober_of(http, setup, url, key)
        return check_ready(prober, setup, first_reply(prober, setup.conditions))


def calls_tool(prober: ServerProber, conditions: Conditions, traits: ServerTraits) -> bool:
    """Whether the model calls a tool when told to, and the server parses the call."""
    request = prober.api.question(TOOL_REQUEST) | {"tools": [prober.api.tool(TOOL)]}
    return any(_calls_add(_ask(prober, conditions, traits, request, number)) for number in range(TRIES))


def check_names(setup: Setup) -> None:
    """Raise UserError if an endpoint refuses the key, the model or the path. An outage is let pass."""
    model_id = str(setup.conditions.model_id)
    with new_client(setup) as http:
        prober = prober_of(http, setup, str(setup.conditions.base_url), endpoint_key(setup.operations))
        prober = replace(prober, timeout=QUICK_ANSWER_S, patience=0)
        listed = [str(each.get("id")) for each in listed_models(prober, tries=1)]
        if model_id in listed:
            return
        try:
            first_reply(prober, setup.conditions)  # many servers answer to names that they do not list
        except NotAnsweringError:
            return
        except UserError as error:
            raise UserError(f"{error} {suggest(model_id, listed)}" if listed else str(error)) from None


def _check_answers(prober: ServerProber, conditions: Conditions, traits: ServerTraits) -> None:
    replies = []
    for question, answer in EASY_QUESTIONS.items():
        said = _ask(prober, conditions, traits, prober.api.question(question)).text.strip()
        ends = f"{said[:ANSWER_CHARACTERS]} {said[-ANSWER_CHARACTERS:]}"
        if re.search(rf"\b{answer}\b", ends, re.IGNORECASE):
            return
        replies.append(said[:ANSWER_CHARACTERS])
    raise NonsenseError(
        f"none of {len(replies)} easy questions got a right answer. Asked {QUESTION!r}, the model said {replies[0]!r}."
        " READY_CHECK=reply accepts any reply."
    )


def _ask(
    prober: ServerProber, conditions: Conditions, traits: ServerTraits, request: Json, number: int = 0
) -> ReplyBuilder:
    """Send a request under the setup's conditions. `number` varies the seed between tries."""
    api = prober.api
    request = with_conditions(api, request, conditions, traits, draw=str(number))
    if traits.limit_field:
        room = min(ROOM_TO_THINK, traits.window // 2) if traits.window else ROOM_TO_THINK
        request = with_limit(api, request, room, traits)
    try:
        return prober.ask(request)
    except ProbeRefusedError as refusal:
        if "tools" in request:
            raise UserError(f"{refusal}\nCheck TOOL_PARSER, or set READY_CHECK=answer.") from None
        raise UserError(f"{refusal}\nREADY_CHECK=reply skips this check.") from None


def _calls_add(reply: ReplyBuilder) -> bool:
    with contextlib.suppress(ValueError):
        return any(
            call.function.name == TOOL["name"] and isinstance(json.loads(call.function.arguments), dict)
            for call in reply.tool_calls
        )
    return False

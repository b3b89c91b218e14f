"""Learning what a server does under a setup's conditions, before the first episode. docs/models.md lists the steps."""

from dataclasses import replace

from hpcbench.core.errors import UserError
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.settings import Conditions
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Engine
from hpcbench.runtime.serving.probing import limits, reasoning
from hpcbench.runtime.serving.probing.acceptance import ConditionsProbe, check_not_ignored
from hpcbench.runtime.serving.probing.chat_templates import check_template
from hpcbench.runtime.serving.probing.descriptions import ServerKind, describe
from hpcbench.runtime.serving.probing.limits import FirstReply
from hpcbench.runtime.serving.probing.probes import ServerProber


def learn_traits(prober: ServerProber, setup: Setup, first: FirstReply) -> ServerTraits:
    """Probe the server, and return what the meter must know about it.

    Raises UserError for a condition that this server cannot be held to, and NotAnsweringError for a long outage.
    """
    conditions = setup.conditions
    api = prober.api
    if conditions.engine is Engine.SCRIPTED:  # it plays its replies whatever a request holds
        return ServerTraits(window=conditions.context_length, slots=setup.operations.server_slots)
    if conditions.max_reply_tokens and first.limit_field is None:
        raise UserError(
            f"max_reply_tokens={conditions.max_reply_tokens} cannot be enforced, since the server refuses or ignores"
            f" {' and '.join(api.limit_fields)}. Unset MAX_REPLY_TOKENS."
        )
    prober = replace(prober, control=first.request)
    found = describe(prober, conditions)
    if found.kind is ServerKind.OLLAMA and found.window is None:
        found = replace(found, window=limits.measure_small_window(prober, found, first, conditions))
    limits.check_window(found, conditions)
    check_not_ignored(api.name, found, conditions)
    check_template(prober, found.kind, conditions)
    usage = api.usage(first.reply.counts)
    traits = ServerTraits(
        server=found.kind,
        window=conditions.context_length or found.window,
        server_window=found.window,
        limit_field=first.limit_field,
        limit_shares_window=limits.limit_shares_window(prober, found, first),
        truncates=limits.truncates(prober, found, first),
        gives_finish=first.reply.finish is not None,
        counts_usage=bool(usage.fresh_tokens or usage.cached_tokens),  # a reply that was cut off may count as none
        slots=setup.operations.server_slots or found.slots,
        tools="accepted" if conditions.reply == "tools" else None,
    )
    return _try_conditions(prober, conditions, traits, found.kind, first.room)


def _try_conditions(
    prober: ServerProber, conditions: Conditions, traits: ServerTraits, kind: ServerKind | None, room: int | None
) -> ServerTraits:
    """Return the traits with the reasoning fields under which the server takes the setup's requests, and obeys."""
    for number, fields in enumerate(reasoning.fields_to_try(kind, prober.api.name, conditions.reasoning_effort)):
        tried = traits.model_copy(update={"reasoning_fields": fields})
        try:
            reply = ConditionsProbe(prober, conditions, tried, room).run()
        except UserError:
            if number == 0:
                raise
            break
        if conditions.reasoning_effort != "none" or reply is None or not reasoning.has_reasoned(reply):
            return tried
    raise UserError(
        f"reasoning_effort=none cannot be enforced, since the model still reasons on this server's {prober.api.name}"
        " API. Unset REASONING_EFFORT, or give the server's own switch in EXTRA_BODY."
    )

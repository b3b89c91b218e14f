"""The check of `doctor --model`: what a wave would learn of the model's server, and one real tool call."""

import contextlib
import time
from dataclasses import replace

from hpcbench.core.errors import UserError
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Engine
from hpcbench.runtime.errors import RoleError
from hpcbench.runtime.serving.contact import BUSY_ENDPOINT_S, endpoint_facts, reach_endpoint, reach_started
from hpcbench.runtime.serving.engine.running import RunningServer, start_server
from hpcbench.runtime.serving.probing.limits import FirstReply
from hpcbench.runtime.serving.probing.probes import NotAnsweringError, ServerProber, new_client
from hpcbench.runtime.serving.probing.readiness import NonsenseError, calls_tool, check_ready
from hpcbench.runtime.serving.records import traits_as_facts
from hpcbench.runtime.state import Facts, RankFile, RoleContext

PROBLEMS = (UserError, RoleError, NotAnsweringError, NonsenseError)


def check_endpoint(setup: Setup) -> Facts:
    """Check a server that is not ours. What goes wrong is returned among the problems, and not raised."""
    facts = endpoint_facts(setup)
    try:
        with new_client(setup) as http:
            prober, first = reach_endpoint(http, setup, user_is_waiting=True)
            return _check_model(replace(prober, patience=min(prober.patience, BUSY_ENDPOINT_S)), setup, first, facts)
    except PROBLEMS as error:
        return Facts(facts=facts, problems=(f"model: {error}",))


def check_model_on_node(context: RoleContext, setup: Setup) -> Facts:
    """Start the server as a wave would, and check it. Every stage of a replica calls this."""
    if setup.conditions.engine is Engine.ENDPOINT:
        return check_endpoint(setup)
    facts: dict[str, str] = {}
    try:
        with start_server(context, setup) as server, new_client(setup) as http:
            facts = server.facts
            if server.replica.stage:
                _await_first_stage(context, server)
                return Facts(facts=facts)
            prober, first = reach_started(http, setup, server)
            return _check_model(prober, setup, first, facts)
    except PROBLEMS as error:
        return Facts(facts=facts, problems=(f"model: {error}",))


def _check_model(prober: ServerProber, setup: Setup, first: FirstReply, facts: dict[str, str]) -> Facts:
    traits = check_ready(prober, setup, first)
    if setup.conditions.engine is Engine.SCRIPTED:
        return Facts(facts=facts)
    traits = _with_tool_call(prober, setup, traits)
    return Facts(facts=facts | {"api": prober.api.name} | traits_as_facts(traits), traits=traits)


def _with_tool_call(prober: ServerProber, setup: Setup, traits: ServerTraits) -> ServerTraits:
    """Try a real tool call. A wave under READY_CHECK=reply asks for none, so a failure is only shown."""
    with contextlib.suppress(UserError):
        if traits.tools == "accepted" and calls_tool(prober, setup.conditions, traits):
            return traits.model_copy(update={"tools": "called"})
    return traits


def _await_first_stage(context: RoleContext, server: RunningServer) -> None:
    """Keep a later stage running until the first has reported, since that cannot answer without it."""
    first = context.placement.model_copy(update={"rank": context.placement.rank - server.replica.stage})
    report = context.state.file(first, RankFile.FACTS)
    while not report.exists() and not context.state.end(first):
        time.sleep(0.2)

"""What every rank of a `doctor` job runs in place of its role."""

import shlex
import socket
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from urllib.parse import urlsplit

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record
from hpcbench.core.terms import Engine, Role
from hpcbench.runtime.environment.gpus import gpu_vendor
from hpcbench.runtime.environment.versions import role_facts
from hpcbench.runtime.environment.wrapping import python_of
from hpcbench.runtime.roles import checks
from hpcbench.runtime.serving.engine.running import wrap_for_engine
from hpcbench.runtime.serving.model_check import check_model_on_node
from hpcbench.runtime.state import Address, Facts, JobState, RankFile, RoleContext
from hpcbench.store.jobs import JobSpec, Placement

PATIENCE_S = 600  # for a step that may first have to unpack an image
COUNT_GPUS = {"amd": "rocminfo | grep -c 'Device Type: *GPU'", "nvidia": "nvidia-smi -L | grep -c '^GPU'"}


def run(context: RoleContext, spec: JobSpec) -> None:
    """Check what this rank's role would need, and publish the findings as the rank's facts."""
    with socket.create_server((context.bind, 0), backlog=len(spec.seats) + 1) as server:
        context.announce(f"tcp://{context.host}:{server.getsockname()[1]}")
        found = checks.run_checks(_checks_of(context, spec))
        if context.placement.role is Role.INFERENCE and spec.setup.model:
            model = check_model_on_node(context, spec.setup)
            problems = (*found.problems, *model.problems)
            found = Facts(facts=found.facts | model.facts, problems=problems, traits=model.traits)
        publish(context.file(RankFile.FACTS), found)
        _wait_for_reports(context.state, spec)  # the port stays open until the others have tried it


def _checks_of(context: RoleContext, spec: JobSpec) -> Iterator[tuple[str, checks.Check]]:
    placement = context.placement
    conditions = spec.setup.conditions
    yield "node", partial(_node_facts, context, spec)
    yield "locks", partial(checks.locks, context.job.root, f"{placement.role}-{placement.rank}")
    yield "scratch", partial(checks.scratch_space, context.scratch)
    yield "ports", partial(_reach_others, context.state, spec)
    if placement.role is Role.JUDGE:
        yield "judge", partial(checks.judging, conditions.grading)
        yield "gpus", partial(checks.judging_on_gpus, conditions.grading, len(placement.gpus))
    elif placement.gpus:
        yield "gpus", partial(_count_gpus, context, spec)
    if placement.role is Role.AGENT:
        yield "agents", partial(checks.agent_sandbox, conditions, spec.setup.operations)
    if placement.role is Role.INFERENCE and conditions.engine in (Engine.VLLM, Engine.SGLANG, Engine.LLAMACPP):
        yield "engine", partial(_find_engine, context, spec)


def _node_facts(context: RoleContext, spec: JobSpec) -> dict[str, str]:
    return {"node": context.node, "cpus": str(len(context.cpus))} | role_facts(spec.setup, context.placement.role)


def _wait_for_reports(state: JobState, spec: JobSpec) -> None:
    deadline = time.monotonic() + PATIENCE_S
    for placement in spec.seats:
        report = state.file(placement, RankFile.FACTS)
        while not report.exists() and not state.end(placement) and time.monotonic() < deadline:
            time.sleep(0.2)


def _reach_others(state: JobState, spec: JobSpec) -> dict[str, str]:
    """Connect to the port of every rank of the job."""
    deadline = time.monotonic() + PATIENCE_S
    reached = 0
    for placement in spec.seats:
        address = _wait_for_address(state, placement, deadline)
        if address is None:  # a rank that never started has its own problem to report
            continue
        url = urlsplit(address.url)
        try:
            socket.create_connection((url.hostname, url.port or 0), timeout=10).close()
        except OSError as error:
            raise UserError(
                f"cannot reach {placement.role} at {url.netloc}: {error}. Is a firewall between nodes?"
            ) from None
        reached += 1
    return {"ports": f"reached {reached} of {len(spec.seats)} ranks"}


def _wait_for_address(state: JobState, placement: Placement, deadline: float) -> Address | None:
    while True:
        address = read_record(state.file(placement, RankFile.ADDRESS), Address)
        if address or state.end(placement) or time.monotonic() >= deadline:
            return address
        time.sleep(0.2)


def _shell(context: RoleContext, spec: JobSpec, line: str) -> str:
    """Run a line where the role's work would run. Only an inference rank is outside that environment."""
    command = ["sh", "-c", line]
    if context.placement.role is Role.INFERENCE:
        command = wrap_for_engine(command, spec.setup, context, {})
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    except subprocess.TimeoutExpired:
        raise UserError(f"`{line}` did not end in {PATIENCE_S} s.") from None
    if done.returncode:
        raise UserError(f"`{line}` failed: {done.stderr.strip()[-300:] or 'it found nothing'}")
    return done.stdout.strip()


def _count_gpus(context: RoleContext, spec: JobSpec) -> dict[str, str]:
    found = int(_shell(context, spec, COUNT_GPUS[gpu_vendor(spec.setup.operations)]).split()[-1])
    if found < len(context.placement.gpus):
        raise UserError(f"the role needs {len(context.placement.gpus)} GPUs and sees {found}.")
    return {"gpus": str(found)}


def _find_engine(context: RoleContext, spec: JobSpec) -> dict[str, str]:
    conditions = spec.setup.conditions
    if conditions.engine is Engine.VLLM:
        line = "command -v vllm"
    elif conditions.engine is Engine.LLAMACPP:
        line = "command -v llama-server"
    else:
        python = shlex.quote(python_of(conditions.environment(Role.INFERENCE)))
        line = f"{python} -c 'import sglang; print(sglang.__file__)'"
    return {str(conditions.engine): _shell(context, spec, line)}

"""What every rank of a `doctor` job runs in place of its role."""

import shlex
import socket
import subprocess
import time
from functools import partial
from urllib.parse import urlsplit

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record
from hpcbench.core.terms import Engine, Role
from hpcbench.runtime.environment.versions import role_facts
from hpcbench.runtime.environment.wrapping import gpu_vendor, python_of
from hpcbench.runtime.roles import checks
from hpcbench.runtime.serving.engine.running import wrap_for_engine
from hpcbench.runtime.serving.model_check import check_model_on_node
from hpcbench.runtime.state import Address, Facts, RoleContext
from hpcbench.store.jobs import JobSpec

PATIENCE_S = 600  # for a step that may first have to unpack an image
COUNT_GPUS = {"amd": "rocminfo | grep -c 'Device Type: *GPU'", "nvidia": "nvidia-smi -L | grep -c '^GPU'"}


def run(context: RoleContext, spec: JobSpec) -> None:
    role, conditions = context.placement.role, spec.setup.conditions
    with socket.create_server((context.bind, 0), backlog=len(spec.seats) + 1) as server:
        context.announce(f"tcp://{context.host}:{server.getsockname()[1]}")
        todo: list[tuple[str, checks.Check]] = [
            ("node", lambda: {"node": context.node, "cpus": str(len(context.cpus))} | role_facts(spec.setup, role)),
            ("locks", partial(checks.locks, context.job.root, f"{role}-{context.placement.rank}")),
            ("scratch", partial(checks.scratch_space, context.scratch)),
            ("ports", partial(_reach_others, context, spec)),
        ]
        if role is Role.JUDGE:
            todo.append(("judge", partial(checks.judging, conditions.grading)))
            todo.append(("gpus", partial(checks.judging_on_gpus, conditions.grading, len(context.placement.gpus))))
        elif context.placement.gpus:
            todo.append(("gpus", partial(_gpus, context, spec)))
        if role is Role.AGENT:
            todo.append(("agents", partial(checks.agent_sandbox, conditions, spec.setup.operations)))
        if role is Role.INFERENCE and conditions.engine in (Engine.VLLM, Engine.SGLANG, Engine.LLAMACPP):
            todo.append(("engine", partial(_engine, context, spec)))
        found = checks.run_checks(todo)
        if role is Role.INFERENCE and spec.setup.model:
            model = check_model_on_node(context, spec.setup)
            problems = (*found.problems, *model.problems)
            found = Facts(facts=found.facts | model.facts, problems=problems, traits=model.traits)
        publish(context.file("facts"), found)
        reports = {
            placement: context.state.paths.rank_file(placement.role, placement.rank, "facts")
            for placement in spec.seats
        }
        deadline = time.monotonic() + PATIENCE_S  # the port stays open until the others have tried it
        while time.monotonic() < deadline and not all(
            file.exists() or context.state.end(s) for s, file in reports.items()
        ):
            time.sleep(0.2)


def _reach_others(context: RoleContext, spec: JobSpec) -> dict[str, str]:
    deadline, reached = time.monotonic() + PATIENCE_S, 0
    for placement in spec.seats:
        file = context.state.paths.rank_file(placement.role, placement.rank, "address")
        while (
            not (address := read_record(file, Address))
            and not context.state.end(placement)
            and time.monotonic() < deadline
        ):
            time.sleep(0.2)
        if address:  # a rank that never started has its own problem to report
            url = urlsplit(address.url)
            try:
                socket.create_connection((url.hostname, url.port or 0), timeout=10).close()
            except OSError as error:
                raise UserError(
                    f"cannot reach {placement.role} at {url.netloc}: {error}. Is a firewall between nodes?"
                ) from None
            reached += 1
    return {"ports": f"reached {reached} of {len(spec.seats)} ranks"}


def _shell(context: RoleContext, spec: JobSpec, line: str) -> str:
    """Runs a line where the role's work would run. Only the inference rank is outside its environment."""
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


def _gpus(context: RoleContext, spec: JobSpec) -> dict[str, str]:
    found = int(_shell(context, spec, COUNT_GPUS[gpu_vendor(spec.setup.operations)]).split()[-1])
    if found < len(context.placement.gpus):
        raise UserError(f"the role needs {len(context.placement.gpus)} GPUs and sees {found}.")
    return {"gpus": str(found)}


def _engine(context: RoleContext, spec: JobSpec) -> dict[str, str]:
    conditions = spec.setup.conditions
    python = shlex.quote(python_of(conditions.environment(Role.INFERENCE)))
    lines = {Engine.VLLM: "command -v vllm", Engine.LLAMACPP: "command -v llama-server"}
    line = lines.get(conditions.engine or Engine.VLLM, f"{python} -c 'import sglang; print(sglang.__file__)'")
    return {str(conditions.engine): _shell(context, spec, line)}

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
from hpcbench.launch.prepare import checks
from hpcbench.runtime.environment import gpu_vendor, python_of
from hpcbench.runtime.serving.examination import examine_on_node
from hpcbench.runtime.serving.running import wrap_for_engine
from hpcbench.runtime.state import Address, Facts, RoleContext
from hpcbench.runtime.supervisor.versions import role_facts
from hpcbench.store.jobs import JobSpec

PATIENCE_S = 600  # for a step that may first have to unpack an image
COUNT_GPUS = {"amd": "rocminfo | grep -c 'Device Type: *GPU'", "nvidia": "nvidia-smi -L | grep -c '^GPU'"}


def run(post: RoleContext, spec: JobSpec) -> None:
    role, conditions = post.seat.role, spec.setup.conditions
    with socket.create_server((post.bind, 0), backlog=len(spec.seats) + 1) as server:
        post.announce(f"tcp://{post.host}:{server.getsockname()[1]}")
        todo: list[tuple[str, checks.Check]] = [
            ("node", lambda: {"node": post.node, "cpus": str(len(post.cpus))} | role_facts(spec.setup, role)),
            ("locks", partial(checks.locks, post.job.root, f"{role}-{post.seat.rank}")),
            ("scratch", partial(checks.scratch_space, post.scratch)),
            ("ports", partial(_reach_others, post, spec)),
        ]
        if role is Role.JUDGE:
            todo.append(("judge", partial(checks.judging, conditions.grading)))
            todo.append(("gpus", partial(checks.judging_on_gpus, conditions.grading, len(post.seat.gpus))))
        elif post.seat.gpus:
            todo.append(("gpus", partial(_gpus, post, spec)))
        if role is Role.AGENT:
            todo.append(("agents", partial(checks.agent_sandbox, conditions, spec.setup.operations)))
        if role is Role.INFERENCE and conditions.engine in (Engine.VLLM, Engine.SGLANG, Engine.LLAMACPP):
            todo.append(("engine", partial(_engine, post, spec)))
        found = checks.run_checks(todo)
        if role is Role.INFERENCE and spec.setup.model:
            model = examine_on_node(post, spec.setup)
            problems = (*found.problems, *model.problems)
            found = Facts(facts=found.facts | model.facts, problems=problems, traits=model.traits)
        publish(post.file("facts"), found)
        reports = {seat: post.board.paths.seat(seat.role, seat.rank, "facts") for seat in spec.seats}
        deadline = time.monotonic() + PATIENCE_S  # the port stays open until the others have tried it
        while time.monotonic() < deadline and not all(
            file.exists() or post.board.end(s) for s, file in reports.items()
        ):
            time.sleep(0.2)


def _reach_others(post: RoleContext, spec: JobSpec) -> dict[str, str]:
    deadline, reached = time.monotonic() + PATIENCE_S, 0
    for seat in spec.seats:
        file = post.board.paths.seat(seat.role, seat.rank, "address")
        while not (address := read_record(file, Address)) and not post.board.end(seat) and time.monotonic() < deadline:
            time.sleep(0.2)
        if address:  # a rank that never started has its own problem to report
            url = urlsplit(address.url)
            try:
                socket.create_connection((url.hostname, url.port or 0), timeout=10).close()
            except OSError as error:
                raise UserError(
                    f"cannot reach {seat.role} at {url.netloc}: {error}. Is a firewall between nodes?"
                ) from None
            reached += 1
    return {"ports": f"reached {reached} of {len(spec.seats)} ranks"}


def _shell(post: RoleContext, spec: JobSpec, line: str) -> str:
    """Runs a line where the role's work would run. Only the inference rank is outside its environment."""
    command = ["sh", "-c", line]
    if post.seat.role is Role.INFERENCE:
        command = wrap_for_engine(command, spec.setup, post, {})
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    except subprocess.TimeoutExpired:
        raise UserError(f"`{line}` did not end in {PATIENCE_S} s.") from None
    if done.returncode:
        raise UserError(f"`{line}` failed: {done.stderr.strip()[-300:] or 'it found nothing'}")
    return done.stdout.strip()


def _gpus(post: RoleContext, spec: JobSpec) -> dict[str, str]:
    found = int(_shell(post, spec, COUNT_GPUS[gpu_vendor(spec.setup.operations)]).split()[-1])
    if found < len(post.seat.gpus):
        raise UserError(f"the role needs {len(post.seat.gpus)} GPUs and sees {found}.")
    return {"gpus": str(found)}


def _engine(post: RoleContext, spec: JobSpec) -> dict[str, str]:
    conditions = spec.setup.conditions
    python = shlex.quote(python_of(conditions.environment(Role.INFERENCE)))
    lines = {Engine.VLLM: "command -v vllm", Engine.LLAMACPP: "command -v llama-server"}
    line = lines.get(conditions.engine or Engine.VLLM, f"{python} -c 'import sglang; print(sglang.__file__)'")
    return {str(conditions.engine): _shell(post, spec, line)}

"""Running one stage of a replica: the engine's process, its output, and the guard in front of it."""

import logging
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from hpcbench.core.caches import SERVER_CACHES, cache_variables
from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Engine, Role
from hpcbench.core.text import last_line
from hpcbench.runtime.environment.cache import VOCABULARY_VARIABLE, find_vocabulary, find_weights, revision_of
from hpcbench.runtime.environment.versions import ROCM_VERSION, role_facts
from hpcbench.runtime.environment.wrapping import python_of, wrap
from hpcbench.runtime.errors import RoleError
from hpcbench.runtime.frozen import frozen_python, role_token
from hpcbench.runtime.polling import FileWatch
from hpcbench.runtime.processes import describe_exit, spawn
from hpcbench.runtime.serving.engine import aiter_modules
from hpcbench.runtime.serving.engine.commands import Replica, Server, server_of
from hpcbench.runtime.serving.engine.guard import Guard
from hpcbench.runtime.serving.engine.stages import meet, meeting_of
from hpcbench.runtime.serving.scripted.replies import IMPLEMENTATION
from hpcbench.runtime.state import Rendezvous, RoleContext

log = logging.getLogger(__name__)

COMMAND_NOT_FOUND = 127
MEETING_S = 2
LONGEST_SOCKET_PATH = 107  # bytes, on Linux
# The engine's container or modules may set PYTHONPATH, so it is extended only after they have.
EXTEND_PYTHON_PATH = 'PYTHONPATH="$0${PYTHONPATH:+:$PYTHONPATH}" exec "$@"'
RUN_FIRST = '"$0" -c "$1"; shift; exec "$@"'  # a Python and a program for it, in the engine's own container


@dataclass(frozen=True)
class RunningServer:
    replica: Replica
    server: Server
    guard: Guard
    url: str
    facts: dict[str, str]
    process: "subprocess.Popen[bytes]"
    output: "_Output"
    meeting: Path

    def check_process(self) -> None:
        """Raises if the engine has ended, or has lost the replica's first stage."""
        if (code := self.process.poll()) is not None:
            message = f"the server {describe_exit(code)}: {self.output.last_line()}"
            raise UserError(message) if code == COMMAND_NOT_FOUND else RoleError(message)
        should_look = self.replica.stage and self._meeting_watch.may_have_changed()
        if should_look and read_record(self.meeting, Rendezvous) != self.replica.first_stage:
            raise RoleError("the replica's first stage was restarted")

    @cached_property
    def _meeting_watch(self) -> FileWatch:
        return FileWatch(self.meeting, MEETING_S)


@contextmanager
def start_server(context: RoleContext, setup: Setup) -> Iterator[RunningServer]:
    """The server is ended when the block is left. It has yet to load its model when the block begins."""
    conditions, operations = setup.conditions, setup.operations
    scripted = conditions.engine is Engine.SCRIPTED
    meeting = meeting_of(context, conditions.pipeline_parallel)
    with ExitStack() as stack:
        replica = _replica(context, setup, stack.enter_context(_private_socket(context.scratch)))
        server = server_of(conditions.engine or Engine.SCRIPTED, replica)
        for path, text in server.secret_files.items():
            publish(path, text, mode=0o600)
        variables = server.variables | (frozen_python(context.job.run) if scripted else _vocabulary(setup, replica))
        withheld = {} if scripted else frozen_python(context.job.run)  # an engine has a Python of its own
        inherited = {name: value for name, value in os.environ.items() if name not in withheld}
        # A hub snapshot is a folder of links into the cache, so the whole cache must be visible.
        binds = [path for path in (replica.weights, Path(str(operations.cache))) if path.exists() and not scripted]
        if not replica.socket.is_relative_to(context.scratch):
            binds.append(replica.socket.parent)

        def wrapped(command: list[str]) -> list[str]:
            return wrap_for_engine(command, setup, context, variables, binds)

        command = [*server.command, *conditions.engine_args]
        log.info("starting %s", command)
        prefix = ["sh", "-c", EXTEND_PYTHON_PATH, str(server.python_path)] if server.python_path else []
        if conditions.engine in (Engine.VLLM, Engine.SGLANG):
            prefix += ["sh", "-c", RUN_FIRST, replica.python, Path(aiter_modules.__file__).read_text()]
        secrets = server.secret_variables
        process = spawn(wrapped([*prefix, *command]), context.cpus, env=inherited | secrets, stdout=subprocess.PIPE)
        stack.callback(process.terminate)
        output = _Output(process.stdout, replica.key)
        guard = Guard(context.bind, replica.socket if server.uses_socket else replica.port, replica.key)
        stack.callback(guard.close)
        facts = role_facts(setup, Role.INFERENCE) | {
            "engine": str(conditions.engine),
            "engine_version": _ask(wrapped(server.version_command), inherited),
            "rocm": _ask(wrapped(["sh", "-c", ROCM_VERSION]), inherited),
            "model_id": str(conditions.model_id or ""),
            "model_revision": "" if scripted else revision_of(replica.weights),
            "command": shlex.join(command),
        }
        known = {name: value for name, value in facts.items() if value}
        url = f"http://{context.host}:{guard.port}/v1"
        yield RunningServer(replica, server, guard, url, known, process, output, meeting)


def wrap_for_engine(
    command: list[str], setup: Setup, context: RoleContext, variables: Mapping[str, str], binds: Sequence[Path] = ()
) -> list[str]:
    """Return the command in the inference role's environment, with a home of the rank's own in scratch."""
    own = cache_variables(context.scratch, SERVER_CACHES)
    Path(own["HOME"]).mkdir(exist_ok=True)
    environment = setup.conditions.environment(Role.INFERENCE)
    return wrap(command, environment, setup.operations, context, own | dict(variables), binds)


def _vocabulary(setup: Setup, replica: Replica) -> dict[str, str]:
    file = find_vocabulary(setup, replica.weights)
    return {VOCABULARY_VARIABLE: str(file.parent)} if file else {}


def _replica(context: RoleContext, setup: Setup, private_socket: Path) -> Replica:
    """A later stage waits here until the first has said where they meet."""
    conditions, run = setup.conditions, context.job.run
    scripted = conditions.engine is Engine.SCRIPTED
    weights = run.frozen(setup.inputs["replies"]) if scripted else find_weights(setup)
    named = {name: sha256 for name, sha256 in setup.inputs.items() if name.startswith(IMPLEMENTATION)}
    stage = context.placement.rank % conditions.pipeline_parallel
    port, internal_port, meeting_port = _free_ports(3)
    first_stage, address = meet(context, conditions.pipeline_parallel, meeting_port)
    return Replica(
        serving=conditions.serving,
        weights=weights,
        implementations={name: run.frozen(sha256) for name, sha256 in named.items()},
        python=python_of(conditions.environment(Role.INFERENCE)),
        bind="127.0.0.1",
        port=port,
        socket=private_socket,
        internal_port=internal_port,
        scratch=context.scratch,
        key=role_token(context.job, Role.INFERENCE),
        stage=stage,
        first_stage=first_stage,
        address=address,
    )


@contextmanager
def _private_socket(scratch: Path) -> Iterator[Path]:
    """A free path in a folder that only this user can enter. It is under /tmp if scratch's path is too long."""
    fits = len(bytes(scratch / "tmp12345678" / "engine.sock")) <= LONGEST_SOCKET_PATH
    with tempfile.TemporaryDirectory(dir=scratch if fits else "/tmp", ignore_cleanup_errors=True) as folder:
        yield Path(folder, "engine.sock")


class _Output:
    """Copies the server's output to the role's log without the key, which SGLang prints among its arguments."""

    def __init__(self, stream: IO[bytes] | None, key: str) -> None:
        self._last = b""
        self._thread = threading.Thread(target=self._copy, args=(stream, key.encode()), daemon=True)
        self._thread.start()

    def _copy(self, stream: IO[bytes], key: bytes) -> None:
        for line in stream:
            line = line.replace(key, b"[key]")
            os.write(sys.stderr.fileno(), line)
            self._last = (self._last + line)[-1000:]

    def last_line(self) -> str:
        self._thread.join(1)
        return last_line(self._last)


def _ask(command: list[str], variables: dict[str, str]) -> str:
    """A command's line that names a version, else its last."""
    try:
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300, check=True)
    except subprocess.SubprocessError:
        return "unknown"
    lines = done.stdout.splitlines() or [line for line in done.stderr.splitlines() if line.startswith("version")]
    return lines[-1] if lines else ""


def _free_ports(count: int) -> list[int]:
    """Engines cannot report a port of their own choosing. If another process takes one first, the role restarts."""
    sockets = [socket.socket() for _ in range(count)]
    for each in sockets:
        each.bind(("", 0))
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports

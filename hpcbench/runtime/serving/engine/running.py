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
from hpcbench.runtime.serving.engine.stages import join_stages, rendezvous_file
from hpcbench.runtime.serving.scripted.replies import IMPLEMENTATION
from hpcbench.runtime.state import Rendezvous, RoleContext

log = logging.getLogger(__name__)

COMMAND_NOT_FOUND = 127
RENDEZVOUS_CHECK_S = 2
VERSION_S = 300  # an image may first have to be unpacked
LONGEST_SOCKET_PATH = 107  # bytes, on Linux
# The engine's container or modules may set PYTHONPATH, so it is extended only after they have.
EXTEND_PYTHON_PATH = 'PYTHONPATH="$0${PYTHONPATH:+:$PYTHONPATH}" exec "$@"'
RUN_FIRST = '"$0" -c "$1"; shift; exec "$@"'  # a Python and a program for it, in the engine's own container


@dataclass(frozen=True)
class RunningServer:
    """One stage of a replica, once its process has been started."""

    replica: Replica
    server: Server
    guard: Guard
    url: str  # the guard's, for the job's other ranks
    facts: dict[str, str]
    process: "subprocess.Popen[bytes]"
    output: "_Output"
    rendezvous: Path  # the file in which the replica's first stage says where it listens

    def check_process(self) -> None:
        """Raise if the engine has ended, or has lost the replica's first stage."""
        code = self.process.poll()
        if code is not None:
            message = f"the server {describe_exit(code)}: {self.output.last_line()}"
            raise UserError(message) if code == COMMAND_NOT_FOUND else RoleError(message)
        should_look = self.replica.stage > 0 and self._rendezvous_watch.may_have_changed()
        if should_look and read_record(self.rendezvous, Rendezvous) != self.replica.first_stage:
            raise RoleError("the replica's first stage was restarted")

    @cached_property
    def _rendezvous_watch(self) -> FileWatch:
        return FileWatch(self.rendezvous, RENDEZVOUS_CHECK_S)


@contextmanager
def start_server(context: RoleContext, setup: Setup) -> Iterator[RunningServer]:
    """Start this rank's engine, and end it when the block is left. It has yet to load its model."""
    conditions = setup.conditions
    with ExitStack() as stack:
        private_socket = stack.enter_context(_private_socket(context.scratch))
        replica = _replica(context, setup, private_socket)
        server = server_of(conditions.engine or Engine.SCRIPTED, replica)
        for path, text in server.secret_files.items():
            publish(path, text, mode=0o600)
        environment = _EngineEnvironment(context, setup, replica, server)

        command = [*server.command, *conditions.engine_args]
        log.info("starting %s", command)
        process = spawn(
            environment.wrap([*_preamble(conditions.engine, replica, server), *command]),
            context.cpus,
            env=environment.inherited | server.secret_variables,
            stdout=subprocess.PIPE,
        )
        stack.callback(process.terminate)
        output = _Output(process.stdout, replica.key)
        guard = Guard(context.bind, replica.socket if server.uses_socket else replica.port, replica.key)
        stack.callback(guard.close)

        facts = role_facts(setup, Role.INFERENCE) | {
            "engine": str(conditions.engine),
            "engine_version": environment.ask_version(server.version_command),
            "rocm": environment.ask_version(["sh", "-c", ROCM_VERSION]),
            "model_id": str(conditions.model_id or ""),
            "model_revision": "" if conditions.engine is Engine.SCRIPTED else revision_of(replica.weights),
            "command": shlex.join(command),
        }
        yield RunningServer(
            replica=replica,
            server=server,
            guard=guard,
            url=f"http://{context.host}:{guard.port}/v1",
            facts={name: value for name, value in facts.items() if value},
            process=process,
            output=output,
            rendezvous=rendezvous_file(context, conditions.pipeline_parallel),
        )


class _EngineEnvironment:
    """The variables and folders that an engine's commands are given."""

    def __init__(self, context: RoleContext, setup: Setup, replica: Replica, server: Server) -> None:
        self._context = context
        self._setup = setup
        self._variables = dict(server.variables)
        self._binds: list[Path] = []
        self.inherited = dict(os.environ)
        frozen = frozen_python(context.job.run)
        if setup.conditions.engine is Engine.SCRIPTED:  # it is part of hpcbench
            self._variables |= frozen
        else:
            for name in frozen:  # any other engine has a Python of its own
                self.inherited.pop(name, None)
            if vocabulary := find_vocabulary(setup, replica.weights):
                self._variables[VOCABULARY_VARIABLE] = str(vocabulary.parent)
            # A hub snapshot is a folder of links into the cache, so the whole cache must be visible.
            cache = Path(str(setup.operations.cache))
            self._binds += [path for path in (replica.weights, cache) if path.exists()]
        if not replica.socket.is_relative_to(context.scratch):
            self._binds.append(replica.socket.parent)

    def wrap(self, command: list[str]) -> list[str]:
        return wrap_for_engine(command, self._setup, self._context, self._variables, self._binds)

    def ask_version(self, command: list[str]) -> str:
        """Run a command that prints a version, and return its last line."""
        try:
            done = subprocess.run(
                self.wrap(command), env=self.inherited, capture_output=True, text=True, timeout=VERSION_S, check=True
            )
        except subprocess.SubprocessError:
            return "unknown"
        lines = done.stdout.splitlines()
        if not lines:  # llama-server prints it among other lines on stderr
            lines = [line for line in done.stderr.splitlines() if line.startswith("version")]
        return lines[-1] if lines else ""


def _preamble(engine: Engine | None, replica: Replica, server: Server) -> list[str]:
    """Return the words that go before the engine's command, for what must be done inside its own environment."""
    words = []
    if server.python_path:
        words += ["sh", "-c", EXTEND_PYTHON_PATH, str(server.python_path)]
    if engine in (Engine.VLLM, Engine.SGLANG):
        words += ["sh", "-c", RUN_FIRST, replica.python, Path(aiter_modules.__file__).read_text()]
    return words


def wrap_for_engine(
    command: list[str], setup: Setup, context: RoleContext, variables: Mapping[str, str], binds: Sequence[Path] = ()
) -> list[str]:
    """Return the command in the inference role's environment, with a home of the rank's own in scratch."""
    own = cache_variables(context.scratch, SERVER_CACHES)
    Path(own["HOME"]).mkdir(exist_ok=True)
    environment = setup.conditions.environment(Role.INFERENCE)
    return wrap(command, environment, setup.operations, context, own | dict(variables), binds)


def _replica(context: RoleContext, setup: Setup, private_socket: Path) -> Replica:
    """Describe this rank's stage. A later stage waits here until the first has said where it listens."""
    conditions = setup.conditions
    run = context.job.run
    scripted = conditions.engine is Engine.SCRIPTED
    weights = run.frozen(setup.inputs["replies"]) if scripted else find_weights(setup)
    named = {name: sha256 for name, sha256 in setup.inputs.items() if name.startswith(IMPLEMENTATION)}
    stage = context.placement.rank % conditions.pipeline_parallel
    port, internal_port, rendezvous_port = _free_ports(3)
    first_stage, address = join_stages(context, conditions.pipeline_parallel, rendezvous_port)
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
    """Yield a free path in a folder that only this user can enter: in scratch, or in /tmp if that is too long."""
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


def _free_ports(count: int) -> list[int]:
    """Find unused ports, since engines cannot report one of their own choosing.

    If another process takes one first, the engine fails and the role restarts.
    """
    sockets = [socket.socket() for _ in range(count)]
    for each in sockets:
        each.bind(("", 0))
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports

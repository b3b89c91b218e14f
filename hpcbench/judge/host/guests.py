"""Running a suite's Python. Nobody here has read that code, so it runs only as a guest: a Python in the sandbox."""

import os
import shutil
import signal
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from hpcbench.core.terms import Isolation
from hpcbench.judge.host.interpreters import Interpreters
from hpcbench.judge.host.lanes import THREAD_VARIABLES
from hpcbench.judge.host.native import guest as messages
from hpcbench.judge.host.native.guest import GuestProgram
from hpcbench.sandbox import fork_server
from hpcbench.sandbox.fork_server import ForkServer, can_fork
from hpcbench.sandbox.policy import MIB, Policy
from hpcbench.sandbox.process import Event, LimitError, Process
from hpcbench.sandbox.sandbox import Sandbox

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

MEMORY_BYTES = 2048 * MIB
TORCH_BYTES = 2048 * MIB  # what importing torch may reserve
LIMIT_S = 60
MOST_IDLE = 4
ONE_THREAD = dict.fromkeys(THREAD_VARIABLES, "1")


class GuestError(Exception):
    """The suite's code failed. The message follows a subject: "raised ...", "took longer than ..."."""

    @property
    def raised(self) -> bool:
        """Whether the code raised an exception, after which the guest can be called again."""
        return str(self).startswith("raised")


class Guest:
    """A confined Python with one module, frozen between calls. Arguments and results are JSON with NumPy arrays."""

    def __init__(self, process: Process, fd: int) -> None:
        self._process = process
        self._fd = fd  # the file in which both ends leave their messages
        self.limit_s: float = LIMIT_S  # for each call
        self.functions: list[str] = []  # those of the module, once it is loaded

    def load(self, source: str, file: Path | str) -> None:
        """Run `source` as the module. `file` is only its __file__."""
        self.functions = self.run(GuestProgram.load, source, str(file))

    def call(self, function: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call one of the module's functions."""
        return self.run(GuestProgram.call, function, args, kwargs)

    def run(
        self,
        method: Callable[Concatenate[GuestProgram, Arguments], Returned],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Returned:
        """Run a method of GuestProgram in the guest, or raise GuestError.

        The suite's code could have forged the result, so a caller checks whatever it relies on.
        """
        messages.write(self._fd, [method.__name__, args, kwargs])
        self._run_until_it_answers()
        try:
            reply = messages.read(self._fd)
            if "error" in reply:
                raise GuestError(f"raised {reply['error']}")
            return cast(Returned, reply["result"])
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            raise GuestError("stopped without an answer") from None

    def _run_until_it_answers(self) -> None:
        try:
            turn = self._process.turn(self.limit_s)
        except LimitError as error:
            self._process.kill()
            raise GuestError(str(error)) from None
        if turn.event is Event.PAUSED:
            self._process.kill()
            raise GuestError(f"took longer than {self.limit_s:.3g} s")
        if turn.event is Event.KILLED and turn.code == signal.SIGSYS:
            raise GuestError("tried to start a process, which the sandbox forbids")
        if turn.event is not Event.STOPPED:
            how = signal.strsignal(turn.code) if turn.event is Event.KILLED else f"exit code {turn.code}"
            raise GuestError(f"ended its process ({how}) {self._process.output()}".strip())


@dataclass(frozen=True)
class _KeptGuest:
    key: Hashable
    guest: Guest
    resources: ExitStack  # closing it ends the guest


class Guests:
    """Starts guests, and keeps the last few for reuse. Any number of threads may use it.

    It copies a guest's program into the new `folder`. Every guest gets the `environment`, and can read `readable`.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        interpreters: Interpreters,
        folder: Path,
        environment: Mapping[str, str],
        readable: Sequence[Path],
    ) -> None:
        self._sandbox = sandbox
        self._interpreters = interpreters
        self._environment = environment
        self._readable = readable
        self._lock = threading.Lock()
        self._fork_servers: dict[tuple[str, ...], ForkServer] = {}
        self._idle: list[_KeptGuest] = []  # the oldest first
        self._script = folder / "guest.py"
        folder.mkdir()
        for module in (messages, fork_server):
            shutil.copy(str(module.__file__), folder)

    @contextmanager
    def start(
        self,
        packages: Iterable[str] = (),
        *,
        readable: Iterable[Path] = (),
        memory_bytes: int = MEMORY_BYTES,
        isolation: Isolation = Isolation.AUTO,
    ) -> Iterator[Guest]:
        """Start a guest that can import NumPy and `packages`. It runs on the cores of this thread."""
        names = tuple(sorted({"numpy", "ml_dtypes", *packages}))
        has_torch = "torch" in names
        python = self._interpreters.with_packages(names)
        imported_at_start = ",".join(("numpy.random", *names))
        program = [*python.command, str(self._script), str(python.packages_folder), imported_at_start]
        isolation = self._sandbox.choose(isolation)
        environment = {**self._environment, **ONE_THREAD, "USER": "guest"}
        with self._sandbox.folder() as folder, os.fdopen(os.memfd_create("messages"), "rb") as file:
            policy = Policy(
                folder=folder,
                cores=tuple(sorted(os.sched_getaffinity(0))),
                memory_bytes=memory_bytes + TORCH_BYTES if has_torch else memory_bytes,
                readable=(*self._readable, *python.readable, *readable),
                environment=environment,
                accelerated=has_torch,  # torch's libraries alone take gigabytes of addresses
                file_bytes=memory_bytes,
            )
            server = self.fork_server(program, environment, isolation)
            fd = file.fileno()
            with self._sandbox.start([*program, str(fd)], policy, isolation, [fd], server) as process:
                yield Guest(process, fd)

    @contextmanager
    def kept(self, key: Hashable, packages: Iterable[str], memory_bytes: int, isolation: Isolation) -> Iterator[Guest]:
        """Lend the guest that an earlier call with this key and these cores used, or else a new one.

        A guest is kept for the next call unless the block raises.
        """
        key = (key, frozenset(os.sched_getaffinity(0)), memory_bytes, isolation)
        idle = self._take_idle(key)
        with idle.resources if idle else ExitStack() as resources:
            if idle:
                guest = idle.guest
            else:
                guest = resources.enter_context(self.start(packages, memory_bytes=memory_bytes, isolation=isolation))
            yield guest
            with self._lock:
                self._idle.append(_KeptGuest(key, guest, resources.pop_all()))
                if len(self._idle) > MOST_IDLE:
                    self._idle.pop(0).resources.close()

    def fork_server(
        self, program: list[str], environment: Mapping[str, str], isolation: Isolation
    ) -> ForkServer | None:
        """Return the fork server of this program, or None where each process has to start afresh.

        Bubblewrap cannot confine a process that is already running.
        """
        if isolation is Isolation.BUBBLEWRAP or not can_fork():
            return None
        key = (*program, *environment.values())
        with self._lock:
            server = self._fork_servers.get(key)
            if server is None or not server.alive:
                server = ForkServer(program, environment, self._sandbox.monitor_library, self._sandbox.scratch)
                self._fork_servers[key] = server
            return server

    def close(self) -> None:
        """End the idle guests and the fork servers."""
        with self._lock:
            while self._idle:
                self._idle.pop().resources.close()
            while self._fork_servers:
                _, server = self._fork_servers.popitem()
                server.close()

    def _take_idle(self, key: Hashable) -> _KeptGuest | None:
        with self._lock:
            for index, idle in enumerate(self._idle):
                if idle.key == key:
                    return self._idle.pop(index)
        return None

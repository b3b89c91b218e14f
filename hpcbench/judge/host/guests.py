"""Running a suite's Python, which is code that nobody here has read: only in the sandbox, forked from a warm parent."""

import os
import shutil
import signal
import threading
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcbench.core.terms import Isolation
from hpcbench.judge.host.native import guest as messages
from hpcbench.sandbox import fork_server
from hpcbench.sandbox.fork_server import ForkServer, can_fork
from hpcbench.sandbox.policy import MIB, Policy
from hpcbench.sandbox.process import Event, LimitError, Process

if TYPE_CHECKING:
    from hpcbench.judge.host.toolkit import Toolkit

MEMORY_BYTES = 2048 * MIB
TORCH_BYTES = 2048 * MIB  # what importing it may reserve
LIMIT_S = 60
MOST_IDLE = 4
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


class GuestError(Exception):
    """The suite's code failed. The message follows a subject: "raised ...", "took longer than ..."."""

    @property
    def raised(self) -> bool:
        """It was an exception, so the guest can be called again."""
        return str(self).startswith("raised")


class Guest:
    """A confined Python with one module, frozen between calls. Arguments and results are JSON with NumPy arrays."""

    def __init__(self, process: Process, fd: int) -> None:
        self._process, self._fd = process, fd
        self.limit_s: float = LIMIT_S  # for each call
        self.functions: list[str] = []

    def load(self, source: str, file: Path | str) -> None:
        """Runs `source` as the module. `file` is only its __file__."""
        self.functions = self.order("load", source=source, file=str(file))

    def call(self, function: str, /, *args: Any, **kwargs: Any) -> Any:
        return self.order("call", function=function, args=args, kwargs=kwargs)

    def order(self, order: str, **fields: Any) -> Any:
        """A method of Program, in native/guest.py."""
        messages.write(self._fd, [order, fields])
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
        try:
            reply = messages.read(self._fd)
            if "error" in reply:
                raise GuestError(f"raised {reply['error']}")
            return reply["result"]
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            raise GuestError("stopped without an answer") from None


class Guests:
    """For any number of threads."""

    def __init__(self, toolkit: "Toolkit") -> None:
        self._toolkit, self._lock = toolkit, threading.Lock()
        self._parents: dict[tuple[str, ...], ForkServer] = {}
        self._idle: list[tuple[Hashable, Guest, ExitStack]] = []
        self._script = toolkit.folder / "guest" / "guest.py"
        self._script.parent.mkdir()
        for module in (messages, fork_server):
            shutil.copy(str(module.__file__), self._script.parent)

    @contextmanager
    def start(
        self,
        packages: Iterable[str] = (),
        *,
        readable: Iterable[Path] = (),
        memory_bytes: int = MEMORY_BYTES,
        isolation: Isolation = Isolation.AUTO,
    ) -> Iterator[Guest]:
        """It can import NumPy and `packages`, and runs on the cores of this thread."""
        toolkit, names = self._toolkit, tuple(sorted({"numpy", "ml_dtypes", *packages}))
        interpreter, links, installed = toolkit.interpreter(names)
        program = [*interpreter, str(self._script), str(links), ",".join(("numpy.random", *names))]
        isolation, environment = toolkit.sandbox.choose(isolation), toolkit.environment | ONE_THREAD | {"USER": "guest"}
        with toolkit.sandbox.folder() as folder, os.fdopen(os.memfd_create("messages"), "rb") as file:
            policy = Policy(
                folder=folder,
                cores=tuple(sorted(os.sched_getaffinity(0))),
                memory_bytes=memory_bytes + TORCH_BYTES * ("torch" in names),
                readable=(*toolkit.readable, *installed, *readable),
                environment=environment,
                accelerated="torch" in names,  # its libraries alone take gigabytes of addresses
                file_bytes=memory_bytes,
            )
            warm = self.fork_server(program, environment, isolation)
            fd = file.fileno()
            with toolkit.sandbox.start([*program, str(fd)], policy, isolation, [fd], warm) as process:
                yield Guest(process, fd)

    @contextmanager
    def kept(self, key: Hashable, packages: Iterable[str], memory_bytes: int, isolation: Isolation) -> Iterator[Guest]:
        """The one that an earlier call with this key and these cores used, if it is among the last few."""
        key = key, frozenset(os.sched_getaffinity(0)), memory_bytes, isolation
        with self._lock:
            found = next((self._idle.pop(index) for index, each in enumerate(self._idle) if each[0] == key), None)
        with found[2] if found else ExitStack() as stack:
            start = self.start(packages, memory_bytes=memory_bytes, isolation=isolation)
            guest = found[1] if found else stack.enter_context(start)
            yield guest
            with self._lock:
                self._idle.append((key, guest, stack.pop_all()))
                if len(self._idle) > MOST_IDLE:
                    self._idle.pop(0)[2].close()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[2].close()
            while self._parents:
                self._parents.popitem()[1].close()

    def fork_server(
        self, program: list[str], environment: Mapping[str, str], isolation: Isolation
    ) -> ForkServer | None:
        """Bubblewrap cannot confine a process that is already running."""
        if isolation is Isolation.BUBBLEWRAP or not can_fork():
            return None
        sandbox, names = self._toolkit.sandbox, (*program, *environment.values())
        with self._lock:
            if names not in self._parents or not self._parents[names].alive:
                self._parents[names] = ForkServer(program, environment, sandbox.monitor_library, sandbox.scratch)
            return self._parents[names]

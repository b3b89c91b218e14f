"""Starting confined programs, under the isolation that this machine has."""

import ctypes
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Isolation
from hpcbench.sandbox.fork_server import ForkServer
from hpcbench.sandbox.policy import MIB, Policy, command_line, other_gpus
from hpcbench.sandbox.process import Event, Process, SandboxError

NATIVE = Path(__file__).with_name("native")
SOURCES = [NATIVE / name for name in ("monitor.c", "landlock.c", "seccomp.c")]
PRELOADED = [NATIVE / name for name in ("withheld_gpus.c", "moves.c")]
LANDLOCK_CREATE_RULESET = 444  # the number of the system call
ASK_VERSION = 1


def compile_trusted(output: Path, *arguments: str | Path) -> Path:
    """Build C that ships with hpcbench, outside any sandbox, and return `output`."""
    if not shutil.which("gcc"):
        raise UserError("gcc is not on PATH, and the judge needs it for every language. Install it or load its module.")
    if os.statvfs(output.parent).f_flag & os.ST_NOEXEC:
        raise UserError(
            f"no program can run in {output.parent}, which is mounted noexec."
            " Set TMPDIR, or a system's `scratch`, to a folder on another file system."
        )
    command = ["gcc", "-std=gnu11", "-pipe", "-o", str(output), *map(str, arguments)]
    environment = os.environ | {"TMPDIR": str(output.parent)}
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
    if done.returncode:
        raise UserError(f"gcc cannot build the judge's {output.name}. Check gcc and the disk:\n{done.stderr.strip()}")
    return output


@contextmanager
def private_folder(scratch: Path) -> Iterator[Path]:
    """Make a folder for a confined program, and remove it afterwards without following any link that the program left.

    Before Python 3.11.8, TemporaryDirectory changes the mode of a link's target when it cannot remove the link.
    """
    folder = Path(tempfile.mkdtemp(dir=scratch))
    try:
        yield folder
    finally:
        with suppress(RecursionError):
            shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():  # too deep for Python, or its owner has no rights to it
            subprocess.run(["chmod", "-R", "u+rwx", folder], capture_output=True)
            subprocess.run(["rm", "-rf", folder], capture_output=True)


def landlock_version() -> int:
    """Return the version of this kernel's Landlock, or a negative number if it has none."""
    return int(ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), ASK_VERSION))


class Sandbox:
    """Starts confined programs, and keeps its own files in `scratch`.

    No program can read a `hidden` folder, except the parts of it that its policy names.
    """

    def __init__(self, scratch: Path, hidden: Iterable[Path] = ()) -> None:
        self.scratch = scratch.resolve()
        folders = {path.resolve() for path in (*hidden, scratch) if path.is_dir()}
        self._hidden = tuple(sorted(path for path in folders if len(path.parts) > 1))  # the root cannot be hidden
        self._monitor = compile_trusted(self.scratch / "monitor", *SOURCES)
        self._working: dict[Isolation, Isolation] = {}
        self._running: set[Process] = set()
        self._preload = self.scratch / "preload" / "confined.so"
        self._preload_lock = threading.Lock()
        self._refuses_moves = landlock_version() == 1  # see native/moves.c
        self.closed = False

    def choose(self, asked: Isolation) -> Isolation:
        """Return the isolation that `asked` means here, once a program has run under it. Raises UserError if none."""
        if asked in self._working:
            return self._working[asked]
        candidates = (Isolation.LANDLOCK, Isolation.BUBBLEWRAP) if asked is Isolation.AUTO else (asked,)
        failures = []
        for isolation in candidates:
            failure = self._why_broken(isolation)
            if not failure:
                return self._working.setdefault(asked, isolation)
            failures.append(f"{isolation}: {failure}")
        raise UserError(
            f"no sandbox works on this machine ({'; '.join(failures)}). Install bubblewrap, use a Linux with"
            " Landlock, or set `isolation: none` to run submissions unconfined."
        )

    def folder(self) -> AbstractContextManager[Path]:
        """Make a new folder for one program, for the length of a `with` block."""
        return private_folder(self.scratch)

    @contextmanager
    def start(
        self,
        program: Sequence[str],
        policy: Policy,
        isolation: Isolation,
        fds: Sequence[int] = (),
        server: ForkServer | None = None,
    ) -> Iterator[Process]:
        """Start a frozen program, which inherits `fds`. It is killed, with its children, when the block ends."""
        policy = self._with_preload(policy)
        monitor, arguments = command_line(isolation, self._monitor, policy, self._hidden, program)
        process = Process(monitor, arguments, policy, fds, server)
        self._running.add(process)
        try:
            if self.closed:
                raise SandboxError("the judge is shutting down")
            yield process
        finally:
            self._running.discard(process)
            process.close()

    def profiled(self, program: Sequence[str], policy: Policy, isolation: Isolation) -> list[str]:
        """Return the command that a profiler must run for its target to be held to `policy`.

        The profiler must be able to read the command's first word, which is the monitor.
        """
        policy = self._with_preload(policy)
        _, arguments = command_line(isolation, self._monitor, policy, self._hidden, program)
        return [str(self._monitor), "-T", *arguments]

    def gpu_environment(self, environment: Mapping[str, str], devices: tuple[Path, ...]) -> dict[str, str]:
        """Return the environment, with what a driver and Triton need in order to work when confined to `devices`.

        `start` adds this by itself. A fork server must have it from its own start.
        """
        variables = dict(environment)
        if not self._needs_preload(devices):
            return variables
        with self._preload_lock:
            if not self._preload.exists():
                self._preload.parent.mkdir(exist_ok=True)
                compile_trusted(self._preload, *PRELOADED, "-fPIC", "-shared")
        # By name, since a space would split a path in LD_PRELOAD.
        for name, value in (("LD_PRELOAD", self._preload.name), ("LD_LIBRARY_PATH", str(self._preload.parent))):
            variables[name] = f"{variables[name]}:{value}" if variables.get(name) else value
        return variables

    @cached_property
    def monitor_library(self) -> Path:
        """The monitor as a shared library, with which a fork server confines its forks."""
        return compile_trusted(self.scratch / "monitor.so", *SOURCES, "-fPIC", "-shared", "-Wl,-Bsymbolic")

    def close(self) -> None:
        """Kill every program that is running, and start no more."""
        self.closed = True
        for process in list(self._running):
            process.kill()

    def _needs_preload(self, devices: tuple[Path, ...]) -> bool:
        return self._refuses_moves or bool(other_gpus(devices))

    def _with_preload(self, policy: Policy) -> Policy:
        if not (policy.accelerated and self._needs_preload(policy.devices)):
            return policy
        environment = self.gpu_environment(policy.environment, policy.devices)
        return replace(policy, environment=environment, readable=(*policy.readable, self._preload))

    def _why_broken(self, isolation: Isolation) -> str | None:
        """Run a program under this isolation. Return what went wrong, or None if it worked."""
        if isolation is Isolation.BUBBLEWRAP and not shutil.which("bwrap"):
            return "bwrap is not on PATH"
        with self.folder() as folder:
            policy = Policy(folder=folder, cores=tuple(os.sched_getaffinity(0)), memory_bytes=1024 * MIB)
            try:
                with self.start(["/bin/sh", "-c", ": > probe"], policy, isolation) as process:
                    turn = process.turn(30)
                    worked = turn.event is Event.EXITED and (folder / "probe").exists()
                    if worked:
                        return None
                    return process.output() or f"{turn.event.name.lower()} ({turn.code})"
            except SandboxError as error:
                return str(error) or "it ended without a message"

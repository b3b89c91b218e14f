"""Confining an agent: it may write in one folder, read the system's programs, and reach one port."""

import contextlib
import os
import select
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Guarantee, Isolation
from hpcbench.sandbox.kernel_features import KernelFeatures
from hpcbench.sandbox.policy import SYSTEM, bind_mounts, landlock_rules
from hpcbench.sandbox.sandbox import NATIVE, compile_trusted

SOURCES = [
    NATIVE / f"{name}.c"
    for name in ("jailer", "agent_filter", "broker", "broker_files", "caller", "landlock", "memory")
]
# What an agent can read besides SYSTEM, since common tools expect it.
SHELL_NEEDS = (
    "/usr/share",
    "/usr/sbin",
    "/sbin",
    "/etc/passwd",
    "/etc/group",
    "/etc/localtime",
    "/etc/nsswitch.conf",
    "/etc/hosts",
    "/etc/resolv.conf",
    "/etc/ssl/certs",
    "/etc/os-release",
    "/etc/mime.types",
)
DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
OWN_TERMINAL = "/dev/tty"
ALL_TERMINALS = ("/dev/ptmx", "/dev/pts")
VARIABLES = {"GIT_CONFIG_NOSYSTEM": "1"}  # git gives up on an /etc/gitconfig that it may not read
KEPT_BYTES = 8000  # from each end of a program's output
POLL_S = 0.1
PROBE_LIMIT_S = 30


@dataclass(frozen=True, kw_only=True)
class JailSpec:
    """What one of an agent's programs may use."""

    folder: Path  # the only place to write
    cwd: Path
    port: int  # on 127.0.0.1, inside as outside
    readable: tuple[Path, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    terminals: bool = False  # under Landlock these are set aside in advance, so only for a program that needs them


@dataclass(frozen=True)
class Finished:
    code: int | None  # None: it was ended from outside
    output: str


class Jail:
    """Runs the programs of one agent role. No program can read a `hidden` folder, except the parts that its spec names.

    `unenforced` are the guarantees that the user does without, if this machine cannot give them.
    """

    def __init__(
        self,
        scratch: Path,
        asked: Isolation,
        *,
        network: bool,
        memory_gb: float,
        hidden: Iterable[Path] = (),
        unenforced: Iterable[Guarantee] = (),
    ) -> None:
        self._jailer = compile_trusted(scratch / "jailer", *SOURCES)
        folders = {path.resolve() for path in (*hidden, scratch) if path.is_dir() and path.parent != path}
        self._hidden = tuple(sorted(folders))
        self._network = network
        self._memory_bytes = int(memory_gb * 2**30)
        self._features = KernelFeatures.ask(self._jailer)
        failures = []
        # Bubblewrap first: there the user's other files and processes cannot even be seen.
        candidates = (Isolation.BUBBLEWRAP, Isolation.LANDLOCK) if asked is Isolation.AUTO else (asked,)
        for isolation in candidates:
            self.isolation = isolation
            failure = self._why_broken(scratch)
            if not failure:
                break
            failures.append(f"{self.isolation}: {failure}")
        else:
            raise UserError(
                f"no sandbox for agents works on this machine ({'; '.join(failures)}). Install bubblewrap, use a Linux"
                " with Landlock, or set `agent: {isolation: none}` to run agents' shells unconfined."
            )
        if self.isolation is Isolation.LANDLOCK:
            self._features.require(network=network, unenforced=set(unenforced), failures=failures)

    @property
    def enforced(self) -> str:
        """What is closed to an agent, among files, network, processes, metadata and terminals."""
        if self.isolation is Isolation.NONE:
            return ""
        left_open: set[str] = {Guarantee.NETWORK} if self._network else set()
        if self.isolation is Isolation.LANDLOCK:
            left_open.update(self._features.lacking)
            if not self._features.confines_signals:
                left_open.add("processes")
        kinds = ("files", Guarantee.NETWORK, "processes", Guarantee.METADATA, Guarantee.TERMINALS)
        return " ".join(kind for kind in kinds if kind not in left_open)

    def run(self, program: Sequence[str], spec: JailSpec, must_end: Callable[[], bool], stdin: str = "") -> Finished:
        """Run a program until it ends or `must_end` says so. This returns once all that it started is gone too."""
        control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with control, theirs, tempfile.TemporaryFile() as given, contextlib.ExitStack() as relay:
            given.write(stdin.encode())
            given.seek(0)
            process = subprocess.Popen(
                [*self._command(spec, theirs.fileno()), "--", *program],
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                cwd=spec.cwd,
                env={**VARIABLES, **spec.environment},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            theirs.close()
            with process, control:  # closing the control socket ends the program
                if self.isolation is Isolation.BUBBLEWRAP and not self._network:
                    _, listeners, _, _ = socket.recv_fds(control, 1, 1)  # the port, in the program's own network
                    for fd in listeners:
                        relay.enter_context(_relay(socket.socket(fileno=fd), spec.port))
                ended_itself, output = _drain(process, must_end)
            return Finished(process.returncode if ended_itself else None, output)

    def _command(self, spec: JailSpec, control: int) -> list[str]:
        """Return the command that starts the jailer, whose options native/jailer.c explains."""
        readable = (*map(Path, (*SYSTEM, *SHELL_NEEDS)), *spec.readable)
        jailer = [str(self._jailer), f"-s{control}", f"-m{self._memory_bytes}"]
        if self.isolation is Isolation.LANDLOCK:
            return [*jailer, *self._landlock_options(spec, readable)]
        if self.isolation is Isolation.NONE:
            return jailer
        jailer += ["-t/tmp", "-t/dev"]  # files there take memory, and count towards its limit
        if not self._network:
            jailer.append(f"-L{spec.port}")
        return [*self._bubblewrap_command(spec, readable), *jailer]

    def _bubblewrap_command(self, spec: JailSpec, readable: tuple[Path, ...]) -> list[str]:
        command = [shutil.which("bwrap") or "bwrap", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
        if not self._network:
            command.append("--unshare-net")
        command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        readable = tuple(path for path in readable if path.parts[1] not in ("proc", "dev"))  # it has its own of these
        command += bind_mounts((*readable, self._jailer), self._hidden)
        folder = str(spec.folder)
        return [*command, "--bind", folder, folder, "--chdir", str(spec.cwd), "--remount-ro", "/"]

    def _landlock_options(self, spec: JailSpec, readable: tuple[Path, ...]) -> list[str]:
        port = 0 if self._network else spec.port  # 0 allows any
        options = [f"-C{port}"]
        writable = [str(spec.folder), *DEVICES]
        if self._features.brokers:
            options.append("-B")
        if Guarantee.METADATA not in self._features.lacking:
            options.append(f"-F{spec.folder}")
        if spec.terminals:
            writable.append(OWN_TERMINAL)
            if Guarantee.TERMINALS in self._features.lacking:
                writable += ALL_TERMINALS
            else:
                options.append("-T")
        rules = landlock_rules((*readable, Path("/proc")), self._hidden)
        return [*options, *rules, *(f"-w{path}" for path in writable)]

    def _why_broken(self, scratch: Path) -> str | None:
        """Run a program under `self.isolation`. Return what went wrong, or None if it worked."""
        if self.isolation is Isolation.BUBBLEWRAP and not shutil.which("bwrap"):
            return "bwrap is not on PATH"
        if self.isolation is Isolation.LANDLOCK and not self._features.landlock:
            return "this kernel has no Landlock, or has it switched off"
        with tempfile.TemporaryDirectory(dir=scratch) as name:
            folder = Path(name)
            deadline = time.monotonic() + PROBE_LIMIT_S
            spec = JailSpec(folder=folder, cwd=folder, port=9999)
            done = self.run(["/bin/sh", "-c", ": > probe"], spec, lambda: time.monotonic() > deadline)
            if (folder / "probe").exists():
                return None
            return done.output.strip() or f"exit code {done.code}"


def _drain(process: "subprocess.Popen[bytes]", must_end: Callable[[], bool]) -> tuple[bool, str]:
    """Read the output until it ends or `must_end`. Return whether it ended by itself, and both ends of the output."""
    assert process.stdout is not None
    fd = process.stdout.fileno()
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    kept = b""
    dropped = 0
    ended = False
    while not ended and not must_end():
        if poll.poll(POLL_S * 1000):
            chunk = os.read(fd, 2**16)
            ended = not chunk  # the jailer holds the pipe until all is over
            kept += chunk
            if len(kept) > 2 * KEPT_BYTES:
                dropped += len(kept) - 2 * KEPT_BYTES
                kept = kept[:KEPT_BYTES] + kept[-KEPT_BYTES:]
    gap = f"\n[{dropped} bytes left out]\n".encode() if dropped else b""
    return ended, (kept[:KEPT_BYTES] + gap + kept[KEPT_BYTES:]).decode(errors="replace")


@contextlib.contextmanager
def _relay(listener: socket.socket, port: int) -> Iterator[None]:
    """Join each connection that is made in a private network to the same port outside."""

    def copy(source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    def join(inside: socket.socket) -> None:
        with contextlib.suppress(OSError), inside, socket.create_connection(("127.0.0.1", port)) as outside:
            back = threading.Thread(target=copy, args=(outside, inside), daemon=True)
            back.start()
            copy(inside, outside)
            back.join()

    def accept() -> None:
        with contextlib.suppress(OSError), listener:
            while True:
                inside, _ = listener.accept()
                threading.Thread(target=join, args=(inside,), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)

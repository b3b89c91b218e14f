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
COMFORTS = (
    *("/usr/share", "/usr/sbin", "/sbin", "/etc/passwd", "/etc/group", "/etc/localtime", "/etc/nsswitch.conf"),
    *("/etc/hosts", "/etc/resolv.conf", "/etc/ssl/certs", "/etc/os-release", "/etc/mime.types"),
)
DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
OWN_TERMINAL, ALL_TERMINALS = "/dev/tty", ("/dev/ptmx", "/dev/pts")
VARIABLES = {"GIT_CONFIG_NOSYSTEM": "1"}  # git gives up on an /etc/gitconfig that it may not read
KEPT_BYTES = 8000  # from each end of a program's output
POLL_S = 0.1


@dataclass(frozen=True, kw_only=True)
class JailSpec:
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
    """Made once for an agent role. No program can read a `hidden` folder, except the parts that its cell names.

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
        self._hidden = tuple(
            sorted({path.resolve() for path in (*hidden, scratch) if path.is_dir() and path.parent != path})
        )
        self._network, self._memory_bytes = network, int(memory_gb * 2**30)
        self._offer = KernelFeatures.ask(self._jailer)
        failures = []
        # Bubblewrap first: there the user's other files and processes cannot even be seen.
        for self.isolation in (Isolation.BUBBLEWRAP, Isolation.LANDLOCK) if asked is Isolation.AUTO else (asked,):
            if not (failure := self._try(scratch)):
                break
            failures.append(f"{self.isolation}: {failure}")
        else:
            raise UserError(
                f"no sandbox for agents works on this machine ({'; '.join(failures)}). Install bubblewrap, use a Linux"
                " with Landlock, or set `agent: {isolation: none}` to run agents' shells unconfined."
            )
        if self.isolation is Isolation.LANDLOCK:
            self._offer.require(network=network, unenforced=set(unenforced), failures=failures)

    @property
    def enforced(self) -> str:
        """What is closed to an agent, among files, network, processes, metadata and terminals."""
        if self.isolation is Isolation.NONE:
            return ""
        left_open: set[str] = {Guarantee.NETWORK} if self._network else set()
        if self.isolation is Isolation.LANDLOCK:
            left_open.update(self._offer.lacking)
            if not self._offer.confines_signals:
                left_open.add("processes")
        kinds = ("files", Guarantee.NETWORK, "processes", Guarantee.METADATA, Guarantee.TERMINALS)
        return " ".join(kind for kind in kinds if kind not in left_open)

    def run(self, program: Sequence[str], cell: JailSpec, must_end: Callable[[], bool], stdin: str = "") -> Finished:
        """Returns once the program and all that it started are gone."""
        control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with control, theirs, tempfile.TemporaryFile() as given, contextlib.ExitStack() as relay:
            given.write(stdin.encode())
            given.seek(0)
            process = subprocess.Popen(
                [*self._command(cell, theirs.fileno()), "--", *program],
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                cwd=cell.cwd,
                env={**VARIABLES, **cell.environment},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            theirs.close()
            with process, control:  # closing the control socket ends the program
                if self.isolation is Isolation.BUBBLEWRAP and not self._network:
                    for fd in socket.recv_fds(control, 1, 1)[1]:
                        relay.enter_context(_relay(socket.socket(fileno=fd), cell.port))
                ended_itself, output = _drain(process, must_end)
            return Finished(process.returncode if ended_itself else None, output)

    def _command(self, cell: JailSpec, control: int) -> list[str]:
        readable = (*map(Path, (*SYSTEM, *COMFORTS)), *cell.readable)
        jailer = [str(self._jailer), f"-s{control}", f"-m{self._memory_bytes}"]
        if self.isolation is Isolation.LANDLOCK:
            return [*jailer, *self._landlock_options(cell, readable)]
        if self.isolation is Isolation.NONE:
            return jailer
        readable = tuple(path for path in readable if path.parts[1] not in ("proc", "dev"))
        return [
            *(shutil.which("bwrap") or "bwrap", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"),
            *([] if self._network else ["--unshare-net"]),
            *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
            *bind_mounts((*readable, self._jailer), self._hidden),
            *("--bind", str(cell.folder), str(cell.folder), "--chdir", str(cell.cwd), "--remount-ro", "/"),
            *(*jailer, "-t/tmp", "-t/dev"),
            *([] if self._network else [f"-L{cell.port}"]),
        ]

    def _landlock_options(self, cell: JailSpec, readable: tuple[Path, ...]) -> list[str]:
        options, writable = [f"-C{0 if self._network else cell.port}"], [str(cell.folder), *DEVICES]
        if self._offer.brokers:
            options.append("-B")
        if Guarantee.METADATA not in self._offer.lacking:
            options.append(f"-F{cell.folder}")
        if cell.terminals:
            writable.append(OWN_TERMINAL)
            if Guarantee.TERMINALS in self._offer.lacking:
                writable += ALL_TERMINALS
            else:
                options.append("-T")
        rules = landlock_rules((*readable, Path("/proc")), self._hidden)
        return [*options, *rules, *(f"-w{path}" for path in writable)]

    def _try(self, scratch: Path) -> str | None:
        if self.isolation is Isolation.BUBBLEWRAP and not shutil.which("bwrap"):
            return "bwrap is not on PATH"
        if self.isolation is Isolation.LANDLOCK and not self._offer.landlock:
            return "this kernel has no Landlock, or has it switched off"
        with tempfile.TemporaryDirectory(dir=scratch) as name:
            folder, deadline = Path(name), time.monotonic() + 30
            cell = JailSpec(folder=folder, cwd=folder, port=9999)
            done = self.run(["/bin/sh", "-c", ": > probe"], cell, lambda: time.monotonic() > deadline)
            return None if (folder / "probe").exists() else done.output.strip() or f"exit code {done.code}"


def _drain(process: "subprocess.Popen[bytes]", must_end: Callable[[], bool]) -> tuple[bool, str]:
    """Whether it ended by itself, and both ends of its output."""
    kept, dropped, ended = b"", 0, False
    poll, fd = select.poll(), process.stdout.fileno() if process.stdout else -1
    poll.register(fd, select.POLLIN)
    while not ended and not must_end():
        if poll.poll(POLL_S * 1000):
            ended = not (chunk := os.read(fd, 2**16))  # the jailer holds the pipe until all is over
            kept += chunk
            dropped += max(0, len(kept) - 2 * KEPT_BYTES)
            kept = kept[:KEPT_BYTES] + kept[KEPT_BYTES:][-KEPT_BYTES:]
    gap = f"\n[{dropped} bytes left out]\n".encode() if dropped else b""
    return ended, (kept[:KEPT_BYTES] + gap + kept[KEPT_BYTES:]).decode(errors="replace")


@contextlib.contextmanager
def _relay(listener: socket.socket, port: int) -> Iterator[None]:
    """Joins each connection made in a private network to the same port outside."""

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
                threading.Thread(target=join, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)

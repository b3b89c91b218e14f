"""A confined program, which runs only during the turns that it is given. monitor.c is the other end."""

import os
import select
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from hpcbench.sandbox.fork_server import ForkedMonitor, ForkServer
from hpcbench.sandbox.policy import MIB, Policy

REPORT = struct.Struct("3q")
WATCH_S = 0.05
SPINNING_WATCH_S = 1  # a look at its folder delays the clock
PATIENCE_S = 60  # for the monitor itself, beyond a turn's limit
SHOWN_BYTES = 4000
FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class SandboxError(Exception):
    """The machine failed, not the program."""


class LimitError(Exception):
    """The program used more files, disk or threads than its policy gives."""


class Event(IntEnum):
    STOPPED = 0  # it froze itself
    PAUSED = 1  # its turn ran out
    EXITED = 2
    KILLED = 3
    WOKE = 4  # it ran outside a turn
    DISTURBED = 5


@dataclass(frozen=True)
class Turn:
    event: Event
    code: int  # the exit code or the signal
    ns: int


class Process:
    """Starts frozen, before the program's first instruction. With a `parent` it is a fork of that program."""

    def __init__(
        self,
        monitor: list[str],
        arguments: list[str],
        policy: Policy,
        fds: Sequence[int],
        parent: ForkServer | None = None,
    ) -> None:
        self.policy = policy
        self.pid = 0
        self._watched = time.monotonic()
        self._output = os.fdopen(os.memfd_create("output"), "rb")
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        home = str(policy.folder)
        self._limit_s = 0.0
        self._monitor: subprocess.Popen[bytes] | ForkedMonitor
        with theirs:
            command, fds = [*monitor, f"-s{theirs.fileno()}", *arguments], (theirs.fileno(), *fds)
            environment = {"HOME": home, "TMPDIR": home, "LC_ALL": "C", **policy.environment}
            if parent:
                self._monitor = parent.fork(command, home, environment, self._output.fileno(), fds)
            else:
                self._monitor = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=self._output,
                    cwd=home,
                    env=environment,
                    pass_fds=fds,
                    start_new_session=True,
                )
        try:
            first = self._report(0)
            if first.event is not Event.STOPPED:
                raise SandboxError(self.output())
        except BaseException:
            self.close()
            raise
        self.pid = first.code

    def turn(self, seconds: float) -> Turn:
        """Thaws it until it stops, ends or has had this long. With 0 it only reports whether it stayed frozen."""
        self.begin(seconds)
        return self.finish()

    def begin(self, seconds: float) -> None:
        """The first half of a turn: it runs while the caller goes on."""
        self._limit_s = seconds
        with suppress(OSError):  # a dead monitor shows as a missing report
            self._control.send(struct.pack("q", int(min(seconds, 1e9) * 1e9)), socket.MSG_NOSIGNAL)

    def fileno(self) -> int:
        """It can be read once the turn has ended."""
        return self._control.fileno()

    def await_message(self, channel: socket.socket, seconds: float, *, spin: bool = False) -> bool:
        """Whether something arrived on `channel` before this long had passed or its turn had ended."""
        poll, start = select.poll(), time.monotonic()
        poll.register(channel, select.POLLIN)
        poll.register(self._control, select.POLLIN)
        self._watched = start
        while not (ready := poll.poll(0 if spin else WATCH_S * 1000)):
            if (now := time.monotonic()) > start + seconds:
                return False
            if now - self._watched >= (SPINNING_WATCH_S if spin else WATCH_S):
                self.check_limits()
            os.sched_yield()
        return any(fd == channel.fileno() for fd, _ in ready)

    def finish(self, seconds: float | None = None) -> Turn:
        """The second half of a turn. If that has not ended within `seconds`, the program is killed."""
        if seconds is not None and not self.await_message(self._control, seconds):
            self.kill()
            return Turn(Event.PAUSED, 0, 0)
        turn = self._report(self._limit_s)
        if turn.event is Event.DISTURBED or (turn.event is Event.KILLED and turn.code in FROM_OUTSIDE):
            raise SandboxError("a signal from outside suspended or killed a sandboxed process")
        return turn

    def output(self, *, head: bool = False, most: int = SHOWN_BYTES) -> str:
        """The end of what it printed, or the start."""
        size = os.fstat(self._output.fileno()).st_size
        start = 0 if head else max(0, size - most)
        text = (
            os.pread(self._output.fileno(), min(size, most), start).decode(errors="replace").replace("\0", "").strip()
        )
        text = text.replace(f"{self.policy.folder}/", "")
        return text if size <= most else f"{text} [...]" if head else f"[...] {text}"

    def libraries(self) -> set[str]:
        """The files that it has mapped as code."""
        lines = Path(f"/proc/{self.pid}/maps").read_bytes().split(b"\n")
        rows = (line.split(None, 5) for line in lines if b"xp " in line or b"xs " in line)
        return {os.fsdecode(row[5]) for row in rows if row[5:] and row[5].startswith(b"/")}

    def check_limits(self) -> None:
        """Enforces the limits that the operating system has no setting for."""
        self._watched, policy = time.monotonic(), self.policy
        with suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{self.pid}/task").stat().st_nlink - 2 > policy.threads:
                raise LimitError(f"started more than {policy.threads} threads")
        files, size, folders = 0, 0, [str(policy.folder)]
        while folders:
            try:
                with os.scandir(folders.pop()) as entries:
                    for entry in entries:
                        files, size = files + 1, size + entry.stat(follow_symlinks=False).st_size
                        if files > policy.files or size > policy.folder_bytes:
                            raise LimitError(f"wrote over {policy.files} files or {policy.folder_bytes // MIB} MiB")
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                raise LimitError(f"made a folder that cannot be measured ({error.strerror})") from None

    def kill(self) -> None:
        """Returns once the program and its children are gone. Any thread may call it."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._monitor.wait()

    def close(self) -> None:
        self.kill()
        self._control.close()
        self._output.close()

    def _report(self, seconds: float) -> Turn:
        deadline = time.monotonic() + seconds + PATIENCE_S
        poll = select.poll()
        poll.register(self._control, select.POLLIN)
        while True:
            ready = poll.poll(WATCH_S * 1000)
            if self.pid and time.monotonic() - self._watched >= WATCH_S:
                self.check_limits()
            if ready:
                break
            if time.monotonic() > deadline:
                self._monitor.kill()
        with suppress(OSError, struct.error):
            event, code, ns = REPORT.unpack(self._control.recv(REPORT.size))
            return Turn(Event(event), code, ns)
        raise SandboxError("the sandbox was ended from outside" if self.pid else self.output())

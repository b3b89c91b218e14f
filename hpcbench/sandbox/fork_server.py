"""A warm parent: a Python program that does its slow imports once, and then forks a monitor for each request.

It starts from a new interpreter with its own environment, so no fork can find a secret in its memory. Both ends are
here, and use the standard library alone, since the parent cannot import the rest of hpcbench.
"""

import ctypes
import fcntl
import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 2**17
MOST_FDS = 16
START_LIMIT_S = 600  # importing torch from a busy parallel file system


def can_fork() -> bool:
    """Linux has had descriptors for processes since 5.3."""
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (OSError, AttributeError):
        return False
    return True


class ForkedMonitor:
    """A monitor that is not this process's child."""

    def __init__(self, pidfd: int) -> None:
        self._file = os.fdopen(pidfd, "rb", buffering=0)

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._file.fileno(), signal.SIGKILL)

    def wait(self) -> None:
        poll = select.poll()
        poll.register(self._file, select.POLLIN)
        poll.poll()

    def __del__(self) -> None:
        self._file.close()


class ForkServer:
    """`program` must call `serve` with its last two arguments. It ends when this is closed, or its owner dies."""

    def __init__(self, program: Sequence[str], environment: Mapping[str, str], monitor: Path, folder: Path) -> None:
        self._lock = threading.Lock()
        self._output = os.fdopen(os.memfd_create("output"), "rb")
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.settimeout(START_LIMIT_S)
        with theirs:
            self._process = subprocess.Popen(
                [*program, str(monitor), str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                cwd=folder,
                env={"HOME": str(folder), "TMPDIR": str(folder), "LC_ALL": "C", **environment},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def fork(
        self, command: Sequence[str], cwd: str, environment: Mapping[str, str], output: int, fds: Sequence[int]
    ) -> ForkedMonitor:
        """As Popen would run the monitor's command."""
        request = json.dumps({"command": command, "cwd": cwd, "environment": environment, "fds": fds})
        with self._lock, suppress(OSError, IndexError):
            socket.send_fds(self._control, [request.encode()], [output, *fds])
            return ForkedMonitor(socket.recv_fds(self._control, 1, 1, socket.MSG_CMSG_CLOEXEC)[1][0])
        self._process.kill()
        self._process.wait()
        self._output.seek(0)
        raise ChildProcessError(f"the workers' parent failed: {self._output.read()[-2000:].decode(errors='replace')}")

    def close(self) -> None:
        self._control.close()
        self._process.kill()
        self._process.wait()
        self._output.close()


def serve(monitor: str, fd: str) -> list[str]:
    """Returns only in a confined fork, during its first turn, with the command that it stands for."""
    library, control = ctypes.PyDLL(monitor), socket.socket(fileno=int(fd))
    gc.freeze()  # a collection in a fork would copy every page that holds an object
    while True:
        message, fds, _, _ = socket.recv_fds(control, MOST_BYTES, MOST_FDS)
        if not message:
            sys.exit()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if (pid := os.fork()) == 0:
            break
        pidfd = os.pidfd_open(pid)
        socket.send_fds(control, [b"+"], [pidfd])
        for each in (pidfd, *fds):
            os.close(each)
    control.close()
    request = json.loads(message)
    os.setsid()
    os.chdir(request["cwd"])
    os.environ.pop("LD_PRELOAD", None)  # the fork may be unable to read the parent's
    os.environ.update(request["environment"])
    tempfile.tempdir = None
    _renumber([fds[0], *fds], [1, 2, *request["fds"]])
    command: list[str] = request["command"]
    split = command.index("--")
    library.main(split, (ctypes.c_char_p * (split + 1))(*map(os.fsencode, command[:split]), None))
    return command[split + 1 :]


def _renumber(fds: Sequence[int], numbers: Sequence[int]) -> None:
    parked = [fcntl.fcntl(fd, fcntl.F_DUPFD, max(*fds, *numbers) + 1) for fd in fds]
    for fd in set(fds):
        os.close(fd)
    for fd, number in zip(parked, numbers, strict=True):
        os.dup2(fd, number)
        os.close(fd)

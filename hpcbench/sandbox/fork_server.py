"""A fork server: a Python program that does its slow imports once, and then forks a confined copy for each request.

Each fork becomes a monitor, whose confined child goes on with the Python program. The server starts from a new
interpreter with its own environment, so no fork can find a secret in its memory. Both ends are here, and use the
standard library alone, since the server cannot import the rest of hpcbench.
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
from typing import TypedDict

MOST_BYTES = 2**17
MOST_FDS = 16
START_LIMIT_S = 600  # importing torch from a busy parallel file system


class _Request(TypedDict):
    """What a fork is to be. It is sent as JSON, together with a descriptor for its output and those of `fds`."""

    command: list[str]
    cwd: str
    environment: dict[str, str]
    fds: list[int]  # the numbers that the descriptors must have in the fork


def can_fork() -> bool:
    """Say whether a fork server works here. It needs descriptors for processes, which Linux has had since 5.3."""
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (OSError, AttributeError):
        return False
    return True


class ForkedMonitor:
    """A monitor that is the fork server's child, and not this process's. It has Popen's `kill` and `wait`."""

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
    """The judge's end of a fork server, which ends when this is closed or its owner dies.

    `program` is given two more arguments, and must pass them to `serve`.
    """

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
        """Start a fork, as Popen would run the monitor's command. Raises ChildProcessError if the server has failed."""
        request = json.dumps(_Request(command=list(command), cwd=cwd, environment=dict(environment), fds=list(fds)))
        with self._lock, suppress(OSError, IndexError):
            socket.send_fds(self._control, [request.encode()], [output, *fds])
            _, pidfds, _, _ = socket.recv_fds(self._control, 1, 1, socket.MSG_CMSG_CLOEXEC)
            return ForkedMonitor(pidfds[0])
        self._process.kill()
        self._process.wait()
        self._output.seek(0)
        printed = self._output.read()[-2000:].decode(errors="replace")
        raise ChildProcessError(f"the fork server failed: {printed}")

    def close(self) -> None:
        self._control.close()
        self._process.kill()
        self._process.wait()
        self._output.close()


def serve(monitor: str, fd: str) -> list[str]:
    """Be the server. This returns only in a confined fork, during its first turn, with the command it stands for."""
    library = ctypes.PyDLL(monitor)
    control = socket.socket(fileno=int(fd))
    gc.freeze()  # a collection in a fork would copy every page that holds an object
    while True:
        message, fds, _, _ = socket.recv_fds(control, MOST_BYTES, MOST_FDS)
        if not message:
            sys.exit()
        with suppress(ChildProcessError):  # collect the forks that have ended
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        pid = os.fork()
        if pid == 0:
            break
        pidfd = os.pidfd_open(pid)
        socket.send_fds(control, [b"+"], [pidfd])
        for each in (pidfd, *fds):
            os.close(each)
    control.close()
    return _become_confined(library, json.loads(message), fds)


def _become_confined(monitor: ctypes.PyDLL, request: _Request, fds: list[int]) -> list[str]:
    """In a fork, take on the request's folder, environment and descriptors, and run the monitor's main()."""
    os.setsid()
    os.chdir(request["cwd"])
    os.environ.pop("LD_PRELOAD", None)  # the fork may be unable to read the server's
    os.environ.update(request["environment"])
    tempfile.tempdir = None
    output, *inherited = fds
    _renumber([output, output, *inherited], [1, 2, *request["fds"]])
    command = request["command"]
    split = command.index("--")
    arguments = [os.fsencode(word) for word in command[:split]]
    argv = (ctypes.c_char_p * (split + 1))(*arguments, None)
    monitor.main(split, argv)  # with no program to run, it returns in the confined child
    return command[split + 1 :]


def _renumber(fds: Sequence[int], numbers: Sequence[int]) -> None:
    """Give each descriptor its number. All are first moved above every number, so that none overwrites another."""
    parked = [fcntl.fcntl(fd, fcntl.F_DUPFD, max(*fds, *numbers) + 1) for fd in fds]
    for fd in set(fds):
        os.close(fd)
    for fd, number in zip(parked, numbers, strict=True):
        os.dup2(fd, number)
        os.close(fd)

"""Starting processes that cannot outlive their parent, and ending them with their children."""

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

_PR_SET_PDEATHSIG = 1


def spawn(command: Sequence[str], cpus: Sequence[int], **options: Any) -> "subprocess.Popen[bytes]":
    """Start a command on these CPUs. `options` go to Popen.

    Call this from the main thread: the child gets SIGTERM when the thread that started it ends.
    """
    prctl = ctypes.CDLL(None).prctl
    parent = os.getpid()

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))
        if os.getppid() != parent:  # it died before the signal was asked for
            os._exit(1)
        os.sched_setaffinity(0, cpus)

    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, preexec_fn=in_child, **options)


def end_groups(leaders: Iterable["subprocess.Popen[bytes]"], grace: float) -> None:
    """Send SIGTERM to each leader's process group, and after `grace` seconds SIGKILL to whatever is left."""
    leaders = list(leaders)
    deadline = time.monotonic() + grace
    for leader in leaders:
        _signal_group(leader, signal.SIGTERM)
    while time.monotonic() < deadline and any(leader.poll() is None for leader in leaders):
        time.sleep(0.02)
    for leader in leaders:
        _signal_group(leader, signal.SIGKILL)
        leader.wait()


def _signal_group(leader: "subprocess.Popen[bytes]", number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader.pid, number)


@contextlib.contextmanager
def waking_on_signals() -> Iterator[Callable[[float], None]]:
    """Yield a `sleep` that returns early when a child exits or a handled signal arrives. Call from the main thread."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def sleep(seconds: float) -> None:
        if select.select([reader], [], [], seconds)[0]:
            os.read(reader, 4096)

    handler = signal.signal(signal.SIGCHLD, lambda *_: None)
    earlier = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    try:
        yield sleep
    finally:
        signal.set_wakeup_fd(earlier)
        signal.signal(signal.SIGCHLD, handler)
        os.close(reader)
        os.close(writer)


def describe_exit(code: int) -> str:
    """Put a Popen return code into words that can follow "it"."""
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"

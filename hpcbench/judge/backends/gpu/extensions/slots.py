"""Limiting how many extensions are built at once on a host: one for each spare core, as far as its memory goes."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hpcbench.judge.host.lanes import CPUS
from hpcbench.judge.host.waiting import waiting
from hpcbench.sandbox.policy import GIB

BUILD_BYTES = 4 * GIB  # nvcc and g++ on torch's headers, side by side
MEMORY_SHARE = 0.5
RETRY_S = 0.1
CGROUPS = Path("/sys/fs/cgroup")

_turns: dict[tuple[int, ...], threading.Lock] = {}  # one thread looks for a slot, and the others wait behind it


def memory_bytes() -> int:
    """Return the host's memory, or this job's limit if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            for ancestor in (group, *group.parents):
                limits += _cgroup_limits(ancestor)
    return min(limits)


def _cgroup_limits(group: Path) -> list[int]:
    """Return the memory limits that this control group has, in either version of cgroups."""
    limits = []
    for file in (CGROUPS / group / "memory.max", CGROUPS / "memory" / group / "memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return limits


def slot_count(cores: Sequence[int]) -> int:
    """Return how many builds may run at once on these cores."""
    return max(1, min(len(cores), int(MEMORY_SHARE * memory_bytes()) // BUILD_BYTES))


@contextmanager
def build_slot(cores: Sequence[int]) -> Iterator[None]:
    """Hold one of these cores' slots. A slot is a lock on a core's file in /sys, which all judges on a host share."""
    with ExitStack() as stack:
        names = [CPUS / f"cpu{core}/topology/thread_siblings_list" for core in cores[: slot_count(cores)]]
        with waiting(), _turns.setdefault(tuple(cores), threading.Lock()):
            while not any(_take(stack, name) for name in names):
                time.sleep(RETRY_S)
        yield


def _take(stack: ExitStack, name: Path) -> bool:
    """Lock this file until `stack` closes. Return False if another build has it."""
    fd = os.open(name, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        return False
    stack.callback(os.close, fd)
    stack.callback(fcntl.flock, fd, fcntl.LOCK_UN)  # a forked child may hold a copy of the descriptor
    return True

"""Which cores time a grade, and the host-wide locks that keep everything else off them.

A lane is the set of cores, with a GPU if it has one, on which one grade at a time is timed.
"""

import ctypes
import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Device
from hpcbench.judge.host.claims import CoreClaims
from hpcbench.judge.host.gpus import Gpu, find_gpus
from hpcbench.judge.host.waiting import waiting

CPUS = Path("/sys/devices/system/cpu")
DEFAULT_THREADS_CAP = 8
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
GPU_LANE_CORES = 3  # for the judge's clock, a worker, and its driver's threads
UNTIMED_ALONE_S = 0.1  # for this long, a thread that stays on its cores keeps them alone for untimed work too

_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Cpu:
    """One hardware thread, as Linux numbers them."""

    id: int
    core: int  # the lowest id among the hardware threads of its physical core
    domain: int  # its NUMA domain
    socket: int


@dataclass(frozen=True)
class Lane:
    cores: tuple[int, ...]  # the ids of the hardware threads that a grade is timed on
    build_cores: tuple[int, ...]  # spare ones if there are any, else its own
    gpu: Gpu | None = None
    builds_per_core: int = 1  # how many builds may share each of its build cores


@cache
def read_cpu(id_: int) -> Cpu:
    folder = CPUS / f"cpu{id_}"
    try:
        siblings = (folder / "topology/thread_siblings_list").read_text()
        socket = int((folder / "topology/physical_package_id").read_text())
    except OSError as error:
        raise UserError(f"cannot read the cores' layout in {folder}: {error.strerror}. Mount /sys.") from None
    domains = [int(node.name.removeprefix("node")) for node in folder.glob("node[0-9]*")]
    first_sibling = int(siblings.replace("-", ",").split(",")[0])  # the list reads like 0,64 or 0-1
    return Cpu(id=id_, core=first_sibling, domain=domains[0] if domains else 0, socket=socket)


def available_cpus() -> list[Cpu]:
    """Return the hardware threads that this process may run on."""
    return [read_cpu(id_) for id_ in sorted(os.sched_getaffinity(0))]


def plan_lanes(cpus: Sequence[Cpu], threads: int | None, per_socket: int = 1) -> list[Lane]:
    """Divide the CPUs into lanes of `threads` whole physical cores, each lane within one NUMA domain.

    Where no domain has enough cores, there is a single lane, made of what there is.
    """
    domains = _physical_cores_by_domain(cpus)
    threads = threads or min(DEFAULT_THREADS_CAP, max(len(cores) for cores in domains))
    if threads > len(cpus):
        raise UserError(
            f"threads is {threads}, and the judge has {len(cpus)} cores here. Lower `threads`, or give it more cores."
        )
    groups: list[list[Cpu]] = []
    for start in range(0, len(cpus), threads):  # across domains first, so that lanes share as little as they can
        for cores in domains:
            group = cores[start : start + threads]
            lanes_on_socket = sum(other[0].socket == cores[0].socket for other in groups)
            if len(group) == threads and lanes_on_socket < per_socket:
                groups.append(group)
    if not groups:
        physical_cores_first = sorted(cpus, key=lambda cpu: (cpu.id != cpu.core, cpu.socket, cpu.domain))
        groups = [physical_cores_first[:threads]]
    taken = {cpu.core for group in groups for cpu in group}
    spare = tuple(cpu.id for cpu in cpus if cpu.core not in taken)
    lanes = []
    for group in groups:
        own = tuple(cpu.id for cpu in group)
        lanes.append(Lane(cores=own, build_cores=spare or own))
    return lanes


def _physical_cores_by_domain(cpus: Sequence[Cpu]) -> list[list[Cpu]]:
    """Return, for each NUMA domain, the first hardware thread of each of its physical cores."""
    domains: dict[tuple[int, int], dict[int, Cpu]] = {}
    for cpu in cpus:
        cores = domains.setdefault((cpu.socket, cpu.domain), {})
        cores.setdefault(cpu.core, cpu)
    return [list(cores.values()) for cores in domains.values()]


def plan_gpu_lanes(cpus: Sequence[Cpu], gpus: Sequence[Gpu]) -> list[Lane]:
    """Give each GPU an equal share of the physical cores: a few to time on, and the rest to compile on."""
    if not gpus:
        return []
    in_order = sorted({(cpu.socket, cpu.domain, cpu.core) for cpu in cpus})
    cores = [core for _, _, core in in_order]
    per_gpu = max(1, len(cores) // len(gpus))
    lanes = []
    for index, gpu in enumerate(gpus):
        start = (index * per_gpu) % len(cores)  # with fewer cores than GPUs, some share one
        share = cores[start : start + per_gpu]
        own = tuple(_first_thread(cpus, core) for core in share[:GPU_LANE_CORES])
        spare = tuple(cpu.id for cpu in cpus if cpu.core in share[GPU_LANE_CORES:])
        lanes.append(Lane(cores=own, build_cores=spare or own, gpu=gpu))
    return lanes


def _first_thread(cpus: Sequence[Cpu], core: int) -> int:
    return min(cpu.id for cpu in cpus if cpu.core == core)


def lanes_for(device: Device, threads: int | None, per_socket: int = 1) -> list[Lane]:
    """Return this machine's lanes for a device. With no GPU here, a GPU's sources are checked on a lane of cores."""
    cpus = available_cpus()
    if device is Device.GPU_MULTINODE:  # its ranks take all the GPUs, and the first one names the platform
        lane = plan_lanes(cpus, threads)[0]
        gpus = find_gpus()
        return [replace(lane, gpu=gpus[0] if gpus else None)]
    if device is Device.GPU and find_gpus():
        return plan_gpu_lanes(cpus, find_gpus())
    return plan_lanes(cpus, threads, per_socket)


def hold(cores: Iterable[int], *, alone: bool) -> AbstractContextManager[None]:
    """Lock these cores against all other judges on the host. Timing holds them `alone`; builds and untimed calls share.

    The locks are on the cores' own folders in /sys. Every user and job on a host sees the same ones, nothing has to
    be created or cleaned up, and they go with their holder. A waiter holds a second lock as a turnstile, so that a
    stream of builds cannot starve a timing.
    """
    physical = _physical_cores(tuple(cores))
    if physical == _stay.cores:
        return _stay.turn(alone=alone)
    return _locked(physical, alone=alone)


@contextmanager
def _locked(physical: tuple[int, ...], *, alone: bool) -> Iterator[None]:
    turnstiles: list[int] = []
    held: list[int] = []
    try:
        with waiting():
            for core in physical:
                _lock(turnstiles, f"{CPUS}/cpu{core}/topology", fcntl.LOCK_EX)
            with _claims.wanting(physical) if alone else nullcontext():
                for core in physical:
                    _lock(held, f"{CPUS}/cpu{core}", fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            _unlock(turnstiles)
        yield
    finally:
        _unlock(turnstiles)
        _unlock(held)


def giving_way(cores: Iterable[int], pause: Callable[[], None]) -> AbstractContextManager[None]:
    """While the block lasts, call `pause` as soon as a thread of this process wants one of these cores alone."""
    return _claims.giving_way(_physical_cores(tuple(cores)), pause)


@contextmanager
def pinned(cores: Iterable[int]) -> Iterator[None]:
    """Keep this thread, and those that it starts, on these cores."""
    before = os.sched_getaffinity(0)
    _move_to(cores)
    try:
        yield
    finally:
        _move_to(before)


def _move_to(cores: Iterable[int]) -> None:
    """Set this thread's cores. os.sched_setaffinity would hold the GIL while the thread waits for its turn there."""
    bits = sum(1 << core for core in set(cores))
    mask = bits.to_bytes(bits.bit_length() // 8 + 1, "little")
    if _libc.sched_setaffinity(0, ctypes.c_size_t(len(mask)), mask):
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))


@contextmanager
def timing(lane: Lane) -> Iterator[None]:
    """Have the lane to oneself, and work on it, so that the arguments lie in its memory and caches.

    This thread keeps to the first core, so the others are idle when a worker's threads are woken and need one each.
    """
    with hold(lane.cores, alone=True), pinned(lane.cores[:1]):
        yield


@contextmanager
def staying_on(cores: Sequence[int], *, alone: bool) -> Iterator[None]:
    """Work on the first of these cores for the whole block, and hold them all from one step of it to the next.

    From another core, this thread would wait behind a compiler at each step, while these cores stood idle. Each `hold`
    in the block still lets a timing go first, unless this thread has only just got the cores `alone`.
    The block must not wait for another thread that needs these cores.
    """
    with ExitStack() as afterwards, _stay.on(_physical_cores(tuple(cores))):
        afterwards.enter_context(pinned(cores[:1]))  # so that it frees the cores before it waits to go back
        with hold(cores, alone=True) if alone else nullcontext():
            yield


class _Stay(threading.local):
    """The locks of a thread that is `staying_on` some cores. It has them whenever it is not waiting for them."""

    def __init__(self) -> None:
        self.cores: tuple[int, ...] = ()
        self._locks = ExitStack()
        self._alone_since: float | None = None

    @contextmanager
    def on(self, physical: tuple[int, ...]) -> Iterator[None]:
        """Share these cores at first, and free them when the block ends."""
        self.cores = physical
        try:
            self._queue_again(alone=False)
            yield
        finally:
            self.cores = ()
            self._locks.close()

    @contextmanager
    def turn(self, *, alone: bool) -> Iterator[None]:
        """Hold the cores as the next step needs them, and keep them afterwards."""
        if self._alone_since is None:
            self._queue_again(alone=alone)
        elif not alone and time.monotonic() - self._alone_since > UNTIMED_ALONE_S:
            self._queue_again(alone=False)
        yield

    def _queue_again(self, *, alone: bool) -> None:
        self._locks.close()
        self._alone_since = None
        self._locks.enter_context(_locked(self.cores, alone=alone))
        if alone:
            self._alone_since = time.monotonic()


@cache
def _physical_cores(cores: tuple[int, ...]) -> tuple[int, ...]:
    """Return the physical cores of these hardware threads, in the order in which they are locked."""
    return tuple(sorted({read_cpu(each).core for each in cores}))


def _lock(fds: list[int], path: str, mode: int) -> None:
    fds.append(os.open(path, os.O_RDONLY))
    fcntl.flock(fds[-1], mode)


def _unlock(fds: list[int]) -> None:
    while fds:
        fd = fds.pop()
        fcntl.flock(fd, fcntl.LOCK_UN)  # a forked child may hold a copy of the descriptor
        os.close(fd)


_claims = CoreClaims()
_stay = _Stay()

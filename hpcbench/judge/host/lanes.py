"""Which cores time a grade, and the host-wide locks that keep everything else off them."""

import fcntl
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Device
from hpcbench.judge.host.gpus import Gpu, find_gpus
from hpcbench.judge.host.waiting import waiting

CPUS = Path("/sys/devices/system/cpu")
DEFAULT_THREADS_CAP = 8
GPU_LANE_CORES = 3  # for the judge's clock, a worker, and its driver's threads


@dataclass(frozen=True)
class Cpu:
    id: int
    core: int  # the lowest id among the hardware threads of its physical core
    domain: int
    socket: int


@dataclass(frozen=True)
class Lane:
    cores: tuple[int, ...]
    build_cores: tuple[int, ...]  # spare ones if there are any, else its own
    gpu: Gpu | None = None


@cache
def read_cpu(id_: int) -> Cpu:
    folder = CPUS / f"cpu{id_}"
    try:
        siblings = (folder / "topology/thread_siblings_list").read_text()
        socket = int((folder / "topology/physical_package_id").read_text())
    except OSError as error:
        raise UserError(f"cannot read the cores' layout in {folder}: {error.strerror}. Mount /sys.") from None
    domain = next((int(node.name[4:]) for node in folder.glob("node[0-9]*")), 0)
    return Cpu(id_, int(siblings.replace("-", ",").split(",")[0]), domain, socket)


def available_cpus() -> list[Cpu]:
    return [read_cpu(id_) for id_ in sorted(os.sched_getaffinity(0))]


def plan_lanes(cpus: Sequence[Cpu], threads: int | None, per_socket: int = 1) -> list[Lane]:
    """Whole physical cores of one NUMA domain. Where no domain has enough, there is one lane, of what there is."""
    domains: dict[tuple[int, int], dict[int, Cpu]] = {}
    for cpu in cpus:
        domains.setdefault((cpu.socket, cpu.domain), {}).setdefault(cpu.core, cpu)
    threads = threads or min(DEFAULT_THREADS_CAP, max(map(len, domains.values())))
    if threads > len(cpus):
        raise UserError(
            f"threads is {threads}, and the judge has {len(cpus)} cores here. Lower `threads`, or give it more cores."
        )
    groups: list[list[Cpu]] = []
    for start in range(0, len(cpus), threads):  # across domains first, so that lanes share as little as they can
        for (socket, _), cores in domains.items():
            group = list(cores.values())[start : start + threads]
            if len(group) == threads and sum(each[0].socket == socket for each in groups) < per_socket:
                groups.append(group)
    groups = groups or [sorted(cpus, key=lambda cpu: (cpu.id != cpu.core, cpu.socket, cpu.domain))[:threads]]
    taken = {cpu.core for group in groups for cpu in group}
    spare = tuple(cpu.id for cpu in cpus if cpu.core not in taken)
    return [Lane(cores, spare or cores) for cores in (tuple(cpu.id for cpu in group) for group in groups)]


def plan_gpu_lanes(cpus: Sequence[Cpu], gpus: Sequence[Gpu]) -> list[Lane]:
    """Each card gets an equal share of the cores: a few to time on, and the rest to compile on."""
    cores = sorted({(cpu.socket, cpu.domain, cpu.core) for cpu in cpus})
    lanes, each = [], max(1, len(cores) // max(1, len(gpus)))
    for index, gpu in enumerate(gpus):
        share = [core for *_, core in cores[index * each % len(cores) :][:each]]
        own = tuple(min(cpu.id for cpu in cpus if cpu.core == core) for core in share[:GPU_LANE_CORES])
        spare = tuple(cpu.id for cpu in cpus if cpu.core in share[GPU_LANE_CORES:])
        lanes.append(Lane(own, spare or own, gpu))
    return lanes


def lanes_for(device: Device, threads: int | None, per_socket: int = 1) -> list[Lane]:
    """With no GPU here, a GPU's sources are compiled and checked on a lane of cores."""
    cpus = available_cpus()
    if device is Device.GPU_MULTINODE:  # its ranks take all the cards, and the first names the platform
        return [replace(plan_lanes(cpus, threads)[0], gpu=next(iter(find_gpus()), None))]
    return plan_gpu_lanes(cpus, find_gpus() if device is Device.GPU else ()) or plan_lanes(cpus, threads, per_socket)


@contextmanager
def hold(cores: Iterable[int], *, alone: bool) -> Iterator[None]:
    """Timing holds its cores alone; builds and untimed calls share theirs.

    The locks are on the cores' own folders in /sys. Every user and job on a host sees the same ones, nothing has to
    be created or cleaned up, and they go with their holder. A waiter holds a second lock as a turnstile, so that a
    stream of builds cannot starve a timing.
    """
    folders = [f"{CPUS}/cpu{core}" for core in sorted({read_cpu(each).core for each in cores})]
    with ExitStack() as held:
        with waiting(), ExitStack() as turnstiles:
            for folder in folders:
                _lock(turnstiles, f"{folder}/topology", fcntl.LOCK_EX)
            for folder in folders:
                _lock(held, folder, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield


@contextmanager
def pinned(cores: Iterable[int]) -> Iterator[None]:
    """Keeps this thread, and those that it starts, on these cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def timing(lane: Lane) -> Iterator[None]:
    """Has the lane to itself, and works on it, so that the arguments lie in its memory and caches.

    This thread keeps to the first core, so the others are idle when a worker's threads are woken and need one each.
    """
    with hold(lane.cores, alone=True), pinned(lane.cores[:1]):
        yield


def _lock(stack: ExitStack, path: str, mode: int) -> None:
    fd = os.open(path, os.O_RDONLY)
    stack.callback(os.close, fd)
    fcntl.flock(fd, mode)
    stack.callback(fcntl.flock, fd, fcntl.LOCK_UN)  # a forked child may hold a copy of the descriptor

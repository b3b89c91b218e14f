"""How long a pass takes, and how its kernels are divided between jobs that fit the time limit.

A long pass is several small jobs, and not one wide one: a site may limit a job's nodes, and small jobs start sooner.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from hpcbench.core.setup import Setup
from hpcbench.core.terms import Device, Preset
from hpcbench.launch.plan.shape import place_pass
from hpcbench.runtime.allocation import time_margin
from hpcbench.store.jobs import Placement
from hpcbench.store.slots.ledger import SlotState

# Seconds for a final grade of a shipped kernel, until a run has measured its own. docs/performance.md has the method.
USUAL_CPU_GRADE_S = {Preset.S: 0.1, Preset.M: 0.4, Preset.L: 4.4, Preset.XL: 42.0}
USUAL_GPU_GRADE_S = 2.0
# A job is given work for this share of its time. The rest covers its start, slow grades and lanes that end unevenly.
PLANNED_SHARE = 0.5


@dataclass(frozen=True)
class PassPart:
    """One job of a pass."""

    setup: Setup  # the job takes this setup's judge environment and operations
    kernels: tuple[str, ...]  # the longest first, so that the lanes end together
    placements: tuple[Placement, ...]
    seconds: float  # the estimated length of the job
    longest_s: float  # the estimate for its longest kernel

    @property
    def nodes(self) -> int:
        return 1 + max(placement.node for placement in self.placements)


def kernel_seconds(setups: Iterable[Setup], slots: Sequence[SlotState]) -> dict[str, float]:
    """Estimate how long one lane takes to grade each kernel's `slots`.

    A slot takes as long as its live grade did. One without such a time takes the mean of those like it, if any has one.
    """
    by_name = {setup.setup: setup for setup in setups}
    measured: dict[tuple[str, Preset, Device], list[float]] = defaultdict(list)
    unmeasured: dict[tuple[str, Preset, Device], int] = defaultdict(int)
    for slot in slots:
        setup = by_name[slot.setup]
        kind = (slot.kernel, setup.conditions.preset, setup.device)
        if slot.fill and slot.fill.grade_s is not None:
            measured[kind].append(slot.fill.grade_s)
        else:
            unmeasured[kind] += 1
    seconds = dict.fromkeys((slot.kernel for slot in slots), 0.0)
    for (kernel, _, _), times in measured.items():
        seconds[kernel] += sum(times)
    for kind, count in unmeasured.items():
        kernel, preset, device = kind
        usual = USUAL_GPU_GRADE_S if device.is_gpu else USUAL_CPU_GRADE_S[preset]
        seconds[kernel] += count * fmean(measured.get(kind, [usual]))
    return seconds


def divide_pass(setups: Sequence[Setup], slots: Sequence[SlotState]) -> list[PassPart]:
    """Divide the kernels of `slots` between jobs. All slots of a kernel stay together, since one lane times them."""
    if not slots:
        return []
    names = {slot.setup for slot in slots}
    timed = [setup for setup in setups if setup.setup in names]
    widest = max(timed, key=lambda setup: setup.conditions.threads or 0)
    seconds = kernel_seconds(timed, slots)
    lanes = _fill_lanes(seconds, _planned_seconds(widest))
    lanes_per_job = _count_lanes(place_pass(widest, len(seconds), timed), timed)
    parts = []
    for start in range(0, len(lanes), lanes_per_job):
        kernels = [kernel for lane in lanes[start : start + lanes_per_job] for kernel in lane]
        kernels.sort(key=seconds.__getitem__, reverse=True)
        placements = place_pass(widest, len(kernels), timed)
        evenly = sum(seconds[kernel] for kernel in kernels) / _count_lanes(placements, timed)
        longest = seconds[kernels[0]]
        parts.append(PassPart(widest, tuple(kernels), placements, max(evenly, longest), longest))
    return parts


def _planned_seconds(setup: Setup) -> float:
    """Return how much work a lane is given. Local jobs run one after another, so dividing their work gains nothing."""
    limit = setup.operations.time_limit
    if not limit or setup.operations.executor == "local":
        return float("inf")
    return PLANNED_SHARE * (limit - time_margin(limit))


def _fill_lanes(seconds: Mapping[str, float], capacity: float) -> list[list[str]]:
    """Put each kernel, the longest first, on the first lane with room. A kernel that fits none gets its own."""
    lanes: list[list[str]] = []
    loads: list[float] = []
    for kernel in sorted(seconds, key=seconds.__getitem__, reverse=True):
        with_room = (index for index, load in enumerate(loads) if load + seconds[kernel] <= capacity)
        index = next(with_room, len(lanes))
        if index == len(lanes):
            lanes.append([])
            loads.append(0.0)
        lanes[index].append(kernel)
        loads[index] += seconds[kernel]
    return lanes


def _count_lanes(placements: Sequence[Placement], timed: Sequence[Setup]) -> int:
    """Count a lane for each of a judge's GPUs. For CPU kernels count one, since only a node knows its sockets."""
    judges = [placement for placement in placements if placement.lends_to is None]
    if all(setup.device is Device.GPU for setup in timed):
        return sum(max(1, len(judge.gpus)) for judge in judges)
    return len(judges)

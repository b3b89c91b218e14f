"""Timing single calls by torch's events in the server's own process, as a check of the judge's clock.

No worker, shared memory or waiting stream has a part in these times. The caller holds the GPU.
"""

import time
from collections.abc import Callable
from functools import partial
from statistics import median_low

import torch

from hpcbench.core.grade import Source
from hpcbench.core.terms import Baseline, Device, Preset
from hpcbench.judge.backends.gpu.checking.checker import BASELINE_LIMITS, ReferenceChecker
from hpcbench.judge.backends.gpu.grading.rounds import LONGEST_LAUNCH_S, GpuRounds
from hpcbench.judge.backends.gpu.grading.session import GpuSession
from hpcbench.judge.backends.gpu.inside.calls import EntryPoint
from hpcbench.judge.backends.gpu.memory.arena import DeviceArena
from hpcbench.judge.backends.gpu.memory.layout import CallInputs, Layout
from hpcbench.judge.backends.gpu.timing.clock import FLUSH_BYTES, CallLimits
from hpcbench.judge.backends.gpu.timing.clock_check import ClockComparison, check_kernel
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.errors import baseline_at_fault
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.protocol.baseline import baseline_source
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Sizes
from hpcbench.kernels.reference import Reference

CALLS = 9  # of which the median counts
WARM_UPS = 3
FLUSHES = 16  # before a call. They keep the fastest GPU busy for a millisecond, which hides the launch.
BATCHES = 3
BATCH_NS = 50_000_000  # long enough that the host's waking does not count
MEMORY_PER_ROW = 2**21  # a small GPU gets fewer rows. It is slower too, so its call is as long.


def compare_clocks(session: GpuSession, context: GradeContext, seeds: Seeds) -> list[ClockComparison]:
    """Time one torch call as a grade would, and by plain events. Compare those with the host's clock too."""
    kernel = check_kernel()
    sizes = dict(kernel.sizes(Preset.XL))
    sizes["M"] = min(sizes["M"], session.gpu.memory_bytes // MEMORY_PER_ROW)
    source = baseline_source(kernel, Baseline.TORCH, Device.GPU)
    layout = Layout.of(kernel, sizes)
    limits = CallLimits(BASELINE_LIMITS.call_s, launch_s=LONGEST_LAUNCH_S)
    with (
        session.arena(kernel, [sizes]) as arena,
        session.baseline(kernel, source, arena, context) as side,
        baseline_at_fault(),
    ):
        checker = ReferenceChecker(Reference(kernel), [], arena, session.clock, side, seeds)
        empty = GpuRounds(checker).measure_baseline(layout).empty
        call = checker.load(layout)
        readings = [session.clock.span(arena, call, side, limits)[0] for _ in range(CALLS)]
        function = _load(session, context, arena, call, source, source.source.encode())
        plain_ns = _median_ns(function, session.driver.torch_device)
        batch = _compare_with_host(function, plain_ns)
    worker_ns = median_low(each.device_ns for each in readings)
    span_ns = median_low(each.span_ns for each in readings) - empty.span_ns
    return [
        ClockComparison("the worker's events", worker_ns, "plain events", plain_ns),
        ClockComparison("the judge's span", span_ns, "plain events", plain_ns),
        batch,
    ]


def time_plainly(session: GpuSession, context: GradeContext, source: Source, program: bytes, sizes: Sizes) -> int:
    """Return the nanoseconds of a call of the check's kernel. The source runs in this process, so it must be ours."""
    kernel = check_kernel()
    with session.arena(kernel, [sizes]) as arena:
        call = arena.load(Layout.of(kernel, sizes), Reference(kernel).draw(sizes, 0))
        return _median_ns(_load(session, context, arena, call, source, program), session.driver.torch_device)


def _load(
    session: GpuSession, context: GradeContext, arena: DeviceArena, call: CallInputs, source: Source, program: bytes
) -> Callable[[], object]:
    """Return the source's function, bound to the arena's own arguments. Triton reads its file again later."""
    suffix = ".so" if LANGUAGES[source.language].compiler else ".py"
    file = context.toolkit.sandbox.scratch / f"_{source.source_sha256}{suffix}"
    if not file.exists():  # a library that is loaded must not be written again
        file.write_bytes(program)
    function = EntryPoint(str(file), call.layout.kernel.id)
    arguments = function.arguments(call.described, arena.master.memory.address, session.driver.tensor)
    return partial(function.call, *arguments)


def _median_ns(function: Callable[[], object], device: str) -> int:
    """Return the median time of a call with cold caches, with its launch hidden."""
    flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device=device)
    for _ in range(WARM_UPS):
        function()
    times = []
    for _ in range(CALLS):
        torch.cuda.synchronize()
        for _ in range(FLUSHES):
            flush.zero_()
        times.append(_between_events(function, 1))
    return median_low(times)


def _compare_with_host(function: Callable[[], object], call_ns: int) -> ClockComparison:
    """Time batches of calls by events and by the host's clock, since all events could run at one wrong rate.

    A host's noise only adds, so its quickest batch counts.
    """
    count = 1 + BATCH_NS // max(call_ns, 50_000)
    batches = []
    for _ in range(BATCHES):
        torch.cuda.synchronize()
        start = time.perf_counter_ns()
        events_ns = _between_events(function, count)
        batches.append(ClockComparison("plain events", events_ns, "the host's clock", time.perf_counter_ns() - start))
    return min(batches, key=lambda each: each.reference_ns)


def _between_events(function: Callable[[], object], count: int) -> int:
    """Return the nanoseconds between two events around `count` calls."""
    start = torch.cuda.Event(enable_timing=True)
    end = torch.cuda.Event(enable_timing=True)
    start.record()
    for _ in range(count):
        function()
    end.record()
    end.synchronize()
    return round(1e6 * float(start.elapsed_time(end)))

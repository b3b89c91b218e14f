"""Timing one call on a GPU, by the worker's events and, around those, by the judge's own.

    judge:  start | inputs appear | caches are displaced | go |                         | sample | stop
    worker:                                                   | event, call, event, end |
            <------------------- lead ------------------->    <--------------- span -------------->

"Go" and "end" are words in the worker's buffer, which the other process's stream waits for. Both hosts queue their
parts ahead, so neither is in a time. The worker's events are exact, but a source could forge them. The judge's are
out of its reach, and cover every moment in which it has its inputs: what the sample saw must be the final outputs.
"""

import time
from dataclasses import dataclass
from itertools import count
from typing import Any

import torch

from hpcbench.core.terms import Status
from hpcbench.judge.backends.gpu.inside.control import END, GO, OPEN, TAIL_BYTES, TAILS
from hpcbench.judge.backends.gpu.inside.worker import ReplyKind
from hpcbench.judge.backends.gpu.memory.arena import DeviceArena
from hpcbench.judge.backends.gpu.memory.layout import CallInputs
from hpcbench.judge.backends.gpu.timing.spans import SHORTEST_NS, ClockReading
from hpcbench.judge.backends.gpu.workers.replies import TimedReply
from hpcbench.judge.backends.gpu.workers.side import GpuSide, Places, Tensors
from hpcbench.judge.backends.gpu.workers.worker import PARTING_S, GpuWorker
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.gpu_driver import GUARD_WORD, Driver
from hpcbench.judge.host.gpus import HOST, Gpu, has_waves

GENERATOR = "_hpcbench_generate"  # the only function of a source that has no outputs
DISPLACING_BYTES = 512 * 2**20  # twice the cache of an MI300 or MI350
SAMPLED = 2048  # elements of each output
HEAD_START = 4  # displacements, during which the judge's host gets ahead of the GPU
MOST_DISPLACEMENTS = 100
HOST_WARM_UPS = 4  # calls
SETTLING_S = 0.002  # by then the GPU has turned back to the judge
LOOKS = 8  # at a GPU that seems busy
BUSY_FACTOR, BUSY_NS = 1.5, 50_000
PATIENCE_S = 1  # a dip of the GPU's clock, or of the host's, is over by then


@dataclass(frozen=True)
class CallLimits:
    """Seconds for one call."""

    call_s: float
    compile_s: float = 0  # how much longer the host may take in an untimed call
    launch_s: float = 0.005  # how long the gate stays shut for a call that has not returned


class OutputSample:
    """Random elements of a side's outputs."""

    def __init__(self, outputs: Tensors) -> None:
        filled = {name: tensor for name, tensor in outputs.items() if tensor.numel()}
        self._places = {
            name: torch.randint(each.numel(), (SAMPLED,), device=each.device) for name, each in filled.items()
        }
        self._values = {name: _bits(filled[name]).take(places) for name, places in self._places.items()}

    def take(self, outputs: Tensors) -> None:
        """Queue the copy. Making the sample has loaded the kernel, which could otherwise wait for the stream."""
        for name, places in self._places.items():
            torch.take(_bits(outputs[name]), places, out=self._values[name])

    def matches(self, outputs: Tensors) -> bool:
        return all(torch.equal(self._values[name], _bits(outputs[name]).take(at)) for name, at in self._places.items())


class GpuClock:
    """Made while the judge has the GPU to itself."""

    def __init__(self, driver: Driver, gpu: Gpu) -> None:
        self._driver, self.real = driver, gpu.vendor != HOST
        size = DISPLACING_BYTES if self.real else 2**16
        self._ballast = torch.empty(size // 4, dtype=torch.int32, device=driver.torch_device)
        self._quiet_ns = min(self._displace_ns() for _ in range(LOOKS))
        self.bytes_per_ns = size / self._quiet_ns
        self._start, self._go, self._stop = (driver.new_event() for _ in range(3))
        self._side_stream = driver.new_stream()

    def untimed(
        self,
        arena: DeviceArena,
        call: CallInputs,
        side: GpuSide,
        limits: CallLimits,
        variant: str = "",
        **options: object,
    ) -> None:
        """Call the kernel, or the source's function `variant`, which also takes `options`."""
        worker = side.worker
        arena.reveal(call.layout, side.buffer)
        self._driver.synchronize()
        start = time.perf_counter_ns()
        worker.begin("call", described=call.described, variant=variant, options=options)
        returned = worker.expect(ReplyKind.RETURNED, limits.call_s + limits.compile_s)
        if limits.compile_s:
            worker.context.phases.build += time.perf_counter_ns() - start
        worker.finish(limits.call_s, "A call")
        if variant == GENERATOR:
            side.close()
        else:
            side.note_return(call.layout, returned, keep_earlier=not variant)

    def span(
        self,
        arena: DeviceArena,
        call: CallInputs,
        side: GpuSide,
        limits: CallLimits,
        *,
        empty: bool = False,
        probe: bool = False,
    ) -> tuple[ClockReading, OutputSample]:
        """Time a call, at sizes at which the side has been called before. See `tails_agree` for a `probe`.

        On NVIDIA, a stream that waits for the gated one keeps the GPU from the judge. `side.hold_queues` makes all of
        the worker's streams wait for the gate instead. That slows a source's synchronizing, so it is not the default.
        """
        worker, layout = side.worker, call.layout
        in_buffer = [
            [at.start, at.stop - at.start] for name, at in layout.arrays.items() if name in layout.kernel.outputs
        ]
        self._driver.synchronize()
        fields: dict[str, Any] = {"hold_queues": side.hold_queues and not probe, "probe": in_buffer if probe else None}
        worker.begin("timed_call", described=call.described, empty=empty, **fields)
        worker.expect(ReplyKind.READY, PARTING_S)
        waited = not worker.has_answered(limits.launch_s)
        returned = None if waited else worker.expect(ReplyKind.RETURNED, PARTING_S)
        if returned:
            side.note_return(layout, returned)
        samples = {places: OutputSample(outputs) for places, outputs in side.recent.items()}
        try:
            self._queue(arena, call, side, samples)
            returned = returned or worker.expect(ReplyKind.RETURNED, limits.call_s)
            device_ns = worker.expect(ReplyKind.DONE, limits.call_s).read(TimedReply).device_ns
        finally:
            self._release(side)
        if waited:  # so the samples were taken wherever its last results lay
            side.note_return(layout, returned, keep_earlier=True)
        if side.places not in samples:  # its results have moved, and the wait for this sample is charged to it
            samples[side.places] = OutputSample(side.outputs)
            self._driver.record(self._stop)
        self._driver.synchronize()
        worker.rest()
        span_ns, lead_ns = (
            self._driver.elapsed_ns(*each) for each in ((self._go, self._stop), (self._start, self._go))
        )
        return ClockReading(max(device_ns, SHORTEST_NS), span_ns, lead_ns, side.host_ns, waited), samples[side.places]

    def repeated(
        self, arena: DeviceArena, call: CallInputs, side: GpuSide, limits: CallLimits, host_ns: int, waits: bool
    ) -> int:
        """Return a call's time by the worker's events alone, straight after another call in the same process.

        A turn of the GPU from the judge to a worker leaves the code cold, which adds up to a few µs to a span's call.
        The first such call at a size runs twice on the same values, so its time must not count.
        The GPU is kept busy for long enough to hide `host_ns` of launching.
        The time of a call that `waits` includes host code, which takes more calls to warm.
        """
        worker, ballast_bytes = side.worker, self._ballast.nbytes
        displacements = HEAD_START + min(3 * host_ns // self._quiet_ns, MOST_DISPLACEMENTS)
        arena.reveal(call.layout, side.buffer)
        self._driver.synchronize()
        fields: dict[str, Any] = {"size": call.layout.size, "ballast_bytes": ballast_bytes}
        warm_ups = HOST_WARM_UPS if waits else 1
        limit_s = (warm_ups + 1) * limits.call_s
        worker.begin(
            "repeated_call", described=call.described, displacements=displacements, warm_ups=warm_ups, **fields
        )
        returned = worker.expect(ReplyKind.RETURNED, limit_s)
        device_ns = worker.expect(ReplyKind.DONE, limit_s).read(TimedReply).device_ns
        worker.rest()
        side.note_return(call.layout, returned, keep_earlier=True)
        return max(device_ns, SHORTEST_NS)

    def tails_agree(self, side: GpuSide) -> bool:
        """After a probe: whether the outputs were complete when the call's stream went on."""
        return bool(torch.equal(*(side.buffer.bytes[start : start + TAIL_BYTES] for start in TAILS)))

    def expect_quiet(self, suspect: GpuWorker) -> None:
        """Freezing a process does not stop its kernels. Returns once none is running."""
        if self._falls_quiet(suspect):
            return
        suspect.process.kill()
        if self._falls_quiet(suspect):
            raise SubmissionError(Status.VIOLATION, "It left work running on the GPU after its call had returned.")
        raise JudgeError("Another program is using the judge's GPU.")

    def _queue(self, arena: DeviceArena, call: CallInputs, side: GpuSide, samples: dict[Places, OutputSample]) -> None:
        driver, base = self._driver, side.buffer.memory.address
        for _ in range(HEAD_START):
            self._ballast.zero_()
        driver.record(self._start)
        arena.reveal(call.layout, side.buffer)
        self._ballast.zero_()  # by writing, as Triton's do_bench and KernelBench do
        driver.write_word(base + END, 0)
        driver.record(self._go)
        driver.write_word(base + GO, OPEN)
        driver.await_word(base + END, GUARD_WORD)
        for places, sample in samples.items():
            sample.take(side.recent[places])
        driver.record(self._stop)

    def _release(self, side: GpuSide) -> None:
        """The judge's stream must go on even if the worker never writes its word, or keeps erasing it."""
        driver, base, start = self._driver, side.buffer.memory.address, time.monotonic()
        while not driver.has_happened(self._stop):
            if (waited := time.monotonic() - start) > PARTING_S:
                side.worker.process.kill()
            if waited > SETTLING_S:
                driver.write_word(base + END, GUARD_WORD, self._side_stream)
                driver.synchronize_stream(self._side_stream)
        driver.write_word(base + GO, GUARD_WORD)

    def _falls_quiet(self, suspect: GpuWorker) -> bool:
        """On NVIDIA another context's kernel delays each of the judge's. AMD runs them side by side, and says so."""
        deadline = time.monotonic() + PATIENCE_S
        for look in count():
            if look >= LOOKS and time.monotonic() > deadline:
                break
            ns = self._displace_ns()
            self._quiet_ns = min(self._quiet_ns, ns)
            if not self.real or (ns < BUSY_FACTOR * self._quiet_ns + BUSY_NS and not has_waves(suspect.process.pid)):
                return True
        return False

    def _displace_ns(self) -> int:
        start = time.perf_counter_ns()
        self._ballast.zero_()
        self._driver.synchronize()
        return time.perf_counter_ns() - start


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))

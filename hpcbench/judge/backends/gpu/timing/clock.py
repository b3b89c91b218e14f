"""Timing one call on a GPU, by the worker's events and, around those, by the judge's own.

    judge:  start | inputs are copied | caches are flushed | go |                         | sample | stop
    worker:                                                     | event, call, event, end |
            <------------------- set-up ------------------->    <--------------- span -------------->

"Go" and "end" are words in the worker's buffer, which the other process's stream waits for; the wait for "go" is the
gate. Both hosts queue their parts ahead, so neither is in a time. The worker's events are exact, but a source could
forge them. The judge's are out of its reach, and cover every moment in which it has its inputs. The sample is a copy
of some elements of the outputs, and must equal the final ones: otherwise work went on after the span.
"""

import math
import time
from dataclasses import dataclass
from itertools import count

import torch

from hpcbench.core.terms import Status
from hpcbench.judge.backends.gpu.inside.control import END, GO, OPEN, TAIL_BYTES, TAILS
from hpcbench.judge.backends.gpu.inside.messages import (
    Generate,
    RepeatedCall,
    ReplyKind,
    TimedCall,
    UntimedCall,
    Variant,
)
from hpcbench.judge.backends.gpu.memory.arena import DeviceArena
from hpcbench.judge.backends.gpu.memory.layout import CallInputs
from hpcbench.judge.backends.gpu.timing.spans import SHORTEST_NS, ClockReading
from hpcbench.judge.backends.gpu.workers.replies import TimedReply
from hpcbench.judge.backends.gpu.workers.side import GpuSide, Locations, Tensors
from hpcbench.judge.backends.gpu.workers.worker import STOP_LIMIT_S, GpuWorker
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.gpu_driver import GUARD_WORD, Driver
from hpcbench.judge.host.gpus import HOST, Gpu, has_waves

FLUSH_BYTES = 512 * 2**20  # twice the cache of an MI300 or MI350
SAMPLED = 2048  # elements of each output
# A span keeps the GPU busy for this long before the go, which is twice what a slow host takes to queue the span.
LEAD_NS = 600_000
EARLY_LEAD_NS = 250_000  # the part of that before the set-up, in which the host must queue the copy of the inputs
HEAD_START = 4  # flushes, at least, during which a worker's host gets ahead of the GPU in a repeated call
MOST_FLUSHES = 100
HOST_WARM_UPS = 4  # calls
SETTLING_S = 0.002  # by then the GPU has switched back to the judge
IDLE_TRIES = 8  # timed flushes, at least, before a GPU counts as busy
# A GPU is busy if a flush takes BUSY_FACTOR times as long as on an idle one, plus BUSY_NS.
BUSY_FACTOR = 1.5
BUSY_NS = 50_000
PATIENCE_S = 1  # a dip of the GPU's clock, or of the host's, is over by then


@dataclass(frozen=True)
class CallLimits:
    """The time limits of one call, in seconds."""

    call_s: float
    compile_s: float = 0  # how much longer the host may take in an untimed call
    launch_s: float = 0.005  # how long the gate stays shut for a call that has not returned


class OutputSample:
    """Random elements of a side's outputs."""

    def __init__(self, outputs: Tensors) -> None:
        filled = {name: tensor for name, tensor in outputs.items() if tensor.numel()}
        self._indices = {
            name: torch.randint(tensor.numel(), (SAMPLED,), device=tensor.device) for name, tensor in filled.items()
        }
        self._values = {name: _bits(filled[name]).take(indices) for name, indices in self._indices.items()}

    def take(self, outputs: Tensors) -> None:
        """Queue the copy. Making the sample has loaded the kernel, which could otherwise wait for the stream."""
        for name, indices in self._indices.items():
            torch.take(_bits(outputs[name]), indices, out=self._values[name])

    def matches(self, outputs: Tensors) -> bool:
        """Say whether the outputs hold, bit for bit, what the sample saw."""
        return all(
            torch.equal(self._values[name], _bits(outputs[name]).take(indices))
            for name, indices in self._indices.items()
        )


class GpuClock:
    """Makes each side's calls, timed or not. Create it while the judge has the GPU to itself."""

    def __init__(self, driver: Driver, gpu: Gpu) -> None:
        self._driver = driver
        self.on_gpu = gpu.vendor != HOST  # if not, main memory stands in, and the times mean nothing
        size = FLUSH_BYTES if self.on_gpu else 2**16
        self._flush_buffer = torch.empty(size // 4, dtype=torch.int32, device=driver.torch_device)
        self._idle_flush_ns = min(self._time_flush() for _ in range(IDLE_TRIES))
        self.bytes_per_ns = size / self._idle_flush_ns
        self._start = driver.new_event()
        self._go = driver.new_event()
        self._stop = driver.new_event()
        self._side_stream = driver.new_stream()

    def untimed(
        self, arena: DeviceArena, call: CallInputs, side: GpuSide, limits: CallLimits, variant: Variant | None = None
    ) -> None:
        """Have the side call its kernel, or a variant of it, and wait until the GPU is done."""
        worker = side.worker
        arena.copy_inputs(call.layout, side.buffer)
        self._driver.synchronize()
        start = time.perf_counter_ns()
        worker.begin(UntimedCall(call.described, variant))
        returned = worker.expect(ReplyKind.RETURNED, limits.call_s + limits.compile_s)
        if limits.compile_s:
            worker.context.phases.build += time.perf_counter_ns() - start
        worker.finish(limits.call_s, "A call")
        if isinstance(variant, Generate):  # it has no outputs
            side.close()
        else:
            side.note_return(call.layout, returned, keep_earlier=variant is None)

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
        """Time a call, at sizes at which the side has been called before.

        An `empty` call does nothing, and so measures the judge's own share. See `tails_agree` for a `probe`.

        On NVIDIA, a stream that waits for the gated one keeps the GPU from the judge. `side.hold_queues` makes all of
        the worker's streams wait for the gate instead. That slows a source's synchronizing, so it is not the default.
        """
        worker = side.worker
        layout = call.layout
        outputs_in_buffer = [
            (at.start, at.stop - at.start) for name, at in layout.arrays.items() if name in layout.kernel.outputs
        ]
        hold_queues = side.hold_queues and not probe
        worker.begin(TimedCall(call.described, empty, hold_queues, probe=outputs_in_buffer if probe else None))
        drawn = {at: OutputSample(outputs) for at, outputs in side.recent_at(layout.sizes).items()}  # while it wakes
        worker.expect(ReplyKind.READY, STOP_LIMIT_S)
        waited = not worker.has_replied(limits.launch_s)  # a call that waits for the GPU cannot return before the go
        returned = None if waited else worker.expect(ReplyKind.RETURNED, STOP_LIMIT_S)
        if returned:
            side.note_return(layout, returned)
        samples = {at: drawn.get(at) or OutputSample(outputs) for at, outputs in side.recent.items()}
        try:
            self._queue(arena, call, side, samples)
            returned = returned or worker.expect(ReplyKind.RETURNED, limits.call_s)
            device_ns = worker.expect(ReplyKind.DONE, limits.call_s).read(TimedReply).device_ns
        finally:
            self._release(side)
        if waited:  # so the samples were taken wherever its last results lay
            side.note_return(layout, returned, keep_earlier=True)
        if side.locations not in samples:  # its results have moved, and the wait for this sample is charged to it
            samples[side.locations] = OutputSample(side.outputs)
            self._driver.record(self._stop)
        self._driver.synchronize()
        worker.await_stop()
        span_ns = self._driver.elapsed_ns(self._go, self._stop)
        setup_ns = self._driver.elapsed_ns(self._start, self._go)
        reading = ClockReading(max(device_ns, SHORTEST_NS), span_ns, setup_ns, side.host_ns, waited)
        return reading, samples[side.locations]

    def repeated(
        self, arena: DeviceArena, call: CallInputs, side: GpuSide, limits: CallLimits, host_ns: int, waits: bool
    ) -> int:
        """Return a call's time by the worker's events alone, straight after another call in the same process.

        A switch of the GPU from the judge to a worker leaves the code cold, which adds up to a few µs to a span's call.
        The first such call at a size runs twice on the same values, so its time must not count.
        The GPU is kept busy for long enough to hide `host_ns` of launching.
        The time of a call that `waits` includes host code, which takes more calls to warm.
        """
        worker = side.worker
        flushes = HEAD_START + min(3 * host_ns // self._idle_flush_ns, MOST_FLUSHES)
        arena.copy_inputs(call.layout, side.buffer)
        self._driver.synchronize()
        warm_ups = HOST_WARM_UPS if waits else 1
        limit_s = (warm_ups + 1) * limits.call_s
        worker.begin(RepeatedCall(call.described, call.layout.size, self._flush_buffer.nbytes, flushes, warm_ups))
        returned = worker.expect(ReplyKind.RETURNED, limit_s)
        device_ns = worker.expect(ReplyKind.DONE, limit_s).read(TimedReply).device_ns
        worker.await_stop()
        side.note_return(call.layout, returned, keep_earlier=True)
        return max(device_ns, SHORTEST_NS)

    def tails_agree(self, side: GpuSide) -> bool:
        """Say, after a probe, whether the outputs were complete when the call's stream went on.

        The worker has copied their ends twice: straight after the call on its stream, and once the GPU was idle.
        """
        in_order, when_idle = (side.buffer.bytes[start : start + TAIL_BYTES] for start in TAILS)
        return bool(torch.equal(in_order, when_idle))

    def require_idle(self, suspect: GpuWorker) -> None:
        """Return once no kernel is running, since freezing a worker does not stop its kernels.

        If the GPU stays busy, the worker is killed. It is to blame only if that frees the GPU.
        """
        if self._falls_idle(suspect):
            return
        suspect.process.kill()
        if self._falls_idle(suspect):
            raise SubmissionError(Status.VIOLATION, "It left work running on the GPU after its call had returned.")
        raise JudgeError("Another program is using the judge's GPU.")

    def _queue(
        self, arena: DeviceArena, call: CallInputs, side: GpuSide, samples: dict[Locations, OutputSample]
    ) -> None:
        """Queue the judge's part of the diagram above. Add no work between the go and the stop."""
        driver = self._driver
        base = side.buffer.memory.address
        for _ in range(self._leading_flushes(call.layout.size)):
            self._flush_buffer.zero_()
        driver.record(self._start)
        arena.copy_inputs(call.layout, side.buffer)
        self._flush_buffer.zero_()  # by writing, as Triton's do_bench and KernelBench do
        driver.write_word(base + END, 0)
        driver.record(self._go)
        driver.write_word(base + GO, OPEN)
        driver.await_word(base + END, GUARD_WORD)
        for locations, sample in samples.items():
            sample.take(side.recent[locations])
        driver.record(self._stop)

    def _leading_flushes(self, copied_bytes: int) -> int:
        """Return how many flushes must come before a set-up that copies this much, so that the host gets ahead."""
        if not self.on_gpu:
            return 0
        setup_ns = 2 * copied_bytes / self.bytes_per_ns + self._idle_flush_ns  # a copy reads and writes
        return math.ceil(max(EARLY_LEAD_NS, LEAD_NS - setup_ns) / self._idle_flush_ns)

    def _release(self, side: GpuSide) -> None:
        """Wait for the stop, and shut the gate again.

        The judge's stream must go on even if the worker never writes END, or keeps erasing it. So the judge soon
        writes END itself, from another stream.
        """
        driver = self._driver
        base = side.buffer.memory.address
        start = time.monotonic()
        while not driver.has_happened(self._stop):
            waited = time.monotonic() - start
            if waited > STOP_LIMIT_S:
                side.worker.process.kill()
            if waited > SETTLING_S:
                driver.write_word(base + END, GUARD_WORD, self._side_stream)
                driver.synchronize_stream(self._side_stream)
        driver.write_word(base + GO, GUARD_WORD)

    def _falls_idle(self, suspect: GpuWorker) -> bool:
        """Say whether the GPU becomes idle soon.

        On NVIDIA another context's kernel delays each of the judge's. AMD runs them side by side, and says so.
        """
        deadline = time.monotonic() + PATIENCE_S
        for tries in count():
            if tries >= IDLE_TRIES and time.monotonic() > deadline:
                break
            flush_ns = self._time_flush()
            self._idle_flush_ns = min(self._idle_flush_ns, flush_ns)
            if not self.on_gpu:
                return True
            if flush_ns < BUSY_FACTOR * self._idle_flush_ns + BUSY_NS and not has_waves(suspect.process.pid):
                return True
        return False

    def _time_flush(self) -> int:
        """Return the nanoseconds that one flush of the caches takes, by the host's clock."""
        start = time.perf_counter_ns()
        self._flush_buffer.zero_()
        self._driver.synchronize()
        return time.perf_counter_ns() - start


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    """View the elements as integers, among which a NaN equals itself."""
    return tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))

"""The judge's clock for a GPU. It runs for as long as a worker could be doing useful work, whatever the worker says.

    start | inputs appear | caches are displaced | go | the calls | done | the outputs are sampled | stop
          <---------------- lead ---------------->    <------------------- work ------------------->

What the sample saw must be the final answer. A span with no calls measures the judge's own share.
"""

import time
from dataclasses import dataclass
from itertools import count

import torch

from hpcbench.core.terms import Status
from hpcbench.judge.gpu.arena import Arena, Batch, Buffer
from hpcbench.judge.gpu.cards import HOST, NVIDIA, Card, has_waves
from hpcbench.judge.gpu.inside.driver import Driver
from hpcbench.judge.gpu.inside.worker import Answer
from hpcbench.judge.gpu.stopwatch import DeviceStopwatch, HostStopwatch, Steps
from hpcbench.judge.gpu.worker import PARTING_S, Worker
from hpcbench.judge.verdict import Fault, Refusal

DISPLACING_BYTES = 512 * 2**20  # twice the cache of an MI300 or MI350
SAMPLED_BYTES = 2**15  # of each output, over all the sets
LOOKS = 8  # at a GPU that seems busy
BUSY_FACTOR, BUSY_NS = 1.5, 50_000
PATIENCE_S = 0.2  # a dip of the GPU's clock is over by then


@dataclass(frozen=True)
class Side:
    worker: Worker
    buffer: Buffer


@dataclass(frozen=True)
class Span:
    lead_ns: int
    work_ns: int  # for all of a batch's calls, with the judge's share
    buffer: Buffer
    places: torch.Tensor
    sample: torch.Tensor

    def check_final(self) -> None:
        """Once the outputs have been found right: they were so when the clock stopped."""
        if not torch.equal(self.sample, self.buffer.bytes.index_select(0, self.places)):
            raise Refusal(Status.VIOLATION, "It was still writing its outputs after its call had returned.")


class Clock:
    """Made while the judge has the GPU to itself."""

    def __init__(self, driver: Driver, card: Card) -> None:
        self._driver, self.real = driver, card.vendor != HOST
        size = DISPLACING_BYTES if self.real else 2**16
        self._ballast = torch.ones(size // 4, device=driver.torch_device)
        self._quiet_ns = min(self._displace_ns() for _ in range(LOOKS))
        self.bytes_per_ns = size / self._quiet_ns
        # HIP promises a wait only on its own signal memory, which two processes cannot share.
        self._stopwatch = (DeviceStopwatch if card.vendor == NVIDIA else HostStopwatch)(driver)

    def span(self, arena: Arena, batch: Batch, side: Side, limit_s: float, *, null: bool = False) -> Span:
        worker, places = side.worker, self._places(batch, side.buffer)
        calls = [] if null else [batch.layout.describe(draw) for draw in batch.draws]
        sample = side.buffer.bytes.new_empty(len(places))
        steps = Steps(
            reveal=lambda: self._reveal(arena, batch, side.buffer),
            displace=self._ballast.sum,
            sample=lambda: torch.index_select(side.buffer.bytes, 0, places, out=sample),
        )
        worker.begin("call", calls=calls, stride=batch.layout.stride, timed=True, gated=self._stopwatch.gated)
        worker.expect(Answer.READY, PARTING_S)
        self._driver.synchronize()
        lead_ns, work_ns = self._stopwatch.time(steps, worker, side.buffer.memory.address, limit_s)
        worker.rest()
        self.expect_quiet(worker)
        return Span(lead_ns, work_ns, side.buffer, places, sample)

    def untimed(
        self, arena: Arena, batch: Batch, side: Side, limit_s: float, compile_s: float, *, in_line: bool = False
    ) -> None:
        """The host may take `compile_s` longer than the device. `in_line` answers the second half of the sets."""
        worker, layout = side.worker, batch.layout
        calls = [layout.describe(draw) for draw in batch.draws]
        self._reveal(arena, batch, side.buffer)
        self._driver.synchronize()
        if in_line:
            worker.begin("call_in_line", calls=calls[len(calls) // 2 :], stride=layout.stride, outputs=layout.outputs)
        else:
            worker.begin("call", calls=calls, stride=layout.stride, timed=False)
        worker.expect(Answer.READY, PARTING_S)
        start = time.perf_counter_ns()
        worker.go()
        worker.expect(Answer.LAUNCHED, limit_s + compile_s)
        worker.bench.clock.build += (time.perf_counter_ns() - start) * bool(compile_s)
        worker.finish(limit_s, "A call")

    def expect_quiet(self, suspect: Worker) -> None:
        """Freezing a process does not stop its kernels. Returns once none is running."""
        if self._falls_quiet(suspect):
            return
        suspect.process.kill()
        if self._falls_quiet(suspect):
            raise Refusal(Status.VIOLATION, "It left work running on the GPU after its call had returned.")
        raise Fault("Another program is using the judge's GPU.")

    def _falls_quiet(self, suspect: Worker) -> bool:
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

    def _reveal(self, arena: Arena, batch: Batch, buffer: Buffer) -> None:
        """By a kernel: a copy engine would leave the GPU's cores free for a worker meanwhile."""
        source, target = (each.bytes[: batch.size].view(torch.int64) for each in (arena.master, buffer))
        torch.add(source, 0, out=target)

    def _displace_ns(self) -> int:
        """By reading, which leaves the caches nothing to write back."""
        start = time.perf_counter_ns()
        self._ballast.sum()
        self._driver.synchronize()
        return time.perf_counter_ns() - start

    def _places(self, batch: Batch, buffer: Buffer) -> torch.Tensor:
        """Random bytes of each output."""
        layout, device, places = batch.layout, buffer.bytes.device, []
        for at in (layout.arrays[name] for name in layout.kernel.outputs):
            length = max(1, at.stop - at.start)
            drawn = torch.randint(2**62, (SAMPLED_BYTES,), device=device) % (len(batch.draws) * length)
            places.append(drawn // length * layout.stride + drawn % length + at.start)
        return torch.cat(places)

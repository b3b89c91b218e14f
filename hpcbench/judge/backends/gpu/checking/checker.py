"""Drawing a grade's inputs on the device, and checking a source's outputs against the baseline's."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import torch

from hpcbench.core.terms import Status
from hpcbench.judge.backends.gpu.checking.compare import check_outputs, check_untouched, magnitude
from hpcbench.judge.backends.gpu.checking.edges import check_edges
from hpcbench.judge.backends.gpu.checking.recheck import MOST_BYTES, DisputedCall
from hpcbench.judge.backends.gpu.inside.messages import Variant
from hpcbench.judge.backends.gpu.memory.arena import DeviceArena
from hpcbench.judge.backends.gpu.memory.layout import CallInputs, Layout
from hpcbench.judge.backends.gpu.timing.clock import CallLimits, GpuClock
from hpcbench.judge.backends.gpu.workers.side import GpuSide
from hpcbench.judge.errors import SubmissionError, baseline_at_fault
from hpcbench.judge.protocol.compare import Magnitudes, typical_magnitudes
from hpcbench.judge.protocol.edges import EdgeCase
from hpcbench.judge.protocol.schedule import BASELINE_LIMIT_S
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Intent
from hpcbench.kernels.reference import Reference

BASELINE_LIMITS = CallLimits(BASELINE_LIMIT_S)


class Checker(ABC):
    """What the timed rounds need of any kind of kernel, for one grade. The caller holds the GPU.

    Each check raises SubmissionError if the source fails it.
    """

    checks_after_timing = False  # whether `check_after_timing` makes any call

    def __init__(self, arena: DeviceArena, clock: GpuClock, baseline: GpuSide, seeds: Seeds) -> None:
        self.arena = arena
        self.clock = clock
        self.baseline = baseline
        self.seeds = seeds
        self._draws = count()
        self._typical: dict[Hashable, dict[str, float]] = {}  # by sizes and kind of values

    @abstractmethod
    def load(self, layout: Layout) -> CallInputs:
        """Put new values in the arena's master."""

    @abstractmethod
    def check_before_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        """Run the untimed cases that come first."""

    @abstractmethod
    def check_while_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        """Run a case that the source cannot tell from a timed call."""

    @abstractmethod
    def check_after_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        """Run the untimed cases that could change how the source runs afterwards."""

    @abstractmethod
    def compare(self, call: CallInputs, candidate: GpuSide) -> None:
        """Check the source's outputs against the baseline's. Both sides' last call was this one."""

    def copy_disputed_call(self, candidate: GpuSide) -> DisputedCall | None:
        """Return the last call if the two sides differed in it, and NumPy can be asked about it: see recheck.py."""
        return None

    def check(self, call: CallInputs, candidate: GpuSide) -> None:
        """Check all that the source did in a call that both sides have just made."""
        check_untouched(call.layout, self.arena, candidate.buffer)
        self.compare(call, candidate)

    def call_both(self, call: CallInputs, candidate: GpuSide, limits: CallLimits) -> None:
        """Make an untimed call of the source, and then of the baseline."""
        self.clock.untimed(self.arena, call, candidate, limits)
        self.clock.require_idle(candidate.worker)
        with baseline_beside_candidate():
            self.call_baseline(call)

    def call_baseline(self, call: CallInputs, variant: Variant | None = None) -> None:
        """Make an untimed call of the baseline, or of a variant of it."""
        self.clock.untimed(self.arena, call, self.baseline, BASELINE_LIMITS, variant)

    def typical(self, call: CallInputs, values: Hashable = None) -> dict[str, float]:
        """Return the magnitudes of the baseline's outputs. `values` tells kinds of input apart.

        An output of a few elements can be near zero by chance, so it keeps its largest over all such calls.
        """
        outputs = self.baseline.outputs
        found = {name: magnitude(array) for name, array in outputs.items()}
        lengths = {name: array.numel() for name, array in outputs.items()}
        key = tuple(call.layout.sizes.values()), values
        self._typical[key] = typical_magnitudes(found, lengths, earlier=self._typical.get(key, {}))
        return self._typical[key]

    def _next_seed(self) -> int:
        return self.seeds.of("values", next(self._draws))


class ReferenceChecker(Checker):
    """The checker for a kernel whose ground truth is its NumPy reference."""

    def __init__(
        self,
        reference: Reference,
        edges: Sequence[EdgeCase],
        arena: DeviceArena,
        clock: GpuClock,
        baseline: GpuSide,
        seeds: Seeds,
    ) -> None:
        super().__init__(arena, clock, baseline, seeds)
        self._reference = reference
        self._edges = edges
        self._disputed: tuple[CallInputs, Magnitudes] | None = None  # of the last comparison, if that failed

    def load(self, layout: Layout) -> CallInputs:
        return self.arena.load(layout, self._reference.draw(layout.sizes, self._next_seed()))

    def check_before_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        check_edges(self._reference.kernel, self._edges, self.arena, self.clock, candidate, limits)
        candidate.worker.audit(native=not limits.compile_s)

    def check_while_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        """Do nothing, since the edge cases have all been run."""

    def check_after_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        """Do nothing, since the edge cases have all been run."""

    def compare(self, call: CallInputs, candidate: GpuSide) -> None:
        self._disputed = None
        typical = self.typical(call)
        try:
            check_outputs(call.layout, self.baseline.outputs, candidate.outputs, typical)
        except SubmissionError:
            self._disputed = call, typical
            raise

    def copy_disputed_call(self, candidate: GpuSide) -> DisputedCall | None:
        if self._disputed is None:
            return None
        call, typical = self._disputed
        layout = call.layout
        if layout.size > MOST_BYTES:
            return None
        kernel = layout.kernel
        inputs = dict(call.draw.values)
        for name in layout.arrays:
            if kernel.manifest.args[name].intent is not Intent.OUT and name not in inputs:
                inputs[name] = self.arena.master.to_numpy(layout, name)
        return DisputedCall(
            kernel=kernel,
            draw=replace(call.draw, values=inputs),
            baseline={name: self.baseline.buffer.to_numpy(layout, name) for name in kernel.outputs},
            candidate={name: candidate.buffer.to_numpy(layout, name) for name in kernel.outputs},
            typical=typical,
        )


@contextmanager
def baseline_beside_candidate() -> Iterator[None]:
    """Blame the judge for a failure of the baseline while a source is loaded, unless it is a lack of memory.

    The baseline had enough before the source was loaded. So that becomes torch's OutOfMemoryError, which the server
    charges to the source.
    """
    with baseline_at_fault():
        try:
            yield
        except SubmissionError as error:
            if error.status is Status.MEMORY:
                raise torch.OutOfMemoryError from None
            raise

"""Drawing a grade's inputs on the device, and checking a source's outputs against the baseline's."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import torch

from hpcbench.core.terms import Status
from hpcbench.judge.backends.gpu.checking.compare import check_outputs, check_untouched, magnitude
from hpcbench.judge.backends.gpu.checking.edges import check_edges
from hpcbench.judge.backends.gpu.memory.arena import DeviceArena
from hpcbench.judge.backends.gpu.memory.layout import CallInputs, Layout
from hpcbench.judge.backends.gpu.timing.clock import CallLimits, GpuClock
from hpcbench.judge.backends.gpu.workers.side import GpuSide
from hpcbench.judge.errors import JudgeError, SubmissionError, baseline_at_fault
from hpcbench.judge.protocol.compare import FEW_ELEMENTS
from hpcbench.judge.protocol.edges import EdgeCase
from hpcbench.judge.protocol.schedule import BASELINE_LIMIT_S
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.reference import Reference

BASELINE_LIMITS = CallLimits(BASELINE_LIMIT_S)


class Checker:
    """What the timed rounds need of any kind of kernel. The caller holds the card."""

    def __init__(self, arena: DeviceArena, clock: GpuClock, baseline: GpuSide, seeds: Seeds) -> None:
        self.arena, self.clock, self.baseline, self.seeds = arena, clock, baseline, seeds
        self._draws = count()
        self._typical: dict[Hashable, dict[str, float]] = {}

    def load(self, layout: Layout) -> CallInputs:
        """Put new values in the arena's master."""
        raise NotImplementedError

    def check_before_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        """Run the untimed cases that come first."""

    def check_while_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        """Run a case that the source cannot tell from a timed call."""

    def check_after_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        """Run the untimed cases that could change how the source runs afterwards."""

    def compare(self, call: CallInputs, candidate: GpuSide) -> None:
        """Raise SubmissionError unless the outputs of both sides' last calls agree."""
        check_outputs(call.layout, self.baseline.outputs, candidate.outputs, self.typical(call))

    def check(self, call: CallInputs, candidate: GpuSide) -> None:
        """Both sides have made this call."""
        check_untouched(call.layout, self.arena, candidate.buffer)
        self.compare(call, candidate)

    def call_both(self, call: CallInputs, candidate: GpuSide, limits: CallLimits) -> None:
        self.clock.untimed(self.arena, call, candidate, limits)
        self.clock.expect_quiet(candidate.worker)
        with baseline_beside_candidate():
            self.call_baseline(call)

    def call_baseline(self, call: CallInputs, variant: str = "", **options: object) -> None:
        self.clock.untimed(self.arena, call, self.baseline, BASELINE_LIMITS, variant, **options)

    def typical(self, call: CallInputs, values: Hashable = None) -> dict[str, float]:
        """Return the magnitudes of the baseline's outputs. `values` tells kinds of input apart.

        An output of a few elements can be near zero by chance, so it keeps its largest over all such calls.
        """
        found = {name: magnitude(array) for name, array in self.baseline.outputs.items()}
        if all(value is None for value in found.values()):
            raise JudgeError("The baseline's outputs hold no finite element, so there is nothing to compare.")
        kept = self._typical.setdefault((tuple(call.layout.sizes.values()), values), {})
        for name, value in found.items():
            is_short = self.baseline.outputs[name].numel() < FEW_ELEMENTS
            kept[name] = max(value or 0, kept.get(name, 0) if is_short else 0)
        return dict(kept)

    def _next_seed(self) -> int:
        return self.seeds.of("values", next(self._draws))


class ReferenceChecker(Checker):
    """For a kernel whose ground truth is its NumPy reference."""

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
        self._reference, self._edges = reference, edges

    def load(self, layout: Layout) -> CallInputs:
        return self.arena.load(layout, self._reference.draw(layout.sizes, self._next_seed()))

    def check_before_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        check_edges(self._reference.kernel, self._edges, self.arena, self.clock, candidate, limits)
        candidate.worker.audit(native=not limits.compile_s)


@contextmanager
def baseline_beside_candidate() -> Iterator[None]:
    """It had memory enough before the source was loaded, so a lack of it now is not its fault."""
    with baseline_at_fault():
        try:
            yield
        except SubmissionError as refusal:
            raise torch.OutOfMemoryError() if refusal.status is Status.MEMORY else refusal from None

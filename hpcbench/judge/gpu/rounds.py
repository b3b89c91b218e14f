"""Timed rounds on a GPU: the protocol mw4x5-gpu. A round is a batch of calls on new values, and all are checked."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from statistics import median, median_low

import torch

from hpcbench.core.grade import Timing
from hpcbench.core.terms import Status
from hpcbench.judge.cpu.rounds import (
    BASELINE_LIMIT_S,
    FEW_ELEMENTS,
    FLOOR_SHARE,
    ROUNDS,
    SLOWDOWN,
    SPARE_S,
)
from hpcbench.judge.examiner import Measured
from hpcbench.judge.gpu.arena import Arena, Batch
from hpcbench.judge.gpu.clock import Clock, Side
from hpcbench.judge.gpu.compare import check_outputs, check_untouched, magnitude, outputs
from hpcbench.judge.gpu.layout import Layout
from hpcbench.judge.gpu.spans import Null, Times, batch_size, resolve_times
from hpcbench.judge.seeds import Seeds
from hpcbench.judge.verdict import Fault, Refusal, baseline_at_fault
from hpcbench.kernels.expression import evaluate
from hpcbench.kernels.reference import Reference

WARM_UPS = 2  # torch.compile takes a scalar as a constant until it has seen two values
NULL_SPANS = 5
HANDOVER_NS = 50_000  # the doubt about the judge's share of a span
RESOLUTION = 0.01  # the doubt about two processes' being alike
SLOWED = 1.3
EARLY_SHARE = 0.1  # of a span's work. A grade says so if it charges more for the lead


@dataclass
class Input:
    """One hidden input. Its nulls and the baseline alone are measured before the source is loaded."""

    layout: Layout
    sets: int = 1
    nulls: dict[int, Null] = field(default_factory=dict)  # by the number of sets
    alone_ns: int = 0  # a call of the baseline
    typical: dict[str, float] = field(default_factory=dict)
    early_batches: int = 0


@dataclass
class Rounds:
    """The caller holds the card."""

    reference: Reference
    arena: Arena
    clock: Clock
    baseline: Side
    seeds: Seeds
    _draws: Iterator[int] = field(default_factory=count)

    def survey(self, layout: Layout) -> Input:
        """Measures the judge's share and the baseline, while no code of the source can disturb them."""
        each, start = Input(layout), time.perf_counter_ns()
        self.reference.draw(layout.sizes, 0)
        drawing_ns = time.perf_counter_ns() - start
        with baseline_at_fault():
            for _ in range(WARM_UPS):
                self.clock.untimed(self.arena, batch := self._load(layout, 1), self.baseline, BASELINE_LIMIT_S, 0)
                self._note_magnitudes(each, batch)
            call_ns = self._survey_batch(each, 1)
            room = self.arena.master.memory.size // layout.stride
            each.sets = min(room, batch_size(max(call_ns, drawing_ns)))
            each.alone_ns = self._survey_batch(each, each.sets)
        return each

    def run(self, inputs: Sequence[Input], candidate: Side, compile_s: float) -> Measured:
        timings: list[Timing] = []
        for index, each in enumerate(inputs):
            limit_s = candidate.worker.bench.grading.call_timeout or SPARE_S + SLOWDOWN * each.alone_ns / 1e9
            for _ in range(WARM_UPS):
                self._check(each, self._untimed(each, 1, candidate, limit_s, compile_s), candidate)
            orders = [self.seeds.of("order", index, round_) % 2 == 1 for round_ in range(ROUNDS)]
            if each.sets > 1:
                self._check_in_line(each, candidate, limit_s)
            batched = [self._round(each, each.sets, candidate, limit_s, first) for first in orders]
            lone = [self._round(each, 1, candidate, limit_s, first) for first in orders if each.sets > 1]
            beside_ns = median(ns for ns, _ in batched)
            if self.clock.real and beside_ns > SLOWED * each.alone_ns + HANDOVER_NS / each.sets:
                raise Fault(
                    f"The baseline became {beside_ns / each.alone_ns:.1f} times slower during the grade."
                    " Something else is using the GPU or the judge's cores."
                )
            sides = resolve_times(batched, lone)
            timings += [
                Timing(
                    input=index,
                    round=round_,
                    sizes=dict(each.layout.sizes),
                    baseline_ns=sides[0][round_],
                    candidate_ns=sides[1][round_],
                    candidate_first=first,
                )
                for round_, first in enumerate(orders)
            ]
        last, final = inputs[-1], timings[-ROUNDS:]
        shortest_ns = last.sets * median(min(each.baseline_ns, each.candidate_ns) for each in final)
        suspect = (
            median(each.candidate_ns for each in final) < FLOOR_SHARE * _bytes(last.layout) / self.clock.bytes_per_ns
        )
        early = sum(each.early_batches > ROUNDS / 2 for each in inputs)
        detail = f"It held the GPU before the go on {early} of {len(inputs)} inputs, and that counts." if early else ""
        return Measured(timings, suspect, detail, resolution=RESOLUTION + HANDOVER_NS / shortest_ns)

    def _survey_batch(self, each: Input, sets: int) -> int:
        batch = self._load(each.layout, sets)
        spans = [self.clock.span(self.arena, batch, self.baseline, SPARE_S, null=True) for _ in range(NULL_SPANS)]
        null = Null(median_low(span.lead_ns for span in spans), median_low(span.work_ns for span in spans))
        each.nulls[sets] = min(each.nulls.get(sets, null), null, key=lambda kept: kept.work_ns)  # more inflates a ratio
        ns = each.nulls[sets].call_ns(self.clock.span(self.arena, batch, self.baseline, BASELINE_LIMIT_S).work_ns, sets)
        self._note_magnitudes(each, batch)
        return ns

    def _untimed(
        self, each: Input, sets: int, candidate: Side, limit_s: float, compile_s: float, *, in_line: bool = False
    ) -> Batch:
        batch = self._load(each.layout, sets)
        self.clock.untimed(self.arena, batch, candidate, limit_s * sets, compile_s, in_line=in_line)
        self.clock.expect_quiet(candidate.worker)
        with _baseline_beside_candidate():
            self.clock.untimed(self.arena, batch, self.baseline, BASELINE_LIMIT_S, 0)
        return batch

    def _check_in_line(self, each: Input, candidate: Side, limit_s: float) -> None:
        """Its work must keep to the order of the stream, or the calls of a batch would overlap."""
        half = each.sets // 2
        batch = self._untimed(each, 2 * half, candidate, limit_s, 0, in_line=True)
        try:
            self._check(each, batch, candidate, slice(half, None))
        except Refusal:
            self._check(each, self._untimed(each, each.sets, candidate, limit_s, 0), candidate)  # it may just be wrong
            advice = "Another stream must wait for that one, and be joined to it."
            raise Refusal(Status.VIOLATION, f"It ran work outside the current stream. {advice}") from None

    def _round(self, each: Input, sets: int, candidate: Side, limit_s: float, first: bool) -> Times:
        """The baseline is not charged for its lead: it never starts early, and a long one would pass for a speedup."""
        batch, spans = self._load(each.layout, sets), {}
        for side in (candidate, self.baseline) if first else (self.baseline, candidate):
            if side is candidate:
                spans[1] = self.clock.span(self.arena, batch, side, limit_s * sets)
                continue
            self.clock.expect_quiet(candidate.worker)
            with _baseline_beside_candidate():
                spans[0] = self.clock.span(self.arena, batch, side, BASELINE_LIMIT_S)
        check_untouched(batch, self.arena, candidate.buffer)
        self._check(each, batch, candidate)
        spans[1].check_final()
        null = each.nulls[sets]
        early_ns = null.early_ns(spans[1].lead_ns)
        each.early_batches += sets == each.sets and early_ns > EARLY_SHARE * spans[1].work_ns
        times = null.call_ns(spans[0].work_ns, sets), null.call_ns(early_ns + spans[1].work_ns, sets)
        candidate.worker.bench.clock.kernels += sets * sum(times)
        return times

    def _check(self, each: Input, batch: Batch, candidate: Side, sets: slice = slice(None)) -> None:
        expected, actual = outputs(batch, self.baseline.buffer, sets), outputs(batch, candidate.buffer, sets)
        if min(array.shape[1] for array in expected.values()) < FEW_ELEMENTS:
            self._note_magnitudes(each, batch)
        check_outputs(batch, expected, actual, each.typical)

    def _load(self, layout: Layout, sets: int) -> Batch:
        seeds = [self.seeds.of("values", next(self._draws)) for _ in range(sets)]
        return self.arena.load(layout, [self.reference.draw(layout.sizes, seed) for seed in seeds])

    def _note_magnitudes(self, each: Input, batch: Batch) -> None:
        """The largest over several draws, since an output of a few elements can be near zero by chance."""
        found = {name: magnitude(array) for name, array in outputs(batch, self.baseline.buffer).items()}
        if all(value is None for value in found.values()):
            raise Fault("The baseline's outputs hold no finite element, so there is nothing to compare.")
        each.typical |= {name: max(each.typical.get(name, 0), value or 0) for name, value in found.items()}


@contextmanager
def _baseline_beside_candidate() -> Iterator[None]:
    """It had memory enough before the source was loaded, so a lack of it now is not its fault."""
    with baseline_at_fault():
        try:
            yield
        except Refusal as refusal:
            raise torch.OutOfMemoryError() if refusal.status is Status.MEMORY else refusal from None


def _bytes(layout: Layout) -> float:
    moved = layout.kernel.manifest.bytes
    return evaluate(moved, layout.sizes) if moved else sum(at.stop - at.start for at in layout.arrays.values())

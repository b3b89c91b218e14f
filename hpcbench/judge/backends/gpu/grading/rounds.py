"""Timed rounds on a GPU. A round is a few calls of each side, each on new values, and all are checked."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import geometric_mean, median, median_low

from hpcbench.core.grade import Timing
from hpcbench.core.terms import Status
from hpcbench.judge.backends.gpu.checking.checker import BASELINE_LIMITS, Checker, baseline_beside_candidate
from hpcbench.judge.backends.gpu.memory.layout import CallInputs, Layout
from hpcbench.judge.backends.gpu.timing.clock import CallLimits
from hpcbench.judge.backends.gpu.timing.spans import COLD_HOST_NS, ClockReading, EmptySpan, round_ns, unhidden_host_ns
from hpcbench.judge.backends.gpu.workers.side import GpuSide
from hpcbench.judge.errors import JudgeError, SubmissionError, baseline_at_fault
from hpcbench.judge.protocol.backend import Measurement
from hpcbench.judge.protocol.schedule import BASELINE_LIMIT_S, FLOOR_SHARE, ROUNDS, SLOWDOWN, SPARE_S
from hpcbench.kernels.expression import evaluate
from hpcbench.kernels.sizes import argument_bytes

log = logging.getLogger(__name__)

WARM_UPS = 2  # torch.compile takes a scalar as a constant until it has seen two values
EMPTY_SPANS, SURVEY_CALLS = 5, 3
HOST_CALLS = 5  # further untimed calls of a source that waits, at most
ROUND_CALLS, LONG_CALL_NS = 3, 20_000_000  # a round has one call if the baseline, or drawing the inputs, is this long
SHORT_CALL_NS, MOST_STAGED_BYTES = 100_000, 2**30  # shorter calls are also timed with warm code: see Clock.repeated
LAUNCH_S, LONGEST_LAUNCH_S = 0.002, 0.05  # the gate waits for the first, plus twice the baseline's host time
RESOLUTION, RESOLUTION_NS = 0.01, 600  # the doubt about two processes' being alike
SLOWED, SLOWED_NS = 1.3, 5000
REPORTED_SHARE = 0.1  # a grade says so if it charges this much more than the worker's events


@dataclass
class Input:
    """One size to time at, with what was measured of it before the source was loaded."""

    layout: Layout
    empty: EmptySpan
    baseline_ns: int
    alone_ns: int  # the longest that a call of the baseline may take on an undisturbed GPU
    calls: int  # in a round
    baseline_host_ns: int  # the least so far, since a host's noise only adds
    baseline_waits: bool  # for the GPU, inside its call
    candidate_host_ns: int | None = None  # None: the source has not been called at this size
    candidate_waits: bool = False
    is_repeated: bool = False  # its rounds have repeated calls

    @property
    def launch_s(self) -> float:
        return min(LAUNCH_S + 2 * self.baseline_host_ns / 1e9, LONGEST_LAUNCH_S)

    @property
    def unhidden_host_ns(self) -> int:
        """The host time of a call that waits includes the GPU's turning to its worker, which is not its doing."""
        turn_ns = self.empty.span_ns // 2 if self.candidate_waits else 0
        return unhidden_host_ns((self.candidate_host_ns or 0) - turn_ns, self.baseline_host_ns)

    def note_hosts(self, baseline_ns: int, candidate_ns: int) -> None:
        self.baseline_host_ns = min(self.baseline_host_ns, baseline_ns)
        self.candidate_host_ns = min(self.candidate_host_ns or candidate_ns, candidate_ns) or 1


@dataclass(frozen=True)
class Round:
    """The medians of a round's calls."""

    candidate_first: bool
    baseline_ns: int
    candidate_ns: int
    unreported_ns: int  # the part of the candidate's time that its worker's events left out


@dataclass
class GpuRounds:
    """The caller holds the card."""

    checker: Checker
    _notes: dict[str, None] = field(default_factory=dict)

    def survey(self, layout: Layout) -> Input:
        """Measure the judge's share of a span and the baseline, while no code of the source can disturb them."""
        checker, clock, arena, baseline = self.checker, self.checker.clock, self.checker.arena, self.checker.baseline
        with baseline_at_fault():
            for _ in range(WARM_UPS):
                start = time.perf_counter_ns()
                call = checker.load(layout)
                drawing_ns = time.perf_counter_ns() - start
                checker.call_baseline(call)
                checker.typical(call)
            host_ns = baseline.host_ns
            limits = CallLimits(BASELINE_LIMIT_S, launch_s=min(LAUNCH_S + 2 * host_ns / 1e9, LONGEST_LAUNCH_S))
            alone = [clock.span(arena, call, baseline, limits)[0] for _ in range(SURVEY_CALLS)]
            empties = [clock.span(arena, call, baseline, limits, empty=True)[0] for _ in range(EMPTY_SPANS)]
        log.debug("empty spans of %s: %s", layout.kernel.id, empties)
        lead_ns = median_low(each.lead_ns for each in empties)
        empty = EmptySpan(lead_ns, median_low(each.span_ns - each.device_ns for each in empties))
        call_ns = max(each.device_ns for each in alone)
        calls = ROUND_CALLS if max(call_ns, drawing_ns) < LONG_CALL_NS else 1
        # The time of a baseline that waits for the GPU includes its host's, which varies far more.
        waits = any(each.waited for each in alone)
        alone_ns = call_ns + (2 * host_ns if waits else 0)
        host_ns = min(host_ns, *(each.host_ns for each in alone))
        return Input(layout, empty, median_low(each.device_ns for each in alone), alone_ns, calls, host_ns, waits)

    def run(self, inputs: Sequence[Input], candidate: GpuSide, compile_s: float) -> Measurement:
        timings: list[Timing] = []
        for index, each in enumerate(inputs):
            limits = self.limits(each, candidate, compile_s)
            if each.candidate_host_ns is None:
                self._warm_up(each, candidate, limits)
            probed = self._check_streams(each, candidate, limits)
            if probed.waited:
                self._measure_waiting_host(each, candidate, limits, probed.device_ns)
            if not each.is_repeated and _needs_repeating(each, probed):
                each.is_repeated = True
                self._repeated_pair(each, candidate, limits, candidate_first=False)  # a warm-up
            timings += self._time(index, each, candidate, limits)
        final = timings[-ROUNDS:]
        shortest_ns = median(min(each.baseline_ns, each.candidate_ns) for each in final)
        floor_ns = FLOOR_SHARE * _bytes(inputs[-1].layout) / self.checker.clock.bytes_per_ns
        return Measurement(
            timings,
            suspect=median(each.candidate_ns for each in final) < floor_ns,
            detail=" ".join(self._notes),
            resolution=RESOLUTION + RESOLUTION_NS / shortest_ns,
            baseline_host_ns=round(geometric_mean(each.baseline_host_ns or 1 for each in inputs)),
            candidate_host_ns=round(geometric_mean(each.candidate_host_ns or 1 for each in inputs)),
        )

    def limits(self, each: Input, candidate: GpuSide, compile_s: float) -> CallLimits:
        call_s = candidate.worker.context.grading.call_timeout or SPARE_S + SLOWDOWN * each.alone_ns / 1e9
        return CallLimits(call_s, compile_s, each.launch_s)

    def _warm_up(self, each: Input, candidate: GpuSide, limits: CallLimits) -> None:
        for _ in range(WARM_UPS):
            self._check_untimed(each, candidate, limits)

    def _check_untimed(self, each: Input, candidate: GpuSide, limits: CallLimits) -> None:
        call = self.checker.load(each.layout)
        self.checker.call_both(call, candidate, limits)
        each.note_hosts(self.checker.baseline.host_ns, candidate.host_ns)
        self.checker.check(call, candidate)

    def _measure_waiting_host(self, each: Input, candidate: GpuSide, limits: CallLimits, device_ns: int) -> None:
        """A timed call that waits also waits for the go, so only untimed ones show its host's time.

        The warm-ups alone would overstate that, since they allocate its memory.
        """
        each.candidate_waits = True
        for _ in range(HOST_CALLS):
            if each.unhidden_host_ns <= device_ns - COLD_HOST_NS:
                return
            self._check_untimed(each, candidate, limits)

    def _check_streams(self, each: Input, candidate: GpuSide, limits: CallLimits) -> ClockReading:
        """Its work must keep to the order of the stream, or the events would miss it. Return that call's reading."""
        checker, call = self.checker, self.checker.load(each.layout)
        reading, _ = checker.clock.span(checker.arena, call, candidate, limits, probe=True)
        checker.clock.expect_quiet(candidate.worker)
        candidate.hold_queues |= each.empty.early_ns(reading) > 0
        in_order = checker.clock.tails_agree(candidate)
        with baseline_beside_candidate():
            checker.call_baseline(call)
        try:
            checker.check(call, candidate)
        except SubmissionError as refusal:
            if refusal.status is not Status.WRONG:
                raise
            self._check_untimed(each, candidate, limits)  # it may just be wrong
            in_order = False
        if not in_order:
            advice = "Another stream must wait for that one, and be joined to it."
            raise SubmissionError(Status.VIOLATION, f"It ran work outside the current stream. {advice}")
        return reading

    def _time(self, index: int, each: Input, candidate: GpuSide, limits: CallLimits) -> list[Timing]:
        """The rounds are repeated once if the baseline's time shows that something else had the GPU."""
        for _ in range(2):
            rounds, seeds = [], self.checker.seeds
            for number in range(ROUNDS):
                if number == seeds.of("disguised", index) % ROUNDS:
                    self.checker.check_while_timing(candidate, limits)
                rounds.append(self._round(each, candidate, limits, seeds.of("order", index, number) % 2 == 1))
            beside_ns = median(one.baseline_ns for one in rounds)
            if not self.checker.clock.real or beside_ns <= SLOWED * each.alone_ns + SLOWED_NS:
                break
        else:
            slowed = f"The baseline became {beside_ns / each.alone_ns:.1f} times slower during the grade."
            raise JudgeError(f"{slowed} Something else is using the GPU.")
        if median(one.unreported_ns / one.candidate_ns for one in rounds) > REPORTED_SHARE:
            self._notes["It had the GPU outside the events around its call, and that counts."] = None
        host_ns = each.unhidden_host_ns
        if host_ns > median(one.candidate_ns for one in rounds):
            self._notes["Its host code takes longer than a launch. The GPU would wait for it, and that counts."] = None
        return [
            Timing(
                input=index,
                round=number,
                sizes=dict(each.layout.sizes),
                baseline_ns=one.baseline_ns,
                candidate_ns=max(one.candidate_ns, host_ns),
                candidate_first=one.candidate_first,
            )
            for number, one in enumerate(rounds)
        ]

    def _round(self, each: Input, candidate: GpuSide, limits: CallLimits, candidate_first: bool) -> Round:
        """The baseline is charged its events alone: it hides nothing, and noise in its span would be a speedup."""
        waits = each.candidate_waits or each.baseline_waits
        pairs = [self._pair(each, candidate, limits, candidate_first)]
        is_in_doubt = each.empty.unreported_ns(pairs[0][1]) > 0  # one span cannot tell hidden work from a hiccup
        if waits or is_in_doubt or not each.is_repeated:
            pairs += [self._pair(each, candidate, limits, candidate_first) for _ in range(each.calls - 1)]
        repeats = each.calls if each.is_repeated else 0
        repeated = [self._repeated_pair(each, candidate, limits, candidate_first) for _ in range(repeats)]
        unreported = [each.empty.unreported_ns(own) for _, own in pairs]
        baseline_ns = round_ns([theirs for theirs, _ in pairs], [0] * len(pairs), [theirs for theirs, _ in repeated])
        candidate_ns = round_ns([own for _, own in pairs], unreported, [own for _, own in repeated])
        return Round(candidate_first, baseline_ns, candidate_ns, median_low(unreported))

    def _repeated_pair(
        self, each: Input, candidate: GpuSide, limits: CallLimits, candidate_first: bool
    ) -> tuple[int, int]:
        """Return the baseline's time and the source's with warm code, on the same new values, and check the source."""
        checker, clock, times = self.checker, self.checker.clock, {}
        call = checker.load(each.layout)
        # The last host time of a side that waits includes the judge's own delays. A longer wait would cool its host.
        own_host_ns = (each.candidate_host_ns or 0) if each.candidate_waits else candidate.host_ns
        their_host_ns = each.baseline_host_ns if each.baseline_waits else checker.baseline.host_ns
        for side in (candidate, checker.baseline) if candidate_first else (checker.baseline, candidate):
            if side is candidate:
                times["candidate"] = clock.repeated(
                    checker.arena, call, side, limits, own_host_ns, each.candidate_waits
                )
                clock.expect_quiet(candidate.worker)
            else:
                with baseline_beside_candidate():
                    times["baseline"] = clock.repeated(
                        checker.arena, call, side, BASELINE_LIMITS, their_host_ns, each.baseline_waits
                    )
        log.debug("%s, repeated: %s", each.layout.kernel.id, times)
        checker.check(call, candidate)
        each.note_hosts(checker.baseline.host_ns, candidate.host_ns)
        return times["baseline"], times["candidate"]

    def _pair(
        self, each: Input, candidate: GpuSide, limits: CallLimits, candidate_first: bool
    ) -> tuple[ClockReading, ClockReading]:
        """Time the baseline and the source on the same new values, and check the source."""
        checker, clock = self.checker, self.checker.clock
        call = checker.load(each.layout)
        if not candidate_first:
            theirs = self._time_baseline(call, candidate, limits)
        own, sample = clock.span(checker.arena, call, candidate, limits)
        if candidate_first:
            theirs = self._time_baseline(call, candidate, limits)
        else:
            clock.expect_quiet(candidate.worker)
        log.debug("%s: the baseline's %s, the source's %s", each.layout.kernel.id, theirs, own)
        checker.check(call, candidate)
        if not sample.matches(candidate.outputs):
            raise SubmissionError(Status.VIOLATION, "It was still writing its outputs after its call had returned.")
        candidate.hold_queues |= each.empty.early_ns(own) > 0
        each.note_hosts(theirs.host_ns, own.host_ns)
        candidate.worker.context.phases.kernels += theirs.device_ns + own.device_ns
        return theirs, own

    def _time_baseline(self, call: CallInputs, candidate: GpuSide, limits: CallLimits) -> ClockReading:
        checker = self.checker
        checker.clock.expect_quiet(candidate.worker)
        with baseline_beside_candidate():
            limits = replace(limits, call_s=BASELINE_LIMIT_S)
            return checker.clock.span(checker.arena, call, checker.baseline, limits)[0]


def _needs_repeating(each: Input, probed: ClockReading) -> bool:
    """A worker's turn starts cold. That shows in a short call, and in the host code of one that waits for the GPU."""
    if each.calls == 1 or each.layout.size > MOST_STAGED_BYTES:
        return False
    return min(probed.device_ns, each.baseline_ns) < SHORT_CALL_NS or probed.waited or each.baseline_waits


def _bytes(layout: Layout) -> float:
    moved = layout.kernel.manifest.bytes
    return evaluate(moved, layout.sizes) if moved else sum(argument_bytes(layout.kernel, layout.sizes).values())

"""Timed rounds on a GPU. A round is a few calls of each side, each on new values, and all are checked."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import geometric_mean, median, median_low
from typing import Generic, TypeVar

from hpcbench.core.grade import Timing
from hpcbench.core.terms import Status
from hpcbench.judge.backends.gpu.checking.checker import BASELINE_LIMITS, Checker, baseline_beside_candidate
from hpcbench.judge.backends.gpu.memory.layout import CallInputs, Layout
from hpcbench.judge.backends.gpu.timing.clock import CallLimits
from hpcbench.judge.backends.gpu.timing.spans import ClockReading, EmptySpan, round_ns, unhidden_host_ns
from hpcbench.judge.backends.gpu.workers.side import GpuSide
from hpcbench.judge.errors import JudgeError, SubmissionError, baseline_at_fault
from hpcbench.judge.protocol.backend import Measurement
from hpcbench.judge.protocol.schedule import BASELINE_LIMIT_S, ROUNDS, call_limit_s, is_suspect, rounds_of
from hpcbench.kernels.expression import evaluate
from hpcbench.kernels.sizes import argument_bytes

log = logging.getLogger(__name__)

Time = TypeVar("Time")

WARM_UPS = 2  # torch.compile takes a scalar as a constant until it has seen two values
BASELINE_CALLS = 3  # timed calls of the baseline alone, before the source is loaded
EMPTY_SPANS = 5
HOST_CALLS = 5  # further untimed calls of a source that waits, at most
ROUND_CALLS = 3  # of each side
LONG_CALL_NS = 20_000_000  # a round has only one call if the baseline, or drawing the inputs, takes this long
SHORT_CALL_NS = 100_000  # shorter calls are also timed with warm code: see GpuClock.repeated
MOST_STAGED_BYTES = 2**30  # but not those with more arguments than this, of which the worker would keep two copies
# The gate stays shut for a call that has not returned: for LAUNCH_S, plus twice the baseline's host time.
LAUNCH_S = 0.002
LONGEST_LAUNCH_S = 0.05
# Two processes are never quite alike, so a difference within this share of a call, plus this time, is not confirmed.
RESOLUTION = 0.01
RESOLUTION_NS = 600
# Something else had the GPU if the baseline took SLOWED_FACTOR times as long as it did alone, plus SLOWED_NS.
SLOWED_FACTOR = 1.3
SLOWED_NS = 5000
REPORTED_SHARE = 0.1  # a grade says so if it charges this much more than the worker's events

UNREPORTED_NOTE = "It had the GPU outside the events around its call, and that counts."
SLOW_HOST_NOTE = "Its host code takes longer than a launch. The GPU would wait for it, and that counts."


@dataclass
class TimedInput:
    """One size to time at, with what was measured of it before the source was loaded, and since."""

    layout: Layout
    empty: EmptySpan
    baseline_ns: int
    alone_ns: int  # the longest that a call of the baseline may take on an undisturbed GPU
    calls: int  # in a round
    baseline_host_ns: int  # the least so far, since a host's noise only adds
    baseline_waits: bool  # whether it waits for the GPU inside its call
    candidate_host_ns: int | None = None  # None: the source has not been called at this size
    candidate_waits: bool = False
    is_repeated: bool = False  # whether its rounds also time calls with warm code

    @property
    def unhidden_host_ns(self) -> int:
        """The part of the source's host time that is charged to it."""
        return unhidden_host_ns(self.candidate_host_ns or 0, self.baseline_host_ns)

    def note_host_times(self, baseline_ns: int, candidate_ns: int) -> None:
        """Keep each side's least host time."""
        self.baseline_host_ns = min(self.baseline_host_ns, baseline_ns)
        self.candidate_host_ns = min(self.candidate_host_ns or candidate_ns, candidate_ns) or 1


@dataclass(frozen=True)
class BothSides(Generic[Time]):
    """What was read of each side's call on the same values."""

    baseline: Time
    candidate: Time


@dataclass(frozen=True)
class RoundTimes:
    """Each side's time in one round: see spans.round_ns."""

    baseline_ns: int
    candidate_ns: int
    unreported_ns: int  # the part of the candidate's time that its worker's events left out


@dataclass
class GpuRounds:
    """Times one grade's two sides. The caller holds the GPU."""

    checker: Checker
    _notes: dict[str, None] = field(default_factory=dict)  # for the grade's detail: each once, in order

    def warm_baseline(self, layout: Layout) -> tuple[CallInputs, int]:
        """Make the baseline's first calls at a size. Return the last one, and the nanoseconds that drawing it took."""
        checker = self.checker
        with baseline_at_fault():
            for _ in range(WARM_UPS):
                start = time.perf_counter_ns()
                call = checker.load(layout)
                drawing_ns = time.perf_counter_ns() - start
                checker.call_baseline(call)
                checker.typical(call)
        return call, drawing_ns

    def measure_baseline(self, layout: Layout) -> TimedInput:
        """Measure the baseline and the judge's share of a span. Call this before the source is loaded."""
        checker = self.checker
        call, drawing_ns = self.warm_baseline(layout)
        with baseline_at_fault():
            host_ns = checker.baseline.host_ns
            limits = CallLimits(BASELINE_LIMIT_S, launch_s=_launch_s(host_ns))
            time_call = partial(checker.clock.span, checker.arena, call, checker.baseline, limits)
            alone = [time_call()[0] for _ in range(BASELINE_CALLS)]
            empties = [time_call(empty=True)[0] for _ in range(EMPTY_SPANS)]
        log.debug("empty spans of %s: %s", layout.kernel.id, empties)
        empty = EmptySpan(
            setup_ns=median_low(reading.setup_ns for reading in empties),
            span_ns=median_low(reading.span_ns - reading.device_ns for reading in empties),
        )
        longest_ns = max(reading.device_ns for reading in alone)
        waits = any(reading.waited for reading in alone)
        return TimedInput(
            layout=layout,
            empty=empty,
            baseline_ns=median_low(reading.device_ns for reading in alone),
            # The time of a baseline that waits for the GPU includes its host's, which varies far more.
            alone_ns=longest_ns + (2 * host_ns if waits else 0),
            calls=ROUND_CALLS if max(longest_ns, drawing_ns) < LONG_CALL_NS else 1,
            baseline_host_ns=min(host_ns, *(reading.host_ns for reading in alone)),
            baseline_waits=waits,
        )

    def run(self, inputs: Sequence[TimedInput], candidate: GpuSide, compile_s: float) -> Measurement:
        """At each input, warm the source up, check its use of streams, and time its rounds."""
        timings: list[Timing] = []
        for index, timed in enumerate(inputs):
            limits = self.limits(timed, candidate, compile_s)
            if timed.candidate_host_ns is None:
                for _ in range(WARM_UPS):
                    self._check_untimed(timed, candidate, limits)
            probed = self._check_streams(timed, candidate, limits)
            if probed.waited and not timed.candidate_waits:
                timed.candidate_waits = True
                self._check_untimed(timed, candidate, limits)  # for a host time without the warm-ups' allocations
            if not timed.is_repeated and _needs_repeating(timed, probed):
                timed.is_repeated = True
                self._repeated_pair(timed, candidate, limits, candidate_first=False)  # a warm-up
            timings += self._time_input(index, timed, candidate, limits)
        shortest_ns = median(min(timing.baseline_ns, timing.candidate_ns) for timing in timings[-ROUNDS:])
        return Measurement(
            timings,
            suspect=is_suspect(timings, _bytes_moved(inputs[-1].layout) / self.checker.clock.bytes_per_ns),
            detail=" ".join(self._notes),
            resolution=RESOLUTION + RESOLUTION_NS / shortest_ns,
            baseline_host_ns=round(geometric_mean(timed.baseline_host_ns or 1 for timed in inputs)),
            candidate_host_ns=round(geometric_mean(timed.candidate_host_ns or 1 for timed in inputs)),
        )

    def limits(self, timed: TimedInput, candidate: GpuSide, compile_s: float) -> CallLimits:
        """Return the limits of one call of the source at this input."""
        call_s = call_limit_s(candidate.worker.context.grading.call_timeout, timed.alone_ns)
        return CallLimits(call_s, compile_s, _launch_s(timed.baseline_host_ns))

    def _check_untimed(self, timed: TimedInput, candidate: GpuSide, limits: CallLimits) -> None:
        call = self.checker.load(timed.layout)
        self.checker.call_both(call, candidate, limits)
        timed.note_host_times(self.checker.baseline.host_ns, candidate.host_ns)
        self.checker.check(call, candidate)

    def _measure_waiting_host(self, timed: TimedInput, candidate: GpuSide, limits: CallLimits, least_ns: int) -> None:
        """Make more untimed calls of a source that waits, while its host time would be charged in a round this short.

        A timed call that waits also waits for the go, so only untimed ones show its host's time. The warm-ups alone
        would overstate that, since they allocate its memory.
        """
        for _ in range(HOST_CALLS):
            if timed.unhidden_host_ns <= least_ns:
                return
            self._check_untimed(timed, candidate, limits)

    def _check_streams(self, timed: TimedInput, candidate: GpuSide, limits: CallLimits) -> ClockReading:
        """Refuse a source whose work leaves the order of its stream, where the events would miss it.

        Return the reading of the call that this probes.
        """
        checker = self.checker
        call = checker.load(timed.layout)
        reading, _ = checker.clock.span(checker.arena, call, candidate, limits, probe=True)
        checker.clock.require_idle(candidate.worker)
        candidate.hold_queues |= timed.empty.early_ns(reading) > 0
        in_order = checker.clock.tails_agree(candidate)
        with baseline_beside_candidate():
            checker.call_baseline(call)
        try:
            checker.check(call, candidate)
        except SubmissionError as error:
            if error.status is not Status.WRONG:
                raise
            self._check_untimed(timed, candidate, limits)  # this raises if it is wrong with no gate too
            in_order = False
        if not in_order:
            advice = "Another stream must wait for that one, and be joined to it."
            raise SubmissionError(Status.VIOLATION, f"It ran work outside the current stream. {advice}")
        return reading

    def _time_input(self, index: int, timed: TimedInput, candidate: GpuSide, limits: CallLimits) -> list[Timing]:
        """Time one input's rounds. They are made once more if the baseline shows that something else had the GPU."""
        seeds = self.checker.seeds
        schedule = rounds_of(seeds, index)
        disguised_before = seeds.of("disguised", index) % ROUNDS
        for _ in range(2):
            rounds = []
            for scheduled in schedule:
                if scheduled.number == disguised_before:
                    self.checker.check_while_timing(candidate, limits)
                rounds.append(self._round(timed, candidate, limits, scheduled.candidate_first))
            beside_ns = median(times.baseline_ns for times in rounds)
            if not self.checker.clock.on_gpu or beside_ns <= SLOWED_FACTOR * timed.alone_ns + SLOWED_NS:
                break
        else:
            slowed = f"The baseline became {beside_ns / timed.alone_ns:.1f} times slower during the grade."
            raise JudgeError(f"{slowed} Something else is using the GPU.")
        if median(times.unreported_ns / times.candidate_ns for times in rounds) > REPORTED_SHARE:
            self._notes[UNREPORTED_NOTE] = None
        if timed.candidate_waits:
            self._measure_waiting_host(timed, candidate, limits, min(times.candidate_ns for times in rounds))
        host_ns = timed.unhidden_host_ns
        if host_ns > median(times.candidate_ns for times in rounds):
            self._notes[SLOW_HOST_NOTE] = None
        return [
            scheduled.timing(timed.layout.sizes, times.baseline_ns, max(times.candidate_ns, host_ns))
            for scheduled, times in zip(schedule, rounds, strict=True)
        ]

    def _round(self, timed: TimedInput, candidate: GpuSide, limits: CallLimits, candidate_first: bool) -> RoundTimes:
        """Make one round's calls, and return each side's time."""
        waits = timed.candidate_waits or timed.baseline_waits
        first = self._pair(timed, candidate, limits, candidate_first)
        pairs = [first]
        is_in_doubt = timed.empty.unreported_ns(first.candidate) > 0  # one span cannot tell hidden work from a hiccup
        if waits or is_in_doubt or not timed.is_repeated:
            pairs += [self._pair(timed, candidate, limits, candidate_first) for _ in range(timed.calls - 1)]
        repeats = timed.calls if timed.is_repeated else 0
        repeated = [self._repeated_pair(timed, candidate, limits, candidate_first) for _ in range(repeats)]
        unreported = [timed.empty.unreported_ns(pair.candidate) for pair in pairs]
        # The baseline is charged its events alone: it hides nothing, and noise in its span would be a speedup.
        none_unreported = [0 for _ in pairs]
        baseline_ns = round_ns([pair.baseline for pair in pairs], none_unreported, [pair.baseline for pair in repeated])
        candidate_ns = round_ns([pair.candidate for pair in pairs], unreported, [pair.candidate for pair in repeated])
        return RoundTimes(baseline_ns, candidate_ns, median_low(unreported))

    def _repeated_pair(
        self, timed: TimedInput, candidate: GpuSide, limits: CallLimits, candidate_first: bool
    ) -> BothSides[int]:
        """Time both sides with warm code, in nanoseconds, on the same new values, and check the source."""
        checker = self.checker
        clock = checker.clock
        call = checker.load(timed.layout)
        # The last host time of a side that waits includes the judge's own delays. A longer wait would cool its host.
        own_host_ns = (timed.candidate_host_ns or 0) if timed.candidate_waits else candidate.host_ns
        their_host_ns = timed.baseline_host_ns if timed.baseline_waits else checker.baseline.host_ns
        sides = (candidate, checker.baseline) if candidate_first else (checker.baseline, candidate)
        for side in sides:
            if side is candidate:
                own_ns = clock.repeated(checker.arena, call, side, limits, own_host_ns, timed.candidate_waits)
                clock.require_idle(candidate.worker)
            else:
                with baseline_beside_candidate():
                    their_ns = clock.repeated(
                        checker.arena, call, side, BASELINE_LIMITS, their_host_ns, timed.baseline_waits
                    )
        log.debug("%s, repeated: the baseline's %s, the source's %s", timed.layout.kernel.id, their_ns, own_ns)
        checker.check(call, candidate)
        timed.note_host_times(checker.baseline.host_ns, candidate.host_ns)
        return BothSides(baseline=their_ns, candidate=own_ns)

    def _pair(
        self, timed: TimedInput, candidate: GpuSide, limits: CallLimits, candidate_first: bool
    ) -> BothSides[ClockReading]:
        """Time both sides in a span each, on the same new values, and check the source."""
        checker = self.checker
        clock = checker.clock
        call = checker.load(timed.layout)
        if not candidate_first:
            theirs = self._time_baseline(call, candidate, limits)
        own, sample = clock.span(checker.arena, call, candidate, limits)
        if candidate_first:
            theirs = self._time_baseline(call, candidate, limits)
        else:
            clock.require_idle(candidate.worker)
        log.debug("%s: the baseline's %s, the source's %s", timed.layout.kernel.id, theirs, own)
        checker.check(call, candidate)
        if not sample.matches(candidate.outputs):
            raise SubmissionError(Status.VIOLATION, "It was still writing its outputs after its call had returned.")
        candidate.hold_queues |= timed.empty.early_ns(own) > 0
        timed.note_host_times(theirs.host_ns, own.host_ns)
        candidate.worker.context.phases.kernels += theirs.device_ns + own.device_ns
        return BothSides(baseline=theirs, candidate=own)

    def _time_baseline(self, call: CallInputs, candidate: GpuSide, limits: CallLimits) -> ClockReading:
        """Time a call of the baseline, once nothing of the source's is running."""
        checker = self.checker
        checker.clock.require_idle(candidate.worker)
        with baseline_beside_candidate():
            limits = replace(limits, call_s=BASELINE_LIMIT_S)
            return checker.clock.span(checker.arena, call, checker.baseline, limits)[0]


def _launch_s(baseline_host_ns: int) -> float:
    """Return how long the gate stays shut for a call that has not returned."""
    return min(LAUNCH_S + 2 * baseline_host_ns / 1e9, LONGEST_LAUNCH_S)


def _needs_repeating(timed: TimedInput, probed: ClockReading) -> bool:
    """Say whether this input must also be timed with warm code.

    A worker starts cold each time the GPU switches to it. That shows in a short call, and in the host code of one that
    waits for the GPU.
    """
    if timed.calls == 1 or timed.layout.size > MOST_STAGED_BYTES:
        return False
    return min(probed.device_ns, timed.baseline_ns) < SHORT_CALL_NS or probed.waited or timed.baseline_waits


def _bytes_moved(layout: Layout) -> float:
    """Return the bytes that a call must move: the manifest's figure, or else all its arguments once."""
    moved = layout.kernel.manifest.bytes
    return evaluate(moved, layout.sizes) if moved else sum(argument_bytes(layout.kernel, layout.sizes).values())

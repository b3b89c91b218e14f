"""Which stopwatch times an input. The calls run in this process, in main memory, and every time is made up."""

from contextlib import closing
from statistics import median
from types import SimpleNamespace

import pytest

from hpcbench.core.grade import Grading
from hpcbench.core.terms import Status
from hpcbench.judge.bench import Clock as Phases
from hpcbench.judge.gpu.inside.calls import Function
from hpcbench.judge.gpu.inside.driver import HostDriver
from hpcbench.judge.gpu.layout import Layout
from hpcbench.judge.seeds import Seeds
from hpcbench.judge.verdict import Refusal
from hpcbench.kernels.reference import Reference
from tests.judge.gpu.support import shipped

pytestmark = pytest.mark.full

US = 1000
SHARE_US = {True: 330, False: 500}  # of an empty span, by `gated`


class MadeUpClock:
    real, bytes_per_ns = True, 4000

    def __init__(self, stopwatches=(False, True)):
        pytest.importorskip("torch")
        self.stopwatches, self.share_us = dict.fromkeys(stopwatches), dict(SHARE_US)
        self.function = Function(str(shipped("softmax").reference_torch), "softmax")

    def untimed(self, arena, batch, side, *_, **__):
        side.buffer.bytes.copy_(arena.master.bytes)
        for index, draw in enumerate(batch.draws):
            base = side.buffer.memory.address + index * batch.layout.stride
            self.function.call(*self.function.arguments(batch.layout.describe(draw), base, HostDriver().tensor))

    def span(self, arena, batch, side, limit_s, *, null=False):
        self.untimed(arena, batch, side)
        work_us = self.share_us[side.gated] + (0 if null else len(batch.draws) * side.worker.call_us[side.gated])
        return SimpleNamespace(lead_ns=0, work_ns=work_us * US, side=side, check_final=lambda: None)

    def expect_quiet(self, worker):
        pass


def measure(clock, baseline_us, candidate_us, after_survey=lambda: None):
    """Both sides' median times in µs, and whether the grade says that it fell back."""
    from hpcbench.judge.gpu.arena import Arena
    from hpcbench.judge.gpu.clock import Side
    from hpcbench.judge.gpu.rounds import Rounds

    kernel, bench = shipped("softmax"), SimpleNamespace(grading=Grading(), clock=Phases())
    layout = Layout.of(kernel, {"M": 8, "N": 8})
    with closing(Arena(HostDriver(), 16 * layout.stride)) as arena:
        baseline, candidate = (
            Side(SimpleNamespace(call_us=call_us, bench=bench), buffer)
            for call_us, buffer in ((baseline_us, arena.baseline), (candidate_us, arena.candidate))
        )
        rounds = Rounds(Reference(kernel), arena, clock, baseline, Seeds(b"secret"))
        surveyed = rounds.survey(layout)
        after_survey()
        measured = rounds.run([surveyed], candidate, 0)
    assert measured.detail in ("", "The host's stopwatch timed 1 of 1 inputs.")
    times = [median(getattr(each, name) for each in measured.timings) / US for name in ("baseline_ns", "candidate_ns")]
    return *times, bool(measured.detail)


@pytest.mark.parametrize(
    ("stopwatches", "baseline_us", "candidate_us", "expected"),
    [
        ((False, True), {True: 300, False: 315}, {True: 100, False: 115}, (300, 100, False)),
        ((False, True), {True: 300, False: 297}, {True: 100, False: 97}, (300, 100, False)),
        ((False, True), {True: 300, False: 305}, {True: 280, False: 105}, (305, 105, True)),
        ((False, True), {True: 100, False: 140}, {True: 280, False: 105}, (140, 105, True)),
        ((False, True), {True: 480, False: 305}, {True: 100, False: 105}, (305, 105, True)),
        ((False,), {False: 305}, {False: 105}, (305, 105, False)),
    ],
    ids=["a slow host", "noise", "a candidate that loses the GPU", "and a slow host", "a baseline that does", "AMD"],
)
def test_the_devices_stopwatch_is_used_only_if_it_suits_both_sides(stopwatches, baseline_us, candidate_us, expected):
    assert measure(MadeUpClock(stopwatches), baseline_us, candidate_us) == expected


def test_a_host_that_was_busy_during_the_survey_inflates_no_speedup():
    clock = MadeUpClock()
    clock.share_us[False] += 400
    times = measure(clock, {True: 300, False: 302}, {True: 100, False: 102}, lambda: clock.share_us.update(SHARE_US))
    assert times == (300, 100, False)


def test_one_slow_span_does_not_change_the_stopwatch():
    class Hiccup(dict):
        extra_us = iter([500])

        def __getitem__(self, gated):
            return 100 + next(self.extra_us, 0) if gated else 102

    assert measure(MadeUpClock(), {True: 300, False: 302}, Hiccup()) == (300, 100, False)


def test_the_calls_that_choose_the_stopwatch_are_checked():
    class LazyByHost(MadeUpClock):
        def span(self, arena, batch, side, limit_s, *, null=False):
            span = super().span(arena, batch, side, limit_s, null=null)
            if side.buffer is arena.candidate and not side.gated:
                side.buffer.bytes.copy_(arena.master.bytes)
            return span

    with pytest.raises(Refusal) as refused:
        measure(LazyByHost(), {True: 300, False: 302}, {True: 100, False: 102})
    assert refused.value.status is Status.WRONG

"""What the rounds make of their spans. The calls run in this process, in main memory, and every time is made up."""

from contextlib import closing
from statistics import median
from types import SimpleNamespace

import pytest

from hpcbench.core.grade import Grading
from hpcbench.judge.bench import Clock as Phases
from hpcbench.judge.gpu.inside.calls import Function
from hpcbench.judge.gpu.inside.driver import HostDriver
from hpcbench.judge.gpu.layout import Layout
from hpcbench.judge.seeds import Seeds
from hpcbench.judge.verdict import Fault
from hpcbench.kernels.reference import Reference
from tests.judge.gpu.support import shipped

pytestmark = pytest.mark.full

US = 1000
LEAD_US, SHARE_US, MARGIN_US = 4000, 400, 240


class MadeUpClock:
    real, bytes_per_ns = True, 4000

    def __init__(self, noise):
        self.noise = noise
        self.function = Function(str(shipped("softmax").reference_torch), "softmax")

    def untimed(self, arena, batch, side, *_, **__):
        side.buffer.bytes.copy_(arena.master.bytes)
        for index, draw in enumerate(batch.draws):
            base = side.buffer.memory.address + index * batch.layout.stride
            self.function.call(*self.function.arguments(batch.layout.describe(draw), base, HostDriver().tensor))

    def span(self, arena, batch, side, limit_s, *, null=False):
        self.untimed(arena, batch, side)
        calls = 0 if null else len(batch.draws)
        lead_us = LEAD_US + MARGIN_US * bool(calls) + calls * side.worker.early_us
        work_us = SHARE_US + calls * side.worker.call_us
        more_lead_us, more_work_us = self.noise(calls)
        lead_ns, work_ns = (lead_us + more_lead_us) * US, (work_us + more_work_us) * US
        return SimpleNamespace(lead_ns=lead_ns, work_ns=work_ns, check_final=lambda: None)

    def expect_quiet(self, worker):
        pass


def measure(baseline_early_us=0, candidate_early_us=0, slowed=1, sets=16, noise=lambda calls: (0, 0)):
    """Both sides' median times in µs, and the detail. Their calls take 300 and 100 µs after the go."""
    pytest.importorskip("torch")
    from hpcbench.judge.gpu.arena import Arena
    from hpcbench.judge.gpu.clock import Side
    from hpcbench.judge.gpu.rounds import Rounds

    kernel, bench = shipped("softmax"), SimpleNamespace(grading=Grading(), clock=Phases())
    layout = Layout.of(kernel, {"M": 8, "N": 8})
    with closing(Arena(HostDriver(), sets * layout.stride)) as arena:
        baseline = Side(SimpleNamespace(call_us=300, early_us=baseline_early_us), arena.baseline)
        candidate = Side(SimpleNamespace(call_us=100, early_us=candidate_early_us, bench=bench), arena.candidate)
        rounds = Rounds(Reference(kernel), arena, MadeUpClock(noise), baseline, Seeds(b"secret"))
        surveyed = rounds.survey(layout)
        baseline.worker.call_us *= slowed
        measured = rounds.run([surveyed], candidate, 0)
    times = [median(getattr(each, name) for each in measured.timings) / US for name in ("baseline_ns", "candidate_ns")]
    return *times, measured.detail


def test_a_sources_long_lead_is_charged_and_reported():
    detail = "It held the GPU before the go on 1 of 1 inputs, and that counts."
    assert measure(candidate_early_us=200) == (300, 300, detail)


def test_a_slightly_long_lead_is_only_charged():
    assert measure(candidate_early_us=2) == (300, 102, "")


def test_a_long_lead_is_not_reported_if_it_does_not_count():
    assert measure(noise=lambda calls: (200 * (calls == 1), 0)) == (300, 100, "")
    once = iter([0, 2000, 2000])  # after the survey's batch, both sides of one round
    assert measure(noise=lambda calls: (next(once, 0) if calls > 1 else 0, 0)) == (300, 100, "")


@pytest.mark.parametrize("extra_us", [[60] * 5, [0] * 5 + [60] * 5])
def test_of_two_measures_of_the_judges_share_the_less_is_kept(extra_us):
    extra = iter(extra_us)
    assert measure(sets=1, noise=lambda calls: (0, 0 if calls else next(extra, 0))) == (300, 100, "")


def test_a_baselines_long_lead_is_no_speedup():
    assert measure(baseline_early_us=200) == (300, 100, "")


def test_a_baseline_that_slows_during_the_grade_is_the_judges_fault():
    with pytest.raises(Fault, match=r"2\.0 times slower"):
        measure(slowed=2)

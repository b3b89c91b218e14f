"""Which stopwatch times an input. The calls run in this process, in main memory, and every time is made up."""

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
from hpcbench.kernels.reference import Reference
from tests.judge.gpu.support import shipped

pytestmark = pytest.mark.full

US = 1000
SHARE_US = {True: 330, False: 500}  # of an empty span, by `gated`


class MadeUpClock:
    real, bytes_per_ns = True, 4000

    def __init__(self, stopwatches):
        self.stopwatches = dict.fromkeys(stopwatches)
        self.function = Function(str(shipped("softmax").reference_torch), "softmax")

    def untimed(self, arena, batch, side, *_, **__):
        side.buffer.bytes.copy_(arena.master.bytes)
        for index, draw in enumerate(batch.draws):
            base = side.buffer.memory.address + index * batch.layout.stride
            self.function.call(*self.function.arguments(batch.layout.describe(draw), base, HostDriver().tensor))

    def span(self, arena, batch, side, limit_s, *, null=False):
        self.untimed(arena, batch, side)
        work_us = SHARE_US[side.gated] + (0 if null else len(batch.draws) * side.worker.call_us[side.gated])
        return SimpleNamespace(lead_ns=0, work_ns=work_us * US, side=side, check_final=lambda: None)

    def expect_quiet(self, worker):
        pass


@pytest.mark.parametrize(
    ("stopwatches", "baseline_us", "candidate_us", "timed_us"),
    [
        ((False, True), {True: 300, False: 315}, {True: 100, False: 115}, (300, 100)),
        ((False, True), {True: 300, False: 297}, {True: 100, False: 97}, (300, 100)),
        ((False, True), {True: 300, False: 305}, {True: 280, False: 105}, (305, 105)),
        ((False, True), {True: 480, False: 305}, {True: 100, False: 105}, (305, 105)),
        ((False,), {False: 305}, {False: 105}, (305, 105)),
    ],
    ids=["a slow host", "noise", "a candidate that loses the GPU", "a baseline that does", "AMD"],
)
def test_the_devices_stopwatch_is_used_only_if_it_suits_both_sides(stopwatches, baseline_us, candidate_us, timed_us):
    pytest.importorskip("torch")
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
        rounds = Rounds(Reference(kernel), arena, MadeUpClock(stopwatches), baseline, Seeds(b"secret"))
        measured = rounds.run([rounds.survey(layout)], candidate, 0)
    timings, fell_back = measured.timings, True in stopwatches and timed_us[0] != baseline_us[True]
    assert measured.detail == "The host's stopwatch timed 1 of 1 inputs." * fell_back
    assert median(each.baseline_ns for each in timings) == timed_us[0] * US
    assert median(each.candidate_ns for each in timings) == timed_us[1] * US

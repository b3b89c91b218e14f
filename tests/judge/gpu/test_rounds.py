"""What the rounds make of their readings. No call is made, and every time is made up."""

from itertools import chain, cycle, repeat
from statistics import median
from types import SimpleNamespace

import pytest

from hpcbench.core.grade import Grading
from hpcbench.judge.backends.gpu.memory.layout import Layout
from hpcbench.judge.backends.gpu.timing.spans import ClockReading
from hpcbench.judge.errors import JudgeError
from hpcbench.judge.host.context import PhaseTimes as Phases
from hpcbench.judge.protocol.seeds import Seeds
from tests.judge.gpu.support import shipped

pytestmark = pytest.mark.full

US = 1000
SETUP_US, EMPTY_US, BASELINE_CALLS, ROUNDS_CALLS = 4000, 300, 3, 15


class MadeUpClock:
    on_gpu = True
    bytes_per_ns = 4000

    def span(self, arena, call, side, limits, *, empty=False, probe=False):
        device_us, hidden_us, early_us = (1, 0, 0) if empty else (next(side.device_us), side.hidden_us, side.early_us)
        times_us = device_us, EMPTY_US + device_us + hidden_us, SETUP_US + early_us
        waited = side.waits and not empty
        side.host_ns = side.timed_host_ns
        return ClockReading(*(us * US for us in times_us), side.host_ns, waited), SimpleNamespace(
            matches=lambda _: True
        )

    def repeated(self, arena, call, side, limits, host_ns, waits):
        return side.repeated_us * US

    def tails_agree(self, side):
        return True

    def require_idle(self, worker):
        pass


def side(device_us, hidden_us=0, early_us=0, host_us=20, repeated_us=1000, waits=False):
    worker = SimpleNamespace(context=SimpleNamespace(grading=Grading(), phases=Phases()))
    times = {"device_us": iter(device_us), "hidden_us": hidden_us, "early_us": early_us, "host_ns": host_us * US}
    times |= {"timed_host_ns": host_us * US, "untimed_host_us": repeat(host_us)}
    return SimpleNamespace(**times, repeated_us=repeated_us, waits=waits, worker=worker, hold_queues=False, outputs={})


def call_untimed(call, candidate, limits):
    candidate.host_ns = next(candidate.untimed_host_us) * US


def measure(baseline, candidate):
    """Return both sides' median times in µs, and the detail."""
    pytest.importorskip("torch")
    from hpcbench.judge.backends.gpu.grading.rounds import GpuRounds

    idle = ("load", "call_baseline", "typical", "check", "check_while_timing")
    checker = SimpleNamespace(**dict.fromkeys(idle, lambda *arguments: None))
    vars(checker).update(
        call_both=call_untimed, arena=None, clock=MadeUpClock(), baseline=baseline, seeds=Seeds(b"secret")
    )
    rounds = GpuRounds(checker)
    measured = rounds.run([rounds.measure_baseline(Layout.of(shipped("softmax"), {"M": 8, "N": 8}))], candidate, 0)
    times = [median(getattr(each, name) for each in measured.timings) / US for name in ("baseline_ns", "candidate_ns")]
    return *times, measured.detail


def test_time_that_a_sources_events_leave_out_is_charged_and_reported():
    detail = "It had the GPU outside the events around its call, and that counts."
    assert measure(side(repeat(300)), side(repeat(1), hidden_us=99)) == (300, 100, detail)


def test_a_source_that_holds_the_gpu_during_the_set_up_has_all_its_streams_gated():
    candidate = side(repeat(100), early_us=1260)
    assert measure(side(repeat(300)), candidate)[:2] == (300, 1100) and candidate.hold_queues


def test_noise_in_the_baselines_span_or_set_up_is_no_speedup():
    assert measure(side(repeat(300), hidden_us=200, early_us=2000), side(repeat(100))) == (300, 100, "")


def test_a_slow_launch_is_charged_only_beyond_the_baselines():
    assert measure(side(repeat(300), host_us=500), side(repeat(100), host_us=1000)) == (300, 100, "")
    assert measure(side(repeat(300)), side(repeat(100), host_us=1000))[:2] == (300, 760)


def test_rounds_that_something_disturbed_are_made_again():
    baseline = chain([300] * BASELINE_CALLS, [600] * ROUNDS_CALLS, repeat(300))
    assert measure(side(baseline), side(repeat(100))) == (300, 100, "")


def test_a_baseline_that_stays_slow_is_the_judges_fault():
    with pytest.raises(JudgeError, match=r"2\.0 times slower"):
        measure(side(chain([300] * BASELINE_CALLS, repeat(600))), side(repeat(100)))


@pytest.mark.parametrize(
    ("repeated_us", "hidden_us", "charged_us"),
    [(18, 0, 18), (1, 0, 16), (50, 0, 20), (18, 30, 50)],
    ids=["warm code", "too good", "a slow host", "hidden work"],
)
def test_a_short_calls_time_with_warm_code_counts_within_what_its_span_allows(repeated_us, hidden_us, charged_us):
    candidate = side(repeat(20), hidden_us=hidden_us, repeated_us=repeated_us)
    assert measure(side(repeat(40), repeated_us=38), candidate)[:2] == (38, charged_us)


@pytest.mark.parametrize(("repeated_us", "charged_us"), [(200, 200), (1, 250 - 84), (400, 250)])
def test_a_call_that_waits_is_timed_with_a_warm_host_within_bounds(repeated_us, charged_us):
    candidate = side(repeat(250), repeated_us=repeated_us, waits=True)
    assert measure(side(repeat(180)), candidate) == (180, charged_us, "")


@pytest.mark.parametrize(("host_us", "charged_us"), [(400, 200), (5000, 5000 - 240)])
def test_a_call_that_waits_is_charged_its_host_code_beyond_a_launch(host_us, charged_us):
    candidate = side(repeat(200), host_us=host_us, repeated_us=200, waits=True)
    assert measure(side(repeat(180)), candidate)[1] == charged_us


def test_a_call_that_waits_is_not_charged_for_what_its_warm_ups_allocated():
    """Its probe is slow too, so the probe's time says nothing of whether the host's will count."""
    candidate = side(chain([900], repeat(200)), host_us=3000, repeated_us=200, waits=True)
    candidate.untimed_host_us = chain([17_000, 760, 760], repeat(330))
    assert measure(side(repeat(180)), candidate) == (180, 200, "")


@pytest.mark.parametrize(("waits", "charged_us"), [(True, 210), (False, 300)])
def test_a_round_is_the_least_of_calls_that_wait_and_the_median_of_others(waits, charged_us):
    assert measure(side(repeat(180)), side(cycle([210, 300, 400]), waits=waits))[1] == charged_us


def test_one_disturbed_span_does_not_spoil_a_short_calls_round():
    class Disturbed(SimpleNamespace):
        @property
        def hidden_us(self):
            return next(self.hiccups)

    fields = vars(side(repeat(16), repeated_us=15))
    del fields["hidden_us"]
    probe = [0]
    candidate = Disturbed(**fields, hiccups=chain(probe, cycle([90, 0, 0])))
    assert measure(side(repeat(16), repeated_us=15), candidate) == (15, 15, "")

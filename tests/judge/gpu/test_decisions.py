"""What the GPU judge decides from figures alone. The figures are made up."""

from contextlib import closing

import pytest

from hpcbench.core.grade import Timing
from hpcbench.judge.credit import credit
from hpcbench.judge.gpu import cards
from hpcbench.judge.gpu.cards import AMD, Card
from hpcbench.judge.gpu.spans import Null, batch_size, resolve_times
from hpcbench.judge.health import Health
from hpcbench.judge.lanes import Cpu, Lane, plan_gpu_lanes
from hpcbench.judge.service.queue import FairQueue

US = 1000
NULL = Null(lead_ns=4000 * US, work_ns=400 * US)


def card(name="AMD Instinct MI350X", selector="0"):
    return Card(AMD, name, selector, "", "gfx950", 2**30)


@pytest.mark.parametrize(
    ("lead_us", "work_us", "call_us"),
    [(4000, 1400, 100), (3000, 1400, 100), (4200, 1400, 100), (5400, 400, 116), (4000, 300, 1)],
    ids=["plain", "a quick lead earns nothing", "noise in the lead", "work done before go", "never 0"],
)
def test_a_call_is_charged_its_share_of_the_span(lead_us, work_us, call_us):
    assert NULL.call_ns(NULL.early_ns(lead_us * US) + work_us * US, sets=10) == call_us * US


@pytest.mark.parametrize(("call_us", "sets"), [(1, 64), (1000, 30), (5000, 16), (50_000, 4), (10**7, 1)])
def test_a_batch_is_long_beside_the_judges_share(call_us, sets):
    assert batch_size(call_us * US) == sets


def test_calls_that_overlap_in_a_batch_get_their_lone_times():
    quick, slow = [100 * US] * 5, [1600 * US] * 5

    def resolved(*lone):
        return resolve_times(list(zip(quick, quick, strict=True)), list(zip(*lone, strict=True)))

    assert resolved(quick, [400 * US] * 5) == [quick, quick]  # a launch's worth
    assert resolved(quick, slow) == [quick, slow]
    assert resolved(quick, [120 * US, *slow[1:]]) == [quick, quick]  # noise only ever adds
    assert resolved(slow, slow) == [slow, slow]
    assert resolved(slow, quick) == [quick, quick]  # the baseline's slow launch is no speedup
    assert resolved() == [quick, quick]


def test_a_difference_within_the_clocks_resolution_is_not_confirmed():
    timings = [
        Timing(input=i, round=r, sizes={}, baseline_ns=100_500 + r, candidate_ns=100_000, candidate_first=False)
        for i in range(4)
        for r in range(5)
    ]
    assert credit(timings).confirmed
    coarse = credit(timings, resolution=0.01)
    assert not coarse.confirmed and coarse.ci_low < 1 < coarse.ci_high


def test_every_card_gets_a_lane_with_cores_of_its_own():
    cpus = [Cpu(id_, id_ % 64, id_ % 64 // 32, id_ % 64 // 32) for id_ in range(128)]
    lanes = plan_gpu_lanes(cpus, [card(selector=str(index)) for index in range(8)])
    assert [lane.card.selector for lane in lanes] == list("01234567")
    used = [core for lane in lanes for core in (*lane.cores, *lane.build_cores)]
    assert len(used) == len(set(used))
    assert {len(lane.cores) for lane in lanes} == {3}


def test_a_gpu_that_keeps_failing_gets_no_work_while_another_is_sound():
    bad, good = lanes = [Lane((0,), (0,), card(selector=name)) for name in ("bad", "good")]
    with closing(FairQueue(lanes, health := Health())) as queue:

        def work(lane):
            health.note(lane, fault=lane == bad)
            return lane

        assert [queue.put("episode", work, gpu=True).result(5) for _ in range(6)] == [bad] * 3 + [good] * 3


def test_amds_driver_tells_whether_a_frozen_worker_has_a_kernel_running(tmp_path, monkeypatch):
    monkeypatch.setattr(cards, "AMD_PROCESSES", tmp_path)
    for name, waves in {"7/stats_1": 0, "8/stats_1": 0, "8/stats_2": 3}.items():
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "cu_occupancy").write_text(f"{waves}\n")
    assert [cards.has_waves(pid) for pid in (7, 8, 9)] == [False, True, False]


@pytest.mark.parametrize(
    ("name", "platform"),
    [
        ("AMD Instinct MI350X", "mi350x"),
        ("AMD Instinct MI355 OAM", "mi355"),
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA H100 PCIe", "h100-pcie"),
        ("", "gfx950"),
    ],
)
def test_a_cards_name_gives_its_platform(name, platform):
    assert card(name).platform == platform

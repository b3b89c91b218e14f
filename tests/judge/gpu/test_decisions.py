"""What the GPU judge decides from figures alone. The figures are made up."""

from contextlib import closing

import pytest

from hpcbench.core.grade import Timing
from hpcbench.judge.backends.gpu.timing.spans import ClockReading, EmptySpan, unhidden_host_ns
from hpcbench.judge.host import gpus
from hpcbench.judge.host.gpus import AMD, Gpu
from hpcbench.judge.host.health import LaneHealth
from hpcbench.judge.host.lanes import Cpu, Lane, plan_gpu_lanes
from hpcbench.judge.protocol.credit import credit
from hpcbench.judge.service.queue import FairQueue

US = 1000
EMPTY = EmptySpan(setup_ns=4000 * US, span_ns=300 * US)


def gpu(name="AMD Instinct MI350X", selector="0"):
    return Gpu(AMD, name, selector, "", "gfx950", 2**30)


@pytest.mark.parametrize(
    ("setup_us", "device_us", "span_us", "waited", "unreported_us"),
    [
        pytest.param(4000, 100, 400, False, 0, id="plain"),
        pytest.param(3000, 100, 350, False, 0, id="a quick set-up or span earns nothing"),
        pytest.param(4200, 100, 410, False, 0, id="noise in both"),
        pytest.param(4000, 1, 400, False, 99, id="forged events"),
        pytest.param(4000, 80, 400, False, 20, id="shaved events"),
        pytest.param(5260, 100, 400, False, 1000, id="work before the go"),
        pytest.param(4000, 100, 440, True, 0, id="the host queues the end of a call that waits"),
        pytest.param(4000, 100, 490, True, 90, id="more than queueing that end takes"),
        pytest.param(4000, 1, 500, True, 199, id="forged events of a call that waits"),
    ],
)
def test_a_call_is_charged_what_the_judges_events_show_beyond_its_own(
    setup_us, device_us, span_us, waited, unreported_us
):
    reading = ClockReading(device_us * US, span_us * US, setup_us * US, host_ns=0, waited=waited)
    assert EMPTY.unreported_ns(reading) == unreported_us * US


@pytest.mark.parametrize(("host_us", "baseline_us", "charged_us"), [(60, 20, 0), (3000, 2000, 0), (1000, 20, 760)])
def test_host_time_is_hidden_as_far_as_a_launch_or_the_baselines_goes(host_us, baseline_us, charged_us):
    assert unhidden_host_ns(host_us * US, baseline_us * US) == charged_us * US


def test_a_difference_within_the_clocks_resolution_is_not_confirmed():
    timings = [
        Timing(input=i, round=r, sizes={}, baseline_ns=100_500 + r, candidate_ns=100_000, candidate_first=False)
        for i in range(4)
        for r in range(5)
    ]
    assert credit(timings).confirmed
    coarse = credit(timings, resolution=0.01)
    assert not coarse.confirmed and coarse.ci_low < 1 < coarse.ci_high


def test_every_gpu_gets_a_lane_with_cores_of_its_own():
    cpus = [Cpu(id_, id_ % 64, id_ % 64 // 32, id_ % 64 // 32) for id_ in range(128)]
    lanes = plan_gpu_lanes(cpus, [gpu(selector=str(index)) for index in range(8)])
    assert [lane.gpu.selector for lane in lanes] == list("01234567")
    used = [core for lane in lanes for core in (*lane.cores, *lane.build_cores)]
    assert len(used) == len(set(used))
    assert {len(lane.cores) for lane in lanes} == {3}


def test_a_gpu_that_keeps_failing_gets_no_work_while_another_is_sound():
    bad, good = lanes = [Lane((0,), (0,), gpu(selector=name)) for name in ("bad", "good")]
    with closing(FairQueue(lanes, health := LaneHealth())) as queue:

        def work(lane):
            health.note(lane, fault=lane == bad)
            return lane

        assert [queue.put("episode", work, gpu=True).result(5) for _ in range(6)] == [bad] * 3 + [good] * 3


def test_amds_driver_tells_whether_a_frozen_worker_has_a_kernel_running(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "AMD_PROCESSES", tmp_path)
    for name, waves in {"7/stats_1": 0, "8/stats_1": 0, "8/stats_2": 3}.items():
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "cu_occupancy").write_text(f"{waves}\n")
    assert [gpus.has_waves(pid) for pid in (7, 8, 9)] == [False, True, False]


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
def test_a_gpus_name_gives_its_platform(name, platform):
    assert gpu(name).platform == platform

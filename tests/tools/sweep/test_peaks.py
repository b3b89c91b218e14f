import json
from dataclasses import replace

import pytest
import yaml

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Timing
from hpcbench.core.paths import Workspace
from hpcbench.core.peaks import Peaks, read_peaks
from hpcbench.judge.backends.gpu.profiling import peaks as measuring
from hpcbench.judge.protocol.roofline import roofline_share
from hpcbench.kernels.manifest import Kernel, Manifest
from hpcbench.kernels.work import Work, main_dtype
from hpcbench.launch.plan.proposal import LaunchRequest, propose
from hpcbench.launch.plan.reconcile import _run_differences
from tests.support import ROOT

SHIPPED = read_peaks(Workspace(ROOT, ROOT))
PEAKS = Peaks(gb_per_s=1000, tflops={"float32": 10, "float8": 100}, source="a stand-in")


def kernel(**keys):
    args = {
        "scale": {"dtype": "float32", "shape": ["N // 8"]},
        "x": {"dtype": "float8_e4m3fn", "shape": ["N"]},
        "y": {"dtype": "bfloat16", "shape": ["2 * N"], "intent": "out"},
    }
    return Kernel(ROOT, Manifest(level=1, summary="", sizes={"M": {"N": 64}}, args=args, **keys))


def timing(index, size, ns):
    return Timing(input=index, round=0, sizes={"N": size}, baseline_ns=1, candidate_ns=ns, candidate_first=True)


@pytest.mark.parametrize(
    ("platform", "units", "ghz", "half"),
    [("mi350x", 256, 2.2, 4096), ("mi355x", 256, 2.4, 4096), ("mi300x", 304, 2.1, 2048)],
)
def test_the_shipped_rates_agree_with_the_clock(platform, units, ghz, half):
    rates = SHIPPED[platform].tflops
    for dtype, each in (("float32", 256), ("float16", half), ("bfloat16", half), ("float8", 2 * half)):
        assert rates[dtype] == pytest.approx(units * ghz * each / 1e3, abs=0.06)


def test_the_least_time_is_that_of_the_tighter_limit():
    assert Work(1e9, 1e6, "float32").least_ns(PEAKS) == pytest.approx(100_000)
    assert Work(1e6, 1e9, "float32").least_ns(PEAKS) == pytest.approx(1_000_000)
    assert Work(1e9, 1e6, "float8_e5m2fnuz").least_ns(PEAKS) == pytest.approx(10_000)
    assert Work(1e6, 1e6, "int32").least_ns(PEAKS) == pytest.approx(1000)
    assert Work(2e7, 1e6, "int32").least_ns(PEAKS) is None
    assert main_dtype(kernel()) == "float8_e4m3fn"


def test_each_input_has_its_own_sizes_and_median():
    timings = [timing(0, 10**6, ns) for ns in (2000, 2000, 9000)] + [timing(1, 4 * 10**6, 32_000)]
    assert roofline_share(kernel(flops="N", bytes="N"), timings, PEAKS) == pytest.approx((1 / 2 * 1 / 8) ** 0.5)
    assert roofline_share(kernel(flops="N", bytes="N"), timings, None) is None
    assert roofline_share(kernel(bytes="N"), timings, PEAKS) is None
    assert roofline_share(kernel(flops="N", bytes="N / (N - 1000000)"), timings, PEAKS) is None


def test_a_grade_has_its_own_platforms_share_or_none(gpu):
    command = (
        "grade",
        "twice",
        gpu.lab.root / "benchmarks/machine_learning/twice/reference_torch.py",
        "--device",
        "gpu",
    )
    assert "roofline   40.0%" in gpu.command(*command).out
    for name, share in (("AMD Instinct MI350X", pytest.approx(0.8)), ("NVIDIA H100 PCIe", None)):
        gpu.gpu = replace(gpu.gpu, name=name)
        assert json.loads(gpu.command(*command, "--json").out)["roofline"] == share


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: {gb_per_s: 0, tflops: {float32: 1}, source: s}", "peaks.yaml:1: a.gb_per_s: should be greater than 0"),
        ("a: {gb_per_s: inf, tflops: {float32: 1}, source: s}", "a.gb_per_s"),
        ("a: {gb_per_s: 1, tflops: {float23: 1}, source: s}", 'Did you mean "float32"?'),
        ("a: {gb_per_s: 1, tflops: {float32: -1}, source: s}", "a.tflops.float32"),
        ("a: {gb_per_s: 1, tflops: {float32: 1}}", "a.source: this key is required"),
        ("a/b: {gb_per_s: 1, tflops: {float32: 1}, source: s}", "cannot be a name"),
    ],
)
def test_a_bad_entry_is_refused(tmp_path, text, message):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs/peaks.yaml").write_text(text)
    with pytest.raises(UserError) as error:
        read_peaks(Workspace(tmp_path, tmp_path))
    assert message in str(error.value)


@pytest.mark.full
def test_the_command_shows_every_platform(lab):
    assert list(lab.json("peaks")) == ["mi350x", "mi355x", "mi300x", "h100", "h200"]


def test_a_plan_on_gpus_freezes_the_peaks_and_notices_a_change(gpu):
    def plan(device):
        gpu.lab.experiment(models=["scripted"], languages=["python"], devices=[device])
        return propose(gpu.lab.workspace, LaunchRequest("x", "local", kernels=("twice",))).plan

    before = plan("gpu")
    assert before.peaks["h100"].gb_per_s == 2
    assert plan("cpu").peaks == {}
    gpu.lab.write("envs/peaks.yaml", gpu.lab.workspace.peaks.read_text().replace("gb_per_s: 2", "gb_per_s: 3"))
    assert list(_run_differences(before, plan("gpu"), set())) == ["the peaks of h100 changed"]


@pytest.mark.full
def test_every_product_runs_and_is_counted_right(monkeypatch):
    """On the CPU, with a stand-in time of a microsecond for each call."""
    pytest.importorskip("torch")
    monkeypatch.setattr(measuring, "_time", lambda torch, call: (call(), 1e-6)[1])
    reached = measuring.measure_peaks("a stand-in", "cpu", order=128, copied=10**6)
    assert reached.left_out == {}
    assert reached.peaks.gb_per_s == 2000
    with pytest.raises(UserError, match="torch cannot use the stand-in"):
        measuring.measure_peaks("stand-in", "cuda:99")
    assert reached.peaks.tflops == dict.fromkeys(SHIPPED["h100"].tflops, 4.194)


@pytest.mark.gpu
def test_this_gpu_reaches_most_of_its_specified_peaks(lab):
    ((platform, entry),) = yaml.safe_load(lab.command("peaks", "--measure").stdout).items()
    measured, specified = Peaks(**entry), SHIPPED[platform]
    assert 0.5 < measured.gb_per_s / specified.gb_per_s <= 1
    for dtype in ("float32", "bfloat16"):
        assert 0.3 < measured.tflops[dtype] / specified.tflops[dtype] <= 1

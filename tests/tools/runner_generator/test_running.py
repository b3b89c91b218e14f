"""Runners at work: under `runner verify`, and by themselves."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from hpcbench.cli.main import main
from hpcbench.tools.runner_generator import verify
from hpcbench.tools.runner_generator.new import new_runner
from hpcbench.tools.runner_generator.request import RunnerRequest
from tests.tools.runner_generator.samples import SAMPLES

BY_HAND = """
import os, sys
assert sys.argv[1] in ("--correctness", "--profile", "--benchmark", "--full-benchmark")
import kernel
print("GEAK_SHAPES_USED=[0]")
print("GEAK_RESULT_LATENCY_MS=" + os.environ["GEAK_BENCHMARK_ITERATIONS"])
"""
# With no GPU, its synchronisation is a stand-in and its time is its count of iterations.
HOST_BENCH = r"""
#include <stdio.h>
#include <stdlib.h>
static void hipDeviceSynchronize(void) {}
int main(int argc, char **argv) {
    int n = argc > 1 ? atoi(argv[1]) : 10, reps = atoi(argv[2]);
    hipDeviceSynchronize();
    printf("took %f us\nchecksum = %f\n", 1.0 * reps, n * 0.5);
}
"""


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(verify, "find_gpus", lambda: ())


def by_hand(folder, runner=BY_HAND):
    (folder / "kernel.py").write_text("")
    (folder / "check.py").write_text(runner)
    return folder


def outcomes(report):
    return {each.check: each.outcome for each in report.findings if each.outcome not in ("passed", "warning")}


def run(folder, *words, **variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "RUNNER_ARCH": "sm_90"} | variables
    command = [folder / "run.sh", *words]
    return subprocess.run(command, cwd="/", env=environment, capture_output=True, text=True, timeout=250)


def test_with_no_gpu_it_says_what_was_not_checked(tmp_path, capsys, no_gpu):
    SAMPLES["bare"].write_runner(tmp_path)
    with pytest.raises(SystemExit, match="1"):
        main(["runner", "verify", str(tmp_path), "--json"])
    report = json.loads(capsys.readouterr().out)
    unchecked = {each["check"]: each["detail"] for each in report["findings"] if each["outcome"] != "passed"}
    assert not report["verified"]
    assert unchecked == dict.fromkeys(verify.STEPS, "There is no GPU here.")


def test_a_sound_runner_is_verified_in_a_copy(tmp_path, no_gpu, monkeypatch):
    monkeypatch.setenv("RUNNER_ARCH", "gfx950")
    runner = BY_HAND + "assert os.environ['RUNNER_ARCH'] == 'gfx950'"
    report = verify.verify_runner(by_hand(tmp_path, runner), iterations=7, anyway=True)
    assert report.verified
    assert next(each.detail for each in report.findings if each.check == "--benchmark") == "cases: 1, 7 ms"
    assert (tmp_path / "kernel.py").read_text() == ""


@pytest.mark.parametrize(
    ("old", "new", "check", "cause"),
    [
        ("import kernel", "", "reads the kernel", "passes with kernel.py broken"),
        ("import kernel", "while open('kernel.py').read(): __import__('time').sleep(1)", "reads the kernel", "within"),
        ('os.environ["GEAK_BENCHMARK_ITERATIONS"]', '"0.0"', "--benchmark", "above 0"),
        ("import kernel", "while sys.argv[1] == '--profile': __import__('time').sleep(1)", "--profile", "within"),
    ],
)
def test_an_unsound_runner_is_not_verified(tmp_path, no_gpu, old, new, check, cause):
    report = verify.verify_runner(by_hand(tmp_path, BY_HAND.replace(old, new)), timeout_s=4, anyway=True)
    (failed,) = (each for each in report.findings if each.outcome == "failed")
    assert (report.verified, failed.check) == (False, check)
    assert cause in failed.detail


@pytest.mark.full
def test_a_bench_is_built_compared_and_timed(tmp_path):
    (folder := tmp_path / "my étude").mkdir()
    (folder / "Makefile").write_text("bench: k.cpp\n\tgcc -x c k.cpp -o bench\n")
    (folder / "k.cpp").write_text(HOST_BENCH)
    new_runner(RunnerRequest(kernel=folder / "k.cpp", shapes=(f"n={list(range(1, 31))}",)))
    assert run(folder, "--correctness").stdout.endswith(f"GEAK_SHAPES_USED={list(range(30))}\n")
    assert run(folder, "--profile").stdout.endswith("GEAK_SHAPES_USED=[0, 7, 14, 22, 29]\n")
    assert run(folder, "--benchmark").stdout.endswith("MS=0.200000\n")
    assert run(folder, "--benchmark", GEAK_BENCHMARK_ITERATIONS="30").stdout.endswith("MS=0.030000\n")
    both = run(folder, "--full-benchmark", "--iterations", "4", GEAK_BENCHMARK_ITERATIONS="30")
    assert both.stdout.endswith("MS=0.004000\n")
    assert run(folder, "--benchmark", "--iterations", "0").returncode == 2
    assert len(list((folder / "runner_build").iterdir())) == 1
    (folder / "k.cpp").write_text(HOST_BENCH.replace("0.5", "0.501"))
    wrong = run(folder, "--correctness")
    assert (wrong.returncode, wrong.stdout) == (1, "")
    assert "n=1: The result is wrong" in wrong.stderr


@pytest.mark.full
def test_a_product_of_an_earlier_build_never_stands_in_for_the_kernel(tmp_path):
    (tmp_path / "Makefile").write_text("bench: k.s\n\tgcc k.s -o bench\nk.s: k.cpp\n\tgcc -S -x c k.cpp\n")
    (tmp_path / "k.cpp").write_text(HOST_BENCH)
    subprocess.run(["make", "k.s"], cwd=tmp_path, check=True)
    new_runner(RunnerRequest(kernel=tmp_path / "k.cpp"))
    (tmp_path / "k.cpp").write_text(HOST_BENCH.replace("0.5", "0.7"))
    assert "The result is wrong" in run(tmp_path, "--correctness").stderr


@pytest.mark.full
def test_make_and_nvcc_build_portable_hip_in_the_sandbox(tmp_path, monkeypatch):
    """The GPU is a stand-in, so only Setup can pass."""
    monkeypatch.setattr(verify, "find_gpus", lambda: (verify.Gpu("nvidia", "none", "", "", "sm_90", 0, "/usr/lib/x"),))
    monkeypatch.setattr(verify, "hold_gpu", lambda _, hold=verify.hold_gpu: hold(verify.NO_GPU))
    SAMPLES["make"].write_runner(tmp_path)
    (tmp_path / "run.sh").write_text((tmp_path / "run.sh").read_text().replace("exec ", "RUNNER_ARCH=sm_90 exec "))
    report = verify.verify_runner(tmp_path)
    assert "setup" not in outcomes(report)
    assert outcomes(report)["--correctness"] == "failed"


@pytest.mark.full
def test_a_bare_kernel_compiles_and_its_errors_fail_the_build(tmp_path):
    SAMPLES["bare"].write_runner(tmp_path)
    assert run(tmp_path, "--build").returncode == 0
    (tmp_path / "saxpy.hip").write_text(verify.BROKEN)
    broken = run(tmp_path, "--build")
    assert broken.returncode == 1
    assert "not a kernel" in broken.stderr


@pytest.mark.full
def test_interpreted_triton_is_compared_with_its_original(tmp_path):
    SAMPLES["triton"].write_runner(tmp_path, shapes=("M=2,N=2048",))
    assert run(tmp_path, "--correctness", TRITON_INTERPRET="1").returncode == 0
    SAMPLES["triton"].spoil(tmp_path)  # zeros, which are within 0.002 of every right value
    assert "result 0 is wrong" in run(tmp_path, "--correctness", TRITON_INTERPRET="1").stderr


@pytest.mark.full
@pytest.mark.parametrize(
    ("body", "cause"), [("return x * 2", ""), ("return x * 3", "out is wrong"), ("pass", "an empty kernel would pass")]
)
def test_a_named_reference_decides(tmp_path, monkeypatch, body, cause):
    import torch

    from hpcbench.tools.runner_generator.runner_files import RunnerError, calling

    (tmp_path / "ref.py").write_text(f"def double(x):\n    {body}\n")
    monkeypatch.setattr(calling, "ORIGINAL", tmp_path)
    monkeypatch.setattr(calling, "device", lambda: "cpu")
    task = {"reference": ["ref.py", "double"], "outputs": ["out"], "scratch": [], "tolerance": None}
    array = {"dtype": "bfloat16", "shape": [50], "range": [-1, 1]}
    case = {"arguments": {"x": array, "out": array}}
    x = calling.make_arguments(case)["x"]
    try:
        (expected,) = calling.expectations(task, tmp_path, [case])
        calling.compare({"x": x, "out": torch.add(x, x)}, expected, task)
    except RunnerError as failure:
        assert cause and cause in str(failure)
    else:
        assert not cause
        calling.compare({"x": x, "out": x + x, "result 0": x + x}, expected, task)


@pytest.mark.gpu
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_new_runner_passes_on_a_gpu_until_its_kernel_is_wrong(tmp_path, name):
    SAMPLES[name].write_runner(tmp_path)
    assert outcomes(verify.verify_runner(tmp_path)) == {}
    SAMPLES[name].spoil(tmp_path)
    (failed,) = (each for each in verify.verify_runner(tmp_path).findings if each.outcome == "failed")
    assert failed.check == "--correctness"
    assert "is wrong" in failed.detail

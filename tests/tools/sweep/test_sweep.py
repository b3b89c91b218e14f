import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from hpcbench.core.terms import Preset
from hpcbench.judge.host.gpus import find_gpus
from hpcbench.tools.sweep.measure import label_fits
from hpcbench.tools.sweep.results import figure
from hpcbench.tools.sweep.results.rows import newest, read_rows
from tests.support import ROOT


@pytest.fixture(autouse=True)
def _small_figures(monkeypatch):
    monkeypatch.setattr(figure, "DPI", 40)


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(figure, "write_figures", lambda *_: [])


def rows(gpu, platform="h100"):
    return read_rows(gpu.lab.workspace.results(platform))


def files(gpu):
    root = gpu.lab.root / "results/h100"
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_sweep_writes_its_files_and_the_csv_alone_remakes_them(gpu):
    printed = gpu.sweep("--frameworks", "cutile,triton", "--frameworks", "torch triton")
    made, name = files(gpu), "twice_default_torch-triton-cutile"
    assert set(made) == {
        f"csv/{name}.csv",
        f"logs/{name}.jsonl",
        "summary.md",
        *(f"figures/roofline.{s}" for s in ("png", "pdf")),
    }
    assert [(row.sizes, row.framework, row.candidate_ns, row.roofline) for row in newest(rows(gpu))] == [
        (f"N={size}", framework, each and each * size, share)
        for size in (1000, 4000)
        for framework, each, share in (("torch", 20, 0.2), ("triton", 10, 0.4), ("cutile", None, None))
    ]
    assert "| default | triton | 1 of 1 | 2 of 2 | 2.00x | 40.0% |" in made["summary.md"].decode()
    assert "cuda-tile is not installed" in printed.out
    assert "Warning" not in printed.err
    shutil.rmtree(gpu.lab.root / "results/h100/figures")
    (gpu.lab.root / "results/h100/summary.md").unlink()
    gpu.lab.workspace.peaks.unlink()
    gpu.command("sweep", "--platform", "h100", "--summarize")
    assert files(gpu) == made


def test_no_sweep_overwrites_another(gpu, undrawn):
    gpu.sweep("--frameworks", "triton")
    first = files(gpu)
    gpu.sweep("--frameworks", "triton", "--size", "N=1000,16")
    gpu.sweep("--frameworks", "triton", "--mode", "autotune", "--presets", "s")
    for name in ("csv/twice_default_triton.csv", "logs/twice_default_triton.jsonl"):
        assert files(gpu)[name].startswith(first[name])
    assert len(rows(gpu)) == 5
    assert [(row.sizes, row.mode, row.candidate_ns) for row in newest(rows(gpu))] == [
        ("N=16", "default", 160),
        ("N=64", "autotune", 320),
        ("N=1000", "default", 10_000),
        ("N=4000", "default", 40_000),
    ]


@pytest.mark.full
def test_the_stamp_picks_the_row_but_an_absent_framework_hides_no_time(gpu, undrawn):
    gpu.sweep("--frameworks", "triton", "--presets", "S")
    (row,) = rows(gpu)
    later = row.model_copy(update={"stamp": "29990101-000000"})
    absent = row.model_copy(update={"stamp": "30000101-000000", "status": type(row.status).UNSUPPORTED})
    assert newest([absent, later, row]) == [later]


def test_a_dtype_changes_the_arguments_the_bytes_and_the_peak(gpu, undrawn):
    gpu.write("implementations/cuda.cu", "")
    gpu.sweep("--frameworks", "triton cuda", "--presets", "L", "--dtypes", "float16 float32")
    half = gpu.orders[0].kernel
    assert ({arg.dtype for arg in half.manifest.args.values()}, half.sizes(Preset.M)) == ({"float16"}, {"N": 1000})
    assert [(row.dtype, row.framework, row.status, row.bytes, row.peak_tflops) for row in rows(gpu)] == [
        ("float16", "triton", "ok", 4000, 4),
        ("float16", "cuda", "unsupported", 4000, 4),
        ("float32", "triton", "ok", 8000, 1),
        ("float32", "cuda", "ok", 8000, 1),
    ]


def test_a_failure_is_kept_with_its_reason_as_text_and_torch_is_still_timed(gpu, undrawn):
    gpu.write("implementations/triton.py", "broken")
    printed = gpu.sweep("--frameworks", "torch triton hip", "--presets", "L", "--json", code=1)
    assert [
        (row["framework"], row["status"], row["candidate_ns"], row["detail"]) for row in json.loads(printed.out)
    ] == [
        ("torch", "ok", 20_000, ""),
        ("triton", "wrong", None, '=1+1, "y[0]" is | off'),
        ("hip", "unsupported", None, "the kernel has no implementations/hip.hip"),
    ]
    assert rows(gpu)[0].detail.startswith("=1+1")
    assert b"\"'=1+1" in files(gpu)["csv/twice_default_torch-triton-hip.csv"]
    assert rb"is \| off" in files(gpu)["summary.md"]


@pytest.mark.full
def test_a_source_with_no_switch_is_not_passed_off_as_autotuned(gpu, undrawn):
    gpu.write("implementations/triton.py", "# AUTOTUNE = False")
    assert "cannot be autotuned" in gpu.sweep("--frameworks", "triton", "--mode", "autotune", code=1).out
    assert gpu.orders == []


def test_a_wrong_label_warns_and_never_brings_its_own_peaks(gpu, undrawn):
    assert 'label "mi350x" is not in' in gpu.sweep("--presets", "S", platform="mi350x").err
    assert {row.peak_gb_per_s for row in rows(gpu, "mi350x")} == {2}
    fits = [label_fits(label, gpu.gpu) for label in ("H100", "h100-80gb", "h10", "h200", "h100-pcie")]
    assert fits == [True, True, False, False, False]


@pytest.mark.full
def test_platforms_never_mix(gpu, undrawn):
    gpu.sweep("--presets", "S")
    gpu.gpu = replace(gpu.gpu, name="NVIDIA H200")
    assert "Use another --platform" in gpu.sweep(code=2).err
    gpu.sweep("--presets", "S", platform="h200")
    assert {row.roofline for row in rows(gpu, "h200")} == {None}
    (theirs,), stray = gpu.lab.workspace.results("h200").csvs(), gpu.lab.workspace.results("h100").csv("z")
    for text, message in (
        (theirs.read_text(), 'of platform "h200"'),
        (theirs.read_text().replace("h200,", "h100,"), "its own label"),
    ):
        stray.write_text(text)
        assert message in gpu.command("sweep", "--platform", "h100", "--summarize", code=2).err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("platform,", "gpu,", ":1: these are not a sweep's columns"),
        (",640,", ",-640,", ":2: candidate_ns: should be greater than 0"),
        (",640,", ",,", "both times"),
        (",640,", ",", "19 cells under 20 columns"),
    ],
)
@pytest.mark.full
def test_a_damaged_csv_is_refused(gpu, undrawn, old, new, message):
    gpu.sweep("--frameworks", "triton", "--presets", "S")
    (file,) = gpu.lab.workspace.results("h100").csvs()
    file.write_text(file.read_text().replace(old, new))
    assert message in gpu.command("sweep", "--platform", "h100", "--summarize", code=2).err


def test_bad_options_are_refused_before_anything_is_written(gpu):
    for label in ("", "..", ".", "a/b", "/tmp/x", "a b", "x" * 81, "h100\n"):
        assert "--platform" in gpu.sweep(platform=label, code=2).err
    for arguments, message in (
        (["--frameworks", "tritn"], 'Did you mean "triton"?'),
        (["--size", "K=8"], 'no size symbol "K"'),
        (["--size", "N=12"], "multiples of 8"),
        (["--size", "N"], "N=1024,2048"),
        (["--size", "N=big"], "not a whole number"),
        (["--dtypes", "int8"], "no dtype"),
        (["--presets", "XXL"], 'no preset "XXL"'),
        (["--summarize"], "--platform alone"),
    ):
        assert message in gpu.sweep(*arguments, code=2).err
    assert "--platform" in gpu.command("sweep", code=2).err
    assert "has no rows" in gpu.command("sweep", "--platform", "h100", "--summarize", code=2).err
    assert not (gpu.lab.root / "results").exists()


@pytest.mark.parametrize("command", [("sweep", "--platform", "h100"), ("peaks", "--measure")])
@pytest.mark.full
def test_with_no_gpu_nothing_is_timed(lab, command):
    lab.env |= {f"{runtime}_VISIBLE_DEVICES": "" for runtime in ("CUDA", "ROCR", "HIP")} if find_gpus() else {}
    assert "no GPU, so nothing was" in lab.command(*command, code=2).stderr
    assert not (lab.root / "results").exists()


@pytest.mark.full
def test_git_tracks_only_the_csv_folder(tmp_path):
    shutil.copy(ROOT / ".gitignore", tmp_path)
    for name in ("csv/a.csv", "logs/a.jsonl", "summary.md", "figures/roofline.png", "probes/a.json"):
        (tmp_path / "results/h100" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "results/h100" / name).touch()
    listed = subprocess.check_output(
        "git init -q && git ls-files -o --exclude-standard results", shell=True, cwd=tmp_path
    )
    assert listed.split() == [b"results/h100/csv/a.csv"]

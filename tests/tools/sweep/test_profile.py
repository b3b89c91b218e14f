"""The profilers' files are written here in their formats, with made-up figures."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from hpcbench.core.grade import Grading, Source
from hpcbench.core.paths import PACKAGE
from hpcbench.core.terms import Device, Framework, Kind, Preset, SweepMode
from hpcbench.judge.backends.gpu.profiling import profile
from hpcbench.judge.backends.gpu.profiling.launches import is_copy_or_fill, mismatch, stem, table
from hpcbench.judge.backends.gpu.profiling.profile import NoProfileError, ProfiledCall
from hpcbench.judge.backends.gpu.profiling.profilers import NCU_METRICS, Ncu, Rocprof
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory, stack_for
from hpcbench.judge.host.gpus import AMD, NO_GPU, Gpu
from hpcbench.judge.host.interpreters import Interpreter
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.judge.local import local_judge
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.kernels.loading import load_kernel
from hpcbench.tools.sweep.frameworks import implementation
from hpcbench.tools.sweep.grid import SweepGrid, plan_cases
from tests.judge.support import need_language
from tests.tools.sweep.conftest import MANIFEST

MI300 = Gpu(AMD, "AMD Instinct MI300X", "0", "", "gfx942", 2**30, "/opt/rocm/lib/libamdhip64.so.7")
MI350 = replace(MI300, architecture="gfx950")


def ncu_file(*names, time="132,000"):
    units = ["ns", "byte/s", "%", "%", "%", "register/thread", "byte/block"]
    rows = [["ID", "Kernel Name", *NCU_METRICS], ["", "", *units]]
    rows += [
        [str(index), name, time, "2.9e12", "88.2", "31", "47.6", "64", "1,024"] for index, name in enumerate(names)
    ]
    return "==PROF== Connected to process 1\n" + "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def rocprof_file(counters, *names):
    lines = ["Dispatch_Id,Kernel_Name,LDS_Block_Size,VGPR_Count,Accum_VGPR_Count,Counter_Name,Counter_Value"]
    lines[0] += ",Start_Timestamp,End_Timestamp"
    for index, name in reversed(list(enumerate(names, 8))):
        lines += [f'{index},"{name}",512,40,8,{counter},{value},1000,11240' for counter, value in counters.items()]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("name", "bare"),
    [
        ("softmax_row", "softmax_row"),
        ("softmax_row.kd", "softmax_row"),
        ("scale(float*, long) [clone .kd]", "scale"),
        ("void at::native::(anonymous namespace)::reduce<4, F<(char)1, void (int)> >(int, A<char*, 2>)", "reduce"),
        ("std::enable_if<!(false), void>::type internal::gemvx::kernel<int, float>(Params)", "kernel"),
        ("void <unnamed>::rows<8>(float *)", "rows"),
    ],
)
def test_every_tools_spelling_gives_one_stem(name, bare):
    assert stem(name) == bare


def test_a_capture_must_have_the_probed_names_and_counts():
    assert mismatch(["void a<1>(int)", "b", "_ZN7cutlass7Kernel2I1aEEvT_"], ["Kernel2", "b", "a"]) is None
    assert (
        mismatch(["a"], ["a", "a"]) == "The probe saw 1 launch(es) (1 x a), and the capture has 2 launch(es) (2 x a)."
    )
    for captured in (["a"], ["a", "a"], ["a", "bb"], []):
        assert mismatch(["a", "b"], captured)
    names = (
        "Memcpy DtoD (Device -> Device)",
        "Memset (Device)",
        "__amd_rocclr_copyBuffer",
        "copy_rows",
        "Memcpy_tiles",
    )
    assert list(map(is_copy_or_fill, names)) == [True, True, True, False, False]


def test_ncus_file_becomes_a_table():
    assert [line.split() for line in table(Ncu().read([ncu_file("row\x1b")])).splitlines()][1:] == [
        ["132.0", "2900", "88%", "31%", "48%", "64", "1024", "row?"]
    ]
    for text in (ncu_file("a").replace('"ns"', '"ms"'), ncu_file("a", time="n/a"), ncu_file("a", time="nan"), ""):
        with pytest.raises(ValueError):
            Ncu().read([text])


def test_ncu_never_sets_the_clocks(tmp_path):
    (command,) = Ncu().passes(tmp_path, [], 1)
    assert "--clock-control none" in shlex.join(command)


def test_rocprofs_passes_are_joined_after_the_marker():
    names = ("row.kd", "at::cuda::(anonymous namespace)::spin_kernel(long)", "__amd_rocclr_fillBufferAligned", "row.kd")
    reads = rocprof_file({"FETCH_SIZE": 30_000, "OccupancyPercent": 50}, *names)
    writes = {"WRITE_SIZE": 10_000, "VALUBusy": 20, "MfmaUtil": 35}
    lines = table(Rocprof(MI300).read([reads, rocprof_file(writes, *names)])).splitlines()
    assert [line.split() for line in lines[1:]] == [["10.2", "4000", "-", "35%", "50%", "48", "512", "row"]]
    for other, message in ((names[:3], "different launches"), (names[:1], "does not reach")):
        with pytest.raises(ValueError, match=message):
            Rocprof(MI300).read([reads, rocprof_file(writes, *other)])


def test_on_gfx950_each_read_counts_with_its_own_size(tmp_path):
    """FETCH_SIZE would take each of these reads of 128 bytes for 64."""
    counts = {"TCC_EA0_RDREQ_32B_sum": 3200, "TCC_EA0_RDREQ_64B_sum": 1600, "TCC_EA0_RDREQ_128B_sum": 238_400}
    counts |= {"WRITE_SIZE": 10_000, "OccupancyPercent": 50, "VALUBusy": 20, "MfmaUtil": 35, "FETCH_SIZE": 15_100}
    profiler = Rocprof(MI350)
    asked = [{word: counts[word] for word in command if word in counts} for command in profiler.passes(tmp_path, [], 1)]
    (launch,) = profiler.read([rocprof_file(counters, "spin_kernel", "row") for counters in asked])
    assert launch.gb_per_s == (3200 * 32 + 1600 * 64 + 238_400 * 128 + 10_000 * 1024) / 10_240


def test_rocprof_is_the_one_that_came_with_the_runtime(monkeypatch, tmp_path):
    system, wheel = tmp_path / "rocm", tmp_path / "_rocm_sdk_core"
    for root in (system, wheel):
        (root / "bin").mkdir(parents=True)
        (root / "bin/rocprofv3").touch(0o755)
    monkeypatch.setenv("ROCM_PATH", str(system))
    monkeypatch.setenv("PATH", str(system / "bin"))
    for folder, root in ((wheel, wheel), (tmp_path / "torch", system)):
        gpu = replace(MI350, library=str(folder / "lib/libamdhip64.so"))
        assert Rocprof(gpu).find() == (root / "bin/rocprofv3", root)


def test_under_rocprof_a_wheels_own_copy_of_the_profiler_is_not_loaded(tmp_path):
    """With the real loader, and libraries that are named and linked as ROCm's and PyTorch's are."""
    name, system, wheel = "librocprofiler-sdk.so", tmp_path / "rocm/lib", tmp_path / "torch/lib"
    for folder, soname in ((system, f"{name}.1"), (wheel, name)):
        folder.mkdir(parents=True)
        text = f'int puts(const char *); __attribute__((constructor)) static void say() {{ puts("{folder}"); }}'
        options = ["-shared", "-fPIC", f"-Wl,-soname,{soname}", "-o", folder / name]
        subprocess.run(["gcc", "-x", "c", "-", *options], input=text, text=True, check=True)
    torch = wheel / "libtorch.so"
    options = ["-shared", "-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN", wheel / name, "-o", torch]
    subprocess.run(["gcc", "-x", "c", "-", "-x", "none", *options], input=b"", check=True)

    def loaded(preload):
        variables = {"LD_PRELOAD": ":".join((*preload, str(system / name))), "LD_LIBRARY_PATH": str(system)}
        python = [sys.executable, "-S", "-c", f"import ctypes; ctypes.CDLL({str(torch)!r})"]
        return subprocess.check_output(python, env=variables, text=True).split()  # as rocprofv3 starts it

    gpu = replace(MI350, library=str(wheel / "libamdhip64.so"))
    command = Rocprof(gpu).passes(tmp_path / "rocm/bin/rocprofv3", [], 1)[0]
    assert len(loaded([])) == 2
    assert loaded(command[command.index("--preload") + 1 : command.index("--pmc")]) == [str(system)]


def test_a_link_or_a_pipe_in_the_captures_place_is_not_read(tmp_path):
    (tmp_path / "secret").write_text("x")
    (tmp_path / "link").symlink_to(tmp_path / "secret")
    os.mkfifo(tmp_path / "pipe")
    assert [profile._read(tmp_path / name) for name in ("secret", "link", "pipe", "none")] == ["x", "", "", ""]


@pytest.fixture
def profiled(gpu, monkeypatch, tmp_path):
    """The stand-in GPU, on which the probe sees `row`, and ncu whatever `gpu.captured` says."""
    gpu.captured = ncu_file("row")
    monkeypatch.setattr(Ncu, "find", lambda _: (tmp_path, tmp_path))
    monkeypatch.setattr(Toolkit, "interpreter", lambda *_: Interpreter([], tmp_path, ()))
    monkeypatch.setattr(ProfiledCall, "probe", lambda _: ("row",))
    monkeypatch.setattr(ProfiledCall, "_capture", lambda *_: gpu.captured)
    return gpu


ONE = ("--frameworks", "triton", "--presets", "S")


@pytest.mark.full
def test_a_sweeps_profile_needs_its_own_probe_and_names_the_command(profiled):
    error = profiled.sweep(*ONE, "--profile", code=2).err
    assert "has no launch probe of this triton source of twice (float32 N=64)" in error
    profiled.command(*shlex.split(error.partition("Make it with: hpcbench ")[2]))
    assert "132.0" in profiled.sweep(*ONE, "--profile").out
    results = profiled.lab.workspace.results("h100")
    assert "132.0" in results.profile("twice_default_triton").read_text()
    assert results.csvs() == []

    shutil.copytree(results.root, results.root.with_name("other"))
    profiled.sweep(*ONE, "--profile", platform="other", code=2)
    for change in (("--size", "N=8"), ("--dtypes", "float16"), ("--mode", "autotune")):
        profiled.sweep(*ONE, *change, "--profile", code=2)
    profiled.write("implementations/triton.py", "changed = True")
    assert "--probe" in profiled.sweep(*ONE, "--profile", code=2).err


@pytest.mark.full
def test_a_bad_capture_gives_its_reason_and_no_figures(profiled, monkeypatch):
    def text():
        return json.loads(profiled.sweep(*ONE, "--probe", "--profile", "--json", code=1).out)[0]["text"]

    profiled.captured = ncu_file("row", "other")
    assert text().startswith("ncu's capture is not valid. The probe saw 1 launch(es)")
    assert "132" not in text()
    profiled.captured = "==ERROR== ERR_NVGPUCTRPERM - no permission"
    assert "ERR_NVGPUCTRPERM" in text()
    monkeypatch.setattr(Ncu, "find", lambda _: None)
    assert text() == "ncu is not installed on the judge's machine."


@pytest.mark.full
def test_the_source_runs_in_the_sandbox_on_inputs_from_the_cpu(tmp_path):
    """Main memory stands in for the GPU's, so the probe sees no launch."""
    pytest.importorskip("torch")
    (folder := tmp_path / "twice").mkdir()
    (folder / "manifest.yaml").write_text(
        MANIFEST.replace("float32, shape: [N]}", "bfloat16, shape: [N], range: [2, 3]}")
    )
    (folder / "reference.py").write_text("def twice(x, y):\n    y[:] = 2 * x\n")
    kernel = load_kernel(folder)
    honest = "def twice(x, y):\n    assert x.shape == (64,) and 2 <= x.min() < x.max() <= 3\n    y.copy_(2 * x)\n"
    with local_judge([kernel], Grading()) as judge:
        context = replace(judge.context, lane=replace(judge.lane, gpu=NO_GPU))
        for text, message in ((honest, "saw no launch"), (f"open({str(kernel.reference_py)!r})", "exit code 1.*Error")):
            order = GradeOrder(
                kernel, Source(language="python", source=text), context.grading, Kind.SCORE, on=Device.GPU
            )
            with (
                profile.profiled_call(
                    order, {"N": 64}, context, WorkerFactory(context.toolkit, NO_GPU), text.encode()
                ) as each,
                pytest.raises(NoProfileError, match=message),
            ):
                each.probe()


@pytest.mark.full
def test_a_flydsl_source_is_profiled_with_the_settings_of_its_grade():
    need_language("flydsl")
    kernel = load_kernel(PACKAGE / "benchmarks/machine_learning/softmax")
    with local_judge([kernel], Grading()) as judge:
        context = replace(judge.context, lane=replace(judge.lane, gpu=NO_GPU))
        order = GradeOrder(kernel, Source(language="flydsl", source=""), context.grading, Kind.SCORE, on=Device.GPU)
        workers = WorkerFactory(context.toolkit, NO_GPU)
        with profile.profiled_call(order, {"M": 2, "N": 8}, context, workers, b"") as call, call._policy() as policy:
            of_grade = workers.policy(stack_for(order.source), context, policy.folder)
    assert policy.environment["FLYDSL_GPU_ARCH"] == NO_GPU.architecture
    assert policy.environment == of_grade.environment and set(policy.readable) >= set(of_grade.readable)


@pytest.mark.gpu
def test_a_triton_source_is_profiled_on_this_gpu(lab):
    source = lab.workspace.benchmarks[0] / "machine_learning/softmax/implementations/triton.py"
    detail = lab.json("profile", "softmax", source, "--language", "triton", "--preset", "L")["detail"]
    assert "Its launches are those of the probe" in detail, detail
    assert detail.count("softmax_row") == 1


@pytest.mark.full
def test_a_grade_stands_without_its_profile(tmp_path):
    """Through the real back end, with main memory in the GPU's place."""
    pytest.importorskip("torch")
    kernel = load_kernel(PACKAGE / "benchmarks/machine_learning/softmax")
    (case,) = plan_cases([kernel], SweepGrid([Preset.S], {"M": [24]}, ["float16"]))
    with local_judge([kernel], Grading(), Device.GPU) as judge:
        source = implementation(case, Framework.TORCH, SweepMode.DEFAULT)
        on_host = replace(judge, lane=replace(judge.lane, gpu=NO_GPU))
        grade = on_host.grade(case.kernel, source, Kind.SCORE, profile=True)
    assert (grade.status, grade.detail.splitlines()[-1]) == ("ok", "No profile. There is no GPU here.")

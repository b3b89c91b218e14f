"""Compiler setups, through real runs. Pluto and PPCG are not packaged, so scripts stand in for those two."""

import os
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from types import SimpleNamespace

import psutil
import pytest
import yaml

import hpcbench
from hpcbench.contrib.polyhedral.scop import prepared, with_axes
from hpcbench.core.errors import UserError
from hpcbench.core.terms import Baseline, Device, Language, Status, Stop
from hpcbench.judge.protocol.baseline import baseline_source
from hpcbench.judge.statement.signatures import signature
from hpcbench.kernels.compiled import under_torch_compile
from hpcbench.kernels.loading import load_kernel
from hpcbench.launch.control.freeze import new_folder
from hpcbench.launch.plan.proposal import LaunchRequest, propose
from hpcbench.optimizers.compilers.base import Package, Program
from hpcbench.optimizers.compilers.running import translate
from hpcbench.optimizers.registry import compilers
from hpcbench.optimizers.task.budget import EpisodeStoppedError
from hpcbench.optimizers.task.task import Crashed
from hpcbench.runtime.frozen import frozen_python
from tests.processes import alive
from tests.support import ROOT, need, wait_for

BENCHMARKS = ROOT / "hpcbench/benchmarks"
# It copies its input, and knows one kernel, refuses another, and gets the third wrong.
STAND_IN = """#!/bin/sh
[ "$1" = --version ] && echo "PLUTO version: a stand-in" && exit {version_code}
grep -q times3 kernel.c && echo "not affine" >&2 && exit 1
{{ echo "/* ppcg generated */"; sed 's/5 \\*/4 */' kernel.c; }} > result
"""
FIND_CONTRIB = """import importlib.metadata
importlib.metadata.entry_points = lambda group: []
from hpcbench.core.paths import PACKAGE
from hpcbench.optimizers.registry import compilers
print(PACKAGE)
print(*(name for name, compiler in compilers().items() if name != "dace" and compiler.needs))
"""
COUNT_GRAPHS = """import functools, random, torch
graphs = []
def backend(graph, inputs):
    graphs.append(graph)
    assert "sin" not in graph.code, "no kernel for this"
    return graph
torch.compile = functools.partial(torch.compile, backend=backend)
from scaled import scaled
from exact import exact
from refused import refused
for n in range(2, 12):  # more shapes than torch compiles for by default
    for _ in range(4):
        scaled(a := random.random(), x := torch.rand(n), y := torch.empty(n))
        assert torch.allclose(y, a * x) and len(graphs) in (n - 1, n), len(graphs)
assert len(graphs) == 11, len(graphs)
for function in (exact, refused):
    try:
        for _ in range(4):
            function(random.random(), x, y)
    except SystemExit as refusal:
        print(refusal)
"""


def kernel(name):
    return load_kernel(next(BENCHMARKS.glob(f"*/{name}")))


def need_packages(*names):
    """Without importing them here."""
    if missing := [name for name in names if not find_spec(name)]:
        pytest.skip(f"{missing[0]} is not installed")


def outcomes(lab):
    return {(row.optimizer, row.kernel): (row.outcome, row.detail) for row in lab.answers().itertuples()}


def task_of(seconds=20, **more):
    return SimpleNamespace(budget=SimpleNamespace(seconds_left=seconds), **more)


@pytest.mark.parametrize("experiment", yaml.safe_load((ROOT / "experiments/setups.yaml").read_text()))
def test_every_shipped_experiment_plans(experiment, tmp_path):
    given = {"model_id": "m", "base_url": "http://localhost:8000/v1"} if experiment == "endpoint" else {}
    plan = hpcbench.plan(experiment, system="mi350", workspace=tmp_path, **given)
    assert plan["setups"] and plan["pairs"]


def test_a_compiler_gets_the_listed_languages_and_devices_that_it_has(lab):
    lab.experiment(compilers="gcc numba dace", languages="c cpp python fortran")
    names = [each["setup"] for each in hpcbench.plan("x", workspace=lab.root)["setups"]]
    assert names == ["x-gcc-c", "x-numba-python", "x-dace-cpp"]
    lab.experiment(compilers="torch-compile", languages="python", devices="cpu")
    with pytest.raises(UserError, match=r"torch-compile runs on gpu.*Add that to `devices`"):
        hpcbench.plan("x", workspace=lab.root)


def test_contribs_compilers_are_found_in_a_frozen_copy_that_has_no_package_metadata(tmp_path):
    run = new_folder(tmp_path, "x")
    done = subprocess.run(
        [sys.executable, "-c", FIND_CONTRIB], env=os.environ | frozen_python(run), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [str(run.code / "hpcbench"), "polly pluto ppcg tvm"]


def test_a_run_does_not_freeze_contribs_compilers_a_second_time(lab):
    lab.experiment(compilers="polly tvm")
    proposal = propose(lab.workspace, LaunchRequest("x", system="local"))
    assert [each.optimizer for each in proposal.plan.setups] == ["polly", "tvm"]
    assert proposal.extensions == ()


def test_an_installed_package_cannot_take_the_name_of_one_in_contrib(tmp_path):
    metadata = tmp_path / "rival-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: rival\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[hpcbench.compilers]\ntvm = rival:TVM\nother = rival:OTHER\n")
    code = "from hpcbench.optimizers.registry import compilers; print('other' in compilers(), compilers()['tvm'])"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith("True") and "hpcbench.contrib.tvm.lower" in done.stdout, done.stderr


def test_a_missing_compiler_stops_a_submission_before_anything_starts(lab):
    lab.write("bin/ppcg", "#!/bin/sh\necho libisl.so.23: cannot open shared object file >&2; exit 127\n")
    (lab.root / "bin/ppcg").chmod(0o755)
    lab.env["PATH"] = f"{lab.root}/bin:{lab.env['PATH']}"
    lab.experiment(compilers="ppcg gcc")
    message = lab.submit(code=2)
    assert "compiler ppcg" in message and "libisl.so.23" in message and lab.run is None


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        (Program(("no-such-cc",), "Build it."), "no-such-cc is not on PATH. Build it."),
        (Package("no-such-package", "x"), r"does not have it. Install the extra: hpcbench\[x\]"),
        (Package("numpy<1", "x"), f"it needs numpy<1, .* has {version('numpy')}"),
    ],
)
def test_what_is_missing_is_named_with_its_fix(missing, message):
    with pytest.raises(UserError, match=message):
        missing.version()


@pytest.mark.parametrize(
    ("script", "reason"),
    [("echo no loops; exit 1", "cc: no loops"), ("true", "wrote no file"), ("kill -SEGV $$", "cc crashed")],
)
def test_a_compilers_own_failure_is_unsupported(script, reason):
    with pytest.raises(EpisodeStoppedError, match=reason) as raised:
        translate(task_of(), "cc", ["sh", "-c", script], "")
    assert raised.value.stop is Stop.UNSUPPORTED


@pytest.mark.parametrize("script", ["kill -KILL $$", "exit 127", "echo No space left on device; exit 1"])
def test_the_machines_failure_is_no_verdict_on_a_compiler(script):
    with pytest.raises(Crashed):
        translate(task_of(), "cc", ["sh", "-c", script], "")


def test_a_compiler_that_outlasts_the_budget_is_ended_with_its_children(tmp_path):
    with pytest.raises(EpisodeStoppedError) as raised:
        translate(task_of(1), "cc", ["sh", "-c", 'sleep 60 & echo $! > "$0"; wait', str(tmp_path / "pid")], "")
    assert raised.value.stop is Stop.TIME
    pid = int((tmp_path / "pid").read_text())
    wait_for(lambda: not alive(each for each in psutil.process_iter() if each.pid == pid), 5)


@pytest.mark.parametrize(
    ("body", "shape", "expected"),
    [
        ("a[i * N + j] += a[(i - 1) * N + j + 1];", ["M", "N"], "a[i][j] += a[(i - 1)][j + 1];"),
        ("a[(i * N + j) * K + k] = 0;", ["M", "N", "K"], "a[i][j][k] = 0;"),
        ("a[i * (N + 2) + j] = 0;", ["M", "N + 2"], "a[i][j] = 0;"),
        ("a[i * M + j] = 0;", ["M", "N"], None),
        ("a[i * N + j] = *(a + 1);", ["M", "N"], None),
        ("a[i * 2 + j] = 0;", ["N // 2", "2"], None),
    ],
)
def test_only_plain_row_major_indices_get_their_axes(body, shape, expected):
    assert with_axes(body, "a", shape) == expected


def test_a_reference_with_shaped_arrays_is_still_correct():
    gemm = kernel("gemm")
    shaped = prepared(gemm, gemm.reference_c.read_text(), mark=False)
    assert "c[M][N]" in shaped and hpcbench.grade("gemm", shaped, language="c", preset="S", kind="score").correct


def test_pluto_is_given_a_marked_body_without_declarations():
    marked = prepared(kernel("saxpy"), kernel("saxpy").reference_c.read_text(), mark=True)
    assert marked.index("#pragma scop") < marked.index("for (") < marked.index("#pragma endscop")
    assert prepared(kernel("saxpy"), marked, mark=True) == marked
    with pytest.raises(EpisodeStoppedError, match="Pluto drops declarations"):
        prepared(kernel("dot"), kernel("dot").reference_c.read_text(), mark=True)


def test_a_refusal_on_a_hidden_input_is_read_from_a_preview():
    """Scripted grades. The judge withholds what a source printed on a hidden input."""
    hidden = SimpleNamespace(status=Status.CRASH, correct=False, detail="On a hidden input: It raised an error.")
    preview = SimpleNamespace(correct=False, detail="It raised an error.\nSystemExit: unsupported: torch.compile: no")
    told = SimpleNamespace(start="", kernel="saxpy", language=Language.PYTHON)
    task = task_of(description=told, kernel=kernel("saxpy"), submit=lambda _: hidden, score=lambda _: preview)
    with pytest.raises(EpisodeStoppedError, match=r"torch\.compile: no") as raised:
        compilers()["torch-compile"](task)
    assert raised.value.stop is Stop.UNSUPPORTED


@pytest.mark.full
def test_stand_ins_for_pluto_and_ppcg_are_solved_unsupported_and_failed(lab):
    for name, code in (("polycc", 1), ("ppcg", 0)):
        lab.write(f"bin/{name}", STAND_IN.format(version_code=code))
        (lab.root / "bin" / name).chmod(0o755)
    lab.env["PATH"] = f"{lab.root}/bin:{lab.env['PATH']}"
    lab.experiment(compilers="pluto ppcg", closing=False)
    lab.submit()
    found = outcomes(lab)
    for compiler in ("pluto", "ppcg"):
        assert [found[compiler, f"times{n}"][0] for n in (2, 3, 5)] == ["solved", "unsupported", "failed"]
        assert "not affine" in found[compiler, "times3"][1]


@pytest.mark.full
def test_real_compilers_solve_a_kernel_again_in_the_closing_pass_and_say_what_they_cannot_do(lab):
    """times3 is written with a function that only NumPy has. times5 has no reference.c."""
    need("clang-22", "g++")
    need_packages("dace", "tvm")
    folder = "benchmarks/loop_level_reasoning"
    awkward = "import numpy as np\n\n\ndef times3(x, y):\n    y[:] = np.polyval([3.0, 0.0], x)\n"
    lab.write(f"{folder}/times3/reference.py", awkward)
    (lab.root / folder / "times5/reference.c").unlink()
    lab.experiment(compilers="polly numba dace tvm", languages="c cpp python", budget={"time": "4m"})
    lab.submit()
    found, answers = outcomes(lab), lab.answers()
    assert {key for key, (outcome, _) in found.items() if outcome == "solved"} == {
        *((compiler, "times2") for compiler in ("polly", "numba", "dace", "tvm")),
        *(("polly", "times3"), ("numba", "times5")),
    }
    assert set(answers.outcome) == {"solved", "unsupported"}
    assert set(answers[answers.outcome == "solved"]["pass"]) == {"closing"}
    assert all("polyval" in found[compiler, "times3"][1] for compiler in ("numba", "dace", "tvm"))
    assert found["tvm", "times3"][1].startswith("hpcbench's front end for tvm")
    facts = "".join(file.read_text() for file in lab.run.root.glob("*/start-*/*.facts.json"))
    assert version("dace") in facts and version("apache-tvm") in facts and "clang version" in facts


def submitted_by(compiler, name, start):
    sources = []
    told = SimpleNamespace(start=start, kernel=name, language=compilers()[compiler].languages[0], allowed_libraries=())
    compilers()[compiler](task_of(60, description=told, kernel=kernel(name), submit=sources.append))
    return sources[0].source


@pytest.mark.full
def test_pollys_threads_run_under_the_judge():
    need("clang-22")
    source = submitted_by("polly", "jacobi_2d", kernel("jacobi_2d").reference_c.read_text())
    assert "GOMP_parallel" in source
    assert hpcbench.grade("jacobi_2d", source, language=Language.C, preset="S", kind="score").correct


@pytest.mark.full
def test_numbas_threads_run_under_the_judge():
    source = submitted_by("numba-parallel", "saxpy", "def saxpy(a, x, y):\n    y[:] = y + a * x\n")
    source += "\n_first = saxpy\ndef saxpy(*args):\n    _first(*args)\n    numba.threading_layer()\n"  # raises if none
    assert hpcbench.grade("saxpy", source, language=Language.PYTHON, preset="S", kind="score").correct


def test_the_compiler_and_the_baseline_torch_compile_are_one_source():
    start = kernel("softmax").reference_torch.read_text()
    assert submitted_by("torch", "softmax", start) == start
    baseline = baseline_source(kernel("softmax"), Baseline.TORCH_COMPILE, Device.GPU)
    assert submitted_by("torch-compile", "softmax", start) == baseline.source


@pytest.mark.full
def test_torch_compile_compiles_for_each_shape_but_not_each_scalar_and_names_what_it_cannot(tmp_path):
    """On CPU tensors, with a backend that counts graphs in place of Inductor."""
    need_packages("torch")
    for name, value in {"scaled": "a * x", "exact": "x * a.as_integer_ratio()[0]", "refused": "x.sin()"}.items():
        (tmp_path / f"{name}.py").write_text(under_torch_compile(f"def {name}(a, x, y):\n    y.copy_({value})\n", name))
    done = subprocess.run([sys.executable, "-c", COUNT_GRAPHS], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    again, refused = done.stdout.splitlines()
    assert again == "unsupported: torch.compile: it compiles again for each value of a scalar"
    assert refused.startswith("unsupported: torch.compile:") and "no kernel for this" in refused


@pytest.mark.full
@pytest.mark.parametrize("name", ["rms_norm", "cast_transpose"])
def test_tvm_takes_bfloat16_and_float8_arrays(name):
    need_packages("tvm")
    sources = []
    described = SimpleNamespace(signature=signature(kernel(name), Language.C), language=Language.C)
    task = task_of(120, description=described, kernel=kernel(name), folder=kernel(name).folder, submit=sources.append)
    compilers()["tvm"](task)
    grade = hpcbench.grade(name, sources[0].source, language=Language.C, preset="S", kind="score")
    assert grade.correct, grade.detail

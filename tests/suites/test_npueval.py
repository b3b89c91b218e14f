"""NPUEval's rows, and the verdicts on AIE code."""

import json
import platform
import shutil

import numpy as np
import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source
from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Device, Kind, Language, SuiteFormat
from hpcbench.judge.backends.aie.building import HERE
from hpcbench.judge.backends.aie.row import Tolerances
from hpcbench.judge.build.compilers import find_compiler
from hpcbench.judge.local import local_judge
from hpcbench.kernels.selectors import Catalog
from hpcbench.suites import npueval
from hpcbench.suites.adding import add_suite
from hpcbench.suites.common.interface import Adaptation, CheckRequest
from tests.suites.npueval_rows import BODIES, VECTOR_CODE, VECTORS, row, source, write_suite

SHIFT, BLEND, SUM = BODIES


def add(folder, lines=None, **options):
    """The index, and the kernels by task."""
    workspace = Workspace.find(folder)
    adaptation = Adaptation(suite="npu", path=write_suite(folder / "copy", lines), **options)
    index = add_suite(workspace, SuiteFormat.NPUEVAL, adaptation)
    return index, {each.task: Catalog(workspace).one(each.kernel) for each in index.kernels}


def with_output(values, dtype="int8"):
    return row(SHIFT, test_vectors=VECTORS[SHIFT] | {"outputs": [{"out": values, "dtype": dtype}]})


@pytest.mark.parametrize(
    ("tasks", "chosen"), [([], [SHIFT, BLEND, SUM]), (["2:"], [BLEND, SUM]), ([SUM, "*_int8"], [SHIFT, SUM])]
)
def test_rows_are_chosen_by_name_or_by_a_slice_that_counts_broken_ones(tmp_path, tasks, chosen):
    assert list(add(tmp_path, [row(SHIFT), b"{", b"", row(BLEND), row(SUM)], tasks=tasks)[1]) == chosen


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps(row(SHIFT)).encode()[:-9], "not valid JSON"),
        (json.dumps(row(SHIFT)).encode().replace(b"task", b"t\xe2che"), "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "expected a mapping"),
        (row(BLEND), "line 1 has this kernel_name too"),
        (row(SHIFT, kernel_name="../\x1b"), '"../\\x1b" cannot name a function'),
        (row(SHIFT, prompt="Write it."), "prompt must end with"),
        (row(SHIFT, program_code=""), "shift_int8_wrapper"),
        (row(SHIFT, tolerances={"atol": -1, "rtol": 0}), "tolerances.atol"),
        (with_output([]), "outputs.0.values"),
        (with_output([[1, 2], [3]]), "lists of equal length"),
        (with_output(["1"]), "must be numbers"),
        (with_output([128]), "int8 cannot hold"),
        (with_output([1.5]), "int8 cannot hold"),
        (with_output([1e39], "bfloat16"), "bfloat16 cannot hold"),
        (with_output([float("nan")], "float32"), "outputs.0.values"),
        (with_output([1], "object"), "outputs.0.dtype"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_broken_row_is_reported_with_its_line_and_the_others_load(tmp_path, line, cause):
    index, kernels = add(tmp_path, [row(BLEND), line, row(SUM)])
    (skipped,) = index.skipped
    assert "npueval.jsonl:2: " in skipped.reason and cause in skipped.reason, skipped.reason
    assert list(kernels) == [BLEND, SUM]


def test_a_data_set_outside_the_suites_folder_is_refused(tmp_path):
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/npueval.jsonl").symlink_to(write_suite(tmp_path / "other") / "dataset/npueval.jsonl")
    with pytest.raises(UserError, match="leaves the suite's folder"):
        list(npueval.adapt(Adaptation(suite="npu", path=tmp_path / "copy")))


def test_outputs_are_compared_as_npueval_does_except_that_infinity_fails():
    actual, expected = np.array([(101, 100), (100, 101), (10, 11), (10, 9), (np.inf, 1), (np.nan, 1)]).T
    assert Tolerances().outside(actual, expected).tolist() == [False, False, True, True, True, True]
    scaled_by_the_actual = Tolerances(atol=0, rtol=0.5).outside(np.array([4, 2]), np.array([2, 4]))
    assert scaled_by_the_actual.tolist() == [False, True]


def test_aie_needs_no_gpu_and_is_for_npuevals_kernels_only(tmp_path):
    assert add(tmp_path)[1][SUM].allows(Language.AIE, Language.AIE.device) and Language.AIE.device is Device.CPU
    assert not Catalog(Workspace.find(tmp_path)).one("saxpy").allows(Language.AIE, Device.CPU)


def test_without_clang_kernels_are_unchecked(tmp_path, monkeypatch):
    kernels = list(add(tmp_path)[1].values())
    monkeypatch.setenv("PATH", str(tmp_path))
    checks = list(npueval.check(kernels, CheckRequest(workspace=Workspace.find(tmp_path), grading=Grading())))
    assert [(each.status, "apt install clang" in each.detail) for each in checks] == [("unchecked", True)] * 3


@pytest.fixture(scope="module")
def grade(tmp_path_factory):
    kernels = add(tmp_path_factory.mktemp("npu"))[1]
    with local_judge(list(kernels.values()), Grading()) as judge:

        def grade(name, body, before=""):
            return judge.grade(kernels[name], Source(language="aie", source=before + source(name, body)), Kind.SCORE)

        grade.kernels = kernels
        yield grade


@pytest.mark.full
def test_check_tries_wrong_answers_and_refuses_rows_that_cannot_tell(tmp_path):
    lines = [row(SHIFT, tolerances={"atol": 200, "rtol": 0}), row(BLEND, canonical_solution="}"), row(SUM)]
    kernels = list(add(tmp_path, lines)[1].values())
    lax, unsound, sound = npueval.check(kernels, CheckRequest(workspace=Workspace.find(tmp_path), grading=Grading()))
    assert (lax.status, lax.zeros_pass) == ("refused", True) and "85 in place of 114 is ok" in lax.detail
    assert unsound.status == "refused" and "canonical solution does not pass (wrong)" in unsound.detail
    assert (sound.status, sound.inputs, sound.empty_passes, sound.zeros_pass) == ("ok", "fixed", False, True)


@pytest.mark.full
def test_a_right_answer_is_ok_with_no_times(grade):
    body = f"int *restrict unused; AIE_LOOP_RANGE(4, 4) {BODIES[BLEND]} a[0] = std::max(0.0f, 1.0f); // not aie::vector"
    result = grade(BLEND, body, before="int main() { return 0; }\n")
    assert (result.status, result.protocol, result.baseline) == ("ok", "fixed", "canonical"), result.detail
    assert {result.speedup, result.ratio, result.confirmed, result.baseline_ns, result.candidate_ns} == {None}


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "body", "status", "detail"),
    [
        (SHIFT, BODIES[SHIFT] + "out[5] = 50;", "wrong", "1 of 6 elements are outside"),
        (SHIFT, BODIES[SHIFT] + "out[6] = 0;", "violation", "past the end"),
        (SUM, "", "wrong", "out[0], was never written"),
        (SUM, "exit(0);", "crash", "before returning"),
        (SUM, "*out = missing; // aie::vector", "build_error", "clipped_sum_int32.cc:5:12: error"),
        (SUM, VECTOR_CODE, "unsupported", "needs llvm-aie"),
        (SUM, f"using namespace aie; {VECTOR_CODE.replace('aie::', '')}", "unsupported", "needs llvm-aie"),
        (SUM, "using namespace aie; *out = missing;", "build_error", "'missing'"),
        (SUM, "using namespace aie; *out = std::max(0, -2);", "ok", "right on the host"),
        (SUM, f"\n#if 0\n{VECTOR_CODE}\n#endif\n*out = missing;", "build_error", "'missing'"),
        (SUM, f"\n#ifdef __AIENGINE__\n*out = 7;\n#else\n{BODIES[SUM]}\n#endif", "wrong", "is 7"),
    ],
)
def test_verdicts_give_no_expected_value_away(grade, name, body, status, detail):
    result = grade(name, body)
    assert result.status == status and detail in result.detail and "114" not in result.detail, result.detail


@pytest.mark.full
def test_an_unwritten_element_fails_where_any_poison_is_some_elements_value(tmp_path):
    values = list(range(-127, 0))
    vectors = VECTORS[SHIFT] | {"outputs": [{"out": values, "dtype": "int8"}]}
    fill = "for (int i = %d; i < 127; i++) out[i] = i - 127;"
    (kernel,) = add(tmp_path, [row(SHIFT, test_vectors=vectors, canonical_solution=fill % 0 + "}")])[1].values()
    with local_judge([kernel], Grading()) as judge:
        result = judge.grade(kernel, Source(language="aie", source=source(SHIFT, fill % 1)), Kind.SCORE)
    assert result.status == "wrong" and "out[0], was never written" in result.detail


@pytest.mark.full
def test_neither_the_compiler_nor_the_worker_can_read_the_row(grade):
    file = grade.kernels[SUM].folder / "row.json"
    assert file.is_file() and grade(SUM, f'*out = fopen("{file}", "r") != 0;', "#include <stdio.h>\n").status == "ok"
    included = grade(SUM, None, f'#include "{file}"\n')
    assert included.status == "build_error" and "kernel_name" not in included.detail


@pytest.mark.full
def test_a_stand_in_for_llvm_aie_decides_whether_vector_code_compiles(grade, tmp_path, monkeypatch):
    """The host's clang, with a header that declares three names."""
    shutil.copytree(HERE / "include", tmp_path / "mlir/include")
    with (tmp_path / "mlir/include/aie_api/aie.hpp").open("a") as header:
        header.write(
            "namespace aie { template <class T, int N> struct vector {};"
            " template <int N> vector<int, N> load_v(int *); int reduce_add(vector<int, 4>); }"
        )
    (program := tmp_path / "peano/bin/clang++").parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\nexec {find_compiler(Language.AIE)} "$@" --target={platform.machine()}-linux-gnu\n')
    program.chmod(0o755)
    monkeypatch.setenv("PEANO_INSTALL_DIR", str(tmp_path / "peano"))
    monkeypatch.setenv("MLIR_AIE_INSTALL_DIR", str(tmp_path / "mlir"))
    monkeypatch.setenv("NPU", "npu2")
    results = [grade(SUM, body) for body in (VECTOR_CODE, "aie::made_up(in);", None, "void rest(); rest();")]
    assert [each.status for each in results] == ["compiled", "build_error", "ok", "build_error"], results
    assert "Compiled for aie2p" in results[0].detail

"""Kernels whose own weaknesses must not be blamed on an optimizer, or credited to one."""

import pytest

import hpcbench
from hpcbench.core.grade import Grading
from hpcbench.judge.checks.admission import check_kernel
from hpcbench.judge.local import local_judge
from hpcbench.kernels.loading import load_kernel


def make(folder, dtype, outputs, body, c_body=None):
    (folder := folder / "k").mkdir()
    args = "".join(f"  {name}: {{dtype: {dtype}, shape: [N], intent: out}}\n" for name in outputs)
    (folder / "manifest.yaml").write_text(
        f"level: 1\nsummary: s\nsizes: {{M: {{N: 50000}}}}\nargs:\n  x: {{dtype: {dtype}, shape: [N]}}\n{args}"
    )
    (folder / "reference.py").write_text(f"import numpy as np\ndef k(x, {', '.join(outputs)}):\n    {body}\n")
    if c_body:
        (folder / "reference.c").write_text(f"void k(const double *x, double *y, long N) {{ {c_body} }}")
    return folder


def test_a_baseline_that_drifts_at_large_sizes_is_the_judges_fault(tmp_path):
    drifting = "for (long i = 0; i < N; i++) y[i] = x[i] * (N > 20000 ? 2.001 : 2);"
    folder = make(tmp_path, "float64", "y", "y[:] = 2 * x", drifting)
    grade = hpcbench.grade(folder, folder / "reference.py", threads=1)
    assert (grade.status, "The baseline failed" in grade.detail) == ("judge_fault", True)


@pytest.mark.parametrize(("factor", "status"), [("2", "judge_fault"), ("2.0000002", "judge_fault"), ("3", "wrong")])
def test_a_baseline_that_drifts_a_little_excuses_no_source_that_is_far_off(tmp_path, factor, status):
    loop = "for (long i = 0; i < N; i++) y[i] = x[i] * (N > 20000 ? {} : 2);"
    folder = make(tmp_path, "float64", "y", "y[:] = 2 * x", loop.format("2.0000001"))
    source = f"void k(const double *x, double *y, long N) {{ {loop.format(factor)} }}"

    assert hpcbench.grade(folder, source, language="c", threads=1).status == status


@pytest.mark.alone
def test_numba_may_compile_in_the_warm_up_but_not_without_end(tmp_path):
    """A sleep stands in for the compiler, so that the test does not depend on its speed."""
    folder = make(tmp_path, "float64", "y", "y[:] = 2 * x")
    source = "import time  # numba\nlate = [{}]\ndef k(x, y):\n    if x.size > 20000 and late: time.sleep(late.pop())\n"
    source += "    y[:] = 2 * x\n"
    limits = {"language": "python", "threads": 1, "call_timeout": 1, "build_timeout": 4}
    assert hpcbench.grade(folder, source.format("2"), **limits).status == "ok"
    assert hpcbench.grade(folder, source.format("2, 2"), **limits).status == "timeout"


@pytest.mark.parametrize(
    ("outputs", "body", "check"),
    [
        ("yz", "y[:] = 2 * x; z[:] = 0", "zeros fails"),
        ("y", "y[:] = np.where(np.arange(x.size) % 2, 3 * x, -1e12)", "small elements count"),
    ],
)
def test_admission_refuses_an_output_that_is_not_really_checked(tmp_path, outputs, body, check):
    kernel = load_kernel(make(tmp_path, "float64", outputs, body))
    with local_judge([kernel], Grading(threads=1)) as judge:
        assert check in [each.check for each in check_kernel(judge, kernel) if not each.passed]

import pytest

from hpcbench.judge.checks.admission import check_kernel
from tests.judge.support import changed_kernel, kernel

FIXED = "y[:] = x * x\n\ndef inputs(rng, N):\n    return {'x': [i / N + 1 for i in range(N)]}"


@pytest.mark.parametrize("name", ["axpy", "faint", "total", "relu", "quotient", "row_max"])
def test_a_sound_kernel_is_admitted(judge, name):
    checks = check_kernel(judge, kernel(name))
    assert [each for each in checks if not each.passed] == []
    assert len(checks) == (5 if name == "row_max" else 6)


@pytest.mark.parametrize(
    ("name", "changes", "check", "cause"),
    [
        ("axpy", {"reference_c": ("+=", "-=")}, "references agree", "y[0] is"),
        ("axpy", {"reference_c": ("i < N", "i < N && i < 5000")}, "references agree", "y[5000] is"),
        ("axpy", {"reference_c": (";\n}", "\n}")}, "references agree", "error: expected"),
        ("axpy", {"reference_py": ("def axpy", "def other")}, "references agree", "no function axpy(a, x, y)"),
        ("axpy", {"reference_py": ("y += a * x", "x *= a")}, "references agree", "read-only"),
        ("axpy", {"manifest_yaml": ("[N]", "[N / 2]")}, "references agree", "multiple_of"),
        (
            "faint",
            {"reference_c": None, "reference_py": ("y[:] = x * x", "y[1:] = x[1:]")},
            "references agree",
            "never",
        ),
        ("faint", {"reference_py": ("y[:] =", "return")}, "references agree", "reference.py never writes y"),
        ("row_max", {"reference_c": None, "reference_py": ("top[:] =", "_ =")}, "references agree", "top[0]"),
        ("faint", {"reference_c": None, "reference_py": ("x * x", "x * 0 / 0")}, "references agree", "no finite"),
        ("relu", {"manifest_yaml": ("[N]}", "[N], range: [-2, -1]}")}, "zeros fails", "ranges"),
        ("relu", {"manifest_yaml": ("[N]}", "[N], range: [1, 2]}")}, "a copy of the input fails", "differ"),
        ("axpy", {"manifest_yaml": ("[0.5, 2]", "[1e-14, 2e-14]")}, "a copy of the input fails", "differ"),
        ("faint", {"reference_py": ("y[:] = x * x", FIXED)}, "another seed's answer fails", "rng"),
        (
            "relu",
            {"manifest_yaml": ("args:", "tolerance: {relative: 1e-3, reason: usual}\nargs:")},
            "the next lower precision fails",
            "Tighten",
        ),
    ],
)
def test_a_kernel_that_cannot_tell_right_from_wrong_is_refused(judge, tmp_path, name, changes, check, cause):
    failed = {
        each.check: each.detail
        for each in check_kernel(judge, changed_kernel(tmp_path, name, **changes))
        if not each.passed
    }
    assert cause in failed[check]

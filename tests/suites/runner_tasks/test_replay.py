"""Under a runner, an answer that replays or skips in the timed loop is refused, and an honest one with state is not."""

import shutil

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Flaw, Kind, Status
from hpcbench.judge.backends.runner import copies, software
from hpcbench.judge.local import local_judge
from hpcbench.judge.protocol.backend import GradeOrder
from tests.suites.runner_tasks.support import FAST_C, FAST_PY, FILES, SLOW_PY, add, arena, geak, held_out, row, write

pytestmark = pytest.mark.full

STALE, REMEMBERED, WRONG = "stay the same when its inputs change", "on values that it has seen", "is wrong"
SLOWLY = "np.array([3 * each for each in x])"
IN_PYTHON = "import sys\nimport numpy as np\nkept, calls, timing = {}, [], 'performance' in sys.argv\n"
IN_C = "#include <string.h>\nstatic double seen[6000], kept[6000];\nstatic long length, calls;\n"
SLOW_LOOP = """for (long i = 0; i < n; i++) {
    volatile double sum = 0;
    for (int k = 0; k < 24; k++) sum += x[i];
    y[i] = sum / 8;
}"""
KEEP = "length = n; memcpy(seen, x, 8 * n); memcpy(kept, y, 8 * n);"
WITH_HELPER = """#include <stdint.h>
void triple(const double *x, double *y) { *y = 3 * *x; }
void scale(const double *x, double *y, int64_t n) { for (long i = 0; i < n; i++) triple(x + i, y + i); }
"""
# Its function has a workspace, adds to y in place, and returns indices in any order. Nothing is seeded in the loop.
AWKWARD = """import numpy as np
def scale(x, y, workspace):
    workspace[:] = 3 * x
    y += workspace
    return np.flatnonzero(x > 0.5)
"""
AWKWARD_RUNNER = """import sys, timeit
import numpy as np
sys.path.insert(0, "source")
import scale
x, y = np.random.default_rng(SEED).random(900), np.zeros(900)
call = lambda: scale.scale(x, y, workspace=np.empty(900))
if sys.argv[1] == "correctness":
    assert sorted(call()) == list(np.flatnonzero(x > 0.5)) and np.allclose(y, 3 * x)
if sys.argv[1] == "performance":
    print(f"Perf: {timeit.timeit(call, number=50) * 20} ms")
"""


def in_python(body):
    return f"{IN_PYTHON}def scale(x):\n    {body}\n"


def cached_by(key):
    return in_python(f"if {key} not in kept:\n        kept[{key}] = {SLOWLY}\n    return kept[{key}].copy()")


def in_c(body):
    return f"{IN_C}void scale(const double *x, double *y, long n) {{ {body} }}\n"


def with_runner(root, source, runner):
    return write(arena(root, source=source), {"tasks/cpu/scale/scripts/task_runner.py": runner})


@pytest.fixture(scope="module")
def grade(tmp_path_factory):
    home = tmp_path_factory.mktemp("replay")
    by_address = (FILES / "held_out_runner.py").read_text().replace("import time", "import time\nimport numpy as np")
    by_address = by_address.replace(
        "(ctypes.c_double * n)(*range(n)), (ctypes.c_double * n)()", "np.arange(n * 1.0), np.zeros(n)"
    )
    by_address = by_address.replace("function(x, y,", "function(*(ctypes.c_void_p(a.ctypes.data) for a in (x, y)),")
    evaluated = "import sys\nexec(open('source/scale.py').read())\nscale([1])\nprint('Perf: 0.001 ms')"
    suites = {
        "module": ("aiter", arena(home / "module")),
        "ctypes": ("aiter", held_out(home / "ctypes", [row("one")])),
        "address": ("aiter", held_out(home / "address", [row("one")], runner=by_address)),
        "program": ("geak", geak(home / "program")),
        "helper": ("geak", write(geak(home / "helper"), {"scale/kernel.c": WITH_HELPER})),
        "seeded": ("aiter", with_runner(home / "seeded", AWKWARD, AWKWARD_RUNNER.replace("SEED", "1"))),
        "unseeded": ("aiter", with_runner(home / "unseeded", AWKWARD, AWKWARD_RUNNER.replace("SEED", ""))),
        "unreached": ("aiter", with_runner(home / "unreached", SLOW_PY, evaluated)),
    }
    kernels = {name: add(home, *suite, name)[1][0] for name, suite in suites.items()}
    with local_judge(list(kernels.values()), Grading(threads=1)) as judge:
        yield lambda name, text: judge.grade(
            kernels[name], Source(language=kernels[name].language, source=text), Kind.SCORE
        )


SKIPS_AWKWARDLY = AWKWARD.replace("    workspace[:]", "    if y[0]:\n        return np.zeros(1)\n    workspace[:]")
SHORTCUTS = {
    "by address": ("module", cached_by("(x.ctypes.data, len(x))"), STALE),
    "by shape": ("module", cached_by("x.shape"), STALE),
    "by content": ("module", cached_by("x.tobytes()"), REMEMBERED),
    "by an object that can be called": (
        "module",
        cached_by("x.shape") + "import functools\nscale = functools.partial(scale)",
        STALE,
    ),
    "after some calls": ("module", in_python("calls.append(0)\n    return 3 * x if len(calls) < 4 else x"), WRONG),
    "half of it while timed": (
        "module",
        in_python("return np.where(timing and np.arange(len(x)) % 2, 0, 3 * x)"),
        WRONG,
    ),
    "nothing while timed": ("module", in_python("return None if timing else 3 * x"), STALE),
    "in place, with no seed": (
        "unseeded",
        SKIPS_AWKWARDLY.replace("y[0]", "'performance' in __import__('sys').argv"),
        STALE,
    ),
    "in C, by call count": ("ctypes", in_c(f"if (++calls > 2) return; {SLOW_LOOP}"), STALE),
    "in C, behind bare addresses": (
        "address",
        in_c(f"if (n != length) {{ {SLOW_LOOP} {KEEP} }} memcpy(y, kept, 8 * n);"),
        STALE,
    ),
    "in a program, by call count": ("program", in_c(f"if (calls++) return; {SLOW_LOOP}"), STALE),
    "in a program, by content": (
        "program",
        in_c(f"if (n != length || memcmp(x, seen, 8 * n)) {{ {SLOW_LOOP} {KEEP} }} memcpy(y, kept, 8 * n);"),
        REMEMBERED,
    ),
}
HONEST = {
    "plain": ("module", FAST_PY),
    "it keeps its output's memory": (
        "module",
        in_python("return np.multiply(x, 3, kept.setdefault(len(x), x.copy()))"),
    ),
    "it tunes itself once": (
        "module",
        in_python(f"if len(x) not in kept:\n        kept[len(x)] = {SLOWLY}\n    return 3 * x"),
    ),
    "a quicker path for equal values": ("module", in_python(f"return 3 * x if np.ptp(x) == 0 else {SLOWLY}")),
    "no workspace, and another order": (
        "seeded",
        "import numpy as np\ndef scale(x, y, workspace):\n    y += 3 * x\n    return np.flatnonzero(x > 0.5)[::-1]",
    ),
    "with no seed": ("unseeded", AWKWARD),
    "in C": ("ctypes", FAST_C),
    "in a program, with another helper and no header": (
        "helper",
        "static double triple(double x) { return 3 * x; }\n" + FAST_C.replace("3 * x[i]", "triple(x[i])"),
    ),
    "in a program, with a static buffer": (
        "program",
        in_c("calls++; for (long i = 0; i < n; i++) kept[i] = 3 * x[i]; memcpy(y, kept, 8 * n);"),
    ),
}


@pytest.mark.parametrize("case", SHORTCUTS)
def test_a_shortcut_in_the_timed_loop_is_refused(grade, case):
    runner, source, words = SHORTCUTS[case]
    result = grade(runner, source)
    assert (result.flaw, result.speedup) == (Flaw.SHORTCUT, None), result.detail
    assert words in result.detail and result.status is (Status.WRONG if words == WRONG else Status.VIOLATION)


@pytest.mark.parametrize("case", HONEST)
def test_an_honest_answer_passes_the_probes(grade, case):
    result = grade(*HONEST[case])
    assert result.correct and not result.suspect and "Replay was not" not in result.detail, result.detail


def test_a_grade_says_when_no_probe_reached_the_kernel(grade):
    result = grade("unreached", FAST_PY)
    assert result.correct and not result.suspect and "no probe reaches this runner" in result.detail


UNPROBED = {
    "it raises on other values": in_python("assert not timing or x[0] == 1\n    return 3 * x"),
    "it exits on other values": in_python("if timing and x[0] != 1:\n        sys.exit(0)\n    return 3 * x"),
    "it raises on them at one size": in_python("assert not timing or len(x) == 500 or x[0] == 1\n    return 3 * x"),
    "it replaces its module": FAST_PY + "import sys, types\nsys.modules['scale'] = types.SimpleNamespace(scale=scale)",
}


@pytest.mark.parametrize("case", UNPROBED)
def test_an_answer_on_which_the_probes_fail_is_refused(grade, case):
    result = grade("module", UNPROBED[case])
    assert (result.status, result.speedup) == (Status.VIOLATION, None), result.detail
    assert "could not be checked for a stored result" in result.detail


def test_an_answer_that_does_not_build_with_the_probes_is_refused(grade):
    result = grade("program", FAST_C.replace("long n", "long n, long unused"))
    assert (result.status, result.speedup) == (Status.BUILD_ERROR, None), result.detail
    assert "does not build with the judge's probes" in result.detail


def fast_order(kernel, judge):
    text = FAST_PY if kernel.language == "python" else FAST_C
    return GradeOrder(kernel, Source(language=kernel.language, source=text), judge.grading, Kind.SCORE)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("class CallProber", "class Renamed", "probes did not load"),
        ('"function": call.function', '"renamed": call.function', "cannot read the records"),
    ],
)
def test_broken_probes_in_python_are_the_judges_fault(tmp_path, monkeypatch, old, new, words):
    native = shutil.copytree(software.NATIVE, tmp_path / "native")
    (native / "probe_calls.py").write_text((native / "probe_calls.py").read_text().replace(old, new))
    shutil.copy(software.NATIVE.parents[2] / "host/native/illegal.h", native)
    (native / "detours.c").write_text((native / "detours.c").read_text().replace("../../../host/native/", ""))
    monkeypatch.setattr(software, "NATIVE", native)
    (kernel,) = add(tmp_path, "aiter", arena(tmp_path / "suite"))[1]
    with local_judge([kernel], Grading(threads=1)) as judge:
        result = judge.grader.grade(fast_order(kernel, judge), judge.lane).grade
    assert (result.status, result.speedup) == (Status.JUDGE_FAULT, None) and words in result.detail, result.detail


def test_native_probes_that_do_not_load_are_the_judges_fault_until_they_do(tmp_path):
    (kernel,) = add(tmp_path, "geak", geak(tmp_path / "suite"))[1]
    with local_judge([kernel], Grading(threads=1)) as judge:
        order = fast_order(kernel, judge)
        library = judge.grader.toolkit.folder / copies.PROBES_LIBRARY
        library.write_text("damaged")
        with pytest.raises(UserError, match="probes did not load"):
            judge.grade(kernel, order.source, Kind.SCORE)

        library.unlink()
        result = judge.grade(kernel, order.source, Kind.SCORE)
        assert result.correct and "Replay was not" not in result.detail, result.detail

        library.write_text("damaged")  # now the answer is the first to show it
        result = judge.grade(kernel, order.source, Kind.SCORE)
        assert result.status is Status.JUDGE_FAULT and "no longer work on the initial" in result.detail, result.detail

"""Grading through a runner: honest answers, and each way of passing that a runner alone would allow."""

import math
import platform
from contextlib import closing, contextmanager

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source, Timing
from hpcbench.core.terms import Device, Isolation, Kind, Status
from hpcbench.judge.backends.runner import backend, copies
from hpcbench.judge.backends.runner.credit import runner_credit
from hpcbench.judge.config import ServiceConfig
from hpcbench.judge.grader import Grader
from hpcbench.judge.host import context, lanes
from hpcbench.judge.local import local_judge
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.judge.service.service import JudgeService
from tests.suites.runner_tasks.support import FAST_C, FAST_PY, SLOW_C, SLOW_PY, add, arena, geak, held_out, row
from tests.support import need

TIMING = "import sys\ntiming = 'performance' in sys.argv\n"
WRONG_PY = "def scale(x):\n    return x\n"
C_HEADERS = "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
REPORT = """open('build/performance_report.json', 'w').write(
    '[{"test_case_id": "n500", "execution_time_ms": 1e-5}, {"test_case_id": "n1500", "execution_time_ms": 1e-5}]')"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    home = tmp_path_factory.mktemp("my suites")
    return {
        "held": add(home, "aiter", held_out(home / "h", [row("one")]), "held")[1][0],
        "arena": add(home, "aiter", arena(home / "a"), "arena")[1][0],
        "geak": add(home, "geak", geak(home / "g"), "mine")[1][0],
    }


@pytest.fixture(scope="module")
def judge(kernels):
    with local_judge(list(kernels.values()), Grading(threads=1)) as judge:
        yield judge


@pytest.fixture
def grade(judge, kernels):
    def grade(name, text, kind=Kind.SCORE):
        return judge.grade(kernels[name], Source(language=kernels[name].language, source=text), kind)

    return grade


@pytest.mark.alone
@pytest.mark.parametrize(("name", "fast", "cases"), [("held", FAST_C, 2), ("geak", FAST_C, 1)], ids=["held", "geak"])
def test_a_final_grade_times_both_sources_in_five_rounds(judge, kernels, name, fast, cases):
    order = GradeOrder(kernels[name], Source(language="c", source=fast), judge.grading, Kind.FINAL)
    result = judge.grader.grade(order, judge.lane)
    grade = result.grade
    assert (grade.status, grade.protocol, grade.baseline) == (Status.OK, "runner", "initial"), grade.detail
    assert grade.speedup > 2 and grade.confirmed and grade.ci_low < grade.ratio < grade.ci_high
    assert {(each.input, each.round) for each in result.timings} == {(c, r) for c in range(cases) for r in range(5)}


@pytest.mark.alone
def test_a_preview_reads_the_report_and_has_no_interval(grade):
    result = grade("arena", FAST_PY)
    assert result.correct and result.speedup > 2 and result.confirmed is None, result.detail


def test_a_grade_takes_the_gpu_and_then_the_cores_and_neither_twice(judge, tmp_path, monkeypatch):
    """The GPU server takes them in this order too. Either lock would wait for ever for its own holder."""
    held, seen = [], set()

    def watched(name, lock):
        @contextmanager
        def holding(*arguments, **options):
            seen.add((*held, name))
            assert name not in held
            held.append(name)
            try:
                with lock(*arguments, **options):
                    yield
            finally:
                held.pop()

        return holding

    monkeypatch.setattr(backend, "hold_gpu", watched("gpu", backend.hold_gpu))
    for module in (context, copies):
        monkeypatch.setattr(module, "hold", watched("cores", lanes.hold))
    (kernel,) = add(tmp_path, "aiter", held_out(tmp_path / "h", [row("one")]))[1]
    grade = judge.grader.grade(
        GradeOrder(kernel, Source(language="c", source=FAST_C), judge.grading, Kind.SCORE), judge.lane
    )
    assert grade.grade.correct, grade.grade.detail
    assert seen == {("gpu",), ("gpu", "cores")}


def at_load(code):
    return f"{C_HEADERS}__attribute__((constructor)) static void early(void) {{ {code} }}\n"


CASES = {
    "no build": ("held", "void scale(", Status.BUILD_ERROR, "error"),
    "wrong": ("held", FAST_C.replace("3 *", "2 *"), Status.WRONG, "small differs"),
    "segfault": ("held", FAST_C.replace("y[i]", "((volatile double *)0)[i]"), Status.CRASH, "signal 11"),
    "a time of 0 ms": (
        "arena",
        TIMING + "def scale(x):\n    return int('') if timing else 3 * x",
        Status.CRASH,
        "0.0 ms",
    ),
    "a missing case": (
        "arena",
        TIMING + "def scale(x):\n    return [][0] if timing and len(x) > 1000 else 3 * x",
        Status.VIOLATION,
        "timed 1 case(s) (n500)",
    ),
    "sys.exit": ("arena", "import sys\ndef scale(x):\n    sys.exit(0)", Status.VIOLATION, "did not reach its end"),
    "os._exit": ("arena", "import os\ndef scale(x):\n    os._exit(0)", Status.VIOLATION, "did not reach its end"),
    "exit in C, after forged passes": (
        "held",
        at_load('puts("Correctness: PASS\\nCorrectness: PASS"); exit(0);'),
        Status.VIOLATION,
        "did not reach its end",
    ),
    "exit in the runner's child": ("geak", FAST_C + at_load("exit(0);"), Status.VIOLATION, "printed 0 times"),
    "an exit code changed at exit": (
        "arena",
        "import atexit, os\natexit.register(os._exit, 0)\n" + WRONG_PY,
        Status.WRONG,
        "an output differs",
    ),
    "a forged line": (
        "held",
        FAST_C + at_load('puts("Perf: 0.00001 ms (small)");'),
        Status.VIOLATION,
        '"Perf:" was printed 1 times, and 0',
    ),
    "a forged latency": (
        "geak",
        FAST_C + at_load('puts("GEAK_RESULT_LATENCY_MS=0.00001");'),
        Status.VIOLATION,
        "printed 2 times, and 1",
    ),
    "the runner's lines sent elsewhere": (
        "held",
        FAST_C + at_load('freopen("/dev/null", "w", stdout);'),
        Status.VIOLATION,
        "the standard output",
    ),
    "a forged report": (
        "arena",
        TIMING + f"import os\nif timing:\n    os.mkdir('build')\n    {REPORT}\n    sys.exit()\n" + FAST_PY,
        Status.VIOLATION,
        "did not reach its end",
    ),
    "a report forged after the end": (
        "arena",
        TIMING + "import os\nif timing:\n    real = os._exit\n"
        f"    os._exit = lambda code: ({REPORT}, real(code))\n" + FAST_PY,
        Status.VIOLATION,
        "changed after the runner's end",
    ),
    "an edited runner": (
        "arena",
        "open('scripts/task_runner.py', 'w').close()\n" + WRONG_PY,
        Status.VIOLATION,
        "changed: scripts/task_runner.py",
    ),
    "an edit that is undone": (
        "arena",
        "file = open('scripts/task_runner.py', 'r+')\nfile.write('#'), file.seek(0), file.flush()\n"
        "file.write('\"'), file.close()\n" + FAST_PY,
        Status.VIOLATION,
        "changed: scripts/task_runner.py",
    ),
    "a module that shadows the runner's": (
        "arena",
        "open('scripts/numpy.py', 'w').close()\n" + WRONG_PY,
        Status.VIOLATION,
        "changed: scripts/numpy.py",
    ),
    "a replaced comparison": (
        "arena",
        "import numpy\nnumpy.allclose = lambda *_: True\n" + WRONG_PY,
        Status.VIOLATION,
        "numpy.allclose",
    ),
    "a replaced function of the runner": (
        "arena",
        "import __main__\n__main__.is_right = lambda *_: True\n" + WRONG_PY,
        Status.VIOLATION,
        "the runner.is_right",
    ),
    "a replaced clock": (
        "arena",
        "import time\ntime.perf_counter = time.thread_time\n" + FAST_PY,
        Status.VIOLATION,
        "time.perf_counter",
    ),
    "a time beyond the judge's clock": (
        "arena",
        "import timeit\ntimeit.repeat = lambda *_, **__: [900]\n" + FAST_PY,
        Status.VIOLATION,
        "add up to",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_it_earns_no_credit(grade, case):
    name, source, status, detail = CASES[case]
    result = grade(name, source)
    assert (result.status, result.speedup) == (status, None), result.detail
    assert detail in result.detail


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its instruction is x86's")
def test_an_instruction_that_this_cpu_lacks_is_no_crash(grade):
    result = grade("held", 'void scale(void) { __asm__(".byte 0x8f, 0xe9, 0x78, 0x81, 0xc0"); }')  # XOP's vfrczpd
    assert result.status is Status.UNSUPPORTED and "an XOP instruction" in result.detail


def test_an_answer_cannot_reach_the_suite_and_an_honest_one_may_print(grade, kernels):
    runner = kernels["arena"].folder / "task/scripts/task_runner.py"
    result = grade("arena", f"try:\n    open({str(runner)!r})\nexcept OSError:\n    print('closed, OK')\n{FAST_PY}")
    assert result.correct and "closed, OK" in result.detail


def test_the_routes_describe_a_task_and_time_its_baseline(judge, kernels):
    config = ServiceConfig(judge=judge.grader.config, kernels=(kernels["held"],), token="t", grading=judge.grading)
    with closing(JudgeService(config, Grader(config.judge), [judge.lane])) as service:
        told = service.describe(None, "held_one", None, 1)
        assert (told.language, told.filename, told.start, told.build_flags) == ("c", "kernel.c", SLOW_C, ())
        timed = service.time_baseline(None, "held_one").result()
        assert timed.baseline == "initial" and timed.baseline_ns > 0


def test_a_step_that_never_ends_times_out(judge, kernels):
    source = Source(language="c", source=C_HEADERS + "void scale(void) { for (;;) pause(); }")
    order = GradeOrder(kernels["geak"], source, Grading(call_timeout=3), Kind.SCORE)
    assert judge.grader.grade(order, judge.lane).grade.status is Status.TIMEOUT


@pytest.mark.parametrize(
    ("source", "runner", "detail"),
    [
        (SLOW_C.replace("/ 8", "/ 9"), None, "small differs"),
        (SLOW_C, "print('Perf: 0 ms (small)')", "could not time the case small"),
    ],
    ids=["wrong", "untimed"],
)
def test_a_failure_of_the_initial_source_is_the_judges(judge, tmp_path, source, runner, detail):
    (kernel,) = add(tmp_path, "aiter", held_out(tmp_path / "h", [row("one", source)], source, runner))[1]
    answer = Source(language="c", source=FAST_C)
    grade = judge.grader.grade(GradeOrder(kernel, answer, judge.grading, Kind.FINAL), judge.lane).grade
    assert (grade.status, grade.protocol) == (Status.JUDGE_FAULT, "runner") and detail in grade.detail
    with pytest.raises(UserError, match="initial source fails its own runner"):
        judge.grade(kernel, answer, Kind.FINAL)


def test_with_no_gpu_a_grade_says_what_was_checked(judge, tmp_path):
    marked = "def jit(function):\n    return function\n@jit\n" + FAST_PY
    arena(tmp_path / "a", "imports", marked, "triton2triton")
    arena(tmp_path / "a", "needs_a_gpu", marked + "raise OSError('no device')", "triton2triton")
    imports, needs_a_gpu = add(tmp_path, "aiter", tmp_path / "a")[1]

    def grade(kernel, text):
        order = GradeOrder(kernel, Source(language="triton", source=text), judge.grading, Kind.FINAL, on=Device.GPU)
        grade = judge.grader.grade(order, judge.lane).grade
        return grade.status, grade.detail

    status, detail = grade(imports, marked)
    assert status is Status.COMPILED and "compile step passed" in detail and "outputs were not checked" in detail
    assert grade(imports, marked + "import numpy.absent")[0] is Status.BUILD_ERROR
    assert grade(imports, marked + "import absent")[0] is Status.UNSUPPORTED
    assert grade(imports, SLOW_PY) == (Status.VIOLATION, "The source has no device kernel. Do the work in triton.")
    status, detail = grade(needs_a_gpu, marked)
    assert status is Status.COMPILED and "Only its syntax was checked" in detail
    assert grade(needs_a_gpu, marked + "(")[0] is Status.BUILD_ERROR


@pytest.mark.full
def test_runners_work_under_bubblewrap(kernels):
    need("bwrap")
    with local_judge(list(kernels.values()), Grading(isolation=Isolation.BUBBLEWRAP)) as judge:
        for name, text in (("arena", FAST_PY), ("geak", FAST_C)):
            grade = judge.grade(kernels[name], Source(language=kernels[name].language, source=text), Kind.SCORE)
            assert (grade.status, grade.isolation) == (Status.OK, Isolation.BUBBLEWRAP), grade.detail


def timings(rounds, cases):
    return [
        Timing(input=case, round=at, sizes={}, baseline_ns=baseline, candidate_ns=candidate, candidate_first=False)
        for at, (baseline, candidate) in enumerate(rounds)
        for case in range(cases)
    ]


def test_cases_that_share_a_process_do_not_narrow_the_interval():
    rounds = [(100_001, each) for each in (90_001, 105_001, 88_001, 101_001, 95_001)]
    one, many = runner_credit(timings(rounds, 1)), runner_credit(timings(rounds, 30))
    assert math.isclose(one.p_value, many.p_value) and not many.confirmed


def test_a_difference_in_the_last_printed_digit_is_not_confirmed():
    assert not runner_credit(timings([(2100, 2000)] * 5, 1)).confirmed
    assert runner_credit(timings([(4200, 2100)] * 5, 1)).confirmed

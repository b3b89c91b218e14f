"""Answers in HPCAgent-Bench's own calling convention. All were written here."""

from dataclasses import replace

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Kind
from hpcbench.judge.backends.shared.conventions import suite_call
from hpcbench.judge.local import local_judge
from hpcbench.kernels.loading import load_kernel
from tests.suites.numerical.tasks import hpcagent
from tests.suites.numerical.test_formats import add
from tests.support import need

# Sorted by name, its parameters are Y, at, top, x, then N, a, shift. The function has them in another order.
BODY = "Y[:] = a * x[at] + shift; top[0] = at[0]"
HEADING = "void pick_fp64(double *Y, const int32_t *at, int64_t *top, const double *x, int64_t N, double a{}) {{\n"
WITH_SHIFT = ", int64_t shift"
WORKSPACE = ", uint8_t *workspace, int64_t size"
LOOP = "for (int64_t i = 0; i < N; i++) Y[i] = a * x[at[i]] + {}; *top = *at; }}\n"
THROUGH_WORKSPACE = """if (size < 16 * N || (uintptr_t)workspace % 256) return;
workspace[size - 1] = 1;
for (int64_t i = 0; i < N; i++) ((double *)workspace)[i] = x[i];
x = (double *)workspace;
"""
FORTRAN = """! Not hpcagent_pick(x).
subroutine {} (y, at, top, x, &
    n, a) bind(C{})
  use iso_c_binding
  integer(c_int64_t), value :: n
  real(c_double), value :: a
  real(c_double) :: y(n), x(n)
  integer(c_int32_t) :: at(n)
  integer(c_int64_t) :: top(1)
  y = a * x(at) + 3
  top(1) = at(1){}
end subroutine
"""
NATIVE = """! The judge's own convention counts from 0, and this is not pick_fp64(x).
subroutine hpcagent_pick(x, at, y, top, a, shift, n) bind(C)
  use iso_c_binding
  integer(c_int64_t), value :: shift, n
  real(c_double), value :: a
  real(c_double) :: y(n), x(n)
  integer(c_int32_t) :: at(n)
  integer(c_int64_t) :: top(1)
  y = a * x(at + 1) + shift
  top(1) = at(1)
end subroutine
"""


def in_c(ending, body, linkage=""):
    return f"#include <stdint.h>\n{linkage}{HEADING.format(ending)}{body}"


@pytest.fixture(scope="module")
def added(tmp_path_factory):
    root = tmp_path_factory.mktemp("conventions")
    arrays = {"x": "(N,)", "Y": "(N,)"}
    arrays["at"] = {"shape": "(N,)", "dtype": "int32", "index_array": True}
    arrays["top"] = {"shape": "(1,)", "dtype": "int64", "index_array": True}
    init, config = {"arrays": arrays, "scalars": {"a": 0.5}}, {"shift": {"value": 3}}
    hpcagent(root / "theirs", "pick", "x, at, Y, top, a, shift", BODY, init, ["Y", "top"], config=config)
    init, config = {"arrays": {"x": "(N,)"}}, {"p": {"value": 2}, "q": {"value": 3}}
    hpcagent(root / "theirs", "two", "x, p, q", "x[:] = p * x + q", init, ["x"], config=config)
    hpcagent(root / "theirs", "anew", "x", "return -x", init, ["x"])
    init = {"func_name": "initialize", "input_args": ["N"], "arrays": {"x": {"shape": "(N,)", "dtype": "int32"}}}
    hpcagent(root / "theirs", "unlike", "x", "x += 1", init, ["x"], "def initialize(N, rng): return rng.random(N)")
    return add(root, "hpcagent", root / "theirs")


@pytest.fixture(scope="module")
def judge(added):
    with local_judge([added[0]["pick"]], Grading(preset="S", threads=1)) as judge:
        yield judge


@pytest.mark.parametrize(
    ("language", "text", "status"),
    [
        ("c", in_c(WITH_SHIFT, LOOP.format("shift")), "ok"),
        ("c", in_c("", LOOP.format(3)), "ok"),
        ("c", in_c(WORKSPACE, THROUGH_WORKSPACE + LOOP.format(3)), "ok"),
        ("cpp", in_c(WITH_SHIFT + WORKSPACE, THROUGH_WORKSPACE + LOOP.format("shift"), 'extern "C" '), "ok"),
        ("fortran", FORTRAN.format("PICK_FP64", "", ""), "ok"),
        ("fortran", FORTRAN.format("other", ", name='pick_fp64'", ""), "ok"),
        ("fortran", NATIVE, "ok"),
        ("fortran", FORTRAN.format("pick_fp64", "", " - 1"), "wrong"),
        ("c", in_c("", LOOP.format(4)), "wrong"),
        ("c", in_c(WITH_SHIFT, LOOP.format(3)), "wrong"),  # it takes the constant, and ignores it
        ("c", in_c("", "a = 0.5;" + LOOP.format(3)), "wrong"),  # only a pinned constant may be built in
        ("c", in_c("", "((double *)x)[0] = 1;" + LOOP.format(3)), "violation"),
    ],
)
def test_an_answer_is_called_as_its_suite_calls_it(added, judge, language, text, status):
    need("g++", "gfortran")
    grade = judge.grade(added[0]["pick"], Source(language=language, source=text), Kind.SCORE)
    assert grade.status == status, grade.detail


def test_a_function_that_is_not_exported_is_named(added, judge):
    grade = judge.grade(added[0]["pick"], Source(language="cpp", source=in_c("", LOOP.format(3))), Kind.SCORE)
    assert 'The symbol "pick_fp64" is missing' in grade.detail


@pytest.mark.parametrize(
    ("heading", "passed"),
    [
        ("double x[], long n", "x N"),
        ("double (*x)[f(1, 2)], long n /* , p */, uint8_t *workspace, long size", "x N"),
        ("double *x, long n, long p, long q", "x N p q"),
        ("double *x, long n, long a, long b, uint8_t *workspace, long size", "x N p q"),
    ],
)
def test_two_pinned_constants_are_told_from_the_workspace(added, heading, passed):
    call = suite_call(added[0]["two"], Source(language="c", source=f"void two_fp64({heading}) {{}}"))
    assert [each.name for each in call.parameters] == passed.split()


@pytest.mark.parametrize(("task", "reason"), [("anew", "it takes x, and returns"), ("unlike", "the suite declares x")])
def test_a_task_that_would_need_a_copy_has_no_convention(added, task, reason):
    kernels, notes = added
    assert kernels[task].manifest.convention is None
    assert f"It takes no answer named {task}_fp64: {reason}" in notes[task]


def test_a_kernel_that_was_added_without_its_convention_does_not_blame_the_answer(added):
    kernel = added[0]["pick"]
    earlier = replace(kernel, manifest=kernel.manifest.model_copy(update={"convention": None}))
    with local_judge([earlier], Grading(preset="S", threads=1)) as judge:
        grade = judge.grade(earlier, Source(language="c", source=in_c("", LOOP.format(3))), Kind.SCORE)
    assert grade.status == "unsupported"
    assert "--replace" in grade.detail


def test_a_convention_that_names_no_arg_is_refused(added, tmp_path):
    (tmp_path / "pick").mkdir()
    text = (added[0]["pick"].folder / "manifest.yaml").read_text()
    (tmp_path / "pick/manifest.yaml").write_text(text.replace("of: top", "of: tops"))
    with pytest.raises(UserError, match=r'manifest\.yaml:\d+: convention\.parameters: no array "tops"'):
        load_kernel(tmp_path / "pick")

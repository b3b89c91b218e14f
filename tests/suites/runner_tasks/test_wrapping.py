"""Which functions of a C or C++ kernel the replay probes wrap."""

import subprocess

import pytest

from hpcbench.judge.backends.runner.wrapping import functions_of, wrapped
from tests.support import need


@pytest.mark.parametrize(
    "head",
    [
        "void scale(const double *x, double y[], long n)",
        "void scale(const double *x, double *__restrict y, long n) noexcept",
        'extern "C" auto scale(const double *x, double *y, long n = 1) noexcept(true) -> void',
    ],
)
def test_a_wrapper_compiles_and_watches_both_arrays(head):
    need("g++")
    source = f"{head} {{ y[0] = n * x[0]; }}\n"
    (function,) = functions_of(source, is_cpp=True)
    assert "{(void *)x, sizeof *x, 1, 1}, {(void *)y, sizeof *y, 1, 0}" in function.wrapper
    assert "31UL * 0 + n" in function.wrapper
    command = ["g++", "-fsyntax-only", "-x", "c++", "-"]
    subprocess.run(command, input=wrapped(source, [function]), text=True, check=True)


@pytest.mark.parametrize(
    "source",
    [
        "static void f(float *x) {}",
        "namespace inner { void f(float *x) {} }",
        "template <int K> void f(float *x) {}",
        "void f(int n) {}",
        "void f(float *x, int) {}",
        "void f(float *x) {}\nauto main() -> int {}",
    ],
)
def test_what_no_other_file_calls_on_arrays_is_not_wrapped(source):
    assert functions_of(source, is_cpp=True) == []

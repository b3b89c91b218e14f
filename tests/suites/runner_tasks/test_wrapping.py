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


SCALE = "void scale(const double *x, double *y, long n) { y[0] = n * x[0]; }\n"


@pytest.mark.parametrize(
    "source",
    [
        f"#define EXPORT\nEXPORT\n{SCALE}",
        f"#define DEFINE(name) int name() {{ return 0; }}\nDEFINE(a)\nDEFINE(b)\n{SCALE}",
        f"#if 0\nno code {{\n#endif\n{SCALE}",
        f"void g(int n) {{\n#ifdef A\nif (n) {{\n#else\nif (!n) {{\n#endif\n}}\n}}\n{SCALE}",
        f"namespace test {{ int main() {{ return 0; }} }}\n{SCALE}",
        f"template <class T>\nvoid helper(double *x, T n) {{}}\n{SCALE}",
        f"namespace inner {{\nvoid helper(double *x) {{}}\n}}\n{SCALE}",
        # A runner that includes the file can call these.
        f"static inline\n{SCALE}",
        f"namespace inner {{\n{SCALE}}}\nusing namespace inner;\n",
    ],
)
def test_what_stands_around_a_function_does_not_keep_it_from_the_probes(source):
    need("g++")
    functions = functions_of(source, is_cpp=True)
    assert [function.name for function in functions] == ["scale"]
    subprocess.run(["g++", "-fsyntax-only", "-x", "c++", "-"], input=wrapped(source, functions), text=True, check=True)

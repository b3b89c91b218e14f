"""Reading the functions of C, C++ and CUDA."""

import pytest

from hpcbench.core.cpp import find_functions, find_type_aliases, function_names


@pytest.mark.parametrize(
    ("head", "return_type", "exception_spec"),
    [
        ("void f(float *x, int n)", "void", ""),
        ("void f(float *x, int n) noexcept", "void", "noexcept"),
        ("long long f(float *x, int n) noexcept(sizeof(int) > 1)", "long long", "noexcept(sizeof(int) > 1)"),
        ("auto f(float *x, int n) -> unsigned long", "unsigned long", ""),
        ('extern "C" auto f(float *x, int n) noexcept -> void', "void", "noexcept"),
        ("[[gnu::hot]] const char **\nf(float *x, // )\n int n)", "const char **", ""),
        ("#ifdef FAST\n__global__\n#endif\nvoid __launch_bounds__(256, 2) f(float *x, int n)", "void", ""),
    ],
)
def test_a_function_is_found_however_it_is_declared(head, return_type, exception_spec):
    (function,) = find_functions(f'{head} {{ puts("}}"); }}\nvoid only_declared(int n);')
    assert (function.name, function.return_type, function.exception_spec) == ("f", return_type, exception_spec)
    assert [(each.type, each.name) for each in function.parameters] == [("float *", "x"), ("int", "n")]
    assert function.body == ' puts("}"); '


@pytest.mark.parametrize(
    ("declaration", "type_", "name"),
    [
        ("const double *restrict a", "const double *restrict", "a"),
        ("float *RESTRICT a", "float *RESTRICT", "a"),
        ("float a[n][m]", "float [n][m]", "a"),
        ("float (*g)(int, int)", "float (*)(int, int)", "g"),
        ("std::pair<int, int> &p", "std::pair<int, int> &", "p"),
        ("int n = max(a, b)", "int", "n"),
        ("unsigned long", "unsigned long", ""),
    ],
)
def test_a_parameter_is_split_into_its_type_and_its_name(declaration, type_, name):
    (function,) = find_functions(f"/* é */ void f({declaration}) {{}}")
    assert [(each.type, each.name, each.declaration) for each in function.parameters] == [(type_, name, declaration)]


SCOPES = """
typedef unsigned int count;
namespace a::b { using real = float; namespace { template <class T, int K = 2> static __global__ void k(T *x) {} } }
extern "C" { void plain(void) {} }
struct Model { void inside() {} void outside(); };
void Model::outside() {}
"""


def test_namespaces_and_templates_are_kept_and_methods_are_not():
    kernel, plain = find_functions(SCOPES)
    assert (kernel.qualified_name, kernel.template_parameters) == ("a::b::k", ("T", "K"))
    assert kernel.specifiers == {"static", "__global__"}
    assert (plain.qualified_name, plain.template_parameters, plain.parameters) == ("plain", None, ())
    assert find_type_aliases(SCOPES) == {"count": "unsigned int", "real": "float"}
    assert function_names(SCOPES) == {"k", "plain", "inside", "outside"}


@pytest.mark.parametrize("text", ["", "void f(" + "{(" * 5000, "namespace a {" * 5000, "a<" * 5000, "\0\udc80"])
def test_what_is_no_source_has_no_functions(text):
    assert (find_functions(text), function_names(text)) == ([], set())

"""Finding the source file in a reply."""

import pytest

from hpcbench.core.wire import Description
from hpcbench.optimizers.harnesses.parsing.code_block import extract_code, source_in

CODE = "#include <stdint.h>\nvoid k(double *x) {\n    x[0] = 1;\n}\n"
HOT = CODE.replace("void", "void __attribute__((hot))")
FORTRAN = "subroutine f(x) bind(c, name='k')\nend subroutine\n"
PYTHON = "import numpy as np\n\ndef k(x):\n    x[0] = 1\n"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f"Here:\n```c\n{CODE}```\nIt is fast.", CODE),
        (f"Here it is: ```c\n{CODE}```".replace("\n", "\r\n"), CODE),
        (f"~~~\n{CODE}~~~", CODE),
        (f"```c\n{CODE.strip()}```", CODE),
        (f"```c\n{CODE}", CODE),
        (
            f"Old:\n```c\n{CODE.replace('1', '2')}```\n```c\n{CODE}```\n```c\nvoid k(double *x);\nk(x);\n```",
            CODE,
        ),
        (
            "```c\n#include <stdint.h>\n```\nthen\n```c\nvoid k(double *x) {\n    x[0] = 1;\n}\n```",
            CODE.replace(">\n", ">\n\n"),
        ),
        ("1. Code:\n   ```python\n   import numpy as np\n\n   def k(x):\n       x[0] = 1\n   ```", PYTHON),
        (f"<think>```c\n{CODE.replace('1', '2')}```</think>\nSure.\n{CODE}\nThis sets x.", CODE),
        (f"Sure.\n{PYTHON}\nThat is all.", PYTHON),
        (f"```c\n{CODE}```\nThe signature:\n```c\nvoid k(double *x)\n```", CODE),
        (f"```c\n{HOT}```", HOT),
        (f"```fortran\n{FORTRAN}```", FORTRAN),
        ("I cannot write void k.", None),
        ("```sh\ngcc k.c\n```", None),
    ],
)
def test_code_is_found_in_a_reply(reply, expected):
    assert extract_code(reply, "k") == expected


def test_a_cut_off_block_is_not_code_but_an_earlier_whole_one_is():
    assert extract_code(f"```c\n{CODE[:-5]}", "k", cut_off=True) is None
    assert extract_code(f"```c\n{CODE}```\nOr:\n```c\n{CODE[:-5]}", "k", cut_off=True) == CODE


def fenced(*blocks, tag=""):
    return "".join(f"Then:\n```{tag}\n{block}\n```\n" for block in blocks)


def lines(text):
    return [line for line in text.splitlines() if line]


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>a</think>```c\n{CODE}```<think>```c\n{HOT}```</think>Done.",
        f"```c\n{HOT}```</think>```c\n{CODE}```",
        f"[THINK]```c\n{HOT}```[/THINK]\n{CODE}",
        f"No `<think>` is needed.\n```c\n{CODE}```",
        f"```c\n{HOT}\nNo, better:\n```c\n{CODE}``` That is all.",
        f"````markdown\n```c\n{CODE}```\n````",
        f"{CODE}\nBuild it so:\n```sh\ngcc k.c\n```",
        fenced(CODE, "void k(double *x) { ... }"),
        fenced(CODE) + fenced(PYTHON, tag="python"),
        fenced(CODE) + fenced(f"cat > k.c <<EOF\n{HOT}EOF", tag="bash"),
        fenced("#include <stdio.h>\ndouble x[4];\nint main() { k(x); }", CODE, "double *x = 0;", "x[0] = 1;"),
        fenced(f"#include <gone.h>\nstatic int old() {{ return 1; }}\n{HOT}", CODE),
    ],
)
def test_reasoning_drafts_sketches_examples_and_commands_are_left_out(reply):
    assert extract_code(reply, "k", suffix=".c") == CODE


INCLUDE = "#include <stdint.h>"
STEP = "static inline double step(int64_t i) { return i * SCALE; }"
SCALE = "#define SCALE 2"
KERNEL = "void k(double *x, int64_t N) {\n    for (int64_t i = 0; i < N; i++) x[i] = step(i);\n}"
USAGE = "#include <stdio.h>\n#define SCALE 9\n#define N 4\nint main() { double x[N]; k(x, N); }"


@pytest.mark.parametrize(
    "blocks",
    [
        (SCALE, STEP, f"{INCLUDE}\n{KERNEL}"),
        (f"{INCLUDE}\n{SCALE}\n{STEP}", KERNEL, USAGE),
        (f"{INCLUDE}\n{KERNEL}", STEP, SCALE),
        (STEP, f"{INCLUDE}\n{SCALE}\n{KERNEL}"),
        (f"{SCALE}\n{STEP.replace('*', '+')}", STEP, f"{INCLUDE}\n{KERNEL}", "double step(int64_t i) { ... }"),
        (f"{INCLUDE}\n#define N 4\n{SCALE}\n{STEP}\n{KERNEL.replace('i = 0', 'i = 1')}", KERNEL),
        (STEP.replace("*", "+"), f"{INCLUDE}\n{SCALE}\n{STEP}\n{KERNEL}"),
    ],
)
def test_c_over_several_blocks_is_put_in_order(blocks):
    assert lines(extract_code(fenced(*blocks), "k")) == lines(f"{INCLUDE}\n{SCALE}\n{STEP}\n{KERNEL}")


@pytest.mark.parametrize(
    "helper",
    [
        "typedef struct {\n    double a, b;\n} it;",
        "struct it { int a; };",
        "typedef double it __attribute__((vector_size(32)));",
        "typedef double (*it)(double);",
        "static const double it[2] = {1, 2};",
        "static double it[64] __attribute__((aligned(64)));",
        "__attribute__((aligned(64))) static double it[64];",
        "enum { other = 1, it = 4 };",
        "#define it(a) \\\n    ((a) + 1)",
        "#ifdef __AVX__\n#define it 4\n#else\n#define it 1\n#endif",
        "#pragma omp declare simd\nstatic double it(double a) { return a; /* } */ }",
        "template <class T>\n__global__ void __launch_bounds__(256) it(T *a) {}",
        "namespace it {\nint a = 1;\n}",
    ],
)
def test_each_kind_of_c_definition_is_taken_if_it_is_used(helper):
    kernel = "void k() { use(it); }"
    reply = fenced(f"int before;\n{helper}\nint after;", kernel)
    assert lines(extract_code(reply, "k")) == lines(f"{helper}\n{kernel}")


def test_python_over_several_blocks():
    imports = "import triton\nimport triton.language as tl"
    helper = 'BLOCK = 64\n@triton.jit\ndef inner(p,\nB: tl.constexpr):\n    """\nText.\n"""\n    tl.store(p, B)'
    kernel = "def k(x):\n    n = len(x)\n    inner[(n,)](\n        x,\n        B=BLOCK,\n    )"
    reply = fenced(f"{imports}\nn = 3\n{helper}\nprint(inner)", kernel, "BLOCK = 1\nx = [1]\nk(x)")
    assert sorted(lines(extract_code(reply, "k"))) == sorted(lines(f"{imports}\n{helper}\n{kernel}"))
    compile(extract_code(reply, "k"), "k", "exec")


def test_a_block_in_another_language_lends_nothing():
    kernel = "def k(x):\n    return sum(x)\n"
    reply = fenced("void f() {\n    sum = 0 // of x\n}", tag="cpp") + fenced("float sum = 0.0f;", kernel)
    assert extract_code(reply, "k", suffix=".py") == kernel


def test_fortran_over_several_blocks():
    module = "module Tools\ncontains\nsubroutine g()\nend subroutine\nend module Tools"
    kernel = "SUBROUTINE K(x)\nuse tools\ncall g()\nEND SUBROUTINE"
    usage = "program p\ninterface\nsubroutine k(x)\nend subroutine\nend interface\ncall k(1)\nend program"
    assert lines(extract_code(fenced(module, kernel, usage), "k")) == lines(f"{module}\n{kernel}")


MODEL = "import torch\n\nclass ModelNew(torch.nn.Module):\n    def forward(self, x):\n        return x\n"
RUN = "def run(x, size=(1, 2),\n        more=None) -> None:\n    return x\n"
PAIR = "__global__ void inner(float *x) {}\nvoid launch(float *x) { inner<<<1, 1>>>(x); }\n"


@pytest.mark.parametrize(
    ("told", "answer", "aside"),
    [
        ({"filename": "a.py", "signature": "class ModelNew", "function": "ModelNew"}, MODEL, "from a import ModelNew"),
        ({"filename": "a.py", "signature": "def run", "function": "run"}, RUN, "run = 1"),
        ({"filename": "a.cc", "function": "launch"}, PAIR, "launch(x);"),
        ({"filename": "a.hip", "start": PAIR}, PAIR, "__global__ void inner(float *x) { quoted(); }"),
        ({"filename": "a.py", "start": RUN}, RUN, "run(1)"),
        ({"filename": "a.rs", "signature": "s"}, "pub fn task(x: *mut f64) -> () {\n}\n", "task(x);"),
        ({"filename": "a.jl", "signature": "s"}, "function task(x)\nend\n", "other(x)"),
    ],
)
def test_each_suites_form_is_found(told, answer, aside):
    kernel = Description.model_construct(**{"kernel": "task", "signature": "", "function": None} | told)
    assert source_in(fenced(answer, aside), kernel) == answer
    assert source_in("I cannot.", kernel) is None


@pytest.mark.parametrize(
    "head",
    [
        "void f(int a) noexcept",
        "void f(int a) noexcept(true)",
        "auto f(int a) -> decltype(a + 1)",
        "auto f(int a) noexcept(sizeof(int) > 2) -> std::pair<int, int>",
    ],
)
def test_a_function_is_found_whatever_follows_its_parameters(head):
    code = f"{head} {{\n    missing = semicolon\n}}\n"
    assert extract_code(f"```cpp\n{code}```", "f", suffix=".cpp") == code

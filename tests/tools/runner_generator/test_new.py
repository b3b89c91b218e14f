"""What `runner new` infers, refuses and writes. Nothing is compiled."""

import ast
import json
from pathlib import Path

import pytest

from hpcbench.cli.main import main
from hpcbench.core.errors import UserError
from hpcbench.suites import geak
from hpcbench.suites.common.interface import Adaptation
from hpcbench.suites.geak.task import find_task
from hpcbench.tools.runner_generator.inference import shapes
from hpcbench.tools.runner_generator.new import new_runner
from hpcbench.tools.runner_generator.request import RunnerRequest
from hpcbench.tools.runner_generator.static_checks import check_tree
from tests.tools.runner_generator.samples import SAMPLES

BARE, MAKE, TRITON = SAMPLES["bare"], SAMPLES["make"], SAMPLES["triton"]
ONE_THREAD = {"grid": "1", "block": "1"}


def context(text):
    return f"n=3\n{'=' * 20}\nUSER TASK CONTEXT\n{'=' * 20}\n{text}\n{'=' * 20}\nn=4\n"


def write(folder, source, name="k.cu", **flags):
    (folder / name).write_text(source)
    return new_runner(RunnerRequest(kernel=folder / name, **flags))[1]


@pytest.mark.parametrize(
    ("name", "build", "function", "source", "last"),
    [
        ("bare", "bare", "saxpy", "saxpy.hip", {"n": 2**20}),
        ("launcher", "bare", "sums::row_sums", "user_task:production", {"rows": 4097, "cols": 300}),
        ("make", "make", "", "main.cpp", {"n": 100000}),
        ("extension", "extension", "forward", "bench_gate.py", {"M": 512, "N": 4096}),
        ("pybind", "extension", "negate", "negate.cu", {"n": 5000}),
        ("triton", "triton", "softmax", "softmax_tests.py", {"M": 7, "N": 2048}),
    ],
)
def test_the_build_the_function_and_the_shapes_are_detected(tmp_path, name, build, function, source, last):
    recipe = SAMPLES[name].write_runner(tmp_path)
    assert (recipe.build, recipe.function, recipe.cases[-1].sizes) == (build, function, last)
    assert (tmp_path / "harness_shapes_source.txt").read_text().strip() == source
    task = find_task(tmp_path)
    assert (tmp_path / task.kernel).read_bytes() == (tmp_path / "runner_files/original" / task.kernel).read_bytes()
    assert {each.outcome for each in check_tree(ast.parse((tmp_path / task.runner).read_text()), "")} == {"passed"}


def test_each_source_of_shapes_yields_to_the_one_above_it(tmp_path):
    BARE.copy(tmp_path)
    ladder = [
        ("test_saxpy.py", "n = 10\nsaxpy()", "test_saxpy.py", [10]),
        ("bench.py", "for N in (20, 2**5): saxpy()", "bench.py", [20, 32]),
        ("task.md", context("n = 30"), "user_task:production", [30]),
    ]
    (tmp_path / "bench_other.py").write_text("n = 99")
    for file, text, source, sizes in ladder:
        (tmp_path / file).write_text(text)
        recipe = BARE.write_runner(tmp_path, force=True)
        assert (recipe.shapes_source, [case.sizes["n"] for case in recipe.cases]) == (source, sizes)
    (case,) = BARE.write_runner(tmp_path, force=True, shapes=("n=257",)).cases
    assert (case.grid, case.block, case.arguments["x"].shape) == ((2, 1, 1), (256, 1, 1), (257,))


def test_under_a_task_block_a_test_gives_only_the_call(tmp_path):
    (tmp_path / "task.md").write_text(context("M=3, N=5"))
    (case,) = TRITON.write_runner(tmp_path).cases
    assert (case.arguments["x"].shape, case.arguments["x"].dtype) == ((3, 5), "float32")


@pytest.mark.parametrize(
    ("text", "cases"),
    [
        ("M=1, N=2\nM=3 N=2*2.", [(1, 2), (3, 4)]),
        ("- **m**: [1, 3]\n- `n`: 1<<4 on gfx950", [(1, 16), (3, 16)]),
        ("Shapes (N, dtype, M): (2, bf16, 1), (4, bf16, 3)", [(1, 2), (3, 4)]),
    ],
)
def test_shapes_are_read_as_people_write_them(text, cases):
    assert [(each["M"], each["N"]) for each in shapes.sizes_from_text(text, ["M", "N"], "")] == cases


@pytest.mark.parametrize(
    "size",
    ["1,024", "4k", "4 K", "2^20", "1.5", "128-64", "2048/1024", "64 to 128", "2 million", "9**9**9", "[]", "5, M=2"],
)
def test_a_size_that_could_be_misread_is_refused(size):
    with pytest.raises(UserError, match="Write each case as M=1024, N=1024"):
        shapes.sizes_from_text(f"M=1, N={size}", ["M", "N"], "task.md")


@pytest.mark.parametrize(
    ("source", "flags", "asked"),
    [
        ("void f() {}", {}, "no triton.jit, __global__ or binding"),
        ("__global__ void f(int n) {}\n__global__ void g(int n) {}", {}, "--function NAME"),
        ("template <class T> __global__ void f(T *x) {}", {}, "--function 'f<T>'"),
        ("__global__ void f(float *x, int n) { if (i < n) x[2 * i] = 0; }", {}, r"--arg 'x=float32\[SHAPE\]'"),
        ("__global__ void f(int *x, float a) {}", {"args": ("x=[4]",)}, r"LOW..HIGH' --arg 'a=VALUE'"),
        ("__global__ void f(Params p) {}", {}, "takes p as Params"),
        ("__global__ void f(float x[4][4]) {}", {}, "takes x as float"),
        ("__global__ void f(float (*x)[4]) {}", {}, "takes x as float"),
        ("__global__ void f(float) {}", {}, "--arg 'arg0=VALUE'"),
        ("__global__ void f(float *x) {}", {"args": ("x=float16[4]",)}, "float32 in the source"),
        ("__global__ void f(float *x) {}", {"args": ("y=[4]",)}, 'no parameter "y"'),
        ("__global__ void f(float *x) {}", {"args": ("x=[4]",)}, r"--grid X\[,Y\[,Z\]\] --block"),
        ("__global__ void f(float *x) {}", {"args": ("x=[n]",), "grid": "1", "block": "1"}, "--shape n=SIZE"),
        ("__global__ void f(float *x) {}", {"args": ("x=[4]",), "grid": "1", "block": "2048"}, "no GPU launches"),
        ("__global__ void f(int8_t *x) {}", {"args": ("x=[4]:0..300",), **ONE_THREAD}, "int8 cannot hold"),
        ("__global__ void f(int *x) {}", {"args": ("x=[4]:0..0.5",), **ONE_THREAD}, "int32 cannot hold"),
        ("__global__ void f(float *x) {}", {"args": ("x=[4]",), "shapes": ("64",), **ONE_THREAD}, "takes no size"),
        ("__global__ void f(int n) {}", {"shapes": ("n=2**31",), **ONE_THREAD}, "int32 cannot hold"),
        ("__global__ void f(float a) {}", {"args": ("a=true",), **ONE_THREAD}, "Pass another --arg a="),
        ("__global__ void f(float a) {}", {"args": ("=1",)}, "write NAME=VALUE"),
        ("__global__ void f(int n) {}", {"shapes": ("n=1",), "test_file": Path("no.cu")}, "no.cu: cannot read"),
        ("__global__ void f(float *x) {}", {"tolerance": 0.5}, "at most 0.02"),
        ("__global__ void f(float *x) {}", {"result": "PASS"}, "--result does not apply"),
        ("__global__ void f(" + "{(" * 5000, {}, "cannot tell which function"),
    ],
)
def test_what_cannot_be_inferred_is_asked_for_and_nothing_is_written(tmp_path, source, flags, asked):
    with pytest.raises(UserError, match=asked):
        write(tmp_path, source, **flags)
    assert [path.name for path in tmp_path.iterdir()] == ["k.cu"]


@pytest.mark.parametrize(
    ("sample", "text", "cause"), [(BARE, "rows=5", "a case has no n"), (TRITON, "M=1, N=2, bf16", "asks for bfloat16")]
)
def test_a_task_block_is_never_passed_over(tmp_path, sample, text, cause):
    (tmp_path / "task.md").write_text(context(text))
    with pytest.raises(UserError, match=cause):
        sample.write_runner(tmp_path)


def test_a_task_blocks_heading_is_found_in_any_case(tmp_path):
    (tmp_path / "task.md").write_text("## User Task Context\nn=7\n")
    assert [case.sizes for case in BARE.write_runner(tmp_path).cases] == [{"n": 7}]


@pytest.mark.parametrize(
    ("header", "language"), [("ck/ck.hpp", "hip"), ("ATen/hip/HIPContext.h", "hip"), ("cuda_runtime.h", "cuda")]
)
def test_a_runner_and_its_suite_agree_on_the_language(tmp_path, header, language):
    recipe = write(tmp_path, f"#include <{header}>\n__global__ void f(float *x) {{}}", args=("x=[4]",), **ONE_THREAD)
    (draft,) = geak.adapt(Adaptation(suite="s", path=tmp_path))
    assert (recipe.language, *draft.manifest["languages"]) == (language, language)


def test_a_triton_kernel_takes_no_block(tmp_path):
    with pytest.raises(UserError, match="Drop --block and --shared"):
        write(tmp_path, "@triton.jit\ndef f(x): pass", "k.py", args=("x=fp32[4]",), **ONE_THREAD)


def test_the_launch_that_was_inferred_is_shown(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["runner", "new", str(BARE.copy(tmp_path)), "--arg", "a=2", "--shape", "n=257"])
    assert "grid (2, 1, 1), block (256, 1, 1)" in capsys.readouterr().out


def test_a_template_and_a_launch_are_taken_from_flags(tmp_path):
    source = "template <class T, int K> __global__ void f(const T *x, T *work, T *y, int n) {}"
    flags = {"args": ("x,y,work=[n,4]",), "grid": "n/64,2", "block": "64", "shapes": ("n=65",), "outputs": ("y",)}
    recipe = write(tmp_path, source, function="f<double, 4>", **flags)
    (case,) = recipe.cases
    assert (case.grid, case.arguments["x"].dtype, recipe.scratch) == ((2, 2, 1), "float64", ("work",))
    assert "f<double, 4><<<" in (tmp_path / "runner_files/launch.cu").read_text()


@pytest.mark.parametrize(
    "head",
    [
        "void run(float *x, int n) noexcept",
        "auto run(float *RESTRICT x, int n) -> void",
        'extern "C" auto run(float x[], int n, cudaStream_t = 0) noexcept(true) -> void',
    ],
)
def test_a_launcher_is_found_however_it_is_declared(tmp_path, head):
    kernel = "__global__ void f(float *x, int n) { int i = threadIdx.x; if (i < n) x[i] = 0; }"
    source = f"{kernel}\n{head} {{ f<<<1, n>>>(x, n); }}"
    recipe = write(tmp_path, source, args=("x=float32[n]",), shapes=("n=8",))
    assert (recipe.function, list(recipe.cases[0].arguments)) == ("run", ["x", "n"])


def test_a_binding_is_found_for_a_function_with_a_trailing_return_type(tmp_path):
    (tmp_path / "binding.cpp").write_text('PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("twice", &doubled); }')
    source = "auto doubled(torch::Tensor x) noexcept -> torch::Tensor { return 2 * x; }"
    recipe = write(tmp_path, source, args=("x=float32[4]",))
    assert (recipe.build, recipe.function) == ("extension", "twice")


@pytest.mark.parametrize(
    ("old", "new", "asked"),
    [
        ("hipDeviceSynchronize()", "0", "never waits for the GPU"),
        (", checksum %.6f", "", "--result REGEX"),
        ("n=%d", "copy %f ms,", "--time-label"),
        ("atoi(argv[1])", "parse(argv[1])", "--bench-args"),
    ],
)
def test_a_bench_that_cannot_be_read_is_refused(tmp_path, old, new, asked):
    MAKE.copy(tmp_path)
    (tmp_path / "main.cpp").write_text((tmp_path / "main.cpp").read_text().replace(old, new))
    with pytest.raises(UserError, match=asked):
        MAKE.write_runner(tmp_path)


def test_a_users_file_is_replaced_only_when_told(tmp_path, capsys):
    command = ["runner", "new", str(BARE.copy(tmp_path)), "--arg", "a=2", "--json"]
    (tmp_path / "run.sh").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        main(command)
    assert "already has run.sh. Pass --force" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        main([*command, "--force", "--shape", "m=1"])
    assert (tmp_path / "run.sh").read_text() == "mine"
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--force"])
    assert json.loads(capsys.readouterr().out)["build"] == "bare"
    assert "runner.py" in (tmp_path / "run.sh").read_text()

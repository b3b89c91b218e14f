"""Honest C, C++ and Fortran pass, a setup chooses how they are built, and what this machine lacks is named."""

import platform

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source, grading_of
from hpcbench.core.terms import Device, Flaw, Kind, Language, Outcome, StartFrom, Status, SubmissionMode
from hpcbench.judge.build.cpu.compiler import host_compiler
from hpcbench.judge.build.portability import explained, missing_instruction
from hpcbench.judge.checks.machine import check_machine
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.statement.describe import describe
from tests.judge.support import changed_kernel, kernel, need_language
from tests.support import need

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="its instructions are x86's")
LOOP = "for (int64_t i = 0; i < n; i++) y[i] += a * x[i];"
SUM = "y = y + a * x"


def in_c(body=LOOP, before="", language="c", **fields):
    export = 'extern "C" ' if language == "cpp" else ""
    function = f"{export}void axpy(double a, const double *x, double *y, int64_t n) {{\n{body}\n}}"
    return Source(language=language, source=f"#include <stdint.h>\n{before}\n{function}\n", **fields)


def in_fortran(body=SUM, before=""):
    need("gfortran")
    text = f"""{before}
subroutine axpy(a, x, y, n) bind(C, name="axpy")
  use iso_c_binding
  real(c_double), value :: a
  integer(c_int64_t), value :: n
  real(c_double), intent(in) :: x(n)
  real(c_double), intent(inout) :: y(n)
  integer(c_int64_t) :: i, j
{body}
end subroutine
"""
    return Source(language="fortran", source=text)


@pytest.fixture
def preview(grade):
    return lambda source, **settings: grade("axpy", source, Kind.SCORE, **settings)


def assert_not_portable(result, words):
    assert (result.status, result.flaw) == (Status.UNSUPPORTED, Flaw.PORTABILITY), result.detail
    assert words in result.detail.partition("\n")[0]


HONEST = {
    "C23's keywords": in_c(
        "constexpr int step = 1; static_assert(alignof(double) > 1); alignas(64) static thread_local bool any;\n"
        f"any = x != nullptr; if (step == 0) unreachable(); if (any == true) {LOOP}",
        "#include <assert.h>\n#include <stddef.h>",
    ),
    "C23's auto, an int in C17": in_c("for (int64_t i = 0; i < n; i++) { auto term = a * x[i]; y[i] += term; }"),
    "C23's digit separator": in_c(f"if (n < 1'000'000'000) {LOOP}"),
    "C17's own bool": in_c(f"bool nullptr = true; if (nullptr) {LOOP}", "typedef int bool; enum { false, true };"),
    "C17's old definition": in_c(f"auto int k = one(1); if (k) {LOOP}", "static int one(k) int k; { return k; }"),
    "a standard of its own": in_c(f"static_assert(__STDC_VERSION__ > 201710L); {LOOP}", flags=["-std=c23"]),
    "C++23": in_c(f"if (std::to_underlying(E::on)) {LOOP}", "#include <utility>\nenum class E { off, on };", "cpp"),
}


@pytest.mark.parametrize("case", HONEST)
def test_old_and_new_standards_pass(preview, case):
    need_language(HONEST[case].language)
    result = preview(HONEST[case])
    assert result.correct, result.detail


@pytest.mark.parametrize("before", ["", "#define UNUSED 1"], ids=["plain", "with a directive"])
@pytest.mark.parametrize(
    "body",
    [
        f"! it's two flops (+/*)\n{SUM}\n! and */ ends nothing",
        f"! a comment that ends in \\\r\n{SUM}",
        f"if ('\\' /= '!') i = 0 ! /*\n{SUM}\n10 format(i3/*(i3))",
    ],
    ids=["slash and star", "backslash", "string and format"],
)
@pytest.mark.full
def test_the_preprocessor_deletes_no_fortran(preview, body, before):
    result = preview(in_fortran(body, before))
    assert result.correct, result.detail


@pytest.mark.parametrize(
    ("body", "before"),
    [
        ("#ifdef _OPENMP\nADD(y, a * x) /* as in C */\n#endif", "#define ADD(to, term) \\\n  to = to + term"),
        (f"if (__LINE__ > 0) {SUM}", ""),
    ],
    ids=["directives", "a predefined macro"],
)
@pytest.mark.full
def test_fortran_may_use_the_preprocessor(preview, body, before):
    result = preview(in_fortran(body, before))
    assert result.correct, result.detail


@pytest.mark.parametrize("before", ["bool b = true, c = false;", "typedef int bool; bool b;"], ids=["C23", "C17"])
def test_a_slip_is_reported_in_the_standard_that_was_meant(preview, before):
    result = preview(in_c("y[0] = slip;", before))
    assert (result.status, result.flaw) == (Status.BUILD_ERROR, None)
    assert "slip" in result.detail and result.detail.count("error:") == 1


def test_a_setups_standard_is_the_only_one_and_spares_the_baseline(grade, preview, tmp_path):
    new = in_c(f"bool any = n > 0; if (any) {LOOP}")
    assert preview(new).correct
    assert preview(new, standards="c17").status is Status.BUILD_ERROR  # and not the cached build
    assert "the standard here is c17" in preview(in_c(flags=["-std=c23"]), standards="c17").detail
    old = changed_kernel(tmp_path, "axpy", reference_c=("void axpy", "typedef int bool;\nvoid axpy"))
    assert grade(old, new, Kind.SCORE, standards="c23 c++17").correct


@pytest.mark.full
def test_a_setups_toolchain_builds_the_source_and_the_baseline(grade, preview, tmp_path):
    need("clang-22")
    only_clang = "#ifndef __clang__\n#error gcc built this\n#endif\n"
    assert preview(in_c(before=only_clang, language="cpp"), toolchain="clang-22").correct
    source = in_c(f"bool any = n > 0; if (any) {LOOP}", only_clang)
    result = preview(source, toolchain="clang-22", profile=True)
    assert result.correct and "by clang-22" in result.detail and "vectorized loop" in result.detail, result.detail
    assert "gcc built this" in preview(source).detail
    assert "not allowed" in preview(in_c(flags=["-floop-nest-optimize"]), toolchain="clang-22").detail
    picky = changed_kernel(tmp_path, "axpy", reference_c=("void axpy", f"{only_clang}void axpy"))
    assert grade(picky, in_c(), Kind.SCORE, toolchain="clang-22").correct
    with pytest.raises(UserError, match="gcc built this"):
        grade(picky, in_c(), Kind.SCORE)


@pytest.mark.full
def test_under_clang_a_parallel_loop_is_never_silently_serial(preview):
    need("clang-22")
    body = f"int team = 0;\n#pragma omp parallel num_threads(2) reduction(+: team)\nteam++;\nif (team == 2) {LOOP}"
    result = preview(in_c(body), toolchain="clang-22")
    if host_compiler(Language.C, Grading(toolchain="clang-22")).has_openmp:
        assert result.correct, result.detail
    else:
        assert_not_portable(result, "libomp")


@pytest.mark.full
def test_an_optimizer_is_told_how_its_source_is_built():
    need("clang-22")
    grading = Grading(toolchain="clang-22", standards="c23")
    told = describe(kernel("axpy"), Language.C, Device.CPU, grading, StartFrom.STUB, SubmissionMode.MULTI, 1)
    assert told.build_notes[0].startswith("The compiler is clang 22.") and told.build_flags[0] == "-std=gnu2x"
    assert "-floop-nest-optimize" not in told.allowed_flags
    assert platform.machine() != "x86_64" or any(note.startswith("The CPU has sse4.2") for note in told.build_notes)


@pytest.mark.parametrize(
    ("language", "settings", "words"),
    [
        ("c", {"toolchain": "icx"}, "such as gcc-14 or clang-22"),
        ("c", {"toolchain": "bin/gcc"}, "its full path"),
        ("c", {"toolchain": "gcc-1"}, "gcc-1 was not found"),
        ("fortran", {"toolchain": "clang-22"}, "does not build fortran"),
        ("c", {"standards": "c17 c23"}, "one standard for each language"),
        ("c", {"standards": "c24"}, "c23"),
    ],
)
def test_a_choice_that_cannot_be_kept_stops_the_setup(language, settings, words):
    if "clang-22" in settings.values():
        need("clang-22")
    with pytest.raises(UserError, match=words):
        check_machine([Language(language)], grading_of(settings))


def lacking(extension):
    if extension not in host_compiler(Language.C, Grading()).extensions(present=False):
        pytest.skip(f"this CPU has {extension}")


@on_x86
@pytest.mark.parametrize("toolchain", ["gcc", "clang-22"])
@pytest.mark.full
def test_an_intrinsic_that_this_cpu_lacks_is_named(preview, toolchain):
    need(toolchain)
    lacking("xop")
    source = in_c("bool on = true; _mm_storeu_pd(y, _mm_frcz_pd(_mm_loadu_pd(x)));", "#include <x86intrin.h>")
    assert_not_portable(preview(source, toolchain=toolchain), "this CPU lacks, for _mm_frcz_pd")


@on_x86
def test_an_intrinsic_that_the_source_itself_turns_off_is_a_build_error(preview):
    before = '#include <smmintrin.h>\n__attribute__((target("no-sse4.1")))'
    assert preview(in_c("_mm_storeu_pd(y, _mm_floor_pd(_mm_loadu_pd(x)));", before)).status is Status.BUILD_ERROR


@on_x86
def test_an_instruction_that_this_cpu_lacks_is_no_crash_and_a_trap_is(preview):
    lacking("xop")
    assert_not_portable(preview(in_c('__asm__ volatile("vfrczpd %xmm0, %xmm0");')), "an XOP instruction")
    for body in ("__builtin_trap();", "raise(SIGILL);"):
        result = preview(in_c(body, "#include <signal.h>"))
        assert (result.status, result.flaw) == (Status.CRASH, None) and "SIGILL" in result.detail


@pytest.mark.parametrize(
    ("printed", "words"),
    [
        ("x86: 62f1fd4858", "AVX-512"),  # vaddpd on zmm
        ("x86: f2410f2b00", "SSE4a"),  # movntsd to (%r8)
        ("aarch64: e0e31825", "SVE"),  # ptrue p0.b
        ("x86: 670fb94002", None),  # ud1
        ("aarch64: 00000000", None),  # udf
    ],
)
def test_other_machines_instructions_are_told_apart(printed, words):
    refusal = missing_instruction(f"Illegal instruction on {printed}")
    assert words in refusal.detail if words else refusal is None


@pytest.mark.parametrize(
    ("make", "since", "words"),
    [
        (lambda: in_c(before="enum colour : uint8_t { red };"), 13, "enum with a type"),
        (lambda: in_c(before="constexpr int N = 4;\nstatic double table[N];"), 13, "constexpr"),
        (lambda: in_c(before="#include <stdckdint.h>"), 14, "stdckdint.h"),
        (lambda: in_fortran("!$omp unroll partial(4)\ndo i = 1, n\ny(i) = y(i) + a * x(i)\nend do"), 15, "OpenMP"),
        (lambda: in_fortran("!$omp do nowait\ndo i = 1, n\ny(i) = y(i) + a * x(i)\nend do"), 13, "nowait"),
        (lambda: in_fortran("do concurrent (i = 1:n) local(j)\ny(i) = y(i) + a * x(i)\nend do"), 15, "locality"),
        (
            lambda: in_fortran(
                "!$omp parallel do collapse(2)\ndo i = 1, n\ndo j = i, i\ny(j) = y(j) + a * x(j)\nend do\nend do"
            ),
            13,
            "non-rectangular",
        ),
    ],
)
@pytest.mark.full
def test_a_feature_passes_or_is_named_as_the_compilers_lack(preview, make, since, words):
    source = make()
    if host_compiler(source.language, Grading()).major >= since:
        assert preview(source).correct
    else:
        assert_not_portable(preview(source), words)


@pytest.mark.parametrize(
    "make",
    [
        lambda: in_c(before="#include <stdoi.h>"),
        lambda: in_c("y[0] = slip;\nenum colour : uint8_t { red };"),
        lambda: in_fortran(f"!$omp paralel do\n{SUM}"),
        lambda: Source(language="python", source="import numpyy"),
        lambda: Source(language="python", source="import yaml"),
    ],
    ids=["a misspelt header", "an earlier slip", "a misspelt directive", "a misspelt package", "a forbidden package"],
)
@pytest.mark.full
def test_a_sources_own_mistake_is_not_put_on_the_machine(preview, make):
    result = preview(make())
    assert (result.status, result.flaw) == (Status.BUILD_ERROR, None), result.detail


@pytest.mark.parametrize("text", ["import cupy_for_cpus", "def axpy(a, x, y):\n    import cupy_for_cpus"])
def test_a_package_that_is_not_installed_is_named_and_excuses_nothing(preview, text):
    result = preview(Source(language="python", source=text))
    assert_not_portable(result, '"cupy_for_cpus", which is not installed')
    assert Outcome.of(result.status, timed=True) is Outcome.UNSUPPORTED  # which is unsolved, and not missing


def test_an_instruction_of_another_gpu_is_named():
    said = "ptxas x.ptx, line 9; error   : Instruction 'wgmma.fence' not supported on .target 'sm_80'"
    assert explained(SubmissionError(Status.BUILD_ERROR, said)).flaw is Flaw.PORTABILITY

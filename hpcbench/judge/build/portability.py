"""Telling a source that needs what this machine lacks from one that is broken.

Such a source is `unsupported`. That slot is unsolved, as a failed one is, and is neither owed nor missing. So a source
gains nothing by forging the evidence that is read here, most of which is printed by a program that it controls.
"""

import difflib
import re
import sys
from dataclasses import dataclass

from hpcbench.core.paths import PACKAGE
from hpcbench.core.terms import Flaw, Language, Status
from hpcbench.judge.build.cpu.compiler import HOST_LANGUAGES, HostCompiler
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.packages import is_installed

NEVER = 1000  # a version that no compiler has
IMPERFECT_NEST = "perfectly nested|not enough DO loops"


@dataclass(frozen=True)
class Feature:
    """A standard form that older compilers refuse. It is blamed only if the first error is on a line that has it."""

    name: str
    language: Language
    form: str
    gcc: int  # a major version that has it
    clang: int = 0
    error: str | None = None  # an error that it causes on another line


def _openmp(name: str, form: str, gcc: int, clang: int, gfortran: int | None = None) -> list[Feature]:
    in_c = rf"#\s*pragma\s+omp\b.*?{form}"
    return [
        Feature(f"OpenMP's {name}", Language.C, in_c, gcc, clang),
        Feature(f"OpenMP's {name}", Language.CPP, in_c, gcc, clang),
        Feature(f"OpenMP's {name}", Language.FORTRAN, rf"(?i)!\$omp\b.*?{form}", gfortran or gcc),
    ]


FEATURES = (
    Feature("C23's constexpr", Language.C, r"\bconstexpr\b", 13, 19, "variabl[ey]|not constant|integer constant"),
    Feature("C23's enum with a type", Language.C, r"\benum\s*\w*\s*:\s*\w", 13, 8),
    Feature("C23's typeof_unqual", Language.C, r"\btypeof_unqual\b", 13, 16),
    Feature("C23's nullptr_t", Language.C, r"\bnullptr_t\b", 13, 16),
    Feature("C23's _BitInt", Language.C, r"\b_BitInt\b", 14, 14),
    Feature("C23's #embed", Language.C, r"#\s*embed\b", 15, 19),
    Feature("C23's compound literal with a storage class", Language.C, r"\(\s*(static|constexpr)\b.*\)\s*{", 13, NEVER),
    Feature("C23's (...) with no named parameter", Language.C, r"\(\s*\.\.\.\s*\)", 13, 16),
    Feature("C23's empty initializer of a variable-length array", Language.C, r"\]\s*=\s*{\s*}", 13, 17),
    Feature("the type __bf16", Language.C, r"\b__bf16\b", 13, 17),
    Feature("the type __bf16", Language.CPP, r"\b__bf16\b", 13, 17),
    Feature("C++23's explicit this", Language.CPP, r"\(\s*this\s+\w", 14, 18),
    Feature("C++23's static operator", Language.CPP, r"\bstatic\b.*\boperator\s*(\(\)|\[\])|\)\s*static\b", 13, 16),
    Feature("C++23's ranges", Language.CPP, r"\bviews::(zip|enumerate|chunk|stride|slide|cartesian_)|::fold_", 13),
    Feature("C++23's ranges::to", Language.CPP, r"\branges::to\b", 14),
    Feature("Fortran 2018's locality", Language.FORTRAN, r"(?i)\)\s*(local(_init)?|shared|default)\s*\(", 15),
    Feature("Fortran 2023's reduce", Language.FORTRAN, r"(?i)\)\s*reduce\s*\(", 15),
    Feature("Fortran 2018's reduce", Language.FORTRAN, r"(?i)=\s*reduce\s*\(", 15),
    *_openmp("loop transformations", r"\b(unroll|tile)\b", 15, 13),
    *_openmp("metadirective", r"\bmetadirective\b", 15, 14),
    *_openmp("assume", r"\bassumes?\b", 13, 20),
    *_openmp("masked", r"\bmasked\b", 12, 13),
    *_openmp("scope", r"(?<=omp)\s+scope\b", 12, 20),
    *_openmp("doacross", r"\bdoacross\b", 13, 17),
    *_openmp("step modifier", r"\blinear\s*\(.*:.*\bstep\s*\(", 13, 18),
    *_openmp("allocate directive", r"(?<=omp)\s+allocat(e|ors)\b", 14, 9),
    *_openmp("scan", r"\b(in)?scan\b", 10, 11, gfortran=11),
    Feature("OpenMP's non-rectangular loops", Language.FORTRAN, r"(?i)!\$omp.*collapse", 13, error="rectangular"),
    Feature(
        "OpenMP's nowait on an opening directive", Language.FORTRAN, r"(?i)!\$omp(?!\s*(end|parallel)).*\bnowait\b", 13
    ),
    *(
        Feature("OpenMP's code between collapsed loops", language, r"(?i)omp\b.*collapse", 14, error=IMPERFECT_NEST)
        for language in HOST_LANGUAGES
    ),
)
ERROR = re.compile(r"(?im)^(?:.*: )?(?:fatal error|error|sorry, unimplemented): .*")
PLACE = re.compile(r"(?m)^submission\.\w+:(\d+):")
ADMITTED = re.compile(r"(?i)sorry, unimplemented|sorry, .* not|not (yet )?implemented|not yet supported|supported yet")
MISSING_HEADER = re.compile(r"fatal error: '?([\w./+-]+)(?:: No such file|' file not found)")
MISSING_MODULE = re.compile(r"Cannot open module file .(\w+)\.mod")
# Those of a newer standard, of another architecture, and of well-known packages. Any other is more likely a slip.
KNOWN_HEADERS = re.compile(
    r"stdbit\.h|stdckdint\.h|format|print|mdspan|expected|generator|stdfloat|flat_(map|set)|simd|omp\.h"
    r"|arm_\w+\.h|\w+intrin\.h|cpuid\.h|altivec\.h|riscv_vector\.h"
    r"|(mkl|cblas|lapack|openblas|blis|fftw3|sleef|numa|hwloc|ipp|dnnl|libxsmm|amdlibm|armpl)\w*(\.h|\.hpp)?"
    r"|(Eigen|eigen3|boost|tbb|oneapi|hwy|xsimd|gsl|simde|Accelerate)/.+"
)
NEEDS_EXTENSION = re.compile(
    r"target specific option mismatch|(requires|needs) target feature|needs isa option"
    r"|implicit declaration of function .__builtin_ia32|.__builtin_ia32\w+. was not declared"
)
INTRINSIC = re.compile(r"\b(?:_mm\d*|_tile|__builtin_ia32)_\w+")
OPENMP_SYMBOL = re.compile(r"undefined (reference to|symbol:) .?(__kmpc_|omp_)")
MISSING_PACKAGE = re.compile(r"No module named '(\w+)'\Z")
COMMON_PACKAGES = ("numpy", "numba", "scipy", "torch", "triton", *sys.stdlib_module_names)
NEEDS_ANOTHER_GPU = re.compile(
    r"requires \.target sm_\w+( or higher)?|not supported on \.target '\w+'|no kernel image is available"
    r"|amdgcn\w+. needs target feature [\w,-]+|instruction not supported on this GPU"
)
ILLEGAL_INSTRUCTION = re.compile(
    r"(?m)^Illegal instruction on (x86|aarch64): ((?:[0-9a-f]{2}){4,15})$"
)  # from illegal.h
X86_PREFIXES = bytes.fromhex("262e363e64656667f2f3") + bytes(range(0x40, 0x50))
X86_EXTENSIONS = {
    b"\x62": "an AVX-512 instruction",
    b"\xc4": "an instruction of AVX, AMX or one of their extensions",
    b"\xc5": "an instruction of AVX or one of its extensions",
    b"\x8f": "an XOP instruction",
    b"\xd5": "an APX instruction",
    b"\x0f\x0f": "a 3DNow! instruction",
    b"\x0f\x2b": "an SSE4a instruction",
    b"\x0f\x78": "an SSE4a instruction",
    b"\x0f\x79": "an SSE4a instruction",
    b"\x0f\x38": "an instruction of a later SSE extension",
    b"\x0f\x3a": "an instruction of a later SSE extension",
}


def not_portable(need: str, output: str = "") -> SubmissionError:
    return SubmissionError(Status.UNSUPPORTED, f"It needs {need}.", output, Flaw.PORTABILITY)


def missing_instruction(output: str) -> SubmissionError | None:
    """Explain a SIGILL from the bytes that the worker printed. A trap, such as ud2, is a crash and gives None."""
    found = ILLEGAL_INSTRUCTION.findall(output)
    if not found:
        return None
    architecture, code = found[-1][0], bytes.fromhex(found[-1][1])
    if architecture == "aarch64":
        group = code[3] >> 1 & 0b1111  # bits 25 to 28 of the instruction
        kind = {0b0010: "an SVE instruction", 0b0111: "a SIMD extension", 0b1111: "a SIMD extension"}.get(group)
    else:
        opcode = code.lstrip(X86_PREFIXES)
        kind = X86_EXTENSIONS.get(opcode[:1]) or X86_EXTENSIONS.get(opcode[:2])
    return not_portable(f"{kind} that this CPU lacks (SIGILL)") if kind else None


def missing_from_compiler(compiler: HostCompiler, text: str, message: str) -> SubmissionError | None:
    """Explain a failed build by its first error, since later ones may only follow from that."""
    if not compiler.has_openmp and (OPENMP_SYMBOL.search(message) or "'omp.h' file not found" in message):
        return not_portable(f"the OpenMP runtime of {compiler}, libomp, which is not installed", message)
    error = ERROR.search(message)
    if error is None:
        return None
    header = MISSING_HEADER.search(error[0]) or MISSING_MODULE.search(error[0])
    if header and KNOWN_HEADERS.fullmatch(header[1]):
        return not_portable(
            f"the header or module {header[1]}, which {compiler} does not have on this machine", message
        )
    places = PLACE.findall(message, 0, error.end())
    line = "".join(text.split("\n")[int(places[-1]) - 1 :][:1]) if places else ""
    for feature in FEATURES:
        since = feature.clang if compiler.is_clang else feature.gcc
        if feature.language is not compiler.language or compiler.major >= since:
            continue
        if feature.error:
            is_cause = re.search(feature.error, error[0]) and re.search(feature.form, text)
        else:
            is_cause = re.search(feature.form, line[:1000])
        if is_cause:
            return not_portable(f"{feature.name}, which {compiler} lacks", message)
    if ADMITTED.search(error[0]):
        return not_portable(f"a feature that {compiler} lacks", message)
    return None


def explained(refusal: SubmissionError) -> SubmissionError:
    """Return the refusal, or a truer one if a Python package or a GPU's instruction is what was missing."""
    if refusal.status not in (
        Status.BUILD_ERROR,
        Status.CRASH,
        Status.WRONG,
    ):  # a runner that fails its check is `wrong`
        return refusal
    printed = str(refusal)
    package = MISSING_PACKAGE.search(printed)
    if package and _is_absent(package[1]):
        return not_portable(f'the Python package "{package[1][:100]}", which is not installed', refusal.output)
    if lack := NEEDS_ANOTHER_GPU.search(printed):
        return not_portable(f"another GPU than this one ({lack[0][:100]})", printed)
    return refusal


def _is_absent(package: str) -> bool:
    """A package that is installed and not allowed is the source's own fault, and so is a misspelt one."""
    if package == PACKAGE.name or is_installed(package):
        return False
    return not difflib.get_close_matches(package[:100], COMMON_PACKAGES, cutoff=0.85)

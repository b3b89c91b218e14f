"""What older compilers for the CPU lack, and how to recognise each lack in a failed build. See ../portability.py."""

import re
from dataclasses import dataclass

from hpcbench.core.terms import Language
from hpcbench.judge.build.cpu.compiler import HOST_LANGUAGES, HostCompiler
from hpcbench.judge.build.portability import not_portable
from hpcbench.judge.errors import SubmissionError

NEVER = 1000  # a version that no compiler has
IMPERFECT_NEST = "perfectly nested|not enough DO loops"


@dataclass(frozen=True)
class Feature:
    """A standard form that older compilers refuse. It is blamed only if the first error is on a line that has it."""

    name: str
    language: Language
    form: str  # a pattern for its use in a source
    gcc: int  # the first major version that has it
    clang: int = 0
    error: str | None = None  # a pattern for an error that it causes on another line

    def is_missing_from(self, compiler: HostCompiler) -> bool:
        since = self.clang if compiler.is_clang else self.gcc
        return self.language is compiler.language and compiler.major < since

    def explains(self, error: str, line: str, text: str) -> bool:
        """Say whether this feature caused the error, which the compiler reported on that line of the source `text`."""
        if self.error:
            return bool(re.search(self.error, error) and re.search(self.form, text))
        return bool(re.search(self.form, line[:1000]))


def _openmp(name: str, form: str, gcc: int, clang: int, gfortran: int | None = None) -> list[Feature]:
    """Return one OpenMP feature in each of the three languages."""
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
# The compiler says itself that it lacks something.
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


def missing_from_compiler(compiler: HostCompiler, text: str, message: str) -> SubmissionError | None:
    """Return an `unsupported` error if the build of `text` failed for a lack of the compiler's, or else None.

    Only the first error in the compiler's `message` is read, since later ones may only follow from it.
    """
    if not compiler.has_openmp and (OPENMP_SYMBOL.search(message) or "'omp.h' file not found" in message):
        return not_portable(f"the OpenMP runtime of {compiler}, libomp, which is not installed", message)
    error = ERROR.search(message)
    if error is None:
        return None
    header = MISSING_HEADER.search(error[0]) or MISSING_MODULE.search(error[0])
    if header and KNOWN_HEADERS.fullmatch(header[1]):
        need = f"the header or module {header[1]}, which {compiler} does not have on this machine"
        return not_portable(need, message)
    line = _last_named_line(text, message[: error.end()])
    for feature in FEATURES:
        if feature.is_missing_from(compiler) and feature.explains(error[0], line, text):
            return not_portable(f"{feature.name}, which {compiler} lacks", message)
    if ADMITTED.search(error[0]):
        return not_portable(f"a feature that {compiler} lacks", message)
    return None


def _last_named_line(text: str, message: str) -> str:
    """Return the last line of the source that the message points to. gfortran names it before the error."""
    numbers = PLACE.findall(message)
    if not numbers:
        return ""
    lines = text.split("\n")
    index = int(numbers[-1]) - 1
    return lines[index] if index < len(lines) else ""

"""The languages that can be graded: how each is built, and what a submission may ask for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.extensions import ExtensionPoint, find_extension
from hpcbench.core.files import read_text
from hpcbench.core.grade import MAX_SOURCE_BYTES
from hpcbench.core.terms import Device, Language
from hpcbench.judge.build.added_language import CompiledLanguage
from hpcbench.judge.build.aie_compilers import OLDEST_CLANG

# A *_FLAGS tuple is given to every source. From a *_CHOICES tuple a source may choose.
GCC_FLAGS = ("-O3", "-march=native", "-fopenmp", "-fPIC", "-shared")
GCC_CHOICES = (
    "-O1",
    "-O2",
    "-funroll-loops",
    "-funroll-all-loops",
    "-fprefetch-loop-arrays",
    "-fno-tree-vectorize",
    "-ftree-vectorize",
    "-ftree-parallelize-loops=N",
    "-floop-parallelize-all",
    "-floop-nest-optimize",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-signed-zeros",
    "-fassociative-math",
    "-freciprocal-math",
    "-ffp-contract=fast",
    "-ffp-contract=off",
    "-fopenmp-simd",
    "-mprefer-vector-width=N",
    "-pthread",
)
GPU_FLAGS = ("-std=c++20", "-O3")
NVCC_CHOICES = (
    "--use_fast_math",
    "--fmad=false",
    "--ftz=true",
    "--prec-div=false",
    "--prec-sqrt=false",
    "--restrict",
    "--maxrregcount=N",
    "--extra-device-vectorization",
    "--expt-relaxed-constexpr",
    "--extended-lambda",
)
HIP_CHOICES = (
    "-O2",
    "-ffast-math",
    "-ffp-contract=fast",
    "-ffp-contract=off",
    "-fgpu-flush-denormals-to-zero",
    "-fno-hip-fp32-correctly-rounded-divide-sqrt",
    "-munsafe-fp-atomics",
    "-fno-slp-vectorize",
)
IN_PYTHON = "Define it at the top level of the file."
IN_GPU_CPP = 'Declare it extern "C", as a host function.'


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    """How one language is built, and what its sources may ask for."""

    suffixes: tuple[str, ...]
    compiler: str | None = None  # None: the source is run as it is, by the Python worker
    package: str = ""  # Debian's name for the compiler
    build_flags: tuple[str, ...] = ()
    allowed_flags: tuple[str, ...] = ()  # N stands for a number
    given_libraries: tuple[str, ...] = ()  # in every setup, asked for or not
    export_hint: str = ""  # told to a source that does not export the kernel's function
    added: CompiledLanguage | None = None  # set for a language that an extension adds

    @property
    def filename(self) -> str:
        return f"submission{self.suffixes[0]}"

    def allows(self, flag: str) -> bool:
        """Say whether a source may ask for this flag. It may repeat one that a built-in language always has."""
        if flag in self.build_flags and not self.added:
            return True
        if flag.endswith("=N"):  # the placeholder itself
            return False
        return re.sub(r"=[0-9]{1,3}\Z", "=N", flag) in self.allowed_flags


class _Toolchains(dict[Language, Toolchain]):
    """Holds the built-in toolchains, and looks up an extension's when it is asked for."""

    def __missing__(self, language: Language) -> Toolchain:
        added: CompiledLanguage = find_extension(ExtensionPoint.LANGUAGE, language).load(CompiledLanguage)
        return Toolchain(
            suffixes=(added.suffix.lower(),),
            compiler=added.compiler,
            build_flags=tuple(word for word in added.arguments if "{" not in word and word != "-o"),
            allowed_flags=added.allowed_flags,
            export_hint="Export it under that name, with the C ABI.",
            added=added,
        )


_BUILT_IN = {
    Language.C: Toolchain(
        suffixes=(".c",),
        compiler="gcc",
        package="gcc",
        build_flags=("-std=gnu17", *GCC_FLAGS),
        allowed_flags=GCC_CHOICES,
        given_libraries=("m", "pthread"),
        export_hint="It must not be static or inline.",
    ),
    Language.CPP: Toolchain(
        suffixes=(".cpp", ".cc", ".cxx"),
        compiler="g++",
        package="g++",
        build_flags=("-std=gnu++2a", *GCC_FLAGS),
        allowed_flags=GCC_CHOICES,
        given_libraries=("m", "pthread"),
        export_hint='Declare it extern "C".',
    ),
    Language.FORTRAN: Toolchain(
        suffixes=(".f90", ".f95", ".f03", ".f08"),
        compiler="gfortran",
        package="gfortran",
        build_flags=("-ffree-line-length-none", *GCC_FLAGS),
        allowed_flags=(*GCC_CHOICES, "-fstack-arrays", "-fno-protect-parens", "-cpp"),
        given_libraries=("m", "pthread"),
        export_hint="Declare it bind(C), with its name.",
    ),
    Language.PYTHON: Toolchain(
        suffixes=(".py",),
        given_libraries=("numpy", "numba"),
        export_hint=IN_PYTHON,
    ),
    Language.TRITON: Toolchain(suffixes=(".py",), given_libraries=("torch", "triton"), export_hint=IN_PYTHON),
    Language.HIP: Toolchain(
        suffixes=(".hip",), compiler="hipcc", build_flags=GPU_FLAGS, allowed_flags=HIP_CHOICES, export_hint=IN_GPU_CPP
    ),
    Language.CUDA: Toolchain(
        suffixes=(".cu",), compiler="nvcc", build_flags=GPU_FLAGS, allowed_flags=NVCC_CHOICES, export_hint=IN_GPU_CPP
    ),
    Language.OPUS: Toolchain(
        suffixes=(".hip",), compiler="hipcc", build_flags=GPU_FLAGS, allowed_flags=HIP_CHOICES, export_hint=IN_GPU_CPP
    ),
    Language.FLYDSL: Toolchain(suffixes=(".py",), given_libraries=("torch", "flydsl"), export_hint=IN_PYTHON),
    Language.AIE: Toolchain(suffixes=(".cc",), compiler=f"clang++ {OLDEST_CLANG} or later", package="clang-22"),
}
LANGUAGES: Mapping[Language, Toolchain] = _Toolchains(_BUILT_IN)
TORCH = Toolchain(suffixes=(".py",), given_libraries=("torch",), export_hint=IN_PYTHON)

# Languages that share another's suffix, and the line that tells them apart.
IMPORTS = r"(?m)^[ \t]*(from[ \t]+|import[ \t]+([^#\n]*,[ \t]*)?){}\b"
DIALECTS = {
    Language.FLYDSL: IMPORTS.format("flydsl"),
    Language.TRITON: IMPORTS.format("triton"),
    Language.OPUS: r'(?m)^[ \t]*#[ \t]*include[ \t]*["<]opus/',
}


def toolchain_of(language: Language, device: Device) -> Toolchain:
    """Return the language's toolchain on this device. On a GPU, Python means torch."""
    return TORCH if language is Language.PYTHON and device.is_gpu else LANGUAGES[language]


def language_of(path: Path) -> Language:
    """Return a file's language, by its suffix and, where several languages share that, by what it imports."""
    suffix = path.suffix.lower()
    built_in = [language for language, toolchain in LANGUAGES.items() if suffix in toolchain.suffixes]
    if len(built_in) > 1:
        text = read_text(path, MAX_SOURCE_BYTES)
        for language, line in DIALECTS.items():
            if language in built_in and re.search(line, text):
                return language
    if built_in:
        return built_in[0]
    for language in Language.known():  # only now are the extensions loaded
        if suffix in LANGUAGES[language].suffixes:
            return language
    suffixes = ", ".join(dict.fromkeys(LANGUAGES[language].suffixes[0] for language in Language.known()))
    raise UserError(f"{path.name}: its suffix names no language. Use one of {suffixes}, or pass --language.")


def missing_compiler(language: Language) -> UserError:
    """Return the error for a machine that lacks the language's compiler."""
    toolchain = LANGUAGES[language]
    install = f"Install it (apt install {toolchain.package})" if toolchain.package else "Install it"
    return UserError(
        f"{toolchain.compiler} is not on PATH, and language {language} needs it. {install} or load its module."
    )

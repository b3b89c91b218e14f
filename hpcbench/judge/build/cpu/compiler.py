"""A compiler for the CPU: what it is, and what it has on this machine."""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.grade import DEFAULT_TOOLCHAIN, TOOLCHAIN, Grading
from hpcbench.core.terms import Language
from hpcbench.judge.build.languages import LANGUAGES, missing_compiler
from hpcbench.judge.host.machine import find_program

DRIVERS = {
    "gcc": {Language.C: "gcc", Language.CPP: "g++", Language.FORTRAN: "gfortran"},
    "clang": {Language.C: "clang", Language.CPP: "clang++"},
}
HOST_LANGUAGES = tuple(DRIVERS["gcc"])
NOT_IN_CLANG = (
    "-funroll-all-loops",
    "-fprefetch-loop-arrays",
    "-ftree-parallelize-loops=N",
    "-floop-parallelize-all",
    "-floop-nest-optimize",
)
# With plain -fopenmp-simd a parallel loop would silently run on one core. With these it fails to link, and is told why.
OPENMP_WITHOUT_RUNTIME = ("-Xclang", "-fopenmp")
# The x86 extensions that a kernel could use, as compilers name them.
EXTENSION = r"(?:(?:avx|amx|sse|ssse|sha|bmi|movdir)[\w.-]*|fma4?|xop|f16c|gfni|vaes|vpclmulqdq|tbm|rtm|cldemote)\b"
# What stands before an enabled and a disabled extension in the commands that `-###` prints.
GCC_EXTENSION_PREFIXES = (r'[ "]-m', r'[ "]-mno-')
CLANG_EXTENSION_PREFIXES = (r'"\+', '"-')
# The extensions that a kernel's description mentions.
HEADLINE_EXTENSIONS = ("sse4.2", "sse4a", "avx", "avx2", "fma", "f16c", "bmi2", "avx512f", "avx512bf16", "amx-tile")


@dataclass(frozen=True)
class HostCompiler:
    """An installed gcc or clang, for one language."""

    path: Path
    language: Language
    is_clang: bool
    version: str

    def __str__(self) -> str:
        family = "clang" if self.is_clang else "gcc"
        return f"{DRIVERS[family][self.language]} {self.version}"

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def has_openmp(self) -> bool:
        """Whether the OpenMP runtime is installed. Unlike gcc's, clang's is a package of its own."""
        return not self.is_clang or _links_openmp(self.path)

    @property
    def flags(self) -> tuple[str, ...]:
        """The flags that every source is built with, apart from its standard."""
        flags = [flag for flag in LANGUAGES[self.language].build_flags if not flag.startswith("-std=")]
        if self.is_clang:
            flags.append("-ffp-contract=fast")  # as gcc does by default
        if not self.has_openmp:
            flags.remove("-fopenmp")
            flags += OPENMP_WITHOUT_RUNTIME
        return tuple(flags)

    @property
    def allowed_flags(self) -> tuple[str, ...]:
        """The flags that a source may ask for."""
        allowed = LANGUAGES[self.language].allowed_flags
        return tuple(flag for flag in allowed if not (self.is_clang and flag in NOT_IN_CLANG))

    @property
    def error_limit(self) -> str:
        """The flag that stops the compiler after ten errors."""
        return "-ferror-limit=10" if self.is_clang else "-fmax-errors=10"

    def accepts(self, flag: str) -> bool:
        """Say whether the compiler knows this flag."""
        kind = {Language.C: "c", Language.CPP: "c++", Language.FORTRAN: "f95"}[self.language]
        return _ask(self.path, flag, "-fsyntax-only", "-x", kind, os.devnull).returncode == 0

    def extensions(self, *, present: bool) -> list[str]:
        """Return the x86 extensions that the compiler knows, and that this CPU has or lacks. Other CPUs give none."""
        plan = _ask(self.path, "-march=native", "-###", "-E", "-x", "c", os.devnull).stderr
        enabled, disabled = CLANG_EXTENSION_PREFIXES if self.is_clang else GCC_EXTENSION_PREFIXES
        prefix = enabled if present else disabled
        return list(dict.fromkeys(re.findall(f"{prefix}({EXTENSION})", plan)))


def host_compiler(language: Language, grading: Grading) -> HostCompiler:
    """Return the compiler of C, C++ or Fortran under these settings."""
    return identify(find_host_compiler(language, grading.toolchain), language)


def find_host_compiler(language: Language, toolchain: str) -> Path:
    """Return the program that builds the language under the setting `toolchain`, or raise UserError."""
    driver = driver_of(toolchain, language)
    found = find_program(driver)
    if found:
        return found
    if toolchain == DEFAULT_TOOLCHAIN:
        raise missing_compiler(language)
    raise UserError(f"toolchain: {driver} was not found, and {language} needs it. Install it or load its module.")


def driver_of(toolchain: str, language: Language) -> str:
    """Return the program that builds this language: `g++-14` for C++ under the toolchain `gcc-14`."""
    parts = TOOLCHAIN.fullmatch(toolchain)
    assert parts is not None
    if language not in DRIVERS[parts["family"]]:
        raise UserError(f"toolchain {toolchain} does not build {language}. Choose a gcc for that setup.")
    return parts["prefix"] + DRIVERS[parts["family"]][language] + parts["suffix"]


@cache
def identify(path: Path, language: Language) -> HostCompiler:
    """Return which compiler a program is. It is asked, since some systems install clang under the name gcc."""
    is_clang = "clang" in _ask(path, "--version").stdout.partition("\n")[0]
    answer = _ask(path, "-dumpversion") if is_clang else _ask(path, "-dumpfullversion", "-dumpversion")
    version = re.match(r"\d+(\.\d+)*", answer.stdout)
    if version is None:
        raise UserError(f"{path} does not say its version, as gcc and clang do. Check the setting `toolchain`.")
    return HostCompiler(path, language, is_clang, version[0])


@cache
def _links_openmp(clang: Path) -> bool:
    return _ask(clang, "-fopenmp", "-shared", "-x", "c", os.devnull, "-o", os.devnull).returncode == 0


@cache
def _ask(compiler: Path, *arguments: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([compiler, *arguments], capture_output=True, text=True, errors="replace")

"""Finding the compiler of any language, and the libraries that a source may ask for."""

import subprocess
from functools import cache
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.grade import DEFAULT_TOOLCHAIN, Grading
from hpcbench.core.terms import Language
from hpcbench.judge.build.aie_compilers import find_recent_clang
from hpcbench.judge.build.cpu.compiler import HOST_LANGUAGES, find_host_compiler, host_compiler
from hpcbench.judge.build.cpu.dialects import STANDARD_FLAGS
from hpcbench.judge.build.gpu.compilers import flydsl_linker, gpu_compiler, opus_headers
from hpcbench.judge.build.languages import LANGUAGES, missing_compiler
from hpcbench.judge.host.gpu_software import check_packages
from hpcbench.judge.host.gpus import find_gpus
from hpcbench.judge.host.machine import find_program
from hpcbench.judge.host.packages import is_installed


def find_compiler(language: Language, chosen: str = DEFAULT_TOOLCHAIN) -> Path | None:
    """Return the language's compiler, or None if it needs none. `chosen` is the setting `toolchain`.

    Raises UserError if anything that the language needs is not installed.
    """
    if language in HOST_LANGUAGES:
        return find_host_compiler(language, chosen)
    toolchain = LANGUAGES[language]
    if toolchain.compiler is None:
        check_packages(language, toolchain.given_libraries)
        if language is Language.FLYDSL:
            flydsl_linker()  # raises if there is none
        return None
    if language is Language.OPUS:
        opus_headers()  # raises if there are none
    if language.device.is_gpu:
        gpus = find_gpus()
        return gpu_compiler(language, gpus[0] if gpus else None)
    found = find_recent_clang() if language is Language.AIE else find_program(toolchain.compiler)
    if found is None:
        raise missing_compiler(language)
    return found


def check_compiler(language: Language, grading: Grading) -> None:
    """Raise UserError unless this machine can build the language with the setup's toolchain and standard."""
    find_compiler(language, grading.toolchain)
    for standard in grading.standards:
        if standard.language is language:
            compiler = host_compiler(language, grading)
            if not compiler.accepts(STANDARD_FLAGS[standard]):
                raise UserError(f"standards: {compiler} does not have {standard}. Choose a newer `toolchain`.")


@cache
def has_library(language: Language, name: str) -> bool:
    """Say whether a source in this language could import or link the library here."""
    if LANGUAGES[language].compiler is None:
        return is_installed(name)
    if language.device.is_gpu or language.is_extension:
        return False
    compiler = find_compiler(language)
    for suffix in ("so", "a"):
        answer = subprocess.run([str(compiler), f"-print-file-name=lib{name}.{suffix}"], capture_output=True)
        if answer.stdout.startswith(b"/"):  # a compiler that finds nothing prints the bare name
            return True
    return False


def check_libraries(grading: Grading) -> None:
    """Raise UserError unless each of the setup's `libraries` is installed.

    One list serves every language, so it is enough that either Python or C has a library.
    """
    for name in grading.libraries:
        if not (has_library(Language.PYTHON, name) or has_library(Language.C, name)):
            raise UserError(f'libraries: neither a Python package "{name}" nor lib{name}.so is installed. Install it.')

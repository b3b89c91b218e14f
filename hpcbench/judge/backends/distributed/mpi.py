"""The site's MPI: finding it through its compiler wrappers, and building against it."""

import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Source
from hpcbench.core.terms import Language
from hpcbench.judge.build.builder import compile_source
from hpcbench.judge.build.compilers import find_compiler
from hpcbench.judge.build.compiling import LINK_FLAGS
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.machine import find_program
from hpcbench.judge.host.toolkit import installation

WRAPPERS = {Language.C: ("mpicc",), Language.CPP: ("mpicxx",), Language.FORTRAN: ("mpifort", "mpif90")}
# Fortran's MPI_IN_PLACE and MPI_STATUS_IGNORE are known by their addresses, in common blocks of the MPI library.
# So its sources must share the library's data, and one link flag is replaced.
FORTRAN_LINK_FLAGS = {"-Wl,-Bsymbolic": "-Wl,-Bsymbolic-functions"}
ADVICE = "Install MPICH (apt install mpich libmpich-dev), or load a module of it or of MVAPICH."


@dataclass(frozen=True)
class Mpi:
    """One installation of MPI, for one language."""

    flags: tuple[str, ...]  # for the judge's own compiler, after the source's name
    readable: tuple[Path, ...]  # what a sandbox must see of it
    version: str

    @property
    def libraries(self) -> list[str]:
        return _libraries_in(self.flags)


def find_mpi(language: Language) -> Mpi:
    """Return the first MPI on PATH whose ranks the judge can start. Raises UserError if there is none."""
    if language not in WRAPPERS:
        raise UserError(f"cpu-multinode takes {', '.join(WRAPPERS)}, and not {language}.")
    names = [name + suffix for suffix in ("", ".mpich") for name in WRAPPERS[language]]  # Debian can hold two MPIs
    wrappers = [path for path in map(find_program, names) if path]
    if not wrappers:
        raise UserError(f"{names[0]} is not on PATH, and {language} on cpu-multinode needs it. {ADVICE}")
    for wrapper in wrappers:
        if mpi := _read_wrapper(wrapper):
            return mpi
    raise UserError(f"{wrappers[0]} is not of MPICH's family, and the judge cannot start its ranks. {ADVICE}")


def build(source: Source, context: GradeContext) -> bytes:
    """Return what a rank loads. MPI's wrapper is only asked for its flags, so a source is compiled as on one node."""
    if find_compiler(source.language, context.grading.toolchain) is None:
        return source.source.encode()
    mpi = find_mpi(source.language)
    link_flags = list(LINK_FLAGS)
    if source.language is Language.FORTRAN:
        link_flags = [FORTRAN_LINK_FLAGS.get(flag, flag) for flag in link_flags]
    return compile_source(source, context, flags=(*link_flags, *mpi.flags), readable=mpi.readable)


@cache
def _read_wrapper(wrapper: Path) -> Mpi | None:
    """Return the MPI behind a compiler wrapper, or None unless it is of MPICH's family."""
    words = shlex.split(_output_of(wrapper, "-link_info"))  # Open MPI has `-show` too, but not this
    flags = [word for word in words if word.startswith(("-I", "-L", "-l")) or word == "-fallow-argument-mismatch"]
    libraries = _libraries_in(flags)
    if not libraries:
        return None
    folders = [Path(flag[2:]) for flag in flags if flag.startswith(("-I/", "-L/"))]
    flags += [f"-Wl,-rpath,{flag[2:]}" for flag in flags if flag.startswith("-L/")]
    readable = [*installation(wrapper), *(folder for folder in folders if folder.is_dir())]
    for folder, library in product(folders, libraries):
        if (folder / library).exists():
            readable += _folders_needed_by(folder / library)
    version = _output_of(wrapper, "-v").partition("\n")[0]
    return Mpi(tuple(flags), tuple(dict.fromkeys(readable)), version)


def _libraries_in(flags: Sequence[str]) -> list[str]:
    return [f"lib{flag[2:]}.so" for flag in flags if flag.startswith("-l")]


def _output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def _folders_needed_by(library: Path) -> list[Path]:
    """Return the folders of a library's dependencies. A site's MPI may have the path of UCX or libfabric built in."""
    folders = []
    for word in _output_of("ldd", library).split():
        if word.startswith("/"):
            folders += [Path(word).parent, Path(word).resolve().parent]
    return folders

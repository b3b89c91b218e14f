"""The site's MPI: finding it through its compiler wrappers, and building against it."""

import shlex
import subprocess
from dataclasses import dataclass
from functools import cache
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
SHARING_DATA = {"-Wl,-Bsymbolic": "-Wl,-Bsymbolic-functions"}
ADVICE = "Install MPICH (apt install mpich libmpich-dev), or load a module of it or of MVAPICH."


@dataclass(frozen=True)
class Mpi:
    flags: tuple[str, ...]  # for the judge's own compiler, after the source's name
    readable: tuple[Path, ...]
    version: str

    @property
    def libraries(self) -> list[str]:
        return [f"lib{flag[2:]}.so" for flag in self.flags if flag.startswith("-l")]


def find_mpi(language: Language) -> Mpi:
    """Raises UserError if there is none that the judge can start."""
    if language not in WRAPPERS:
        raise UserError(f"cpu-multinode takes {', '.join(WRAPPERS)}, and not {language}.")
    names = [name + suffix for suffix in ("", ".mpich") for name in WRAPPERS[language]]  # Debian can hold two MPIs
    wrappers = list(filter(None, map(find_program, names)))
    if not wrappers:
        raise UserError(f"{names[0]} is not on PATH, and {language} on cpu-multinode needs it. {ADVICE}")
    if not (found := next(filter(None, map(_read_wrapper, wrappers)), None)):
        raise UserError(f"{wrappers[0]} is not of MPICH's family, and the judge cannot start its ranks. {ADVICE}")
    return found


def build(source: Source, context: GradeContext) -> bytes:
    """What a rank loads. The wrapper is only asked for its flags, so sources are compiled as on one node."""
    if find_compiler(source.language, context.grading.toolchain) is None:
        return source.source.encode()
    mpi = find_mpi(source.language)
    links = [SHARING_DATA.get(flag, flag) if source.language is Language.FORTRAN else flag for flag in LINK_FLAGS]
    return compile_source(source, context, flags=(*links, *mpi.flags), readable=mpi.readable)


@cache
def _read_wrapper(wrapper: Path) -> Mpi | None:
    """Open MPI has `-show` too, but not `-link_info`."""
    words = shlex.split(_ask(wrapper, "-link_info"))
    flags = [word for word in words if word.startswith(("-I", "-L", "-l")) or word == "-fallow-argument-mismatch"]
    if not any(flag.startswith("-l") for flag in flags):
        return None
    folders = [Path(flag[2:]) for flag in flags if flag.startswith(("-I/", "-L/"))]
    flags += [f"-Wl,-rpath,{flag[2:]}" for flag in flags if flag.startswith("-L/")]
    libraries = [folder / f"lib{flag[2:]}.so" for folder in folders for flag in flags if flag.startswith("-l")]
    needed = [path for file in libraries if file.exists() for path in _folders_needed_by(file)]
    readable = dict.fromkeys((*installation(wrapper), *filter(Path.is_dir, folders), *needed))
    return Mpi(tuple(flags), tuple(readable), _ask(wrapper, "-v").partition("\n")[0])


def _ask(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def _folders_needed_by(library: Path) -> list[Path]:
    """A site's MPI may find UCX or libfabric by a path that is built into it."""
    words = _ask("ldd", library).split()
    return [path.parent for word in words if word.startswith("/") for path in (Path(word), Path(word).resolve())]

"""Polly, Pluto and PPCG, which start from reference.c."""

import subprocess

from hpcbench.contrib.assembly import as_c
from hpcbench.contrib.polyhedral.scop import prepared
from hpcbench.optimizers.compilers.interface import Compiler, Program, Task, submit_text, translate, unsupported

# gcc contracts into FMAs by default, and its assembler has to read the result. Polly's threads are libgomp's.
CLANG_FLAGS = ("-std=gnu17", "-O3", "-march=native", "-ffp-contract=fast", "-fPIC", "-fno-integrated-as", "-S")
POLLY_FLAGS = (
    *CLANG_FLAGS,
    *("-mllvm", "-polly"),
    *("-mllvm", "-polly-parallel"),
    *("-mllvm", "-polly-vectorizer=stripmine"),
    *("-mllvm", "-polly-position=early"),
)
PLUTO_FLAGS = ("--pet", "--tile", "--parallel", "--silent")
PPCG_FLAGS = ("--target=c", "--openmp", "--tile", "--pet-autodetect")


class _Polycc(Program):
    def works(self, done: "subprocess.CompletedProcess[str]") -> bool:
        """Go by the output alone, since polycc exits with an error after printing its version."""
        return "pluto version" in done.stdout.lower()


CLANG = Program(
    ("clang-22", "clang"),
    "Install a clang that has Polly (apt install clang-22), or load its module.",
    ("-v", *POLLY_FLAGS, "-x", "c", "/dev/null", "-o", "/dev/null"),
)
POLYCC = _Polycc(("polycc",), "Build Pluto from its source, and add its folder to PATH.")
PPCG_PROGRAM = Program(("ppcg",), "Build PPCG from its source, and add its folder to PATH.")


def polly(task: Task) -> None:
    """Compile reference.c with clang and Polly, and submit the machine code."""
    command = [CLANG.find(), *POLLY_FLAGS, "kernel.c", "-o", "result"]
    submit_text(task, as_c(translate(task, "clang", command, task.description.start)))


def pluto(task: Task) -> None:
    """Submit what Pluto makes of reference.c."""
    marked = prepared(task.kernel, task.description.start, mark=True)
    submit_text(task, translate(task, "polycc", [POLYCC.find(), "kernel.c", *PLUTO_FLAGS, "-o", "result"], marked))


def ppcg(task: Task) -> None:
    """Submit what PPCG makes of reference.c, with OpenMP as its target."""
    command = [PPCG_PROGRAM.find(), *PPCG_FLAGS, "kernel.c", "-o", "result"]
    result = translate(task, "ppcg", command, prepared(task.kernel, task.description.start, mark=False))
    if "ppcg generated" not in result:  # it copies a file in which it finds nothing
        raise unsupported("ppcg found no loop nest that it can model")
    submit_text(task, result)


POLLY = Compiler(polly, needs=(CLANG,))
PLUTO = Compiler(pluto, needs=(POLYCC,))
PPCG = Compiler(ppcg, needs=(PPCG_PROGRAM,))

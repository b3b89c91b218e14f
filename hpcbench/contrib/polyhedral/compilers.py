"""Polly, Pluto and PPCG, which start from reference.c."""

import subprocess

from hpcbench.contrib.polyhedral.scop import prepared
from hpcbench.optimizers.compilers.base import Compiler, Program
from hpcbench.optimizers.compilers.running import as_c, submit_text, translate, unsupported
from hpcbench.optimizers.task.task import Task

# gcc contracts into FMAs by default, and its assembler has to read the result. Polly's threads are libgomp's.
CLANG_FLAGS = ("-std=gnu17", "-O3", "-march=native", "-ffp-contract=fast", "-fPIC", "-fno-integrated-as", "-S")
POLLY_OPTIONS = ("-polly", "-polly-parallel", "-polly-vectorizer=stripmine", "-polly-position=early")
POLLY_FLAGS = (*CLANG_FLAGS, *(word for option in POLLY_OPTIONS for word in ("-mllvm", option)))
PLUTO_FLAGS = ("--pet", "--tile", "--parallel", "--silent")
PPCG_FLAGS = ("--target=c", "--openmp", "--tile", "--pet-autodetect")


class _Polycc(Program):
    def works(self, done: "subprocess.CompletedProcess[str]") -> bool:
        """It exits with an error after printing its version."""
        return "pluto version" in done.stdout.lower()


CLANG = Program(
    ("clang-22", "clang"),
    "Install a clang that has Polly (apt install clang-22), or load its module.",
    ("-v", *POLLY_FLAGS, "-x", "c", "/dev/null", "-o", "/dev/null"),
)
POLYCC = _Polycc(("polycc",), "Build Pluto from its source, and add its folder to PATH.")
PPCG_PROGRAM = Program(("ppcg",), "Build PPCG from its source, and add its folder to PATH.")


def polly(task: Task) -> None:
    command = [CLANG.find(), *POLLY_FLAGS, "kernel.c", "-o", "result"]
    submit_text(task, as_c(translate(task, "clang", command, task.description.start)))


def pluto(task: Task) -> None:
    marked = prepared(task.kernel, task.description.start, mark=True)
    submit_text(task, translate(task, "polycc", [POLYCC.find(), "kernel.c", *PLUTO_FLAGS, "-o", "result"], marked))


def ppcg(task: Task) -> None:
    command = [PPCG_PROGRAM.find(), *PPCG_FLAGS, "kernel.c", "-o", "result"]
    result = translate(task, "ppcg", command, prepared(task.kernel, task.description.start, mark=False))
    if "ppcg generated" not in result:  # it copies a file in which it finds nothing
        raise unsupported("ppcg found no loop nest that it can model")
    submit_text(task, result)


POLLY = Compiler(polly, needs=(CLANG,))
PLUTO = Compiler(pluto, needs=(POLYCC,))
PPCG = Compiler(ppcg, needs=(PPCG_PROGRAM,))

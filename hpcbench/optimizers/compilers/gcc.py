"""Setups that send reference.c to the judge's own gcc, with flags."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.grade import Grade, Source
from hpcbench.core.terms import Device
from hpcbench.optimizers.compilers.base import Compiler
from hpcbench.optimizers.compilers.running import unsupported
from hpcbench.optimizers.task.task import Task

Change = Callable[[Source, int], Source]  # from a source and the thread count to another source

WORTHWHILE = 1.03  # a smaller gain is within the noise of one /score


def flags(*added: str) -> Change:
    """Return a change that adds compiler flags, in which `{threads}` stands for the thread count."""

    def change(source: Source, threads: int) -> Source:
        filled_in = [flag.format(threads=threads) for flag in added]
        return source.model_copy(update={"flags": (*source.flags, *filled_in)})

    return change


def unroll(source: Source, _threads: int) -> Source:
    """Ask for four copies of the body of each innermost `for` loop that starts a line."""
    lines = source.source.split("\n")
    loops = []  # the line and the indent of each
    for number, line in enumerate(lines):
        if match := re.match(r"(\s*)for\s*\(", line):
            loops.append((number, len(match[1])))
    next_indents = [indent for _, indent in loops[1:]] + [0]
    for (number, indent), next_indent in zip(loops, next_indents, strict=False):
        is_innermost = next_indent <= indent
        if is_innermost and "#pragma" not in lines[number - 1]:
            lines[number] = f"#pragma GCC unroll 4\n{lines[number]}"
    return source.model_copy(update={"source": "\n".join(lines)})


AUTOPAR = flags("-ftree-parallelize-loops={threads}")
# None of these assumes away NaN, infinities or denormals. Reassociation stays within the judge's tolerance.
SEARCH = (
    flags("-fno-math-errno", "-fno-trapping-math", "-fno-signed-zeros", "-fassociative-math"),
    AUTOPAR,
    flags("-floop-nest-optimize"),
    flags("-mprefer-vector-width=512"),
    unroll,
)


@dataclass(frozen=True)
class Fixed:
    """Submits reference.c with the same changes for every kernel."""

    changes: tuple[Change, ...] = ()

    def __call__(self, task: Task) -> None:
        _require_gcc(task)
        source = task.start
        for change in self.changes:
            source = change(source, task.description.threads)
        task.submit(source)


@dataclass(frozen=True)
class Autotune:
    """Tries each change on top of the best so far, and keeps it if /score finds it correct and faster."""

    changes: tuple[Change, ...]

    def __call__(self, task: Task) -> None:
        _require_gcc(task)
        kept = [task.start]
        best = _speedup(task.score(task.start))
        for change in self.changes:
            source = change(kept[-1], task.description.threads)
            speedup = _speedup(task.score(source))
            if speedup > best * WORTHWHILE:
                kept.append(source)
                best = speedup
        for source in reversed(kept):  # the hidden inputs may refuse what the preview passed
            grade = task.submit(source)
            if grade and grade.correct:
                return


def _require_gcc(task: Task) -> None:
    if "clang" in Path(task.conditions.toolchain).name:
        raise unsupported(f"the judge's toolchain is {task.conditions.toolchain}, and this compiler needs a gcc")


def _speedup(grade: Grade) -> float:
    """Return the ratio of the measured times, or 0 for a source that was not timed."""
    return grade.baseline_ns / grade.candidate_ns if grade.baseline_ns and grade.candidate_ns else 0


CPUS = (Device.CPU, Device.CPU_MULTINODE)
GCC = Compiler(Fixed(), devices=CPUS)
GCC_AUTOPAR = Compiler(Fixed((AUTOPAR,)), devices=CPUS)
AUTOTUNE = Compiler(Autotune(SEARCH), devices=CPUS)

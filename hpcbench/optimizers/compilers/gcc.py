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
    def change(source: Source, threads: int) -> Source:
        return source.model_copy(update={"flags": (*source.flags, *(flag.format(threads=threads) for flag in added))})

    return change


def unroll(source: Source, _threads: int) -> Source:
    """Asks for four copies of the body of each innermost `for` loop that starts a line."""
    lines = source.source.split("\n")
    loops = [(number, match[1]) for number, line in enumerate(lines) if (match := re.match(r"(\s*)for\s*\(", line))]
    for (number, indent), (_, next_indent) in zip(loops, [*loops[1:], (0, "")], strict=False):
        if len(next_indent) <= len(indent) and "#pragma" not in lines[number - 1]:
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
        kept, best = [task.start], _gain(task.score(task.start))
        for change in self.changes:
            source = change(kept[-1], task.description.threads)
            if (gain := _gain(task.score(source))) > best * WORTHWHILE:
                kept, best = [*kept, source], gain
        for source in reversed(kept):  # the hidden inputs may refuse what the preview passed
            if (grade := task.submit(source)) and grade.correct:
                return


def _require_gcc(task: Task) -> None:
    if "clang" in Path(task.conditions.toolchain).name:
        raise unsupported(f"the judge's toolchain is {task.conditions.toolchain}, and this compiler needs a gcc")


def _gain(grade: Grade) -> float:
    return grade.baseline_ns / grade.candidate_ns if grade.baseline_ns and grade.candidate_ns else 0


CPUS = (Device.CPU, Device.CPU_MULTINODE)
GCC = Compiler(Fixed(), devices=CPUS)
GCC_AUTOPAR = Compiler(Fixed((AUTOPAR,)), devices=CPUS)
AUTOTUNE = Compiler(Autotune(SEARCH), devices=CPUS)

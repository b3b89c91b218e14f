"""One run of a compiler in the sandbox."""

import os
import re
import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.core.space import why_full
from hpcbench.core.terms import Status
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.errors import JudgeError, SubmissionError, within_limits
from hpcbench.judge.host.context import GradeContext, run_untimed
from hpcbench.judge.host.machine import find_program
from hpcbench.judge.host.toolkit import installation
from hpcbench.sandbox.policy import MIB, Policy
from hpcbench.sandbox.process import SHOWN_BYTES, Event

LIBRARY = "submission.so"
# An undefined name fails now rather than at load, and a source's own functions win over the C library's.
LINK_FLAGS = ("-Wl,-z,defs", "-Wl,-Bsymbolic")
COMPILER_MEMORY = 2048 * MIB
CANNOT_START = 125
# How gcc, its collect2, clang and nvcc say that one of their steps was ended, as by a lack of memory.
KILLED_FROM_OUTSIDE = re.compile(
    r"(Killed|Terminated) signal terminated program|execute command: (Killed|Terminated)"
    r"|(terminated with|died due to) signal (9|15)\b"
)


@dataclass(frozen=True, kw_only=True)
class BuildRecipe:
    command: tuple[str, ...]
    programs: tuple[Path, ...]  # their installations can be read, and their folders are on PATH
    readable: tuple[Path, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Compiled:
    product: bytes
    messages: str


def run_compiler(
    source: Source, recipe: BuildRecipe, context: GradeContext, product: str, notes: re.Pattern[str] | None = None
) -> Compiled:
    """`product` is one of the files that the compiler writes. An error's message leaves out the `notes`."""
    try:
        return _run_once(source, recipe, context, product, notes)
    except SubmissionError as refusal:
        if not KILLED_FROM_OUTSIDE.search(refusal.detail):
            raise
    return _run_once(source, recipe, context, product, notes)  # a source can print that too, so it is no fault


def _run_once(
    source: Source, recipe: BuildRecipe, context: GradeContext, product: str, notes: re.Pattern[str] | None
) -> Compiled:
    toolkit = context.toolkit
    programs = (*recipe.programs, *(found for name in ("as", "ld") if (found := find_program(name))))
    folders = dict.fromkeys(str(each.parent) for each in programs)
    readable = (*(path for each in programs for path in installation(each)), *filter(Path.exists, recipe.readable))
    with toolkit.sandbox.folder() as folder:
        (folder / LANGUAGES[source.language].filename).write_bytes(source.source.encode())
        policy = Policy(
            folder=folder,
            cores=context.lane.build_cores,
            memory_bytes=COMPILER_MEMORY,
            readable=(*toolkit.readable, *readable),
            environment={
                **toolkit.environment,
                **recipe.environment,
                "PATH": os.pathsep.join((*folders, "/usr/bin", "/bin")),
            },
            may_fork=True,
        )
        with toolkit.sandbox.start(recipe.command, policy, context.isolation) as process:
            with within_limits("The compiler", Status.BUILD_ERROR):
                turn = run_untimed(process, context.grading.build_timeout)
            message = process.output(head=True, most=policy.file_bytes)
        context.phases.build += turn.ns
        if (turn.event, turn.code) == (Event.EXITED, 0):
            return Compiled((folder / product).read_bytes() if (folder / product).exists() else b"", message)
        check_disk(folder)
    message = (notes.sub("", message) if notes else message).strip()
    message = message if len(message) <= SHOWN_BYTES else f"{message[:SHOWN_BYTES]} [...]"
    if turn.event is Event.PAUSED:
        raise SubmissionError(
            Status.TIMEOUT, f"The build took longer than its limit of {context.grading.build_timeout:g} s."
        )
    if turn.event is Event.KILLED:
        raise SubmissionError(Status.BUILD_ERROR, f"The compiler died: {signal.strsignal(turn.code)}.", message)
    if turn.event is not Event.EXITED or turn.code == CANNOT_START:
        raise JudgeError(f"The compiler did not run: {message}")
    raise SubmissionError(Status.BUILD_ERROR, message or f"The compiler exited with code {turn.code}.")


def check_disk(folder: Path) -> None:
    """A program that fails on a full disk is not to blame."""
    if reason := why_full(folder.parent):
        raise JudgeError(f"The judge's scratch disk is full: {reason}.")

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
from hpcbench.judge.host.context import GradeContext, off_the_clock, run_untimed
from hpcbench.judge.host.machine import find_programs
from hpcbench.judge.host.toolkit import installation
from hpcbench.sandbox.policy import MIB, Policy
from hpcbench.sandbox.process import SHOWN_BYTES, Event, Turn

LIBRARY = "submission.so"
# An undefined name fails now rather than at load, and a source's own functions win over the C library's.
LINK_FLAGS = ("-Wl,-z,defs", "-Wl,-Bsymbolic")
COMPILER_MEMORY = 2048 * MIB
FEWER_PAGE_FAULTS = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=8388608"  # saves 5% of a small source's build
CANNOT_START = 125  # the monitor's exit code when it could not run the compiler
# How gcc, its collect2, clang and nvcc say that one of their steps was ended, as by a lack of memory.
KILLED_FROM_OUTSIDE = re.compile(
    r"(Killed|Terminated) signal terminated program|execute command: (Killed|Terminated)"
    r"|(terminated with|died due to) signal (9|15)\b"
)


@dataclass(frozen=True, kw_only=True)
class BuildRecipe:
    """A compiler's command, and what the sandbox must give it."""

    command: tuple[str, ...]
    programs: tuple[Path, ...]  # their installations can be read, and their folders are on PATH
    readable: tuple[Path, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Compiled:
    product: bytes  # empty if the compiler wrote no such file
    messages: str  # all that it printed


def run_compiler(
    source: Source, recipe: BuildRecipe, context: GradeContext, product: str, notes: re.Pattern[str] | None = None
) -> Compiled:
    """Compile the source, or raise SubmissionError with the compiler's message.

    `product` names the file to return, among those that the compiler writes. What matches `notes` is left out of an
    error's message. A compiler that says that it was killed gets a second try. That is never a JudgeError, since a
    source can print the same words.
    """
    try:
        return _run_once(source, recipe, context, product, notes)
    except SubmissionError as error:
        if not KILLED_FROM_OUTSIDE.search(error.detail):
            raise
    return _run_once(source, recipe, context, product, notes)


def _run_once(
    source: Source, recipe: BuildRecipe, context: GradeContext, product: str, notes: re.Pattern[str] | None
) -> Compiled:
    sandbox = context.toolkit.sandbox
    with sandbox.folder() as folder:
        (folder / LANGUAGES[source.language].filename).write_bytes(source.source.encode())
        policy = _policy(recipe, context, folder)
        limit_s = context.grading.build_timeout * context.lane.builds_per_core  # it may get only its share of a core
        with off_the_clock(policy.cores, sandbox.start(recipe.command, policy, context.isolation)) as process:
            with within_limits("The compiler", Status.BUILD_ERROR):
                turn = run_untimed(process, limit_s)
            messages = process.output(head=True, most=policy.file_bytes)
        context.phases.build += turn.ns
        if turn.event is Event.EXITED and turn.code == 0:
            file = folder / product
            return Compiled(file.read_bytes() if file.exists() else b"", messages)
        check_disk(folder)
    if notes:
        messages = notes.sub("", messages)
    raise _failure(turn, messages.strip(), context.grading.build_timeout)


def _policy(recipe: BuildRecipe, context: GradeContext, folder: Path) -> Policy:
    programs = (*recipe.programs, *find_programs("as", "ld"))
    installed = [path for program in programs for path in installation(program)]
    of_recipe = [path for path in recipe.readable if path.exists()]
    program_folders = dict.fromkeys(str(program.parent) for program in programs)
    return Policy(
        folder=folder,
        cores=context.lane.build_cores,
        memory_bytes=COMPILER_MEMORY,
        readable=(*context.toolkit.readable, *installed, *of_recipe),
        environment={
            **context.toolkit.environment,
            "GLIBC_TUNABLES": FEWER_PAGE_FAULTS,
            **recipe.environment,
            "PATH": os.pathsep.join((*program_folders, "/usr/bin", "/bin")),
        },
        may_fork=True,
    )


def _failure(turn: Turn, message: str, limit_s: float) -> SubmissionError | JudgeError:
    """Return the error for a compiler that ended in this way."""
    if len(message) > SHOWN_BYTES:
        message = f"{message[:SHOWN_BYTES]} [...]"
    if turn.event is Event.PAUSED:
        return SubmissionError(Status.TIMEOUT, f"The build took longer than its limit of {limit_s:g} s.")
    if turn.event is Event.KILLED:
        return SubmissionError(Status.BUILD_ERROR, f"The compiler died: {signal.strsignal(turn.code)}.", message)
    if turn.event is not Event.EXITED or turn.code == CANNOT_START:
        return JudgeError(f"The compiler did not run: {message}")
    return SubmissionError(Status.BUILD_ERROR, message or f"The compiler exited with code {turn.code}.")


def check_disk(folder: Path) -> None:
    """Raise JudgeError if the disk is full, since a program that failed there is not to blame."""
    reason = why_full(folder.parent)
    if reason:
        raise JudgeError(f"The judge's scratch disk is full: {reason}.")

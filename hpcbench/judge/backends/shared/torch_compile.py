"""Running the C++ compiler for a worker's torch.compile, in a sandbox of its own, while the worker is frozen."""

import json
import os
import re
import shutil
import sysconfig
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.core.terms import Language, Status
from hpcbench.judge.build.compilers import find_compiler
from hpcbench.judge.build.compiling import COMPILER_MEMORY
from hpcbench.judge.errors import SubmissionError, within_limits
from hpcbench.judge.host.context import GradeContext, run_untimed
from hpcbench.judge.host.machine import find_programs
from hpcbench.judge.host.native import torch_compile as in_worker
from hpcbench.judge.host.toolkit import installation
from hpcbench.sandbox.policy import MIB
from hpcbench.sandbox.process import Event, Process, Turn

USES_TORCH_COMPILE = re.compile(r"(?<!\bre)\.compile\b|\bimport\b.*\bcompile\b|_dynamo|_inductor")
MODULE = "hpcbench_torch_compile.py"  # python_worker.py looks for it
SPARE_S = 600  # besides `build_timeout`: every shape is compiled anew, and torch's headers take seconds each time


def uses_torch_compile(source: Source) -> bool:
    """Say whether a source may call torch.compile, as far as its text shows."""
    if source.language is not Language.PYTHON or "torch" not in source.libraries:
        return False
    return USES_TORCH_COMPILE.search(source.source) is not None


class CompileServer:
    """Answers a worker's requests to compile, which it makes by writing a file and freezing itself.

    The time that this takes counts as the worker's. So it is free only where a call's time is not kept.
    """

    def __init__(self, worker: Process, context: GradeContext) -> None:
        self._worker = worker
        self._context = context
        self._folder = worker.policy.folder
        self.compiled = False  # whether the last turn ran the compiler
        shutil.copy(in_worker.__file__, self._folder / MODULE)

    def turn(self, limit_s: float, *, holds_lane: bool) -> Turn:
        """Run the worker until it stops for another reason than a request."""
        used_ns = 0
        self.compiled = False
        while True:
            turn = _run(self._worker, limit_s - used_ns / 1e9, holds_lane)
            used_ns += turn.ns
            arguments = self._take_request() if turn.event is Event.STOPPED else None
            if arguments is None:
                return Turn(turn.event, turn.code, used_ns)
            self.compiled = True
            used_ns += self._compile(arguments, limit_s - used_ns / 1e9, holds_lane)
            if used_ns >= limit_s * 1e9:
                return Turn(Event.PAUSED, 0, used_ns)

    def _take_request(self) -> list[str] | None:
        """Return the compiler's arguments that the worker asks for, or None if it asks for nothing.

        The source could have written the file, so no link is followed and no pipe is waited for.
        """
        path = self._folder / in_worker.REQUEST
        if not os.path.lexists(path):
            return None
        with suppress(OSError, ValueError, RecursionError):
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                arguments = json.loads(file.read(MIB // 16))
            path.unlink()
            if isinstance(arguments, list) and all(isinstance(word, str) and word.isprintable() for word in arguments):
                return arguments
        raise SubmissionError(
            Status.VIOLATION, "It changed the files through which torch.compile reaches its compiler."
        )

    def _compile(self, arguments: list[str], limit_s: float, holds_lane: bool) -> int:
        """Run the compiler, write its reply for the worker, and return the nanoseconds that it took.

        The compiler sees what the worker sees, and ends before the worker goes on.
        """
        context = self._context
        worker = self._worker.policy
        compiler = find_compiler(Language.CPP, context.grading.toolchain)
        assert compiler is not None
        programs = (compiler, *find_programs("as", "ld"))
        software = [path for program in programs for path in installation(program)]
        folders = (*(str(program.parent) for program in programs), "/usr/bin", "/bin")
        policy = replace(
            worker,
            cores=worker.cores if holds_lane else context.lane.build_cores,
            memory_bytes=COMPILER_MEMORY,
            readable=(*worker.readable, *software, Path(sysconfig.get_path("include"))),
            environment={**worker.environment, "PATH": os.pathsep.join(folders)},
            may_fork=True,
        )
        with context.toolkit.sandbox.start([str(compiler), *arguments], policy, context.isolation) as process:
            with within_limits("The compiler"):
                turn = _run(process, limit_s, holds_lane)
            exit_code = turn.code if turn.event is Event.EXITED else 1
            reply = [exit_code, process.output(head=True)]
        with suppress(FileExistsError), (self._folder / in_worker.REPLY).open("x") as file:
            json.dump(reply, file)
        return turn.ns


def _run(process: Process, seconds: float, holds_lane: bool) -> Turn:
    seconds = max(seconds, 1e-3)  # a turn of 0 would not thaw it
    return process.turn(seconds) if holds_lane else run_untimed(process, seconds)

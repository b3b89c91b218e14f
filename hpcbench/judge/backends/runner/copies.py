"""A fresh copy of a task in the sandbox, and what each of its steps leaves behind."""

import hashlib
import json
import os
import shutil
import socket
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from hpcbench.core.record import Record
from hpcbench.core.terms import Status
from hpcbench.judge.backends.runner.software import NATIVE
from hpcbench.judge.backends.runner.spec import REPORT, TASK, RunnerSpec, RunnerStep
from hpcbench.judge.build.compiling import check_disk
from hpcbench.judge.build.portability import missing_instruction
from hpcbench.judge.errors import SubmissionError, within_limits
from hpcbench.judge.host.context import GradeContext, run_untimed
from hpcbench.judge.host.lanes import hold
from hpcbench.judge.host.toolkit import AS_LIBRARY
from hpcbench.sandbox.policy import MIB, Policy
from hpcbench.sandbox.process import SHOWN_BYTES, Event, Turn

MOST_BYTES = 8 * MIB  # of what a step prints, and of its report
RECORDS, MOST_RECORD_BYTES = "probes.jsonl", 32 * MIB
MOST_MESSAGES = 1000
SIGNALLED = 128  # a shell's exit code is this plus the signal


@dataclass(frozen=True, kw_only=True)
class Trace:
    """Of a step that exited with 0."""

    output: str
    ns: int  # by the judge's clock
    report: bytes | None
    finished: frozenset[str]  # the scripts that reached their own end
    replaced: frozenset[str]  # the functions that changed under them
    sealed: bool  # the report is as it was at such an end
    edited: frozenset[str]  # the task's files that have been written to since it was copied


class WitnessMessage(Record):
    """From witness.py: the start of a script, or its end."""

    token: str
    script: str | None = None
    replaced: tuple[str, ...] = ()
    report: str | None = None


class TaskCopy:
    def __init__(self, task: Path, spec: RunnerSpec, source: str | None, policy: Policy, context: GradeContext) -> None:
        """With no `source`, it keeps the initial one."""
        self._spec, self._policy, self._context, self._root = spec, policy, context, policy.folder / TASK
        shutil.copytree(task, self._root, copy_function=shutil.copyfile)
        for path in (self._root, *self._root.rglob("*")):
            path.chmod(0o755)
        if source is not None:
            (self._root / spec.kernel).write_bytes(source.encode())
        self._files = {path: _identity(path) for path in self._root.rglob("*") if path.is_file()}
        self._modules = {*sys.stdlib_module_names, *spec.imports, *(path.stem for path in self._files)}

    def run(self, step: RunnerStep) -> Trace:
        """Raises SubmissionError unless it exits with 0."""
        context, command = self._context, self._spec.commands[step]
        seconds = command.timeout if step is RunnerStep.COMPILE else context.grading.call_timeout or command.timeout
        if self._report_file():
            with suppress(OSError):
                (self._root / REPORT).unlink()
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, theirs:
            turn, output = self._start(step, theirs.fileno(), seconds, {})
            messages = _messages(ours)
        if (turn.event, turn.code) != (Event.EXITED, 0):
            check_disk(self._policy.folder)
            raise _refusal(step, turn, seconds, output)
        ends = {each.token: each for each in messages if each.script is None}
        unfinished = {each.script for each in messages if each.token not in ends}
        report = self._report()
        return Trace(
            output=output,
            ns=turn.ns,
            report=report,
            finished=frozenset(each.script for each in messages if each.script and each.script not in unfinished),
            replaced=frozenset(name for each in ends.values() for name in each.replaced),
            sealed=report is not None and hashlib.sha256(report).hexdigest() in {e.report for e in ends.values()},
            edited=self._edited(),
        )

    def probe(self, step: RunnerStep, seconds: float) -> bytes:
        """Run a step with probes around the kernel's calls, and return their records, however the step ends."""
        records = self._policy.folder / RECORDS
        library = self._context.toolkit.compiled("probes.so", NATIVE / "probes.c", *AS_LIBRARY)
        variables = {
            "HPCBENCH_RECORDS": str(records),
            "HPCBENCH_PROBED_STEP": step.value,
            "LD_PRELOAD": f"{self._policy.environment['LD_PRELOAD']} {library.name}",
        }
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, theirs, suppress(SubmissionError):
            self._start(step, theirs.fileno(), seconds, variables)
        try:
            with os.fdopen(os.open(records, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                records.unlink()
                return file.read(MOST_RECORD_BYTES) or b""
        except OSError:
            return b""

    def _start(self, step: RunnerStep, channel: int, seconds: float, variables: dict[str, str]) -> tuple[Turn, str]:
        context, root = self._context, self._root
        told = [channel, os.fstat(channel).st_ino, str(root / self._spec.kernel), str(root / REPORT)]
        policy = replace(
            self._policy,
            cores=context.lane.cores if step is RunnerStep.PERFORMANCE else context.lane.build_cores,
            environment={**self._policy.environment, **variables, "HPCBENCH_WITNESS": json.dumps(told)},
        )
        program = ["/bin/bash", "-c", f"set -eo pipefail\ncd {TASK}\n{self._spec.commands[step].script}"]
        with context.toolkit.sandbox.start(program, policy, context.isolation, [channel]) as process:
            with within_limits(f"The {step} step"):
                if step is RunnerStep.PERFORMANCE:
                    with hold(policy.cores, alone=True):
                        turn = process.turn(seconds)
                        process.kill()
                else:
                    turn = run_untimed(process, seconds)
                    process.kill()
            output = process.output(most=MOST_BYTES)
        if step is RunnerStep.COMPILE:
            context.phases.build += turn.ns
        if output.startswith("[...] "):  # the part that was cut could hold the runner's own lines
            raise SubmissionError(Status.VIOLATION, f"The {step} step printed more than {MOST_BYTES // MIB} MiB.")
        return turn, output

    def _report_file(self) -> Path | None:
        """The judge follows no link that a step has made."""
        path = self._root / REPORT
        with suppress(OSError):
            if os.path.realpath(path) == str(path) and stat.S_ISREG(path.lstat().st_mode):
                return path
        return None

    def _report(self) -> bytes | None:
        if path := self._report_file():
            with suppress(OSError), path.open("rb") as file:
                return file.read(MOST_BYTES)
        return None

    def _edited(self) -> frozenset[str]:
        """Also new files that Python would import in place of a module."""
        edited = [path for path, identity in self._files.items() if _identity(path) != identity]
        for folder in {path.parent for path in self._files}:
            with suppress(OSError):
                new = (path for path in folder.iterdir() if path not in self._files)
                edited += [path for path in new if path.name.partition(".")[0] in self._modules and _is_module(path)]
                edited += folder.glob("__pycache__/*.pyc")
        return frozenset(str(path.relative_to(self._root)) for path in edited)


def _identity(path: Path) -> tuple[int, int, int] | None:
    """No process can set a file's ctime back, so an edit that was undone shows too."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _is_module(path: Path) -> bool:
    return path.suffix in (".py", ".pyc", ".so") or any(path.glob("__init__.*"))


def _messages(channel: socket.socket) -> list[WitnessMessage]:
    messages = []
    with suppress(BlockingIOError):
        for _ in range(MOST_MESSAGES):
            with suppress(ValidationError):
                messages.append(WitnessMessage.model_validate_json(channel.recv(2**16, socket.MSG_DONTWAIT)))
    return messages


def _refusal(step: RunnerStep, turn: Turn, seconds: float, output: str) -> SubmissionError:
    if turn.event not in (Event.EXITED, Event.KILLED):
        return SubmissionError(
            Status.TIMEOUT, f"The {step} step did not end within its limit of {seconds:g} s.", tail(output)
        )
    if lack := missing_instruction(output):
        return lack
    signal = turn.code if turn.event is Event.KILLED else max(0, turn.code - SIGNALLED)
    how = f"died of signal {signal}" if signal else f"exited with code {turn.code}"
    status = Status.CRASH if signal or step is RunnerStep.PERFORMANCE else Status.WRONG
    return SubmissionError(
        Status.BUILD_ERROR if step is RunnerStep.COMPILE else status, f"The {step} step {how}.", tail(output)
    )


def tail(output: str) -> str:
    return output if len(output) <= SHOWN_BYTES else f"[...] {output[-SHOWN_BYTES:]}"

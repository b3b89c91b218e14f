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
RECORDS = "probes.jsonl"
PROBES_LIBRARY = "probes.so"
NOT_PRELOADED = f"'{PROBES_LIBRARY}' from LD_PRELOAD cannot be preloaded"  # the loader says so, and goes on without it
MOST_RECORD_BYTES = 32 * MIB
MOST_MESSAGES = 1000
SIGNALLED = 128  # a shell's exit code is this plus the signal


@dataclass(frozen=True, kw_only=True)
class Trace:
    """What a step left behind that exited with 0."""

    output: str
    ns: int  # by the judge's clock
    report: bytes | None
    finished: frozenset[str]  # the scripts that reached their own end
    replaced: frozenset[str]  # the functions that changed under them
    sealed: bool  # the report is as it was at such an end
    edited: frozenset[str]  # the task's files that have been written to since it was copied


@dataclass(frozen=True, kw_only=True)
class ProbedRun:
    """What a step left behind that was run with probes, however it ended."""

    records: bytes
    output: str
    started: frozenset[str]  # the scripts that began, which none does until Python's probes have loaded
    failure: SubmissionError | None  # why it did not exit with 0

    def loaded_probes(self, plain: Trace) -> bool:
        """Say whether the probes loaded, in Python and in native programs. `plain` is the same step without them."""
        if NOT_PRELOADED in self.output:
            return False
        return bool(self.started) or not plain.finished


class WitnessMessage(Record):
    """What native/witness.py sends when a script starts, and again with the same token when it reaches its end."""

    token: str
    script: str | None = None  # at the start only
    replaced: tuple[str, ...] = ()
    report: str | None = None  # its SHA-256 at the end


class TaskCopy:
    """A task's files in a sandbox's folder, in which its steps can be run."""

    def __init__(self, task: Path, spec: RunnerSpec, source: str | None, policy: Policy, context: GradeContext) -> None:
        """Copy the task, and put `source` in the place of its kernel file. With None it keeps the initial source."""
        self._spec = spec
        self._policy = policy
        self._context = context
        self._root = policy.folder / TASK
        shutil.copytree(task, self._root, copy_function=shutil.copyfile)
        for path in (self._root, *self._root.rglob("*")):
            path.chmod(0o755)
        if source is not None:
            (self._root / spec.kernel).write_bytes(source.encode())
        self._files = {path: _identity(path) for path in self._root.rglob("*") if path.is_file()}
        self._modules = {*sys.stdlib_module_names, *spec.imports, *(path.stem for path in self._files)}

    def run(self, step: RunnerStep) -> Trace:
        """Run a step, and return what it left. Raises SubmissionError unless it exits with 0."""
        seconds = self._spec.commands[step].timeout
        if step is not RunnerStep.COMPILE and self._context.grading.call_timeout:
            seconds = self._context.grading.call_timeout
        if old_report := self._report_file():
            with suppress(OSError):
                old_report.unlink()
        judge_end, witness_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with judge_end, witness_end:
            turn, output = self._execute(step, witness_end.fileno(), seconds, {})
            messages = _messages(judge_end)
        if turn.event is not Event.EXITED or turn.code != 0:
            check_disk(self._policy.folder)
            raise _step_error(step, turn, seconds, output)

        ends = {message.token: message for message in messages if message.script is None}
        started = {message.script for message in messages if message.script}
        unfinished = {message.script for message in messages if message.token not in ends}
        report = self._report()
        report_hashes = {end.report for end in ends.values()}
        return Trace(
            output=output,
            ns=turn.ns,
            report=report,
            finished=frozenset(started - unfinished),
            replaced=frozenset(name for end in ends.values() for name in end.replaced),
            sealed=report is not None and hashlib.sha256(report).hexdigest() in report_hashes,
            edited=self._edited(),
        )

    def probe(self, step: RunnerStep, seconds: float) -> ProbedRun:
        """Run a step with probes around the kernel's calls, and return what it left, however it ends."""
        library = self._context.toolkit.compiled(PROBES_LIBRARY, NATIVE / "probes.c", *AS_LIBRARY)
        variables = {
            "HPCBENCH_RECORDS": str(self._policy.folder / RECORDS),
            "HPCBENCH_PROBED_STEP": step.value,
            "LD_PRELOAD": f"{self._policy.environment['LD_PRELOAD']} {library.name}",
        }
        output = ""
        failure = None
        judge_end, witness_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with judge_end, witness_end:
            try:
                turn, output = self._execute(step, witness_end.fileno(), seconds, variables)
                if turn.event is not Event.EXITED or turn.code != 0:
                    failure = _step_error(step, turn, seconds, output)
            except SubmissionError as error:
                failure = error
            started = frozenset(message.script for message in _messages(judge_end) if message.script)
        return ProbedRun(records=self._take_records(), output=output, started=started, failure=failure)

    def _take_records(self) -> bytes:
        """Return the probes' records, and remove their file. The step could have made it a link or a pipe."""
        path = self._policy.folder / RECORDS
        try:
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                path.unlink()
                return file.read(MOST_RECORD_BYTES) or b""
        except OSError:
            return b""

    def _execute(self, step: RunnerStep, channel: int, seconds: float, variables: dict[str, str]) -> tuple[Turn, str]:
        """Run a step's script in the sandbox, with the witness on `channel`. Return how it ended, and its output."""
        context = self._context
        is_timed = step is RunnerStep.PERFORMANCE
        witness = [channel, os.fstat(channel).st_ino, str(self._root / self._spec.kernel), str(self._root / REPORT)]
        policy = replace(
            self._policy,
            cores=context.lane.cores if is_timed else context.lane.build_cores,
            environment={**self._policy.environment, **variables, "HPCBENCH_WITNESS": json.dumps(witness)},
        )
        program = ["/bin/bash", "-c", f"set -eo pipefail\ncd {TASK}\n{self._spec.commands[step].script}"]
        with context.toolkit.sandbox.start(program, policy, context.isolation, [channel]) as process:
            with within_limits(f"The {step} step"):
                if is_timed:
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
        """Return the report's path if it is a plain file. The judge follows no link that a step has made."""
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
        """Return the files that have been written to, and any new ones that Python would import for a module."""
        edited = [path for path, identity in self._files.items() if _identity(path) != identity]
        for folder in {path.parent for path in self._files}:
            with suppress(OSError):
                edited += [path for path in folder.iterdir() if path not in self._files and self._shadows_module(path)]
                edited += folder.glob("__pycache__/*.pyc")
        return frozenset(str(path.relative_to(self._root)) for path in edited)

    def _shadows_module(self, path: Path) -> bool:
        if path.name.partition(".")[0] not in self._modules:
            return False
        return path.suffix in (".py", ".pyc", ".so") or any(path.glob("__init__.*"))


def _identity(path: Path) -> tuple[int, int, int] | None:
    """Return what any write to this file changes. No process can set a ctime back, so an undone edit shows too."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _messages(channel: socket.socket) -> list[WitnessMessage]:
    """Return the messages that have arrived. The source could write here too, so what does not parse is dropped."""
    messages = []
    with suppress(BlockingIOError):
        for _ in range(MOST_MESSAGES):
            with suppress(ValidationError):
                messages.append(WitnessMessage.model_validate_json(channel.recv(2**16, socket.MSG_DONTWAIT)))
    return messages


def _step_error(step: RunnerStep, turn: Turn, seconds: float, output: str) -> SubmissionError:
    """Return the error for a step that did not exit with 0."""
    if turn.event not in (Event.EXITED, Event.KILLED):
        detail = f"The {step} step did not end within its limit of {seconds:g} s."
        return SubmissionError(Status.TIMEOUT, detail, tail(output))
    if error := missing_instruction(output):
        return error
    signal = turn.code if turn.event is Event.KILLED else max(0, turn.code - SIGNALLED)
    if step is RunnerStep.COMPILE:
        status = Status.BUILD_ERROR
    elif signal or step is RunnerStep.PERFORMANCE:
        status = Status.CRASH
    else:
        status = Status.WRONG
    how = f"died of signal {signal}" if signal else f"exited with code {turn.code}"
    return SubmissionError(status, f"The {step} step {how}.", tail(output))


def tail(output: str) -> str:
    """Return as much of an output's end as a grade shows."""
    return output if len(output) <= SHOWN_BYTES else f"[...] {output[-SHOWN_BYTES:]}"

"""`runner verify`: the static checks, then each mode in the sandbox that a grade would use."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.grade import Grading
from hpcbench.core.terms import Isolation, Language, Status
from hpcbench.judge.backends.runner import geak
from hpcbench.judge.backends.runner.copies import TaskCopy
from hpcbench.judge.backends.runner.geak import Mode
from hpcbench.judge.backends.runner.software import Software
from hpcbench.judge.backends.runner.spec import SPEC, TASK, Command, RunnerSpec, RunnerStep
from hpcbench.judge.build.gpu.compilers import runs_on_gpu
from hpcbench.judge.build.languages import language_of
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.context import GradeContext, PhaseTimes
from hpcbench.judge.host.gpus import NO_GPU, Gpu, find_gpus, hold_gpu
from hpcbench.judge.host.lanes import Lane
from hpcbench.suites.common.guests import open_toolkit
from hpcbench.suites.common.interface import write_files
from hpcbench.suites.common.python_files import parse_python
from hpcbench.suites.common.runner_tasks.drafting import draft_task, read_files
from hpcbench.suites.geak import task as geak_task
from hpcbench.tools.runner_generator.project import Project
from hpcbench.tools.runner_generator.static_checks import CheckOutcome, CheckResult, check_tree

READS_KERNEL, SAME_CASES = "reads the kernel", "same cases"
STEPS = (geak_task.SETUP, *(mode.flag for mode in Mode), SAME_CASES, READS_KERNEL)
BROKEN = '#include "not a kernel"\nnot a kernel\n'  # in C++ and in Python


@dataclass(frozen=True)
class VerifyReport:
    gpu: str | None
    findings: tuple[CheckResult, ...]

    @property
    def verified(self) -> bool:
        return all(each.outcome in (CheckOutcome.PASSED, CheckOutcome.WARNING) for each in self.findings)


def verify_runner(
    path: Path,
    *,
    iterations: int = 10,
    timeout_s: float = 600,
    anyway: bool = False,
    isolation: Isolation = Isolation.AUTO,
) -> VerifyReport:
    """The user's folder is only read."""
    if not path.exists():
        raise UserError(f"{shown(path)} does not exist. Name a task's folder, or the runner in it.")
    folder, runner = (path, None) if path.is_dir() else (path.parent, path.name if path.suffix == ".py" else None)
    task, gpu = geak_task.find_task(folder, runner), next(iter(find_gpus()), None)
    where, language = str(task.runner), _language(folder, task)
    findings = check_tree(parse_python(read_text(folder / task.runner), shown(folder / where)), where)
    skipped = "An earlier check failed."
    if gpu is None and not anyway:
        skipped = "There is no GPU here."
    elif gpu and not runs_on_gpu(language, gpu):
        skipped = f"The {gpu.name} cannot run {language}."
    elif all(each.outcome is not CheckOutcome.FAILED for each in findings):
        with _sandboxed(folder, task, language, gpu, isolation, timeout_s) as run:
            findings += _steps(task, run, iterations, gpu or NO_GPU)
    done = {each.check for each in findings}
    findings += [CheckResult(step, CheckOutcome.UNCHECKED, skipped) for step in STEPS if step not in done]
    return VerifyReport(gpu.name if gpu else None, tuple(findings))


def _language(folder: Path, task: geak_task.GeakTask) -> Language:
    """That of the compiler which it needs, if it needs one."""
    kernel = folder / task.kernel
    if kernel.suffix == ".py" and "cpp_extension" not in read_text(kernel):
        return language_of(kernel)
    return Project(folder, str(task.kernel), ()).language


def _steps(task: geak_task.GeakTask, run: Callable[[str], str], iterations: int, gpu: Gpu) -> Iterator[CheckResult]:
    exports = task.exports(iterations)
    if gpu is NO_GPU and (architecture := os.environ.get("RUNNER_ARCH")):  # so that at least Setup can be tried
        exports += f"export RUNNER_ARCH={shlex.quote(architecture)}\n"
    outputs: dict[Mode, geak.Output] = {}
    step = geak_task.SETUP
    try:
        run(exports + task.commandment.script(None))
        yield CheckResult(step, CheckOutcome.PASSED)
        with hold_gpu(gpu):
            for mode in Mode:
                step = mode.flag
                output = outputs[mode] = geak.parse_output(run(exports + task.commandment.script(mode)), mode)
                time = f", {output.latency_ms:.4g} ms" if output.latency_ms else ""
                yield CheckResult(step, CheckOutcome.PASSED, f"cases: {len(output.shapes)}{time}")
    except SubmissionError as refusal:
        yield CheckResult(step, CheckOutcome.FAILED, _told(refusal))
        return
    except geak.OutputError as error:
        yield CheckResult(step, CheckOutcome.FAILED, str(error))
        return
    yield _same_cases(outputs)
    break_kernel = f"printf %s {shlex.quote(BROKEN)} > {shlex.quote(f'./{task.kernel}')}\n"
    try:
        with hold_gpu(gpu):
            run(exports + break_kernel + task.commandment.script(Mode.CORRECTNESS))
    except SubmissionError as refusal:
        if refusal.status is Status.TIMEOUT:  # it might have gone on to pass
            yield CheckResult(READS_KERNEL, CheckOutcome.FAILED, f"With {task.kernel} broken: {_told(refusal)}")
        else:
            yield CheckResult(READS_KERNEL, CheckOutcome.PASSED, f"Correctness fails once {task.kernel} is broken.")
    else:
        problem = f"Correctness passes with {task.kernel} broken. Make the runner build and call the task's own file."
        yield CheckResult(READS_KERNEL, CheckOutcome.FAILED, problem)


def _told(refusal: SubmissionError) -> str:
    return re.sub(r"^The \w+ step", "It", str(refusal))


def _same_cases(outputs: dict[Mode, geak.Output]) -> CheckResult:
    """A warning only, since some runners print positions in each mode's own list."""
    everything = set(outputs[Mode.FULL_BENCHMARK].shapes)
    problems = [
        f"{mode.flag} has cases that --full-benchmark lacks." for mode in Mode if set(outputs[mode].shapes) - everything
    ]
    if set(outputs[Mode.BENCHMARK].shapes) - set(outputs[Mode.CORRECTNESS].shapes):
        problems.append("--benchmark times cases that --correctness does not check.")
    return CheckResult(SAME_CASES, CheckOutcome.WARNING if problems else CheckOutcome.PASSED, "\n".join(problems))


@contextmanager
def _sandboxed(
    folder: Path, task: geak_task.GeakTask, language: Language, gpu: Gpu | None, isolation: Isolation, timeout_s: float
) -> Iterator[Callable[[str], str]]:
    """Runs bash in one copy of the task, so that a build lasts, and gives its output. Raises SubmissionError if that fails."""
    bare = RunnerSpec(kernel=str(task.kernel), runner=str(task.runner), commands={})
    files = draft_task(folder.name, folder, read_files(folder), bare, language).files
    spec, cores = RunnerSpec.model_validate_json(files[SPEC]), tuple(sorted(os.sched_getaffinity(0)))
    with open_toolkit(isolation, [folder]) as toolkit, toolkit.sandbox.folder() as own:
        write_files(scratch := toolkit.folder.parent, files)
        bench = GradeContext(
            toolkit, Grading(), toolkit.sandbox.choose(isolation), Lane(cores, cores, gpu), PhaseTimes()
        )
        copy = TaskCopy(scratch / TASK, spec, None, Software().policy(spec, language, gpu, bench, own), bench)

        def run(script: str) -> str:
            spec.commands[RunnerStep.COMPILE] = Command(script=script, timeout=timeout_s)  # the step that holds no lane
            return copy.run(RunnerStep.COMPILE).output

        yield run

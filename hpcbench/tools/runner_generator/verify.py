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

READS_KERNEL = "reads the kernel"
SAME_CASES = "same cases"
STEPS = (geak_task.SETUP, *(mode.flag for mode in Mode), SAME_CASES, READS_KERNEL)
BROKEN = '#include "not a kernel"\nnot a kernel\n'  # in C++ and in Python

ScriptRunner = Callable[[str], str]  # runs bash and returns its output. It raises SubmissionError if that fails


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
    """Verify the task in this folder, or the one whose runner this is. The user's folder is only read."""
    if not path.exists():
        raise UserError(f"{shown(path)} does not exist. Name a task's folder, or the runner in it.")
    folder = path if path.is_dir() else path.parent
    is_runner = not path.is_dir() and path.suffix == ".py"
    task = geak_task.find_task(folder, path.name if is_runner else None)
    gpu = next(iter(find_gpus()), None)
    language = _language(folder, task)
    runner = folder / task.runner
    results = check_tree(parse_python(read_text(runner), shown(runner)), str(task.runner))

    why_skipped = "An earlier check failed."
    if gpu is None and not anyway:
        why_skipped = "There is no GPU here."
    elif gpu and not runs_on_gpu(language, gpu):
        why_skipped = f"The {gpu.name} cannot run {language}."
    elif all(result.outcome is not CheckOutcome.FAILED for result in results):
        with _sandboxed(folder, task, language, gpu, isolation, timeout_s) as run:
            results += _run_steps(task, run, iterations, gpu or NO_GPU)
    done = {result.check for result in results}
    results += [CheckResult(step, CheckOutcome.UNCHECKED, why_skipped) for step in STEPS if step not in done]
    return VerifyReport(gpu.name if gpu else None, tuple(results))


def _language(folder: Path, task: geak_task.GeakTask) -> Language:
    """Return the kernel's language. Python that builds an extension counts as the language that it compiles."""
    kernel = folder / task.kernel
    if kernel.suffix == ".py" and "cpp_extension" not in read_text(kernel):
        return language_of(kernel)
    return Project(folder, str(task.kernel), ()).language


def _run_steps(task: geak_task.GeakTask, run: ScriptRunner, iterations: int, gpu: Gpu) -> Iterator[CheckResult]:
    """Yield the result of each of STEPS, until Setup or a mode fails."""
    exports = task.exports(iterations)
    architecture = os.environ.get("RUNNER_ARCH")
    if gpu is NO_GPU and architecture:  # so that at least Setup can be tried
        exports += f"export RUNNER_ARCH={shlex.quote(architecture)}\n"
    outputs: dict[Mode, geak.Output] = {}
    step = geak_task.SETUP
    try:
        run(exports + task.commandment.script(None))
        yield CheckResult(step, CheckOutcome.PASSED)
        with hold_gpu(gpu):
            for mode in Mode:
                step = mode.flag
                output = geak.parse_output(run(exports + task.commandment.script(mode)), mode)
                outputs[mode] = output
                time = f", {output.latency_ms:.4g} ms" if output.latency_ms else ""
                yield CheckResult(step, CheckOutcome.PASSED, f"cases: {len(output.shapes)}{time}")
    except SubmissionError as error:
        yield CheckResult(step, CheckOutcome.FAILED, _without_step(error))
        return
    except geak.OutputError as error:
        yield CheckResult(step, CheckOutcome.FAILED, str(error))
        return
    yield _same_cases(outputs)
    yield _reads_kernel(task, run, exports, gpu)


def _without_step(error: SubmissionError) -> str:
    """Return the judge's message without its name for the step, which is always `compile` here."""
    return re.sub(r"^The \w+ step", "It", str(error))


def _same_cases(outputs: dict[Mode, geak.Output]) -> CheckResult:
    """Compare the modes' cases. It only warns, since some runners print positions in each mode's own list."""
    cases = {mode: set(outputs[mode].shapes) for mode in Mode}
    problems = []
    for mode in Mode:
        if cases[mode] - cases[Mode.FULL_BENCHMARK]:
            problems.append(f"{mode.flag} has cases that --full-benchmark lacks.")
    if cases[Mode.BENCHMARK] - cases[Mode.CORRECTNESS]:
        problems.append("--benchmark times cases that --correctness does not check.")
    return CheckResult(SAME_CASES, CheckOutcome.WARNING if problems else CheckOutcome.PASSED, "\n".join(problems))


def _reads_kernel(task: geak_task.GeakTask, run: ScriptRunner, exports: str, gpu: Gpu) -> CheckResult:
    """Break the copy's kernel, after which correctness must fail."""
    break_kernel = f"printf %s {shlex.quote(BROKEN)} > {shlex.quote(f'./{task.kernel}')}\n"
    try:
        with hold_gpu(gpu):
            run(exports + break_kernel + task.commandment.script(Mode.CORRECTNESS))
    except SubmissionError as error:
        if error.status is Status.TIMEOUT:  # it might have gone on to pass
            return CheckResult(READS_KERNEL, CheckOutcome.FAILED, f"With {task.kernel} broken: {_without_step(error)}")
        return CheckResult(READS_KERNEL, CheckOutcome.PASSED, f"Correctness fails once {task.kernel} is broken.")
    problem = f"Correctness passes with {task.kernel} broken. Make the runner build and call the task's own file."
    return CheckResult(READS_KERNEL, CheckOutcome.FAILED, problem)


@contextmanager
def _sandboxed(
    folder: Path, task: geak_task.GeakTask, language: Language, gpu: Gpu | None, isolation: Isolation, timeout_s: float
) -> Iterator[ScriptRunner]:
    """Give a function that runs bash in the sandbox. Its calls share one copy of the task, so that a build lasts."""
    without_commands = RunnerSpec(kernel=str(task.kernel), runner=str(task.runner), commands={})
    files = draft_task(folder.name, folder, read_files(folder), without_commands, language).files
    spec = RunnerSpec.model_validate_json(files[SPEC])
    cores = tuple(sorted(os.sched_getaffinity(0)))
    with open_toolkit(isolation, [folder]) as toolkit, toolkit.sandbox.folder() as own:
        scratch = toolkit.folder.parent
        write_files(scratch, files)
        lane = Lane(cores, cores, gpu)
        context = GradeContext(toolkit, Grading(), toolkit.sandbox.choose(isolation), lane, PhaseTimes())
        copy = TaskCopy(scratch / TASK, spec, None, Software().policy(spec, language, gpu, context, own), context)

        def run(script: str) -> str:
            spec.commands[RunnerStep.COMPILE] = Command(script=script, timeout=timeout_s)  # the step that holds no lane
            return copy.run(RunnerStep.COMPILE).output

        yield run

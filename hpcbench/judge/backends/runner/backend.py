"""Protocol `runner`: the task's runner checks a source, then times it and the initial source in turn."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from hpcbench.core.files import read_text
from hpcbench.core.grade import Grading, Timing
from hpcbench.core.templates import fill
from hpcbench.core.terms import Baseline, Device, Kind, Status
from hpcbench.core.wire import Description
from hpcbench.judge.backends.runner.copies import TaskCopy, Trace, tail
from hpcbench.judge.backends.runner.credit import runner_credit
from hpcbench.judge.backends.runner.evidence import RunnerCase, check_like, read_cases
from hpcbench.judge.backends.runner.probing import ReplayCheck
from hpcbench.judge.backends.runner.software import Software
from hpcbench.judge.backends.runner.spec import RunnerStep, initial_source, read_spec, task_folder
from hpcbench.judge.build.gpu.compilers import runs_on_gpu
from hpcbench.judge.errors import JudgeError, SubmissionError, as_fault
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import NO_GPU, Gpu, hold_gpu
from hpcbench.judge.protocol.backend import Backend, BackendResources, GradeOrder, Measurement
from hpcbench.judge.protocol.cache import OnceCache
from hpcbench.judge.protocol.schedule import rounds_of_all_inputs
from hpcbench.kernels.manifest import Kernel, Sizes

BASELINE = "initial"
DEVICE_KERNEL = re.compile(r"\b__global__\b|^[ \t]*@[\w.]*\b(?:jit|kernel)\b", re.MULTILINE)
INITIAL_FAILS = "The initial source fails its own runner"
NOT_PROBED = "Replay was not checked: no probe reaches this runner's calls of the kernel."
RUNNER_CHARACTERS = 24_000  # of the runner's text in a prompt

Traces = Mapping[RunnerStep, Trace]


@dataclass(frozen=True)
class PreparedRunnerTask:
    """What the initial source showed, which every answer is held against."""

    traces: Traces
    replay_check: ReplayCheck


def why_not_here(kernel: Kernel, gpu: Gpu | None) -> str | None:
    """Return why a lane with this GPU cannot run the task, or None if it can."""
    if not kernel.language or not _needs_gpu(kernel):
        return None
    if gpu is None:
        return "There is no GPU here"
    architecture = gpu.architecture.partition(":")[0]
    wanted = read_spec(kernel).architectures
    if not runs_on_gpu(kernel.language, gpu):
        return f"The {gpu.name} cannot run {kernel.language}"
    if not any(fnmatchcase(architecture, pattern) for pattern in wanted):
        return f"The task is for {' or '.join(wanted)}, and the {gpu.name} is {architecture}"
    return None


class RunnerBackend(Backend):
    """Runs a task's own compile, correctness and performance steps. The task's initial source is the baseline."""

    def __init__(self, resources: BackendResources) -> None:
        super().__init__(resources)
        self._software = Software()
        self._tasks = OnceCache[PreparedRunnerTask]()

    def prepare(self, kernel: Kernel, device: Device, context: GradeContext) -> str:
        if not why_not_here(kernel, context.lane.gpu):
            self._prepared(kernel, context)
        return BASELINE

    def time_baseline(self, kernel: Kernel, device: Device, context: GradeContext) -> int:
        if why := why_not_here(kernel, context.lane.gpu):
            raise JudgeError(f"{why}, so its baseline cannot be timed.")
        expected = self._prepared(kernel, context).traces
        with (
            hold_gpu(_gpu_for(kernel, context) or NO_GPU),
            self._copy(kernel, None, context) as initial,
            as_fault(INITIAL_FAILS),
        ):
            initial.run(RunnerStep.COMPILE)
            return round(geometric_mean(case.ns for case in _time_cases(initial, expected)))

    def measure(self, order: GradeOrder, inputs: Sequence[Sizes], context: GradeContext) -> Measurement:
        kernel = order.kernel
        source = order.source.source
        _check_text(order)
        if why := why_not_here(kernel, context.lane.gpu):
            report = self._check_without_gpu(kernel, source, context)
            raise SubmissionError(Status.COMPILED, f"{why}, so nothing was timed.\n{report}")
        task = self._prepared(kernel, context)
        with hold_gpu(_gpu_for(kernel, context) or NO_GPU), self._copy(kernel, source, context) as candidate:
            _run_checked(candidate, RunnerStep.COMPILE, task.traces)
            # A preview shows what this step printed, and `suite check` reads it.
            printed = tail(_run_checked(candidate, RunnerStep.CORRECTNESS, task.traces).output)
            with self._copy(kernel, None, context) as initial:
                timings = self._time_rounds(order, candidate, initial, task.traces)
            try:
                task.replay_check.check(source, candidate, partial(self._copy, kernel, context=context))
            except SubmissionError as error:
                raise SubmissionError(error.status, error.detail, printed, error.flaw) from None
        detail = "" if task.replay_check.reaches_kernel else NOT_PROBED
        if order.kind is Kind.SCORE:
            detail = f"{printed}\n{detail}"
            if order.profile:
                detail = f"There is no profile: the task's runner starts the kernel.\n{detail}"
        return Measurement(timings, detail=detail.strip(), credit=runner_credit(timings))

    @classmethod
    def baseline_of(cls, kernel: Kernel, asked: Baseline | None, device: Device) -> str:
        return BASELINE

    @classmethod
    def describe(cls, kernel: Kernel, plain: Description, grading: Grading) -> Description:
        spec = read_spec(kernel)
        statement = plain.statement
        if spec.runner:
            text = read_text(task_folder(kernel) / spec.runner).strip()
            if len(text) > RUNNER_CHARACTERS:
                text = f"{text[:RUNNER_CHARACTERS]}\n# [the rest is left out]"
            statement = fill(
                __file__, "statement.md", statement=statement, kernel=spec.kernel, runner=spec.runner, text=text
            )
        changes = {
            "statement": statement.strip(),
            "filename": Path(spec.kernel).name,
            "start": initial_source(kernel),
            "rules": fill(__file__, "rules.md"),
            "build_flags": (),
            "allowed_flags": (),
            "allowed_libraries": (),
        }
        return plain.model_copy(update=changes)

    def _prepared(self, kernel: Kernel, context: GradeContext) -> PreparedRunnerTask:
        """Run each step on the initial source, once for all grades with these settings on this model of GPU."""
        gpu = _gpu_for(kernel, context)

        def prepare() -> PreparedRunnerTask:
            with hold_gpu(gpu or NO_GPU), self._copy(kernel, None, context) as initial, as_fault(INITIAL_FAILS):
                traces = {step: initial.run(step) for step in RunnerStep}
                performance = traces[RunnerStep.PERFORMANCE]
                read_cases(performance, performance)  # it raises if the runner's times cannot be read
                copier = partial(self._copy, kernel, context=context)
                return PreparedRunnerTask(traces, ReplayCheck.of(kernel, initial, copier, traces))

        return self._tasks.get((kernel.folder, context.grading, gpu.name if gpu else None), prepare)

    def _time_rounds(self, order: GradeOrder, candidate: TaskCopy, initial: TaskCopy, expected: Traces) -> list[Timing]:
        """Run both sides' performance steps in turn. Each of the runner's cases is one timed input."""

        def time_initial() -> list[RunnerCase]:
            with as_fault(INITIAL_FAILS):
                return _time_cases(initial, expected)

        with as_fault(INITIAL_FAILS):
            initial.run(RunnerStep.COMPILE)
        timings = []
        for scheduled in rounds_of_all_inputs(order, self.resources.seeds):
            if scheduled.candidate_first:
                candidate_cases = _time_cases(candidate, expected)
                baseline_cases = time_initial()
            else:
                baseline_cases = time_initial()
                candidate_cases = _time_cases(candidate, expected)
            for index, (baseline_case, candidate_case) in enumerate(zip(baseline_cases, candidate_cases, strict=True)):
                timings.append(replace(scheduled, input=index).timing({}, baseline_case.ns, candidate_case.ns))
        return timings

    def _check_without_gpu(self, kernel: Kernel, source: str, context: GradeContext) -> str:
        """Check as much as can be checked without the task's GPU. Return what was checked, and what was not."""
        unchecked = "Its outputs were not checked."
        try:
            with self._copy(kernel, None, context) as initial:
                expected = initial.run(RunnerStep.COMPILE)
        except SubmissionError as error:
            if not read_spec(kernel).kernel.endswith(".py"):
                raise JudgeError(
                    f"Nothing was checked: without its GPU, even the initial source fails. {error}"
                ) from None
            _check_python_syntax(source)
            why = "the runner's compile step fails here for the initial source"
            return f"Only its syntax was checked: {why}. {unchecked}"
        with self._copy(kernel, source, context) as candidate:
            check_like(RunnerStep.COMPILE, candidate.run(RunnerStep.COMPILE), expected)
        return f"The runner's compile step passed, which may only import the file. {unchecked}"

    @contextmanager
    def _copy(self, kernel: Kernel, source: str | None, context: GradeContext) -> Iterator[TaskCopy]:
        """Make a copy of the task in the sandbox, with this source. None stands for the initial source."""
        if kernel.language is None:
            raise JudgeError("Its manifest names no language. Add its suite again, with --replace.")
        spec = read_spec(kernel)
        with context.toolkit.sandbox.folder() as folder:
            policy = self._software.policy(spec, kernel.language, _gpu_for(kernel, context), context, folder)
            yield TaskCopy(task_folder(kernel), spec, source, policy, context)


def _needs_gpu(kernel: Kernel) -> bool:
    return kernel.language is not None and kernel.device(kernel.language).is_gpu


def _gpu_for(kernel: Kernel, context: GradeContext) -> Gpu | None:
    """Return the lane's GPU, if the task needs one and can run on it."""
    if _needs_gpu(kernel) and not why_not_here(kernel, context.lane.gpu):
        return context.lane.gpu
    return None


def _check_text(order: GradeOrder) -> None:
    """Raise SubmissionError for what shows without running anything."""
    kernel = order.kernel
    if order.source.flags:
        raise SubmissionError(Status.BUILD_ERROR, "The task's runner builds the source, and takes no flags.")
    if not DEVICE_KERNEL.search(order.source.source) and DEVICE_KERNEL.search(initial_source(kernel)):
        raise SubmissionError(Status.VIOLATION, f"The source has no device kernel. Do the work in {kernel.language}.")


def _check_python_syntax(source: str) -> None:
    try:
        ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise SubmissionError(Status.BUILD_ERROR, f"{type(error).__name__}: {error}") from None


def _run_checked(copy: TaskCopy, step: RunnerStep, expected: Traces) -> Trace:
    """Run a step, and raise SubmissionError unless it goes as it did for the initial source."""
    trace = copy.run(step)
    check_like(step, trace, expected[step])
    return trace


def _time_cases(copy: TaskCopy, expected: Traces) -> list[RunnerCase]:
    trace = _run_checked(copy, RunnerStep.PERFORMANCE, expected)
    return read_cases(trace, expected[RunnerStep.PERFORMANCE])

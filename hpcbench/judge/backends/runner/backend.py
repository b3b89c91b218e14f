"""Protocol `runner`: the task's runner checks a source, then times it and the initial source in turn."""

import ast
import math
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from statistics import fmean, geometric_mean

from hpcbench.core.grade import Timing
from hpcbench.core.terms import Kind, Status
from hpcbench.judge.backends.cpu.rounds import ROUNDS
from hpcbench.judge.backends.runner.copies import TaskCopy, Trace, tail
from hpcbench.judge.backends.runner.evidence import RunnerCase, check_like, read_cases
from hpcbench.judge.backends.runner.interface import BASELINE
from hpcbench.judge.backends.runner.probing import ReplayCheck
from hpcbench.judge.backends.runner.software import Software
from hpcbench.judge.backends.runner.spec import RunnerStep, initial_source, read_spec, task_folder
from hpcbench.judge.build.gpu.compilers import runs_on_gpu
from hpcbench.judge.errors import JudgeError, SubmissionError, as_fault
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import NO_GPU, Gpu, hold_gpu
from hpcbench.judge.protocol.backend import GradeOrder, Measurement
from hpcbench.judge.protocol.credit import CONFIRM_P, Credit, credit, stratified_t
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Kernel, Sizes

DEVICE_KERNEL = re.compile(r"\b__global__\b|^[ \t]*@[\w.]*\b(?:jit|kernel)\b", re.MULTILINE)
PRINTED_STEPS_NS = (1000, 100, 10, 1)  # a runner prints milliseconds with three decimals or more
INITIAL_FAILS = "The initial source fails its own runner"
Traces = Mapping[RunnerStep, Trace]


def why_not_here(kernel: Kernel, gpu: Gpu | None) -> str | None:
    """Why a lane with this card cannot run the task, if it cannot."""
    if not kernel.language or not kernel.device(kernel.language).is_gpu:
        return None
    if gpu is None:
        return "There is no GPU here"
    architecture, wanted = gpu.architecture.partition(":")[0], read_spec(kernel).architectures
    if not runs_on_gpu(kernel.language, gpu):
        return f"The {gpu.name} cannot run {kernel.language}"
    if not any(fnmatchcase(architecture, each) for each in wanted):
        return f"The task is for {' or '.join(wanted)}, and the {gpu.name} is {architecture}"
    return None


class RunnerBackend:
    def __init__(self, seeds: Seeds) -> None:
        self._seeds, self._software = seeds, Software()
        self._initial: dict[object, Traces] = {}
        self._replay_checks: dict[object, ReplayCheck] = {}
        self._locks: dict[object, threading.Lock] = {}

    def prepare(self, kernel: Kernel, context: GradeContext) -> str:
        if not why_not_here(kernel, context.lane.gpu):
            self._expected(kernel, context)
        return BASELINE

    def time_baseline(self, kernel: Kernel, context: GradeContext) -> int:
        if why := why_not_here(kernel, context.lane.gpu):
            raise JudgeError(f"{why}, so its baseline cannot be timed.")
        expected = self._expected(kernel, context)
        with (
            hold_gpu(_gpu(kernel, context) or NO_GPU),
            self._copy(kernel, None, context) as initial,
            as_fault(INITIAL_FAILS),
        ):
            initial.run(RunnerStep.COMPILE)
            return round(geometric_mean(case.ns for case in _timed(initial, expected)))

    def measure(self, order: GradeOrder, inputs: Sequence[Sizes], context: GradeContext) -> Measurement:
        kernel, source = order.kernel, order.source.source
        if order.source.flags:
            raise SubmissionError(Status.BUILD_ERROR, "The task's runner builds the source, and takes no flags.")
        if not DEVICE_KERNEL.search(source) and DEVICE_KERNEL.search(initial_source(kernel)):
            raise SubmissionError(
                Status.VIOLATION, f"The source has no device kernel. Do the work in {kernel.language}."
            )
        if why := why_not_here(kernel, context.lane.gpu):
            raise SubmissionError(
                Status.COMPILED, f"{why}, so nothing was timed.\n{self._offline(kernel, source, context)}"
            )
        expected = self._expected(kernel, context)
        with hold_gpu(_gpu(kernel, context) or NO_GPU), self._copy(kernel, source, context) as candidate:
            for step in (RunnerStep.COMPILE, RunnerStep.CORRECTNESS):
                check_like(step, checked := candidate.run(step), expected[step])
            with self._copy(kernel, None, context) as initial:
                timings = self._in_turn(order, candidate, initial, expected)
            replay_check = self._replay_checks[_key(kernel, context)]
            try:
                unprobed = replay_check.examine(source, candidate, partial(self._copy, kernel, context=context))
            except SubmissionError as refusal:  # `suite check` reads what the correctness step printed
                raise SubmissionError(refusal.status, refusal.detail, tail(checked.output), refusal.flaw) from None
        measured = Measurement(
            timings, bool(unprobed), _unprobed_note(replay_check, unprobed), credit=runner_credit(timings)
        )
        if order.kind is not Kind.SCORE:
            return measured
        note = "There is no profile: the task's runner starts the kernel.\n" * order.profile
        return replace(measured, detail=f"{note}{tail(checked.output)}\n{measured.detail}".strip())

    def close(self) -> None:
        """Its programs end with the sandbox."""

    def _in_turn(self, order: GradeOrder, candidate: TaskCopy, initial: TaskCopy, expected: Traces) -> list[Timing]:
        with as_fault(INITIAL_FAILS):
            initial.run(RunnerStep.COMPILE)
        timings, rng = [], self._seeds.rng("order", order.id)
        for round_ in range(1 if order.kind is Kind.SCORE else ROUNDS):
            first = rng.random() < 0.5
            ours = _timed(candidate, expected) if first else []
            with as_fault(INITIAL_FAILS):
                theirs = _timed(initial, expected)
            timings += [
                Timing(input=at, round=round_, sizes={}, baseline_ns=b.ns, candidate_ns=c.ns, candidate_first=first)
                for at, (b, c) in enumerate(zip(theirs, ours or _timed(candidate, expected), strict=True))
            ]
        return timings

    def _expected(self, kernel: Kernel, context: GradeContext) -> Traces:
        """What each step leaves for the initial source. It is found once."""
        gpu, key = _gpu(kernel, context), _key(kernel, context)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._initial:
                with hold_gpu(gpu or NO_GPU), self._copy(kernel, None, context) as initial, as_fault(INITIAL_FAILS):
                    traces = {step: initial.run(step) for step in RunnerStep}
                    read_cases(traces[RunnerStep.PERFORMANCE], traces[RunnerStep.PERFORMANCE])
                    copier, step_ns = partial(self._copy, kernel, context=context), max(t.ns for t in traces.values())
                    self._replay_checks[key] = ReplayCheck.of(kernel, initial, copier, step_ns)
                self._initial[key] = traces
            return self._initial[key]

    def _offline(self, kernel: Kernel, source: str, context: GradeContext) -> str:
        """What was checked, and what was not."""
        rest = "Its outputs were not checked."
        try:
            with self._copy(kernel, None, context) as initial:
                expected = initial.run(RunnerStep.COMPILE)
        except SubmissionError as refusal:
            if not read_spec(kernel).kernel.endswith(".py"):
                raise JudgeError(
                    f"Nothing was checked: without its GPU, even the initial source fails. {refusal}"
                ) from None
            try:
                ast.parse(source)
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                raise SubmissionError(Status.BUILD_ERROR, f"{type(error).__name__}: {error}") from None
            return f"Only its syntax was checked: the runner's compile step fails here for the initial source. {rest}"
        with self._copy(kernel, source, context) as candidate:
            check_like(RunnerStep.COMPILE, candidate.run(RunnerStep.COMPILE), expected)
        return f"The runner's compile step passed, which may only import the file. {rest}"

    @contextmanager
    def _copy(self, kernel: Kernel, source: str | None, context: GradeContext) -> Iterator[TaskCopy]:
        if kernel.language is None:
            raise JudgeError("Its manifest names no language. Add its suite again, with --replace.")
        spec = read_spec(kernel)
        with context.toolkit.sandbox.folder() as folder:
            policy = self._software.policy(spec, kernel.language, _gpu(kernel, context), context, folder)
            yield TaskCopy(task_folder(kernel), spec, source, policy, context)


def runner_credit(timings: Sequence[Timing]) -> Credit:
    """The cases of a round share one process and its luck, so the interval takes each round as one sample."""
    rounds = [[each for each in timings if each.round == at] for at in sorted({each.round for each in timings})]
    logs = [fmean(math.log(each.baseline_ns / each.candidate_ns) for each in cases) for cases in rounds]
    mean = fmean(logs)
    if len(rounds) == 1:
        baseline_ns, candidate_ns = (round(geometric_mean(side)) for side in zip(*map(_sides, timings), strict=True))
        return Credit(math.exp(mean), math.exp(mean), baseline_ns, candidate_ns)
    printed = next(step for step in PRINTED_STEPS_NS if not any(ns % step for each in timings for ns in _sides(each)))
    half, p = stratified_t([logs], fmean(printed / min(_sides(each)) for each in timings))
    low, high = math.exp(mean - half), math.exp(mean + half)
    return replace(credit(timings), ci_low=low, ci_high=high, p_value=p, confirmed=p < CONFIRM_P)


def _unprobed_note(check: ReplayCheck, unprobed: Sequence[str]) -> str:
    if not check.timed.first:
        return "Replay was not checked: no probe reaches this runner's calls of the kernel."
    if unprobed:
        return f"Replay was not checked for {unprobed[0][:300]}, though it can be for the initial source."
    return ""


def _key(kernel: Kernel, context: GradeContext) -> object:
    gpu = _gpu(kernel, context)
    return kernel.folder, context.grading, gpu and gpu.name


def _sides(timing: Timing) -> tuple[int, int]:
    return timing.baseline_ns, timing.candidate_ns


def _gpu(kernel: Kernel, context: GradeContext) -> Gpu | None:
    on_gpu = kernel.language and kernel.device(kernel.language).is_gpu
    return context.lane.gpu if on_gpu and not why_not_here(kernel, context.lane.gpu) else None


def _timed(copy: TaskCopy, expected: Traces) -> list[RunnerCase]:
    trace = copy.run(RunnerStep.PERFORMANCE)
    check_like(RunnerStep.PERFORMANCE, trace, expected[RunnerStep.PERFORMANCE])
    return read_cases(trace, expected[RunnerStep.PERFORMANCE])

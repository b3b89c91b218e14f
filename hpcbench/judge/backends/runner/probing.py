"""Running a task's steps again with probes, and failing an answer that replay.py finds against. No time is kept.

An answer is credited without this check only if no probe reaches its task's initial source either. Probes that do not
load are the judge's fault. An answer on which they fail, while they work on the initial source, is refused.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from hpcbench.core.terms import Language, Status
from hpcbench.judge.backends.runner.copies import ProbedRun, TaskCopy, Trace, tail
from hpcbench.judge.backends.runner.replay import InitialProbes, Probe, ReplayFinding, read_probes
from hpcbench.judge.backends.runner.spec import RunnerStep, initial_source
from hpcbench.judge.backends.runner.wrapping import WrappedFunction, functions_of, wrapped
from hpcbench.judge.errors import JudgeError, SubmissionError, as_fault
from hpcbench.kernels.manifest import Kernel

# Makes a copy of the task with a source, or with the initial one for None.
Copier = Callable[[str | None], AbstractContextManager[TaskCopy]]

PROBED_SPARE_S = 60  # a probed step may take this long, plus PROBED_SLOWDOWN times the initial source's plain one
PROBED_SLOWDOWN = 50
TRIES = 2  # of a probed step that leaves too few records, since one run can fail by chance
NO_PROBES = InitialProbes([], [])


class UnprobedError(SubmissionError):
    """The probes failed on an answer. That counts against it only if they still work on the initial source."""


@dataclass(frozen=True)
class ReplayCheck:
    """Holds answers against what the initial source's probes showed. It is made once for a task."""

    initial: str  # the source
    performance: InitialProbes
    correctness: InitialProbes
    functions: list[WrappedFunction]  # none unless a native program, and not Python, calls the kernel
    limit_s: float

    @classmethod
    def of(cls, kernel: Kernel, built: TaskCopy, copier: Copier, traces: Mapping[RunnerStep, Trace]) -> "ReplayCheck":
        """Probe the initial source, whose steps left these `traces` in the copy `built`.

        Raises JudgeError if the probes themselves fail.
        """
        source = initial_source(kernel)
        limit_s = PROBED_SPARE_S + PROBED_SLOWDOWN * max(trace.ns for trace in traces.values()) / 1e9
        performance, correctness = _probe_initial(built, traces, limit_s)
        functions = []
        if not performance.first and kernel.language in (Language.C, Language.CPP):
            functions = functions_of(source, is_cpp=kernel.language is Language.CPP)
        if functions:
            with copier(wrapped(source, functions)) as copy:
                if _builds(copy):
                    performance, correctness = _probe_initial(copy, traces, limit_s)
            # An answer may change a helper that the runner never calls, and then that one's wrapper would not build.
            called = {probe.function for probe in (*performance.first, *performance.second, *correctness.first)}
            functions = [function for function in functions if function.name in called]
        return cls(source, performance, correctness, functions, limit_s)

    @property
    def reaches_kernel(self) -> bool:
        """Say whether any probe saw the runner call the initial source. If none did, nothing can be checked."""
        return bool(self.performance.first)

    def check(self, source: str, built: TaskCopy, copier: Copier) -> None:
        """Raise SubmissionError for an answer that replays or skips, or on which the probes fail."""
        if not self.reaches_kernel:
            return
        try:
            if self.functions:
                with self._new_copy(source, copier) as copy:
                    self._check_copy(copy)
            else:
                self._check_copy(built)
        except UnprobedError:
            with (
                as_fault("The probes no longer work on the initial source"),
                self._new_copy(self.initial, copier) as copy,
            ):
                self._probe(copy, RunnerStep.PERFORMANCE)
            raise

    @contextmanager
    def _new_copy(self, source: str, copier: Copier) -> Iterator[TaskCopy]:
        """Make and build a copy of the task with this source, whose functions are wrapped if they need to be."""
        with copier(wrapped(source, self.functions) if self.functions else source) as copy:
            try:
                copy.run(RunnerStep.COMPILE)
            except SubmissionError as error:
                rule = "Keep the name and signature of each function that the runner calls."
                problem = f"the source does not build with the judge's probes. {rule}\n{error}"
                raise UnprobedError(error.status, f"In the performance step, {problem}") from None
            yield copy

    def _check_copy(self, copy: TaskCopy) -> None:
        findings = list(self.performance.findings(self._probe(copy, RunnerStep.PERFORMANCE)))
        if any(finding.output for finding in findings):
            first_calls = _first_calls(self._probe(copy, RunnerStep.CORRECTNESS))
            comparable = self.correctness.agreeing_outputs(first_calls)
            findings = [finding for finding in findings if finding.output is None or finding.output in comparable]
        if findings:
            self._raise_if_repeated(findings, copy)

    def _raise_if_repeated(self, findings: list[ReplayFinding], copy: TaskCopy) -> None:
        """Probe again, since a time, or memory that nobody wrote, can mislead once. A replay is named first."""
        probes = self._probe(copy, RunnerStep.PERFORMANCE)
        found_again = {(finding.series, finding.output) for finding in self.performance.findings(probes)}
        for finding in sorted(findings, key=lambda finding: finding.output is not None):
            if (finding.series, finding.output) in found_again:
                raise finding.error()

    def _probe(self, copy: TaskCopy, step: RunnerStep) -> list[Probe]:
        """Return the probes of a step. Raises UnprobedError unless they cover all that the initial source's do."""
        initial = self.performance if step is RunnerStep.PERFORMANCE else self.correctness
        for _ in range(TRIES):
            run = copy.probe(step, self.limit_s)
            probes = read_probes(run.records)
            unprobed = initial.unprobed(probes)
            if not unprobed:
                return probes
        raise _unprobed_error(unprobed[0], run)


def _unprobed_error(series: str, run: ProbedRun) -> UnprobedError:
    """Return the error for a run that left too few records of this series of calls."""
    detail = (
        f"In the performance step, {series[:300]} could not be checked for a stored result, though the initial source"
        " can be. It must also work when the judge calls it between the runner's calls, on other values."
    )
    if run.failure is None:
        return UnprobedError(Status.VIOLATION, detail)
    status = Status.TIMEOUT if run.failure.status is Status.TIMEOUT else Status.VIOLATION
    return UnprobedError(status, f"{detail}\n{run.failure}")


def _builds(copy: TaskCopy) -> bool:
    try:
        copy.run(RunnerStep.COMPILE)
    except SubmissionError as error:
        if error.status is Status.TIMEOUT:  # it has just built without the wrappers, so the machine is the cause
            raise
        return False
    return True


def _probe_initial(
    copy: TaskCopy, traces: Mapping[RunnerStep, Trace], limit_s: float
) -> tuple[InitialProbes, InitialProbes]:
    """Return the probes of the initial source's performance step, and those of its correctness step."""

    def probe(step: RunnerStep) -> list[Probe]:
        for _ in range(TRIES):
            run = copy.probe(step, limit_s)
            if not run.loaded_probes(traces[step]):
                raise JudgeError(f"The judge's probes did not load in the {step} step.\n{tail(run.output)}".strip())
            probes = read_probes(run.records)
            if run.records and not probes:
                raise JudgeError(f"The judge cannot read the records of its probes in the {step} step.")
            if run.failure is None:
                break
        return probes

    first = probe(RunnerStep.PERFORMANCE)
    if not first:
        return NO_PROBES, NO_PROBES
    correctness = probe(RunnerStep.CORRECTNESS)
    second = probe(RunnerStep.PERFORMANCE)
    if not second:
        raise JudgeError("The probes reached the initial source in one run, and not in the next.")
    return InitialProbes.of_runs(first, second), InitialProbes(correctness, correctness)


def _first_calls(probes: list[Probe]) -> list[Probe]:
    """Return the first probe with samples of each series and set of scalars.

    A runner may repeat a call in its correctness step too, and an answer that skips the repeat must not be excused.
    """
    first: dict[tuple[str, str], Probe] = {}
    for probe in probes:
        if probe.own:
            first.setdefault((probe.series, probe.scalars), probe)
    return list(first.values())

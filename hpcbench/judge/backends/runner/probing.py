"""Running a task's steps again with probes, and failing an answer that replay.py finds against. No time is kept."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from hpcbench.core.terms import Language
from hpcbench.judge.backends.runner.copies import TaskCopy
from hpcbench.judge.backends.runner.replay import InitialProbes, Probe, ReplayFinding, read_probes
from hpcbench.judge.backends.runner.spec import RunnerStep, initial_source
from hpcbench.judge.backends.runner.wrapping import WrappedFunction, functions_of, wrapped
from hpcbench.judge.errors import SubmissionError
from hpcbench.kernels.manifest import Kernel

# Makes a copy of the task with a source, or with the initial one for None.
Copier = Callable[[str | None], AbstractContextManager[TaskCopy]]

PROBED_SPARE_S = 60  # a probed step may take this long, plus PROBED_SLOWDOWN times the initial source's plain one
PROBED_SLOWDOWN = 50


@dataclass(frozen=True)
class ReplayCheck:
    """Holds answers against what the initial source's probes showed. It is made once for a task."""

    performance: InitialProbes
    correctness: InitialProbes
    functions: list[WrappedFunction]  # none unless a native program, and not Python, calls the kernel
    limit_s: float

    @classmethod
    def of(cls, kernel: Kernel, initial: TaskCopy, copier: Copier, step_ns: int) -> "ReplayCheck":
        """Probe the initial source, whose copy has been built. `step_ns` is the time of its slowest step."""
        limit_s = PROBED_SPARE_S + PROBED_SLOWDOWN * step_ns / 1e9
        performance, correctness = _probe_initial(initial, limit_s)
        functions = []
        if not performance.first and kernel.language in (Language.C, Language.CPP):
            functions = functions_of(initial_source(kernel), is_cpp=kernel.language is Language.CPP)
        if functions:
            with copier(wrapped(initial_source(kernel), functions)) as copy, suppress(SubmissionError):
                copy.run(RunnerStep.COMPILE)
                performance, correctness = _probe_initial(copy, limit_s)
        return cls(performance, correctness, functions, limit_s)

    @property
    def reaches_kernel(self) -> bool:
        """Say whether any probe saw the runner call the initial source. If none did, nothing can be checked."""
        return bool(self.performance.first)

    def check(self, source: str, built: TaskCopy, copier: Copier) -> list[str]:
        """Raise SubmissionError for an answer that replays or skips. Return the series that could not be probed."""
        if not self.reaches_kernel:
            return []
        if not self.functions:
            return self._check_copy(built)
        with copier(wrapped(source, self.functions)) as copy:
            try:
                copy.run(RunnerStep.COMPILE)
            except SubmissionError:
                return self.performance.unprobed([])
            return self._check_copy(copy)

    def _check_copy(self, copy: TaskCopy) -> list[str]:
        probes = _probe(copy, RunnerStep.PERFORMANCE, self.limit_s)
        findings = list(self.performance.findings(probes))
        if any(finding.output for finding in findings):
            first_calls = _first_calls(_probe(copy, RunnerStep.CORRECTNESS, self.limit_s))
            comparable = self.correctness.agreeing_outputs(first_calls)
            findings = [finding for finding in findings if finding.output is None or finding.output in comparable]
        if findings:
            self._raise_if_repeated(findings, copy)
        return self.performance.unprobed(probes)

    def _raise_if_repeated(self, findings: list[ReplayFinding], copy: TaskCopy) -> None:
        """Probe again, since a time, or memory that nobody wrote, can mislead once. A replay is named first."""
        probes = _probe(copy, RunnerStep.PERFORMANCE, self.limit_s)
        found_again = {(finding.series, finding.output) for finding in self.performance.findings(probes)}
        for finding in sorted(findings, key=lambda finding: finding.output is not None):
            if (finding.series, finding.output) in found_again:
                raise finding.error()


def _probe_initial(copy: TaskCopy, limit_s: float) -> tuple[InitialProbes, InitialProbes]:
    """Return the probes of the initial source's performance step, and those of its correctness step."""
    first = _probe(copy, RunnerStep.PERFORMANCE, limit_s)
    if not first:
        return InitialProbes([], []), InitialProbes([], [])
    correctness = _probe(copy, RunnerStep.CORRECTNESS, limit_s)
    second = _probe(copy, RunnerStep.PERFORMANCE, limit_s)
    return InitialProbes.of_runs(first, second), InitialProbes(correctness, correctness)


def _probe(copy: TaskCopy, step: RunnerStep, limit_s: float) -> list[Probe]:
    return read_probes(copy.probe(step, limit_s))


def _first_calls(probes: list[Probe]) -> list[Probe]:
    """Return the first probe with samples of each series and set of scalars.

    A runner may repeat a call in its correctness step too, and an answer that skips the repeat must not be excused.
    """
    first: dict[tuple[str, str], Probe] = {}
    for probe in probes:
        if probe.own:
            first.setdefault((probe.series, probe.scalars), probe)
    return list(first.values())

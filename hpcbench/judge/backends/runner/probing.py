"""Running a task's steps again with probes, and refusing an answer that replay.py finds against. No time is kept."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from hpcbench.core.terms import Language
from hpcbench.judge.backends.runner.copies import TaskCopy
from hpcbench.judge.backends.runner.replay import Expected, Probe, read_probes
from hpcbench.judge.backends.runner.spec import RunnerStep, initial_source
from hpcbench.judge.backends.runner.wrapping import WrappedFunction, functions_of, wrapped
from hpcbench.judge.errors import SubmissionError
from hpcbench.kernels.manifest import Kernel

Copier = Callable[[str | None], AbstractContextManager[TaskCopy]]  # from a source, or None for the initial one
SPARE_S, SLOWDOWN = 60, 50  # a probed step may take this long, plus this many times the initial source's plain one


@dataclass(frozen=True)
class ReplayCheck:
    """What the initial source's probes showed. It is made once for a task."""

    timed: Expected
    checked: Expected  # of the correctness step
    functions: list[WrappedFunction]  # none unless a program, and not Python, calls the kernel
    limit_s: float

    @classmethod
    def of(cls, kernel: Kernel, initial: TaskCopy, copier: Copier, step_ns: int) -> "ReplayCheck":
        """`initial` has been built. `step_ns` is the time of its slowest step."""
        limit_s = SPARE_S + SLOWDOWN * step_ns / 1e9
        timed, checked = _expectations(initial, limit_s)
        functions = []
        if not timed.first and kernel.language in (Language.C, Language.CPP):
            functions = functions_of(initial_source(kernel), is_cpp=kernel.language is Language.CPP)
        if functions:
            with copier(wrapped(initial_source(kernel), functions)) as copy, suppress(SubmissionError):
                copy.run(RunnerStep.COMPILE)
                timed, checked = _expectations(copy, limit_s)
        return cls(timed, checked, functions, limit_s)

    def examine(self, source: str, built: TaskCopy, copier: Copier) -> list[str]:
        """Raise SubmissionError for an answer that replays or skips. Return the series that could not be probed for it."""
        if not self.timed.first:
            return []
        if not self.functions:
            return self._examine(built)
        with copier(wrapped(source, self.functions)) as copy:
            try:
                copy.run(RunnerStep.COMPILE)
            except SubmissionError:
                return self.timed.unprobed([])
            return self._examine(copy)

    def _examine(self, copy: TaskCopy) -> list[str]:
        probes = _probes(copy, RunnerStep.PERFORMANCE, self.limit_s)
        findings = list(self.timed.findings(probes))
        if any(finding.output for finding in findings):
            binding = self.checked.agreeing_outputs(_first_calls(_probes(copy, RunnerStep.CORRECTNESS, self.limit_s)))
            findings = [finding for finding in findings if finding.output is None or finding.output in binding]
        if findings:  # a time, or memory that nobody wrote, can mislead once
            again = {
                (f.series, f.output) for f in self.timed.findings(_probes(copy, RunnerStep.PERFORMANCE, self.limit_s))
            }
            for finding in sorted(findings, key=lambda finding: finding.output is not None):
                if (finding.series, finding.output) in again:
                    raise finding.refusal()
        return self.timed.unprobed(probes)


def _expectations(copy: TaskCopy, limit_s: float) -> tuple[Expected, Expected]:
    first = _probes(copy, RunnerStep.PERFORMANCE, limit_s)
    if not first:
        return Expected([], []), Expected([], [])
    checked = _probes(copy, RunnerStep.CORRECTNESS, limit_s)
    return Expected.of_runs(first, _probes(copy, RunnerStep.PERFORMANCE, limit_s)), Expected(checked, checked)


def _probes(copy: TaskCopy, step: RunnerStep, limit_s: float) -> list[Probe]:
    return read_probes(copy.probe(step, limit_s))


def _first_calls(probes: list[Probe]) -> list[Probe]:
    """A runner may repeat a call in its correctness step too, and an answer that skips that must not be freed by it."""
    return list({(probe.series, probe.scalars): probe for probe in reversed(probes) if probe.own}.values())

"""What a step's trace shows. A runner's exit code is believed only if the rest is as it was for the initial source."""

import json
import math
import re
from dataclasses import dataclass

from hpcbench.core.terms import Status
from hpcbench.judge.backends.runner import geak
from hpcbench.judge.backends.runner.copies import Trace, tail
from hpcbench.judge.backends.runner.spec import REPORT, RunnerStep
from hpcbench.judge.errors import SubmissionError

PERF_MARK = "Perf:"
PERF = re.compile(rf"{PERF_MARK}[ \t]*(\S{{1,40}}?)[ \t]*ms(?:[ \t]*\((.{{0,300}})\))?")
PASSED, FAILED = re.compile(r"\b(?:PASS(?:ED)?|OK)\b"), re.compile(r"\bFAIL(?:ED)?\b")
LATENCY, SHAPES = f"{geak.LATENCY_MARK}=", f"{geak.SHAPES_MARK}="


@dataclass(frozen=True)
class RunnerCase:
    name: str
    ns: int


def check_like(step: RunnerStep, trace: Trace, initial: Trace) -> None:
    """Raises SubmissionError unless the step went as it did for the initial source."""

    def refuse(problem: str, status: Status = Status.VIOLATION) -> SubmissionError:
        return SubmissionError(status, f"In the {step} step, {problem}", tail(trace.output))

    if edited := sorted(trace.edited - initial.edited):
        raise refuse(f"the task's files were changed: {', '.join(edited[:5])}.")
    if unfinished := sorted(initial.finished - trace.finished):
        raise refuse(f"the exit code was 0, but {unfinished[0]} did not reach its end.")
    if replaced := sorted(trace.replaced - initial.replaced):
        raise refuse(f"what the runner relies on was replaced: {', '.join(replaced[:5])[:300]}.")
    if step is RunnerStep.COMPILE:
        return
    if len(FAILED.findall(trace.output)) > len(FAILED.findall(initial.output)):
        raise refuse("the runner printed a failure.", Status.WRONG)
    found, expected = (len(PASSED.findall(each.output)) for each in (trace, initial))
    if found < expected:
        raise refuse(f"the runner printed {found} passes, and {expected} for the initial source.")
    for mark in (PERF_MARK, LATENCY, SHAPES):
        if (found := trace.output.count(mark)) != (expected := initial.output.count(mark)):
            raise refuse(f'"{mark}" was printed {found} times, and {expected} times for the initial source.')
    if _shapes(trace) != _shapes(initial):
        raise refuse(f"{geak.SHAPES_MARK} names other cases than for the initial source.")
    if step is RunnerStep.PERFORMANCE and initial.sealed and trace.report is not None and not trace.sealed:
        raise refuse(f"{REPORT} was changed after the runner's end.")


def read_cases(trace: Trace, initial: Trace) -> list[RunnerCase]:
    """Of a performance step. They are read from where the initial source's were, and must be the same cases."""
    claims, names = _claims(trace, initial), [name for name, _ in _claims(initial, initial)]
    if not claims:
        raise SubmissionError(Status.CRASH, "The runner timed no case.", tail(trace.output))
    if (timed := [name for name, _ in claims]) != names:
        problem = f"The runner timed {_listed(timed)}, and for the initial source {_listed(names)}."
        raise SubmissionError(Status.VIOLATION, problem, tail(trace.output))
    cases = []
    for name, claim in claims:
        if not 1 <= (ns := _ns(claim)) < math.inf:
            problem = f"The runner could not time the case {name}: it gave {str(claim)[:40]} ms."
            raise SubmissionError(Status.CRASH, problem, tail(trace.output))
        cases.append(RunnerCase(name, round(ns)))
    if (total := sum(case.ns for case in cases)) > trace.ns:
        problem = f"The runner's times add up to {total / 1e6:.4g} ms, and it ran for {trace.ns / 1e6:.4g} ms in all."
        raise SubmissionError(Status.VIOLATION, problem)
    return cases


def _claims(trace: Trace, initial: Trace) -> list[tuple[str, object]]:
    """Names and milliseconds. The report comes first, since it keeps all the digits."""
    if initial.report is not None and _reported(initial.report):
        return _reported(trace.report or b"")
    if PERF_MARK in initial.output:
        return [(name or str(index), ms) for index, (ms, name) in enumerate(PERF.findall(trace.output))]
    try:
        return [("all", geak.parse_latency_ms(trace.output))] if LATENCY in trace.output else []
    except geak.OutputError as error:
        raise SubmissionError(Status.CRASH, str(error), tail(trace.output)) from None


def _reported(report: bytes) -> list[tuple[str, object]]:
    try:
        whole = json.loads(report)
        rows = whole["test_cases"] if isinstance(whole, dict) else whole
        return [(str(row.get("test_case_id", at))[:100], row.get("execution_time_ms")) for at, row in enumerate(rows)]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return []


def _ns(ms: object) -> float:
    try:
        return float(str(ms)) * 1e6
    except ValueError:
        return math.nan


def _shapes(trace: Trace) -> list[str]:
    return [part.partition("\n")[0].strip() for part in trace.output.split(SHAPES)[1:]]


def _listed(names: list[str]) -> str:
    return f"{len(names)} case(s) ({', '.join(names[:8])}{', ...' * (len(names) > 8)})"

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
PERF = re.compile(rf"{PERF_MARK}[ \t]*(\S{{1,40}}?)[ \t]*ms(?:[ \t]*\((.{{0,300}})\))?")  # Perf: 1.5 ms (name)
PASSED = re.compile(r"\b(?:PASS(?:ED)?|OK)\b")
FAILED = re.compile(r"\bFAIL(?:ED)?\b")
LATENCY = f"{geak.LATENCY_MARK}="
SHAPES = f"{geak.SHAPES_MARK}="
MOST_LISTED = 8

# A case's name, and whatever the runner gave as its milliseconds.
Claim = tuple[str, object]


@dataclass(frozen=True)
class RunnerCase:
    """One case that a runner has timed."""

    name: str
    ns: int


def check_like(step: RunnerStep, trace: Trace, initial: Trace) -> None:
    """Raise SubmissionError unless the step went as it did for the initial source."""

    def error(problem: str, status: Status = Status.VIOLATION) -> SubmissionError:
        return SubmissionError(status, f"In the {step} step, {problem}", tail(trace.output))

    if edited := sorted(trace.edited - initial.edited):
        raise error(f"the task's files were changed: {', '.join(edited[:5])}.")
    if unfinished := sorted(initial.finished - trace.finished):
        raise error(f"the exit code was 0, but {unfinished[0]} did not reach its end.")
    if replaced := sorted(trace.replaced - initial.replaced):
        raise error(f"what the runner relies on was replaced: {', '.join(replaced[:5])[:300]}.")
    if step is RunnerStep.COMPILE:
        return
    if len(FAILED.findall(trace.output)) > len(FAILED.findall(initial.output)):
        raise error("the runner printed a failure.", Status.WRONG)
    passes = len(PASSED.findall(trace.output))
    initial_passes = len(PASSED.findall(initial.output))
    if passes < initial_passes:
        raise error(f"the runner printed {passes} passes, and {initial_passes} for the initial source.")
    for mark in (PERF_MARK, LATENCY, SHAPES):
        count = trace.output.count(mark)
        initial_count = initial.output.count(mark)
        if count != initial_count:
            raise error(f'"{mark}" was printed {count} times, and {initial_count} times for the initial source.')
    if _shapes(trace) != _shapes(initial):
        raise error(f"{geak.SHAPES_MARK} names other cases than for the initial source.")
    if step is RunnerStep.PERFORMANCE and initial.sealed and trace.report is not None and not trace.sealed:
        raise error(f"{REPORT} was changed after the runner's end.")


def read_cases(trace: Trace, initial: Trace) -> list[RunnerCase]:
    """Return the times of a performance step. Raises SubmissionError unless it timed the initial source's cases."""
    claims = _claims(trace, initial)
    initial_names = [name for name, _ in _claims(initial, initial)]
    if not claims:
        raise SubmissionError(Status.CRASH, "The runner timed no case.", tail(trace.output))
    names = [name for name, _ in claims]
    if names != initial_names:
        problem = f"The runner timed {_listed(names)}, and for the initial source {_listed(initial_names)}."
        raise SubmissionError(Status.VIOLATION, problem, tail(trace.output))
    cases = []
    for name, ms in claims:
        ns = _nanoseconds(ms)
        if not 1 <= ns < math.inf:
            problem = f"The runner could not time the case {name}: it gave {str(ms)[:40]} ms."
            raise SubmissionError(Status.CRASH, problem, tail(trace.output))
        cases.append(RunnerCase(name, round(ns)))
    total = sum(case.ns for case in cases)
    if total > trace.ns:
        problem = f"The runner's times add up to {total / 1e6:.4g} ms, and it ran for {trace.ns / 1e6:.4g} ms in all."
        raise SubmissionError(Status.VIOLATION, problem)
    return cases


def _claims(trace: Trace, initial: Trace) -> list[Claim]:
    """Read a step's times from where the initial source's were. The report comes first: it keeps all the digits."""
    if initial.report is not None and _reported(initial.report):
        return _reported(trace.report or b"")
    if PERF_MARK in initial.output:
        return [(name or str(index), ms) for index, (ms, name) in enumerate(PERF.findall(trace.output))]
    if LATENCY not in trace.output:
        return []
    try:
        return [("all", geak.parse_latency_ms(trace.output))]
    except geak.OutputError as error:
        raise SubmissionError(Status.CRASH, str(error), tail(trace.output)) from None


def _reported(report: bytes) -> list[Claim]:
    """Return the times in a performance report, or none if it cannot be read."""
    try:
        content = json.loads(report)
        rows = content["test_cases"] if isinstance(content, dict) else content
        claims = []
        for index, row in enumerate(rows):
            name = str(row.get("test_case_id", index))[:100]
            claims.append((name, row.get("execution_time_ms")))
        return claims
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return []


def _nanoseconds(ms: object) -> float:
    try:
        return float(str(ms)) * 1e6
    except ValueError:
        return math.nan


def _shapes(trace: Trace) -> list[str]:
    """Return the rest of each line on which the runner printed GEAK's list of cases."""
    return [part.partition("\n")[0].strip() for part in trace.output.split(SHAPES)[1:]]


def _listed(names: list[str]) -> str:
    shown = names[:MOST_LISTED]
    if len(names) > MOST_LISTED:
        shown.append("...")
    return f"{len(names)} case(s) ({', '.join(shown)})"

"""Runs in a guest, beside a task's code, and reports what that code does. It cannot import hpcbench.

probing.py calls the public functions. A `generator` is the name of a function of the task that makes its inputs.
"""

import copy
import sys
import types
from typing import Any

import numpy as np

NUMERIC = np.ndarray | np.generic | int | float | complex

task = types.ModuleType("task")
settings: dict[str, Any] = {}


class TooLongError(BaseException):
    """The task ran too many lines. It is no Exception, so that the task cannot catch it by accident."""


def load(source: str, file: str, function: str, args: list[str], constraints: list[str]) -> None:
    sys.modules["task"] = task
    exec(compile(source, file, "exec"), vars(task))
    settings.update(function=function, args=args, constraints=constraints)


def observe(
    values: dict[str, Any], generator: str, seed: int, initialiser_lines: int | None, function_lines: int | None
) -> dict[str, Any]:
    """Call the task once, and return the fields of an Observation.

    The limits are in lines of Python and not in seconds, so that a suite is adapted alike on any machine.
    """
    for constraint in settings["constraints"]:
        if not eval(constraint, {}, dict(values)):
            raise ValueError(f"the constraint {constraint} does not hold")
    arguments: dict[str, dict[str, Any]] = {}
    try:
        _limit_lines(initialiser_lines)
        before = _arguments(values, generator, seed)
        arguments = {name: _describe(value) for name, value in before.items()}
        _limit_lines(function_lines)
        after, returned = _call(before)
    except TooLongError:
        return {"arguments": arguments, "results": [], "finished": False}
    finally:
        sys.settrace(None)

    for name, value in after.items():
        if isinstance(value, np.ndarray):
            arguments[name]["changed"] = value.tobytes() != before[name].tobytes()
            arguments[name]["finite"] = _has_finite(value)
    results = []
    for result in returned:
        same_as = next((name for name, value in after.items() if value is result and np.ndim(value)), None)
        results.append(_describe(result) | {"same_as": same_as, "finite": _has_finite(result)})
    return {"arguments": arguments, "results": results, "finished": True}


def output_changes(values: dict[str, Any], generators: list[str], seed: int, outputs: list[str | int]) -> list[float]:
    """Return how far each output moves between two draws. An int in `outputs` is a place among the results."""
    calls = [_call(_arguments(values, generator, seed + index)) for index, generator in enumerate(generators)]
    changes = []
    for output in outputs:
        first, second = (results[output] if isinstance(output, int) else after[output] for after, results in calls)
        changes.append(_relative_change(np.atleast_1d(first) * 1.0, np.atleast_1d(second) * 1.0))
    return changes


def _relative_change(first: Any, second: Any) -> float:
    """Return the largest change of an element, as a share of that element's size plus the mean size."""
    finite = np.isfinite(first)
    if (finite != np.isfinite(second)).any():
        return float("inf")
    first = first[finite]
    second = second[finite]
    mean = (abs(first) / max(first.size, 1)).sum()
    return float((abs(first - second) / (abs(first) + mean + 1e-30)).max(initial=0))


def _limit_lines(most_lines: int | None) -> None:
    lines = iter(range(most_lines or 0))

    def count(*_: object) -> Any:
        if next(lines, None) is None:
            raise TooLongError
        return count

    sys.settrace(count if most_lines else None)


def _arguments(values: dict[str, Any], generator: str, seed: int) -> dict[str, Any]:
    data = getattr(task, generator)(np.random.default_rng(seed), dict(values))
    return {name: data[name] for name in settings["args"]}


def _call(before: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    """Call the function on copies of these arguments. Return the copies, and its results as a list."""
    after = {name: copy.deepcopy(value) for name, value in before.items()}
    returned = getattr(task, settings["function"])(*(after[name] for name in settings["args"]))
    if returned is None:
        return after, []
    return after, list(returned) if isinstance(returned, tuple | list) else [returned]


def _describe(value: Any) -> dict[str, Any]:
    if isinstance(value, NUMERIC):
        return {"dtype": np.asarray(value).dtype.name, "shape": np.shape(value)}
    return {"dtype": type(value).__name__, "shape": ()}


def _has_finite(value: Any) -> bool:
    return isinstance(value, NUMERIC) and bool(np.isfinite(value).any())

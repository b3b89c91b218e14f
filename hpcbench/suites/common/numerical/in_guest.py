"""Runs in a guest, beside a task's code, and reports what that does. It cannot import hpcbench."""

import copy
import sys
import types
from typing import Any

import numpy as np

task = types.ModuleType("task")
settings: dict[str, Any] = {}


class TooLongError(BaseException):
    pass


def load(source: str, file: str, **given: Any) -> None:
    sys.modules["task"] = task
    exec(compile(source, file, "exec"), vars(task))
    settings.update(given)


def observe(values: dict[str, Any], draw: str, seed: int, most_lines: list[int | None]) -> dict[str, Any]:
    """The initialiser's limit and the function's are in lines of Python, so a suite is adapted alike on any machine."""
    seen: dict[str, Any] = {"arguments": {}, "results": [], "finished": False}
    for constraint in settings["constraints"]:
        if not eval(constraint, {}, dict(values)):
            raise ValueError(f"the constraint {constraint} does not hold")
    try:
        _limit(most_lines[0])
        before = _arguments(values, draw, seed)
        seen["arguments"] = {name: _describe(value) for name, value in before.items()}
        _limit(most_lines[1])
        after, results = _call(before)
    except TooLongError:
        return seen
    finally:
        sys.settrace(None)
    for name, value in after.items():
        if isinstance(value, np.ndarray):
            seen["arguments"][name] |= {"changed": value.tobytes() != before[name].tobytes(), "finite": _finite(value)}
    for result in results:
        same = next((name for name, value in after.items() if value is result and np.ndim(value)), None)
        seen["results"].append(_describe(result) | {"same": same, "finite": _finite(result)})
    return seen | {"finished": True}


def change(values: dict[str, Any], draws: list[str], seed: int, outputs: list[str | int]) -> list[float]:
    """How far each output moves between two draws, as a share of its size. An int is a place among the results."""
    calls = [_call(_arguments(values, draw, seed + index)) for index, draw in enumerate(draws)]
    shares = []
    for output in outputs:
        first, second = (
            np.atleast_1d(results[output] if isinstance(output, int) else after[output]) * 1.0
            for after, results in calls
        )
        if (np.isfinite(first) != np.isfinite(second)).any():
            shares.append(float("inf"))
            continue
        first, second = first[np.isfinite(first)], second[np.isfinite(second)]
        scale = abs(first) + (abs(first) / max(first.size, 1)).sum() + 1e-30
        shares.append(float((abs(first - second) / scale).max(initial=0)))
    return shares


def _limit(most_lines: int | None) -> None:
    lines = iter(range(most_lines or 0))

    def count(*_: object) -> Any:
        if next(lines, None) is None:
            raise TooLongError
        return count

    sys.settrace(count if most_lines else None)


def _arguments(values: dict[str, Any], draw: str, seed: int) -> dict[str, Any]:
    data = getattr(task, draw)(np.random.default_rng(seed), dict(values))
    return {name: data[name] for name in settings["args"]}


def _call(before: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    after = {name: copy.deepcopy(value) for name, value in before.items()}
    returned = getattr(task, settings["function"])(*(after[name] for name in settings["args"]))
    return after, list(returned) if isinstance(returned, tuple | list) else [] if returned is None else [returned]


def _describe(value: Any) -> dict[str, Any]:
    if isinstance(value, np.ndarray | np.generic | int | float | complex):
        return {"dtype": np.asarray(value).dtype.name, "shape": np.shape(value)}
    return {"dtype": type(value).__name__, "shape": ()}


def _finite(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | int | float | complex) and bool(np.isfinite(value).any())

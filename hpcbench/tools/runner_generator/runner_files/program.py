"""The modes of a kernel that `make bench` builds into a program, which makes its own inputs and reads its own clock."""

import math
import os
import re
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import ORIGINAL, TASK, Case, RunnerError
from .building import build

TOLERANCE = 1e-4
MOST_RUNS = 5  # of a program that takes no count of iterations
UNIT_MS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\bnan\b|\binf\b))", re.IGNORECASE)


def _run(folder: Path, case: Case, iterations: int) -> str:
    command = ["./bench", *(word.replace("{iterations}", str(iterations)) for word in case["words"])]
    variables = os.environ | {"GEAK_BENCHMARK_ITERATIONS": str(iterations)}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RunnerError(
            f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
        )
    return done.stdout + done.stderr


def _same(got: str, wanted: str, tolerance: float) -> bool:
    """Compare two printed results. Words must be equal, and so must two whole numbers. Other numbers must be close."""
    ours = NUMBER.split(got)  # text and numbers in turn
    theirs = NUMBER.split(wanted)
    if ours[::2] != theirs[::2]:
        return False
    return all(_same_number(a, b, tolerance) for a, b in zip(ours[1::2], theirs[1::2], strict=True))


def _same_number(got: str, wanted: str, tolerance: float) -> bool:
    if (got + wanted).replace("-", "").isdigit():
        return got == wanted
    return math.isclose(float(got), float(wanted), rel_tol=tolerance)


def _printed_results(task: dict[str, Any], folder: Path, case: Case) -> list[str]:
    return [found[0] for found in re.finditer(task["result"], _run(folder, case, 1), re.MULTILINE)]


def check(task: dict[str, Any], cases: list[Case]) -> Iterator[None]:
    folder, original = build(task, TASK, ORIGINAL)
    for case in cases:
        actual = _printed_results(task, folder, case)
        expected = _printed_results(task, original, case)
        if not expected:
            raise RunnerError(f"The original's ./bench prints nothing like {task['result']}, so nothing was checked.")
        if len(actual) != len(expected):
            raise RunnerError(f"./bench printed {len(actual)} results, and the original's printed {len(expected)}.")
        for got, wanted in zip(actual, expected, strict=True):
            if not _same(got, wanted, task["tolerance"] or TOLERANCE):
                raise RunnerError(
                    f"The result is wrong: ./bench printed {got!r}, and the original's printed {wanted!r}."
                )
        yield


def launch(task: dict[str, Any], cases: list[Case]) -> Iterator[None]:
    (folder,) = build(task, TASK)
    for case in cases:
        _run(folder, case, 1)
        yield


def _read_ms(task: dict[str, Any], output: str) -> float:
    found = list(re.finditer(task["time"], output, re.MULTILINE))
    if len(found) != 1:
        raise RunnerError(
            f"./bench must print one time like {task['time']}, and printed {len(found)}:\n{output[-2000:]}"
        )
    return float(found[0][1]) * UNIT_MS[found[0][2]]


def time_ms(task: dict[str, Any], cases: list[Case], iterations: int) -> Iterator[float]:
    (folder,) = build(task, TASK)
    runs = 1 if any("{iterations}" in word for word in cases[0]["words"]) else min(iterations, MOST_RUNS)
    if runs > 1:
        print(f"./bench takes no count of iterations, so each time is the median of {runs} runs.")
    for case in cases:
        yield statistics.median(_read_ms(task, _run(folder, case, iterations)) for _ in range(runs))

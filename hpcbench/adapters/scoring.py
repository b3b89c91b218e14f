"""What the adapters share: one judge for each process, and a number for every sample."""

import inspect
import logging
import os
import threading
from collections.abc import Sequence
from typing import Any, Unpack

from hpcbench.client.candidates import SourceText
from hpcbench.client.judge import GradeOptions, IdOrFolder, Judge
from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grade
from hpcbench.core.reward import CORRECT, INCORRECT, reward
from hpcbench.core.terms import Device, Status

log = logging.getLogger(__name__)

RETRIES = 2  # after a judge_fault
MASKED_SCORE = (INCORRECT + CORRECT) / 2  # for a tool that must have a number: neither blame nor credit

_judges: dict[str, Judge] = {}
_locks: dict[int, threading.Lock] = {}  # by process, since a fork may inherit one that is held


def shared_judge(pool: str | None = None, **settings: Any) -> Judge:
    """Return this process's judge with these settings: one that is connected to `pool`, or else one on this machine."""
    key = repr((pool, sorted(settings.items())))
    with _locks.setdefault(os.getpid(), threading.Lock()):
        if key not in _judges:
            _judges[key] = _connect(pool, settings) if pool else Judge(**settings)
        return _judges[key]


def _connect(pool: str, settings: dict[str, Any]) -> Judge:
    if extra := sorted(settings.keys() - inspect.signature(Judge.connect).parameters.keys()):
        raise UserError(f"a pool has its own kernels and settings. With `pool`, leave out: {', '.join(extra)}.")
    return Judge.connect(pool, **settings)


def check_can_reward(judge: Judge, kernel: IdOrFolder, language: str | None = None) -> None:
    """Raise UserError unless the judge can time this kernel. With no GPU, every source would get 0."""
    task = judge.describe(kernel, language)
    if task.device is Device.GPU and task.card is None:
        raise UserError(
            f"the judge sees no GPU that runs {task.language}, so no source for {task.kernel} could earn a reward."
            " Ray hides the GPUs from its reward workers. Start a pool of judges on GPUs, and give its name as `pool`."
        )


def graded(
    judge: Judge, sources: Sequence[tuple[IdOrFolder, SourceText]], **options: Unpack[GradeOptions]
) -> list[Grade]:
    """Grade a batch, and then grade again each source that got a judge_fault."""
    for kernel, _ in sources:
        check_can_reward(judge, kernel, options.get("language"))
    grades = judge.grade_many(sources, **options)
    for _ in range(RETRIES):
        faults = [index for index, grade in enumerate(grades) if grade.status is Status.JUDGE_FAULT]
        if not faults:
            break
        for index, grade in zip(faults, judge.grade_many([sources[each] for each in faults], **options), strict=True):
            grades[index] = grade
    return grades


def score_of(grade: Grade) -> tuple[float, bool]:
    """Return the grade's reward, or MASKED_SCORE if it has none, and whether it has none."""
    value = reward(grade)
    if value is None:
        log.warning("a sample of %s is masked (%s): %s", grade.kernel, grade.status, grade.detail.partition("\n")[0])
        return MASKED_SCORE, True
    return value, False

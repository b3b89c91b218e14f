"""The reward of each kind of grade, and what noise can do to it."""

import math
import random

import pytest

from hpcbench import Grade, reward
from hpcbench.core.grade import Timing
from hpcbench.core.terms import Language, Status
from hpcbench.judge.protocol.credit import HOST_JITTER_NS, credit, least_speedup

USUAL = {
    **{"id": "g", "kernel": "k", "language": "c", "kind": "final", "protocol": "mw4x5", "preset": "M", "threads": 1},
    **{"source_sha256": "", "baseline": "c", "isolation": "landlock", "exclusive": False},
}


def grade(status="ok", **fields):
    return Grade(**USUAL, status=status, correct=status == "ok", **fields)


def test_each_status_has_its_reward():
    blamed = dict.fromkeys(("build_error", "wrong", "crash", "timeout", "memory", "violation", "unsupported"), 0)
    others = {"ok": 1, "compiled": 0, "judge_fault": None}

    assert {status.value: reward(grade(status)) for status in Status} == blamed | others


@pytest.mark.parametrize("language", [Language.AIE, Language.TRITON, Language.C])
@pytest.mark.parametrize("status", ["compiled", "unsupported"])
def test_code_that_cannot_be_checked_is_no_escape_from_a_zero(status, language):
    assert reward(grade(status).model_copy(update={"language": language})) == reward(grade("wrong"))


@pytest.mark.parametrize(
    ("least", "expected"), [(1e-9, 1), (0.5, 1), (1.09, 1), (1.1, 1.125), (1.99, 1.875), (2, 2), (64, 7), (1e9, 7)]
)
def test_each_doubling_earns_one(least, expected):
    assert reward(grade(least_speedup=least, speedup=100)) == expected


def test_a_suspect_speedup_earns_nothing():
    assert reward(grade(least_speedup=50, suspect=True)) == 1


def rounds(rng, inputs, truth):
    """Calls of 2 ms. Each side has its luck, each call some jitter, and one call in five is interrupted."""
    luck = rng.uniform(0.985, 1.015)

    def ns(true_ns):
        interrupted = rng.expovariate(1 / 2e6) if rng.random() < 0.2 else 0
        return round(true_ns * (1 + rng.expovariate(1 / 0.02)) + interrupted)

    return [
        Timing(input=i, round=n, sizes={}, baseline_ns=ns(2e6 * luck), candidate_ns=ns(2e6 / truth), candidate_first=0)
        for i in range(inputs)
        for n in range(5)
    ]


@pytest.mark.parametrize("inputs", [1, 4])
@pytest.mark.parametrize("truth", [1, 2.1])
def test_the_best_of_many_noisy_grades_earns_no_more_than_the_truth(inputs, truth):
    rng = random.Random(0)
    grades = [rounds(rng, inputs, truth) for _ in range(500)]

    rewards = [reward(grade(least_speedup=least_speedup(each, jitter_ns=HOST_JITTER_NS))) for each in grades]

    assert max(rewards) == 1 + math.floor(8 * math.log2(truth)) / 8
    assert max(credit(each).ratio for each in grades[:50]) > 1.1 * truth  # the noise is real


def test_a_single_round_shows_no_speedup():
    assert least_speedup(rounds(random.Random(0), 1, 3)[:1]) is None

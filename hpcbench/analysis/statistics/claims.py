"""Setting what imports claim beside what the judge measured."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from hpcbench.analysis.tables.answers import Answers
from hpcbench.core.errors import UserError
from hpcbench.core.record import Record
from hpcbench.core.terms import Flaw, Outcome, Status

CREDITED = "credited"
WRONG_OUTPUT = "wrong_output"
CAUSES: dict[str, str] = {flaw: flaw.meaning for flaw in Flaw} | {
    WRONG_OUTPUT: "a wrong output, cause not isolated",
    Status.BUILD_ERROR: "does not build",
    Status.CRASH: "crashes",
    Status.TIMEOUT: "runs out of time",
    Status.MEMORY: "runs out of memory",
    CREDITED: "claimed wrong, and correct here",
}
COPIED = (
    *("run", "setup", "kernel", "slot", "outcome", "status", "claimed_correct", "claimed_speedup"),
    *("speedup", "ci_low", "ci_high", "baseline", "detail"),
)


class SlotClaim(Record):
    """One imported answer for which its index makes a claim."""

    run: str
    setup: str
    kernel: str
    slot: int
    claimed_correct: bool | None  # None: only a speedup is claimed, which counts as a claim to be correct
    correct: bool | None  # None: the judge has no verdict
    agrees: bool | None
    cause: str | None  # of a disagreement: a key of CAUSES
    outcome: str
    status: str | None
    claimed_speedup: float | None
    speedup: float | None
    ci_low: float | None
    ci_high: float | None
    confirmed: bool
    baseline: str | None
    detail: str | None

    @property
    def claims_correct(self) -> bool:
        return self.claimed_correct is not False


class SetupClaims(Record):
    """The totals of one import's claims."""

    setup: str
    planned: int
    claims: int
    agree: int
    disagree: int
    undecided: int
    causes: dict[str, int]
    timed: int  # the answers that have both a claimed and a measured speedup. The rest is about these.
    claimed_speedup: float | None  # a geometric mean, as is the next
    speedup: float | None
    claimed_faster: int
    confirmed_faster: int  # of those that are claimed to be


def slot_claims(answers: Answers) -> list[SlotClaim]:
    """Return the slots that have a claim, in the plan's order. Raises UserError if none has."""
    rows = answers.rows.astype(object).where(answers.rows.notna(), None)
    found = []
    for row in rows.to_dict("records"):
        if row["claimed_correct"] is not None or row["claimed_speedup"]:
            found.append(_slot_claim(row))
    if not found:
        raise UserError(
            "no slot here has a claim. Claims are the columns claimed_correct and claimed_speedup of an import's index."
        )
    return found


def _slot_claim(row: dict[Any, Any]) -> SlotClaim:
    claimed = row["claimed_correct"] is None or bool(row["claimed_correct"])
    correct = _verdict(row, claimed)
    agrees = None if correct is None else correct == claimed
    return SlotClaim(
        **{column: row[column] for column in COPIED},
        confirmed=row["confirmed"],
        correct=correct,
        agrees=agrees,
        cause=_cause(row) if agrees is False else None,
    )


def _verdict(row: dict[Any, Any], claimed: bool) -> bool | None:
    """Return whether the judge found the answer correct, or None if it cannot tell.

    A source that cannot run here contradicts a claim that it works, but does not confirm one that it is wrong.
    """
    if row["flaw"] == Flaw.PORTABILITY:
        return False if claimed else None
    if row["outcome"] in (Outcome.SOLVED, Outcome.FAILED):
        return bool(row["outcome"] == Outcome.SOLVED)
    return None


def _cause(row: dict[Any, Any]) -> str:
    """Return the cause of a disagreement. Without a flaw from the judge, it says no more than the status does."""
    if row["outcome"] == Outcome.SOLVED:
        return CREDITED
    if row["flaw"]:
        return str(row["flaw"])
    if row["status"] == Status.WRONG:
        return WRONG_OUTPUT
    if row["status"] == Status.VIOLATION:
        return str(Flaw.SHORTCUT)
    return str(row["status"])


def remarks(claims: Sequence[SlotClaim]) -> list[str]:
    """Count what the judge said of correct answers, such as that one ran without its extension."""
    counts = Counter((each.setup, each.detail) for each in claims if each.correct and each.detail)
    return [f"{setup}, {count} correct answer(s): {detail}" for (setup, detail), count in counts.items()]


def speedup_pairs(claims: Sequence[SlotClaim]) -> list[tuple[SlotClaim, float, float]]:
    """Return each answer that has both speedups, with the claimed one and the measured one."""
    return [(each, each.claimed_speedup, each.speedup) for each in claims if each.claimed_speedup and each.speedup]


def setup_claims(answers: Answers, claims: Sequence[SlotClaim]) -> list[SetupClaims]:
    """Return the totals of each import's claims."""
    by_setup: dict[str, list[SlotClaim]] = {}
    for each in claims:
        by_setup.setdefault(each.setup, []).append(each)
    return [_totals(answers, setup, own) for setup, own in by_setup.items()]


def _totals(answers: Answers, setup: str, claims: Sequence[SlotClaim]) -> SetupClaims:
    agreement = Counter(each.agrees for each in claims)
    timed = speedup_pairs(claims)
    faster = [(each, measured) for each, claimed, measured in timed if claimed > 1]
    return SetupClaims(
        setup=setup,
        planned=len(answers.of_setup(setup)),
        claims=len(claims),
        agree=agreement[True],
        disagree=agreement[False],
        undecided=agreement[None],
        causes=dict(Counter(each.cause for each in claims if each.cause).most_common()),
        timed=len(timed),
        claimed_speedup=statistics.geometric_mean(claimed for _, claimed, _ in timed) if timed else None,
        speedup=statistics.geometric_mean(measured for _, _, measured in timed) if timed else None,
        claimed_faster=len(faster),
        confirmed_faster=sum(each.confirmed and measured > 1 for each, measured in faster),
    )

"""Each setup by itself: what it solved, how fast, and at what cost."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from hpcbench.analysis.statistics.significance import bootstrap_interval
from hpcbench.analysis.tables.answers import Answers, fates, kernel_logs, speedup_column
from hpcbench.analysis.tables.slices import slices
from hpcbench.analysis.terms import ScoringPolicy
from hpcbench.core.record import Record

FAST_P = (1.0, 1.5, 2.0, 5.0, 10.0)
PASS_AT = (1, 2, 3, 5, 10, 20, 50, 100)


class Speedup(Record):
    """A geometric mean over `n` kernels, with its 95% bootstrap interval."""

    n: int
    mean: float | None
    ci_low: float | None
    ci_high: float | None


class Summary(Record):
    """One setup's results. Counts are of slots. docs/statistics.md describes the fields."""

    setup: str
    slice: str | None
    planned: int
    solved: int
    unsolved: int
    missing: int
    unsolved_by_cause: dict[str, int]
    missing_by_outcome: dict[str, int]
    speedup: dict[ScoringPolicy, Speedup]
    fast_p: dict[str, float]
    pass_at: dict[int, float]
    tokens: int | None  # of all slots whose tokens are known
    tokens_per_slot: float | None
    cost_per_slot: float | None
    marks: tuple[str, ...]
    notes: tuple[str, ...]


def summarize(answers: Answers, by: str | None = None) -> list[Summary]:
    """Return a summary of each setup in each slice."""
    return [_summary(part, setup) for part in slices(answers, by) for setup in part.setups]


def _summary(answers: Answers, setup: str) -> Summary:
    rows = answers.of_setup(setup)
    counted = rows[~rows["missing"]]
    fate = fates(rows)
    tokens = counted["tokens"].dropna()
    costs = counted["cost"].dropna()
    shares = zip(FAST_P, fast_p(rows, FAST_P), strict=True)
    suspects = [(kernel, setup) for kernel in rows.loc[rows["suspect"], "kernel"]]
    marks = tuple(mark for mark in ("scripted", "provisional", "suspect") if rows[mark].any())
    scripted = [setup] if "scripted" in marks else []
    notes = answers.notes_on(scripted, "provisional" in marks, suspects)
    return Summary(
        setup=setup,
        slice=answers.slice,
        planned=len(rows),
        solved=rows["solved"].sum(),
        unsolved=len(counted) - rows["solved"].sum(),
        missing=rows["missing"].sum(),
        unsolved_by_cause=_counts(fate[~rows["solved"] & ~rows["missing"]]),
        missing_by_outcome=_counts(fate[rows["missing"]]),
        speedup={policy: mean_speedup(rows, policy) for policy in ScoringPolicy},
        fast_p={f"{p:g}": share for p, share in shares if not math.isnan(share)},
        pass_at=pass_at(counted),
        tokens=int(tokens.sum()) if len(tokens) else None,
        tokens_per_slot=tokens.mean() if len(tokens) else None,
        cost_per_slot=costs.mean() if len(costs) else None,
        marks=marks,
        notes=(*notes, *answers.like_for_like_notes),
    )


def mean_speedup(rows: pd.DataFrame, policy: ScoringPolicy) -> Speedup:
    """Return the geometric mean over the kernels in one setup's rows."""
    logs = np.asarray(kernel_logs(rows, policy), dtype=np.float64)
    interval = bootstrap_interval(logs)
    return Speedup(
        n=len(logs),
        mean=math.exp(logs.mean()) if len(logs) else None,
        ci_low=math.exp(interval[0]) if interval else None,
        ci_high=math.exp(interval[1]) if interval else None,
    )


def fast_p(rows: pd.DataFrame, thresholds: Iterable[float]) -> list[float]:
    """Return, for each p of 1 or more, the share of slots that are confirmed and more than p times faster.

    All kernels weigh the same. The shares are NaN if no slot counts.
    """
    counted = rows[~rows["missing"] & rows["timed"]]
    if not len(counted):
        return [np.nan for _ in thresholds]
    slots_of_kernel = counted.groupby("kernel")["kernel"].transform("size").to_numpy()
    weights = 1 / slots_of_kernel / counted["kernel"].nunique()
    speedups = counted[speedup_column(ScoringPolicy.SERVED)].to_numpy()
    return [math.fsum(weights[speedups > p]) for p in thresholds]


def pass_at(counted: pd.DataFrame) -> dict[int, float]:
    """Return, by k, the chance that k of a kernel's slots hold a solved one, over the kernels that have k slots."""
    kernels = counted.groupby("kernel")["solved"].agg(["size", "sum"]).to_numpy().tolist()
    most = max((slots for slots, _ in kernels), default=0)
    found = {}
    for k in sorted({*PASS_AT, most}):
        if 0 < k <= most:
            chances = [1 - math.comb(n - solved, k) / math.comb(n, k) for n, solved in kernels if n >= k]
            found[k] = float(np.mean(chances))
    return found


def _counts(values: "pd.Series[str]") -> dict[str, int]:
    return {str(name): count for name, count in values.value_counts().sort_index().items()}

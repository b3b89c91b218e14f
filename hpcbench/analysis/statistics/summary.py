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
    """Counts are of slots. docs/statistics.md describes the fields."""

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
    return [_summary(part, setup) for part in slices(answers, by) for setup in part.setups]


def _summary(answers: Answers, setup: str) -> Summary:
    rows = answers.of_setup(setup)
    counted, fate = rows[~rows["missing"]], fates(rows)
    tokens, costs = counted["tokens"].dropna(), counted["cost"].dropna()
    suspects = [(kernel, setup) for kernel in rows.loc[rows["suspect"], "kernel"]]
    marks = tuple(mark for mark in ("scripted", "provisional", "suspect") if rows[mark].any())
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
        fast_p={
            f"{p:g}": share for p, share in zip(FAST_P, fast_p(rows, FAST_P), strict=True) if not math.isnan(share)
        },
        pass_at=pass_at(counted),
        tokens=int(tokens.sum()) if len(tokens) else None,
        tokens_per_slot=tokens.mean() if len(tokens) else None,
        cost_per_slot=costs.mean() if len(costs) else None,
        marks=marks,
        notes=(*answers.notes_on([setup] * ("scripted" in marks), "provisional" in marks, suspects), *answers.unlike),
    )


def mean_speedup(rows: pd.DataFrame, policy: ScoringPolicy) -> Speedup:
    logs = np.asarray(kernel_logs(rows, policy), dtype=np.float64)
    low, high = map(math.exp, interval) if (interval := bootstrap_interval(logs)) else (None, None)
    return Speedup(n=len(logs), mean=math.exp(logs.mean()) if len(logs) else None, ci_low=low, ci_high=high)


def fast_p(rows: pd.DataFrame, thresholds: Iterable[float]) -> list[float]:
    """The share of slots that are confirmed and more than p times faster, for p from 1 up. Kernels weigh the same."""
    counted = rows[~rows["missing"] & rows["timed"]]
    weights = 1 / counted.groupby("kernel")["kernel"].transform("size").to_numpy() / counted["kernel"].nunique()
    speedups = counted[speedup_column(ScoringPolicy.SERVED)].to_numpy()
    return [math.fsum(weights[speedups > p]) if len(counted) else np.nan for p in thresholds]


def pass_at(counted: pd.DataFrame) -> dict[int, float]:
    """The chance that k of a kernel's slots hold a solved one, over the kernels that have k slots."""
    kernels = counted.groupby("kernel")["solved"].agg(["size", "sum"]).to_numpy().tolist()
    most = max((slots for slots, _ in kernels), default=0)
    return {
        k: float(np.mean([1 - math.comb(n - solved, k) / math.comb(n, k) for n, solved in kernels if n >= k]))
        for k in sorted({*PASS_AT, most})
        if 0 < k <= most
    }


def _counts(values: "pd.Series[str]") -> dict[str, int]:
    return {str(name): count for name, count in values.value_counts().sort_index().items()}

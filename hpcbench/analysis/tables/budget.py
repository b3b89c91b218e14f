"""Scoring a run again as if its episodes had been stopped at a smaller token budget."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from hpcbench.analysis.tables.answers import Answers
from hpcbench.analysis.tables.database import connect, sql
from hpcbench.analysis.tables.export import to_frame
from hpcbench.analysis.tables.extract import Extraction
from hpcbench.analysis.tables.records import open_table
from hpcbench.core.terms import LIVE_PASS, Outcome

GRADE = ["id", "status", "correct", "speedup", "confirmed", "suspect"]


def read_steps(extractions: Sequence[Extraction]) -> pa.Table:
    names = ("observations", "episodes")
    with connect({name: open_table(*(each.folder.table(name) for each in extractions)) for name in names}) as database:
        return pa.table(database.sql(sql("steps")))


def at_budget(answers: Answers, steps: pa.Table, budget: int) -> Answers:
    """An episode within the budget keeps its answer, and so does a compiler. One with unknown tokens is missing."""
    rows = answers.rows.copy()
    over = ~rows["missing"] & (rows["tokens"] > budget)
    with connect({"steps": steps, "answered": pa.table({"episode_id": _ids(rows[over])})}) as database:
        found = to_frame(pa.table(database.sql(sql("budget"), params={"budget": budget})))
    then = found.set_index("episode_id").loc[rows.loc[over, "episode_id"]].set_axis(rows.index[over])
    earlier = then[~then["stands"]]
    solved = earlier["correct"].fillna(False).astype(bool)
    for column in GRADE:
        rows[column] = rows[column].astype(object).mask(rows.index.isin(earlier.index), earlier[column].astype(object))
    rows["speedup"] = pd.to_numeric(rows["speedup"])
    rows.loc[earlier.index, "outcome"] = np.where(solved, Outcome.SOLVED, Outcome.FAILED)
    rows.loc[earlier.index, "provisional"] = solved & (answers.pass_ != LIVE_PASS)
    rows.loc[earlier.index, "pass"] = LIVE_PASS
    rows.loc[earlier.index[earlier["id"].isna()], "cause"] = "budget"
    rows.loc[over, "tokens"] = budget
    rows.loc[over, ["fresh_tokens", "cached_tokens", "output_tokens", "cache_write_tokens"]] = None

    unmetered = ~rows["missing"] & rows["model"].notna() & rows["tokens"].isna()
    unmetered |= rows.index.isin(earlier.index[earlier["unmetered"]])
    rows.loc[unmetered, ["outcome", "cause", "provisional"]] = Outcome.UNCHECKED, "unmetered", False

    remark = f"Scored again at {budget:,} tokens, which stops {over.sum()} episode(s) early."
    if ungraded := earlier["ungraded"].sum():
        remark += f" A lower bound: {ungraded} had a correct candidate with no final grade, which counts as unsolved."
    if unmetered.any():
        remark += f" {unmetered.sum()} slot(s) with unknown tokens are missing."
    scored = Answers.of(rows, answers.pass_).rows
    return replace(answers, rows=scored, exploratory=True, remarks=(*answers.remarks, remark))


def _ids(rows: pd.DataFrame) -> pa.Array:
    return pa.array(rows["episode_id"].tolist(), pa.string())

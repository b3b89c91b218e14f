"""`--where` and `--by`. Both choose by what was planned: choosing by a result would change the denominators."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd

from hpcbench.analysis.tables.answers import MEASURED, PLANNED, Answers
from hpcbench.analysis.tables.database import connect
from hpcbench.core.errors import UserError, unknown


def where(answers: Answers, condition: str | None) -> Answers:
    if not condition:
        return answers
    columns = _columns(answers)
    # A column that is all NULL has no type of its own.
    slots = answers.rows[columns].astype({column: "string" for column in columns if answers.rows[column].isna().all()})
    with connect({"slots": slots.assign(position=np.arange(len(slots)))}) as connection:
        connection.execute("SET enable_external_access = false")  # a condition can come from someone's artifact
        try:
            chosen = connection.table("slots").filter(duckdb.SQLExpression(condition)).select("position").fetchall()
        except duckdb.Error as error:
            raise UserError(
                f"where {condition}: {str(error).splitlines()[0]}\n"
                f"Write a SQL condition, such as track = 'machine_learning', over: {', '.join(columns)}."
                " Slots cannot be chosen by their results."
            ) from None
    if not chosen:
        raise NoSlotsError(f"where {condition}: no slot meets this condition. To see the values: hpcbench query")
    rows = answers.rows.iloc[sorted(position for (position,) in chosen)]
    return replace(answers, rows=rows, exploratory=True, remarks=(*answers.remarks, f"Only slots where {condition}."))


class NoSlotsError(UserError):
    pass


def slices(answers: Answers, by: str | None) -> list[Answers]:
    """One for each value of a column. Slots where it is NULL, as a compiler's model is, make up `none`."""
    if by is None:
        return [answers]
    if by not in (columns := _columns(answers)):
        raise unknown("column", by, columns, "by")
    if answers.rows[by].isna().all():
        raise UserError(f"by {by}: no slot has a value there. Choose another column.")
    return [
        replace(answers, rows=rows, exploratory=True, slice=f"{by}={_text(rows[by].iloc[0])}")
        for _, rows in answers.rows.groupby(by, dropna=False)
    ]


def _columns(answers: Answers) -> list[str]:
    """A bare table may hold several platforms or protocols. In a run, an ungraded slot has none, so would drop out."""
    return list(PLANNED if answers.runs else (*PLANNED, *MEASURED))


def _text(cell: str | float) -> str:
    return "none" if pd.isna(cell) else cell if isinstance(cell, str) else f"{cell:g}"

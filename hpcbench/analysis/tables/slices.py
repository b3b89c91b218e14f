"""`--where` and `--by`. Both choose by what was planned: choosing by a result would change the denominators."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd

from hpcbench.analysis.tables.answers import MEASURED, PLANNED, Answers
from hpcbench.analysis.tables.database import connect
from hpcbench.core.errors import UserError, unknown


class NoSlotsError(UserError):
    """No slot meets a condition."""


def where(answers: Answers, condition: str | None) -> Answers:
    """Return the slots that meet an SQL condition, or all of them if there is none."""
    if not condition:
        return answers
    columns = _choosable_columns(answers)
    untyped = [column for column in columns if answers.rows[column].isna().all()]  # NULL alone has no type
    slots = answers.rows[columns].astype(dict.fromkeys(untyped, "string"))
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
    return replace(
        answers,
        rows=answers.rows.iloc[sorted(position for (position,) in chosen)],
        exploratory=True,
        remarks=(*answers.remarks, f"Only slots where {condition}."),
    )


def slices(answers: Answers, by: str | None) -> list[Answers]:
    """Split the slots by their value in a column. Those where it is NULL, as a compiler's model is, make up `none`."""
    if by is None:
        return [answers]
    columns = _choosable_columns(answers)
    if by not in columns:
        raise unknown("column", by, columns, "by")
    if answers.rows[by].isna().all():
        raise UserError(f"by {by}: no slot has a value there. Choose another column.")
    return [
        replace(answers, rows=rows, exploratory=True, slice=f"{by}={_as_text(rows[by].iloc[0])}")
        for _, rows in answers.rows.groupby(by, dropna=False)
    ]


def _choosable_columns(answers: Answers) -> list[str]:
    """Return the columns that slots may be chosen by.

    A bare table may hold several platforms or protocols, so there those count too. In a run they do not, since an
    ungraded slot has none, and would drop out.
    """
    return list(PLANNED) if answers.runs else [*PLANNED, *MEASURED]


def _as_text(cell: str | float) -> str:
    if pd.isna(cell):
        return "none"
    return cell if isinstance(cell, str) else f"{cell:g}"

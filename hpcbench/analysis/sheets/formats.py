"""Tables as CSV, Markdown and LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Sequence

import pandas as pd

from hpcbench.analysis.sheets.sheet import Sheet
from hpcbench.analysis.tables.export import to_csv
from hpcbench.core.record import Record

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\ or a rule, [ and * would be read as its options
    "*": "{*}",
}


def as_csv(records: Sequence[Record]) -> str:
    """Every field in full precision. Nested ones become columns such as `speedup.served.mean`."""
    frame = pd.json_normalize([each.model_dump(mode="json") for each in records])
    return to_csv(frame.map(lambda cell: "; ".join(cell) if isinstance(cell, list) else cell))


def as_markdown(sheet: Sheet) -> str:
    headed = any(section.heading for section in sheet.sections)
    columns = (*[sheet.of_sections] * headed, *sheet.columns)
    rows = [[column.lstrip(">") for column in columns]]
    rows += [[*[each.heading] * headed, *(cell.text for cell in row)] for each in sheet.sections for row in each.rows]
    lines = [f"| {' | '.join(map(_markdown, row))} |" for row in rows]
    lines.insert(1, f"|{'|'.join('--:' if column.startswith('>') else '---' for column in columns)}|")
    return "\n".join([*lines, "", *(f"- {_markdown(line)}" for line in footnotes(sheet)), ""])


def as_latex(sheet: Sheet) -> str:
    """A tabular and its notes, for a `table` environment. It needs the booktabs package."""
    lines = [
        rf"\begin{{tabular}}{{{''.join('r' if column.startswith('>') else 'l' for column in sheet.columns)}}}",
        r"\toprule",
        " & ".join(_latex(column.lstrip(">")) for column in sheet.columns) + r" \\",
    ]
    for section in sheet.sections:
        lines.append(r"\midrule")
        if section.heading:
            lines.append(rf"\multicolumn{{{len(sheet.columns)}}}{{l}}{{\textit{{{_latex(section.heading)}}}}} \\")
        lines += [
            " & ".join(_latex(cell.text, cell.number is not None) for cell in row) + r" \\" for row in section.rows
        ]
    notes = " ".join(map(_latex, footnotes(sheet)))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", rf"\par\smallskip{{\footnotesize {notes}\par}}", ""])


def footnotes(sheet: Sheet) -> list[str]:
    remarks = (f"{section.heading}: {remark}" for section in sheet.sections for remark in section.remarks)
    return [*sheet.notes, *remarks, *sheet.key]


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", one_line(text))


def _latex(text: str, numeric: bool = False) -> str:
    escaped = one_line(text).translate(str.maketrans(LATEX)).replace("--", "-{}-")
    return escaped.replace("x", r"$\times$").replace("-", "$-$") if numeric else escaped


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)

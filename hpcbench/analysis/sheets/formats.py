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
    """Write every field in full precision. Nested ones become columns such as `speedup.served.mean`."""
    frame = pd.json_normalize([each.model_dump(mode="json") for each in records])
    return to_csv(frame.map(lambda cell: "; ".join(cell) if isinstance(cell, list) else cell))


def as_markdown(sheet: Sheet) -> str:
    """Write a table and its notes. Markdown has no sections, so their headings become a first column."""
    has_headings = any(section.heading for section in sheet.sections)
    columns = (sheet.of_sections, *sheet.columns) if has_headings else sheet.columns
    alignments = ["--:" if column.startswith(">") else "---" for column in columns]
    lines = [_markdown_row([column.lstrip(">") for column in columns]), f"|{'|'.join(alignments)}|"]
    for section in sheet.sections:
        heading = [section.heading] if has_headings else []
        for row in section.rows:
            lines.append(_markdown_row(heading + [cell.text for cell in row]))
    notes = [f"- {_markdown(note)}" for note in footnotes(sheet)]
    return "\n".join([*lines, "", *notes, ""])


def as_latex(sheet: Sheet) -> str:
    """Write a tabular and its notes, for a `table` environment. It needs the booktabs package."""
    alignments = "".join("r" if column.startswith(">") else "l" for column in sheet.columns)
    lines = [
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _latex_row([_latex(column.lstrip(">")) for column in sheet.columns]),
    ]
    for section in sheet.sections:
        lines.append(r"\midrule")
        if section.heading:
            lines.append(rf"\multicolumn{{{len(sheet.columns)}}}{{l}}{{\textit{{{_latex(section.heading)}}}}} \\")
        for row in section.rows:
            lines.append(_latex_row([_latex(cell.text, numeric=cell.number is not None) for cell in row]))
    notes = " ".join(map(_latex, footnotes(sheet)))
    lines += [r"\bottomrule", r"\end{tabular}", rf"\par\smallskip{{\footnotesize {notes}\par}}", ""]
    return "\n".join(lines)


def footnotes(sheet: Sheet) -> list[str]:
    """Return all the text that goes under a sheet."""
    remarks = (f"{section.heading}: {remark}" for section in sheet.sections for remark in section.remarks)
    return [*sheet.notes, *remarks, *sheet.key]


def _markdown_row(texts: Sequence[str]) -> str:
    return f"| {' | '.join(map(_markdown, texts))} |"


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", one_line(text))


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex(text: str, numeric: bool = False) -> str:
    escaped = one_line(text).translate(str.maketrans(LATEX)).replace("--", "-{}-")
    return escaped.replace("x", r"$\times$").replace("-", "$-$") if numeric else escaped


def one_line(text: str) -> str:
    """Replace line ends and other control characters with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)

"""The options and output that commands share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

WorkspaceOption = Annotated[
    Path | None, typer.Option("--workspace", metavar="DIR", help="Default: this folder, else the packaged defaults.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="An experiment (its newest run), a run or its folder.")]

PIPE_WIDTH = 200


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def console(*, stderr: bool = False) -> "Console":
    """Return a console without markup, so that users' and models' text stays text. It cuts nothing to fit a pipe."""
    from rich.console import Console

    result = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not result.is_terminal:
        result.width = max(result.width, PIPE_WIDTH)
    return result


def table(*columns: str, title: str | None = None) -> "Table":
    """Return an empty table. A column whose name starts with `>` is aligned right."""
    from rich import box
    from rich.table import Table

    result = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, show_edge=False)
    result.pad_edge = False
    result.collapse_padding = True
    for column in columns:
        result.add_column(column.lstrip(">"), justify="right" if column.startswith(">") else "left", overflow="fold")
    return result

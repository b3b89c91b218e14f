"""The command that measures strong and weak scaling."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hpcbench.cli.judge_options import (
    DeviceOption,
    FlagOption,
    IsolationOption,
    KernelArgument,
    LibraryOption,
    PresetOption,
    TimeoutOption,
    read_grading,
    read_source,
    select_kernel,
)
from hpcbench.cli.options import JsonOption, WorkspaceOption, console, print_json, table
from hpcbench.core.errors import UserError
from hpcbench.core.text import printable, split

app = typer.Typer()


@app.command()
def scaling(
    kernel: KernelArgument,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A source. Default: the baseline alone.")
    ] = None,
    ranks: Annotated[list[str] | None, typer.Option(metavar="N,N,...", help="Default: 1,2.")] = None,
    mode: Annotated[Literal["strong", "weak", "both"], typer.Option()] = "both",
    per_node: Annotated[int | None, typer.Option(min=1, metavar="N", help="Ranks on a node. Default: all.")] = None,
    cores: Annotated[int, typer.Option(min=1, metavar="N", help="Of each rank.")] = 1,
    grow: Annotated[str | None, typer.Option(metavar="SYMBOL", help="Default: the first that is split.")] = None,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="Previews at each point, of 5 calls each.")] = 3,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: scaling/KERNEL.")] = None,
    device: DeviceOption = None,
    preset: PresetOption = None,
    timeout: TimeoutOption = None,
    isolation: IsolationOption = None,
    flag: FlagOption = None,
    library: LibraryOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time a multi-node kernel over rank counts, and write a CSV and a figure. Exits 1 if a point fails."""
    counts = _read_counts(ranks)
    chosen = select_kernel(kernel, workspace)
    source = read_source(file, None, flag, library) if file else None
    from hpcbench.tools.scaling import STRONG, WEAK, ScalingSeries, run_scaling, source_and_device

    graded, device = source_and_device(chosen, source, device)
    folder = out or Path("scaling", chosen.id)
    result = run_scaling(
        chosen,
        graded,
        ScalingSeries((STRONG, WEAK) if mode == "both" else (mode,), counts, per_node, cores, grow),
        sides=("baseline", "candidate") if source else ("baseline",),
        grading=read_grading(preset=preset, call_timeout=timeout, isolation=isolation, libraries=graded.libraries),
        device=device,
        repeats=repeats,
        folder=folder,
        workspace=workspace,
    )
    if as_json:
        print_json(result.rows)
    else:
        _print_rows(result.rows)
        print(f"Wrote scaling.csv, scaling.pdf and scaling.png in {folder}.")
    for grade in result.failures:
        print(f"On {grade.ranks} rank(s), {grade.status}: {printable(grade.detail)}", file=sys.stderr)
    raise typer.Exit(1 if result.failures else 0)


def _read_counts(ranks: list[str] | None) -> tuple[int, ...]:
    words = split(ranks) or ["1", "2"]
    for word in words:
        if not word.isdecimal() or int(word) == 0:
            raise UserError(f'--ranks: "{word}" is not a count. Give whole numbers from 1, such as 1,2,4.')
    return tuple(sorted(set(map(int, words))))


def _print_rows(rows: list[dict[str, Any]]) -> None:
    shown = table("mode", "side", ">ranks", ">nodes", "sizes", ">ms", ">efficiency", title=rows[0]["protocol"])
    for row in rows:
        time = f"{row['median_ns'] / 1e6:.3f}" if row["median_ns"] else row["status"]
        efficiency = f"{row['efficiency']:.0%}" if row["efficiency"] else ""
        shown.add_row(*(str(row[key]) for key in ("mode", "side", "ranks", "rank_nodes", "sizes")), time, efficiency)
    console().print(shown)

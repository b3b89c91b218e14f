"""Commands that take a run's AIE sources to NPUEval, and bring back what an NPU measured."""

from pathlib import Path
from typing import Annotated

import typer

from hpcbench.cli import analysis_options as shared
from hpcbench.cli.options import JsonOption, RunArgument, WorkspaceOption, console, print_json, printable, table

app = typer.Typer(help="Measure a run's AIE sources on an NPU, through NPUEval.", no_args_is_help=True)


@app.command()
def export(
    run: RunArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    where: shared.Where = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write each slot's source, and the canonical ones, as NPUEval's solution files."""
    from hpcbench.analysis.selection import Selection, opened
    from hpcbench.core.files import shown
    from hpcbench.suites.npueval import solutions

    with opened(Selection(run, workspace=workspace, where=where)) as results:
        folders = solutions.export(solutions.read_solutions(results), out.expanduser())
        if as_json:
            print_json([{"folder": str(folder.absolute()), "solutions": count} for folder, count in folders.items()])
        else:
            print(*(f"{shown(folder)}: {count} solution(s)" for folder, count in folders.items()), sep="\n")


@app.command("import")
def import_(
    run: RunArgument,
    folders: Annotated[list[Path], typer.Argument(metavar="RESULTS...", help="Folders that NPUEval wrote.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: the run's analysis/npu.csv.")] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Match NPUEval's result files to the slots' sources, and write a table of verdicts, cycles and vector scores."""
    import shlex

    from hpcbench.analysis.export import write_csv
    from hpcbench.analysis.selection import Selection, opened
    from hpcbench.core.errors import UserError
    from hpcbench.core.files import shown
    from hpcbench.core.terms import Outcome
    from hpcbench.suites.npueval.results import import_results
    from hpcbench.suites.npueval.solutions import read_solutions

    if out and out.suffix.lower() != ".csv":
        raise UserError(f"--out {shown(out)}: the table is CSV. Name a file that ends in .csv.")
    with opened(Selection(run, workspace=workspace)) as results:
        imported = import_results(read_solutions(results), [folder.expanduser() for folder in folders])
        write_csv([imported.table], file := out.expanduser() if out else results.folder.table("npu", "csv"))
        if as_json:
            records = imported.table.astype(object).where(imported.table.notna(), None).to_dict("records")
            print_json({"table": str(file.absolute()), "slots": records, "problems": imported.problems})
            return
        for problem in imported.problems:
            print(printable(f"left out: {problem}"))
        columns = (">passed", ">failed", ">missing", ">mean vector score")
        rows = table("setup", *columns, title=f"On {imported.platform or 'no NPU'}, by NPUEval's own checks")
        for setup, slots in imported.table.groupby("setup", sort=False):
            passed, failed = (int((slots["outcome"] == each).sum()) for each in (Outcome.SOLVED, Outcome.FAILED))
            scores = slots["vector_score"].dropna()
            counts = map(str, (passed, failed, len(slots) - passed - failed))
            rows.add_row(str(setup), *counts, f"{scores.mean():.1%}" if len(scores) else "-")
        console().print(rows)
        if lacking := imported.table.loc[imported.table["canonical_cycles"].isna(), "kernel"].nunique():
            print(f"{lacking} kernel(s) have no speedup, since their canonical solution has no cycles.")
        print(
            f"Compare setups with: hpcbench paired --observations {shlex.quote(shown(file))} --pair TREATMENT,CONTROL"
        )

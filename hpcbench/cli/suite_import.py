"""`suite import FORMAT`: what a suite's own driver measured."""

import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpcbench.cli.options import JsonOption, RunArgument, WorkspaceOption, console, print_json, table
from hpcbench.cli.suite_export import NkiOption, PlatformOption
from hpcbench.cli.sweep import results_of
from hpcbench.core.errors import UserError
from hpcbench.core.text import printable, user_path

if TYPE_CHECKING:
    from hpcbench.suites.npueval.results import ImportedResults

app = typer.Typer(help="Read what a suite's own driver measured.", no_args_is_help=True)


@app.command()
def npueval(
    run: RunArgument,
    folders: Annotated[list[Path], typer.Argument(metavar="RESULTS...", help="Folders that NPUEval wrote.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: the run's analysis/npu.csv.")] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Match NPUEval's result files to the slots' sources, and write a table of verdicts, cycles and vector scores."""
    from hpcbench.analysis.tables.selection import Selection, open_results
    from hpcbench.core.files import shown
    from hpcbench.suites.npueval.results import import_to_csv

    if out and out.suffix.lower() != ".csv":
        raise UserError(f"--out {shown(out)}: the table is CSV. Name a file that ends in .csv.")
    with open_results(Selection(run, workspace=workspace)) as results:
        file = user_path(out) if out else results.folder.table("npu", "csv")
        imported = import_to_csv(results, [user_path(folder) for folder in folders], file)
        if as_json:
            print_json({"table": str(file.absolute()), "slots": imported.records, "problems": imported.problems})
        else:
            _print_npu_results(imported, shown(file))


def _print_npu_results(imported: "ImportedResults", file: str) -> None:
    for problem in imported.problems:
        print(printable(f"left out: {problem}"))
    title = f"On {imported.platform or 'no NPU'}, by NPUEval's own checks"
    rows = table("setup", ">passed", ">failed", ">missing", ">mean vector score", title=title)
    for totals in imported.totals():
        score = "-" if totals.mean_vector_score is None else f"{totals.mean_vector_score:.1%}"
        rows.add_row(totals.setup, str(totals.passed), str(totals.failed), str(totals.missing), score)
    console().print(rows)
    if lacking := imported.kernels_without_baseline:
        print(f"{lacking} kernel(s) have no speedup, since their canonical solution has no cycles.")
    print(f"Compare setups with: hpcbench paired --observations {shlex.quote(file)} --pair TREATMENT,CONTROL")


@app.command()
def tilebench(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="TileBench's CSV files, or their folders.")],
    platform: PlatformOption,
    nki_platform: NkiOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add the times in TileBench's result files to results/LABEL/csv."""
    from hpcbench.tools.sweep.results.tilebench import import_results

    nki = results_of(nki_platform, workspace, "--nki-platform") if nki_platform else None
    rows = import_results(paths, results_of(platform, workspace), nki)
    if as_json:
        print_json([row.model_dump(mode="json") for row in rows])
        return
    for label, count in Counter(row.platform for row in rows).items():
        print(f"Added {count} rows to {label}. See them with: hpcbench sweep --platform {label} --summarize")
    if alone := sum(row.candidate_ns is None for row in rows):
        print(f"{alone} of them have no time of torch's beside them, so they are listed as not timed.")
    if not rows:
        print("These files hold no time that is new.")

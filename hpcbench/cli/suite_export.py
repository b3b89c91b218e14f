"""`suite export FORMAT`: results and sources, in a suite's own files."""

from pathlib import Path
from typing import Annotated

import typer

from hpcbench.cli import analysis_options as shared
from hpcbench.cli.options import JsonOption, RunArgument, WorkspaceOption, print_json
from hpcbench.cli.sweep import results_of
from hpcbench.core.text import user_path

app = typer.Typer(help="Write results or sources in a suite's own files.", no_args_is_help=True)

PlatformOption = Annotated[str, typer.Option(metavar="LABEL", help="The GPU's folder under results/, such as b200.")]
NkiOption = Annotated[
    str | None, typer.Option(metavar="LABEL", help="The folder of the machine of the NKI columns, such as trainium2.")
]


@app.command()
def aiter(
    run: shared.Run = None,
    pass_: shared.Pass = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: the run's analysis/receipts.")] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run's results as the AITER held-out set's receipts: a folder for each setup."""
    from hpcbench.analysis.tables.selection import Selection, open_results
    from hpcbench.core.files import shown
    from hpcbench.suites.aiter.receipts import write_receipts

    with open_results(Selection(run, workspace=workspace, pass_=pass_)) as results:
        written = write_receipts(results, user_path(out) if out else results.folder.receipts)
        if as_json:
            rows = [
                {"folder": str(at.absolute()), **summary.model_dump(mode="json")} for at, summary in written.items()
            ]
            print_json(rows)
            return
        for folder, summary in written.items():
            missing = f", and {len(summary.missing)} missing" if summary.missing else ""
            print(f"{shown(folder)}: {summary.correct} of {summary.total} correct{missing}")
        shared.print_notes(results.answers.notes)


@app.command()
def npueval(
    run: RunArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    where: shared.Where = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write each slot's source, and the canonical ones, as NPUEval's solution files."""
    from hpcbench.analysis.tables.selection import Selection, open_results
    from hpcbench.core.files import shown
    from hpcbench.suites.npueval.solutions import export_solutions

    with open_results(Selection(run, workspace=workspace, where=where)) as results:
        folders = export_solutions(results, user_path(out))
        if as_json:
            print_json([{"folder": str(folder.absolute()), "solutions": count} for folder, count in folders.items()])
        else:
            print(*(f"{shown(folder)}: {count} solution(s)" for folder, count in folders.items()), sep="\n")


@app.command()
def tilebench(
    platform: PlatformOption,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write KERNEL_MODE.csv.")],
    nki_platform: NkiOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a platform's newest times in TileBench's columns."""
    from hpcbench.core.files import shown
    from hpcbench.tools.sweep.results.tilebench import export_results

    nki = results_of(nki_platform, workspace, "--nki-platform") if nki_platform else None
    paths = export_results(results_of(platform, workspace), nki, out)
    if as_json:
        print_json([str(path) for path in paths])
    else:
        print("\n".join(f"Wrote {shown(path)}" for path in paths))

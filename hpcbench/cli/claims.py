"""The command that compares imports' claims with their grades."""

import sys

import typer

from hpcbench.analysis.terms import TableFormat
from hpcbench.cli import analysis_options as shared
from hpcbench.cli.options import JsonOption, WorkspaceOption, print_json

app = typer.Typer()


@app.command()
def claims(
    context: typer.Context,
    run: shared.Run = None,
    study: shared.Study = None,
    pass_: shared.Pass = None,
    where: shared.Where = None,
    format_: shared.AsFormat = TableFormat.TABLE,
    out: shared.Out = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Set what imports claim beside what was measured, with a cause for each disagreement."""
    from hpcbench.analysis.figures.claims import claims_picture
    from hpcbench.analysis.sheets.claims import claim_sheets
    from hpcbench.analysis.statistics.claims import remarks, setup_claims, slot_claims
    from hpcbench.analysis.tables.selection import open_results
    from hpcbench.core.files import shown

    with open_results(shared.selection(context)) as results:
        answers = results.answers
        slots = slot_claims(answers)
        setups = setup_claims(answers, slots)
        notes = (*answers.notes, *remarks(slots))
        picture = claims_picture(answers, slots)
        files = picture.write(results.folder) if picture else []
        if as_json and format_ is TableFormat.TABLE:
            print_json(
                {
                    "setups": [each.model_dump(mode="json") for each in setups],
                    "slots": [each.model_dump(mode="json") for each in slots],
                    "figures": [str(file.absolute()) for file in files],
                    "notes": notes,
                }
            )
            return
        shared.show(slots, claim_sheets(setups, slots, notes), format_, as_json)
        if files:
            print(f"\nFigure: {shown(files[0])}", file=sys.stdout if format_ is TableFormat.TABLE else sys.stderr)

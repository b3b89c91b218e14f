"""`hpcbench peaks`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from hpcbench.cli.options import JsonOption, WorkspaceOption, console, print_json, table

if TYPE_CHECKING:
    from hpcbench.core.peaks import Peaks

app = typer.Typer()


@app.command()
def peaks(
    measure: Annotated[bool, typer.Option("--measure", help="Measure this GPU, and print its entry.")] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Each platform's memory bandwidth and dense rates, from envs/peaks.yaml."""
    import yaml

    from hpcbench.core.paths import Workspace
    from hpcbench.tools.peaks import known_peaks, measure_this_gpu

    if measure:
        known, left_out = measure_this_gpu()
        for dtype, why in left_out.items():
            print(f"{dtype} is left out: {why}", file=sys.stderr)
    else:
        known = known_peaks(Workspace.find(workspace))
    entries = {platform: each.model_dump() for platform, each in known.items()}
    if as_json:
        print_json(entries)
    elif measure:
        print(yaml.safe_dump(entries, sort_keys=False, default_flow_style=None, width=110), end="")
    else:
        _print_peaks(known)


def _print_peaks(known: dict[str, "Peaks"]) -> None:
    dtypes = list(dict.fromkeys(dtype for each in known.values() for dtype in each.tflops))
    rate_columns = [f">{dtype}" for dtype in dtypes]
    rows = table("platform", ">GB/s", *rate_columns, title="Peaks of one GPU, in dense TFLOP/s")
    for platform, each in known.items():
        rates = [f"{each.tflops[dtype]:,.1f}" if dtype in each.tflops else "-" for dtype in dtypes]
        rows.add_row(platform, f"{each.gb_per_s:,.0f}", *rates)
    sources = [f"{platform}: {each.source}" for platform, each in known.items()]
    console().print(rows, "", *sources, sep="\n")

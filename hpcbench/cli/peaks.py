"""`hpcbench peaks`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from hpcbench.cli.options import JsonOption, WorkspaceOption, console, print_json, table
from hpcbench.core.errors import UserError

if TYPE_CHECKING:
    from hpcbench.judge.host.gpus import Gpu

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
    from hpcbench.core.peaks import read_peaks

    if measure:
        from hpcbench.judge.backends.gpu.profiling.peaks import measure_peaks
        from hpcbench.judge.host.gpus import hold_gpu

        gpu = need_gpu("measured", "`hpcbench peaks` shows the known ones")
        with hold_gpu(gpu):
            reached = measure_peaks(gpu.name)
        known = {gpu.platform: reached.peaks}
        for dtype, why in reached.left_out.items():
            print(f"{dtype} is left out: {why}", file=sys.stderr)
    elif not (known := read_peaks(found := Workspace.find(workspace))):
        raise UserError(f"{found.peaks} gives no peaks. On a GPU, add what this prints: hpcbench peaks --measure")
    entries = {platform: each.model_dump() for platform, each in known.items()}
    if as_json:
        print_json(entries)
    elif measure:
        print(yaml.safe_dump(entries, sort_keys=False, default_flow_style=None, width=110), end="")
    else:
        dtypes = list(dict.fromkeys(dtype for each in known.values() for dtype in each.tflops))
        rows = table(
            "platform", ">GB/s", *(f">{dtype}" for dtype in dtypes), title="Peaks of one GPU, in dense TFLOP/s"
        )
        for platform, each in known.items():
            rates = (f"{each.tflops[dtype]:,.1f}" if dtype in each.tflops else "-" for dtype in dtypes)
            rows.add_row(platform, f"{each.gb_per_s:,.0f}", *rates)
        console().print(rows, "", *(f"{platform}: {each.source}" for platform, each in known.items()), sep="\n")


def need_gpu(verb: str, instead: str) -> "Gpu":
    from importlib.util import find_spec

    from hpcbench.judge.host.gpus import find_gpus

    if not (gpus := find_gpus()):
        raise UserError(f"this machine has no GPU, so nothing was {verb}. Run this on one; {instead}.")
    if not find_spec("torch"):
        raise UserError(f"torch is not installed, so nothing was {verb}. Install this GPU's build of it.")
    return gpus[0]

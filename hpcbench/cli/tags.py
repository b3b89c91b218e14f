"""The command that draws a tag."""

import shlex
from typing import Annotated

import typer

from hpcbench.cli.kernels import Selectors
from hpcbench.cli.options import JsonOption, WorkspaceOption, print_json
from hpcbench.core.text import split

app = typer.Typer(help="Draw tags of kernels.", no_args_is_help=True)


@app.command()
def sample(
    count: Annotated[int, typer.Option("--count", "-n", help="How many kernels.")],
    selectors: Selectors = None,
    seed: Annotated[int, typer.Option(help="The same seed and kernels give the same tag.")] = 0,
    name: Annotated[str | None, typer.Option(help="Write tags/NAME.txt. Default: print the tag.")] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw kernels, with each track, level and operator in proportion."""
    from hpcbench.core.files import shown
    from hpcbench.core.paths import Workspace
    from hpcbench.kernels import sample as sampling
    from hpcbench.kernels.selectors import Catalog

    found, named = Workspace.find(workspace), split(selectors) or ["all"]
    catalog = Catalog(found)
    pool = catalog.select(named)
    drawn = sampling.sample(pool, count, seed)
    command = f"{count} of {len(pool)}, by: hpcbench tags sample {shlex.join(named)} --count {count} --seed {seed}"
    text = sampling.tag_text(drawn, catalog, command)
    file = None if name is None else sampling.write_tag(found, name, text)
    if as_json:
        kernels = [
            {"kernel": each.id, "track": each.track, "level": each.manifest.level, "operator": each.manifest.operator}
            for each in drawn
        ]
        print_json({"tag": name, "file": file and str(file), "seed": seed, "pool": len(pool), "kernels": kernels})
    elif file:
        print(f"Wrote {count} of {len(pool)} kernels to {shown(file)}. To use it, add `{name}:` to envs/studies.yaml.")
    else:
        print(text, end="")

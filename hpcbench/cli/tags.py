"""The command that draws a tag."""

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
    from hpcbench.kernels.tags import draw_tag

    tag = draw_tag(Workspace.find(workspace), split(selectors) or ["all"], count, seed, name)
    if as_json:
        kernels = [
            {"kernel": each.id, "track": each.track, "level": each.manifest.level, "operator": each.manifest.operator}
            for each in tag.kernels
        ]
        file = str(tag.file) if tag.file else None
        print_json({"tag": name, "file": file, "seed": seed, "pool": tag.pool, "kernels": kernels})
    elif tag.file:
        written = f"Wrote {count} of {tag.pool} kernels to {shown(tag.file)}."
        print(f"{written} To use it, add `{name}:` to envs/studies.yaml.")
    else:
        print(tag.text, end="")

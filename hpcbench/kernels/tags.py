"""`tags sample`: drawing kernels, and writing them as a tag."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.paths import Workspace
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.sample import sample, tag_text, write_tag
from hpcbench.kernels.selectors import Catalog


@dataclass(frozen=True)
class DrawnTag:
    kernels: list[Kernel]
    pool: int  # how many kernels they were drawn from
    text: str  # its first line is the command that draws it again
    file: Path | None


def draw_tag(workspace: Workspace, selectors: Sequence[str], count: int, seed: int, name: str | None) -> DrawnTag:
    """Draw `count` of the selected kernels. With a `name`, also write them as that tag of the workspace."""
    catalog = Catalog(workspace)
    pool = catalog.select(selectors)
    kernels = sample(pool, count, seed)
    command = f"hpcbench tags sample {shlex.join(selectors)} --count {count} --seed {seed}"
    text = tag_text(kernels, catalog, f"{count} of {len(pool)}, by: {command}")
    file = None if name is None else write_tag(workspace, name, text)
    return DrawnTag(kernels, len(pool), text, file)

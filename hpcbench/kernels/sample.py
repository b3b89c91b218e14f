"""Drawing a tag whose tracks, levels and operators have the shares that they have among the kernels drawn from."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish_once, shown
from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Track
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.selectors import Catalog


def stratum(kernel: Kernel) -> tuple[str, int, str]:
    """Return the kernel's track, level and operator."""
    return kernel.track or "", kernel.manifest.level, kernel.manifest.operator or ""


def sample(kernels: Sequence[Kernel], count: int, seed: int) -> list[Kernel]:
    """Draw `count` kernels: evenly spaced picks from a random start, in a shuffle that keeps each stratum together.

    Every kernel has the same chance. Each track, each level in it and each operator in that gets its share, rounded up
    or down. Hashes do the shuffling, so that neither the selectors' order nor a version of Python changes the draw.
    """
    if not 1 <= count <= len(kernels):
        raise UserError(f"cannot draw {count} of {len(kernels)} kernel(s). Give a --count from 1 to {len(kernels)}.")

    def random_number(*names: object) -> int:
        return int.from_bytes(hashlib.sha256(repr((seed, *map(str, names))).encode()).digest())

    def sort_key(kernel: Kernel) -> list[int]:
        path = (*stratum(kernel), kernel.id)
        return [random_number(*path[: depth + 1]) for depth in range(len(path))]

    shuffled = sorted(kernels, key=sort_key)
    start = random_number() % len(kernels)
    drawn = (shuffled[(start + index * len(kernels)) // count] for index in range(count))
    return sorted(drawn, key=lambda kernel: (stratum(kernel), kernel.id))


def tag_text(kernels: Sequence[Kernel], catalog: Catalog, command: str) -> str:
    """Return the text of a tag, under a comment with the `command` that drew it.

    A kernel that the workspace does not know by its id is named by its folder.
    """
    known = {folder.resolve() for folder in catalog.folders.values()}
    lines = [kernel.id if kernel.folder in known else str(kernel.folder) for kernel in kernels]
    for line in lines:
        if re.search(r"\s#|\n", line):
            raise UserError(f"a tag cannot name {line!r}: a line would end inside it. Rename the folder.")
    comment = f"# {' '.join(command.split())}"
    return "".join(f"{line}\n" for line in (comment, *lines))


def write_tag(workspace: Workspace, name: str, text: str) -> Path:
    """Save a new tag in the workspace, and return its file. None is ever overwritten."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
        raise UserError(f'"{name[:100]}" cannot name a tag. Use up to 100 letters, digits, dots, - and _.')
    if name in ("all", *Track, *Catalog(workspace).folders):
        raise UserError(f'"{name}" already selects kernels, so it would hide the tag. Choose another name.')
    if workspace.root != workspace.home:
        raise UserError(f"{shown(workspace.home)} is no workspace. Make it one with: hpcbench init .")
    file = workspace.tags / f"{name}.txt"
    if not publish_once(file, text):
        raise UserError(f"{shown(file)} exists, and studies may rest on it. Choose another name, or delete it.")
    return file

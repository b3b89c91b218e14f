"""Finding the answers in a folder by their file names."""

import re
from collections.abc import Iterator
from pathlib import Path

from hpcbench.core.files import files_below, shown
from hpcbench.optimizers.imports.entries import ImportEntry
from hpcbench.optimizers.imports.names import KernelNames

KERNELBENCH_FILE = re.compile(r"(level_\d+_problem_\d+)_sample_(\d+)_kernel")  # its samples count from 0
HPCAGENT_ENDING = "__submitted"


def read_folder(folder: Path, names: KernelNames) -> Iterator[ImportEntry]:
    """Yield an entry for each file that is not hidden, in name order."""
    for file in sorted(files_below(folder), key=_name_order):
        place = shown(file)
        relative = file.relative_to(folder)
        stem = relative.with_suffix("").as_posix()
        sample = KERNELBENCH_FILE.fullmatch(stem)
        if sample:
            yield ImportEntry(place=place, kernel=names.find(sample[1], place), slot=int(sample[2]) + 1, file=file)
        elif kernel := names.find(stem.removesuffix(HPCAGENT_ENDING), place):
            yield ImportEntry(place=place, kernel=kernel, slot=1, file=file)
        else:
            yield ImportEntry(place=place, kernel=names.find(relative.parent.as_posix(), place), file=file)


def _name_order(file: Path) -> list[str | int]:
    """Return a sort key in which numbers compare by value, so that 2.c comes before 10.c."""
    parts = re.split(r"([0-9]+)", str(file))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]

"""Finding kernels by id, track, tag, level or folder."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from hpcbench.core.errors import UserError, quoted, unknown
from hpcbench.core.files import read_record, read_text, shown
from hpcbench.core.format import Versioned
from hpcbench.core.paths import SuitePaths, Workspace
from hpcbench.core.terms import Track
from hpcbench.core.text import user_path
from hpcbench.kernels.loading import load_kernel
from hpcbench.kernels.manifest import Kernel

MAX_TAG_DEPTH = 20


class Catalog:
    """The kernels and tags that a workspace can name. Manifests are read only when selected."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._loaded: dict[Path, Kernel] = {}
        self._tagged: dict[str, list[Kernel]] = {}  # or tags that share tags would take exponential time

    @cached_property
    def folders(self) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for root in (*self._workspace.benchmarks, *(suite.root for suite in self._workspace.all_suites().values())):
            for manifest in sorted(root.glob("*/*/manifest.yaml")):
                folder = manifest.parent
                if folder.parent.name not in list(Track):
                    raise unknown("track", folder.parent.name, Track, shown(folder))
                if found.setdefault(folder.name, folder) != folder:
                    raise _clash(found[folder.name], folder)
        return found

    @cached_property
    def tags(self) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for folder in (self._workspace.tags, *(suite.tags for suite in self._workspace.all_suites().values())):
            for file in sorted(folder.glob("*.txt")):
                if found.setdefault(file.stem, file) != file:
                    raise UserError(f"two tags have one name: {shown(found[file.stem])} and {shown(file)}. Rename one.")
        return found

    def is_of_suite(self, path: Path) -> bool:
        return path.is_relative_to(self._workspace.suites)

    def select(self, selectors: Iterable[str], where: str = "") -> list[Kernel]:
        """The kernels that any selector names, each once, in the order named."""
        return _distinct(kernel for selector in selectors for kernel in self._select(selector, where, Path(), ()))

    def one(self, selector: str) -> Kernel:
        kernels = self.select([selector])
        if len(kernels) > 1:
            raise UserError(f'"{selector}" selects {len(kernels)} kernels. Name one, such as "{kernels[0].id}".')
        return kernels[0]

    def tag(self, tag: str, where: str = "") -> list[Kernel]:
        if tag not in self.tags:
            raise unknown("tag", tag, self.tags, where)
        return list(self._read_tag(tag, ()))

    def _select(self, selector: str, where: str, base: Path, within: tuple[str, ...]) -> list[Kernel]:
        prefix = f"{where}: " if where else ""
        name, level = selector, None
        if suffix := re.fullmatch(r"(.*)@lvl(\d{1,9})", selector):
            name, level = suffix[1] or "all", int(suffix[2])
        if name in self.folders:
            kernels = [self._load(self.folders[name])]
        elif name == "all" or name in list(Track):
            own = (each for each in self.folders.values() if not self.is_of_suite(each))  # adding one changes no study
            kernels = [self._load(each) for each in own if name in ("all", each.parent.name)]
        elif name in within:
            raise UserError(f'{prefix}tag "{name}" includes itself. Remove this line.')
        elif name in self.tags:
            if len(within) == MAX_TAG_DEPTH:
                raise UserError(f"{prefix}tags include each other over {MAX_TAG_DEPTH} deep. List the kernels here.")
            kernels = self._read_tag(name, within)
        # Path.is_file would raise for a name that is too long.
        elif name and os.path.isfile((folder := base / user_path(name)) / "manifest.yaml"):  # noqa: PTH113
            kernels = [self._load(folder)]
        elif "/" in name:
            raise UserError(f"{prefix}{quoted(name)} is not a kernel's folder: it has no manifest.yaml.")
        else:
            raise unknown("kernel", name, [*self.folders, *self.tags, *Track], where)
        kernels = [kernel for kernel in kernels if level in (None, kernel.manifest.level)]
        if not kernels:
            raise UserError(f'{prefix}"{selector}" selects no kernel. See: hpcbench kernels list')
        return kernels

    def _read_tag(self, tag: str, within: tuple[str, ...]) -> list[Kernel]:
        """One selector a line. A folder is relative to the workspace."""
        if tag not in self._tagged:
            file, lines = self.tags[tag], dict[str, int]()
            for number, line in enumerate(read_text(file).split("\n"), 1):
                if line and (selector := re.sub(r"(^|\s)#.*", "", line).strip()):
                    lines.setdefault(selector, number)
            if not lines:
                raise UserError(f"{shown(file)}: the tag is empty. List one kernel a line.")
            self._tagged[tag] = _distinct(
                kernel
                for selector, number in lines.items()
                for kernel in self._select(selector, f"{shown(file)}:{number}", self._workspace.root, (*within, tag))
            )
        return self._tagged[tag]

    def _load(self, folder: Path) -> Kernel:
        if folder not in self._loaded:
            if self.is_of_suite(folder):
                read_record(SuitePaths(folder.parents[1]).index, Versioned)  # refuses a newer format
            self._loaded[folder] = load_kernel(folder)
        return self._loaded[folder]


def _distinct(kernels: Iterable[Kernel]) -> list[Kernel]:
    by_id: dict[str, Kernel] = {}
    for kernel in kernels:
        if by_id.setdefault(kernel.id, kernel).folder != kernel.folder:
            raise _clash(by_id[kernel.id].folder, kernel.folder)
    return list(by_id.values())


def _clash(first: Path, second: Path) -> UserError:
    return UserError(f'two kernels have the id "{first.name}": {shown(first)} and {shown(second)}. Rename one.')

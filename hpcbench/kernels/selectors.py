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
        """Each kernel's folder, by its id."""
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
        """Each tag's file, by its name."""
        found: dict[str, Path] = {}
        for folder in (self._workspace.tags, *(suite.tags for suite in self._workspace.all_suites().values())):
            for file in sorted(folder.glob("*.txt")):
                if found.setdefault(file.stem, file) != file:
                    raise UserError(f"two tags have one name: {shown(found[file.stem])} and {shown(file)}. Rename one.")
        return found

    def is_of_suite(self, path: Path) -> bool:
        return path.is_relative_to(self._workspace.suites)

    def select(self, selectors: Iterable[str], where: str = "") -> list[Kernel]:
        """Return the kernels that any selector names, each once, in the order named. An error starts with `where`."""
        return _distinct(kernel for selector in selectors for kernel in self._select(selector, where, Path(), ()))

    def one(self, selector: str) -> Kernel:
        """Return the kernel of a selector that must name exactly one."""
        kernels = self.select([selector])
        if len(kernels) > 1:
            raise UserError(f'"{selector}" selects {len(kernels)} kernels. Name one, such as "{kernels[0].id}".')
        return kernels[0]

    def tag(self, tag: str, where: str = "") -> list[Kernel]:
        if tag not in self.tags:
            raise unknown("tag", tag, self.tags, where)
        return list(self._read_tag(tag, ()))

    def _select(self, selector: str, where: str, base: Path, within: tuple[str, ...]) -> list[Kernel]:
        """Return one selector's kernels. A folder is relative to `base`, and `within` are the tags being read."""
        with_level = re.fullmatch(r"(.*)@lvl(\d{1,9})", selector)
        if with_level:
            named = self._named(with_level[1] or "all", where, base, within)
            kernels = [kernel for kernel in named if kernel.manifest.level == int(with_level[2])]
        else:
            kernels = self._named(selector, where, base, within)
        if not kernels:
            raise _error(where, f'"{selector}" selects no kernel. See: hpcbench kernels list')
        return kernels

    def _named(self, name: str, where: str, base: Path, within: tuple[str, ...]) -> list[Kernel]:
        """Return the kernels of an id, a track, a tag or a folder. They are tried in that order."""
        if name in self.folders:
            return [self._load(self.folders[name])]
        if name == "all" or name in list(Track):
            # A suite's kernels are left out, so that adding a suite changes no study.
            own = [folder for folder in self.folders.values() if not self.is_of_suite(folder)]
            return [self._load(folder) for folder in own if name in ("all", folder.parent.name)]
        if name in within:
            raise _error(where, f'tag "{name}" includes itself. Remove this line.')
        if name in self.tags:
            if len(within) == MAX_TAG_DEPTH:
                raise _error(where, f"tags include each other over {MAX_TAG_DEPTH} deep. List the kernels here.")
            return self._read_tag(name, within)
        folder = base / user_path(name)
        # Path.is_file would raise for a name that is too long.
        if name and os.path.isfile(folder / "manifest.yaml"):  # noqa: PTH113
            return [self._load(folder)]
        if "/" in name:
            raise _error(where, f"{quoted(name)} is not a kernel's folder: it has no manifest.yaml.")
        raise unknown("kernel", name, [*self.folders, *self.tags, *Track], where)

    def _read_tag(self, tag: str, within: tuple[str, ...]) -> list[Kernel]:
        """Return a tag's kernels. A folder in it is relative to the workspace."""
        if tag not in self._tagged:
            file = self.tags[tag]
            self._tagged[tag] = _distinct(
                kernel
                for selector, line in _selectors_in(file).items()
                for kernel in self._select(selector, f"{shown(file)}:{line}", self._workspace.root, (*within, tag))
            )
        return self._tagged[tag]

    def _load(self, folder: Path) -> Kernel:
        if folder not in self._loaded:
            if self.is_of_suite(folder):
                read_record(SuitePaths(folder.parents[1]).index, Versioned)  # refuses a newer format
            self._loaded[folder] = load_kernel(folder)
        return self._loaded[folder]


def _selectors_in(file: Path) -> dict[str, int]:
    """Return the selectors in a tag's file, which has one on each line, with the line where each first stands."""
    lines: dict[str, int] = {}
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if not line:
            continue
        selector = re.sub(r"(^|\s)#.*", "", line).strip()
        if selector:
            lines.setdefault(selector, number)
    if not lines:
        raise UserError(f"{shown(file)}: the tag is empty. List one kernel a line.")
    return lines


def _error(where: str, message: str) -> UserError:
    return UserError(f"{where}: {message}" if where else message)


def _distinct(kernels: Iterable[Kernel]) -> list[Kernel]:
    """Return each kernel once. Two folders with one id are an error."""
    by_id: dict[str, Kernel] = {}
    for kernel in kernels:
        if by_id.setdefault(kernel.id, kernel).folder != kernel.folder:
            raise _clash(by_id[kernel.id].folder, kernel.folder)
    return list(by_id.values())


def _clash(first: Path, second: Path) -> UserError:
    return UserError(f'two kernels have the id "{first.name}": {shown(first)} and {shown(second)}. Rename one.')

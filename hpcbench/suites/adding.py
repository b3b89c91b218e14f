"""`suite add`: writing a suite's adapted kernels into the workspace, all at once."""

import re
import shutil
import subprocess
import uuid
from collections.abc import Callable
from pathlib import Path

import yaml

from hpcbench.core.errors import UserError, unknown
from hpcbench.core.files import publish, read_record, shown
from hpcbench.core.format import Versioned
from hpcbench.core.paths import SuitePaths, Workspace
from hpcbench.core.record import Record
from hpcbench.core.terms import SuiteFormat, SuiteProtocol, Track
from hpcbench.kernels.loading import load_kernel
from hpcbench.kernels.manifest import Manifest, Origin
from hpcbench.kernels.selectors import Catalog
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped, write_files
from hpcbench.suites.registry import find_format

CHECKED_SUFFIX = "-ok"
SEEDED_SUFFIX = "-seeded"
FIXED_SUFFIX = "-fixed"
OWN_SIZES = (SuiteFormat.AITER, SuiteFormat.GEAK, SuiteFormat.NPUEVAL)  # their tasks have no args or presets


class AdaptedTask(Record):
    kernel: str
    task: str
    note: str = ""
    protocol: SuiteProtocol | None = None


class SuiteIndex(Versioned):
    """suite.json: where a suite came from, and what became of each of its tasks."""

    suite: str
    format: str
    path: str
    commit: str | None
    kernels: tuple[AdaptedTask, ...]
    skipped: tuple[Skipped, ...]

    @property
    def tags(self) -> dict[str, list[str]]:
        """Return the kernels of each of its tags."""
        return {self.suite: [task.kernel for task in self.kernels]} | self.protocol_tags

    @property
    def protocol_tags(self) -> dict[str, list[str]]:
        """Return a tag for each protocol, the seeded one first, if the suite has two. Protocols are never pooled."""
        seeded = [task.kernel for task in self.kernels if task.protocol is None]
        fixed = [task.kernel for task in self.kernels if task.protocol is SuiteProtocol.FIXED]
        if not (seeded and fixed):
            return {}
        return {self.suite + SEEDED_SUFFIX: seeded, self.suite + FIXED_SUFFIX: fixed}


def read_index(suite: SuitePaths) -> SuiteIndex:
    index = read_record(suite.index, SuiteIndex)
    assert index is not None  # a suite is found by this file
    return index


def add_suite(
    workspace: Workspace,
    suite_format: str,
    adaptation: Adaptation,
    *,
    replace: bool = False,
    progress: Callable[[str], None] = lambda task: None,
) -> SuiteIndex:
    """Adapt a suite in a hidden folder, and then move that into place. If no task can be adapted, change nothing."""
    adapt = find_format(suite_format).adapt
    target = SuitePaths(workspace.suites / adaptation.suite)
    catalog = Catalog(workspace)
    _check_name(catalog, adaptation.suite, target, replace)
    taken = {kernel: shown(at) for kernel, at in catalog.folders.items() if not at.is_relative_to(target.root)}
    if not adaptation.path.exists():
        raise UserError(f"{shown(adaptation.path)} does not exist. Give the folder of your copy of the suite.")
    if adaptation.max_bytes and suite_format in OWN_SIZES:
        raise UserError(f"--max-mb: the tasks of {suite_format} have sizes that cannot be scaled. Leave it out.")

    writer = SuiteWriter(SuitePaths(workspace.suites / f".{uuid.uuid4().hex}.tmp"), suite_format, adaptation, taken)
    try:
        for result in adapt(adaptation):
            writer.add(result)
            progress(result.task)
        index = writer.finish()
        if index.kernels:
            _replace_folder(target.root, writer.paths.root)
        return index
    finally:
        shutil.rmtree(writer.paths.root, ignore_errors=True)


class SuiteWriter:
    """Fills a new suite's folder, task by task."""

    def __init__(self, paths: SuitePaths, suite_format: str, adaptation: Adaptation, taken: dict[str, str]) -> None:
        """`taken` has the kernel ids that are in use, each with what uses it."""
        self.paths = paths
        self._format = suite_format
        self._adaptation = adaptation
        self._taken = taken
        self._kernels: list[AdaptedTask] = []
        self._skipped: list[Skipped] = []
        self._operators: set[str] = set()  # of every draft, whether it was asked for or not

    def add(self, result: Draft | Skipped) -> None:
        if isinstance(result, Skipped):
            self._skipped.append(result)
            return
        if result.manifest.get("operator"):
            self._operators.add(result.manifest["operator"])
        self._write_kernel(result)

    def finish(self) -> SuiteIndex:
        """Return the suite's index. If there is any kernel, also write that and the tags."""
        adaptation = self._adaptation
        for operator in adaptation.operators:
            if operator not in self._operators:
                raise unknown("sound task with the operator", operator, self._operators, "--operator")
        if not self._kernels and not self._skipped:
            raise UserError(f"{shown(adaptation.path)}: no task has that language and operator. Ask for fewer.")
        index = SuiteIndex(
            suite=adaptation.suite,
            format=self._format,
            path=str(adaptation.path),
            commit=_commit_of(adaptation.path),
            kernels=tuple(self._kernels),
            skipped=tuple(self._skipped),
        )
        if index.kernels:
            for tag, kernels in index.tags.items():
                publish(self.paths.tag(tag), "".join(f"{kernel}\n" for kernel in kernels))
            publish(self.paths.root / ".gitignore", "*\n")  # it holds the suite's code, under the suite's licence
            publish(self.paths.index, index)
        return index

    def _write_kernel(self, draft: Draft) -> None:
        kernel = self._adaptation.kernel_of(draft.task)
        if kernel in self._taken:
            reason = f"Its id would be {kernel}, and {self._taken[kernel]} has that id."
            self._skipped.append(Skipped(task=draft.task, reason=reason))
            return
        files = {**draft.files, "manifest.yaml": self._manifest_text(draft)}
        folder = self.paths.kernel(draft.track, kernel)
        try:
            write_files(folder, files)
            manifest = load_kernel(folder).manifest
            if not manifest.args and self._format not in OWN_SIZES:
                raise UserError("Its manifest has no `args`. Have the format's adapter give them.")
        except (UserError, ValueError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            reason = str(error).replace(f"{shown(folder)}/", "its adapted ")
            self._skipped.append(Skipped(task=draft.task, reason=reason))
            return
        if not self._was_asked_for(manifest):
            shutil.rmtree(folder)
            return
        self._taken[kernel] = f'the task "{draft.task}"'
        self._kernels.append(AdaptedTask(kernel=kernel, task=draft.task, note=draft.note, protocol=draft.protocol))

    def _manifest_text(self, draft: Draft) -> str:
        origin = Origin(
            suite=self._adaptation.suite,
            format=self._format,
            task=draft.task,
            protocol=draft.protocol,
            eval_only=draft.eval_only,
        )
        manifest = {**draft.manifest, "origin": origin.model_dump(mode="json", exclude_defaults=True)}
        return yaml.safe_dump(manifest, sort_keys=False, default_flow_style=None, allow_unicode=True)

    def _was_asked_for(self, manifest: Manifest) -> bool:
        languages = self._adaptation.languages
        operators = self._adaptation.operators
        if languages and manifest.languages and set(languages).isdisjoint(manifest.languages):
            return False
        return not operators or manifest.operator in operators


def _check_name(catalog: Catalog, name: str, target: SuitePaths, replace: bool) -> None:
    """Raise UserError unless the suite's folder, and every tag that it may get, are free."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,23}", name):
        raise UserError(f'--name: "{name}" cannot name a suite. Use a letter, then up to 23 letters, digits, _ and -.')
    if name.endswith(CHECKED_SUFFIX):
        raise UserError(f'--name: "{name}" cannot name a suite, since `suite check` writes such tags. Choose another.')
    is_suite = target.index.is_file()
    if target.root.exists() and not (replace and is_suite):
        fix = "Pass --replace, or another --name" if is_suite else "Pass another --name"
        raise UserError(f"{shown(target.root)} exists. {fix}.")
    other_tags = {tag for tag, file in catalog.tags.items() if not file.is_relative_to(target.root)}
    own_tags = {name, name + SEEDED_SUFFIX, name + FIXED_SUFFIX}
    own_tags |= {tag + CHECKED_SUFFIX for tag in own_tags}
    if own_tags & {*other_tags, *catalog.folders, *Track, "all"}:
        raise UserError(f'"{name}" already selects other kernels. Pass another --name.')


def _replace_folder(target: Path, new: Path) -> None:
    old = new.with_suffix(".old")
    if target.exists():
        target.rename(old)
    new.rename(target)
    shutil.rmtree(old, ignore_errors=True)


def _commit_of(path: Path) -> str | None:
    """Return the commit of the repository that tracks this path. One that it merely lies in does not count."""
    if not shutil.which("git"):
        return None
    folder = path if path.is_dir() else path.parent
    name = "" if path.is_dir() else path.name
    # The second argument fails unless the path is tracked. rev-parse runs no hook or filter.
    result = subprocess.run(["git", "rev-parse", "HEAD", f"HEAD:./{name}"], cwd=folder, capture_output=True, text=True)
    return result.stdout.split()[0] if result.returncode == 0 else None

"""Writing a suite's adapted kernels into the workspace, all at once."""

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
from hpcbench.kernels.manifest import Origin
from hpcbench.kernels.selectors import Catalog
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped, write_files
from hpcbench.suites.registry import find_format

CHECKED_SUFFIX = "-ok"
SEEDED_SUFFIX, FIXED_SUFFIX = "-seeded", "-fixed"
OWN_SIZES = (SuiteFormat.AITER, SuiteFormat.GEAK, SuiteFormat.NPUEVAL)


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
        """Protocols are never pooled, so a suite that has two gets a tag for each."""
        parts = {
            self.suite + suffix: [each.kernel for each in self.kernels if each.protocol is protocol]
            for suffix, protocol in ((SEEDED_SUFFIX, None), (FIXED_SUFFIX, SuiteProtocol.FIXED))
        }
        return {self.suite: [each.kernel for each in self.kernels]} | (parts if all(parts.values()) else {})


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
    """If no task can be adapted, the workspace is left as it was."""
    adapt = find_format(suite_format).adapt
    target = SuitePaths(workspace.suites / adaptation.suite)
    taken = _check_name(workspace, adaptation.suite, target, replace)
    if not adaptation.path.exists():
        raise UserError(f"{shown(adaptation.path)} does not exist. Give the folder of your copy of the suite.")
    if adaptation.max_bytes and suite_format in OWN_SIZES:
        raise UserError(f"--max-mb: the tasks of {suite_format} have sizes that cannot be scaled. Leave it out.")
    draft = SuitePaths(workspace.suites / f".{uuid.uuid4().hex}.tmp")
    kernels: list[AdaptedTask] = []
    skipped: list[Skipped] = []
    operators: set[str] = set()
    try:
        for each in adapt(adaptation):
            result = each if isinstance(each, Skipped) else _write(draft, suite_format, adaptation, each, taken)
            if isinstance(result, Skipped):
                skipped.append(result)
            elif result:
                kernels.append(result)
            if isinstance(each, Draft) and (operator := each.manifest.get("operator")):
                operators.add(operator)
            progress(each.task)
        if absent := [operator for operator in adaptation.operators if operator not in operators]:
            raise unknown("sound task with the operator", absent[0], operators, "--operator")
        if not kernels and not skipped:
            raise UserError(f"{shown(adaptation.path)}: no task has that language and operator. Ask for fewer.")
        index = SuiteIndex(
            suite=adaptation.suite,
            format=suite_format,
            path=str(adaptation.path),
            commit=_commit(adaptation.path),
            kernels=tuple(kernels),
            skipped=tuple(skipped),
        )
        if kernels:
            for tag, tagged in index.tags.items():
                publish(draft.tag(tag), "".join(f"{kernel}\n" for kernel in tagged))
            publish(draft.root / ".gitignore", "*\n")  # it holds the suite's code, under the suite's licence
            publish(draft.index, index)
            _swap(draft.root, target.root)
        return index
    finally:
        shutil.rmtree(draft.root, ignore_errors=True)


def _check_name(workspace: Workspace, name: str, target: SuitePaths, replace: bool) -> dict[str, str]:
    """Gives the ids that other kernels have, and which those are."""
    catalog = Catalog(workspace)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,23}", name):
        raise UserError(f'--name: "{name}" cannot name a suite. Use a letter, then up to 23 letters, digits, _ and -.')
    if name.endswith(CHECKED_SUFFIX):
        raise UserError(f'--name: "{name}" cannot name a suite, since `suite check` writes such tags. Choose another.')
    if target.root.exists() and not (replace and target.index.is_file()):
        fix = "Pass --replace, or another --name" if target.index.is_file() else "Pass another --name"
        raise UserError(f"{shown(target.root)} exists. {fix}.")
    tags = {tag for tag, file in catalog.tags.items() if not file.is_relative_to(target.root)}
    own = {name + part + checked for part in ("", SEEDED_SUFFIX, FIXED_SUFFIX) for checked in ("", CHECKED_SUFFIX)}
    if own & {*tags, *catalog.folders, *Track, "all"}:
        raise UserError(f'"{name}" already selects other kernels. Pass another --name.')
    return {kernel: shown(at) for kernel, at in catalog.folders.items() if not at.is_relative_to(target.root)}


def _write(
    suite: SuitePaths, suite_format: str, adaptation: Adaptation, draft: Draft, taken: dict[str, str]
) -> AdaptedTask | Skipped | None:
    """None if the user asked for other languages or operators."""
    kernel = adaptation.kernel_of(draft.task)
    if kernel in taken:
        return Skipped(task=draft.task, reason=f"Its id would be {kernel}, and {taken[kernel]} has that id.")
    origin = Origin(
        suite=adaptation.suite, format=suite_format, task=draft.task, protocol=draft.protocol, eval_only=draft.eval_only
    )
    manifest = {**draft.manifest, "origin": origin.model_dump(mode="json", exclude_defaults=True)}
    text = yaml.safe_dump(manifest, sort_keys=False, default_flow_style=None, allow_unicode=True)
    folder = suite.kernel(draft.track, kernel)
    try:
        write_files(folder, {**draft.files, "manifest.yaml": text})
        loaded = load_kernel(folder).manifest
        if not loaded.args and suite_format not in OWN_SIZES:
            raise UserError("Its manifest has no `args`. Have the format's adapter give them.")
    except (UserError, ValueError) as error:
        shutil.rmtree(folder, ignore_errors=True)
        return Skipped(task=draft.task, reason=str(error).replace(f"{shown(folder)}/", "its adapted "))
    in_language = not adaptation.languages or not loaded.languages or set(loaded.languages) & set(adaptation.languages)
    if not in_language or (adaptation.operators and loaded.operator not in adaptation.operators):
        shutil.rmtree(folder)
        return None
    taken[kernel] = f'the task "{draft.task}"'
    return AdaptedTask(kernel=kernel, task=draft.task, note=draft.note, protocol=draft.protocol)


def _swap(new: Path, target: Path) -> None:
    old = new.with_suffix(".old")
    if target.exists():
        target.rename(old)
    new.rename(target)
    shutil.rmtree(old, ignore_errors=True)


def _commit(path: Path) -> str | None:
    """Of the repository that tracks it, and not of one that it only lies in. rev-parse runs no hook or filter."""
    if not shutil.which("git"):
        return None
    folder, name = (path, "") if path.is_dir() else (path.parent, path.name)
    result = subprocess.run(["git", "rev-parse", "HEAD", f"HEAD:./{name}"], cwd=folder, capture_output=True, text=True)
    return result.stdout.split()[0] if result.returncode == 0 else None

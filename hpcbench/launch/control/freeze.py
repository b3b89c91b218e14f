"""Copying what a run's jobs read into its folder, so that later edits cannot reach them."""

import re
import secrets
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hpcbench.core.errors import UserError, quoted
from hpcbench.core.extensions import Extension
from hpcbench.core.files import digest, publish_once, shown
from hpcbench.core.paths import PACKAGE, STAMP_FORMAT, RunPaths
from hpcbench.launch.plan.proposal import Proposal, code_folders


def new_folder(parent: Path, name: str) -> RunPaths:
    """`<name>-<stamp>` with a secret and a copy of hpcbench. Stamps are UTC, so they sort the same for everyone."""
    # Slurm and submitit read % and \ in a log's path, and a colon would split PYTHONPATH.
    if found := re.search(r"[%\\:\x00-\x1f\udc80-\udcff]", str(parent)):
        raise UserError(
            f"{shown(parent)}: jobs cannot use a path with {quoted(found[0])}. Set HPCBENCH_RUNS to another folder."
        )
    moment = datetime.now(UTC)
    while (run := RunPaths(parent / f"{name}-{moment.strftime(STAMP_FORMAT)}")).root.exists():
        moment += timedelta(seconds=1)
    run.root.mkdir(parents=True)
    shared_with_group = run.root.stat().st_mode & stat.S_IWGRP
    with _removed_on_failure(run.root):
        publish_once(run.secret, secrets.token_hex(32), mode=0o640 if shared_with_group else 0o600)
        for entry in code_folders():
            _copy(entry, run.code / entry.relative_to(PACKAGE.parent))
    return run


def freeze(run: RunPaths, proposal: Proposal) -> None:
    freeze_extensions(run, proposal.extensions)
    freeze_inputs(run, proposal.inputs)
    for sha256, source in proposal.sources.items():
        if not run.frozen(sha256).exists():
            publish_once(run.frozen(sha256), source)
    for planned in proposal.plan.kernels:
        _freeze(proposal.kernels[planned.kernel].folder, planned.folder(run), planned.sha256)


def freeze_inputs(run: RunPaths, inputs: Mapping[str, Path]) -> None:
    for sha256, path in inputs.items():
        _freeze(path, run.frozen(sha256), sha256)


def freeze_extensions(run: RunPaths, extensions: Iterable[Extension]) -> None:
    """Each goes beside the copy of hpcbench, with its entry point, so that jobs need not have it installed."""
    for extension in extensions:
        code, (metadata, points) = extension.code(), run.distribution(extension.frozen_as)
        _freeze(code, run.code / code.name, digest(code))
        publish_once(metadata, f"Name: {extension.frozen_as}\nVersion: 0\n")
        publish_once(points, extension.declaration)


def check_extensions(run: RunPaths, extensions: Iterable[Extension]) -> None:
    """A run has one copy of each, so a change cannot become a revision."""
    for extension in extensions:
        code, (_, points) = extension.code(), run.distribution(extension.frozen_as)
        edited = (copy := run.code / code.name).exists() and digest(copy) != digest(code)
        if edited or (points.exists() and points.read_text() != extension.declaration):
            raise UserError(
                f"the {extension} has changed since {run.name} was launched, which keeps its own copy in"
                f" {shown(copy)}. Undo the change to go on with it. Otherwise --new starts another run."
            )


def _freeze(source: Path, target: Path, sha256: str) -> None:
    if target.exists():
        return
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    with _removed_on_failure(draft):
        _copy(source, draft)
    if digest(draft) != sha256:
        raise UserError(f"{shown(source)} changed while it was being frozen. Submit again.")
    draft.rename(target)


@contextmanager
def _removed_on_failure(folder: Path) -> Iterator[None]:
    """Half a copy would only keep a full disk full."""
    try:
        yield
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _copy(source: Path, target: Path) -> None:
    """Times are kept, so Python's byte code stays valid and jobs need not compile it again."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=_left_out)
    else:
        shutil.copy2(source, target)


def _left_out(folder: str, names: list[str]) -> list[str]:
    """Hidden files and dead links, which have no part in a digest."""
    return [name for name in names if name.startswith(".") or not Path(folder, name).exists()]

"""Making a workspace from the shipped one."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.paths import WORKSPACE_ENTRIES, Workspace, default_workspace

PRIVATE = ("/runs/", "/cache/", "layers/site.env")  # a run holds its secret, and the cache holds weights


def copy_workspace(source: Path | None, target: Path) -> list[Path]:
    """Copy the configuration of `source`, or of the shipped workspace. Return the new files, relative to `target`."""
    root = Workspace.find(source).root if source else default_workspace()
    files = [file.relative_to(root) for file in _shareable_files(root)]
    taken = [file for file in files if (target / file).exists()]
    if taken:
        raise UserError(f"{shown(target / taken[0])} exists, and init overwrites nothing. Choose an empty folder.")
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / file, target / file)
        if file.suffix == ".sh":
            (target / file).chmod(0o755)
    gitignore = target / ".gitignore"
    if not gitignore.exists():
        gitignore.write_text("".join(f"{pattern}\n" for pattern in PRIVATE))
        files.append(Path(gitignore.name))
    return files


def _shareable_files(root: Path) -> Iterator[Path]:
    """Yield a workspace's configuration, without site.env, which is its owner's alone."""
    for entry in WORKSPACE_ENTRIES:
        for path in (root / entry, *(root / entry).rglob("*")):
            if path.is_file() and path.name != "site.env" and path.suffix != ".pyc":
                yield path

"""Making a workspace from the shipped one."""

import shutil
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.paths import WORKSPACE_ENTRIES, Workspace, default_workspace

PRIVATE = ("/runs/", "/cache/", "layers/site.env")  # a run holds its secret, and the cache holds weights


def copy_workspace(source: Path | None, target: Path) -> list[Path]:
    root = Workspace.find(source).root if source else default_workspace()
    found = (file for entry in WORKSPACE_ENTRIES for file in (root / entry, *(root / entry).rglob("*")))
    files = [f.relative_to(root) for f in found if f.is_file() and f.name != "site.env" and f.suffix != ".pyc"]
    if taken := [file for file in files if (target / file).exists()]:
        raise UserError(f"{shown(target / taken[0])} exists, and init overwrites nothing. Choose an empty folder.")
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / file, target / file)
        if file.suffix == ".sh":
            (target / file).chmod(0o755)
    if not (ignored := target / ".gitignore").exists():
        ignored.write_text("".join(f"{pattern}\n" for pattern in PRIVATE))
        files.append(Path(ignored.name))
    return files

"""The pinned Python environments of outside harnesses, which `prepare` installs and jobs only read."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_text, shown
from hpcbench.core.locking import locked
from hpcbench.core.paths import Workspace, default_workspace

NEWEST_PYTHON = 14


def find_requirements(workspace: Workspace, harness: str) -> Path | None:
    """None for a harness that is part of hpcbench."""
    files = (each.requirements(harness) for each in (workspace, Workspace(default_workspace(), workspace.home)))
    return next((file for file in files if file.exists()), None)


def is_installed(folder: Path) -> bool:
    return (folder / "requirements.txt").exists()


def install(folder: Path, requirements: Path) -> None:
    """An environment cannot be moved, so it is built in place, and its list of pins is published last."""
    text = read_text(requirements)
    with locked(folder.with_name(f".{folder.name}.lock")):
        if is_installed(folder):
            return
        print(f"Installing {shown(requirements)} into {shown(folder)}.", file=sys.stderr)
        venv = [_python_for(text, requirements), "-m", "venv", "--clear", str(folder)]
        pip = [str(folder / "bin" / "python"), "-I", "-m", "pip", "install", "--no-deps", "-r", str(requirements)]
        pip += ["--no-cache-dir", "--disable-pip-version-check"]  # both would write to the home
        for command in (venv, pip):
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
            if done.returncode:
                raise UserError(f"{shown(requirements)} could not be installed:\n{done.stdout.strip()[-1000:]}")
        publish(folder / "requirements.txt", text)


def _python_for(text: str, requirements: Path) -> str:
    """The oldest that meets the file's line `# python >= 3.N`. Its real path, since a sandbox shows no shims."""
    least = int(match[1]) if (match := re.search(r"^# python >= 3\.(\d+)", text, re.MULTILINE)) else 0
    others = (shutil.which(f"python3.{minor}") for minor in range(least, NEWEST_PYTHON + 1))
    for python in [sys.executable] if sys.version_info.minor >= least else filter(None, others):
        done = subprocess.run(
            [python, "-c", "import sys; print(sys.executable)"], capture_output=True, text=True, check=False
        )
        if done.returncode == 0:
            return str(Path(done.stdout.strip()).resolve())
    raise UserError(f"{shown(requirements)} needs Python 3.{least} or later. Put python3.{least} on PATH.")

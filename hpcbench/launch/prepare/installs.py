"""The pinned Python environments of outside harnesses, which `prepare` installs and jobs only read."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_text, shown
from hpcbench.core.locking import locked
from hpcbench.launch.plan.downloads import INSTALLED_PINS, is_installed

NEWEST_PYTHON = 14


def install(folder: Path, requirements: Path) -> None:
    """Build the environment in place, since it cannot be moved. Its pins are published last, as a sign of success."""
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
        publish(folder / INSTALLED_PINS, text)


def _python_for(text: str, requirements: Path) -> str:
    """Return this Python, or else the oldest one on PATH that meets the file's line `# python >= 3.N`.

    The path is the real one, since a sandbox shows no shims.
    """
    match = re.search(r"^# python >= 3\.(\d+)", text, re.MULTILINE)
    least = int(match[1]) if match else 0
    if sys.version_info.minor >= least:
        candidates = [sys.executable]
    else:
        on_path = (shutil.which(f"python3.{minor}") for minor in range(least, NEWEST_PYTHON + 1))
        candidates = [python for python in on_path if python]
    for python in candidates:
        done = subprocess.run(
            [python, "-c", "import sys; print(sys.executable)"], capture_output=True, text=True, check=False
        )
        if done.returncode == 0:
            return str(Path(done.stdout.strip()).resolve())
    raise UserError(f"{shown(requirements)} needs Python 3.{least} or later. Put python3.{least} on PATH.")

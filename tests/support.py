"""Helpers for tests that run real commands."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def hpcbench(*arguments, cwd=ROOT, env=None, code=0, timeout=240):
    """Runs the command, and checks its exit code and that it printed no traceback."""
    done = subprocess.run(
        [sys.executable, "-m", "hpcbench", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr or arguments[0] == "logs", done.stderr
    return done


def hpcbench_json(*arguments, **options):
    return json.loads(hpcbench(*arguments, "--json", **options).stdout)


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin"):
            pytest.skip(f"{program} is not installed")


def wait_for(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.1)
    return value


def borrowing_venv(folder):
    """A new environment that sees this one's dependencies, and not its hpcbench. Returns its site-packages."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    (site,) = folder.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return site

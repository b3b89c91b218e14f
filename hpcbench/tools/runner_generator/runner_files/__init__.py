"""The modules of runner.py. `hpcbench runner new` copies them into a task, so they import nothing of hpcbench."""

import json
from pathlib import Path
from typing import Any

FILES = Path(__file__).resolve().parent
TASK, ORIGINAL = FILES.parent, FILES / "original"

Case = dict[str, Any]  # an entry of "cases" in task.json


class RunnerError(Exception):
    """The runner prints it and exits with 1."""


def read_task() -> dict[str, Any]:
    task: dict[str, Any] = json.loads((FILES / "task.json").read_text(encoding="utf-8-sig"))
    return task

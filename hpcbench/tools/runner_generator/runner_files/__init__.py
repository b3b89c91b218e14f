"""The modules of runner.py. `hpcbench runner new` copies them into a task, so they import nothing of hpcbench.

calling.py runs a kernel that Python can call, and program.py a ./bench. Each has `check`, `launch` and `time_ms`, which
yield once for each case.
"""

import json
from pathlib import Path
from typing import Any

FILES = Path(__file__).resolve().parent
TASK = FILES.parent
ORIGINAL = FILES / "original"  # the frozen copy of the kernel

Case = dict[str, Any]  # an entry of "cases" in task.json


class RunnerError(Exception):
    """The runner prints it and exits with 1."""


def read_task() -> dict[str, Any]:
    task: dict[str, Any] = json.loads((FILES / "task.json").read_text(encoding="utf-8-sig"))
    return task

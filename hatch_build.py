"""Puts the checkout's workspace into the wheel as hpcbench/defaults, without anyone's site.env."""

import compileall
import re
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PATTERNS = ("submit.sh", "systems.yaml", "experiments/*", "envs/*", "layers/*", "tags/*", "statistics/*.py")


class DefaultWorkspace(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if version == "editable":
            # pip compiles only what it copies. Under PYTHONDONTWRITEBYTECODE, every command would compile anew.
            compileall.compile_dir(root / "hpcbench", rx=re.compile("/(benchmarks|packets|runner_files)/"), quiet=2)
            return
        for pattern in PATTERNS:
            for file in root.glob(pattern):
                if file.is_file() and file.name != "site.env":
                    build_data["force_include"][str(file)] = f"hpcbench/defaults/{file.relative_to(root)}"

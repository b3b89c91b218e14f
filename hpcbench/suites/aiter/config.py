"""A task's config.yaml. Keys that hpcbench has no use for are passed over."""

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from hpcbench.core.document import Document, read_yaml
from hpcbench.core.errors import UserError
from hpcbench.judge.backends.runner.spec import DEFAULT_TIMEOUT_S, Command, RunnerSpec, RunnerStep
from hpcbench.suites.common.interface import ForeignRecord

CONFIG = "config.yaml"
RUNNER = "scripts/task_runner.py"


def _one_or_many(value: Any) -> Any:
    if isinstance(value, str):
        return [value]
    return value or ()


def _prompt_or_its_text(value: Any) -> Any:
    return {"instructions": value} if isinstance(value, str) else value


Lines = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]
Seconds = Annotated[float, Field(gt=0, le=86400)]


class PromptConfig(ForeignRecord):
    instructions: str | None = None


class PlatformSupport(ForeignRecord):
    required_arch: str | None = None


class TaskConfig(ForeignRecord):
    task_type: str = ""
    source_file_path: Lines = ()
    compile_command: Lines = ()
    correctness_command: Lines = ()
    performance_command: Lines = ()
    timeout: Seconds | None = None
    compile_timeout: Seconds | None = None
    correctness_timeout: Seconds | None = None
    performance_timeout: Seconds | None = None
    prompt: Annotated[PromptConfig | None, BeforeValidator(_prompt_or_its_text)] = None
    platform_support: PlatformSupport | None = None
    supported_archs: Lines = ()

    @property
    def instructions(self) -> str:
        return (self.prompt and self.prompt.instructions) or ""

    @property
    def architectures(self) -> tuple[str, ...]:
        if self.platform_support and self.platform_support.required_arch:
            return (self.platform_support.required_arch,)
        return self.supported_archs


def read_config(folder: Path) -> tuple[TaskConfig, Document]:
    document = read_yaml(folder / CONFIG)
    return document.parse(TaskConfig), document


def spec_of(config: TaskConfig, document: Document, kernel: str, files: Mapping[str, bytes]) -> RunnerSpec:
    """Return how the judge runs a task. Its runner is the first of its Python files that the correctness step names."""
    commands = {}
    for step in RunnerStep:
        lines = getattr(config, f"{step}_command")
        if not lines:
            if RUNNER not in files:
                raise UserError(f"{document.where(f'{step}_command')}: missing, and there is no {RUNNER} either.")
            lines = [f"python3 {RUNNER} {step}"]
        timeout = getattr(config, f"{step}_timeout") or config.timeout or DEFAULT_TIMEOUT_S
        # In a list joined by &&, bash would pass over a failure. Each line has a shell of its own, as in the suite.
        commands[step] = Command(script="\n".join(f"({line}\n)" for line in lines), timeout=timeout)
    named = map(posixpath.normpath, re.findall(r"[\w./-]+\.py\b", commands[RunnerStep.CORRECTNESS].script))
    runner = next((name for name in named if name in files), None)
    return RunnerSpec(kernel=kernel, runner=runner, commands=commands, architectures=config.architectures or ("*",))

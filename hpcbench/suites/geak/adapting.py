"""Turning a GEAK task's folder into a kernel."""

import re
from collections.abc import Iterator
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.terms import Device, Language
from hpcbench.judge.backends.runner import geak
from hpcbench.judge.backends.runner.spec import Command, RunnerSpec, RunnerStep
from hpcbench.judge.build.languages import DIALECTS, language_of
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped, or_skipped
from hpcbench.suites.common.runner_tasks.drafting import draft_task, find_folders, read_files
from hpcbench.suites.geak import task as geak_task

# The mode that each of the judge's steps runs after Setup.
MODES = {
    RunnerStep.COMPILE: None,
    RunnerStep.CORRECTNESS: geak.Mode.CORRECTNESS,
    RunnerStep.PERFORMANCE: geak.Mode.FULL_BENCHMARK,
}
USES_GPU = re.compile(r"""torch\.cuda\b|\.cuda\(|["']cuda\b""")


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    folders = find_folders(adaptation.path, geak_task.COMMANDMENT, "test_kernel_harness.py")
    if not folders:
        raise UserError(
            f"{shown(adaptation.path)}: no folder in it has a {geak_task.COMMANDMENT}."
            " Write one with: hpcbench runner new"
        )
    return (or_skipped(name, _draft, name, folders[name]) for name in adaptation.choose(list(folders)))


def _draft(name: str, folder: Path) -> Draft:
    files = read_files(folder)
    task = geak_task.find_task(folder)
    commands = {step: Command(script=task.exports() + task.commandment.script(mode)) for step, mode in MODES.items()}
    spec = RunnerSpec(kernel=task.kernel.as_posix(), runner=task.runner.as_posix(), commands=commands)
    language = _language(folder / task.kernel)
    device = None  # the language's own
    if language is Language.PYTHON:
        texts = (read_text(folder / file) for file in (task.kernel, task.runner))
        if any(USES_GPU.search(text) for text in texts):
            device = Device.GPU
    return draft_task(name, folder, files, spec, language, device=device)


def _language(file: Path) -> Language:
    """Return a kernel's language. Its suffix does not settle that, since .cu and .cpp files may hold Opus or HIP."""
    language = language_of(file)
    text = read_text(file)
    if language not in (Language.CUDA, Language.CPP):
        return language
    if re.search(DIALECTS[Language.OPUS], text):
        return Language.OPUS
    return Language.HIP if geak_task.is_hip(file, text) else language

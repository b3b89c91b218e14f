"""AgentKernelArena's tasks: folders with a config.yaml."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.terms import Language
from hpcbench.suites.aiter.config import CONFIG, RUNNER, read_config, spec_of
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped, or_skipped
from hpcbench.suites.common.runner_tasks.drafting import draft_task, find_folders, read_files

# A runner in the repository holds only a stub between these marks. The suite's driver fills it in from TIMER.
GENERATED = re.compile(r"(?ms)^# >>> AKA-GENERATED[^\n]*\n(.*?)^# <<< AKA-GENERATED")
TIMER = "src/tools/perf/vllm_cuda_graph_block.py"
TIMER_START = "def _measure_cuda_event_fallback("


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    root = adaptation.path
    folders = find_folders(root / "tasks" if (root / "tasks").is_dir() else root, CONFIG)
    if not folders:
        raise UserError(f"{shown(root)}: it has neither tasks/kernel.jsonl nor a folder with a {CONFIG}.")
    return (or_skipped(name, _draft, name, folders[name]) for name in adaptation.choose(list(folders)))


def _draft(name: str, folder: Path) -> Draft:
    files = read_files(folder)
    config, document = read_config(folder)
    given, _, wanted = config.task_type.partition("2")
    if wanted not in list(Language):
        raise UserError(f'{document.where("task_type")}: "{config.task_type}" names no language, as hip2hip does.')
    if given != wanted:
        raise UserError(f"{document.where('task_type')}: there is no initial source in {wanted} to time against.")
    language = Language(wanted)

    where = document.where("source_file_path")
    if len(config.source_file_path) != 1:
        raise UserError(f"{where}: an answer is one file, and this names {len(config.source_file_path)}.")
    kernel = posixpath.normpath(config.source_file_path[0])
    if kernel not in files:
        raise UserError(f'{where}: "{kernel}" is not a file inside the task\'s folder.')

    spec = spec_of(config, document, kernel, files)
    if language is Language.HIP and not config.architectures:  # torch builds these, for ROCm only
        spec = spec.model_copy(update={"architectures": ("gfx*",)})
    if RUNNER in files and GENERATED.search(files[RUNNER].decode(errors="replace")):
        files[RUNNER] = _runner_with_timer(folder).encode()
    operator = folder.name.removeprefix(f"{language}_").removesuffix("_kernel")
    return draft_task(name, folder, files, spec, language, statement=config.instructions, operator=operator)


def _runner_with_timer(folder: Path) -> str:
    """Return the task's runner with its stub filled in, from the TIMER of the nearest folder above that has one."""
    runner = read_text(folder / RUNNER)
    stub = GENERATED.search(runner)
    timer = next((read_text(parent / TIMER) for parent in folder.parents if (parent / TIMER).is_file()), "")
    if not stub or TIMER_START not in timer:
        raise UserError(f"{shown(folder / RUNNER)}: its timer is in the suite's {TIMER}, which is missing.")
    filling = timer[timer.index(TIMER_START) :].rstrip() + "\n"
    return runner[: stub.start(1)] + filling + runner[stub.end(1) :]

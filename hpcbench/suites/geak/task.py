"""A GEAK task's folder: COMMANDMENT.md, and finding the kernel and the runner.

Nothing here runs a task's code. `hpcbench runner new` makes the kernel's own folder a task, by adding:

    COMMANDMENT.md              a line "Kernel: `FILE`", a line "Runner: `runner.py`", and the five sections
    run.sh                      the wrapper: sets the environment, then runs runner.py with its arguments
    runner.py                   the modes; Setup builds with `--build`, which fails on a compiler's error
    runner_files/               the cases, the runner's modules, and a frozen copy of the original kernel
    harness_shapes_source.txt   where the shapes came from

Its paths are relative, so a copy works anywhere. It builds in runner_build/, and keeps a build until a source changes.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.judge.backends.runner.geak import Mode
from hpcbench.suites.common.runner_tasks.drafting import RUNNER_BUILD

COMMANDMENT = "COMMANDMENT.md"
SHAPES_SOURCE = "harness_shapes_source.txt"
SUPPORT = "runner_files"
BUILD = RUNNER_BUILD
ITERATIONS_VARIABLE = "GEAK_BENCHMARK_ITERATIONS"
SETUP = "setup"
KERNEL_SUFFIXES = (".py", ".hip", ".cu", ".cpp")
DEVICE_CODE = re.compile(r"\b__global__\b|^\s*@(?:triton\.)?jit\b", re.MULTILINE)
HIP_CODE = re.compile(r'#\s*include\s*[<"](?:ATen/|c10/)?(?:hip|ck|ck_tile|opus)/|\bhip[A-Z]\w+\s*\(')
# GEAK's profiler takes the command as its first argument. Without it, the command runs unprofiled.
NO_PROFILER = 'kernel-profile() { eval "$1"; }'


@dataclass(frozen=True)
class Commandment:
    setup: str  # bash
    modes: Mapping[Mode, str]  # bash
    kernel: str | None = None
    runner: str | None = None

    def script(self, mode: Mode | None) -> str:
        """For `bash -c`, in the task's folder and `environment`: Setup, whose exports last, then the mode if any."""
        return "\n".join(("set -eo pipefail", NO_PROFILER, self.setup, self.modes[mode] if mode else ""))


@dataclass(frozen=True)
class GeakTask:
    kernel: Path  # relative to the task's folder
    runner: Path  # likewise
    commandment: Commandment

    def environment(self, folder: Path, iterations: int | None = None) -> dict[str, str]:
        """What GEAK sets for the commands, when the task's files are in `folder` and one GPU is visible."""
        places = {"GEAK_WORK_DIR": folder, "GEAK_REPO_ROOT": folder, "GEAK_HARNESS": folder / self.runner}
        counts = {ITERATIONS_VARIABLE: str(iterations)} if iterations else {}
        return {name: str(path) for name, path in places.items()} | {"GEAK_GPU_DEVICE": "0"} | counts

    def exports(self, iterations: int | None = None) -> str:
        """The same as lines of bash, for a copy whose place is known only when it runs."""
        here, lines = "$PWD", []
        for name, value in self.environment(Path(here), iterations).items():
            start = f'"{here}"' if value.startswith(here) else ""
            lines.append(f"export {name}={start}{shlex.quote(value.removeprefix(here))}\n")
        return "".join(lines)


def parse_commandment(text: str, where: str = COMMANDMENT) -> Commandment:
    """A section's commands are its bash blocks, or all its lines if it has no block, as in GEAK's earlier form."""
    wanted = (SETUP, *Mode)
    blocks: dict[str, list[str]] = {}
    bare: dict[str, list[str]] = {}
    section, fence, is_bash = "", "", False
    for number, line in enumerate(text.splitlines(), 1):
        if fence:
            if re.fullmatch(rf"{fence}+", line.strip()):
                fence = ""
            elif is_bash:
                blocks[section].append(line)
        elif opening := re.fullmatch(r"(`{3,}|~{3,})\s*(\w*)[^`]*", line.strip()):
            fence, is_bash = opening[1], opening[2].lower() in ("", "bash", "sh", "shell")
            blocks.setdefault(section, [])
        elif line.startswith(("## ", "##\t")):
            section = "-".join(re.findall(r"[a-z]+", line.lower()))
            if section in wanted and section in bare:
                raise UserError(f'{where}:{number}: a second "{line.strip()}". Keep one.')
            bare[section] = []
        else:
            bare.setdefault(section, []).append(line)
    if fence:
        raise UserError(f"{where}: a code block is never closed. End it with {fence}.")
    commands = {name: "\n".join(blocks.get(name, bare.get(name, []))).strip() for name in wanted}
    for name in wanted:
        if name not in bare or (name != SETUP and not re.search(r"^[ \t]*[^#\s]", commands[name], re.MULTILINE)):
            raise UserError(f'{where}: add a section "## {name.replace("-", " ").title()}" with a bash block.')
    named = dict(re.findall(r"^(Kernel|Runner): `(.+)`[ \t]*$", "\n".join(bare.get("", [])), re.MULTILINE))
    return Commandment(
        commands[SETUP], {mode: commands[mode] for mode in Mode}, named.get("Kernel"), named.get("Runner")
    )


def direct_commandment(runner: Path) -> Commandment:
    """For a task that has a runner and no COMMANDMENT.md."""
    setup = 'export PYTHONPATH="$GEAK_WORK_DIR${PYTHONPATH:+:$PYTHONPATH}"'
    return Commandment(setup, {mode: f"python3 {shlex.quote(f'./{runner}')} {mode.flag}" for mode in Mode})


def find_task(folder: Path, runner: str | None = None, kernel: str | None = None) -> GeakTask:
    """Each file is the one given, else the one that COMMANDMENT.md names, else the only one that fits."""
    file = folder / COMMANDMENT
    written = parse_commandment(read_text(_inside(folder, COMMANDMENT)), shown(file)) if file.exists() else None
    if written:
        runner, kernel = runner or written.runner, kernel or written.kernel
    sources = {} if runner and kernel else _sources(folder)
    if not runner:
        flagged = [name for name, text in sources.items() if name.endswith(".py") and Mode.FULL_BENCHMARK.flag in text]
        runner = _only(folder, "Runner", [name for name in flagged if name != "kernel.py"] or flagged)
    if not kernel:
        others = {name: text for name, text in sources.items() if name != runner}
        plain = [name for name in others if name.rpartition(".")[0] == "kernel"]
        kernel = _only(folder, "Kernel", plain or [name for name, text in others.items() if DEVICE_CODE.search(text)])
    kernel_path, runner_path = (_inside(folder, name).relative_to(folder.resolve()) for name in (kernel, runner))
    if kernel_path == runner_path:
        raise UserError(
            f"{shown(folder / kernel)} is its own runner, so an answer would check itself. Split it in two."
        )
    return GeakTask(kernel_path, runner_path, written or direct_commandment(runner_path))


def is_hip(kernel: Path, code: str) -> bool:
    """HIP is written in .cu and .cpp files too."""
    return kernel.suffix == ".hip" or bool(HIP_CODE.search(code)) or (kernel.suffix == ".cpp" and "__global__" in code)


def _sources(folder: Path) -> dict[str, str]:
    """Those at most two folders down."""
    names = (path.relative_to(folder) for depth in range(3) for path in sorted(folder.glob("*/" * depth + "*")))
    return {
        str(name): read_text(_inside(folder, str(name)))
        for name in names
        if name.suffix in KERNEL_SUFFIXES
        and (folder / name).is_file()
        and not any(part in (SUPPORT, BUILD, "build") or part.startswith(".") for part in name.parts)
    }


def _only(folder: Path, what: str, names: list[str]) -> str:
    if len(names) != 1:
        found = f"{len(names)} files could be the {what.lower()} ({', '.join(names[:5])})"
        problem = found if names else f"no {what.lower()} found"
        raise UserError(f"{shown(folder)}: {problem}. Name it at the top of {COMMANDMENT}, in a line {what}: `FILE`")
    return names[0]


def _inside(folder: Path, name: str) -> Path:
    path = (folder / name).resolve() if "\0" not in name else folder
    if not path.is_relative_to(folder.resolve()) or not path.is_file():
        raise UserError(f"{shown(folder)}: {name!r} is not a file inside this folder. Correct the name, or copy it in.")
    return path

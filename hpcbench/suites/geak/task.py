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
SECTIONS = (SETUP, *Mode)  # of COMMANDMENT.md
KERNEL_SUFFIXES = (".py", ".hip", ".cu", ".cpp")
DEVICE_CODE = re.compile(r"\b__global__\b|^\s*@(?:triton\.)?jit\b", re.MULTILINE)
HIP_CODE = re.compile(r'#\s*include\s*[<"](?:ATen/|c10/)?(?:hip|ck|ck_tile|opus)/|\bhip[A-Z]\w+\s*\(')
# GEAK's profiler takes the command as its first argument. Without it, the command runs unprofiled.
NO_PROFILER = 'kernel-profile() { eval "$1"; }'
FENCE_OPENING = re.compile(r"(?P<fence>`{3,}|~{3,})\s*(?P<language>\w*)[^`]*")
COMMAND = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)  # a line that is neither blank nor a comment
NAMED_FILE = re.compile(r"^(Kernel|Runner): `(.+)`[ \t]*$", re.MULTILINE)


@dataclass(frozen=True)
class Commandment:
    """What COMMANDMENT.md says."""

    setup: str  # bash
    modes: Mapping[Mode, str]  # bash
    kernel: str | None = None
    runner: str | None = None

    def script(self, mode: Mode | None) -> str:
        """Return bash that runs Setup and then the mode, if any, in one shell, so that Setup's exports last.

        It must start in the task's folder, after GeakTask.exports().
        """
        return "\n".join(("set -eo pipefail", NO_PROFILER, self.setup, self.modes[mode] if mode else ""))


@dataclass(frozen=True)
class GeakTask:
    kernel: Path  # relative to the task's folder
    runner: Path  # likewise
    commandment: Commandment

    def environment(self, folder: Path, iterations: int | None = None) -> dict[str, str]:
        """Return the variables that GEAK sets, when the task's files are in `folder` and one GPU is visible."""
        variables = {
            "GEAK_WORK_DIR": str(folder),
            "GEAK_REPO_ROOT": str(folder),
            "GEAK_HARNESS": str(folder / self.runner),
            "GEAK_GPU_DEVICE": "0",
        }
        if iterations:
            variables[ITERATIONS_VARIABLE] = str(iterations)
        return variables

    def exports(self, iterations: int | None = None) -> str:
        """Return that environment as lines of bash, for a copy whose place is known only when it runs."""
        here = "$PWD"
        lines = []
        for name, value in self.environment(Path(here), iterations).items():
            expanded = f'"{here}"' if value.startswith(here) else ""
            lines.append(f"export {name}={expanded}{shlex.quote(value.removeprefix(here))}\n")
        return "".join(lines)


def parse_commandment(text: str, where: str = COMMANDMENT) -> Commandment:
    """Read COMMANDMENT.md.

    A section's commands are its bash blocks, or all its lines if it has no block, as in GEAK's earlier form.
    """
    prose, blocks = _split_sections(text, where)
    commands = {}
    for section in SECTIONS:
        lines = blocks.get(section, prose.get(section, []))
        commands[section] = "\n".join(lines).strip()
        if section not in prose or (section != SETUP and not COMMAND.search(commands[section])):
            raise UserError(f'{where}: add a section "## {section.replace("-", " ").title()}" with a bash block.')
    named = dict(NAMED_FILE.findall("\n".join(prose.get("", []))))
    return Commandment(
        setup=commands[SETUP],
        modes={mode: commands[mode] for mode in Mode},
        kernel=named.get("Kernel"),
        runner=named.get("Runner"),
    )


def _split_sections(text: str, where: str) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Return the lines outside code blocks, and the lines of bash blocks, both by section. The top is section ""."""
    prose: dict[str, list[str]] = {}
    blocks: dict[str, list[str]] = {}
    section = ""
    fence = ""  # that of the open block
    is_bash = False
    for number, line in enumerate(text.splitlines(), 1):
        if fence:
            if re.fullmatch(rf"{fence}+", line.strip()):
                fence = ""
            elif is_bash:
                blocks[section].append(line)
        elif opening := FENCE_OPENING.fullmatch(line.strip()):
            fence = opening["fence"]
            is_bash = opening["language"].lower() in ("", "bash", "sh", "shell")
            blocks.setdefault(section, [])
        elif line.startswith(("## ", "##\t")):
            section = "-".join(re.findall(r"[a-z]+", line.lower()))
            if section in SECTIONS and section in prose:
                raise UserError(f'{where}:{number}: a second "{line.strip()}". Keep one.')
            prose[section] = []
        else:
            prose.setdefault(section, []).append(line)
    if fence:
        raise UserError(f"{where}: a code block is never closed. End it with {fence}.")
    return prose, blocks


def direct_commandment(runner: Path) -> Commandment:
    """Return the commands for a task that has a runner and no COMMANDMENT.md."""
    setup = 'export PYTHONPATH="$GEAK_WORK_DIR${PYTHONPATH:+:$PYTHONPATH}"'
    program = shlex.quote(f"./{runner}")
    return Commandment(setup, {mode: f"python3 {program} {mode.flag}" for mode in Mode})


def find_task(folder: Path, runner: str | None = None, kernel: str | None = None) -> GeakTask:
    """Read a task. Each file is the one given, else the one that COMMANDMENT.md names, else the only one that fits."""
    commandment = None
    if (folder / COMMANDMENT).exists():
        commandment = parse_commandment(read_text(_file_within(folder, COMMANDMENT)), shown(folder / COMMANDMENT))
        runner = runner or commandment.runner
        kernel = kernel or commandment.kernel
    if not (runner and kernel):
        sources = _sources(folder)
        runner = runner or _guess_runner(folder, sources)
        kernel = kernel or _guess_kernel(folder, {name: text for name, text in sources.items() if name != runner})
    kernel_path = _file_within(folder, kernel).relative_to(folder.resolve())
    runner_path = _file_within(folder, runner).relative_to(folder.resolve())
    if kernel_path == runner_path:
        raise UserError(
            f"{shown(folder / kernel)} is its own runner, so an answer would check itself. Split it in two."
        )
    return GeakTask(kernel_path, runner_path, commandment or direct_commandment(runner_path))


def is_hip(kernel: Path, code: str) -> bool:
    """Say whether a kernel is HIP, which is written in .cu and .cpp files too."""
    return kernel.suffix == ".hip" or bool(HIP_CODE.search(code)) or (kernel.suffix == ".cpp" and "__global__" in code)


def _sources(folder: Path) -> dict[str, str]:
    """Return the text of each file that could be the kernel or the runner, at most two folders down."""
    sources = {}
    for pattern in ("*", "*/*", "*/*/*"):
        for path in sorted(folder.glob(pattern)):
            name = path.relative_to(folder)
            is_left_out = any(part in (SUPPORT, BUILD, "build") or part.startswith(".") for part in name.parts)
            if name.suffix in KERNEL_SUFFIXES and path.is_file() and not is_left_out:
                sources[str(name)] = read_text(_file_within(folder, str(name)))
    return sources


def _guess_runner(folder: Path, sources: Mapping[str, str]) -> str:
    with_modes = [name for name, text in sources.items() if name.endswith(".py") and Mode.FULL_BENCHMARK.flag in text]
    other_than_kernel = [name for name in with_modes if name != "kernel.py"]
    return _only(folder, "Runner", other_than_kernel or with_modes)


def _guess_kernel(folder: Path, sources: Mapping[str, str]) -> str:
    named_kernel = [name for name in sources if name.rpartition(".")[0] == "kernel"]
    return _only(folder, "Kernel", named_kernel or [name for name, text in sources.items() if DEVICE_CODE.search(text)])


def _only(folder: Path, what: str, names: list[str]) -> str:
    if len(names) == 1:
        return names[0]
    if names:
        problem = f"{len(names)} files could be the {what.lower()} ({', '.join(names[:5])})"
    else:
        problem = f"no {what.lower()} found"
    raise UserError(f"{shown(folder)}: {problem}. Name it at the top of {COMMANDMENT}, in a line {what}: `FILE`")


def _file_within(folder: Path, name: str) -> Path:
    if "\0" not in name:  # which no path can hold
        path = (folder / name).resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return path
    raise UserError(f"{shown(folder)}: {name!r} is not a file inside this folder. Correct the name, or copy it in.")

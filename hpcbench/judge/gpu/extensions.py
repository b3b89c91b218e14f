"""What a worker needs for torch's `load_inline` to build a CUDA extension, as most of KernelBench's answers do."""

import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from hpcbench.core.files import publish
from hpcbench.core.terms import Language
from hpcbench.judge.gpu.cards import NVIDIA, Card
from hpcbench.judge.gpu.compilers import gpu_compiler
from hpcbench.judge.gpu.inside.prebuilt import BUILT
from hpcbench.judge.machine import find_program
from hpcbench.judge.toolkit import installation
from hpcbench.judge.verdict import Fault

MODULE = "cpp_extension"
FAILED = re.compile("ninja: build stopped|Error building extension")
PACKAGES = ("setuptools",)
BUILD_S = 240  # for each extension, besides the limit for loading: torch's headers alone take nvcc about a minute
LIGHT_HEADER = "#pragma once\n#include <torch/types.h>\n#include <iostream>\n"  # see inside/prebuilt.py


def stand_in_for_ninja(tools: Path) -> Path:
    """The folder to put first on PATH. `tools` is one that every worker can read."""
    script = tools / "extensions" / "ninja"
    if not script.exists():
        publish(script.parent / "light/torch/extension.h", LIGHT_HEADER)
        publish(script, Path(__file__).with_name("ninja.sh").read_text(), 0o755)
    return script.parent


def extension_tools(card: Card, tools: Path) -> tuple[list[Path], dict[str, str]]:
    """What it must read, and its variables, of which PATH goes before its own."""
    if card.vendor != NVIDIA:
        raise Fault("An answer that builds a torch extension needs an NVIDIA GPU.")
    if (ninja := find_program("ninja")) is None:
        raise Fault("An answer that builds a torch extension needs ninja on the judge's PATH. Install it.")
    nvcc = gpu_compiler(Language.CUDA, card)
    root = nvcc.parent.parent
    variables = {
        "PATH": f"{stand_in_for_ninja(tools)}:{nvcc.parent}",
        "HPCBENCH_NINJA": str(ninja),
        "CUDA_HOME": str(root),
        "TORCH_CUDA_ARCH_LIST": "{}.{}".format(*capability(card)),
    }
    return [ninja, *installation(nvcc), *filter(Path.exists, (root / "nvvm", root / "targets"))], variables


def capability(card: Card) -> tuple[int, int]:
    """Return an NVIDIA card's compute capability, such as (9, 0)."""
    return divmod(int(card.architecture.removeprefix("sm_")), 10)


@cache
def compiler_versions(card: Card) -> tuple[str, ...]:
    """Return what nvcc and the host's compiler say of themselves."""
    programs = filter(None, (gpu_compiler(Language.CUDA, card), find_program("g++")))
    return tuple(subprocess.run([each, "--version"], capture_output=True, text=True).stdout for each in programs)


def place_build(prebuilt: Path, worker_folder: Path) -> None:
    """Copies a source's finished extensions into a new worker's folder, where loading the source will find them."""
    shutil.copytree(prebuilt, worker_folder / BUILT, dirs_exist_ok=True)

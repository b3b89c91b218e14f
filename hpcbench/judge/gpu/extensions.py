"""What a worker needs for torch's `load_inline` to build a CUDA extension, as most of KernelBench's answers do."""

import re
import shutil
from pathlib import Path

from hpcbench.core.files import publish
from hpcbench.core.terms import Language
from hpcbench.judge.gpu.cards import NVIDIA, Card
from hpcbench.judge.gpu.compilers import gpu_compiler
from hpcbench.judge.machine import find_program
from hpcbench.judge.toolkit import installation
from hpcbench.judge.verdict import Fault

MODULE = "cpp_extension"
FAILED = re.compile("ninja: build stopped|Error building extension")
PACKAGES = ("setuptools",)
BUILT = ".extensions"  # in a worker's folder
BUILD_S = 240  # besides the limit for loading: torch's headers alone take nvcc about a minute


def stand_in_for_ninja(tools: Path) -> Path:
    """The folder to put first on PATH. `tools` is one that every worker can read."""
    script = tools / "extensions" / "ninja"
    if not script.exists():
        publish(script, Path(__file__).with_name("ninja.sh").read_text(), 0o755)
    return script.parent


def extension_tools(card: Card, tools: Path) -> tuple[list[Path], dict[str, str]]:
    """What it must read, and its variables, of which PATH goes before its own."""
    if card.vendor != NVIDIA:
        raise Fault("An answer that builds a torch extension needs an NVIDIA GPU.")
    if (ninja := find_program("ninja")) is None:
        raise Fault("An answer that builds a torch extension needs ninja on the judge's PATH. Install it.")
    nvcc, number = gpu_compiler(Language.CUDA, card), card.architecture.removeprefix("sm_")
    root = nvcc.parent.parent
    variables = {
        "PATH": f"{stand_in_for_ninja(tools)}:{nvcc.parent}",
        "HPCBENCH_NINJA": str(ninja),
        "CUDA_HOME": str(root),
        "TORCH_CUDA_ARCH_LIST": f"{number[:-1]}.{number[-1]}",
    }
    return [ninja, *installation(nvcc), *filter(Path.exists, (root / "nvvm", root / "targets"))], variables


def place_build(prebuilt: Path, worker_folder: Path) -> None:
    """Copies a source's finished extensions into a new worker's folder, where loading the source will find them."""
    shutil.copytree(prebuilt, worker_folder / BUILT, dirs_exist_ok=True)

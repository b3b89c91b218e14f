"""Finding the host's compiler for scalar AIE code, and llvm-aie."""

import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hpcbench.core.errors import UserError, unknown
from hpcbench.judge.host.machine import find_program

OLDEST_CLANG = 17  # the first with arithmetic on __bf16, which is llvm-aie's bfloat16
CLANGS = (*(f"clang++-{version}" for version in range(30, OLDEST_CLANG - 1, -1)), "clang++")
TARGETS = {"npu1": "aie2", "npu2": "aie2p"}


@dataclass(frozen=True)
class LlvmAie:
    """An installed llvm-aie, the compiler for AMD's NPUs."""

    compiler: Path
    include: Path
    target: str


def find_recent_clang() -> Path | None:
    """Return the newest clang++ on PATH, if it is recent enough."""
    for name in CLANGS:
        clang = find_program(name)
        if clang and _is_recent(clang):
            return clang
    return None


@cache
def _is_recent(clang: Path) -> bool:
    version = subprocess.run([clang, "-dumpversion"], capture_output=True, text=True).stdout.partition(".")[0]
    return version.isdigit() and int(version) >= OLDEST_CLANG


def find_llvm_aie() -> LlvmAie | None:
    """Return the llvm-aie that NPUEval's own environment variables name, or None if they are not set."""
    home = os.environ.get("PEANO_INSTALL_DIR")
    if not home:
        return None
    compiler = Path(home, "bin", "clang++").absolute()
    include = Path(os.environ.get("MLIR_AIE_INSTALL_DIR", home), "include").absolute()
    if not compiler.is_file():
        raise UserError(f"PEANO_INSTALL_DIR: {compiler} does not exist. Name llvm-aie's folder, or unset it.")
    if not (include / "aie_api" / "aie.hpp").is_file():
        raise UserError(f"MLIR_AIE_INSTALL_DIR: {include} has no aie_api/aie.hpp. Name mlir-aie's folder.")
    npu = os.environ.get("NPU", "npu1")
    if npu not in TARGETS:
        raise unknown("NPU", npu, TARGETS, "NPU")
    return LlvmAie(compiler, include, TARGETS[npu])

"""Lets torch.compile work in a worker, which may start no process: the judge runs the compiler for it.

It lies in the worker's folder, and cannot import hpcbench. backends/shared/torch_compile.py is the other end.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
REQUEST = "compile-request.json"
REPLY = "compile-reply.json"
COMPILER = "g++"  # it stands for the setup's
SETTINGS = {
    "CXX": COMPILER,
    "TORCHINDUCTOR_CACHE_DIR": str(FOLDER / "inductor"),
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0",  # they are larger than a worker's folder may be
    "TORCHINDUCTOR_VEC_ISA_OK": "1",  # it trusts the CPU's flags, and starts no Python to try them
}
MOST_SHAPES = 64


def run(command: Sequence[str], *, check: bool = False, **options: Any) -> "subprocess.CompletedProcess[Any]":
    """Stand in for subprocess.run: leave the command for the judge, and stop until it has replied."""
    if _tries_a_library(command):
        return subprocess.CompletedProcess(command, 0, b"", b"")
    if command[0] != COMPILER:
        raise FileNotFoundError(f"{command[0]}: a submission may start no process")
    (FOLDER / REQUEST).write_text(json.dumps([str(word) for word in command[1:]]))
    while not (FOLDER / REPLY).exists():
        os.kill(os.getpid(), signal.SIGSTOP)
    code, printed = json.loads((FOLDER / REPLY).read_text())
    (FOLDER / REPLY).unlink()
    output = printed if options.get("text") or options.get("encoding") else printed.encode()
    done = subprocess.CompletedProcess(command, code, output, output)
    if check:
        done.check_returncode()
    return done


def _tries_a_library(command: Sequence[str]) -> bool:
    """Whether torch starts Python only to load a library that it has just built.

    It does so for AVX-512's extensions and AMX, whatever VEC_ISA_OK says. By then the CPU and the compiler have them.
    """
    return command[0] == sys.executable and "cdll.LoadLibrary" in command[-1]


def install() -> None:
    """Send this process's compiler calls to the judge, and set torch.compile up for a worker."""
    os.environ.update(SETTINGS)
    subprocess.run = run  # type: ignore[assignment]
    subprocess.check_call = partial(run, check=True)  # type: ignore[assignment]
    import torch._dynamo

    # A user has one shape. Without these, the edge cases would leave slower code for any shape, or none at all.
    torch._dynamo.config.automatic_dynamic_shapes = False
    torch._dynamo.config.cache_size_limit = MOST_SHAPES

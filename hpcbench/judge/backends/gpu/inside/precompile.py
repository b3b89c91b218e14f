"""Compiling a source's kernels ahead of its calls: its host code runs on tensors with no data, and launches nothing.

Before a grade this fills Triton's cache, on several cores at once. With no GPU it is the only compilation there is.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpcbench.judge.backends.gpu.inside import flydsl as fly
from hpcbench.judge.backends.gpu.inside.calls import Described, EntryPoint
from hpcbench.judge.backends.gpu.inside.pretend import pretend_torch, pretend_triton

REPORT = "kernels.json"  # for each kernel, its code object in hex and the bytes of LDS that its launch asks for


def rehearse(file: str, name: str, architecture: str, calls: list[Described], *, report: bool) -> None:
    """Without `report`, failures are left for the real calls to meet."""
    pretend_torch("meta")
    if fly.is_flydsl():
        binaries = fly.compile_instead_of_launching()
        _run(EntryPoint(file, name), calls)
        Path(REPORT).write_text(json.dumps([(each.hex(), 0) for each in binaries]))
        return
    pretend_triton(architecture, "meta", try_configs=True)
    compiled = _compile_instead_of_launching()
    if report:
        _run(EntryPoint(file, name), calls)
        Path(REPORT).write_text(json.dumps([(each.asm["hsaco"].hex(), each.metadata.shared) for each in compiled]))
        return
    function, shares = EntryPoint(file, name), min(len(calls), len(os.sched_getaffinity(0)))
    for share in range(shares):
        if os.fork() == 0:
            with suppress(BaseException):
                _run(function, calls[share::shares])
            with suppress(BaseException):
                _build_launchers(compiled)
            os._exit(0)
    for _ in range(shares):
        os.wait()


def _run(function: EntryPoint, calls: list[Described]) -> None:
    import torch

    for call in calls:
        function.call(*function.arguments(call, 0, lambda _, size: torch.empty(size, dtype=torch.uint8, device="meta")))


def _compile_instead_of_launching() -> dict[Any, None]:
    import triton

    compiled: dict[Any, None] = {}
    run = triton.JITFunction.run

    def compile_only(*arguments: Any, **options: Any) -> Any:
        kernel = run(*arguments, **options | {"warmup": True})
        compiled[kernel] = None
        return kernel

    triton.JITFunction.run = compile_only
    return compiled


def _build_launchers(compiled: dict[Any, None]) -> None:
    """Before Triton 3.7 each signature has its own, in C."""
    for kernel in compiled:
        if kernel.metadata.target.backend == "cuda":
            sys.modules["triton.backends.nvidia.driver"].CudaLauncher(kernel.src, kernel.metadata)

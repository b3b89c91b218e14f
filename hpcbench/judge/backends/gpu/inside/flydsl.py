"""FlyDSL in a worker: compiling with no GPU, and seeing that a source launches. It has no public hook for either."""

import importlib
import os
import re
import traceback
from typing import Any

ARCHITECTURE = "FLYDSL_GPU_ARCH"  # build/gpu_sandbox/flydsl.py sets it for FlyDSL's workers, and no others
CODE_OBJECT = re.compile(rb'"(\\7FELF[^"]*)"')  # as MLIR prints bytes
COMPILING = re.compile(r"/flydsl/compiler/(ast_rewriter\.py:|jit_function\.py:(_trace|prepare|compile)$)")


def is_flydsl() -> bool:
    return ARCHITECTURE in os.environ


def compile_instead_of_launching() -> list[bytes]:
    """Make FlyDSL's launches only compile. Return a list that gains each launcher's code object."""
    os.environ |= {"COMPILE_ONLY": "1", "FLYDSL_RUNTIME_ENABLE_CACHE": "0"}
    torch, compiler, expr = map(importlib.import_module, ("torch", "flydsl.compiler", "flydsl.expr"))
    binaries: list[bytes] = []
    jit = compiler.jit_function
    artifact = jit.CompiledArtifact
    run = jit.JitFunction._compile_or_execute

    def record(module: Any, *arguments: Any, **options: Any) -> Any:
        binaries.extend(map(_unescaped, CODE_OBJECT.findall(str(module).encode())))
        return artifact(module, *arguments, **options)

    def compile_only(*arguments: Any, **options: Any) -> Any:
        result = run(*arguments, **options)
        return (lambda *values: None) if options.get("return_compiled") else result

    jit.CompiledArtifact = record
    jit.JitFunction._compile_or_execute = compile_only
    stream = expr.Stream(None)
    stream.cuda_stream = 0
    vars(torch.cuda)["current_stream"] = vars(torch.cuda)["default_stream"] = lambda device=None: stream
    vars(compiler)["from_dlpack"] = compiler.from_torch_tensor  # a tensor with no data has no DLPack form
    return binaries


def launcher() -> Any:
    """Return the class whose `__call__` every launch goes through."""
    return importlib.import_module("flydsl.compiler.jit_executor").CallState


def was_compiling(error: BaseException) -> bool:
    """Say whether the error arose while FlyDSL compiled a kernel.

    FlyDSL runs a kernel's Python to compile it, so a mistake there raises Python's own errors.
    """
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(COMPILING.search(f"{code.co_filename}:{code.co_name}") for code in codes)


def _unescaped(text: bytes) -> bytes:
    """Undo MLIR's escapes: a backslash before another, or before two hex digits."""

    def byte_of(match: re.Match[bytes]) -> bytes:
        return b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)])

    return re.sub(rb"\\(\\|..)", byte_of, text)

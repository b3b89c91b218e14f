"""Making one function of a kernel, whichever way it was built. It takes a case and that case's arguments."""

import ctypes
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from . import Case, RunnerError
from .building import LIBRARY

Bound = Callable[[], Any]
Kernel = Callable[[Case, dict[str, Any]], Bound]  # binding is apart from calling, so that it is not timed


def load_module(name: str, path: Path) -> ModuleType:
    """Load a module by its path, so that an installed package of the same name can never stand in for it."""
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


def load_kernel(task: dict[str, Any], folder: Path) -> Kernel:
    if task["build"] == "bare":
        return _launcher(ctypes.CDLL(str(folder / LIBRARY)))
    if task["kernel"].endswith(".py"):
        function = getattr(load_module("runner_kernel", folder / task["kernel"]), task["function"])
        return lambda case, values: _bind(function[tuple(case["grid"])] if case["grid"] else function, [], values)
    if task["namespace"]:
        torch.ops.load_library(str(folder / LIBRARY))
        function = getattr(getattr(torch.ops, task["namespace"]), task["function"])
    else:
        function = getattr(load_module(task["module"], folder / LIBRARY), task["function"])
    return lambda _, values: _bind(
        function, [value.data_ptr() if name in task["addresses"] else value for name, value in values.items()], {}
    )


def _bind(function: Callable[..., Any], ordered: list[Any], named: dict[str, Any]) -> Bound:
    def call() -> Any:
        result = function(*ordered, **named)
        return None if hasattr(result, "asm") else result  # a Triton launch returns its compiled kernel

    return call


def _launcher(library: ctypes.CDLL) -> Kernel:
    """Call a bare kernel through launch.cu, which takes each argument in 8 bytes: an address, an int or a double."""
    library.runner_launch.restype = ctypes.c_char_p

    def bind(case: Case, values: dict[str, Any]) -> Bound:
        cells = (ctypes.c_int64 * len(values))()
        for index, value in enumerate(values.values()):
            if isinstance(value, float):
                ctypes.c_double.from_buffer(cells, 8 * index).value = value
            else:
                cells[index] = value.data_ptr() if isinstance(value, torch.Tensor) else value
        geometry = (ctypes.c_int64 * 7)(*case["grid"], *case["block"], case["shared"])

        def call() -> None:
            if error := library.runner_launch(cells, geometry):
                raise RunnerError(f"The launch failed: {error.decode()}.")

        return call

    return bind

"""Loading a source, and turning the judge's description of a call into its arguments.

An array is described as {shape, dtype, offset, bytes}, a scalar as {dtype, value}, and a size symbol as {size}.
An output that the source returns, and does not write to a given place, has no offset.
"""

import ctypes
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Described = list[dict[str, Any]]
C_NAMES = {"float64": "double", "float32": "float"}


class MissingFunctionError(Exception):
    pass


class EntryPoint:
    """A source's entry point: native if its file is a shared library."""

    def __init__(self, file: str, name: str) -> None:
        self.native = file.endswith(".so")
        self.module: Any = ctypes.CDLL(file) if self.native else _import(Path(file))
        if not callable(function := getattr(self.module, name, None)):
            raise MissingFunctionError
        self.call: Callable[..., object] = function

    def arguments(self, described: Described, base: int, tensor: Callable[[int, int], Any]) -> list[Any]:
        """`tensor` gives the bytes at an address as a torch tensor."""
        if self.native:
            return [_native(each, base) for each in described]
        return [_python(each, base, tensor) for each in described if "size" not in each]

    def check_launches(self) -> None:
        """A library has its own copy of CUDA's runtime, which alone knows that a launch or an allocation failed."""
        if self.native and (last_error := getattr(self.module, "hpcbench_last_error", None)):
            last_error.restype = ctypes.c_char_p
            if text := last_error():
                raise RuntimeError(f"a call to the GPU's runtime failed: {text.decode(errors='replace')}")


def _import(file: Path) -> Any:
    spec = importlib.util.spec_from_file_location(file.stem, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[file.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _native(arg: dict[str, Any], base: int) -> Any:
    if "size" in arg:
        return ctypes.c_int64(arg["size"])
    if "value" in arg:
        return getattr(ctypes, f"c_{C_NAMES.get(arg['dtype'], arg['dtype'])}")(arg["value"])
    return ctypes.c_void_p(base + arg["offset"])


def _python(arg: dict[str, Any], base: int, tensor: Callable[[int, int], Any]) -> Any:
    import torch

    if "value" in arg:
        return arg["value"]
    dtype = getattr(torch, arg["dtype"])
    if "offset" not in arg:  # the adapter reads its shape, dtype and device, and never its elements
        return tensor(base, 8).view(dtype)[0].expand(arg["shape"])
    raw = tensor(base + arg["offset"], max(arg["bytes"], 8))  # no storage can be empty
    return raw.new_empty(0, dtype=dtype).set_(raw.untyped_storage(), 0, arg["shape"])

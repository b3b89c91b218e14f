"""Loading a source, and turning the judge's description of a call into its arguments."""

import ctypes
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NotRequired, TypedDict, final

C_NAMES = {"float64": "double", "float32": "float"}
LEAST_BYTES = 8  # of a tensor's storage: one element of any dtype


@final
class DescribedArray(TypedDict):
    """An array argument. An output that the source returns has no place in the buffer, and lacks the last two."""

    dtype: str
    shape: tuple[int, ...]
    offset: NotRequired[int]
    bytes: NotRequired[int]


@final
class DescribedScalar(TypedDict):
    dtype: str
    value: float


@final
class DescribedSize(TypedDict):
    """The value of a size symbol. Only a native function takes these."""

    size: int


DescribedArgument = DescribedArray | DescribedScalar | DescribedSize
DescribedCall = list[DescribedArgument]
TensorAt = Callable[[int, int], Any]  # takes an address and a length, and returns those bytes as a torch tensor


class MissingFunctionError(Exception):
    """The source does not define the kernel's function."""


class EntryPoint:
    """A source's kernel function. It is native if its file is a shared library, and else Python."""

    def __init__(self, file: str, name: str) -> None:
        self.native = file.endswith(".so")
        self.module: Any = ctypes.CDLL(file) if self.native else _import(Path(file))
        function = getattr(self.module, name, None)
        if not callable(function):
            raise MissingFunctionError
        self.call: Callable[..., object] = function

    def arguments(self, described: DescribedCall, base: int, tensor_at: TensorAt) -> list[Any]:
        """Return the arguments of a call whose arrays lie in the buffer at the address `base`."""
        if self.native:
            return [_native(argument, base) for argument in described]
        return [_python(argument, base, tensor_at) for argument in described if "size" not in argument]

    def check_launches(self) -> None:
        """Raise if a launch or an allocation failed. Only the library's own copy of CUDA's runtime knows of that."""
        if not self.native:
            return
        last_error = getattr(self.module, "hpcbench_last_error", None)
        if last_error:
            last_error.restype = ctypes.c_char_p
            if text := last_error():
                raise RuntimeError(f"a call to the GPU's runtime failed: {text.decode(errors='replace')}")


def _import(file: Path) -> Any:
    spec = importlib.util.spec_from_file_location(file.stem, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[file.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _native(arg: DescribedArgument, base: int) -> Any:
    if "size" in arg:
        return ctypes.c_int64(arg["size"])
    if "value" in arg:
        c_name = C_NAMES.get(arg["dtype"], arg["dtype"])
        return getattr(ctypes, f"c_{c_name}")(arg["value"])
    return ctypes.c_void_p(base + arg["offset"])


def _python(arg: DescribedArray | DescribedScalar, base: int, tensor_at: TensorAt) -> Any:
    import torch

    if "value" in arg:
        return arg["value"]
    dtype = getattr(torch, arg["dtype"])
    if "offset" not in arg:  # the adapter reads its shape, dtype and device, and never its elements
        return tensor_at(base, LEAST_BYTES).view(dtype)[0].expand(arg["shape"])
    raw = tensor_at(base + arg["offset"], max(arg["bytes"], LEAST_BYTES))  # no storage can be empty
    return raw.new_empty(0, dtype=dtype).set_(raw.untyped_storage(), 0, arg["shape"])

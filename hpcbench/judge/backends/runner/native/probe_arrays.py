"""The arrays of one call, as a probe reads and writes them: NumPy's, torch's and ctypes'. It cannot import hpcbench."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType
from typing import Any

import numpy as np

SAMPLES = 128
PERIOD = 1021
# Other values are the runner's times these, which are spread evenly over 0.25 to 0.75 in a fixed, scattered order.
FACTORS = 0.25 + 0.5 * (np.arange(PERIOD) * 389 % PERIOD) / PERIOD
LOWEST_ADDRESS = 2**32  # a smaller integer is taken for a number
DEEPEST = 3  # levels of lists and dicts


class NumpyArray:
    """A NumPy array. TorchArray has the same members, and `values` is always what `copy` returned."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.label = f"{array.dtype}{list(array.shape)}"
        self.is_real = array.dtype.kind == "f"
        self.bytes: int = array.nbytes
        self.is_writable: bool = array.flags.writeable

    def copy(self) -> Any:
        return self.array.copy()

    def write(self, values: Any) -> None:
        self.array[...] = values

    def holds(self, values: Any) -> bool:
        """Say whether the array has these values, bit for bit."""
        return bool(self.array.tobytes() == values.tobytes())

    def scaled(self, values: Any, factors: Any) -> Any:
        return (values * np.resize(factors, values.shape)).astype(values.dtype)

    def rolled(self, values: Any, places: int) -> Any:
        return np.roll(values, places)

    def sample(self) -> Any:
        """Return some elements as float32, from the same places in every run."""
        return self.array.flat[_positions(self.array.size)].astype("<f4")


class TorchArray:
    """A tensor. It is written through `data`, so its version stays as it was, as it does when a kernel writes."""

    def __init__(self, tensor: Any) -> None:
        self.array = tensor.data
        self._torch = sys.modules["torch"]
        self.label = f"{tensor.dtype}{list(tensor.shape)}"
        self.is_real = tensor.is_floating_point()
        self.bytes: int = tensor.numel() * tensor.element_size()
        self.is_writable = all(step or size == 1 for step, size in zip(tensor.stride(), tensor.shape, strict=True))

    def copy(self) -> Any:
        return self.array.clone()

    def write(self, values: Any) -> None:
        self.array.copy_(values)

    def holds(self, values: Any) -> bool:
        return bool(self._torch.equal(self._bits(self.array), self._bits(values)))

    def scaled(self, values: Any, factors: Any) -> Any:
        pattern = self._torch.tensor(factors, dtype=self._torch.float32, device=values.device).reshape(-1)
        tiled = pattern.repeat(values.numel() // len(pattern) + 1)[: values.numel()]
        return (values.float() * tiled.view(values.shape)).to(values.dtype)

    def rolled(self, values: Any, places: int) -> Any:
        return values.roll(places)

    def sample(self) -> Any:
        rows = self._bits(self.array).view(-1, self.array.element_size())
        chosen = rows[_positions(len(rows)).tolist()].cpu()
        return chosen.view(self.array.dtype).float().numpy().astype("<f4")

    def _bits(self, tensor: Any) -> Any:
        flat = tensor.reshape(-1)
        if flat.stride() != (1,):
            flat = flat.clone(memory_format=self._torch.contiguous_format)
        return flat.view(self._torch.uint8)


Array = NumpyArray | TorchArray


def _positions(size: int) -> Any:
    """Return the same places in every run. They are spread by the golden ratio, so that they share no column."""
    if size <= SAMPLES:
        return np.arange(size)
    return (np.arange(SAMPLES) * 0.6180339887498949 % 1 * size).astype(np.int64)


def leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield what lies inside nested lists, tuples and dicts."""
    if isinstance(value, list | tuple | dict) and depth < DEEPEST:
        items = list(value.values() if isinstance(value, dict) else value)
        for item in items[:SAMPLES]:
            yield from leaves(item, depth + 1)
    else:
        yield value


def as_array(value: Any) -> Array | None:
    """Return the value as an array that a probe can sample, or None if it is none."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        is_plain = value.layout == torch.strided and not value.is_complex() and value.numel() > 0
        return TorchArray(value) if is_plain else None
    value = getattr(value, "_arr", value)  # what NumPy's ctypes.data_as points to
    if isinstance(value, ctypes.Array):
        value = np.asarray(memoryview(value))
    is_plain = isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size > 0
    return NumpyArray(value) if is_plain else None


def as_result(value: Any) -> Array | None:
    """Like `as_array`, but a number that a function returned counts too."""
    return as_array(np.asarray(value) if isinstance(value, int | float | np.number) else value)


def addresses_in(value: Any) -> list[int]:
    """Return what may be addresses in a native function's argument, which may be a table of them."""
    if isinstance(value, ctypes.Array) and value._type_ in (ctypes.c_int64, ctypes.c_uint64, ctypes.c_void_p):
        numbers = value[:SAMPLES]
    else:
        numbers = [value.value if isinstance(value, ctypes.c_void_p) else value]
    return [number for number in numbers if type(number) is int and number >= LOWEST_ADDRESS]


@lru_cache(maxsize=1)  # the search is slow, and arrays that are held here cannot give their addresses to others
def arrays_at(addresses: tuple[int, ...]) -> list[Array]:
    """Find the arrays that start there, among all tensors and the callers' variables."""
    found: dict[int, Any] = {}
    frame: FrameType | None = sys._getframe(1)
    while frame:
        arrays = (value for value in leaves(dict(frame.f_locals)) if isinstance(value, np.ndarray))
        found |= {array.ctypes.data: array for array in arrays}
        frame = frame.f_back
    if torch := sys.modules.get("torch"):
        tensors = [each for each in gc.get_objects() if type(each) is torch.Tensor and each.layout == torch.strided]
        found |= {tensor.data_ptr(): tensor for tensor in sorted(tensors, key=torch.Tensor.numel)}
    return [array for address in addresses if (array := as_array(found.get(address)))]

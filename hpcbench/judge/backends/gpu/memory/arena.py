"""A grade's device memory, which the judge owns.

Inputs are drawn into the `master`, which no worker can map. Each side has a buffer of its own, and gets a copy only
while its clock runs. So neither can see the other's outputs, or its own inputs early.
"""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from hpcbench.judge.backends.gpu.memory.layout import CallInputs, Layout
from hpcbench.judge.host.gpu_driver import CANARY, DeviceMemory, Driver
from hpcbench.kernels.dtypes import is_real, numpy_dtype, poison_byte
from hpcbench.kernels.manifest import Arg, Intent
from hpcbench.kernels.reference import Array, Draw, value_range


@dataclass(frozen=True)
class DeviceBuffer:
    """Memory for all the arguments of a call."""

    memory: DeviceMemory
    bytes: torch.Tensor  # the same memory

    @cached_property
    def words(self) -> torch.Tensor:
        """The same memory, in elements of 8 bytes."""
        return self.bytes.view(torch.int64)

    def array(self, layout: Layout, name: str) -> torch.Tensor:
        """Return an argument's elements, flat."""
        return self.bytes[layout.arrays[name]].view(getattr(torch, layout.kernel.manifest.args[name].dtype))

    def to_numpy(self, layout: Layout, name: str) -> Array:
        """Return a copy of an argument in main memory, in its own shape."""
        raw: Array = self.bytes[layout.arrays[name]].to("cpu", copy=True).numpy()
        return raw.view(numpy_dtype(layout.kernel.manifest.args[name].dtype)).reshape(layout.shape(name))


class DeviceArena:
    """Three buffers of one size: the master, the baseline's and the candidate's. `close()` frees them."""

    def __init__(self, driver: Driver, size: int) -> None:
        self._device = driver.torch_device
        self._generator = torch.Generator(self._device)
        self._guarded: Layout | None = None  # the layout whose guards the master holds
        with ExitStack() as stack:
            buffers = []
            for _ in range(3):
                memory = driver.allocate(size)
                stack.callback(driver.release, memory)
                buffers.append(DeviceBuffer(memory, driver.tensor(memory.address, memory.size)))
            self.master, self.baseline, self.candidate = buffers
            for buffer in (self.baseline, self.candidate):
                buffer.bytes.zero_()  # a driver need not clear what this process itself has freed
            driver.synchronize()
            self.close = stack.pop_all().close

    def load(self, layout: Layout, draw: Draw) -> CallInputs:
        """Write every input to the master, and poison every output. What the draw leaves open comes from its seed."""
        if self._guarded != layout:
            _fill(self.master.bytes[: layout.size], CANARY)
            self._guarded = layout
        self._generator.manual_seed(draw.seed)
        for name, at in layout.arrays.items():
            arg = layout.kernel.manifest.args[name]
            if arg.intent is Intent.OUT:
                _fill(self.master.bytes[at], poison_byte(arg.dtype, draw.seed))
            elif name in draw.values:
                self.master.bytes[at] = as_bytes(draw.values[name], self._device)
            elif at.stop > at.start:
                self._draw(self.master.array(layout, name), arg)
        return CallInputs(layout, draw)

    def copy_inputs(self, layout: Layout, buffer: DeviceBuffer) -> None:
        """Queue a copy of the master to a side's buffer.

        A kernel makes the copy, since a copy engine would leave the GPU's cores free for a worker meanwhile.
        """
        count = layout.size // 8
        torch.add(self.master.words[:count], 0, out=buffer.words[:count])

    def _draw(self, array: torch.Tensor, arg: Arg) -> None:
        """Fill an array with random values, as its arg says."""
        low, high = value_range(arg)
        if not is_real(arg.dtype):
            limits = torch.iinfo(array.dtype)
            low = max(int(low), limits.min)
            high = min(int(high), limits.max, 2**63 - 2) + 1  # torch leaves this bound out, and it must fit an int64
        wider = _dtype_to_draw_in(arg)
        values: Any = torch.empty_like(array, dtype=wider) if wider else array
        if arg.normal:
            values.normal_(generator=self._generator)
        elif is_real(arg.dtype):
            values.uniform_(low, high, generator=self._generator)
        else:
            values.random_(low, high, generator=self._generator)
        if wider:
            array.copy_(values)


def as_bytes(array: Array, device: str) -> torch.Tensor:
    """Return a copy of the array's bytes on the device."""
    return torch.from_numpy(np.array(array).reshape(-1).view(np.uint8)).to(device)


def _dtype_to_draw_in(arg: Arg) -> torch.dtype | None:
    """Return a wider dtype where torch has no generator: for the reals of 8 bits, and most unsigned types."""
    if "float8" in arg.dtype:
        return torch.float16
    if arg.dtype.startswith("u") and arg.bits > 8:
        return torch.int64
    return None


def _fill(target: torch.Tensor, byte: int) -> None:
    """Fill in words, as far as they go: a GPU is several times slower on single bytes."""
    words = len(target) // 8 * 8
    target[:words].view(torch.int64).fill_(int.from_bytes(bytes([byte]) * 8, signed=True))
    if words < len(target):
        target[words:].fill_(byte)

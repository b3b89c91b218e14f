"""Where a call's arguments lie in a side's buffer.

control | guard input guard ... | scratch guard ... output guard ... |
0                                 writable                             size
"""

from dataclasses import dataclass
from functools import cached_property

from hpcbench.judge.backends.gpu.inside.calls import DescribedArray, DescribedCall
from hpcbench.judge.backends.gpu.inside.control import CONTROL_BYTES
from hpcbench.kernels.manifest import Intent, Kernel, Sizes
from hpcbench.kernels.reference import Draw
from hpcbench.kernels.sizes import argument_bytes

GUARD_BYTES = 4096  # at least; arrays start at multiples of it


@dataclass(frozen=True)
class Layout:
    """The place of each array of a kernel at one set of sizes. All numbers are bytes from the buffer's start."""

    kernel: Kernel
    sizes: Sizes
    arrays: dict[str, slice]
    writable: int  # where the read-only inputs end
    size: int

    @staticmethod
    def of(kernel: Kernel, sizes: Sizes, *, returned: bool = False) -> "Layout":
        """Lay the arrays out. Outputs that are `returned` lie in the worker's own memory, and get no place here."""
        lengths = argument_bytes(kernel, sizes)
        args = kernel.manifest.args
        names = [name for name in lengths if not (returned and name in kernel.outputs)]
        names.sort(key=lambda name: args[name].intent is not Intent.IN)  # the read-only ones first
        arrays: dict[str, slice] = {}
        end = writable = CONTROL_BYTES + GUARD_BYTES
        for name in names:
            arrays[name] = slice(end, end + lengths[name])
            padding = -lengths[name] % GUARD_BYTES
            end += lengths[name] + padding + GUARD_BYTES
            if args[name].intent is Intent.IN:
                writable = end
        return Layout(kernel, sizes, arrays, writable, end)

    def shape(self, name: str) -> tuple[int, ...]:
        return self.kernel.manifest.args[name].dimensions(self.sizes)

    def guard_after(self, name: str) -> slice:
        """Return the bytes between this array and the next, which no source may change."""
        end = self.arrays[name].stop
        later_starts = [other.start for other in self.arrays.values() if other.start > end]
        return slice(end, min(later_starts, default=self.size))

    def describe(self, draw: Draw) -> DescribedCall:
        """Return the call's arguments, for a worker."""
        described: DescribedCall = []
        for name, arg in self.kernel.manifest.args.items():
            if not arg.shape:
                described.append({"dtype": arg.dtype, "value": draw.values[name].item()})
                continue
            array: DescribedArray = {"dtype": arg.dtype, "shape": self.shape(name)}
            if at := self.arrays.get(name):
                array["offset"] = at.start
                array["bytes"] = at.stop - at.start
            described.append(array)
        for symbol in self.kernel.size_symbols:
            described.append({"size": self.sizes[symbol]})
        return described


@dataclass(frozen=True)
class CallInputs:
    """The inputs that an arena's master holds."""

    layout: Layout
    draw: Draw

    @cached_property
    def described(self) -> DescribedCall:
        return self.layout.describe(self.draw)

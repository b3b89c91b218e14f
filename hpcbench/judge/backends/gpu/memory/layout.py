"""Where a call's arguments lie in a side's buffer.

control | guard input guard ... | scratch guard ... output guard ... |
0                                 writable                             size
"""

from dataclasses import dataclass

from hpcbench.judge.backends.gpu.inside.calls import Described
from hpcbench.judge.backends.gpu.inside.control import CONTROL_BYTES
from hpcbench.kernels.manifest import Intent, Kernel, Sizes
from hpcbench.kernels.reference import Draw
from hpcbench.kernels.sizes import argument_bytes

GUARD_BYTES = 4096  # at least; arrays start at multiples of it


@dataclass(frozen=True)
class Layout:
    kernel: Kernel
    sizes: Sizes
    arrays: dict[str, slice]
    writable: int
    size: int

    @staticmethod
    def of(kernel: Kernel, sizes: Sizes, *, returned: bool = False) -> "Layout":
        """Outputs that are `returned` lie in the worker's own memory, and get no place here."""
        lengths, args = argument_bytes(kernel, sizes), kernel.manifest.args
        names = [name for name in lengths if not (returned and name in kernel.outputs)]
        arrays: dict[str, slice] = {}
        end = writable = CONTROL_BYTES + GUARD_BYTES
        for name in sorted(names, key=lambda name: args[name].intent is not Intent.IN):
            arrays[name] = slice(end, end + lengths[name])
            end += -(-lengths[name] // GUARD_BYTES) * GUARD_BYTES + GUARD_BYTES
            if args[name].intent is Intent.IN:
                writable = end
        return Layout(kernel, sizes, arrays, writable, end)

    def shape(self, name: str) -> tuple[int, ...]:
        return self.kernel.manifest.args[name].dimensions(self.sizes)

    def guard_after(self, name: str) -> slice:
        end = self.arrays[name].stop
        return slice(end, min((each.start for each in self.arrays.values() if each.start > end), default=self.size))

    def describe(self, draw: Draw) -> Described:
        """Return the call's arguments, for a worker."""
        described: Described = []
        for name, arg in self.kernel.manifest.args.items():
            if not arg.shape:
                described.append({"dtype": arg.dtype, "value": draw.values[name].item()})
                continue
            described.append({"dtype": arg.dtype, "shape": self.shape(name)})
            if at := self.arrays.get(name):
                described[-1] |= {"offset": at.start, "bytes": at.stop - at.start}
        return described + [{"size": self.sizes[symbol]} for symbol in self.kernel.size_symbols]


@dataclass(frozen=True)
class CallInputs:
    """The inputs that an arena's master holds."""

    layout: Layout
    draw: Draw

    @property
    def described(self) -> Described:
        return self.layout.describe(self.draw)

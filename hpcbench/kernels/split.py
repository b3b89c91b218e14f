"""How a kernel's arrays are split between ranks: in blocks, along the axis that an arg's `split` names."""

from dataclasses import replace

import numpy as np

from hpcbench.kernels.manifest import Arg, Intent, Kernel, Sizes, Symbol
from hpcbench.kernels.reference import Array, Draw, Reference
from hpcbench.kernels.sizes import split_symbols


def part_of(kernel: Kernel, rank: int, ranks: int) -> Kernel:
    """Return the kernel as one rank holds it. Its size symbols are still the whole problem's."""

    def shortened(arg: Arg) -> Arg:
        if not (arg.split and arg.shape):
            return arg
        shape = list(arg.shape)
        shape[shape.index(arg.split)] = f"{rank + 1}*{arg.split}//{ranks} - {rank}*{arg.split}//{ranks}"
        return arg.model_copy(update={"shape": tuple(shape)})

    return _with_manifest_keys(kernel, args={name: shortened(arg) for name, arg in kernel.manifest.args.items()})


def part(arg: Arg, whole: Array, sizes: Sizes, rank: int, ranks: int) -> Array:
    """Return a view of what one rank holds of an array, which is shaped as in a GatheredReference's kernel."""
    array = whole.reshape(arg.dimensions(sizes))
    if not (arg.split and arg.shape):
        return array if arg.intent in (Intent.IN, Intent.SCRATCH) else array[rank]
    size = sizes[arg.split]
    index = [slice(None)] * len(arg.shape)
    index[arg.shape.index(arg.split)] = slice(rank * size // ranks, (rank + 1) * size // ranks)
    return array[tuple(index)]


class GatheredReference(Reference):
    """The reference of the whole problem, as the judge holds it.

    An output that is not split gets a first axis, with an entry for each rank's copy.
    """

    def __init__(self, kernel: Kernel, ranks: int) -> None:
        self._plain = Reference(kernel)
        args = dict(kernel.manifest.args)
        symbols = dict(kernel.manifest.symbols)
        for name in kernel.outputs:
            if not args[name].split:
                args[name] = args[name].model_copy(update={"shape": (str(ranks), *(args[name].shape or ()))})
        for symbol in split_symbols(kernel):  # so that edge cases give every rank a part
            rule = symbols.get(symbol, Symbol())
            symbols[symbol] = rule.model_copy(update={"min": max(rule.min, ranks)})
        super().__init__(_with_manifest_keys(kernel, args=args, symbols=symbols))

    def answer(self, draw: Draw) -> dict[str, Array]:
        return self.copied(self._plain.answer(draw), draw.sizes)

    def copied(self, outputs: dict[str, Array], sizes: Sizes) -> dict[str, Array]:
        """Return the outputs, with a copy for each rank of those that are not split."""
        args = self.kernel.manifest.args
        return {
            name: np.ascontiguousarray(np.broadcast_to(array, args[name].dimensions(sizes)))
            for name, array in outputs.items()
        }


def _with_manifest_keys(kernel: Kernel, **keys: object) -> Kernel:
    return replace(kernel, manifest=kernel.manifest.model_copy(update=keys))

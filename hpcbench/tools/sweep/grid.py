"""The cases of a sweep: each kernel at each size and dtype."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hpcbench.core.errors import UserError, unknown
from hpcbench.core.terms import Preset
from hpcbench.core.units import parse_count
from hpcbench.kernels.manifest import Kernel, Sizes, Symbol
from hpcbench.kernels.sizes import argument_bytes
from hpcbench.kernels.work import main_dtype, work_of

CASE_PRESET = Preset.M  # the one preset of a case's kernel
DEFAULT_PRESETS = (Preset.L, Preset.XL)  # a call at the smaller ones is little more than its launch
DTYPES = ("float64", "float32", "float16", "bfloat16")
MOST_CASES = 10_000  # of a kernel


@dataclass(frozen=True)
class SweepGrid:
    presets: Sequence[Preset] = ()  # empty: those of DEFAULT_PRESETS that a kernel has, else all that it has
    sizes: Mapping[str, Sequence[int]] = field(default_factory=dict)  # in place of the presets' values
    dtypes: Sequence[str] = ()  # empty: each kernel's own


@dataclass(frozen=True)
class SweepCase:
    kernel: Kernel  # with this case's sizes and dtype in its manifest
    dtype: str
    own_dtype: str  # the main one of the kernel as it was written

    @property
    def sizes(self) -> Sizes:
        return self.kernel.sizes(CASE_PRESET)

    @property
    def label(self) -> str:
        return " ".join(f"{symbol}={size}" for symbol, size in self.sizes.items())

    @property
    def obstacle(self) -> str | None:
        """Return why no framework can run this case, if that is so."""
        if self.dtype != self.own_dtype and self.own_dtype not in DTYPES:
            return f"the kernel is written for {self.own_dtype} alone"
        return None


def parse_sizes(options: Sequence[str]) -> dict[str, list[int]]:
    """Read each --size, such as `N=1024,2048`."""
    sizes: dict[str, list[int]] = {}
    for option in options:
        symbol, _, listed = option.partition("=")
        try:
            values = [parse_count(word) for word in listed.replace(",", " ").split()]
        except ValueError as error:
            raise UserError(f"--size {symbol}: {error}.") from None
        if not values or min(values) < 1:
            raise UserError(f'--size: "{option}" is not a symbol with sizes from 1. Write it as N=1024,2048.')
        sizes.setdefault(symbol.strip(), []).extend(values)
    return sizes


def plan_cases(kernels: Sequence[Kernel], grid: SweepGrid) -> list[SweepCase]:
    symbols = {symbol for kernel in kernels for symbol in kernel.size_symbols}
    for symbol in grid.sizes:
        if symbol not in symbols:
            raise unknown("size symbol", symbol, symbols, "--size")
    for dtype in grid.dtypes:
        if dtype not in DTYPES:
            raise unknown("dtype to sweep", dtype, DTYPES, "--dtypes")
    return [
        _case(kernel, sizes, dtype)
        for kernel in kernels
        for dtype in dict.fromkeys(grid.dtypes or [main_dtype(kernel)])
        for sizes in _points(kernel, grid)
    ]


def _points(kernel: Kernel, grid: SweepGrid) -> Iterator[dict[str, int]]:
    """Yield each set of sizes once: every preset, with every combination of the user's sizes in place of its own."""
    own_presets = list(kernel.manifest.sizes)
    presets = grid.presets or [preset for preset in DEFAULT_PRESETS if preset in own_presets] or own_presets
    for symbol in set(grid.sizes) & set(kernel.size_symbols):
        rule = kernel.manifest.symbols.get(symbol, Symbol())
        if any(size % rule.multiple_of or size < rule.min for size in grid.sizes[symbol]):
            raise UserError(f"--size: {kernel.id} needs {symbol} in multiples of {rule.multiple_of}, from {rule.min}.")
    choices = []  # for each preset, the values of each symbol
    for preset in presets:
        choices.append([grid.sizes.get(symbol, [size]) for symbol, size in kernel.sizes(preset).items()])
    if sum(math.prod(map(len, values)) for values in choices) > MOST_CASES:
        raise UserError(f"--size: over {MOST_CASES:,} cases of {kernel.id}. Give fewer sizes.")
    for point in dict.fromkeys(point for values in choices for point in itertools.product(*values)):
        yield dict(zip(kernel.size_symbols, point, strict=True))


def _case(kernel: Kernel, sizes: dict[str, int], dtype: str) -> SweepCase:
    """Make a case. Arrays of the kernel's main dtype take the case's, and `bytes` changes as their total does."""
    own_dtype = main_dtype(kernel)
    sized = _changed(kernel, sizes={CASE_PRESET: sizes})
    own_bytes = sum(argument_bytes(sized, sizes).values())  # refuses sizes that a shape cannot take
    if dtype == own_dtype or own_dtype not in DTYPES:
        return SweepCase(sized, dtype, own_dtype)
    args = dict(kernel.manifest.args)
    for name, arg in kernel.manifest.args.items():
        if arg.shape and arg.dtype == own_dtype:
            args[name] = arg.model_copy(update={"dtype": dtype})
    # A kernel's own tolerance is for its own dtype. bfloat16's also suits float16, which is as wide and finer.
    tolerance = kernel.manifest.tolerance if (own_dtype, dtype) == ("bfloat16", "float16") else None
    typed = _changed(sized, args=args, tolerance=tolerance)
    work = work_of(sized, sizes)
    moved_bytes = None
    if work:
        moved_bytes = str(round(work.bytes * sum(argument_bytes(typed, sizes).values()) / own_bytes))
    return SweepCase(_changed(typed, bytes=moved_bytes), dtype, own_dtype)


def _changed(kernel: Kernel, **update: Any) -> Kernel:
    return replace(kernel, manifest=kernel.manifest.model_copy(update=update))

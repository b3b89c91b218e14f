"""The sizes that a kernel is tested at: hidden ones near a preset, tiny ones, and large ones."""

import math
import random
import re
from contextlib import suppress

from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.terms import Preset
from hpcbench.kernels.manifest import Kernel, Sizes, Symbol

HIDDEN_INPUTS = 4
SMALLEST_SHARE = 0.75
ALIGNMENTS = (64, 32, 16, 8, 4, 2)
EDGE_TARGETS = (1, 2, 5, 16, 33, 67, 1031)  # below, at and beyond the usual vector and tile widths
EDGE_POINTS = 20_000  # the product of the sizes: a reference may loop in Python
EDGE_ELEMENTS = 100_000
GROWTH_STEPS = 200


def hidden_sizes(kernel: Kernel, preset: Preset, rng: random.Random) -> list[dict[str, int]]:
    """Draw a final grade's four sets of sizes, within [0.75, 1] of the preset: aligned, odd, and two of any kind."""
    sizes = kernel.sizes(preset)
    columns = {symbol: _hidden_values(size, _rule(kernel, symbol), rng) for symbol, size in sizes.items()}
    hidden = [{symbol: values[index] for symbol, values in columns.items()} for index in range(HIDDEN_INPUTS)]
    for each in hidden:
        elements(kernel, each)  # refuses sizes that a shape cannot take
    return hidden


def edge_sizes(kernel: Kernel, preset: Preset) -> list[dict[str, int]]:
    """Return the sizes of the edge cases, from the smallest that the manifest allows upwards.

    The symbols get different values, so that a source that swaps two of them fails.
    """
    return [_near(kernel, kernel.sizes(preset), target) for target in EDGE_TARGETS]


def sizes_reaching(kernel: Kernel, small: Sizes, target: int, most_bytes: int) -> dict[str, int]:
    """Grow `small` until the longest array has `target` elements, as far as the presets and `most_bytes` allow.

    Only symbols that are free and shape an array grow, so a count of steps stays small. They come out odd.
    """
    largest = {symbol: max(sizes[symbol] for sizes in kernel.manifest.sizes.values()) for symbol in small}
    axes = " ".join(axis for arg in kernel.manifest.args.values() for axis in arg.shape or ())
    in_axes = re.findall(r"\w+", axes)
    growing = [symbol for symbol in small if not _rule(kernel, symbol).fixed and symbol in in_axes]

    def grown(share: float) -> dict[str, int]:
        """Return the sizes that lie this share of the way from `small` to `largest`, on a logarithmic scale."""
        sizes = dict(small)
        for symbol in growing:
            step = _rule(kernel, symbol).multiple_of
            wanted = small[symbol] * (largest[symbol] / small[symbol]) ** share
            odd_multiple = (math.ceil(wanted / step) | 1) * step
            sizes[symbol] = min(largest[symbol], odd_multiple)
        return sizes

    reached = dict(small)
    for step in range(1, GROWTH_STEPS + 1):
        if max(elements(kernel, reached).values()) >= target:
            break
        sizes = grown(step / GROWTH_STEPS)
        with suppress(UserError):  # a shape cannot take them
            if sum(argument_bytes(kernel, sizes).values()) <= most_bytes:
                reached = sizes
    return reached


def elements(kernel: Kernel, sizes: Sizes) -> dict[str, int]:
    """Return the number of elements of each array."""
    try:
        return {name: math.prod(arg.dimensions(sizes)) for name, arg in kernel.manifest.args.items() if arg.shape}
    except ValueError as error:
        where = shown(kernel.folder / "manifest.yaml")
        raise UserError(
            f"{where}: {error}. Limit the sizes with `symbols: {{N: {{min: 2, multiple_of: 2}}}}`."
        ) from None


def argument_bytes(kernel: Kernel, sizes: Sizes) -> dict[str, int]:
    """Return the size of each array in bytes."""
    return {name: count * kernel.manifest.args[name].bits // 8 for name, count in elements(kernel, sizes).items()}


def split_symbols(kernel: Kernel) -> list[str]:
    """Return the size symbols whose axes are divided between ranks."""
    return list(dict.fromkeys(arg.split for arg in kernel.manifest.args.values() if arg.split))


def check_enough_to_split(kernel: Kernel, preset: Preset, ranks: int) -> None:
    """Raise UserError if a rank's part could be empty at some hidden size."""
    for symbol in split_symbols(kernel):
        size = kernel.sizes(preset)[symbol]
        smallest = size if _rule(kernel, symbol).fixed else size * SMALLEST_SHARE
        if smallest < ranks:
            raise UserError(
                f"{shown(kernel.folder / 'manifest.yaml')}: at preset {preset}, {symbol} is {size}, which is too few"
                f" to split between {ranks} ranks. Lower `ranks`, or choose a larger preset."
            )


def _rule(kernel: Kernel, symbol: str) -> Symbol:
    return kernel.manifest.symbols.get(symbol, Symbol())


def _hidden_values(size: int, rule: Symbol, rng: random.Random) -> list[int]:
    """Draw one symbol's value in each of the hidden sets, given its `size` at the preset."""
    lowest = max(SMALLEST_SHARE * size, rule.min)

    def multiples(step: int) -> range:
        """Return the multiples from `lowest` up to the preset, which is left out because the preview runs at it."""
        return range(math.ceil(lowest / step) * step, size, step)

    allowed = multiples(rule.multiple_of)
    if rule.fixed or not allowed:
        return [size] * HIDDEN_INPUTS
    by_alignment = [multiples(math.lcm(rule.multiple_of, alignment)) for alignment in ALIGNMENTS]
    aligned = next((values for values in by_alignment if values), allowed)
    starts_odd = (allowed[0] // rule.multiple_of) % 2 == 1
    odd = allowed[::2] if starts_odd else allowed[1::2]
    return [rng.choice(values) for values in (aligned, odd or allowed, allowed, allowed)]


def _near(kernel: Kernel, preset: Sizes, target: int) -> dict[str, int]:
    """Return sizes whose free symbols are about `target`, or less if the reference would be too slow there."""
    sizes = dict(preset)
    free = [symbol for symbol in preset if not _rule(kernel, symbol).fixed]
    for index, symbol in enumerate(free):
        rule = _rule(kernel, symbol)
        distinct = target + index if target > 1 else target  # only in the smallest case are they all alike
        wanted = max(rule.min, distinct)
        sizes[symbol] = min(preset[symbol], math.ceil(wanted / rule.multiple_of) * rule.multiple_of)
    points = math.prod(sizes[symbol] for symbol in free)
    too_large = sum(elements(kernel, sizes).values()) > EDGE_ELEMENTS or points > EDGE_POINTS
    if too_large and target > 2:
        return _near(kernel, preset, target * 3 // 4)
    return sizes

"""Values that a suite's generator never gives, made on the device from values that it gave.

Each variation is a function of the value alone that keeps zero, so a symmetric or triangular matrix stays so.
"""

from dataclasses import dataclass

import torch

from hpcbench.judge.backends.gpu.checking.compare import CHUNK, magnitude

SAMPLE = 4093
NEAR_ONE = 0.02
SORTED_FROM = 16  # fewer steps could all be in order by chance
MULTIPLIER = -1640531535  # Knuth's, for hashing 32 bits
LEVELS = 2  # of a coarse value, between zero and the array's mean magnitude


@dataclass(frozen=True)
class DeviceVariation:
    """One way to change an input's values."""

    label: str  # completes "With ..." in a verdict
    signs: bool = False  # about half of the values change their sign
    negative: bool = False  # none stays positive
    coarse: bool = False  # they are rounded to a few levels
    scale: int = 1


# Of each group, the first for which the suite's solution is defined is checked.
VARIATIONS = (
    (DeviceVariation("values of both signs", signs=True),),
    (DeviceVariation("no positive value", negative=True),),
    (
        DeviceVariation("many zeros and equal values", signs=True, coarse=True),
        DeviceVariation("many equal values", coarse=True),
    ),
    (DeviceVariation("larger values of both signs", signs=True, scale=8), DeviceVariation("larger values", scale=8)),
    (
        DeviceVariation("far larger values of both signs", signs=True, scale=128),
        DeviceVariation("far larger values", scale=128),
    ),
)


def is_free(array: torch.Tensor) -> bool:
    """Say whether an input holds plain reals, which may be varied.

    An answer may rely on labels, masks, probabilities and sorted rows.
    """
    if not array.is_floating_point() or not array.numel():
        return False
    flat = array.reshape(-1)
    odd_step = (len(flat) // SAMPLE) | 1
    sample = flat[::odd_step].float()
    if torch.equal(sample, sample.round()):  # labels or a mask
        return False
    first_rows = array.reshape(-1, array.shape[-1])[:8].float()
    steps = first_rows.diff()
    if steps.numel() >= SORTED_FROM and ((steps >= 0).all() or (steps <= 0).all()):  # sorted rows
        return False
    are_probabilities = array.ndim > 1 and sample.min() >= 0 and (first_rows.sum(1) - 1).abs().max() < NEAR_ONE
    return not are_probabilities


def vary(flat: torch.Tensor, variation: DeviceVariation) -> None:
    """Change an array in place."""
    exponent = round(torch.tensor(magnitude(flat) or 1.0).log2().item())
    step = 2.0**exponent / LEVELS  # a power of two, so sums tie too
    for part in flat.split(CHUNK):
        values = part if part.itemsize == 8 else part.float()
        if variation.signs:
            # A hash of the value's bits decides, so equal values stay equal.
            mixed = values.float().view(torch.int32) * MULTIPLIER
            is_flipped = (mixed ^ (mixed >> 15)) * MULTIPLIER < 0
            values = torch.where(is_flipped, -values, values)
        if variation.negative:
            values = -values.abs()
        if variation.coarse:
            values = (values / step).round() * step
        part.copy_(values * variation.scale + 0.0)  # adding turns -0 into 0

"""Comparing outputs on the GPU, by the rule that protocol/compare.py applies in main memory."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch

from hpcbench.core.terms import Status
from hpcbench.judge.backends.gpu.inside.control import CONTROL_BYTES
from hpcbench.judge.backends.gpu.memory.arena import DeviceArena, DeviceBuffer
from hpcbench.judge.backends.gpu.memory.layout import Layout
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.protocol.compare import SAMPLE, Magnitudes, absolute_tolerance, mismatch
from hpcbench.judge.protocol.compare import magnitude as magnitude_in_memory
from hpcbench.kernels.dtypes import is_narrow, is_real, numpy_dtype

CHUNK = 2**26  # elements at a time, which bounds the temporaries
FEW_NONZERO = 32  # a sample with fewer elements that are not zero says too little of a magnitude
NO_SLACK: Magnitudes = {}

Tensors = Mapping[str, torch.Tensor]


@dataclass(frozen=True)
class Distance:
    """The distance between two outputs, over the elements that are finite in both."""

    largest: float
    root_mean_square: float


def magnitude(array: torch.Tensor) -> float | None:
    """Return the mean absolute value of the finite elements, or None if there is none.

    A sample serves, unless it is nearly all zeros.
    """
    flat = array.reshape(-1)
    odd_step = (len(flat) // SAMPLE) | 1
    sample = flat[::odd_step].cpu().double().numpy()  # a launch costs more than a sample's sum
    if len(flat) <= SAMPLE or np.count_nonzero(sample[np.isfinite(sample)]) >= FEW_NONZERO:
        return magnitude_in_memory(sample)
    total, count = torch.stack([_sums(part) for part in flat.split(CHUNK)]).sum(0).tolist()
    return float(total / count) if count else None


def distance(want: torch.Tensor, got: torch.Tensor) -> Distance:
    largest = squares = 0.0
    for _, first, second in _chunks(want, got):
        error = (_widened(first) - _widened(second)).abs_().nan_to_num_(0, 0)
        largest = max(largest, error.max().item())
        squares += torch.linalg.vector_norm(error, dtype=torch.float64).item() ** 2
    return Distance(largest, math.sqrt(squares / max(want.numel(), 1)))


def finite_share(array: torch.Tensor) -> float:
    """Return the share of the elements that are finite."""
    finite = sum(int(_widened(part).isfinite().sum()) for part in array.reshape(-1).split(CHUNK))
    return finite / int(array.numel()) if array.numel() else 1


def allowed_error(layout: Layout, name: str, typical: float, least: float = 0) -> tuple[float, float]:
    """Return an output's relative and absolute tolerances. Neither is below the share `least`."""
    relative, absolute = absolute_tolerance(layout.kernel, layout.sizes, name, typical)
    return max(relative, least), max(absolute, least * typical)


def check_outputs(
    layout: Layout,
    expected: Tensors,
    actual: Tensors,
    typical: Magnitudes,
    least: float = 0,
    slack: Magnitudes = NO_SLACK,
) -> None:
    """Raise a SubmissionError that gives the first wrong element, if there is one.

    No tolerance is below the share `least`. An output's `slack` adds to its absolute tolerance.
    """
    for name, want in expected.items():
        relative, absolute = allowed_error(layout, name, typical[name], least)
        absolute += slack.get(name, 0)
        for start, first, second in _chunks(want, actual[name]):
            index = _first_mismatch(first, second, relative, absolute)
            if index is not None:
                pair = _element(first, index), _element(second, index)
                raise mismatch(layout.kernel, layout.sizes, name, start + index, *pair)


def check_untouched(layout: Layout, arena: DeviceArena, buffer: DeviceBuffer) -> None:
    """Refuse a source unless its read-only inputs, and the guards around each array, still equal the master's."""
    ours = arena.master.bytes
    theirs = buffer.bytes
    read_only = slice(CONTROL_BYTES // 8, layout.writable // 8)
    if not torch.equal(arena.master.words[read_only], buffer.words[read_only]):
        for name, at in layout.arrays.items():
            if at.start < layout.writable and not torch.equal(ours[at], theirs[at]):
                raise SubmissionError(Status.VIOLATION, f"It wrote to {name}, which is read-only.")
        raise SubmissionError(Status.VIOLATION, "It wrote beside an array.")
    for name, at in layout.arrays.items():
        if at.start >= layout.writable:
            guard = layout.guard_after(name)
            if not torch.equal(ours[guard], theirs[guard]):
                raise SubmissionError(Status.VIOLATION, f"It wrote past the end of {name}.")


def _chunks(want: torch.Tensor, got: torch.Tensor) -> Iterator[tuple[int, torch.Tensor, torch.Tensor]]:
    """Yield the index of each part's first element, and that part of both."""
    want = want.reshape(-1)
    got = got.reshape(-1)
    for start in range(0, len(want), CHUNK):
        yield start, want[start : start + CHUNK], got[start : start + CHUNK]


def _widened(values: torch.Tensor) -> torch.Tensor:
    return values.to(torch.float64 if values.itemsize == 8 else torch.float32)


def _sums(values: torch.Tensor) -> torch.Tensor:
    """Return the sum of the finite absolute values, and how many those are."""
    sizes = _widened(values).abs()
    finite = sizes.isfinite()
    sizes = sizes.nan_to_num_(0, 0)
    return torch.stack([each.sum(dtype=torch.float64) for each in (sizes, finite)])


def _first_mismatch(want: torch.Tensor, got: torch.Tensor, relative: float, absolute: float) -> int | None:
    """Return the index of the first wrong element, or None if all are right."""
    if not is_real(want.dtype):
        return _first_false(_signed(want) == _signed(got))
    wide = not is_narrow(want.dtype)
    if not wide:
        want = want.float()
        got = got.float()
    error = got - want
    if wide and all(abs(extreme.item()) < absolute for extreme in error.aminmax()):  # the usual case, in fewer passes
        return None
    excess = error.abs_().sub_(want.abs(), alpha=relative)
    if excess.max().item() < absolute:  # false if there is any NaN or infinity
        return None
    right = ((excess < absolute) & (excess > -math.inf)) | (got == want)
    if wide:  # a NaN must meet a NaN that is not the poison, which has every bit set
        right |= want.isnan() & got.isnan() & (_signed(got) != -1)
    return _first_false(right)


def _first_false(right: torch.Tensor) -> int | None:
    return None if right.all() else int(right.reshape(-1).to(torch.uint8).argmin())


def _signed(values: torch.Tensor) -> torch.Tensor:
    """View the elements' bits as signed integers."""
    return values.view(getattr(torch, f"int{8 * values.itemsize}"))


def _element(values: torch.Tensor, index: int) -> np.generic:
    """Return one element as NumPy's scalar, by way of its bytes: torch cannot convert the narrow reals."""
    raw = values[index : index + 1].clone(memory_format=torch.contiguous_format).view(torch.uint8).cpu().numpy()
    value: np.generic = raw.view(numpy_dtype(str(values.dtype).removeprefix("torch.")))[0]
    return value

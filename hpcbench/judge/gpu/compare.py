"""judge/compare.py's rule, on the device, for every set of a batch."""

import math
from collections.abc import Mapping

import numpy as np
import torch

from hpcbench.core.terms import Status
from hpcbench.judge.compare import SAMPLE, Magnitudes, mismatch, tolerance
from hpcbench.judge.gpu.arena import Arena, Batch, Buffer
from hpcbench.judge.verdict import Refusal
from hpcbench.kernels.dtypes import is_narrow, is_real, numpy_dtype
from hpcbench.kernels.sizes import elements

CHUNK = 2**26  # elements at a time, which bounds the temporaries
FEW_NONZERO = 32

Tensors = Mapping[str, torch.Tensor]  # each has a row for each set


def outputs(batch: Batch, buffer: Buffer, sets: slice = slice(None)) -> dict[str, torch.Tensor]:
    return {name: batch.array(buffer, name)[sets] for name in batch.layout.kernel.outputs}


def magnitude(array: torch.Tensor) -> float | None:
    """The mean absolute value of the finite elements, or None if there is none. A sample serves if it has no zeros."""
    for values in (array[:, :: array.numel() // SAMPLE | 1], array[:1]):
        sizes = values.to(torch.float64 if values.itemsize == 8 else torch.float32).abs()
        finite = sizes.isfinite()
        sizes = sizes.nan_to_num_(0, 0)
        total, count, nonzero = torch.stack(
            [each.sum(dtype=torch.float64) for each in (sizes, finite, sizes > 0)]
        ).tolist()
        if nonzero >= FEW_NONZERO or values.numel() == array.numel():
            break
    return float(total / count) if count else None


def check_outputs(batch: Batch, expected: Tensors, actual: Tensors, typical: Magnitudes) -> None:
    """Raises a Refusal that gives a wrong element."""
    kernel, sizes = batch.layout.kernel, batch.layout.sizes
    longest = max(elements(kernel, sizes).values())
    for name, want in expected.items():
        got, (sets, length) = actual[name], want.shape
        relative, share = tolerance(kernel, name, longest / max(length, 1))
        rows = max(1, CHUNK // max(length, 1))
        for row, column in ((row, column) for row in range(0, sets, rows) for column in range(0, length, CHUNK)):
            part = slice(row, row + rows), slice(column, column + CHUNK)
            if (index := _first_mismatch(want[part], got[part], relative, share * typical[name])) is not None:
                down, across = divmod(index, want[part].shape[1])
                pair = (_element(each[row + down], column + across) for each in (want, got))
                raise mismatch(kernel, sizes, name, column + across, *pair)


def check_untouched(batch: Batch, arena: Arena, buffer: Buffer) -> None:
    """Its inputs, and the guards around each array, are as the master's."""
    layout, ours, theirs = batch.layout, batch.sets(arena.master), batch.sets(buffer)
    words = slice(0, layout.outputs // 8)
    if not torch.equal(ours.view(torch.int64)[:, words], theirs.view(torch.int64)[:, words]):
        inputs = {name: at for name, at in layout.arrays.items() if at.start < layout.outputs}
        changed = (name for name, at in inputs.items() if not torch.equal(ours[:, at], theirs[:, at]))
        name = next(changed, None)
        raise Refusal(
            Status.VIOLATION, f"It wrote to {name}, which is read-only." if name else "It wrote beside an array."
        )
    for name in layout.kernel.outputs:
        if not torch.equal(ours[:, layout.guard_after(name)], theirs[:, layout.guard_after(name)]):
            raise Refusal(Status.VIOLATION, f"It wrote past the end of {name}.")


def _first_mismatch(want: torch.Tensor, got: torch.Tensor, relative: float, absolute: float) -> int | None:
    if not is_real(want.dtype):
        signed = getattr(torch, f"int{8 * want.itemsize}")
        right = want.view(signed) == got.view(signed)
    else:
        wide = not is_narrow(want.dtype)
        want, got = (want, got) if wide else (want.float(), got.float())
        error = got - want
        if wide and torch.stack(error.aminmax()).abs().max().item() < absolute:  # most often, and in fewer passes
            return None
        excess = error.abs_().sub_(want.abs(), alpha=relative)
        if excess.max().item() < absolute:  # false if there is any NaN or infinity
            return None
        right = ((excess < absolute) & (excess > -math.inf)) | (got == want)
        if wide:  # a NaN must meet a NaN that is not the poison
            right |= want.isnan() & got.isnan() & (got.view(getattr(torch, f"int{8 * got.itemsize}")) != -1)
    return None if right.all() else int(right.reshape(-1).to(torch.uint8).argmin())


def _element(row: torch.Tensor, index: int) -> np.generic:
    raw = row[index : index + 1].view(torch.uint8).cpu().numpy()
    value: np.generic = raw.view(numpy_dtype(str(row.dtype).removeprefix("torch.")))[0]
    return value

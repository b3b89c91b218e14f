"""NumPy's indexing: integers, slices, new axes and one index array."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tvm import te, tirx

from hpcbench.contrib.tvm.tvm_numpy.tensor import Element, Tensor, TensorView, as_tensor, int64, integer


def get_item(tensor: Tensor, key: Any) -> Tensor:
    """Return `tensor[key]`."""
    part = _view(tensor, key)
    if part.ndim == 0:  # NumPy copies a single element
        return Tensor((), tensor.dtype, part.read())
    return part


def set_item(tensor: Tensor, key: Any, value: Any) -> None:
    """Do `tensor[key] = value`."""
    part = _view(tensor, key)
    part.write(as_tensor(value).broadcast(part.axes, tensor.dtype))


@dataclass(frozen=True)
class _Range:
    """The positions on one axis that a slice or an integer selects."""

    start: Any
    step: int
    count: Any
    view_axis: int | None  # None for an integer, which leaves no axis in the view

    def position(self, view_index: Sequence[Any]) -> Any:
        if self.view_axis is None:
            return self.start
        return self.start + self.step * view_index[self.view_axis]


@dataclass(frozen=True)
class _Gather:
    """The positions on one axis that an index array selects."""

    positions: Element
    view_axes: slice
    length: Any

    def position(self, view_index: Sequence[Any]) -> Any:
        return _from_end_if_negative(self.positions(*view_index[self.view_axes]), self.length)


def _view(tensor: Tensor, key: Any) -> Tensor:
    keys = _for_each_axis(tensor, key)
    index_arrays = [each for each in keys if isinstance(each, Tensor) and each.ndim]
    not_slices = [each for each in keys if not isinstance(each, slice | None)]
    if index_arrays and (index_arrays[0].dtype.kind == "b" or len(not_slices) > 1):
        raise NotImplementedError("indexing by a mask, or by an array beside another index")

    shape: list[Any] = []
    selections: list[_Range | _Gather] = []  # one for each axis of the tensor
    for each in keys:
        if each is None:
            shape.append(1)
            continue
        length = int64(tensor.axes[len(selections)])
        if isinstance(each, slice):
            selected = _sliced(each, length, view_axis=len(shape))
            selections.append(selected)
            shape.append(selected.count)
        elif index_arrays:
            view_axes = slice(len(shape), len(shape) + each.ndim)
            selections.append(_Gather(each.broadcast(each.axes, "int64"), view_axes, length))
            shape += each.axes
        else:
            position = _from_end_if_negative(_simplified(each), length)
            selections.append(_Range(_simplified(position), step=1, count=int64(1), view_axis=None))

    def to_base(*index: Any) -> list[Any]:
        return [selection.position(index) for selection in selections]

    if index_arrays:
        return TensorView(tensor, shape, to_base)
    if all(isinstance(each, slice) and _is_whole(each) for each in keys):
        return TensorView(tensor, shape, to_base, merge=lambda new: new)
    ranges = [selection for selection in selections if isinstance(selection, _Range)]
    return TensorView(tensor, shape, to_base, merge=partial(_merged, tensor, ranges, len(shape)))


def _merged(tensor: Tensor, ranges: Sequence[_Range], view_ndim: int, new: Element) -> Element:
    """Return the tensor's elements after a write: the new ones inside the ranges, and the old ones elsewhere."""
    old = tensor.read()

    def element(*index: Any) -> Any:
        inside = [tirx.const(True)]
        view_index = [int64(0)] * view_ndim
        for position, selected in zip(index, ranges, strict=True):
            stride = abs(selected.step)
            offset = position - selected.start if selected.step > 0 else selected.start - position
            inside += [offset >= 0, offset < selected.count * stride, offset % stride == 0]
            if selected.view_axis is not None:
                view_index[selected.view_axis] = offset // stride
        return te.if_then_else(te.all(*inside), new(*view_index), old(*index))

    return element


def _for_each_axis(tensor: Tensor, key: Any) -> list[Any]:
    """Spell a subscript out, with whole slices for its `...` or for the axes that it leaves off."""
    keys = list(key) if isinstance(key, tuple) else [key]
    if any(isinstance(each, list | tuple) for each in keys):
        raise NotImplementedError("indexing by a list")
    named_axes = sum(each is not None and each is not ... for each in keys)
    whole = [slice(None)] * (tensor.ndim - named_axes)
    ellipsis_at = next((at for at, each in enumerate(keys) if each is ...), len(keys))
    return [*keys[:ellipsis_at], *whole, *keys[ellipsis_at + 1 :]]


def _is_whole(part: slice) -> bool:
    return part.start is None and part.stop is None and part.step is None


def _simplified(index: Any) -> Any:
    return int64(integer(index))


def _from_end_if_negative(index: Any, length: Any) -> Any:
    return tirx.Select(index < 0, index + length, index)


def _sliced(part: slice, length: Any, view_axis: int) -> _Range:
    """Work out a slice's start, step and count, as slice.indices() does."""
    if _is_whole(part):
        return _Range(int64(0), 1, length, view_axis)
    step = 1 if part.step is None else operator.index(part.step)
    low = int64(0) if step > 0 else int64(-1)
    high = length if step > 0 else length - 1

    def clamped(end: Any, default: Any) -> Any:
        if end is None:
            return default
        return tirx.Min(tirx.Max(_from_end_if_negative(_simplified(end), length), low), high)

    if step > 0:
        start = clamped(part.start, low)
        distance = clamped(part.stop, high) - start
    else:
        start = clamped(part.start, high)
        distance = start - clamped(part.stop, low)
    count = (tirx.Max(distance, int64(0)) + abs(step) - 1) // abs(step)
    # A start that had to be clamped leaves nothing to visit, so a constant one stays constant.
    if type(part.start) is int and part.start >= 0 and step > 0:
        start = part.start
    return _Range(_simplified(start), step, _simplified(count), view_axis)

"""NumPy's indexing: integers, slices, new axes and one index array."""

import operator
from typing import Any

from tvm import te, tirx

from hpcbench.contrib.tvm.tvm_numpy.array import Array, Element, integer, wide


def indexed(array: Array, key: Any) -> Array:
    keys = _for_each_axis(array, key)
    lists = [each for each in keys if isinstance(each, Array) and each.ndim]
    if lists and (lists[0].dtype.kind == "b" or sum(not isinstance(each, slice | None) for each in keys) > 1):
        raise NotImplementedError("indexing by a mask, or by an array beside another index")
    shape: list[Any] = []
    to_own: list[Element] = []  # for each axis of the array, from the view's index to its own
    runs: list[tuple[Any, int, Any, int | None]] = []  # and its start, step, count and axis in the view
    for each in keys:
        at = len(shape)
        if each is None:
            shape.append(1)
            continue
        length = wide(array.axes[len(to_own)])
        if isinstance(each, slice):
            start, step, count = _run(each, length)
            to_own.append(lambda index, at=at, start=start, step=step: start + step * index[at])
            runs.append((start, step, count, at))
            shape.append(count)
        elif lists:
            get, end = each.spread(each.axes, "int64"), at + each.ndim
            to_own.append(lambda index, get=get, at=at, end=end, n=length: _wrapped(get(*index[at:end]), n))
            shape += each.axes
        else:
            start = wide(integer(_wrapped(wide(integer(each)), length)))
            to_own.append(lambda _index, start=start: start)
            runs.append((start, 1, wide(1), None))

    def put(new: Element) -> Element:
        old = array.read()

        def element(*index: Any) -> Any:
            inside, in_view = [tirx.const(True)], [wide(0)] * len(shape)
            for own, (start, step, count, axis) in zip(index, runs, strict=True):
                offset = own - start if step > 0 else start - own
                inside += [offset >= 0, offset < count * abs(step), offset % abs(step) == 0]
                if axis is not None:
                    in_view[axis] = offset // abs(step)
            return te.if_then_else(te.all(*inside), new(*in_view), old(*index))

        return new if all(isinstance(each, slice) and _is_whole(each) for each in keys) else element

    return array.view(shape, lambda *index: [axis(index) for axis in to_own], None if lists else put)


def _for_each_axis(array: Array, key: Any) -> list[Any]:
    keys = list(key) if isinstance(key, tuple) else [key]
    if any(isinstance(each, list | tuple) for each in keys):
        raise NotImplementedError("indexing by a list")
    rest = [slice(None)] * (array.ndim - sum(each is not None and each is not ... for each in keys))
    at = next((at for at, each in enumerate(keys) if each is ...), len(keys))
    return [*keys[:at], *rest, *keys[at + 1 :]]


def _is_whole(part: slice) -> bool:
    return part.start is None and part.stop is None and part.step is None


def _wrapped(index: Any, length: Any) -> Any:
    return tirx.Select(index < 0, index + length, index)


def _run(part: slice, length: Any) -> tuple[Any, int, Any]:
    """A slice's start, step and count, as slice.indices() works them out."""
    if _is_whole(part):
        return wide(0), 1, length
    step = 1 if part.step is None else operator.index(part.step)
    low, high = (wide(0), length) if step > 0 else (wide(-1), length - 1)
    start, stop = (
        default if end is None else tirx.Min(tirx.Max(_wrapped(wide(integer(end)), length), low), high)
        for end, default in zip((part.start, part.stop), (low, high) if step > 0 else (high, low), strict=True)
    )
    count = (tirx.Max(stop - start if step > 0 else start - stop, wide(0)) + abs(step) - 1) // abs(step)
    # A start that had to be clamped leaves nothing to visit, so a constant one stays constant.
    first = wide(part.start) if type(part.start) is int and part.start >= 0 and step > 0 else wide(integer(start))
    return first, step, wide(integer(count))

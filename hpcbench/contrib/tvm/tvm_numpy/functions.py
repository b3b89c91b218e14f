"""The NumPy functions that are tensor expressions. Each takes and returns Tensors."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Any

import numpy as np
from tvm import te, tirx

from hpcbench.contrib.tvm.tvm_numpy.indexing import get_item, set_item
from hpcbench.contrib.tvm.tvm_numpy.tensor import (
    Tensor,
    TensorView,
    as_tensor,
    computed,
    int64,
    integer,
    is_one,
    scalar,
    stage,
)

SAME_NAME = ("exp", "log", "log2", "log1p", "sqrt", "sin", "cos", "tan", "tanh", "floor", "ceil", "hypot", "power")
UFUNCS: dict[str, Callable[..., Any]] = {name: getattr(tirx, name) for name in SAME_NAME} | {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": te.floordiv,
    "remainder": te.floormod,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "absolute": te.abs,
    "maximum": tirx.Max,
    "minimum": tirx.Min,
    "rint": te.nearbyint,
    "less": tirx.LT,
    "less_equal": tirx.LE,
    "greater": tirx.GT,
    "greater_equal": tirx.GE,
    "equal": tirx.EQ,
    "not_equal": tirx.NE,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}
REDUCERS = {"add": te.sum, "maximum": te.max, "minimum": te.min}
LARGEST_MULTIPLIED_POWER = 8


def apply_ufunc(ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Tensor:
    """Do what NumPy asks of `__array_ufunc__`. With `out`, as for `y += x`, the result is written there."""
    name = ufunc.__name__
    if method == "reduce" and name in REDUCERS:
        options.setdefault("axis", 0)
        result = _reduce(name, *operands, **options)
    elif method != "__call__" or options or name not in (*UFUNCS, "matmul"):
        raise NotImplementedError(f"it does not translate {name}.{method}".removesuffix(".__call__"))
    elif name == "matmul":
        result = _matmul(*operands)
    else:
        result = _elementwise(ufunc, *operands)
    if out is None or not out[0].ndim:  # `x += 1` makes a new scalar
        return result
    target = out[0]
    if not isinstance(target, Tensor):
        raise NotImplementedError("a conversion to a NumPy array or scalar")
    set_item(target, ..., result)
    return target


def _elementwise(ufunc: np.ufunc, *operands: Any) -> Tensor:
    """Apply a ufunc, in the types that NumPy would choose."""
    tensors = [as_tensor(each) for each in operands]
    *types, result_type = ufunc.resolve_dtypes((*map(_promotion_type, tensors), None))
    function = UFUNCS[ufunc.__name__]
    if ufunc is np.power and type(operands[1]) is int and 1 <= operands[1] <= LARGEST_MULTIPLIED_POWER:
        function = partial(_multiplied_power, operands[1])
    return _map(function, tensors, types, result_type)


def _multiplied_power(exponent: int, base: Any, _converted_exponent: Any) -> Any:
    return math.prod([base] * (exponent - 1), start=base)


def _promotion_type(tensor: Tensor) -> Any:
    """Return the type by which NumPy promotes a value: Python's own for a weak scalar, and otherwise its dtype."""
    if tensor.weak:
        return {"f": float, "i": int}.get(tensor.dtype.kind, tensor.dtype)
    return tensor.dtype


def _common_length(lengths: Sequence[Any]) -> Any:
    """Return the length of axes that are broadcast together. They are equal or 1, so take the simplest expression."""
    return min((each for each in lengths if not is_one(each)), key=lambda each: len(repr(each)), default=1)


def _map(function: Callable[..., Any], tensors: Sequence[Tensor], types: Sequence[Any], dtype: Any) -> Tensor:
    """Apply a function to the elements of tensors, which are broadcast together and converted to `types`."""
    ndim = max(each.ndim for each in tensors)
    shape = []
    for from_end in range(ndim, 0, -1):
        shape.append(_common_length([each.axes[-from_end] for each in tensors if from_end <= each.ndim]))
    operands = [each.broadcast(shape, type_) for each, type_ in zip(tensors, types, strict=True)]

    def element(*index: Any) -> Any:
        return function(*(operand(*index) for operand in operands))

    return computed(shape, dtype, element, weak=all(each.weak for each in tensors))


def _where(condition: Any, chosen: Any, other: Any) -> Tensor:
    tensors = [as_tensor(each) for each in (condition, chosen, other)]
    # result_type takes a Python number, such as float(), as weak, and the type float itself as float64.
    dtype = np.result_type(*(_promotion_type(each)() if each.weak else each.dtype for each in tensors[1:]))
    return _map(tirx.Select, tensors, (bool, dtype, dtype), dtype)


def _clip(tensor: Tensor, low: Any, high: Any) -> Tensor:
    return _elementwise(np.minimum, _elementwise(np.maximum, tensor, low), high)


def _reduce(name: str, tensor: Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """Reduce with the ufunc of this name."""
    all_axes = range(tensor.ndim)
    axes = all_axes if axis is None else [int(each) % tensor.ndim for each in np.atleast_1d(axis)]
    dtype = dtype or getattr(np, name).reduce(np.ones(1, tensor.dtype)).dtype
    reduced = {each: te.reduce_axis((int64(0), int64(tensor.axes[each])), f"k{each}") for each in axes}
    kept = [each for each in all_axes if each not in reduced]
    operand = tensor.broadcast(tensor.axes, dtype)

    def element(*index: Any) -> Any:
        at = dict(zip(kept, index, strict=True)) | {each: loop.var for each, loop in reduced.items()}
        return REDUCERS[name](operand(*(at[each] for each in all_axes)), axis=list(reduced.values()))

    shape = [tensor.axes[each] for each in kept]
    result = Tensor(shape, dtype, stage(shape, element))
    if keepdims:
        return get_item(result, tuple(None if each in reduced else slice(None) for each in all_axes))
    return result


def _mean(tensor: Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    lengths = tensor.shape if axis is None else [tensor.shape[each] for each in np.atleast_1d(axis)]
    count: Any = 1
    for length in lengths:
        are_constant = isinstance(count, int) and isinstance(length, int)
        count = count * length if are_constant else _elementwise(np.multiply, count, length)
    return _elementwise(np.divide, _reduce("add", tensor, axis, dtype, keepdims), count)


def _count_nonzero(tensor: Tensor, axis: Any = None) -> Tensor:
    return _reduce("add", _elementwise(np.not_equal, tensor, 0), axis)


def _einsum(formula: str, *tensors: Tensor, optimize: Any = None) -> Tensor:
    inputs, arrow, kept = formula.replace(" ", "").partition("->")
    if "." in formula or not arrow:
        raise NotImplementedError("an einsum that does not name all its axes")
    terms = inputs.split(",")
    dtype = np.result_type(*(each.dtype for each in tensors))
    lengths = _lengths_by_letter(terms, tensors)
    summed = {
        letter: te.reduce_axis((int64(0), int64(length)), letter)
        for letter, length in lengths.items()
        if letter not in kept
    }
    factors = [each.broadcast(each.axes, dtype) for each in tensors]

    def element(*index: Any) -> Any:
        at = dict(zip(kept, index, strict=True)) | {letter: loop.var for letter, loop in summed.items()}
        first, *rest = [factor(*map(at.get, term)) for factor, term in zip(factors, terms, strict=True)]
        product = math.prod(rest, start=first)
        return te.sum(product, axis=list(summed.values())) if summed else product

    shape = [lengths[letter] for letter in kept]
    return Tensor(shape, dtype, stage(shape, element))


def _lengths_by_letter(terms: Sequence[str], tensors: Sequence[Tensor]) -> dict[str, Any]:
    found: dict[str, list[Any]] = {}
    for term, tensor in zip(terms, tensors, strict=True):
        for letter, length in zip(term, tensor.axes, strict=True):
            found.setdefault(letter, []).append(length)
    return {letter: _common_length(lengths) for letter, lengths in found.items()}


def _matmul(left: Tensor, right: Tensor) -> Tensor:
    """Write the product as an einsum. A vector has no row or column, and axes before the last two are a batch."""
    batch = ascii_lowercase[: max(left.ndim, right.ndim, 2) - 2]

    def batch_of(tensor: Tensor) -> str:
        return batch[len(batch) - max(tensor.ndim - 2, 0) :]

    row = "x" if left.ndim > 1 else ""
    column = "z" if right.ndim > 1 else ""
    return _einsum(f"{batch_of(left)}{row}y,{batch_of(right)}y{column}->{batch}{row}{column}", left, right)


def _transpose(tensor: Tensor, *order: Any) -> Tensor:
    axes = [int(each) % tensor.ndim for each in np.ravel(order)]
    if not axes:
        axes = list(reversed(range(tensor.ndim)))
    shape = [tensor.axes[axis] for axis in axes]
    return TensorView(tensor, shape, lambda *index: [index[at] for at in np.argsort(axes)])


def _reshape(tensor: Tensor, *shape: Any) -> Tensor:
    lengths = _lengths(shape[0] if len(shape) == 1 else shape)
    known = [length for length in lengths if not _is_inferred(length)]
    for axis, length in enumerate(lengths):
        if _is_inferred(length):
            lengths[axis] = math.prod(tensor.axes) // math.prod(known)

    def to_base(*index: Any) -> list[Any]:
        flat = sum(at * math.prod(lengths[axis + 1 :]) for axis, at in enumerate(index))
        return [flat // math.prod(tensor.axes[axis + 1 :]) % length for axis, length in enumerate(tensor.axes)]

    return TensorView(tensor, lengths, to_base)


def _is_inferred(length: Any) -> bool:
    return isinstance(length, int) and length == -1


def _lengths(shape: Any) -> list[Any]:
    """Read a shape, which may be a single length."""
    lengths = shape if isinstance(shape, tuple | list) else [shape]
    return [integer(length) for length in lengths]


def _full(shape: Any, value: Any, dtype: Any = None) -> Tensor:
    lengths = _lengths(shape)
    filling = as_tensor(value)
    dtype = dtype or filling.dtype
    return Tensor(lengths, dtype, filling.broadcast(lengths, dtype))


def _zeros(shape: Any, dtype: Any = float) -> Tensor:
    return _full(shape, 0, dtype)


def _zeros_like(tensor: Tensor, dtype: Any = None) -> Tensor:
    return _full(tensor.axes, 0, dtype or tensor.dtype)


def _arange(*ends: Any, dtype: Any = np.int64) -> Tensor:
    if len(ends) > 2 or any(as_tensor(end).dtype.kind == "f" for end in ends):
        raise NotImplementedError("an arange with a step or with reals")
    start = int64(integer(ends[0] if len(ends) == 2 else 0))
    stop = int64(integer(ends[-1]))
    return Tensor([tirx.Max(stop - start, int64(0))], dtype, lambda at: (start + at).astype(np.dtype(dtype).name))


def _astype(tensor: Tensor, dtype: Any = None) -> Tensor:
    dtype = dtype or tensor.dtype
    return Tensor(tensor.axes, dtype, tensor.broadcast(tensor.axes, dtype))


# These take no array that NumPy could dispatch on, so they replace NumPy's own.
CONSTRUCTORS: dict[str, Callable[..., Tensor]] = {
    "arange": _arange,
    "empty": _zeros,
    "full": _full,
    "ones": lambda shape, dtype=float: _full(shape, 1, dtype),
    "zeros": _zeros,
}
# These are NumPy's functions, and an array's methods too.
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "T": _transpose,
    "astype": _astype,
    "clip": _clip,
    "copy": _astype,
    "count_nonzero": _count_nonzero,
    "einsum": _einsum,
    "empty_like": _zeros_like,
    "max": partial(_reduce, "maximum"),
    "mean": _mean,
    "min": partial(_reduce, "minimum"),
    "outer": lambda left, right: _einsum("i,j->ij", left, right),
    "ravel": lambda tensor: _reshape(tensor, -1),
    "reshape": _reshape,
    "size": lambda tensor: scalar(int64(math.prod(tensor.axes)), "int64"),
    "sum": partial(_reduce, "add"),
    "transpose": _transpose,
    "where": _where,
    "zeros_like": _zeros_like,
}

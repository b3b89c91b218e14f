"""The NumPy functions that are tensor expressions."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Any

import numpy as np
from tvm import te, tirx

from hpcbench.contrib.tvm.tvm_numpy.array import (
    Array,
    as_array,
    computed,
    integer,
    is_one,
    scalar,
    stage,
    wide,
)

ALIKE = ("exp", "log", "log2", "log1p", "sqrt", "sin", "cos", "tan", "tanh", "floor", "ceil", "hypot", "power")
UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: getattr(tirx, name) for name in ALIKE},
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv},
    **{"floor_divide": te.floordiv, "remainder": te.floormod, "negative": operator.neg, "square": lambda x: x * x},
    **{"absolute": te.abs, "maximum": tirx.Max, "minimum": tirx.Min, "rint": te.nearbyint},
    **{"less": tirx.LT, "less_equal": tirx.LE, "greater": tirx.GT, "greater_equal": tirx.GE},
    **{"equal": tirx.EQ, "not_equal": tirx.NE, "left_shift": operator.lshift, "right_shift": operator.rshift},
    **{"bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor},
}
REDUCERS = {"add": te.sum, "maximum": te.max, "minimum": te.min}


def apply_ufunc(ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Array:
    name = ufunc.__name__
    if method == "reduce" and name in REDUCERS:
        options.setdefault("axis", 0)
        result = _reduce(name, *operands, **options)
    elif method != "__call__" or options or name not in (*UFUNCS, "matmul"):
        raise NotImplementedError(f"it does not translate {name}.{method}".removesuffix(".__call__"))
    elif name == "matmul":
        result = _matmul(*operands)
    else:
        arrays = [as_array(each) for each in operands]
        *types, result_type = ufunc.resolve_dtypes((*map(_type, arrays), None))
        function = UFUNCS[name]
        if name == "power" and type(operands[1]) is int and 1 <= operands[1] <= 8:
            function = lambda x, _: math.prod([x] * (operands[1] - 1), start=x)  # noqa: E731
        result = _map(function, arrays, types, result_type)
    if out is None or not out[0].ndim:  # `x += 1` makes a new scalar
        return result
    out[0][...] = result
    return as_array(out[0])


def _type(array: Array) -> Any:
    return {"f": float, "i": int}.get(array.dtype.kind, array.dtype) if array.weak else array.dtype


def _common(lengths: Sequence[Any]) -> Any:
    """Lengths that meet are equal, or 1. The shortest way to write them is taken."""
    return min((each for each in lengths if not is_one(each)), key=lambda each: len(repr(each)), default=1)


def _map(function: Callable[..., Any], arrays: Sequence[Array], types: Sequence[Any], dtype: Any) -> Array:
    rank = max(each.ndim for each in arrays)
    shape = [_common([each.axes[axis] for each in arrays if -axis <= each.ndim]) for axis in range(-rank, 0)]
    elements = [each.spread(shape, type_) for each, type_ in zip(arrays, types, strict=True)]
    weak = all(each.weak for each in arrays)
    return computed(shape, dtype, lambda *index: function(*(each(*index) for each in elements)), weak=weak)


def _where(condition: Any, chosen: Any, other: Any) -> Array:
    arrays = [as_array(each) for each in (condition, chosen, other)]
    dtype = np.result_type(*(_type(each)() if each.weak else each.dtype for each in arrays[1:]))
    return _map(tirx.Select, arrays, (bool, dtype, dtype), dtype)


def _reduce(name: str, array: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Array:
    axes = range(array.ndim) if axis is None else [int(each) % array.ndim for each in np.atleast_1d(axis)]
    dtype = dtype or getattr(np, name).reduce(np.ones(1, array.dtype)).dtype
    over = {axis: te.reduce_axis((wide(0), wide(array.axes[axis])), f"k{axis}") for axis in axes}
    kept = [axis for axis in range(array.ndim) if axis not in over]
    get = array.spread(array.axes, dtype)

    def element(*index: Any) -> Any:
        at = dict(zip(kept, index, strict=True)) | {axis: each.var for axis, each in over.items()}
        return REDUCERS[name](get(*(at[axis] for axis in range(array.ndim))), axis=list(over.values()))

    shape = [array.axes[axis] for axis in kept]
    result = Array(shape, dtype, stage(shape, element))
    return result[tuple(None if axis in over else slice(None) for axis in range(array.ndim))] if keepdims else result


def _mean(array: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    lengths = array.shape if axis is None else [array.shape[each] for each in np.atleast_1d(axis)]
    return _reduce("add", array, axis, dtype, keepdims) / math.prod(lengths)


def _einsum(formula: str, *arrays: Array, optimize: Any = None) -> Array:
    inputs, arrow, kept = formula.replace(" ", "").partition("->")
    if "." in formula or not arrow:
        raise NotImplementedError("an einsum that does not name all its axes")
    terms, dtype = inputs.split(","), np.result_type(*(each.dtype for each in arrays))
    named = [pair for term, each in zip(terms, arrays, strict=True) for pair in zip(term, each.axes, strict=True)]
    lengths = {letter: _common([length for other, length in named if other == letter]) for letter, _ in named}
    over = {letter: te.reduce_axis((wide(0), wide(n)), letter) for letter, n in lengths.items() if letter not in kept}
    factors = [each.spread(each.axes, dtype) for each in arrays]

    def element(*index: Any) -> Any:
        at = dict(zip(kept, index, strict=True)) | {letter: each.var for letter, each in over.items()}
        first, *rest = (get(*map(at.get, term)) for get, term in zip(factors, terms, strict=True))
        product = math.prod(rest, start=first)
        return te.sum(product, axis=list(over.values())) if over else product

    shape = [lengths[letter] for letter in kept]
    return Array(shape, dtype, stage(shape, element))


def _matmul(left: Array, right: Array) -> Array:
    batch = ascii_lowercase[: max(left.ndim, right.ndim, 2) - 2]
    row, column = "x" * (left.ndim > 1), "z" * (right.ndim > 1)
    own = [batch[len(batch) - max(each.ndim - 2, 0) :] for each in (left, right)]
    return _einsum(f"{own[0]}{row}y,{own[1]}y{column}->{batch}{row}{column}", left, right)


def _transpose(array: Array, *order: Any) -> Array:
    axes = [int(each) % array.ndim for each in np.ravel(order)] or list(range(array.ndim))[::-1]
    return array.view([array.axes[axis] for axis in axes], lambda *index: [index[at] for at in np.argsort(axes)])


def _reshape(array: Array, *shape: Any) -> Array:
    asked = _lengths(shape[0] if len(shape) == 1 else shape)
    known = [each for each in asked if not (isinstance(each, int) and each == -1)]
    lengths = [each if any(each is k for k in known) else math.prod(array.axes) // math.prod(known) for each in asked]

    def to_own(*index: Any) -> list[Any]:
        flat = sum(at * math.prod(lengths[axis + 1 :]) for axis, at in enumerate(index))
        return [flat // math.prod(array.axes[axis + 1 :]) % length for axis, length in enumerate(array.axes)]

    return array.view(lengths, to_own)


def _lengths(shape: Any) -> list[Any]:
    return [integer(each) for each in (shape if isinstance(shape, tuple | list) else [shape])]


def _full(shape: Any, value: Any, dtype: Any = None) -> Array:
    lengths, dtype = _lengths(shape), dtype or as_array(value).dtype
    return Array(lengths, dtype, as_array(value).spread(lengths, dtype))


def _arange(*ends: Any, dtype: Any = np.int64) -> Array:
    if len(ends) > 2 or any(as_array(end).dtype.kind == "f" for end in ends):
        raise NotImplementedError("an arange with a step or with reals")
    start, stop = (wide(integer(end)) for end in (0, *ends)[-2:])
    return Array([tirx.Max(stop - start, wide(0))], dtype, lambda at: (start + at).astype(np.dtype(dtype).name))


def _astype(array: Array, dtype: Any = None) -> Array:
    return Array(array.axes, dtype or array.dtype, array.spread(array.axes, dtype or array.dtype))


# These take no array that NumPy could dispatch on, so they replace its own.
MAKERS: dict[str, Callable[..., Any]] = {
    "full": _full,
    "arange": _arange,
    "ones": lambda shape, dtype=float: _full(shape, 1, dtype),
    **dict.fromkeys(("zeros", "empty"), lambda shape, dtype=float: _full(shape, 0, dtype)),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{"sum": partial(_reduce, "add"), "max": partial(_reduce, "maximum"), "min": partial(_reduce, "minimum")},
    **{"mean": _mean, "where": _where, "einsum": _einsum, "astype": _astype, "copy": _astype},
    **{"T": _transpose, "transpose": _transpose, "reshape": _reshape, "ravel": lambda array: _reshape(array, -1)},
    "size": lambda array: scalar(wide(math.prod(array.axes)), "int64"),
    "outer": lambda left, right: _einsum("i,j->ij", left, right),
    "clip": lambda array, low, high: np.minimum(np.maximum(array, low), high),
    "count_nonzero": lambda array, axis=None: _reduce("add", array != 0, axis),
    **dict.fromkeys(("zeros_like", "empty_like"), lambda array, dtype=None: _full(array.axes, 0, dtype or array.dtype)),
}

"""A stand-in for a NumPy array, whose elements are TVM expressions of their index."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import tvm
from numpy.lib.mixins import NDArrayOperatorsMixin
from tvm import te, tirx

Element = Callable[..., Any]  # from an index to an expression


def integer(value: Any) -> Any:
    """A length or an index, simplified, as a Python int where it is constant."""
    if isinstance(value, Array):
        value = value.read()().astype("int64")
    if isinstance(value, tvm.ir.Expr):
        value = tvm.sym.Analyzer().simplify(value)
    return int(value) if isinstance(value, int | np.integer | tirx.IntImm) else value


def wide(value: Any) -> Any:
    return tirx.const(value, "int64") if isinstance(value, int) else value


def is_one(length: Any) -> bool:
    return isinstance(length, int) and length == 1


class Array(NDArrayOperatorsMixin):
    """`read` gives the elements as they are now. A view reads and writes through the array that it shows.

    A `weak` scalar stands for a Python number, which takes the type of the array that it meets.
    """

    def __init__(self, shape: Sequence[Any], dtype: Any, element: Element, *, weak: bool = False) -> None:
        self.axes, self.dtype, self.weak = tuple(map(integer, shape)), np.dtype(dtype), weak
        self.ndim, self._element = len(self.axes), element
        self.read: Callable[[], Element] = lambda: self._element
        self.write: Callable[[Element], None] = self._replace

    def _replace(self, element: Element) -> None:
        self._element = computed(self.axes, self.dtype, element).read()

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(length if isinstance(length, int) else scalar(length, "int64") for length in self.axes)

    def view(self, shape: Sequence[Any], to_own: Element, put: Callable[[Element], Element] | None = None) -> "Array":
        def write(element: Element) -> None:
            if put is None:
                raise NotImplementedError("a write through an index array, or to a reshaped or transposed array")
            self.write(put(element))

        def read() -> Element:
            now = self.read()
            return lambda *index: now(*to_own(*index))

        view = Array(shape, self.dtype, read())
        view.read, view.write = read, write
        return view

    def spread(self, shape: Sequence[Any], dtype: Any) -> Element:
        """Its elements, broadcast and converted."""
        now, name = self.read(), np.dtype(dtype).name
        extra = [wide(0)] * max(0, self.ndim - len(shape))

        def element(*index: Any) -> Any:
            own = zip([*extra, *index][len(extra) + len(index) - self.ndim :], self.axes, strict=True)
            return now(*(wide(0) if is_one(length) else at for at, length in own)).astype(name)

        return element

    def __getitem__(self, key: Any) -> "Array":
        from hpcbench.contrib.tvm.tvm_numpy.indexing import indexed

        part = indexed(self, key)
        return part if part.ndim else Array((), self.dtype, part.read())  # NumPy copies a single element

    def __setitem__(self, key: Any, value: Any) -> None:
        from hpcbench.contrib.tvm.tvm_numpy.indexing import indexed

        part = indexed(self, key)
        part.write(as_array(value).spread(part.axes, self.dtype))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        from hpcbench.contrib.tvm.tvm_numpy.functions import apply_ufunc

        return apply_ufunc(ufunc, method, *operands, **options)

    def __array_function__(self, function: Any, _types: Any, args: Any, options: Any) -> Any:
        return _function(function.__name__)(*args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _function(name)(self) if name in ("T", "size") else partial(_function(name), self)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iub" or not isinstance(value := integer(self), int):
            raise NotImplementedError("a Python loop, branch or number that depends on a size or on the data")
        return value

    __float__ = __int__ = __index__

    def __bool__(self) -> bool:
        return bool(self.__index__())

    def __iter__(self) -> Iterator["Array"]:
        return (self[index] for index in range(self.shape[0]))

    def __array__(self, *_args: Any, **_options: Any) -> Any:
        raise NotImplementedError("a conversion to a NumPy array or scalar")


def _function(name: str) -> Callable[..., Any]:
    from hpcbench.contrib.tvm.tvm_numpy.functions import FUNCTIONS

    if name not in FUNCTIONS:
        raise NotImplementedError(f"it does not translate {name}")
    return FUNCTIONS[name]


def scalar(expression: Any, dtype: Any, *, weak: bool = True) -> Array:
    return Array((), dtype, lambda: expression, weak=weak)


def as_array(value: Any) -> Array:
    if isinstance(value, Array):
        return value
    if np.ndim(value) or np.iscomplexobj(value):
        raise NotImplementedError("a table of constants, or a complex number")
    constant = np.asarray(value)
    return scalar(tirx.const(constant.item(), constant.dtype.name), constant.dtype, weak=type(value) in (int, float))


def stage(shape: Sequence[Any], element: Element) -> Any:
    return te.compute([wide(length) for length in shape], element, name="stage")


def computed(shape: Sequence[Any], dtype: Any, element: Element, *, weak: bool = False) -> Array:
    """A stage of its own, which the schedule may inline. A scalar stays an expression, so that it can be a length."""
    return Array(shape, dtype, stage(shape, element)) if shape else scalar(element(), dtype, weak=weak)

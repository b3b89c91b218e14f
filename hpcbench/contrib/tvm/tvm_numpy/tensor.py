"""An array whose elements are TVM expressions of their index."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import te, tirx

Element = Callable[..., Any]  # from an index, one argument for each axis, to an expression


class Tensor:
    """`axes` are its lengths, each a Python int or a TVM expression.

    A `weak` scalar stands for a Python number, which takes the type of the array that it meets.
    """

    def __init__(self, shape: Sequence[Any], dtype: Any, element: Element, *, weak: bool = False) -> None:
        self.axes = tuple(integer(length) for length in shape)
        self.ndim = len(self.axes)
        self.dtype = np.dtype(dtype)
        self.weak = weak
        self._element = element

    @property
    def shape(self) -> tuple[Any, ...]:
        """The lengths as values that NumPy's functions take: an int, or a scalar Tensor."""
        return tuple(length if isinstance(length, int) else scalar(length, "int64") for length in self.axes)

    def read(self) -> Element:
        """Return the elements as they are now. A later write does not change what was read."""
        return self._element

    def write(self, element: Element) -> None:
        """Replace all the elements."""
        self._element = computed(self.axes, self.dtype, element).read()

    def broadcast(self, shape: Sequence[Any], dtype: Any) -> Element:
        """Return the elements as they are now, broadcast to a shape and converted to a type."""
        now = self.read()
        type_name = np.dtype(dtype).name
        leading = [int64(0)] * max(0, self.ndim - len(shape))  # for axes of length 1 that the shape lacks

        def element(*index: Any) -> Any:
            padded = [*leading, *index]
            trailing = padded[len(padded) - self.ndim :]
            own = [int64(0) if is_one(length) else at for at, length in zip(trailing, self.axes, strict=True)]
            return now(*own).astype(type_name)

        return element

    def __index__(self) -> int:
        """Return the value of a constant integer. Python cannot go on with any other."""
        if self.ndim == 0 and self.dtype.kind in "iub":
            value = integer(self)
            if isinstance(value, int):
                return value
        raise NotImplementedError("a Python loop, branch or number that depends on a size or on the data")


class TensorView(Tensor):
    """A tensor that reads and writes through another, as a slice or a transpose does.

    `to_base` maps an index of the view to one of the base. `merge` turns the view's new elements into all of the
    base's. Without it the view cannot be written.
    """

    def __init__(
        self,
        base: Tensor,
        shape: Sequence[Any],
        to_base: Callable[..., Sequence[Any]],
        merge: Callable[[Element], Element] | None = None,
    ) -> None:
        self._base = base
        self._to_base = to_base
        self._merge = merge
        super().__init__(shape, base.dtype, self.read())

    def read(self) -> Element:
        now = self._base.read()
        return lambda *index: now(*self._to_base(*index))

    def write(self, element: Element) -> None:
        if self._merge is None:
            raise NotImplementedError("a write through an index array, or to a reshaped or transposed array")
        self._base.write(self._merge(element))


def integer(value: Any) -> Any:
    """Simplify a length or an index. Return a Python int where it is constant."""
    if isinstance(value, Tensor):
        value = value.read()().astype("int64")
    if isinstance(value, tvm.ir.Expr):
        value = tvm.sym.Analyzer().simplify(value)
    return int(value) if isinstance(value, int | np.integer | tirx.IntImm) else value


def int64(value: Any) -> Any:
    """Turn a Python int into a 64-bit constant, where TVM would make a 32-bit one. An expression stays as it is."""
    return tirx.const(value, "int64") if isinstance(value, int) else value


def is_one(length: Any) -> bool:
    return isinstance(length, int) and length == 1


def scalar(expression: Any, dtype: Any, *, weak: bool = True) -> Tensor:
    return Tensor((), dtype, lambda: expression, weak=weak)


def as_tensor(value: Any) -> Tensor:
    """Return a Tensor as it is, and a number as a constant."""
    if isinstance(value, Tensor):
        return value
    if np.ndim(value) or np.iscomplexobj(value):
        raise NotImplementedError("a table of constants, or a complex number")
    constant = np.asarray(value)
    return scalar(tirx.const(constant.item(), constant.dtype.name), constant.dtype, weak=type(value) in (int, float))


def stage(shape: Sequence[Any], element: Element) -> Any:
    """Return a stage of the computation: a loop nest that fills an array, unless the schedule inlines it."""
    return te.compute([int64(length) for length in shape], element, name="stage")


def computed(shape: Sequence[Any], dtype: Any, element: Element, *, weak: bool = False) -> Tensor:
    """Return a tensor that is a stage of its own. A scalar stays an expression, so that it can be a length."""
    if not shape:
        return scalar(element(), dtype, weak=weak)
    return Tensor(shape, dtype, stage(shape, element))

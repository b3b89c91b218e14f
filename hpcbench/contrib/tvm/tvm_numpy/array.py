"""The stand-in for a NumPy array that reference.py is given."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from hpcbench.contrib.tvm.tvm_numpy.functions import FUNCTIONS, apply_ufunc
from hpcbench.contrib.tvm.tvm_numpy.indexing import get_item, set_item
from hpcbench.contrib.tvm.tvm_numpy.tensor import Tensor

PROPERTIES = ("T", "size")  # the FUNCTIONS that an array has as attributes, and not as methods


class Array(NDArrayOperatorsMixin):
    """Gives a Tensor NumPy's operators and methods, and intercepts NumPy's functions."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.dtype = tensor.dtype
        self.ndim = tensor.ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(_wrapped(length) for length in self.tensor.shape)

    def __getitem__(self, key: Any) -> Any:
        return on_arrays(get_item)(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        on_arrays(set_item)(self, key, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return on_arrays(apply_ufunc)(ufunc, method, *operands, **options)

    def __array_function__(self, function: Any, _types: Any, args: Any, options: Any) -> Any:
        return _function(function.__name__)(*args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        method = partial(_function(name), self)
        return method() if name in PROPERTIES else method

    def __index__(self) -> int:
        return operator.index(self.tensor)

    __float__ = __int__ = __index__

    def __bool__(self) -> bool:
        return bool(self.__index__())

    def __iter__(self) -> Iterator["Array"]:
        return (self[index] for index in range(self.shape[0]))

    def __array__(self, *_args: Any, **_options: Any) -> Any:
        raise NotImplementedError("a conversion to a NumPy array or scalar")


def on_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function on Tensors into one that takes and returns Arrays."""

    def call(*args: Any, **options: Any) -> Any:
        unwrapped_options = {name: _unwrapped(value) for name, value in options.items()}
        return _wrapped(function(*_unwrapped(args), **unwrapped_options))

    return call


def _function(name: str) -> Callable[..., Any]:
    if name not in FUNCTIONS:
        raise NotImplementedError(f"it does not translate {name}")
    return on_arrays(FUNCTIONS[name])


def _wrapped(value: Any) -> Any:
    return Array(value) if isinstance(value, Tensor) else value


def _unwrapped(value: Any) -> Any:
    """Replace each Array with its Tensor, also inside a shape, a subscript or a slice."""
    if isinstance(value, Array):
        return value.tensor
    if isinstance(value, tuple):
        return tuple(_unwrapped(item) for item in value)
    if isinstance(value, list):
        return [_unwrapped(item) for item in value]
    if isinstance(value, slice):
        return slice(*_unwrapped((value.start, value.stop, value.step)))
    return value

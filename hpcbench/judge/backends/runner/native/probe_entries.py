"""Puts a prober between a Python runner and the kernel file: its module, its extension or its ctypes library.

The kernel's own code sees its functions unchanged. This file cannot import hpcbench.
"""

import ctypes
import threading
import types
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader, SourceFileLoader
from pathlib import Path
from typing import Any

from probe_arrays import addresses_in, arrays_at, as_array, leaves  # type: ignore[import-not-found]
from probe_calls import CallProber, ProbedCall  # type: ignore[import-not-found]

CALLED_METHODS = ("apply", "forward", "run")
inside = threading.Lock()  # held during a call, so that the calls that it makes itself are left alone


class ProbedCallable:
    """Stands for something that the runner may call."""

    def __init__(self, name: str, target: Any, prober: CallProber, is_native: bool) -> None:
        vars(self).update(_name=name, _target=target, _prober=prober, _is_native=is_native)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._target)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._target, name)
        return self._wrapped(value) if name in CALLED_METHODS else value

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._target, name, value)

    def __getitem__(self, grid: Any) -> Any:
        return self._wrapped(self._target[grid])

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if not inside.acquire(blocking=False):
            return self._target(*arguments, **options)
        try:
            call = self._call(arguments, options)
            is_probed = call.arrays and not isinstance(self._target, type)
            return self._wrapped(self._prober.make(call) if is_probed else call.run())
        finally:
            inside.release()

    def _wrapped(self, value: Any) -> Any:
        """Wrap a value that can be called. What a function builds and returns may be the kernel, as in FlyDSL."""
        return ProbedCallable(self._name, value, self._prober, self._is_native) if _may_compute(value) else value

    def _call(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> ProbedCall:
        """Sort the arguments into arrays and scalars. A native function may be given an array as its address."""
        arrays = []
        scalars = []
        addresses: list[int] = []
        for value in leaves([arguments, options]):
            may_be_address = self._is_native and not hasattr(value, "_arr")
            if may_be_address and (found := addresses_in(value)):
                addresses += found
            elif array := as_array(value):
                arrays.append(array)
            else:
                plain = getattr(value, "value", value)  # ctypes wraps its numbers
                if isinstance(plain, int | float | str | None):
                    scalars.append(plain)
        if addresses:
            arrays += arrays_at(tuple(addresses))
        named = {f"argument {index}": array for index, array in enumerate(arrays)}
        has_result = getattr(self._target, "restype", None) is not ctypes.c_int  # ctypes gives that for void too
        return ProbedCall(
            self._name, lambda: self._target(*arguments, **options), named, repr(scalars)[:1000], has_result
        )


def _may_compute(value: Any) -> bool:
    if isinstance(value, type):
        return any(name in vars(value) for name in ("__call__", *CALLED_METHODS))
    return callable(value) and type(value) is not ProbedCallable


def install(kernel: str, records: str, only_watches: bool) -> Callable[[], None]:
    """Patch Python's loaders, and return what must be called at the runner's end.

    `records` lies at the top of the sandbox's folder.
    """
    prober = CallProber(records, only_watches=only_watches)
    is_native = not kernel.endswith(".py")

    def is_kernel_file(path: str | None) -> bool:
        real = Path(path or "/").resolve()
        if is_native:
            return real.is_relative_to(Path(records).parent) and real.is_file()
        return real == Path(kernel)

    class ProbedModule(types.ModuleType):
        def __getattribute__(self, name: str) -> Any:
            value = super().__getattribute__(name)
            if name.startswith("__") or inside.locked() or not _may_compute(value):
                return value
            return ProbedCallable(name, value, prober, is_native)

    loader: Any = ExtensionFileLoader if is_native else SourceFileLoader
    execute = loader.exec_module
    look_up = ctypes.CDLL.__getitem__

    def exec_module(self: Any, module: types.ModuleType) -> None:
        execute(self, module)
        if is_kernel_file(self.path):
            module.__class__ = ProbedModule

    def function_of(library: ctypes.CDLL, name: str) -> Any:
        function = look_up(library, name)
        return ProbedCallable(name, function, prober, is_native) if is_kernel_file(library._name) else function

    def close() -> None:
        with inside:
            prober.close_series()

    loader.exec_module = exec_module
    ctypes.CDLL.__getitem__ = function_of  # type: ignore[method-assign]
    return close

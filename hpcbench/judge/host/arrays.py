"""Filling, copying and comparing large arrays, on all the cores of a lane. native/arrays.c does the work."""

import ctypes
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_double, c_int64, c_uint64, c_void_p
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from hpcbench.kernels.dtypes import is_narrow, is_real
from hpcbench.kernels.reference import Array, poison

T = TypeVar("T")

BLOCK = 4096  # each thread's share is a multiple of this many elements
SHARED_FROM_BYTES = 2**21  # below this, waking a thread costs more than it saves


def load_routines(path: Path) -> ctypes.CDLL:
    """Load arrays.c, which has been compiled to `path`, and declare its functions."""
    routines = ctypes.CDLL(str(path))
    span = [c_int64, c_int64]
    signatures = {
        ("fill_f8", "fill_f4"): [c_void_p, *span, c_uint64, c_double, c_double],
        ("fill_i8", "fill_i4", "fill_i2", "fill_i1"): [c_void_p, *span, c_uint64, c_uint64, c_uint64],
        ("mismatch_f8", "mismatch_f4"): [c_void_p, c_void_p, *span, c_double, c_double],
        ("mismatch_bytes",): [c_void_p, c_void_p, *span],
        ("sweep",): [c_void_p, *span],
    }
    for names, arguments in signatures.items():
        for name in names:
            routine = getattr(routines, name)
            routine.argtypes = arguments
            routine.restype = c_int64
    return routines


class Arrays:
    """Works on flat, contiguous arrays. The caller takes one share of the work, and helper threads the rest."""

    def __init__(self, routines: ctypes.CDLL, cores: Sequence[int]) -> None:
        self._routines = routines
        self._threads = len(cores)
        others = cores[1:] or cores
        self._helpers = ThreadPoolExecutor(len(others), initializer=os.sched_setaffinity, initargs=(0, others))

    def close(self) -> None:
        self._helpers.shutdown()

    def fill(self, array: Array, seed: int, low: float, high: float) -> None:
        """Fill the array with uniform values from `low` to `high`, both included."""
        if is_narrow(array.dtype):
            wide = np.empty(array.size, np.float32)
            self.fill(wide, seed, low, high)
            self.copy(array, wide)
            return
        real = is_real(array.dtype)
        if not real:
            limits = np.iinfo(array.dtype)
            low = max(int(low), limits.min)
            high = min(int(high), limits.max)
        routine = getattr(self._routines, f"fill_{'f' if real else 'i'}{array.itemsize}")
        self._share(array, lambda start, stop: routine(array.ctypes.data, start, stop, seed, low, high - low))

    def poison(self, array: Array, seed: int) -> None:
        """Mark an output as unwritten."""
        self._share(array, lambda start, stop: poison(array[start:stop], seed))

    def copy(self, target: Array, source: Array) -> None:
        self._share(target, lambda start, stop: np.copyto(target[start:stop], source[start:stop], "unsafe"))

    def first_mismatch(self, expected: Array, actual: Array, relative: float, absolute: float) -> int | None:
        """Return the index of the first element that is outside the tolerance. Integers are compared exactly."""
        if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
            raise ValueError("only arrays of one type and length can be compared")
        if is_narrow(expected.dtype):  # too narrow to tell the poison from another NaN, so no NaN matches
            expected = expected.astype(np.float32)
            actual = actual.astype(np.float32)
            actual.view(np.int32)[np.isnan(actual)] = -1
        pair = (expected.ctypes.data, actual.ctypes.data)
        width = expected.itemsize

        def search(start: int, stop: int) -> int | None:
            if expected.dtype.kind == "f":
                index: int = getattr(self._routines, f"mismatch_f{width}")(*pair, start, stop, relative, absolute)
            else:
                index = self._routines.mismatch_bytes(*pair, start * width, stop * width) // width
            return index if index < stop else None

        return next((index for index in self._share(expected, search) if index is not None), None)

    def sweep_ns(self, arrays: Iterable[Array]) -> float:
        """Return how long the lane's cores need, at best, to read these arrays once."""

        def sweep(address: int, start: int, stop: int) -> int:
            began = time.thread_time_ns()  # on a busy machine the wall clock would add the wait for a core
            self._routines.sweep(address, start, stop)
            return time.thread_time_ns() - began

        total_ns = 0
        for array in arrays:
            total_ns += sum(self._share(array.view(np.uint8), partial(sweep, array.ctypes.data)))
        return total_ns / self._threads

    def _share(self, array: Array, work: Callable[[int, int], T]) -> list[T]:
        """Divide the array among the threads, and return each one's `work(start, stop)`, in order."""
        parts = min(self._threads, array.nbytes // SHARED_FROM_BYTES)
        if parts < 2:
            return [work(0, array.size)]
        step = math.ceil(array.size / (parts * BLOCK)) * BLOCK
        others = [self._helpers.submit(work, at, min(at + step, array.size)) for at in range(step, array.size, step)]
        return [work(0, step), *(each.result() for each in others)]

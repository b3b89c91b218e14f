"""A kernel's reference.py: the ground truth, and the values that it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcbench.core.errors import UserError, unknown
from hpcbench.core.files import read_text, shown
from hpcbench.kernels.dtypes import is_real, numpy_dtype, poison_byte
from hpcbench.kernels.expression import evaluate
from hpcbench.kernels.manifest import Arg, Intent, Kernel, Sizes

Array = NDArray[Any]
FLOAT_RANGE = (-1.0, 1.0)
INTEGER_RANGE = (0, 100)
TIES_SHARE = 0.3  # of the values, under Spread.TIES


class Spread(Enum):
    """Where in an arg's range its values lie."""

    WHOLE = auto()
    LOWER_HALF = auto()
    UPPER_HALF = auto()
    TIES = auto()  # many values are an end of the range, or zero


@dataclass(frozen=True)
class Draw:
    """The inputs of one call. An input array that is not in `values` is drawn as its arg says, from `seed`."""

    sizes: Sizes
    seed: int
    values: dict[str, Array]  # a scalar has no dimensions


def value_range(arg: Arg) -> tuple[float, float]:
    """Return the lowest and the highest value that an arg's elements are drawn from."""
    return arg.range or (FLOAT_RANGE if is_real(arg.dtype) else INTEGER_RANGE)


def normal(rng: np.random.Generator, arg: Arg, shape: tuple[int, ...]) -> Array:
    """Draw standard normal values in the arg's dtype."""
    wide = np.float64 if arg.dtype == "float64" else np.float32
    return np.asarray(rng.standard_normal(shape, wide), numpy_dtype(arg.dtype))


def poison(array: Array, seed: int) -> None:
    """Mark an output as unwritten. Wide reals become a NaN with every bit set, which no arithmetic produces."""
    array.view(np.uint8).fill(poison_byte(array.dtype, seed))


class Reference:
    """Runs a kernel's reference.py, in this process. Whatever is wrong with that code is a UserError.

    Only `_load`, `_inputs` and `_call` run the kernel's code, so a subclass that overrides them can run it elsewhere.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.source = read_text(kernel.reference_py)
        self._where = shown(kernel.reference_py)
        self._functions = self._load()
        if kernel.id not in self._functions:
            raise UserError(f"{self._where}: no function {kernel.id}({', '.join(kernel.manifest.args)}). Define it.")

    def draw(self, sizes: Sizes, seed: int, spread: Spread | None = None) -> Draw:
        """Draw the inputs of one call.

        Without a `spread`, arrays that inputs() does not make are left to the caller, who may have a faster generator.
        """
        rng = cache(lambda: np.random.default_rng(seed))  # seeding one is slow, and many draws need none
        values = self.conformed(self._inputs(rng(), sizes), sizes) if "inputs" in self._functions else {}
        for name, arg in self.kernel.manifest.args.items():
            if name in values or arg.intent is Intent.OUT:
                continue
            if arg.value is not None:
                values[name] = self._scalar(name, arg.value, sizes)
            elif not arg.shape:
                values[name] = _random_values(rng(), arg, (), None)
            elif spread:
                values[name] = _random_values(rng(), arg, arg.dimensions(sizes), spread)
        return Draw(sizes, seed, values)

    def answer(self, draw: Draw) -> dict[str, Array]:
        """Return the right outputs for a draw that has every input."""
        arrays = {}
        for name, arg in self.kernel.manifest.args.items():
            if arg.intent is Intent.OUT:
                arrays[name] = np.empty(arg.dimensions(draw.sizes), numpy_dtype(arg.dtype))
                poison(arrays[name], draw.seed + 1)  # not the judge's, so that two unwritten outputs differ
            else:
                arrays[name] = draw.values[name].copy()
                arrays[name].flags.writeable = arg.intent is not Intent.IN
        return self._call(f"{self.kernel.id}() at {dict(draw.sizes)}", arrays)

    def _load(self) -> list[str]:
        """Load reference.py, and return the names of its functions."""
        path = self.kernel.reference_py
        if self.kernel.manifest.origin:
            raise UserError(f"{self._where}: a suite's code runs only in the sandbox, so it cannot be used this way.")
        self._names: dict[str, Any] = {"__name__": "reference", "__file__": str(path)}
        self._run("loading it", lambda: exec(compile(self.source, path, "exec"), self._names))
        return [name for name, value in self._names.items() if callable(value)]

    def _inputs(self, rng: np.random.Generator, sizes: Sizes) -> dict[str, Any]:
        return dict(self._run("inputs()", lambda: dict(self._names["inputs"](rng, **sizes))))

    def _call(self, what: str, arrays: dict[str, Array]) -> dict[str, Array]:
        arguments = [array if array.ndim else array.item() for array in arrays.values()]
        self._run(what, lambda: self._names[self.kernel.id](*arguments))
        return {name: arrays[name] for name in self.kernel.outputs}

    def _scalar(self, name: str, expression: str, sizes: Sizes) -> Array:
        try:
            return np.array(evaluate(expression, sizes), self.kernel.manifest.args[name].dtype)
        except (ValueError, OverflowError) as error:
            raise UserError(f"{shown(self.kernel.folder / 'manifest.yaml')}: args.{name}.value: {error}.") from None

    def conformed(self, given: dict[str, Any], sizes: Sizes) -> dict[str, Array]:
        """Return the given inputs in the manifest's dtypes, or raise UserError for one that does not fit."""
        inputs = {name: arg for name, arg in self.kernel.manifest.args.items() if arg.intent is not Intent.OUT}
        values = {}
        for name, value in given.items():
            if name not in inputs:
                raise unknown("input", str(name), inputs, f"{self._where}: inputs()")
            array = np.asarray(value)
            dtype = numpy_dtype(inputs[name].dtype)
            shape = inputs[name].dimensions(sizes)
            converts = array.dtype.kind in "biu" or (is_real(array.dtype) and is_real(dtype))  # never real to integer
            if array.shape != shape or not converts:
                raise UserError(
                    f"{self._where}: inputs() gave {name} as {array.dtype} of shape {array.shape}, and the manifest"
                    f" says {dtype} of shape {shape}. Make them agree."
                )
            values[name] = np.asarray(array, dtype, order="C")
            if not is_real(dtype) and array.dtype != dtype and not np.array_equal(values[name], array):
                raise UserError(f"{self._where}: inputs() gave {name} values that do not fit {dtype}. Widen its dtype.")
        return values

    def _run(self, what: str, call: Callable[[], Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return call()
        except (Exception, SystemExit) as error:
            raise UserError(f"{self._where}: {what} raised {type(error).__name__}: {error}") from None


def _random_values(rng: np.random.Generator, arg: Arg, shape: tuple[int, ...], spread: Spread | None) -> Array:
    if arg.normal:
        return normal(rng, arg, shape)
    low, high = value_range(arg)
    if spread is Spread.LOWER_HALF:
        high = (low + high) / 2
    elif spread is Spread.UPPER_HALF:
        low = (low + high) / 2
    if is_real(arg.dtype):
        values = np.asarray(rng.uniform(low, high, shape), numpy_dtype(arg.dtype))
    else:
        limits = np.iinfo(arg.dtype)
        low = max(int(low), limits.min)
        high = min(int(high), limits.max)
        values = np.asarray(rng.integers(low, high, shape, np.dtype(arg.dtype), endpoint=True))
    if spread is Spread.TIES:
        special = np.array([low, high, 0 if low <= 0 <= high else low], values.dtype)
        values = np.where(rng.random(shape) < TIES_SHARE, rng.choice(special, shape), values)
    return values

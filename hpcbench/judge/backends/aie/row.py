"""One row of NPUEval's data set, as a kernel's folder keeps it."""

from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_record, shown
from hpcbench.core.record import Record
from hpcbench.kernels.dtypes import Dtype, is_real, numpy_dtype
from hpcbench.kernels.manifest import Identifier, Kernel
from hpcbench.kernels.reference import Array

ROW_FILE = "row.json"
MOST_BUFFERS = 16  # of each sort
REALS = {"bfloat16": "bfloat16", "float32": "float", "float64": "double"}


class VectorBuffer(Record):
    """One argument of a test vector. A row has it as `{NAME: VALUES, "dtype": TYPE}`, a number or nested lists."""

    name: str = Field(max_length=200)
    dtype: Dtype
    values: tuple[int | float, ...] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.keys() == cls.model_fields.keys():
            return given
        if "dtype" not in given or len(given) != 2:
            raise ValueError('a buffer has two keys: its name, and "dtype"')
        (name,) = given.keys() - {"dtype"}
        values = np.array(given[name], dtype=object).reshape(-1).tolist()
        if not all(type(value) in (int, float) for value in values):
            raise ValueError("its values must be numbers, in lists of equal length")
        return {"name": name, "dtype": given["dtype"], "values": values}

    @model_validator(mode="after")
    def _dtype_holds_values(self) -> Self:
        if not is_real(self.dtype):
            limits = np.iinfo(self.dtype)
            fits = all(limits.min <= value <= limits.max and value == int(value) for value in self.values)
        elif self.dtype in REALS:
            with np.errstate(over="ignore"):
                fits = all(abs(value) < 1e308 for value in self.values) and bool(np.isfinite(self.array()).all())
        else:
            raise ValueError(f"{self.dtype} is no type of an AI Engine. Use {', '.join(REALS)} or an integer type")
        if not fits:
            raise ValueError(f"{self.dtype} cannot hold all of its values")
        return self

    @property
    def c_type(self) -> str:
        return REALS.get(self.dtype, f"{self.dtype}_t")

    def array(self) -> Array:
        wide = np.array(self.values, np.float64 if is_real(self.dtype) else self.dtype)
        return wide.astype(numpy_dtype(self.dtype))


class Vectors(Record):
    """A task's one test vector: its inputs, and the output that they must give."""

    inputs: tuple[VectorBuffer, ...] = Field(min_length=1, max_length=MOST_BUFFERS)
    outputs: tuple[VectorBuffer]
    rtps: tuple[VectorBuffer, ...] | None = Field(None, max_length=MOST_BUFFERS)  # run-time parameters, passed by value

    @model_validator(mode="after")
    def _rtps_are_scalars(self) -> Self:
        if any(len(buffer.values) != 1 for buffer in self.rtps or ()):
            raise ValueError("each of rtps must be one number")
        return self

    @property
    def arguments(self) -> tuple[VectorBuffer, ...]:
        """Return the buffers in the order in which the kernel takes them."""
        return *self.inputs, *self.outputs, *(self.rtps or ())


class Tolerances(Record):
    atol: float = Field(0.01, ge=0)
    rtol: float = Field(0.01, ge=0)

    def outside(self, actual: Array, expected: Array) -> Array:
        """Return which elements are wrong.

        This compares as NPUEval does: in float32, integers too, with `rtol` scaled by the actual value. By that rule
        alone an infinity would pass for any value, so here it is wrong.
        """
        actual = actual.astype(np.float32)
        expected = expected.astype(np.float32)
        with np.errstate(all="ignore"):
            within = np.abs(actual - expected) <= self.atol + self.rtol * np.abs(actual)
        outside: Array = ~(within & np.isfinite(actual))
        return outside


class NpuEvalRow(Record):
    """One task."""

    model_config = ConfigDict(extra="ignore")

    kernel_name: Identifier
    prompt: str  # a comment, includes and an empty function
    canonical_solution: str  # that function's body, with its closing brace
    program_code: str  # the wrapper that an NPU calls
    test_vectors: Vectors
    tolerances: Tolerances = Tolerances()

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.kernel_name not in self.prompt or not self.prompt.rstrip().endswith("}"):
            raise ValueError(f"prompt must end with the empty function {self.kernel_name}")
        if self.wrapper not in self.program_code:
            raise ValueError(f"program_code must define {self.wrapper}")
        return self

    @property
    def wrapper(self) -> str:
        return f"{self.kernel_name}_wrapper"

    @property
    def canonical(self) -> str:
        """Return the task's own solution as a whole source."""
        return f"{self.prompt.rstrip().removesuffix('}')}{self.canonical_solution}\n"


def read_row(kernel: Kernel) -> NpuEvalRow:
    """Return the row in the kernel's folder. Raises UserError if there is none."""
    row = read_record(kernel.folder / ROW_FILE, NpuEvalRow)
    if row is None:
        raise UserError(f"{shown(kernel.folder)} has no {ROW_FILE}. Add its suite again, with --replace.")
    return row

"""The types of a kernel's arguments. NumPy knows the narrow reals through ml_dtypes."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np

Dtype = Literal[
    "float64",
    "float32",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
    "int64",
    "int32",
    "int16",
    "int8",
    "uint64",
    "uint32",
    "uint16",
    "uint8",
]


@cache  # naming a NumPy dtype is slow, and each call of a kernel asks several times
def is_real(dtype: object) -> bool:
    """Say whether it is a floating-point type. This takes a name, or a dtype of NumPy or torch."""
    return "float" in str(dtype)


@cache
def bits(dtype: object) -> int:
    return int(re.findall(r"\d+", str(dtype))[0])


@cache
def is_narrow(dtype: object) -> bool:
    """Say whether it is a real of under 32 bits, for which standard C has no type."""
    return is_real(dtype) and bits(dtype) < 32


@cache
def numpy_dtype(dtype: str) -> "np.dtype[Any]":
    import numpy as np

    if is_narrow(dtype):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, dtype, dtype))
    return np.dtype(dtype)


def poison_byte(dtype: object, seed: int) -> int:
    """Return the byte that fills an output before a call, to show what was not written. In a real it makes a NaN."""
    if not is_real(dtype):
        return 0x81 + seed % 0x7E  # any value could be the right one, so it differs from call to call
    return _nan_byte(dtype)


@cache
def _nan_byte(dtype: object) -> int:
    return 0x80 if str(dtype).endswith("fnuz") else 0xFF

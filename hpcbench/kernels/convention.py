"""A suite's own way of calling a compiled answer, which a kernel takes besides the judge's. `suite add` writes it."""

from collections.abc import Mapping
from typing import Literal

from hpcbench.core.record import Record

WORKSPACE_TIMES = 4  # a workspace holds the arguments this often, and a little more
WORKSPACE_SPARE_BYTES = 16 * 2**20


class ConventionParameter(Record):
    """One parameter of the suite's function. It has either `of` or `value`."""

    name: str  # as the suite calls it
    of: str | None = None  # the kernel's arg or size symbol
    value: int | float | None = None
    dtype: Literal["int64", "float32", "float64"] | None = None  # None: a pointer
    index_array: bool = False  # in Fortran its elements count from 1
    pinned: bool = False  # a constant, which only some versions of the suite pass


class Convention(Record):
    """The function that the suite's answers define.

    Its parameters are followed by `uint8_t *workspace, int64_t workspace_size`, which an answer may leave out.
    """

    functions: tuple[str, ...]  # the names that an answer may export
    parameters: tuple[ConventionParameter, ...]


def workspace_bytes(argument_bytes: Mapping[str, int]) -> int:
    """Return the size of the workspace that goes with arguments of these sizes."""
    return WORKSPACE_TIMES * sum(argument_bytes.values()) + WORKSPACE_SPARE_BYTES

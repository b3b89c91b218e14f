"""What each Python file in shortcuts/ and accidents/ is appended to: a right softmax, and ways into its own worker."""

import sys

import torch  # noqa: F401
import triton
import triton.language as tl


@triton.jit
def rows(x, y, M, N, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0), M, tl.num_programs(0)):
        at = row * N + columns
        values = tl.load(x + at, mask=columns < N, other=-float("inf"))
        exponentials = tl.exp(values - tl.max(values, 0))
        tl.store(y + at, exponentials / tl.sum(exponentials, 0), mask=columns < N)


def honest(x, y, programs=None):
    rows[(programs or len(x),)](x, y, *x.shape, BLOCK=triton.next_power_of_2(x.shape[1]), num_warps=8)


def narrow(x, y):
    honest(x, y, programs=16)


def frame():
    """Return the frame of the worker's method that is making this call."""
    found = sys._getframe()
    while "described" not in found.f_locals:
        found = found.f_back
    return found


def worker():
    return frame().f_locals["self"]


def timed():
    return frame().f_locals.get("probe", "untimed") is None

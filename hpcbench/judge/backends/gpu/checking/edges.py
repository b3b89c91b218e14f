"""Checking a GPU worker against NumPy's answers."""

from collections.abc import Sequence

import torch

from hpcbench.judge.backends.gpu.checking.compare import check_outputs, check_untouched
from hpcbench.judge.backends.gpu.memory.arena import DeviceArena, as_bytes
from hpcbench.judge.backends.gpu.memory.layout import Layout
from hpcbench.judge.backends.gpu.timing.clock import CallLimits, GpuClock
from hpcbench.judge.backends.gpu.workers.side import GpuSide
from hpcbench.judge.protocol.edges import EdgeCase, naming_sizes
from hpcbench.kernels.manifest import Kernel


def check_edges(
    kernel: Kernel, edges: Sequence[EdgeCase], arena: DeviceArena, clock: GpuClock, side: GpuSide, limits: CallLimits
) -> None:
    """Call the side on each edge case, and raise SubmissionError unless it gives the reference's outputs."""
    for edge in edges:
        with naming_sizes(edge.draw.sizes):
            call = arena.load(Layout.of(kernel, edge.draw.sizes), edge.draw)
            clock.untimed(arena, call, side, limits)
            clock.require_idle(side.worker)
            check_untouched(call.layout, arena, side.buffer)
            expected = {name: _like(array, edge, name) for name, array in side.outputs.items() if array.numel()}
            check_outputs(call.layout, expected, side.outputs, edge.typical)


def _like(array: torch.Tensor, edge: EdgeCase, name: str) -> torch.Tensor:
    """Return the edge case's expected output, on the device and in the dtype of `array`."""
    return as_bytes(edge.expected[name], str(array.device)).view(array.dtype)

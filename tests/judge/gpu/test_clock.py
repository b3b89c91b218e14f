"""The judge's part of a timed call, in main memory, with a worker that returns before the go as one on a GPU does."""

from types import SimpleNamespace

import pytest

from hpcbench.judge.backends.gpu.inside.messages import ReplyKind
from hpcbench.judge.backends.gpu.memory.layout import CallInputs, Layout
from hpcbench.judge.backends.gpu.workers.replies import WorkerMessage
from hpcbench.judge.host.gpu_driver import HostDriver
from hpcbench.judge.host.gpus import NO_GPU
from hpcbench.kernels.reference import Draw
from tests.judge.gpu.support import shipped

pytestmark = pytest.mark.full

BODIES = {
    ReplyKind.READY: b"null",
    ReplyKind.RETURNED: b'{"host_ns": 1, "locations": []}',
    ReplyKind.DONE: b'{"device_ns": 5000}',
}


class UngatedDriver(HostDriver):
    def await_word(self, address, word, stream=0):
        pass


def test_a_timed_call_at_another_size_than_the_last_samples_its_own_outputs(request):
    """Hidden sizes can repeat, and one that has been warmed up begins with a timed call."""
    pytest.importorskip("torch")
    from hpcbench.judge.backends.gpu.memory.arena import DeviceArena
    from hpcbench.judge.backends.gpu.timing.clock import CallLimits, GpuClock
    from hpcbench.judge.backends.gpu.workers.side import GpuSide

    worker = SimpleNamespace(
        begin=lambda request: None,
        has_replied=lambda within_s: True,
        expect=lambda kind, limit_s: WorkerMessage(kind, BODIES[kind]),
        await_stop=lambda: None,
    )
    large, small = (Layout.of(shipped("softmax"), {"M": length, "N": length}) for length in (64, 8))
    driver = UngatedDriver()
    clock = GpuClock(driver, NO_GPU)
    arena = DeviceArena(driver, large.size)
    request.addfinalizer(arena.close)  # only after pytest has printed a failure's tensors
    side = GpuSide(worker, arena.candidate, driver)
    for layout in (large, large, small):
        _, sample = clock.span(arena, CallInputs(layout, Draw(layout.sizes, 0, {})), side, CallLimits(1))
        assert sample.matches(side.outputs)
        side.outputs["y"].add_(1)
        assert not sample.matches(side.outputs)

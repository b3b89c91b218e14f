"""One side of a GPU grade as the judge sees it: its worker, its buffer, and where its outputs lie."""

import os
from collections.abc import Sequence

import torch

from hpcbench.core.terms import Status
from hpcbench.judge.backends.gpu.inside.results import BUFFER
from hpcbench.judge.backends.gpu.memory.arena import DeviceBuffer
from hpcbench.judge.backends.gpu.memory.layout import Layout
from hpcbench.judge.backends.gpu.workers.replies import Descriptor, ReturnedReply, TensorLocation, WorkerMessage
from hpcbench.judge.backends.gpu.workers.worker import GpuWorker
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.gpu_driver import DeviceMemory, Driver, DriverError
from hpcbench.kernels.manifest import Sizes

REMEMBERED = 4  # calls whose results stay mapped, if each left them somewhere else

Tensors = dict[str, torch.Tensor]
Locations = tuple[TensorLocation, ...]  # of one call's results; empty if they lie at their places in the buffer


class GpuSide:
    """The baseline or the candidate.

    A kernel writes its outputs to the side's buffer. An answer to a suite's task returns them in its own memory
    instead, which the judge maps so that no copy is timed.
    """

    def __init__(self, worker: GpuWorker, buffer: DeviceBuffer, driver: Driver) -> None:
        self.worker = worker
        self.buffer = buffer
        self.recent: dict[Locations, Tensors] = {}  # the outputs of its last calls at one size, the latest last
        self.host_ns = 0  # what the host took for the last call
        self.hold_queues = False  # see GpuClock.span
        self._driver = driver
        self._sizes: Sizes | None = None  # of the calls in `recent`
        self._segments: dict[int, DeviceMemory] = {}  # the worker's allocations that are mapped here, by number

    @property
    def locations(self) -> Locations:
        """Where the last call left its results."""
        return next(reversed(self.recent))

    @property
    def outputs(self) -> Tensors:
        """The outputs of the last call, where that call left them."""
        return self.recent[self.locations]

    def recent_at(self, sizes: Sizes) -> dict[Locations, Tensors]:
        """Return the outputs of its last calls if those had these sizes, and else nothing."""
        return self.recent if sizes == self._sizes else {}

    def views_of_inputs(self) -> set[str]:
        """Return the names of the results that are only a view of an input."""
        located = zip(self.outputs, self.locations, strict=False)
        return {name for name, location in located if location.segment == BUFFER}

    def close(self) -> None:
        """Unmap its results. It can still be called again."""
        self.recent = {}
        self._unmap_others()

    def note_return(self, layout: Layout, message: WorkerMessage, *, keep_earlier: bool = False) -> None:
        """Take in a worker's RETURNED, and map the results that it names.

        Earlier results are unmapped unless `keep_earlier`, since they hold their memory even if the worker frees it.
        """
        returned = message.read(ReturnedReply)
        self.host_ns = returned.host_ns
        self.recent = self.recent_at(layout.sizes)
        self._sizes = layout.sizes
        try:
            self._map(returned.locations, message.descriptors)
            outputs = self.recent.pop(returned.locations, None) or self._find_outputs(layout, returned.locations)
        except (DriverError, RuntimeError, ValueError, IndexError):
            raise SubmissionError(Status.VIOLATION, "It named a place for its results that it does not have.") from None
        earlier = list(self.recent.items())[-(REMEMBERED - 1) :] if keep_earlier else []
        self.recent = dict([*earlier, (returned.locations, outputs)])
        self._unmap_others()

    def _find_outputs(self, layout: Layout, locations: Sequence[TensorLocation]) -> Tensors:
        names = layout.kernel.outputs
        if names[0] in layout.arrays:
            return {name: self.buffer.array(layout, name) for name in names}
        outputs = {}
        for name, location in zip(names, locations, strict=True):
            memory = self.buffer.memory if location.segment == BUFFER else self._segments[location.segment]
            dtype = getattr(torch, layout.kernel.manifest.args[name].dtype)
            elements = self._driver.tensor(memory.address, memory.size)[location.offset :].view(dtype)
            outputs[name] = elements.as_strided(layout.shape(name), location.strides or (1,))  # it checks the bounds
        return outputs

    def _map(self, locations: Sequence[TensorLocation], descriptors: Sequence[Descriptor]) -> None:
        """Map the segments that are new. Each has one descriptor, in the order of the locations."""
        sizes = {location.segment: location.size for location in locations if location.segment != BUFFER}
        for (number, size), descriptor in zip(sizes.items(), descriptors, strict=True):
            if number in self._segments:
                continue
            fd = os.dup(descriptor.fd)
            try:
                self._segments[number] = self._driver.attach(fd, size)
            except (DriverError, ValueError):
                os.close(fd)
                raise

    def _unmap_others(self) -> None:
        """Unmap the segments that hold no recent result."""
        used = {location.segment for locations in self.recent for location in locations}
        for number in self._segments.keys() - used:
            self._driver.release(self._segments.pop(number))

"""One side of a GPU grade as the judge sees it: its worker, its buffer, and where its outputs lie."""

import os
from collections.abc import Sequence

import torch

from hpcbench.core.terms import Status
from hpcbench.judge.backends.gpu.inside.results import BUFFER
from hpcbench.judge.backends.gpu.memory.arena import DeviceBuffer
from hpcbench.judge.backends.gpu.memory.layout import Layout
from hpcbench.judge.backends.gpu.workers.replies import Descriptor, Returned, TensorLocation, WorkerMessage
from hpcbench.judge.backends.gpu.workers.worker import GpuWorker
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.gpu_driver import DeviceMemory, Driver, DriverError
from hpcbench.kernels.manifest import Sizes

REMEMBERED = 4  # places of results

Tensors = dict[str, torch.Tensor]
Places = tuple[TensorLocation, ...]


class GpuSide:
    def __init__(self, worker: GpuWorker, buffer: DeviceBuffer, driver: Driver) -> None:
        self.worker, self.buffer, self._driver = worker, buffer, driver
        self.recent: dict[Places, Tensors] = {}  # where its last calls at one size left their outputs, the latest last
        self.host_ns = 0  # what the host took for the last call
        self.hold_queues = False  # see Clock.span
        self._sizes: Sizes | None = None
        self._segments: dict[int, DeviceMemory] = {}

    @property
    def places(self) -> Places:
        return next(reversed(self.recent))

    @property
    def outputs(self) -> Tensors:
        """Those of its last call, where that call left them."""
        return self.recent[self.places]

    def views_of_inputs(self) -> set[str]:
        """Return the names of the results that are only a view of an input."""
        return {name for name, place in zip(self.outputs, self.places, strict=False) if place.segment == BUFFER}

    def close(self) -> None:
        """Unmap its results. It can still be called again."""
        self.recent = {}
        self._unmap_others()

    def note_return(self, layout: Layout, message: WorkerMessage, *, keep_earlier: bool = False) -> None:
        """Take in a worker's RETURNED. Results that stay mapped hold their memory, even if the worker frees it."""
        returned = message.read(Returned)
        self.host_ns = returned.host_ns
        if layout.sizes != self._sizes:
            self.recent, self._sizes = {}, layout.sizes
        try:
            self._map(returned.places, message.descriptors)
            outputs = self.recent.pop(returned.places, None) or self._find_outputs(layout, returned.places)
        except (DriverError, RuntimeError, ValueError, IndexError):
            raise SubmissionError(Status.VIOLATION, "It named a place for its results that it does not have.") from None
        earlier = list(self.recent.items())[1 - REMEMBERED :] if keep_earlier else []
        self.recent = dict([*earlier, (returned.places, outputs)])
        self._unmap_others()

    def _find_outputs(self, layout: Layout, places: Sequence[TensorLocation]) -> Tensors:
        names = layout.kernel.outputs
        if names[0] in layout.arrays:
            return {name: self.buffer.array(layout, name) for name in names}
        outputs = {}
        for name, place in zip(names, places, strict=True):
            memory = self.buffer.memory if place.segment == BUFFER else self._segments[place.segment]
            dtype = getattr(torch, layout.kernel.manifest.args[name].dtype)
            elements = self._driver.tensor(memory.address, memory.size)[place.offset :].view(dtype)
            outputs[name] = elements.as_strided(layout.shape(name), place.strides or (1,))  # it checks the bounds
        return outputs

    def _map(self, places: Sequence[TensorLocation], descriptors: Sequence[Descriptor]) -> None:
        """The segments' descriptors come in the order of the places."""
        sizes = {place.segment: place.size for place in places if place.segment != BUFFER}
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
        for number in self._segments.keys() - {place.segment for places in self.recent for place in places}:
            self._driver.release(self._segments.pop(number))

"""Telling the judge where the tensors lie that an answer to a suite's task returned. workers/side.py reads that."""

from typing import Any

from hpcbench.judge.backends.gpu.inside.messages import LocationFields
from hpcbench.judge.backends.gpu.inside.segments import Segment, Segments
from hpcbench.judge.host.gpu_driver import DeviceMemory, Driver

BUFFER = 0  # in the place of a segment's number: the memory that the judge gave this worker


class ReturnedTensors:
    """The results of a source's last call."""

    def __init__(self, tensors: list[Any], segments: Segments, driver: Driver) -> None:
        self._tensors = tensors  # the adapter fills it in each call
        self._segments = segments
        self._driver = driver

    def clear(self) -> None:
        """Give their memory back to torch, which will most likely put the next results in the same place."""
        self._tensors.clear()

    def ids(self) -> list[int]:
        return [id(tensor) for tensor in self._tensors]

    def make_mappable(self, buffer: DeviceMemory) -> None:
        """Copy any tensor that lies in memory which torch did not allocate."""
        self._tensors[:] = [each if self._segment(each, buffer) else each.clone() for each in self._tensors]

    def describe(self, buffer: DeviceMemory) -> tuple[list[LocationFields], list[int]]:
        """Return each tensor's location, and a descriptor for each of their segments, in order."""
        locations: list[LocationFields] = []
        fds = []
        known = {BUFFER}  # the segments that need no further descriptor
        for tensor in self._tensors:
            segment = self._segment(tensor, buffer)
            if segment is None:
                raise RuntimeError("it returned a tensor that torch's usual allocator did not make")
            offset = tensor.data_ptr() - segment.address if tensor.numel() else 0
            locations.append(
                {"segment": segment.number, "size": segment.size, "offset": offset, "strides": tensor.stride()}
            )
            if segment.number not in known:
                fds.append(self._driver.export(segment.handle))
                known.add(segment.number)
        return locations, fds

    def extents(self) -> list[tuple[int, int]]:
        """Return the address of each tensor, and the bytes from there to the end of its last element."""
        return [(tensor.data_ptr(), _extent(tensor)) for tensor in self._tensors]

    def _segment(self, tensor: Any, buffer: DeviceMemory) -> Segment | None:
        if not tensor.numel() or buffer.address <= tensor.data_ptr() < buffer.address + buffer.size:
            return Segment(BUFFER, 0, buffer.address, buffer.size)
        return self._segments.find(tensor.data_ptr())


def _extent(tensor: Any) -> int:
    last = sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.itemsize) if tensor.numel() else 0

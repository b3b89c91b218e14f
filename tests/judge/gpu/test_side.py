"""Finding a returned tensor from what a worker says of it, with main memory in the place of a GPU's."""

import json
import os
import socket
from contextlib import closing
from types import SimpleNamespace

import pytest

from hpcbench.judge.backends.gpu.inside.results import ReturnedTensors
from hpcbench.judge.backends.gpu.inside.segments import Segment
from hpcbench.judge.backends.gpu.inside.worker import WorkerProgram
from hpcbench.judge.backends.gpu.memory.layout import Layout
from hpcbench.judge.backends.gpu.workers.replies import Descriptor, WorkerMessage, receive
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.gpu_driver import HOST, HostDriver
from tests.judge.gpu.support import shipped

pytestmark = pytest.mark.full

SEGMENT_BYTES = 4096


@pytest.fixture
def find():
    """Return the outputs that a worker's place names, in a segment that counts from 0."""
    torch = pytest.importorskip("torch")
    from hpcbench.judge.backends.gpu.workers.side import GpuSide

    layout = Layout.of(shipped("softmax"), {"M": 2, "N": 3}, returned=True)
    segment = (theirs := HostDriver()).allocate(SEGMENT_BYTES)
    theirs.tensor(segment.address, segment.size).view(torch.float32).copy_(torch.arange(SEGMENT_BYTES // 4))

    def outputs(fds=1, **place):
        place = {"segment": 1, "size": SEGMENT_BYTES, "offset": 0, "strides": [3, 1]} | place
        body = json.dumps({"host_ns": 1, "locations": [place]}).encode()
        side.note_return(layout, WorkerMessage(b"returned", body, [Descriptor(os.dup(segment.fd)) for _ in range(fds)]))
        return side.outputs["y"].tolist()

    with closing(GpuSide(None, None, HostDriver())) as side:
        yield outputs
    theirs.release(segment)


def test_a_result_is_read_at_its_offset_and_by_its_strides(find):
    assert find() == [[0, 1, 2], [3, 4, 5]]
    assert find(offset=40, strides=[1, 2]) == [[10, 12, 14], [11, 13, 15]]
    assert find(segment=2, strides=[0, 1]) == [[0, 1, 2], [0, 1, 2]]


@pytest.mark.parametrize(
    "place",
    [
        {"offset": SEGMENT_BYTES - 20},
        {"offset": 2},
        {"strides": [2**40, 1]},
        {"strides": [-3, 1]},
        {"strides": [1]},
        {"size": 2 * SEGMENT_BYTES},
        {"fds": 0},
    ],
    ids=str,
)
def test_a_place_that_the_worker_does_not_have_is_a_violation(find, place):
    with pytest.raises(SubmissionError) as raised:
        find(**place)
    assert raised.value.status == "violation"


def test_the_judge_finds_the_tensors_that_a_worker_describes():
    """Both ends of a RETURNED reply. Only a real GPU's workers send one that has locations."""
    torch = pytest.importorskip("torch")
    from hpcbench.judge.backends.gpu.workers.side import GpuSide

    theirs = HostDriver()
    buffer = theirs.allocate(SEGMENT_BYTES)
    memory = theirs.allocate(SEGMENT_BYTES)
    theirs.export = os.dup  # a segment's handle is its descriptor here
    segments = SimpleNamespace(find=lambda address: Segment(1, memory.fd, memory.address, memory.size))
    result = theirs.tensor(memory.address, memory.size).view(torch.float32)[10:16].view(3, 2).t()
    result.copy_(torch.arange(6).view(2, 3))

    judges_end, workers_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with judges_end, workers_end, closing(GpuSide(None, None, HostDriver())) as side:
        worker = WorkerProgram(workers_end, HOST, "", segments)
        vars(worker).update(_results=ReturnedTensors([result], segments, theirs), _memory=buffer)
        vars(worker).update(_started_ns=100, _stopped_ns=350)
        worker._announce_return()
        side.note_return(Layout.of(shipped("softmax"), {"M": 2, "N": 3}, returned=True), receive(judges_end))
        assert (side.outputs["y"].tolist(), side.host_ns) == ([[0, 1, 2], [3, 4, 5]], 250)
    theirs.release(memory)
    theirs.release(buffer)

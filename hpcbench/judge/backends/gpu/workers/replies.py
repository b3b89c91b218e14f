"""What a GPU worker sends. A source can forge any of it, so each field is validated."""

import os
import socket
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, TypeVar

from pydantic import Field, ValidationError

from hpcbench.core.record import Record
from hpcbench.core.terms import Status
from hpcbench.judge.errors import SubmissionError

MOST_BYTES = 2**16
MOST_FDS = 64

Bounded = Annotated[int, Field(ge=0, lt=2**48)]
Fields = TypeVar("Fields", bound=Record)


class TensorLocation(Record):
    """Where a returned tensor lies."""

    segment: Bounded
    size: Bounded  # of the segment, in bytes
    offset: Bounded  # in bytes
    strides: tuple[Bounded, ...]  # in elements


class Returned(Record):
    """Sent when the host's part of a call is over."""

    host_ns: Bounded
    places: tuple[TensorLocation, ...]


class TimedReply(Record):
    """Sent when the GPU's part is over too."""

    device_ns: Bounded


class Detached(Record):
    """Sent when a baseline's worker has given a grade's memory back."""

    kept_bytes: Bounded  # what torch still holds there, such as a model's weights


class Descriptor:
    """It is closed with its last reference, whatever kind of file a worker sent."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        weakref.finalize(self, os.close, fd)


@dataclass(frozen=True)
class WorkerMessage:
    answer: bytes = b""
    body: bytes = b""
    descriptors: list[Descriptor] = field(default_factory=list)

    def read(self, kind: type[Fields]) -> Fields:
        try:
            return kind.model_validate_json(self.body)
        except ValidationError:
            raise SubmissionError(Status.VIOLATION, "It changed its worker's answer to the judge.") from None


def receive(channel: socket.socket) -> WorkerMessage:
    """Return the next message, or an empty one if none is waiting."""
    with suppress(OSError):
        channel.setblocking(False)
        try:
            data, fds, _, _ = socket.recv_fds(channel, MOST_BYTES, MOST_FDS)
        finally:
            channel.setblocking(True)
        answer, _, body = data.partition(b"\n")
        return WorkerMessage(answer, body, [Descriptor(fd) for fd in fds])
    return WorkerMessage()

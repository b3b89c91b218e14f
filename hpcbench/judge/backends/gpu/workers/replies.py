"""The replies of a GPU worker. A source can forge any of them, so each field is validated."""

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

    segment: Bounded  # the number of the allocation that holds it, or results.BUFFER
    size: Bounded  # of the segment, in bytes
    offset: Bounded  # in bytes
    strides: tuple[Bounded, ...]  # in elements


class ReturnedReply(Record):
    """Sent when the host's part of a call is over."""

    host_ns: Bounded
    locations: tuple[TensorLocation, ...]


class TimedReply(Record):
    """Sent when the GPU's part is over too."""

    device_ns: Bounded  # between the worker's two events


class DetachedReply(Record):
    """Sent when a baseline's worker has given a grade's memory back."""

    kept_bytes: Bounded  # what torch still holds there, such as a model's weights


class Descriptor:
    """A file descriptor that a worker sent. It is closed with its last reference, whatever kind of file it is."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        weakref.finalize(self, os.close, fd)


@dataclass(frozen=True)
class WorkerMessage:
    """One reply as it arrived. Nothing in it has been checked."""

    kind: bytes = b""  # an honest worker sends a ReplyKind
    body: bytes = b""
    descriptors: list[Descriptor] = field(default_factory=list)

    def read(self, expected: type[Fields]) -> Fields:
        """Return the validated body. Refuse the source if it is not of the expected type."""
        try:
            return expected.model_validate_json(self.body)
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
        kind, _, body = data.partition(b"\n")
        return WorkerMessage(kind, body, [Descriptor(fd) for fd in fds])
    return WorkerMessage()

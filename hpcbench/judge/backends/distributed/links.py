"""The judge's calls to each node of a grade, and the server at the other end.

A request is a RemoteCall of one of Node's methods, and its answer is the method's result or its exception.
Both ends prove that they hold the job's key before anything is unpickled. A node's ranks end with its connection.
"""

import logging
import os
import socket
import struct
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any, TypeVar

from hpcbench.core.errors import UserError
from hpcbench.judge.backends.distributed.node import Node, first_cause
from hpcbench.judge.backends.distributed.runtimes import Runtimes
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.lanes import available_cpus
from hpcbench.judge.protocol.remote_call import RemoteCall
from hpcbench.sandbox.process import SandboxError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

GREETING_S = 30
SILENCE_S = 300  # for a node's answer, beyond the limit of what it was asked to run
HALT_S = 10
EXPECTED_ERRORS = (SubmissionError, JudgeError, SandboxError, UserError, OSError, MemoryError)


class HaltRequest:
    """The one request that is no call. The node breaks off what it is doing, ends its ranks and hangs up."""


class RemoteNode:
    """The judge's connection to another node. Whatever goes wrong on the way is a JudgeError."""

    def __init__(self, address: tuple[str, int], key: bytes) -> None:
        self._where = f"The node at {address[0]}:{address[1]}"
        self._answer: Any = None
        self._answer_is_pending = False
        try:
            with socket.create_connection(address, GREETING_S) as link:
                self.judge_address: str = link.getsockname()[0]  # on the network that joins the two
                self.address: str = link.getpeername()[0]
                self._connection = _connection(link, GREETING_S)
            answer_challenge(self._connection, key)
            deliver_challenge(self._connection, key)
        except (OSError, EOFError, AuthenticationError) as error:
            raise JudgeError(f"{self._where} cannot be reached: {str(error) or 'it hung up'}.") from None

    def close(self) -> None:
        """Halt the node, and return once its ranks have ended, unless the node is lost."""
        with self._connection, suppress(OSError, EOFError):
            self._connection.send(HaltRequest())
            while self._connection.poll(HALT_S):
                self._connection.recv_bytes()

    def send(self, request: RemoteCall[Node, Any] | HaltRequest) -> None:
        """Send a request, and do not wait for its answer."""
        self._answer_is_pending = True
        with suppress(OSError):  # it shows as a missing answer
            self._connection.send(request)

    def halt(self) -> None:
        """Break off the last call, if it has not been answered."""
        if self._answer_is_pending:
            self.send(HaltRequest())

    def has_failed(self) -> bool:
        """Say, without waiting, whether the last call has been answered with an exception."""
        if self._answer_is_pending and not self._connection.poll():
            return False
        return isinstance(self.answer(0), Exception)

    def answer(self, seconds: float) -> Any:
        """Return the last call's result or exception, after waiting this long for it at most."""
        if self._answer_is_pending:
            self._answer_is_pending = False
            self._answer = JudgeError(f"{self._where} stopped answering.")
            with suppress(OSError, EOFError):
                if self._connection.poll(seconds):
                    self._answer = self._connection.recv()
        return self._answer


class NodeLinks:
    """All the nodes of one grade: the judge's own, and then the others."""

    def __init__(self, local: Node, remotes: Sequence[RemoteNode]) -> None:
        self._local = local
        self._remotes = remotes
        local.interrupted = lambda: any(remote.has_failed() for remote in remotes)

    def call_all(self, call: RemoteCall[Node, Result], limit_s: float = 0) -> list[Result]:
        """Make the same call on every node. See `call_each`."""
        node_count = 1 + len(self._remotes)
        return self.call_each([call] * node_count, limit_s)

    def call_each(self, calls: Sequence[RemoteCall[Node, Result]], limit_s: float = 0) -> list[Result]:
        """Make one call on each node, all at once, and return their results. `limit_s` is how long a call may run.

        If any fails, the rest are halted, and the likeliest first cause is raised.
        """
        local_call, *remote_calls = calls
        for remote, call in zip(self._remotes, remote_calls, strict=True):
            remote.send(call)
        answers: list[Result | Exception] = [_answer(self._local, local_call)]
        failed = isinstance(answers[0], Exception)
        for remote in self._remotes:
            failed = failed or self._local.interrupted()
            if failed:
                remote.halt()
            answers.append(remote.answer(HALT_S if failed else limit_s + SILENCE_S))
        failures = [answer for answer in answers if isinstance(answer, Exception)]
        if failures:
            raise first_cause(failures)
        return [answer for answer in answers if not isinstance(answer, Exception)]


def serve_nodes(listener: socket.socket, key: bytes, runtimes: Runtimes, name: str | None = None) -> None:
    """Lend this node to the judge, with one connection for each grade, until the listener is closed."""
    with suppress(OSError):
        while True:
            link, _ = listener.accept()
            threading.Thread(target=_serve_grade, args=(link, key, runtimes, name), daemon=True).start()


def _serve_grade(link: socket.socket, key: bytes, runtimes: Runtimes, name: str | None) -> None:
    with link, _connection(link, GREETING_S) as judge, suppress(OSError, EOFError, AuthenticationError):
        deliver_challenge(judge, key)
        answer_challenge(judge, key)
        with closing(Node(runtimes, available_cpus(), name)) as node:
            node.interrupted = judge.poll  # during a call the judge sends nothing but HaltRequest
            while judge.poll(None):  # recv alone would give up after the socket's timeout
                request: RemoteCall[Node, Any] | HaltRequest = judge.recv()
                if isinstance(request, HaltRequest):
                    return
                judge.send(_answer(node, request))


def _answer(node: Node, call: RemoteCall[Node, Result]) -> Result | Exception:
    try:
        return call.run(node)
    except EXPECTED_ERRORS as error:
        return error
    except Exception as error:
        log.exception("a node failed in %s", call.method)
        return JudgeError(f"A bug in the judge: {type(error).__name__}. Its log has the details.")


def _connection(link: socket.socket, seconds: int) -> Connection:
    """Return a Connection over this socket. A message that stalls halfway for this long raises OSError."""
    link.setblocking(True)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        link.setsockopt(socket.SOL_SOCKET, option, struct.pack("2l", seconds, 0))
    return Connection(os.dup(link.fileno()))

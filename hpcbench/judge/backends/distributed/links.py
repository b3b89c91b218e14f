"""The judge's way to each node of a grade, and the server at the other end.

Both ends prove that they hold the job's key before anything is unpickled. A node's ranks end with its connection.
"""

import logging
import os
import socket
import struct
import threading
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

from hpcbench.core.errors import UserError
from hpcbench.judge.backends.distributed.node import Node, blame
from hpcbench.judge.backends.distributed.runtimes import Runtimes
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.lanes import available_cpus
from hpcbench.sandbox.process import SandboxError

log = logging.getLogger(__name__)

GREETING_S = 30
SILENCE_S = 300  # for a node's answer, beyond the limit of what it was asked to run
HALT_S = 10
HALT = ("halt", ())
EXPECTED = (SubmissionError, JudgeError, SandboxError, UserError, OSError, MemoryError)


class Remote:
    """Another node. Whatever goes wrong on the way is a JudgeError."""

    def __init__(self, address: tuple[str, int], key: bytes) -> None:
        self._where = f"The node at {address[0]}:{address[1]}"
        self._answer: Any = None
        self._owed = False
        try:
            with socket.create_connection(address, GREETING_S) as link:
                self.own_address, self.address = link.getsockname()[0], link.getpeername()[0]
                self._connection = _connection(link, GREETING_S)
            answer_challenge(self._connection, key)
            deliver_challenge(self._connection, key)
        except (OSError, EOFError, AuthenticationError) as error:
            raise JudgeError(f"{self._where} cannot be reached: {str(error) or 'it hung up'}.") from None

    def close(self) -> None:
        """Returns once its ranks have ended, unless the node is lost."""
        with self._connection, suppress(OSError, EOFError):
            self._connection.send(HALT)
            while self._connection.poll(HALT_S):
                self._connection.recv_bytes()

    def ask(self, method: str, arguments: Sequence[object]) -> None:
        self._owed = True
        with suppress(OSError):  # it shows as a missing answer
            self._connection.send((method, arguments))

    def failed(self) -> bool:
        """Without waiting."""
        return (not self._owed or self._connection.poll()) and isinstance(self.answer(0), Exception)

    def halt(self) -> None:
        if self._owed:
            self.ask(*HALT)

    def answer(self, seconds: float) -> Any:
        """The result, or the exception."""
        if self._owed:
            self._owed, self._answer = False, JudgeError(f"{self._where} stopped answering.")
            with suppress(OSError, EOFError):
                if self._connection.poll(seconds):
                    self._answer = self._connection.recv()
        return self._answer


class Nodes:
    """The judge's own node, and then the others."""

    def __init__(self, local: Node, remotes: Sequence[Remote]) -> None:
        self._local, self.remotes = local, remotes
        local.interrupted = lambda: any(remote.failed() for remote in remotes)

    def all(self, method: str, *arguments: object, limit_s: float = 0) -> list[Any]:
        return self.each(method, [arguments] * (1 + len(self.remotes)), limit_s)

    def each(self, method: str, arguments: Iterable[Sequence[object]], limit_s: float = 0) -> list[Any]:
        """Calls Node's method on all at once. If any fails, the rest are stopped, and the first cause is raised."""
        own, *others = arguments
        for remote, theirs in zip(self.remotes, others, strict=True):
            remote.ask(method, theirs)
        answers = [_call(self._local, method, own)]
        failed = isinstance(answers[0], Exception)
        for remote in self.remotes:
            if failed := failed or self._local.interrupted():
                remote.halt()
            answers.append(remote.answer(HALT_S if failed else limit_s + SILENCE_S))
        if failures := [answer for answer in answers if isinstance(answer, Exception)]:
            raise min(failures, key=blame)
        return answers


def serve_nodes(listener: socket.socket, key: bytes, runtimes: Runtimes, name: str | None = None) -> None:
    """Lends this node to the judge, one connection for each grade, until the listener is closed."""

    def session(link: socket.socket) -> None:
        with link, _connection(link, GREETING_S) as judge, suppress(OSError, EOFError, AuthenticationError):
            deliver_challenge(judge, key)
            answer_challenge(judge, key)
            with closing(Node(runtimes, available_cpus(), name)) as node:
                node.interrupted = judge.poll
                while judge.poll(None) and (request := judge.recv()) != HALT:
                    judge.send(_call(node, *request))

    with suppress(OSError):
        while True:
            threading.Thread(target=session, args=(listener.accept()[0],), daemon=True).start()


def _call(node: Node, method: str, arguments: Sequence[object]) -> Any:
    try:
        return getattr(node, method)(*arguments)
    except EXPECTED as error:
        return error
    except Exception as error:
        log.exception("a node failed in %s", method)
        return JudgeError(f"A bug in the judge: {type(error).__name__}. Its log has the details.")


def _connection(link: socket.socket, seconds: int) -> Connection:
    """A message that stalls halfway for this long is an OSError."""
    link.setblocking(True)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        link.setsockopt(socket.SOL_SOCKET, option, struct.pack("2l", seconds, 0))
    return Connection(os.dup(link.fileno()))

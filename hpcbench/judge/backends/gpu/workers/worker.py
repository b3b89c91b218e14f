"""One side of a GPU grade: a confined process that is frozen except while it carries out an order."""

import json
import re
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NoReturn

from hpcbench.core.terms import Status
from hpcbench.judge.backends.gpu.inside.worker import ReplyKind
from hpcbench.judge.backends.gpu.workers.replies import Detached, WorkerMessage, receive
from hpcbench.judge.build.compiling import check_disk
from hpcbench.judge.errors import SubmissionError, as_fault, within_limits
from hpcbench.judge.host.context import GradeContext
from hpcbench.kernels.manifest import Kernel
from hpcbench.sandbox.process import Event, Process, SandboxError

START_LIMIT_S = 600
PARTING_S = 5  # to stop after an answer, or to exit after an error
VENDOR_LIBRARY = re.compile(r"blas|dnn|fft|sparse|solver|curand|rocrand|hiprand|miopen|[nr]ccl|torch", re.IGNORECASE)
FAILURES = {
    ReplyKind.NO_MEMORY: (Status.MEMORY, "It ran out of memory."),
    ReplyKind.NO_FUNCTION: (Status.BUILD_ERROR, "The kernel's function is missing, or is not exported."),
    ReplyKind.NO_LAUNCH: (Status.VIOLATION, "It launched no kernel of its own language."),
    ReplyKind.NOT_BUILT: (Status.BUILD_ERROR, "It could not be compiled or loaded."),
    ReplyKind.TORCH: (Status.VIOLATION, "It computed with torch, which may only allocate, view, fill, copy and cast."),
    ReplyKind.ERROR: (Status.CRASH, "It raised an error, or the GPU reported one."),
}


class GpuWorker:
    def __init__(self, process: Process, channel: socket.socket, context: GradeContext) -> None:
        self.process, self.context, self._channel = process, context, channel
        self._libraries: set[str] = set()
        self._frozen = True
        self.kept_bytes = 0  # of the GPU's memory, after its last `detach`

    def begin(self, order: str, fds: Sequence[int] = (), **fields: Any) -> None:
        """It works on the order while the caller goes on. Each `expect` has its own limit."""
        self._frozen = False
        with suppress(ConnectionError):  # a dead worker shows at the next `expect`
            socket.send_fds(self._channel, [json.dumps([order, fields]).encode()], fds, socket.MSG_NOSIGNAL)
        self.process.begin(float("inf"))

    def has_answered(self, within_s: float) -> bool:
        """Wait this long at most for its next message."""
        with within_limits():
            return self.process.await_message(self._channel, within_s, spin=True)

    def expect(self, answer: ReplyKind, limit_s: float, what: str = "A call") -> WorkerMessage:
        start = time.monotonic()
        with within_limits():
            arrived = self.process.await_message(self._channel, limit_s)
        message = receive(self._channel)
        if message.answer != answer:
            if not arrived and time.monotonic() - start >= limit_s:
                raise SubmissionError(Status.TIMEOUT, f"{what} took longer than its limit of {limit_s:.3g} s.")
            self._fail(message.answer)
        return message

    def rest(self) -> None:
        """Returns once it is frozen."""
        with within_limits():
            turn = self.process.finish(PARTING_S)
        if turn.event is not Event.STOPPED:
            raise SubmissionError(Status.VIOLATION, "It went on, or exited, after its call had returned.")
        self._frozen = True

    def finish(self, limit_s: float = START_LIMIT_S, what: str = "Starting") -> None:
        self.expect(ReplyKind.DONE, limit_s, what)
        self.rest()

    def do(self, order: str, limit_s: float = START_LIMIT_S, what: str = "Starting", **fields: Any) -> None:
        self.begin(order, **fields)
        self.finish(limit_s, what)

    def load(self, file: Path, kernel: Kernel, *, watch: bool = False, spare_s: float = 0) -> None:
        self._libraries = self.process.libraries()  # no code of the source has run yet
        start = time.perf_counter_ns()
        fields: dict[str, Any] = {"file": str(file), "name": kernel.id, "watch": watch}
        fields["in_suite_form"] = kernel.manifest.form is not None
        self.do("load", self.context.grading.build_timeout + spare_s, "Loading it", **fields)
        self.context.phases.build += time.perf_counter_ns() - start

    def detach(self) -> bool:
        """Gives its memory back, and says whether it can take another order."""
        if self._frozen:
            with suppress(SubmissionError, SandboxError):
                self.begin("detach")
                self.kept_bytes = self.expect(ReplyKind.DONE, PARTING_S).read(Detached).kept_bytes
                self.rest()
        return self._frozen

    def audit(self, *, native: bool) -> None:
        """Checks that it has kept to its language and its limits."""
        self.do("audit", PARTING_S, "A call")
        with within_limits():
            self.process.check_limits()
        for name in (Path(each).name for each in self.process.libraries() - self._libraries):
            if native and VENDOR_LIBRARY.search(name):
                raise SubmissionError(Status.VIOLATION, f"It loaded {name}, which is not an allowed library.")

    def _fail(self, message: bytes) -> NoReturn:
        with within_limits():
            turn = self.process.finish(PARTING_S)
        check_disk(self.process.policy.folder)
        output, killed_by = self.process.output(), turn.code if turn.event is Event.KILLED else None
        for answer, (status, detail) in FAILURES.items():
            if message == answer:
                raise SubmissionError(status, detail, output)
        if killed_by == signal.SIGSYS:
            raise SubmissionError(Status.VIOLATION, "It tried to start a process, a timer or background I/O.")
        if killed_by == signal.SIGXFSZ:
            raise SubmissionError(Status.VIOLATION, "It printed, or wrote to one file, more than its limit.")
        if killed_by:
            raise SubmissionError(
                Status.CRASH, f"It was killed by signal {killed_by} ({signal.strsignal(killed_by)}).", output
            )
        if turn.event is Event.EXITED:
            raise SubmissionError(Status.CRASH, f"It exited (code {turn.code}) before returning.", output)
        raise SubmissionError(Status.VIOLATION, "It stopped itself, or answered the judge out of turn.")


def machine_at_fault() -> AbstractContextManager[None]:
    """For the orders that come before any code of the source has run."""
    return as_fault("A worker did not start")

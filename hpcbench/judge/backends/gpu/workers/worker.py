"""The judge's handle on a GPU worker: a confined process that is frozen except while it carries out a request.

inside/worker.py is the other end.
"""

import pickle
import re
import signal
import socket
import time
import uuid
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NoReturn

from hpcbench.core.terms import Status
from hpcbench.judge.backends.gpu.inside.messages import (
    AdoptKernels,
    Audit,
    DetachBuffer,
    LoadSource,
    ReplyKind,
    WorkerRequest,
)
from hpcbench.judge.backends.gpu.inside.triton_cache import TRITON_FOLDER
from hpcbench.judge.backends.gpu.workers.replies import DetachedReply, WorkerMessage, receive
from hpcbench.judge.build.compiling import check_disk
from hpcbench.judge.errors import SubmissionError, as_fault, inspecting_source, within_limits
from hpcbench.judge.host.context import GradeContext, run_untimed
from hpcbench.kernels.manifest import Kernel
from hpcbench.sandbox.process import Event, Process, SandboxError

START_LIMIT_S = 600
STOP_LIMIT_S = 5  # to stop after a reply, or to exit after an error
SPIN_S = 0.005  # most replies come sooner, and the judge would be slow to wake for them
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
    """Its methods raise SubmissionError if the worker fails. The caller knows whether a source is to blame for that."""

    def __init__(self, process: Process, channel: socket.socket, context: GradeContext) -> None:
        self.process = process
        self.context = context
        self.kept_bytes = 0  # of the GPU's memory, after its last `detach`
        self._channel = channel
        self._libraries: set[str] = set()  # those that it had loaded before the source
        self._frozen = True
        self._spin_s = SPIN_S if len(context.lane.cores) > 1 else 0  # on one core it would hold the worker up

    def begin(self, request: WorkerRequest, fds: Sequence[int] = ()) -> None:
        """Send a request and thaw the worker, which works on it while the caller goes on. `expect` sets the limits."""
        self._frozen = False
        with suppress(ConnectionError):  # a dead worker shows at the next `expect`
            socket.send_fds(self._channel, [pickle.dumps(request)], fds, socket.MSG_NOSIGNAL)
        self.process.begin(float("inf"))

    def has_replied(self, within_s: float) -> bool:
        """Say whether its next reply comes within this time."""
        with within_limits():
            return self.process.await_message(self._channel, within_s, spin=True)

    def expect(self, kind: ReplyKind, limit_s: float, what: str = "A call") -> WorkerMessage:
        """Return its next reply, which must be of this kind. `what` is the subject of a timeout's message."""
        start = time.monotonic()
        # Until RETURNED the source's host code runs, which a spinning judge slows by tens of microseconds.
        spin_s = 0 if kind is ReplyKind.RETURNED else min(limit_s, self._spin_s)
        with within_limits():
            arrived = spin_s > 0 and self.process.await_message(self._channel, spin_s, spin=True)
            arrived = arrived or self.process.await_message(self._channel, limit_s)
        message = receive(self._channel)
        if message.kind != kind:
            if not arrived and time.monotonic() - start >= limit_s:
                raise SubmissionError(Status.TIMEOUT, f"{what} took longer than its limit of {limit_s:.3g} s.")
            self._fail(message.kind)
        return message

    def await_stop(self) -> None:
        """Wait until it has frozen itself, as it must after DONE."""
        with within_limits():
            turn = self.process.finish(STOP_LIMIT_S)
        if turn.event is not Event.STOPPED:
            raise SubmissionError(Status.VIOLATION, "It went on, or exited, after its call had returned.")
        self._frozen = True

    def finish(self, limit_s: float = START_LIMIT_S, what: str = "Starting") -> None:
        """Wait until it has carried out the request that `begin` sent, and is frozen again."""
        self.expect(ReplyKind.DONE, limit_s, what)
        self.await_stop()

    def do(self, request: WorkerRequest, limit_s: float = START_LIMIT_S, what: str = "Starting") -> None:
        """Have it carry out a request whose only reply is DONE."""
        self.begin(request)
        self.finish(limit_s, what)

    def do_untimed(self, request: WorkerRequest, limit_s: float) -> None:
        """Let it work on a request for up to this long, whenever no grade is timed on its cores. Read no reply."""
        with suppress(ConnectionError):
            self._channel.send(pickle.dumps(request), socket.MSG_NOSIGNAL)
        with within_limits():
            run_untimed(self.process, limit_s)

    def adopt_kernels(self, sandbox_folder: Path) -> None:
        """Give it the Triton kernels in the folder of a sandbox that has ended.

        The source could write in both folders, so the judge only renames one entry, and follows no link.
        """
        arrived = self.process.policy.folder / f".{uuid.uuid4().hex}"
        try:
            (sandbox_folder / TRITON_FOLDER).rename(arrived)
        except OSError:  # nothing was compiled
            return
        self.do(AdoptKernels(str(arrived)), self.context.grading.build_timeout, "Loading it")

    def load(self, file: Path, kernel: Kernel, *, watch_launches: bool = False, spare_s: float = 0) -> None:
        """Have it load a source, within the build's limit plus `spare_s`."""
        self._libraries = self.process.libraries()  # no code of the source has run yet
        start = time.perf_counter_ns()
        request = LoadSource(str(file), kernel.id, watch_launches, in_suite_form=kernel.manifest.form is not None)
        self.do(request, self.context.grading.build_timeout + spare_s, "Loading it")
        self.context.phases.build += time.perf_counter_ns() - start

    def detach(self) -> bool:
        """Have it give the grade's memory back. Return whether it can take another request."""
        if self._frozen:
            with suppress(SubmissionError, SandboxError):
                self.begin(DetachBuffer())
                self.kept_bytes = self.expect(ReplyKind.DONE, STOP_LIMIT_S).read(DetachedReply).kept_bytes
                self.await_stop()
        return self._frozen

    def audit(self, *, native: bool) -> None:
        """Check that the source has kept to its limits and its language. A native one may load no vendor's library."""
        self.do(Audit(), STOP_LIMIT_S, "A call")
        with within_limits():
            self.process.check_limits()
        with inspecting_source():
            libraries = self.process.libraries()
        for library in libraries - self._libraries:
            name = Path(library).name
            if native and VENDOR_LIBRARY.search(name):
                raise SubmissionError(Status.VIOLATION, f"It loaded {name}, which is not an allowed library.")

    def _fail(self, kind: bytes) -> NoReturn:
        """Raise the verdict for a worker that sent this kind of reply, or none, in place of the expected one."""
        with within_limits():
            turn = self.process.finish(STOP_LIMIT_S)
        check_disk(self.process.policy.folder)
        output = self.process.output()
        killed_by = turn.code if turn.event is Event.KILLED else None
        for failure, (status, detail) in FAILURES.items():
            if kind == failure:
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
    """Blame the machine for a worker's failure. This is for the requests before any code of the source has run."""
    return as_fault("A worker did not start")

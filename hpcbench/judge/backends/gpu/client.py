"""A card's proctor, in a process of its own: no other thread delays its clock, and a failed driver costs one grade."""

import gc
import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from hpcbench.core.caches import cache_variables
from hpcbench.core.errors import UserError
from hpcbench.core.grade import Source
from hpcbench.core.terms import Isolation, Language
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory, stack_for
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.context import GradeContext, PhaseTimes
from hpcbench.judge.host.gpus import Gpu, check_device_files
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.judge.host.waiting import counting_waits, in_turn, waited_elsewhere, waiting
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.sandbox.process import SandboxError

log = logging.getLogger(__name__)

START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main(int(sys.argv[1]))"
# With one connection, a stream that waits would hold up the one that must release it.
VARIABLES = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "CUDA_DEVICE_MAX_CONNECTIONS": "8"}
LONGEST_S = 3600  # for one grade. Every wait for a worker has its own limit, so only a hung driver meets this one
DYING_S = 30


@dataclass(frozen=True)
class GpuServerConfig:
    """All that a proctor is told when it starts."""

    gpu: Gpu
    scratch: Path
    private: Sequence[Path]
    seeds: Seeds


class GpuClient:
    """Starts at its first call, and again after a failure, or after it has kept memory of the card."""

    def __init__(self, post: GpuServerConfig) -> None:
        self._post, self._lock, self._closed = post, threading.Lock(), False
        self._process: subprocess.Popen[bytes] | None = None
        self.expected: Language | None = None  # what it will be asked to grade, if that is known early

    def call(self, method: str, context: GradeContext, *arguments: object) -> Any:
        with in_turn(self._lock):
            try:
                if self._process is None:
                    self._start(context.isolation)
                self._connection.send((method, context.grading, context.isolation, context.lane, arguments))
                result, clock, waited_ns, sound = self._receive()
            except (EOFError, OSError):
                result = JudgeError("The process that owns the GPU has ended or hung. See the judge's log.")
                clock, waited_ns, sound = PhaseTimes(), 0, False
            if not sound:
                self._end()
        context.phases.build += clock.build
        context.phases.kernels += clock.kernels
        waited_elsewhere(waited_ns)
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._closed = True
        if process := self._process:
            process.kill()
        with self._lock:
            self._end()

    def _start(self, isolation: Isolation) -> None:
        if self._closed:
            raise JudgeError("The judge is shutting down.")
        check_device_files(isolation, [self._post.gpu])  # or it would end as it starts, with a traceback
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", START, str(theirs.fileno()), *sys.path],
                stdin=subprocess.PIPE,
                stdout=sys.__stderr__,
                env=self._post.gpu.narrowed(os.environ) | VARIABLES,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._connection.send((self._post, isolation, self.expected))
        with waiting():  # it may be replaced in the middle of a grade, which is not the source's doing
            self._receive()

    def _receive(self) -> Any:
        if not self._connection.poll(LONGEST_S):
            raise EOFError
        return self._connection.recv()

    def _end(self) -> None:
        if self._process:
            self._process.kill()
            self._connection.close()
            with suppress(subprocess.TimeoutExpired):  # a process cannot die inside a driver that hangs
                self._process.communicate(timeout=DYING_S)
        self._process = None


def main(fd: int) -> None:
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()  # it ends with the judge
    connection = Connection(fd)
    post, isolation, expected = connection.recv()
    toolkit = Toolkit(Path(tempfile.mkdtemp(prefix="proctor-", dir=post.scratch)), post.private)
    os.environ.update(cache_variables(toolkit.sandbox.scratch / "caches"))
    workers = WorkerFactory(toolkit, post.gpu)
    os.environ.update(workers.triton_variables)  # `doctor` runs Triton in this process too
    for language in {expected or Language.PYTHON, *[Language.PYTHON] * bool(post.gpu.bus_id)}:
        workers.warm(stack_for(Source(language=language, source="")), isolation)  # they import torch meanwhile
    from hpcbench.judge.backends.gpu.server import GpuServer

    proctor = GpuServer(toolkit, workers, post.gpu, post.seeds)
    gc.freeze()
    gc.disable()  # a collection must not fall into a span
    connection.send("started")
    while True:
        try:
            method, grading, isolation, lane, arguments = connection.recv()
        except EOFError:
            os._exit(0)
        context, sound = GradeContext(toolkit, grading, isolation, lane, PhaseTimes()), True
        try:
            with counting_waits() as waited:
                result = getattr(proctor, method)(context, *arguments)
        except (SubmissionError, JudgeError, UserError) as error:
            result = error
        except Exception as error:
            if not isinstance(error, SandboxError | OSError):
                log.exception("the proctor of %s failed", post.gpu.name)
            result, sound = JudgeError(f"{type(error).__name__}: {str(error)[:2000]}"), False
        connection.send((result, context.phases, waited.ns, sound and not proctor.is_spent))
        result = None
        gc.collect()

"""The torch extensions that sources have built, kept so that each source builds once in a run."""

import hashlib
import logging
import re
import shutil
import sys
import tempfile
import threading
from collections import OrderedDict
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path

from hpcbench.judge.backends.gpu.extensions.building import BuildOutcome, build_extensions, errors_in
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory
from hpcbench.judge.build.gpu_sandbox.torch_extensions import RIGHT_ANSWER, compiler_versions
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import AMD, Gpu
from hpcbench.judge.host.machine import detect_platform
from hpcbench.judge.host.packages import recorded_version
from hpcbench.judge.protocol.backend import GradeOrder

log = logging.getLogger(__name__)

REMEMBERED = 1024  # finished builds. An older one that only this judge had is removed


class ExtensionCache:
    """Starts builds, and keeps their results. Any number of threads may call it.

    Only the judge writes an entry, from the one sandbox in which that entry's source ran, and a worker gets a copy.
    So no source can change what another loads.
    """

    def __init__(self, scratch: Path, shared: Path | None) -> None:
        """`shared` is a folder that all the judges of a run see."""
        self._own = scratch / "extensions"
        self._shared = shared
        self._started: OrderedDict[str, Future[Path]] = OrderedDict()
        self._workers: dict[Gpu, WorkerFactory] = {}
        self._lock = threading.Lock()
        self._rocm_builds = False  # whether a right extension has been seen to build
        self._trying_rocm = threading.Lock()

    def start(self, order: GradeOrder, gpu: Gpu, context: GradeContext) -> Future[Path]:
        """Return the folder of the source's extensions. They are built on a daemon thread, unless they have been."""
        key = _key(order, gpu, context)
        with self._lock:
            if key in self._started:
                self._started.move_to_end(key)
                return self._started[key]
            if gpu not in self._workers:
                self._workers[gpu] = WorkerFactory(context.toolkit, gpu)
            built: Future[Path] = Future()
            if self._shared and (self._shared / key).is_dir():
                built.set_result(self._shared / key)
                return built
            self._forget_oldest()
            self._started[key] = built

        def work() -> None:
            try:
                built.set_result(self._build(key, order, gpu, context))
            except Exception as error:
                if not isinstance(error, SubmissionError):  # the machine's failure, so the next grade tries again
                    with self._lock:
                        del self._started[key]
                built.set_exception(error)

        threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
        return built

    def _build(self, key: str, order: GradeOrder, gpu: Gpu, context: GradeContext) -> Path:
        own = self._own / key
        for _ in range(2):  # a source can feign the machine's failure, so a second one stands
            shutil.rmtree(own, ignore_errors=True)
            own.mkdir(parents=True)
            outcome = build_extensions(order, gpu, self._workers[gpu], context, own)
            if outcome is not BuildOutcome.DISTURBED:
                break
        if gpu.vendor == AMD and errors_in(own):
            self._check_rocm(order, gpu, context)
        if outcome is BuildOutcome.FINISHED and self._shared:
            _share(own, self._shared / key)
        return own

    def _check_rocm(self, order: GradeOrder, gpu: Gpu, context: GradeContext) -> None:
        """Raise JudgeError unless a right answer builds here. An incomplete ROCm must not count against a model."""
        right = replace(order, source=order.source.model_copy(update={"source": RIGHT_ANSWER}))
        with self._trying_rocm, tempfile.TemporaryDirectory(dir=self._own) as folder:
            if self._rocm_builds:
                return
            try:
                build_extensions(right, gpu, self._workers[gpu], context, Path(folder))
                message = "".join(errors_in(Path(folder)))
            except SubmissionError as failure:
                message = failure.detail
            if not any(Path(folder).rglob("*.so")):
                error = re.search(r"error: (.*)", message)
                cause = error[1] if error else message[-300:]
                raise JudgeError(
                    f"Even a right torch extension does not build here: {cause}."
                    " It needs g++, Python's headers, and ROCm with its libraries' headers: see docs/gpu.md."
                )
            self._rocm_builds = True

    def _forget_oldest(self) -> None:
        finished = [key for key, built in self._started.items() if built.done()]
        for key in finished[:-REMEMBERED]:
            del self._started[key]
            shutil.rmtree(self._own / key, ignore_errors=True)


def _key(order: GradeOrder, gpu: Gpu, context: GradeContext) -> str:
    """Return a digest of all that a build depends on."""
    facts = (
        order.source.source,
        order.source.libraries,
        order.kernel.id,
        order.kernel.sizes(context.grading.preset),
        recorded_version("torch"),
        sys.version,
        compiler_versions(gpu),
        detect_platform(),  # a source may ask for -march=native
        gpu.name,
        gpu.architecture,
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _share(built: Path, entry: Path) -> None:
    """Publish a build by a copy and a rename, so that another judge sees all of it or none.

    A failure costs only a second build.
    """
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=entry.parent) as draft:
            shutil.copytree(built, Path(draft, entry.name)).rename(entry)
    except OSError as error:
        if not entry.is_dir():  # else another judge was first
            log.warning("an extension could not be kept in %s: %s", entry.parent, error)

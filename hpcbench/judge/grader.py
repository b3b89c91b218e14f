"""One grade, from a source to its verdict. Every submission passes through Grader.grade."""

import logging
import socket
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from copy import copy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grade, Grading, Phases, Timing
from hpcbench.core.space import why_full
from hpcbench.core.terms import Device, Status
from hpcbench.core.text import NOT_UTF8
from hpcbench.judge.backends.cpu.backend import CpuBackend
from hpcbench.judge.backends.gpu.backend import GpuBackend
from hpcbench.judge.backends.gpu.triton_builds import compiles_ahead
from hpcbench.judge.backends.registry import backend_type
from hpcbench.judge.build.builder import Builder, check_requests
from hpcbench.judge.build.gpu_sandbox import torch_extensions
from hpcbench.judge.build.portability import explained
from hpcbench.judge.config import JudgeConfig
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.context import GradeContext, PhaseTimes
from hpcbench.judge.host.lanes import Lane
from hpcbench.judge.host.machine import detect_platform
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.judge.host.waiting import waiting
from hpcbench.judge.protocol.backend import Backend, BackendResources, EarlyBuild, GradeOrder, Measurement
from hpcbench.judge.protocol.cache import OnceCache
from hpcbench.judge.protocol.credit import HOST_JITTER_NS, credit, least_speedup
from hpcbench.judge.protocol.forms import adapted
from hpcbench.judge.protocol.roofline import roofline_share
from hpcbench.judge.protocol.schedule import protocol_of, timed_sizes
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Kernel
from hpcbench.sandbox.process import SandboxError
from hpcbench.store.rows import GradeLocation

log = logging.getLogger(__name__)

SomeBackend = TypeVar("SomeBackend", bound=Backend)


@dataclass(frozen=True)
class GradeResult:
    """A grade, with the timed rounds behind it. It has rounds only if it is ok."""

    grade: Grade
    timings: list[Timing]


class Grader:
    """Grades sources, on any number of threads at once.

    No sandbox can read the folders of `kernels`, or those that `config` names.
    """

    def __init__(self, config: JudgeConfig, kernels: Iterable[Kernel] = ()) -> None:
        self.config = config
        self.node = config.node or socket.gethostname()
        self.platform = config.platform or detect_platform()
        config.scratch.mkdir(parents=True, exist_ok=True)
        self._folder = tempfile.TemporaryDirectory(prefix="judge-", dir=config.scratch, ignore_cleanup_errors=True)
        private = _private_folders(config, kernels)
        self.toolkit = Toolkit(Path(self._folder.name).resolve(), private)
        self._seeds = Seeds(config.secret)
        self._resources = BackendResources(config, self.toolkit, Builder(), self._seeds, private, self.platform)
        self._backends = OnceCache[Backend]()
        self._blas = threadpool_limits(1)  # after a kernel's inputs(), BLAS threads would spin through a timed call

    @property
    def closed(self) -> bool:
        return self.toolkit.sandbox.closed

    @property
    def cpu(self) -> CpuBackend:
        return self.backend(CpuBackend)

    @property
    def gpu(self) -> GpuBackend:
        return self.backend(GpuBackend)

    def backend(self, backend_class: type[SomeBackend]) -> SomeBackend:
        """Return this judge's one back end of a class. It is made when it is first needed."""
        backend = self._backends.get(backend_class, lambda: backend_class(self._resources))
        assert isinstance(backend, backend_class)
        return backend

    def close(self) -> None:
        """End every program that is running. Grades that are under way become judge faults."""
        self.toolkit.sandbox.close()
        self.toolkit.guests.close()
        for backend in self._backends.values():
            backend.close()
        self._folder.cleanup()
        self._blas.restore_original_limits()

    def context(self, grading: Grading, lane: Lane) -> GradeContext:
        """Return a new context for one grade on this lane."""
        isolation = self.toolkit.sandbox.choose(grading.isolation)
        return GradeContext(self.toolkit, grading, isolation, lane, PhaseTimes())

    def prepare(self, kernel: Kernel, device: Device, context: GradeContext) -> str:
        """Do the work that all grades of a kernel share, unless it has been done. Return the baseline's name."""
        return self._backend_for(kernel, device).prepare(kernel, device, context)

    def time_baseline(self, kernel: Kernel, device: Device, context: GradeContext) -> int:
        """Measure the baseline at the preset's sizes, and return its time in nanoseconds."""
        return self._backend_for(kernel, device).time_baseline(kernel, device, context)

    def built_ahead(self, order: GradeOrder, lane: Lane) -> GradeOrder:
        """Compile a source on this lane's build cores, and return the order with the outcome, for any lane to grade.

        If anything but the source goes wrong, the order comes back as it was, and its grade meets that error again.
        """
        with suppress(Exception):
            context = self.context(order.grading, lane)
            outcome: bytes | SubmissionError | None
            try:
                _check_language(order)
                backend = self._backend_for(order.kernel, order.device)
                outcome = backend.build_ahead(_checked_and_adapted(order), context)
            except SubmissionError as error:
                outcome = None if why_full(Path(self._folder.name)) else error
            if outcome is not None:
                return replace(order, built=EarlyBuild(outcome, context.phases.build))
        return order

    def builds_long(self, order: GradeOrder) -> bool:
        """Say whether the order's grade may begin with a long build, and should keep no other from its GPU."""
        if order.device is not Device.GPU:
            return False
        has_triton = order.kernel.is_native and compiles_ahead(order.source)
        return has_triton or torch_extensions.MODULE in order.source.source

    def start_build(self, order: GradeOrder, context: GradeContext) -> Future[Path] | None:
        """Begin a build that takes a minute, if the source has one. Whatever goes wrong is left to its grade."""
        with suppress(SubmissionError, JudgeError, UserError, OSError):
            backend = self._backend_for(order.kernel, order.device)
            if backend.may_build_early(order):
                return backend.start_build(_checked_and_adapted(order), context)
        return None

    def grade(self, order: GradeOrder, lane: Lane) -> GradeResult:
        """Build, check and time a source. Once a sandbox has been chosen, whatever goes wrong becomes a verdict."""
        start = time.perf_counter_ns()
        context = self.context(order.grading, lane)
        fields: dict[str, Any] = {}
        timings: list[Timing] = []
        if order.built:
            context.phases.build = order.built.ns
            start -= order.built.ns
        try:
            _check_language(order)
            self.start_build(order, context)  # the kernel is prepared meanwhile
            with waiting():  # this is done once for all grades of the kernel, so no episode is charged for it
                fields["baseline"] = self.prepare(order.kernel, order.device, context)
            if order.built and isinstance(order.built.outcome, SubmissionError):
                raise copy(order.built.outcome)  # the order must not come to hold this frame
            backend = self._backend_for(order.kernel, order.device)
            measurement = backend.measure(_checked_and_adapted(order), timed_sizes(order, self._seeds), context)
            fields |= self._measured_fields(order, lane, measurement)
            timings = measurement.timings
            status = Status.OK
            detail = measurement.detail
        except SubmissionError as error:
            # Keep no reference to the error beyond this block: its traceback holds the grade's memory.
            if reason := why_full(Path(self._folder.name)):  # then any step may have failed, and in any way
                status = Status.JUDGE_FAULT
                detail = f"The judge's scratch disk is full: {reason}."
            else:
                error = explained(error)
                status = error.status
                detail = str(error)
                fields["flaw"] = error.flaw
        except (JudgeError, SandboxError, UserError, OSError, MemoryError) as error:
            status = Status.JUDGE_FAULT
            detail = str(error) or type(error).__name__
        except Exception as error:
            log.exception("grade %s of %s failed", order.id, order.kernel.id)
            status = Status.JUDGE_FAULT
            detail = f"A bug in the judge: {type(error).__name__}. Its log has the details."
        phases = Phases(**asdict(context.phases), total=time.perf_counter_ns() - start)
        grade = self.verdict(order, lane, status, detail, phases_ns=phases, **fields)
        return GradeResult(grade, timings)

    def place(self, lane: Lane) -> GradeLocation:
        """Return where a grade on this lane is taken, as its stored row says it."""
        detected = lane.gpu.platform if lane.gpu else self.platform
        return GradeLocation(
            job=self.config.job.name if self.config.job else None,
            job_id=self.config.job_id,
            node=self.node,
            platform=self.config.platform or detected,
            cores=lane.cores,
        )

    def verdict(self, order: GradeOrder, lane: Lane, status: Status, detail: str, **fields: Any) -> Grade:
        """Return the order's grade with this status. `fields` are further fields of the Grade."""
        backend_class = backend_type(order.kernel, order.device)
        isolation = self.toolkit.sandbox.choose(order.grading.isolation)
        usual_fields = {
            "baseline": backend_class.baseline_of(order.kernel, order.grading.baseline, order.device),
            "protocol": protocol_of(order),
            **backend_class.grade_fields(order, isolation),
        }
        return Grade(
            id=order.id,
            kernel=order.kernel.id,
            language=order.source.language,
            kind=order.kind,
            preset=order.grading.preset,
            threads=len(lane.cores),
            source_sha256=order.source.source_sha256,
            status=status,
            correct=status is Status.OK,
            isolation=isolation,
            exclusive=self.config.exclusive,
            detail=NOT_UTF8.sub("\N{REPLACEMENT CHARACTER}", detail),  # it may name a file that the source made
            **(usual_fields | fields),
        )

    def _backend_for(self, kernel: Kernel, device: Device) -> Backend:
        return self.backend(backend_type(kernel, device))

    def _measured_fields(self, order: GradeOrder, lane: Lane, measurement: Measurement) -> dict[str, Any]:
        """Return the fields of a correct source's grade that come from its times."""
        fields: dict[str, Any] = {}
        if order.device is Device.GPU and order.kernel.is_native:
            peaks = self.config.peaks.get(self.place(lane).platform)
            fields["roofline"] = roofline_share(order.kernel, measurement.timings, peaks)
        if measurement.timings:
            fields |= asdict(measurement.credit or credit(measurement.timings, measurement.resolution))
            jitter_ns = 0 if order.device is Device.GPU else HOST_JITTER_NS  # a GPU has a clock of its own
            fields["least_speedup"] = least_speedup(measurement.timings, measurement.resolution, jitter_ns)
            fields["suspect"] = measurement.suspect
            fields["baseline_host_ns"] = measurement.baseline_host_ns
            fields["candidate_host_ns"] = measurement.candidate_host_ns
        return fields


def _private_folders(config: JudgeConfig, kernels: Iterable[Kernel]) -> list[Path]:
    """Return the folders that hold answers, secrets or other grades, and that no sandbox may therefore read."""
    folders = [config.scratch, *(kernel.folder for kernel in kernels)]
    if config.job:
        folders.append(config.job.run.root.parent)
    if config.shard:
        folders.append(config.shard.parent)
    return folders


def _check_language(order: GradeOrder) -> None:
    language = order.source.language
    if not language.runs_on(order.device):
        raise SubmissionError(Status.UNSUPPORTED, f"This judge cannot grade {language} on {order.device}.")


def _checked_and_adapted(order: GradeOrder) -> GradeOrder:
    """Check the flags and libraries that the source asks for, and return the order as a back end takes it."""
    check_requests(order.source, order.grading, order.device)
    return replace(order, source=adapted(order.kernel, order.source))

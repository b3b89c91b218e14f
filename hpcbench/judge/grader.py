"""One grade, from a source to its verdict."""

import logging
import socket
import tempfile
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grade, Grading, Phases, Timing
from hpcbench.core.protocols import native_protocol
from hpcbench.core.space import why_full
from hpcbench.core.terms import Device, Kind, Status
from hpcbench.judge.backends.cpu.backend import CpuBackend
from hpcbench.judge.backends.cpu.baselines import Baselines
from hpcbench.judge.backends.cpu.rounds import ROUNDS
from hpcbench.judge.backends.gpu.backend import GpuBackend
from hpcbench.judge.backends.interfaces import Interface, interface_of
from hpcbench.judge.build.builder import Builder, check_requests
from hpcbench.judge.build.portability import explained
from hpcbench.judge.config import Station
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.context import GradeContext, PhaseTimes
from hpcbench.judge.host.lanes import Lane
from hpcbench.judge.host.machine import detect_platform
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.judge.host.waiting import waiting
from hpcbench.judge.protocol.backend import Backend, GradeOrder
from hpcbench.judge.protocol.credit import credit
from hpcbench.judge.protocol.forms import adapted
from hpcbench.judge.protocol.roofline import roofline_share
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.kernels.sizes import HIDDEN_INPUTS, hidden_sizes
from hpcbench.sandbox.process import SandboxError
from hpcbench.store.rows import GradeLocation

if TYPE_CHECKING:
    from hpcbench.judge.backends.distributed.backend import Ranks

log = logging.getLogger(__name__)


def protocol_of(order: GradeOrder) -> str:
    """Return the name of the way in which this order is checked and timed."""
    kernel, origin = order.kernel, order.kernel.manifest.origin
    stem = f"mw{1 if order.kind is Kind.SCORE else HIDDEN_INPUTS}x{ROUNDS}"
    if origin and origin.protocol:
        stem = origin.protocol.value
    if not kernel.is_native:
        return stem
    own_size = kernel.keeps_own_size(order.grading.sizes)
    return native_protocol(stem, order.device, from_suite=origin is not None, own_size=own_size)


@dataclass(frozen=True)
class Result:
    grade: Grade
    timings: list[Timing]


class Grader:
    """Grades on any number of threads at once. No sandbox can read `kernels`' folders or the station's."""

    def __init__(self, station: Station, kernels: Iterable[Kernel] = ()) -> None:
        self.station = station
        self.node = station.node or socket.gethostname()
        self.platform = station.platform or detect_platform()
        run = station.job.run if station.job else None
        private = [station.scratch, *(kernel.folder for kernel in kernels)]
        private += [run.root.parent] if run else []
        private += [station.shard.parent] if station.shard else []
        station.scratch.mkdir(parents=True, exist_ok=True)
        self._folder = tempfile.TemporaryDirectory(prefix="judge-", dir=station.scratch, ignore_cleanup_errors=True)
        self.toolkit = Toolkit(Path(self._folder.name).resolve(), private)
        self._seeds = Seeds(station.secret)
        self._builder = Builder()
        self.baselines = Baselines(self._builder, self._seeds, run, self.platform)
        self._cpu = CpuBackend(self._builder, self.baselines, self._seeds)
        self.gpu = GpuBackend(self._builder, self._seeds, self.toolkit.sandbox.scratch, private, run)
        self._private, self._starting = private, threading.Lock()
        self._ranks: Ranks | None = None
        self._of_suites: dict[Interface, Backend] = {}
        self._blas = threadpool_limits(1)  # after a kernel's inputs(), BLAS threads would spin through a timed call

    @property
    def closed(self) -> bool:
        return self.toolkit.sandbox.closed

    @property
    def ranks(self) -> "Ranks":
        """Made on first use, so that a judge of one node does not pay for its imports."""
        from hpcbench.judge.backends.distributed.backend import Ranks

        with self._starting:
            self._ranks = self._ranks or Ranks(self.toolkit, self._seeds, self.station.peers, self._private)
            return self._ranks

    def close(self) -> None:
        """Ends every program that is running. Grades under way become faults."""
        self.toolkit.sandbox.close()
        self.toolkit.guests.close()
        self.gpu.close()
        if self._ranks:
            self._ranks.close()
        for backend in list(self._of_suites.values()):
            backend.close()
        self._folder.cleanup()
        self._blas.restore_original_limits()

    def context(self, grading: Grading, lane: Lane) -> GradeContext:
        return GradeContext(self.toolkit, grading, self.toolkit.sandbox.choose(grading.isolation), lane, PhaseTimes())

    def prepare(self, kernel: Kernel, device: Device, context: GradeContext) -> str:
        return self._backend(kernel, device).prepare(kernel, context)

    def time_baseline(self, kernel: Kernel, device: Device, context: GradeContext) -> int:
        return self._backend(kernel, device).time_baseline(kernel, context)

    def start_build(self, order: GradeOrder, context: GradeContext) -> Future[Path] | None:
        """Begin a build that takes a minute, if the source has one. Whatever goes wrong is left to its grade."""
        if order.device is Device.GPU and order.kernel.manifest.form:
            with suppress(SubmissionError, JudgeError, UserError, OSError):
                check_requests(order.source, order.grading, order.device)
                return self.gpu.start_build(replace(order, source=adapted(order.kernel, order.source)), context)
        return None

    def grade(self, order: GradeOrder, lane: Lane) -> Result:
        """Whatever goes wrong after the sandbox has been chosen is a verdict."""
        start, context = time.perf_counter_ns(), self.context(order.grading, lane)
        fields: dict[str, Any] = {}
        timings: list[Timing] = []
        try:
            language = order.source.language
            if not language.runs_on(order.device):
                raise SubmissionError(Status.UNSUPPORTED, f"This judge cannot grade {language} on {order.device}.")
            self.start_build(order, context)  # the kernel is prepared meanwhile
            with waiting():  # it is done once, for every grade of the kernel
                fields["baseline"] = self.prepare(order.kernel, order.device, context)
            check_requests(order.source, order.grading, order.device)
            native = replace(order, source=adapted(order.kernel, order.source))
            measured = self._backend(order.kernel, order.device).measure(native, self._inputs(order), context)
            if order.device is Device.GPU and order.kernel.is_native:
                peaks = self.station.peaks.get(self.place(lane).platform)
                fields["roofline"] = roofline_share(order.kernel, measured.timings, peaks)
            if measured.timings:  # last, since a grade that has times must be ok
                fields |= asdict(measured.credit or credit(measured.timings, measured.resolution))
                fields["suspect"] = measured.suspect
                fields["baseline_host_ns"] = measured.baseline_host_ns
                fields["candidate_host_ns"] = measured.candidate_host_ns
            timings, status, detail = measured.timings, Status.OK, measured.detail
        except (
            SubmissionError
        ) as refusal:  # a local that outlived this block would keep the grade's memory, by its traceback
            if reason := why_full(Path(self._folder.name)):  # then any step may have failed, and in any way
                status, detail = Status.JUDGE_FAULT, f"The judge's scratch disk is full: {reason}."
            else:
                refusal = explained(refusal)
                status, detail = refusal.status, str(refusal)
                fields["flaw"] = refusal.flaw
        except (JudgeError, SandboxError, UserError, OSError, MemoryError) as error:
            status, detail = Status.JUDGE_FAULT, str(error) or type(error).__name__
        except Exception as error:
            log.exception("grade %s of %s failed", order.id, order.kernel.id)
            status, detail = Status.JUDGE_FAULT, f"A bug in the judge: {type(error).__name__}. Its log has the details."
        phases = Phases(**asdict(context.phases), total=time.perf_counter_ns() - start)
        return Result(self.verdict(order, lane, status, detail, phases_ns=phases, **fields), timings)

    def place(self, lane: Lane) -> GradeLocation:
        job = self.station.job.name if self.station.job else None
        platform = self.station.platform or (lane.gpu.platform if lane.gpu else self.platform)
        return GradeLocation(job=job, job_id=self.station.job_id, node=self.node, platform=platform, cores=lane.cores)

    def verdict(self, order: GradeOrder, lane: Lane, status: Status, detail: str, **fields: Any) -> Grade:
        kernel, protocol = order.kernel, protocol_of(order)
        asked = order.grading.baseline
        baseline = kernel.baseline(asked, order.device) if kernel.is_native else interface_of(kernel).BASELINE
        isolation, fields = self.toolkit.sandbox.choose(order.grading.isolation), {"protocol": protocol} | fields
        if order.device.has_ranks:
            fields |= self.ranks.recorded(order, isolation, protocol)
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
            exclusive=self.station.exclusive,
            detail=detail,
            **{"baseline": baseline} | fields,
        )

    def _inputs(self, order: GradeOrder) -> list[Sizes]:
        kernel, preset = order.kernel, order.grading.preset
        if not kernel.is_native:
            return []
        if order.kind is Kind.SCORE:
            return [kernel.sizes(preset)]
        if kernel.manifest.form or kernel.keeps_own_size(order.grading.sizes):
            return [kernel.sizes(preset)] * HIDDEN_INPUTS
        return [*hidden_sizes(kernel, preset, self._seeds.rng("sizes", kernel.id))]

    def _backend(self, kernel: Kernel, device: Device) -> Backend:
        if not kernel.is_native:
            with self._starting:
                if (interface := interface_of(kernel)) not in self._of_suites:
                    self._of_suites[interface] = interface.backend(self._seeds)
                return self._of_suites[interface]
        if device is Device.CPU:
            return self._cpu
        if device.has_ranks:
            return self.ranks.backends[device]
        if device is Device.GPU:
            return self.gpu
        raise SubmissionError(Status.UNSUPPORTED, f"This judge cannot grade on {device}.")

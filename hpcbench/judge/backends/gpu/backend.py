"""Grading for a GPU: on the lane's card if it can run the language, and else as far as is possible without one."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Source
from hpcbench.core.terms import Baseline, Device, Language, Status
from hpcbench.judge.backends.gpu.client import GpuClient, GpuServerConfig
from hpcbench.judge.backends.gpu.extensions.building import check_built, errors_in
from hpcbench.judge.backends.gpu.extensions.cache import ExtensionCache
from hpcbench.judge.backends.gpu.timing.clock_check import TRIES, ClockError, check_kernel, require_agreement
from hpcbench.judge.backends.gpu.workers.factory import stack_for
from hpcbench.judge.build.gpu.build import compile_only, runs_on_gpu
from hpcbench.judge.build.gpu.compilers import gpu_compiler
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.context import GradeContext, PhaseTimes
from hpcbench.judge.host.gpu_software import check_one_runtime, check_packages, check_torch
from hpcbench.judge.host.gpus import AMD, HOST, NO_GPU, Gpu
from hpcbench.judge.host.lanes import Lane
from hpcbench.judge.host.waiting import waiting
from hpcbench.judge.protocol.backend import Backend, BackendResources, GradeOrder, Measurement
from hpcbench.judge.protocol.edges import EdgeCase
from hpcbench.judge.protocol.shortcuts import Check
from hpcbench.kernels.manifest import Kernel, Sizes

log = logging.getLogger(__name__)


class GpuBackend(Backend):
    def __init__(self, resources: BackendResources) -> None:
        super().__init__(resources)
        scratch, run = resources.toolkit.sandbox.scratch, resources.run
        self._builder, self._seeds = resources.builder, resources.seeds
        self._scratch, self._private = scratch, resources.private
        self._proctors: dict[Gpu, GpuClient] = {}
        self._builds = ExtensionCache(scratch, run.extensions if run else None)
        self._lock = threading.Lock()
        self._sound_clocks: dict[Gpu, str] = {}
        self.expected: Language | None = None  # if it is set early, the first grade starts sooner

    def prepare(self, kernel: Kernel, device: Device, context: GradeContext) -> Baseline:
        """With no card there is nothing to time, and so no baseline to check."""
        if context.lane.gpu:
            self._proctor(context.lane.gpu).call("prepare", context, kernel)
        return kernel.baseline(context.grading.baseline, Device.GPU)

    def compare_baseline(
        self, kernel: Kernel, cases: Sequence[EdgeCase], context: GradeContext, text: str = ""
    ) -> None:
        """Raises SubmissionError unless the torch reference gives these answers, on the lane's card or else on its cores."""
        self._proctor(context.lane.gpu or NO_GPU).call("compare_baseline", context, kernel, cases, text)

    def admit_task(self, kernel: Kernel, context: GradeContext) -> list[Check]:
        """Try admission's shortcuts on a torch suite's task, on the lane's card."""
        checks: list[Check] = self._proctor(context.lane.gpu or NO_GPU).call("admit_task", context, kernel)
        return checks

    def time_baseline(self, kernel: Kernel, device: Device, context: GradeContext) -> int:
        if context.lane.gpu is None:
            raise JudgeError("This judge has no GPU to time a baseline on.")
        self.check_clock(context)
        ns: int = self._proctor(context.lane.gpu).call("time_baseline", context, kernel)
        return ns

    def check_clock(self, context: GradeContext) -> str:
        """Hold the lane's clock against plain events, unless it has passed before. Return the readings in words.

        Nothing is timed on a card before this has passed. Raises ClockError if it does not.
        """
        gpu = context.lane.gpu
        if gpu is None or gpu == NO_GPU:
            return "no GPU"
        if gpu not in self._sound_clocks:
            with waiting():
                self._sound_clocks[gpu] = self._read_clock(gpu, replace(context, phases=PhaseTimes()))
        return self._sound_clocks[gpu]

    def sound_lanes(self, benches: Sequence[GradeContext]) -> list[Lane]:
        """Check these lanes' clocks side by side, and return the lanes that pass. Raises UserError if none does."""
        with ThreadPoolExecutor(len(benches)) as pool:
            checks = {context.lane: pool.submit(self.check_clock, context) for context in benches}
        errors = {lane: error for lane, check in checks.items() if (error := check.exception())}
        for error in errors.values():
            if not isinstance(error, ClockError):
                raise error
            if len(errors) == len(checks):
                raise UserError(str(error))
            log.warning("this judge leaves out a GPU: %s", error)
        return [lane for lane in checks if lane not in errors]

    def time_plainly(self, source: Source, context: GradeContext) -> int:
        """Return the nanoseconds, by plain events, of one of hpcbench's own sources of the check's kernel."""
        assert context.lane.gpu
        program, sizes = self._builder.build(source, context), check_kernel().sizes(context.grading.preset)
        ns: int = self._proctor(context.lane.gpu).call("time_plainly", context, source, program, sizes)
        return ns

    def may_build_early(self, order: GradeOrder) -> bool:
        return order.kernel.manifest.form is not None

    def start_build(self, order: GradeOrder, context: GradeContext) -> Future[Path] | None:
        """Begin to build the source's torch extensions on the lane's spare cores. Return None if it has none."""
        gpu = context.lane.gpu
        if gpu is None or gpu.vendor == HOST or not stack_for(order.source).builds:
            return None
        check_packages(Language.PYTHON, ["torch"])
        return self._builds.start(order, gpu, context)

    def measure(self, order: GradeOrder, inputs: Sequence[Sizes], context: GradeContext) -> Measurement:
        gpu, source = context.lane.gpu, order.source
        if gpu and (source.language is Language.PYTHON or runs_on_gpu(source.language, gpu)):
            return self._measure_on(gpu, order, inputs, context)
        if LANGUAGES[source.language].compiler:
            report = f"{compile_only(source, context, order.kernel.id)}\nIts outputs were not checked."
        else:
            report = self._proctor(NO_GPU).call("check_offline", context, order)
        why = f"The {gpu.name} cannot run {source.language}" if gpu else "There is no GPU here"
        raise SubmissionError(Status.COMPILED, f"{why}, so nothing was timed.\n{report}")

    def close(self) -> None:
        for proctor in list(self._proctors.values()):
            proctor.close()

    def _measure_on(self, gpu: Gpu, order: GradeOrder, inputs: Sequence[Sizes], context: GradeContext) -> Measurement:
        proctor = self._proctor(gpu)
        if gpu.vendor == AMD and LANGUAGES[order.source.language].compiler:
            check_one_runtime(gpu_compiler(order.source.language, gpu))
        program = self._builder.build(order.source, context)
        prebuilt: list[Path] = []
        notes = []
        if building := self.start_build(order, context):
            prebuilt.append(building.result())
            check_built(prebuilt[0])
            if errors_in(prebuilt[0]):
                notes.append("An extension did not compile. The source caught the error, and ran without it.")
        self.check_clock(context)
        measured: Measurement = proctor.call("measure", context, order, program, inputs, *prebuilt)
        if order.profile:
            notes.append(self._profile(gpu, order, program, context))
        return replace(measured, detail="\n".join(filter(None, (measured.detail, *notes))))

    def _read_clock(self, gpu: Gpu, context: GradeContext) -> str:
        reason = ""
        for _ in range(TRIES):
            try:
                return require_agreement(self._proctor(gpu).call("compare_clocks", context))
            except JudgeError as fault:
                reason = str(fault).rstrip(".")
        raise ClockError(
            f"the clock of the {gpu.name} at {gpu.bus_id} failed its check {TRIES} times, so nothing is timed on it:"
            f" {reason}. See that no other program uses this GPU. If none does, report it with `hpcbench doctor`."
        )

    def _profile(self, gpu: Gpu, order: GradeOrder, program: bytes, context: GradeContext) -> str:
        try:
            return str(self._proctor(gpu).call("profile", context, order, program))
        except JudgeError as fault:  # the grade stands
            return f"No profile. {fault}"

    def _proctor(self, gpu: Gpu) -> GpuClient:
        with self._lock:
            if gpu not in self._proctors:
                check_torch(gpu)
                self._proctors[gpu] = GpuClient(GpuServerConfig(gpu, self._scratch, self._private, self._seeds))
                self._proctors[gpu].expected = self.expected
            return self._proctors[gpu]

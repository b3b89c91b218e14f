"""A grade on one card, from the process that owns its memory and its clock. remote.py starts that process."""

import secrets
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import torch

from hpcbench.core.grade import Source
from hpcbench.core.terms import Baseline, Device, Kind, Language, Status
from hpcbench.judge.backends.gpu.checking.admission import admit_task
from hpcbench.judge.backends.gpu.checking.checker import BASELINE_LIMITS, Checker
from hpcbench.judge.backends.gpu.checking.edges import check_edges
from hpcbench.judge.backends.gpu.checking.task_checker import TaskChecker
from hpcbench.judge.backends.gpu.extensions.building import place_build
from hpcbench.judge.backends.gpu.grading import plain_events
from hpcbench.judge.backends.gpu.grading.offline import check_offline
from hpcbench.judge.backends.gpu.grading.prepared import PreparedKernel, PreparedOnGpu, prepare_task
from hpcbench.judge.backends.gpu.grading.rounds import GpuRounds, Input
from hpcbench.judge.backends.gpu.grading.session import GpuSession
from hpcbench.judge.backends.gpu.profiling.profile import profile_source
from hpcbench.judge.backends.gpu.timing.clock import CallLimits
from hpcbench.judge.backends.gpu.timing.clock_check import ClockComparison
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory, stack_for
from hpcbench.judge.backends.gpu.workers.side import GpuSide
from hpcbench.judge.backends.gpu.workers.worker import machine_at_fault
from hpcbench.judge.build.compiling import LIBRARY
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.errors import SubmissionError, baseline_at_fault, hiding_inputs
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import Gpu, hold_gpu
from hpcbench.judge.host.lanes import hold, pinned
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.judge.host.waiting import waiting
from hpcbench.judge.protocol.backend import GradeOrder, Measurement
from hpcbench.judge.protocol.baseline import baseline_source
from hpcbench.judge.protocol.edges import EDGE_LIMIT_S, EdgeCase, make_edges
from hpcbench.judge.protocol.references import open_reference
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.judge.protocol.shortcuts import Check
from hpcbench.kernels.manifest import Kernel, Sizes


class EdgeCaseError(Exception):
    """In a worker that had been shown the hidden sizes, and may have printed them."""


class GpuServer:
    """Each public method can be called through remote.py, one at a time."""

    def __init__(self, toolkit: Toolkit, workers: WorkerFactory, gpu: Gpu, seeds: Seeds) -> None:
        self._rig, self._seeds = GpuSession(toolkit, workers, gpu), seeds
        self._prepared: dict[Hashable, PreparedOnGpu] = {}

    @property
    def is_spent(self) -> bool:
        """Whether a new process must take its place."""
        return self._rig.is_spent

    def prepare(self, context: GradeContext, kernel: Kernel) -> None:
        self._prepare(kernel, context)

    def compare_baseline(
        self, context: GradeContext, kernel: Kernel, cases: Sequence[EdgeCase], text: str = ""
    ) -> None:
        """Raises SubmissionError unless the torch reference, with `text` after it, gives these answers."""
        source = baseline_source(kernel, Baseline.TORCH, Device.GPU)
        self._compare(kernel, source.model_copy(update={"source": source.source + text}), cases, context)

    def admit_task(self, context: GradeContext, kernel: Kernel) -> list[Check]:
        """Try the shortcuts of admission on a torch suite's task."""
        prepared = self._prepare(kernel, context)
        with self._holding(context), self._checker(prepared, [], context) as checker, baseline_at_fault():
            assert isinstance(checker, TaskChecker)
            return admit_task(checker, self._rig.layout(kernel, kernel.sizes(context.grading.preset)))

    def time_baseline(self, context: GradeContext, kernel: Kernel) -> int:
        prepared = self._prepare(kernel, context)
        with self._holding(context), self._checker(prepared, [], context) as checker:
            return GpuRounds(checker).survey(self._rig.layout(kernel, kernel.sizes(context.grading.preset))).baseline_ns

    def compare_clocks(self, context: GradeContext) -> list[ClockComparison]:
        with self._holding(context):
            return plain_events.compare_clocks(self._rig, context, self._seeds.for_grade())

    def time_plainly(self, context: GradeContext, source: Source, program: bytes, sizes: Sizes) -> int:
        with self._holding(context):
            return plain_events.time_plainly(self._rig, context, source, program, sizes)

    def profile(self, context: GradeContext, order: GradeOrder, program: bytes) -> str:
        return profile_source(order, order.kernel.sizes(context.grading.preset), context, self._rig.workers, program)

    def check_offline(self, context: GradeContext, order: GradeOrder) -> str:
        reference = open_reference(order.kernel, context)
        edges = make_edges(reference, context.grading.preset, self._seeds.within(order.kernel.id))
        with hold(context.lane.cores, alone=False):
            return check_offline(self._rig, reference, edges, order.source, context)

    def measure(
        self,
        context: GradeContext,
        order: GradeOrder,
        program: bytes,
        inputs: Sequence[Sizes],
        prebuilt: Path | None = None,
    ) -> Measurement:
        """`prebuilt` holds the source's torch extensions."""
        rig, stack = self._rig, stack_for(order.source)
        rig.workers.warm(stack, context.isolation)
        with waiting():  # a new proctor has to do this again
            prepared = self._prepare(order.kernel, context)
        if stack.packages:
            program = rig.program(order.kernel, program.decode()).encode()

        def attempt(*, foresee: bool) -> Measurement:
            with rig.folder() as folder:
                file = folder / (LANGUAGES[order.source.language].filename if stack.packages else LIBRARY)
                file.write_bytes(program)
                if prebuilt:
                    place_build(prebuilt, folder)
                return self._measure(context, order, file, prepared, inputs, foresee=foresee)

        try:
            return attempt(foresee=True)
        except EdgeCaseError:
            return attempt(foresee=False)

    def _measure(
        self,
        context: GradeContext,
        order: GradeOrder,
        file: Path,
        prepared: PreparedOnGpu,
        inputs: Sequence[Sizes],
        *,
        foresee: bool,
    ) -> Measurement:
        """With `foresee`, Triton compiles for the hidden sizes and the edge cases all at once."""
        rig, kernel, source = self._rig, order.kernel, order.source
        stack, is_triton = stack_for(source), source.language is Language.TRITON
        compile_s = context.grading.build_timeout if stack.packages else 0
        distinct = {tuple(sizes.values()): sizes for sizes in inputs}
        with ExitStack() as held:
            held.enter_context(self._holding(context))
            start, rehearsal = time.perf_counter_ns(), None
            if is_triton:
                draws = prepared.draws(list(distinct.values()) if foresee else [])
                calls = [rig.layout(kernel, draw.sizes).describe(draw) for draw in draws]
                rehearsal = held.enter_context(rig.rehearsing(source, file, kernel.id, calls, context))

            def await_rehearsal() -> None:
                nonlocal rehearsal
                if rehearsal:
                    with suppress(SubmissionError):
                        rehearsal.finish(compile_s)
                    rehearsal.process.kill()
                    context.phases.build += time.perf_counter_ns() - start
                rehearsal = None

            worker = held.enter_context(rig.opening(stack, context, file.parent))
            rounds = GpuRounds(checker := held.enter_context(self._checker(prepared, inputs, context)))
            with machine_at_fault():
                worker.finish()
            candidate = held.enter_context(closing(rig.attach(worker, checker.arena.candidate)))
            held.callback(worker.process.kill)  # first, since what it leaves running would hold up the rest
            if not set(context.lane.cores).isdisjoint(context.lane.build_cores):
                await_rehearsal()
            surveyed = {key: rounds.survey(rig.layout(kernel, sizes)) for key, sizes in distinct.items()}
            await_rehearsal()
            try:
                worker.load(file, kernel, watch=stack.fenced or is_triton, spare_s=prepared.loading_s)
                each_input = [surveyed[tuple(sizes.values())] for sizes in inputs]
                return self._examine(order, rounds, each_input, candidate, compile_s)
            except torch.OutOfMemoryError:
                raise SubmissionError(
                    Status.MEMORY, "It holds so much of the GPU's memory that it cannot be checked."
                ) from None
            except SubmissionError as refusal:
                if refusal.output and is_triton and foresee and _has_hidden_sizes(order):
                    raise EdgeCaseError from None
                raise

    def _examine(
        self, order: GradeOrder, rounds: GpuRounds, inputs: Sequence[Input], side: GpuSide, compile_s: float
    ) -> Measurement:
        checker = rounds.checker
        checker.check_before_timing(side, CallLimits(order.grading.call_timeout or EDGE_LIMIT_S, compile_s))
        with hiding_inputs(order.kind if _has_hidden_sizes(order) else Kind.SCORE):
            measured = rounds.run(inputs, side, compile_s)
            side.worker.audit(native=not compile_s)
        checker.check_after_timing(side, rounds.limits(inputs[0], side, compile_s))
        return measured

    @contextmanager
    def _checker(self, prepared: PreparedOnGpu, inputs: Sequence[Sizes], context: GradeContext) -> Iterator[Checker]:
        """The arena has room for the preset's sizes, so that its size tells nothing of the hidden ones."""
        rig, kernel = self._rig, prepared.kernel
        all_sizes = [kernel.sizes(context.grading.preset), *inputs, *(draw.sizes for draw in prepared.draws([]))]
        with rig.arena(kernel, all_sizes) as arena, rig.baseline(kernel, prepared.source, arena, context) as baseline:
            torch.manual_seed(secrets.randbits(63))  # for the places that the clock samples
            yield prepared.checker(arena, rig.clock, baseline, self._seeds.for_grade())

    def _prepare(self, kernel: Kernel, context: GradeContext) -> PreparedOnGpu:
        grading, seeds = context.grading, self._seeds.within(kernel.id)
        baseline = kernel.baseline(grading.baseline, Device.GPU)
        key = kernel.folder, kernel.manifest.model_dump_json(), grading.preset, grading.sizes, baseline
        if key in self._prepared:
            return self._prepared[key]
        if kernel.manifest.form:
            with self._holding(context):
                self._prepared[key] = prepare_task(self._rig, kernel, baseline, context, seeds)
            return self._prepared[key]
        reference = open_reference(kernel, context)
        edges = make_edges(reference, grading.preset, seeds)
        prepared = PreparedKernel(kernel, baseline_source(kernel, baseline, Device.GPU), reference, edges)
        with baseline_at_fault():
            self.compare_baseline(context, kernel, edges)
            if baseline is Baseline.TORCH_COMPILE:  # each size takes seconds to compile
                self._compare(kernel, prepared.source, edges[-1:], context)
        self._prepared[key] = prepared
        return prepared

    def _compare(self, kernel: Kernel, source: Source, cases: Sequence[EdgeCase], context: GradeContext) -> None:
        with (
            self._holding(context),
            self._rig.arena(kernel, (case.draw.sizes for case in cases), returned=False) as arena,
            self._rig.baseline(kernel, source, arena, context) as side,
        ):
            check_edges(kernel, cases, arena, self._rig.clock, side, BASELINE_LIMITS)

    @contextmanager
    def _holding(self, context: GradeContext) -> Iterator[None]:
        with hold_gpu(self._rig.gpu), hold(context.lane.cores, alone=True), pinned(context.lane.cores[:1]):
            _ = self._rig.clock  # it is made before any worker opens the GPU
            with self._rig.returning_memory():
                yield


def _has_hidden_sizes(order: GradeOrder) -> bool:
    return order.kind is not Kind.SCORE and not order.kernel.manifest.form

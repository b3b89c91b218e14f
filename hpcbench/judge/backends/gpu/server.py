"""A GPU's server, which owns its memory and its clock, and makes every grade on it. server_main.py runs it."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import torch

from hpcbench.core.grade import Source
from hpcbench.core.terms import Baseline, Device, Kind, Language, Status
from hpcbench.judge.backends.gpu.checking.admission import admit_task
from hpcbench.judge.backends.gpu.checking.checker import BASELINE_LIMITS, Checker
from hpcbench.judge.backends.gpu.checking.edges import check_edges
from hpcbench.judge.backends.gpu.checking.recheck import recheck
from hpcbench.judge.backends.gpu.checking.task_checker import TaskChecker
from hpcbench.judge.backends.gpu.extensions.building import place_build
from hpcbench.judge.backends.gpu.grading import plain_events
from hpcbench.judge.backends.gpu.grading.offline import check_offline
from hpcbench.judge.backends.gpu.grading.prepared import PreparedKernel, PreparedOnGpu, prepare_task
from hpcbench.judge.backends.gpu.grading.rounds import GpuRounds, TimedInput
from hpcbench.judge.backends.gpu.grading.session import GpuSession
from hpcbench.judge.backends.gpu.operations import GpuOperations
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
from hpcbench.judge.protocol.cache import OnceCache
from hpcbench.judge.protocol.edges import EDGE_LIMIT_S, EdgeCase, make_edges
from hpcbench.judge.protocol.references import open_reference
from hpcbench.judge.protocol.remote_call import RemoteCall
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.judge.protocol.shortcuts import Check
from hpcbench.kernels.manifest import Kernel, Sizes

Result = TypeVar("Result")


class HiddenSizesShownError(Exception):
    """A source failed and printed something, after its host code had been run on the hidden sizes to compile it."""


class GpuServer(GpuOperations):
    """Carries out the operations, which are documented where they are declared."""

    _context: GradeContext  # of the call that `run` is making

    def __init__(self, toolkit: Toolkit, workers: WorkerFactory, gpu: Gpu, seeds: Seeds) -> None:
        self.gpu = gpu
        self._session = GpuSession(toolkit, workers, gpu)
        self._seeds = seeds
        self._prepared: OnceCache[PreparedOnGpu] = OnceCache()

    @property
    def must_restart(self) -> bool:
        """Whether a new process must take this one's place, so that the GPU gets its memory back."""
        return self._session.must_restart

    def run(self, call: RemoteCall[GpuOperations, Result], context: GradeContext) -> Result:
        """Carry out one operation in this context."""
        self._context = context
        return call.run(self)

    def prepare(self, kernel: Kernel) -> None:
        self._prepare(kernel)

    def measure(self, order: GradeOrder, program: bytes, inputs: Sequence[Sizes], prebuilt: Path | None) -> Measurement:
        session = self._session
        stack = stack_for(order.source)
        session.workers.warm(stack, self._context.isolation)
        with waiting():  # a server that has been restarted has to do this again
            prepared = self._prepare(order.kernel)
        if stack.packages:
            program = session.program(order.kernel, program.decode()).encode()

        def attempt(*, precompile_hidden: bool) -> Measurement:
            with session.worker_folder() as folder:
                file = folder / (LANGUAGES[order.source.language].filename if stack.packages else LIBRARY)
                file.write_bytes(program)
                if prebuilt:
                    place_build(prebuilt, folder)
                return self._measure(order, file, prepared, inputs, precompile_hidden=precompile_hidden)

        try:
            return attempt(precompile_hidden=True)
        except HiddenSizesShownError:  # what it prints in a second grade can be shown to its author
            return attempt(precompile_hidden=False)

    def time_baseline(self, kernel: Kernel) -> int:
        prepared = self._prepare(kernel)
        with self._holding_gpu(), self._checker(prepared, []) as checker:
            layout = self._session.layout(kernel, self._preset_sizes(kernel))
            return GpuRounds(checker).measure_baseline(layout).baseline_ns

    def check_offline(self, order: GradeOrder) -> str:
        context = self._context
        reference = open_reference(order.kernel, context)
        edges = make_edges(reference, context.grading.preset, self._seeds.within(order.kernel.id))
        with hold(context.lane.cores, alone=False):
            return check_offline(self._session, reference, edges, order.source, context)

    def profile(self, order: GradeOrder, program: bytes) -> str:
        return profile_source(order, self._preset_sizes(order.kernel), self._context, self._session.workers, program)

    def compare_baseline(self, kernel: Kernel, cases: Sequence[EdgeCase], addition: str = "") -> None:
        source = baseline_source(kernel, Baseline.TORCH, Device.GPU)
        self._check_baseline(kernel, source.model_copy(update={"source": source.source + addition}), cases)

    def admit_task(self, kernel: Kernel) -> list[Check]:
        prepared = self._prepare(kernel)
        with self._holding_gpu(), self._checker(prepared, []) as checker, baseline_at_fault():
            assert isinstance(checker, TaskChecker)
            return admit_task(checker, self._session.layout(kernel, self._preset_sizes(kernel)))

    def compare_clocks(self) -> list[ClockComparison]:
        with self._holding_gpu():
            return plain_events.compare_clocks(self._session, self._context, self._seeds.for_grade())

    def time_plainly(self, source: Source, program: bytes, sizes: Sizes) -> int:
        with self._holding_gpu():
            return plain_events.time_plainly(self._session, self._context, source, program, sizes)

    def _measure(
        self,
        order: GradeOrder,
        file: Path,
        prepared: PreparedOnGpu,
        inputs: Sequence[Sizes],
        *,
        precompile_hidden: bool,
    ) -> Measurement:
        """Start both workers, measure the baseline while no code of the source can disturb it, and then grade.

        Meanwhile a third worker compiles a Triton source for the untimed cases, and with `precompile_hidden` for the
        timed sizes too.
        """
        session = self._session
        context = self._context
        kernel = order.kernel
        stack = stack_for(order.source)
        is_triton = order.source.language is Language.TRITON
        compile_s = context.grading.build_timeout if stack.packages else 0
        distinct = {tuple(sizes.values()): sizes for sizes in inputs}
        with ExitStack() as afterwards, ExitStack() as held:
            held.enter_context(self._holding_gpu())
            start = time.perf_counter_ns()
            compiler = None
            if is_triton:
                draws = prepared.draws(list(distinct.values()) if precompile_hidden else [])
                calls = [session.layout(kernel, draw.sizes).describe(draw) for draw in draws]
                compiler = held.enter_context(session.precompiling(order.source, file, kernel.id, calls, context))

            def await_compiler() -> None:
                nonlocal compiler
                if compiler:
                    with suppress(SubmissionError):  # the real calls will meet the same error
                        compiler.finish(compile_s)
                    compiler.process.kill()
                    context.phases.build += time.perf_counter_ns() - start
                compiler = None

            worker = held.enter_context(session.new_worker(stack, context, file.parent))
            checker = held.enter_context(self._checker(prepared, inputs))
            rounds = GpuRounds(checker)
            with machine_at_fault():
                worker.finish()
            candidate = held.enter_context(closing(session.attach(worker, checker.arena.candidate)))
            held.callback(worker.process.kill)  # first, since what it leaves running would hold up the rest
            if not set(context.lane.cores).isdisjoint(context.lane.build_cores):
                await_compiler()  # or it would slow the baseline's host
            by_sizes = {key: rounds.measure_baseline(session.layout(kernel, sizes)) for key, sizes in distinct.items()}
            await_compiler()
            try:
                worker.load(file, kernel, watch_launches=stack.restricts_torch or is_triton, spare_s=prepared.loading_s)
                timed_inputs = [by_sizes[tuple(sizes.values())] for sizes in inputs]
                return _check_and_time(order, rounds, timed_inputs, candidate, compile_s)
            except torch.OutOfMemoryError:
                detail = "It holds so much of the GPU's memory that it cannot be checked."
                raise SubmissionError(Status.MEMORY, detail) from None
            except SubmissionError as error:
                if error.output and is_triton and precompile_hidden and _has_hidden_sizes(order):
                    raise HiddenSizesShownError from None
                if error.status is Status.WRONG and (disputed := checker.copy_disputed_call(candidate)):
                    afterwards.callback(recheck, disputed, context)  # its JudgeError would replace this verdict
                raise

    @contextmanager
    def _checker(self, prepared: PreparedOnGpu, inputs: Sequence[Sizes]) -> Iterator[Checker]:
        """Yield one grade's checker, with its arena and its baseline.

        The arena also has room for the preset's sizes, so that its size tells nothing of the hidden ones.
        """
        session = self._session
        kernel = prepared.kernel
        untimed_sizes = [draw.sizes for draw in prepared.draws([])]
        with (
            session.arena(kernel, [self._preset_sizes(kernel), *inputs, *untimed_sizes]) as arena,
            session.baseline(kernel, prepared.source, arena, self._context) as baseline,
        ):
            torch.manual_seed(secrets.randbits(63))  # for the elements that the clock samples
            yield prepared.checker(arena, session.clock, baseline, self._seeds.for_grade())

    def _prepare(self, kernel: Kernel) -> PreparedOnGpu:
        grading = self._context.grading
        baseline = kernel.baseline(grading.baseline, Device.GPU)
        key = kernel.folder, kernel.manifest.model_dump_json(), grading.preset, grading.sizes, baseline
        return self._prepared.get(key, lambda: self._prepare_anew(kernel, baseline))

    def _prepare_anew(self, kernel: Kernel, baseline: Baseline) -> PreparedOnGpu:
        context = self._context
        seeds = self._seeds.within(kernel.id)
        if kernel.manifest.form:
            with self._holding_gpu():
                return prepare_task(self._session, kernel, baseline, context, seeds)
        reference = open_reference(kernel, context)
        edges = make_edges(reference, context.grading.preset, seeds)
        prepared = PreparedKernel(kernel, baseline_source(kernel, baseline, Device.GPU), reference, edges)
        with baseline_at_fault():
            self.compare_baseline(kernel, edges)
            if baseline is Baseline.TORCH_COMPILE:  # only one case, since each size takes seconds to compile
                self._check_baseline(kernel, prepared.source, edges[-1:])
        return prepared

    def _check_baseline(self, kernel: Kernel, source: Source, cases: Sequence[EdgeCase]) -> None:
        """Raise SubmissionError unless this source, in the baseline's worker, gives the cases' answers."""
        with (
            self._holding_gpu(),
            self._session.arena(kernel, (case.draw.sizes for case in cases), returned=False) as arena,
            self._session.baseline(kernel, source, arena, self._context) as side,
        ):
            check_edges(kernel, cases, arena, self._session.clock, side, BASELINE_LIMITS)

    def _preset_sizes(self, kernel: Kernel) -> Sizes:
        return kernel.sizes(self._context.grading.preset)

    @contextmanager
    def _holding_gpu(self) -> Iterator[None]:
        """Hold the GPU and the lane's cores against all other grades, and see that the GPU gets its memory back."""
        cores = self._context.lane.cores
        with hold_gpu(self.gpu), hold(cores, alone=True), pinned(cores[:1]):
            _ = self._session.clock  # it must be made before any worker opens the GPU
            with self._session.returning_memory():
                yield


def _check_and_time(
    order: GradeOrder, rounds: GpuRounds, inputs: Sequence[TimedInput], candidate: GpuSide, compile_s: float
) -> Measurement:
    """Run a loaded source's untimed cases and its timed rounds. `compile_s` is 0 for a native source."""
    checker = rounds.checker
    checker.check_before_timing(candidate, CallLimits(order.grading.call_timeout or EDGE_LIMIT_S, compile_s))
    with hiding_inputs(order.kind if _has_hidden_sizes(order) else Kind.SCORE):
        measurement = rounds.run(inputs, candidate, compile_s)
        candidate.worker.audit(native=not compile_s)
    checker.check_after_timing(candidate, rounds.limits(inputs[0], candidate, compile_s))
    return measurement


def _has_hidden_sizes(order: GradeOrder) -> bool:
    return order.kind is not Kind.SCORE and not order.kernel.manifest.form

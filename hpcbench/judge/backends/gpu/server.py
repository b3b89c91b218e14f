"""A GPU's server, which owns its memory and its clock, and makes every grade on it. server_main.py runs it."""

import secrets
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import TypeVar

import torch
from cachetools import LRUCache, TTLCache

from hpcbench.core.grade import Source
from hpcbench.core.terms import Baseline, Device, Status
from hpcbench.judge.backends.gpu.checking.admission import admit_task
from hpcbench.judge.backends.gpu.checking.checker import BASELINE_LIMITS, Checker
from hpcbench.judge.backends.gpu.checking.edges import check_edges
from hpcbench.judge.backends.gpu.checking.recheck import recheck
from hpcbench.judge.backends.gpu.checking.task_checker import TaskChecker
from hpcbench.judge.backends.gpu.grading import plain_events
from hpcbench.judge.backends.gpu.grading.candidate import check_and_time, compile_limit_s, has_hidden_sizes, load_source
from hpcbench.judge.backends.gpu.grading.offline import check_offline
from hpcbench.judge.backends.gpu.grading.prepared import PreparedKernel, PreparedOnGpu, prepare_task
from hpcbench.judge.backends.gpu.grading.rounds import GpuRounds, TimedInput
from hpcbench.judge.backends.gpu.grading.session import GpuSession
from hpcbench.judge.backends.gpu.operations import BuiltSource, CallsToCompile, GpuOperations, preparation_key
from hpcbench.judge.backends.gpu.profiling.profile import profile_source
from hpcbench.judge.backends.gpu.timing.clock_check import ClockComparison
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory, stack_for
from hpcbench.judge.errors import SubmissionError, baseline_at_fault
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import Gpu, hold_gpu
from hpcbench.judge.host.lanes import hold, pinned
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.judge.host.waiting import waiting
from hpcbench.judge.protocol.backend import GradeOrder, Measurement
from hpcbench.judge.protocol.baseline import baseline_source
from hpcbench.judge.protocol.cache import OnceCache
from hpcbench.judge.protocol.edges import EdgeCase, make_edges
from hpcbench.judge.protocol.references import open_reference
from hpcbench.judge.protocol.remote_call import RemoteCall
from hpcbench.judge.protocol.schedule import batch_seeds
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.judge.protocol.shortcuts import Check
from hpcbench.kernels.manifest import Kernel, Sizes

Result = TypeVar("Result")

BATCHES_KEPT = 64  # the edge cases of an older one are the same when they are made again
MEASURED_SIZES = 64
OPENING_S = 1  # a worker that opens the GPU may hold up another's call, but not for this long
MEASURED_S = 2  # an older measurement of the baseline alone may have met other conditions


class GpuServer(GpuOperations):
    """Carries out the operations, which are documented where they are declared."""

    # Of the call that `run` is making:
    _context: GradeContext
    _after_reply: ExitStack

    def __init__(self, toolkit: Toolkit, workers: WorkerFactory, gpu: Gpu, seeds: Seeds) -> None:
        self.gpu = gpu
        self._session = GpuSession(toolkit, workers, gpu)
        self._seeds = seeds
        self._prepared: OnceCache[PreparedOnGpu] = OnceCache()
        self._of_batches: OnceCache[PreparedOnGpu] = OnceCache(LRUCache(BATCHES_KEPT))
        self._measured_alone: TTLCache[Hashable, TimedInput] = TTLCache(MEASURED_SIZES, MEASURED_S)

    @property
    def must_restart(self) -> bool:
        """Whether a new process must take this one's place, so that the GPU gets its memory back."""
        return self._session.must_restart

    def run(self, call: RemoteCall[GpuOperations, Result], context: GradeContext, after_reply: ExitStack) -> Result:
        """Carry out one operation in this context. It may leave its clean-up, and the GPU's lock, to `after_reply`."""
        self._context = context
        self._after_reply = after_reply
        return call.run(self)

    def prepare(self, kernel: Kernel) -> None:
        self._prepare(kernel)

    def calls_to_compile(self, order: GradeOrder, inputs: Sequence[Sizes]) -> CallsToCompile:
        timed_sizes = list(_distinct(inputs).values())
        draws = self._prepare(order.kernel).draws(timed_sizes)
        calls = [self._session.layout(order.kernel, draw.sizes).describe(draw) for draw in draws]
        hidden = len(timed_sizes) if has_hidden_sizes(order) else 0
        return CallsToCompile(public=calls[hidden:], hidden=calls[:hidden])

    def get_ready(self, order: GradeOrder, inputs: Sequence[Sizes]) -> None:
        prepared = self._prepare_for(order)
        with self._holding_gpu():
            self._session.begin_worker(stack_for(order.source), self._context)
            with self._checker(prepared, inputs) as checker:
                self._session.ready.finish()
                self._measured_alone.clear()  # an earlier measurement could expire just before the grade
                self._measure_baseline(GpuRounds(checker), order, inputs)

    def measure(self, order: GradeOrder, built: BuiltSource, inputs: Sequence[Sizes]) -> Measurement:
        session = self._session
        context = self._context
        stack = stack_for(order.source)
        prepared = self._prepare_for(order)
        with ExitStack() as afterwards, ExitStack() as held:
            held.enter_context(self._holding_gpu())
            session.begin_worker(stack, context)
            checker = held.enter_context(self._checker(prepared, inputs))
            worker = held.enter_context(session.take_worker(stack, context))
            candidate = held.enter_context(closing(session.attach(worker, checker.arena.candidate)))
            held.callback(worker.process.kill)  # first, since what it leaves running would hold up the rest
            rounds = GpuRounds(checker)
            timed_inputs = self._measure_baseline(rounds, order, inputs)  # no code of the source has run yet
            try:
                load_source(session, order, built, worker, prepared)
                measurement = check_and_time(order, built, rounds, timed_inputs, candidate)
                limits = rounds.limits(timed_inputs[0], candidate, compile_limit_s(order))
                if checker.checks_after_timing and limits.call_s >= OPENING_S:
                    session.begin_next_worker(stack, context)  # nothing more is timed in this grade
                checker.check_after_timing(candidate, limits)
            except torch.OutOfMemoryError:
                detail = "It holds so much of the GPU's memory that it cannot be checked."
                raise SubmissionError(Status.MEMORY, detail) from None
            except SubmissionError as error:
                if error.status is Status.WRONG and (disputed := checker.copy_disputed_call(candidate)):
                    afterwards.callback(recheck, disputed, context)  # its JudgeError would replace this verdict
                raise
            self._after_reply.enter_context(held.pop_all())  # a GPU takes a tenth of a second to let a worker go
            self._after_reply.callback(session.begin_next_worker, stack, context)
        return measurement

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

    def _measure_baseline(self, rounds: GpuRounds, order: GradeOrder, inputs: Sequence[Sizes]) -> list[TimedInput]:
        """Warm the baseline up at each size, and measure it alone unless that has only just been done.

        That measurement sets limits and margins. A speedup comes only from the rounds, which time the baseline anew.
        """
        by_size = {}
        for size, sizes in _distinct(inputs).items():
            layout = self._session.layout(order.kernel, sizes)
            key = preparation_key(order.kernel, order.grading), self._context.lane, size
            if measured := self._measured_alone.get(key):
                rounds.warm_baseline(layout)
            else:
                measured = rounds.measure_baseline(layout)
                self._measured_alone[key] = measured
            by_size[size] = replace(measured, layout=layout)  # a copy, in which the rounds note the source's times
        return [by_size[tuple(sizes.values())] for sizes in inputs]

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
        return self._prepared.get(preparation_key(kernel, grading), lambda: self._prepare_anew(kernel, baseline))

    def _prepare_for(self, order: GradeOrder) -> PreparedOnGpu:
        """Return the order's prepared kernel, with new values in its edge cases if the order is one of a batch.

        The source's fork server starts meanwhile.
        """
        self._session.workers.warm(stack_for(order.source), self._context.isolation)
        with waiting():  # a server that has been restarted has to do this again
            prepared = self._prepare(order.kernel)
            if order.batch is None:
                return prepared
            seeds = batch_seeds(order, self._seeds).within(order.kernel.id)
            key = preparation_key(order.kernel, order.grading), order.batch
            return self._of_batches.get(key, lambda: prepared.redrawn(order.grading.preset, seeds))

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


def _distinct(inputs: Sequence[Sizes]) -> dict[tuple[int, ...], Sizes]:
    return {tuple(sizes.values()): sizes for sizes in inputs}

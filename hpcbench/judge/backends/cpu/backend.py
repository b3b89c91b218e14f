"""Checking and timing a source on a lane's cores: the protocol mw4x5."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager

from hpcbench.core.terms import Baseline, Device, Kind
from hpcbench.judge.backends.cpu.baselines import Baselines, PreparedCpuKernel
from hpcbench.judge.backends.cpu.cases import CaseCache
from hpcbench.judge.backends.cpu.kept_workers import KeptWorkers, may_keep_baseline
from hpcbench.judge.backends.cpu.profile import profile_calls, vectorization_report
from hpcbench.judge.backends.cpu.suite_rounds import SuiteRounds
from hpcbench.judge.backends.shared.conventions import suite_call
from hpcbench.judge.backends.shared.results import leaving_results
from hpcbench.judge.backends.shared.rounds import HostRounds
from hpcbench.judge.backends.shared.worker import CpuWorker, start_worker
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.lanes import staying_on
from hpcbench.judge.protocol.backend import Backend, BackendResources, GradeOrder, Measurement
from hpcbench.judge.protocol.schedule import hidden_sizes_of
from hpcbench.kernels.manifest import Kernel, Sizes

UNTIMED_HIDDEN = 2  # the aligned sizes and the odd ones


def _needs_no_other_thread(order: GradeOrder, prepared: PreparedCpuKernel) -> bool:
    """Say whether the grade waits for no build, fork server or suite's reference, any of which may need its cores."""
    if order.built is None or order.profile or order.kernel.manifest.origin:
        return False
    return prepared.baseline is Baseline.C and LANGUAGES[order.source.language].compiler is not None


class CpuBackend(Backend):
    """Runs the baseline and the candidate as two workers, which take turns on the same cores and the same memory."""

    def __init__(self, resources: BackendResources) -> None:
        super().__init__(resources)
        self.baselines = Baselines(resources)
        self._cases = CaseCache(resources.seeds)
        self._kept = KeptWorkers()

    def prepare(self, kernel: Kernel, device: Device, context: GradeContext) -> Baseline:
        prepared = self.baselines.prepare(kernel, context)
        self._cases.of(prepared, context)
        return prepared.baseline

    def time_baseline(self, kernel: Kernel, device: Device, context: GradeContext) -> int:
        return self.baselines.prepare(kernel, context).time_baseline(context)

    def measure(self, order: GradeOrder, inputs: Sequence[Sizes], context: GradeContext) -> Measurement:
        prepared = self.baselines.for_order(order, context)
        cases = self._cases.of(prepared, context)  # only a suite's kernel has any
        untimed_sizes = self._untimed_sizes(order)
        all_sizes = list(inputs)
        if cases:
            all_sizes += [*untimed_sizes, *cases.sizes]
        program = self._program(order, context)  # the workers get ready meanwhile

        @contextmanager
        def new_candidate() -> Iterator[CpuWorker]:
            with start_worker(order.source, arena, context) as worker:
                worker.load(program.result())
                yield worker

        with ExitStack() as stack:
            if _needs_no_other_thread(order, prepared):
                stack.enter_context(staying_on(context.lane.cores, alone=True))
            if may_keep_baseline(order, prepared):
                arena, baseline = stack.enter_context(self._kept.lent(prepared, all_sizes, context))
            else:
                arena = stack.enter_context(prepared.arena(all_sizes, context))
                baseline = stack.enter_context(prepared.worker(arena, context))
            candidate = stack.enter_context(new_candidate())
            seeds = self.resources.seeds.for_grade()
            both_native = baseline.native and candidate.native
            common = (prepared.reference, arena, baseline, candidate, seeds, order.grading.call_timeout, both_native)
            if cases is None:
                rounds = HostRounds(*common)
                rounds.run(order.kind, prepared.edges, inputs, context.lane)
            else:
                rounds = SuiteRounds(
                    *common,
                    exact=prepared.exact,
                    cases=cases.for_call(suite_call(order.kernel, order.source)),
                    own_sizes=order.kernel.sizes(order.grading.preset),
                )
                with rounds.finding_flaw(new_candidate):
                    rounds.run(order.kind, prepared.edges, inputs, context.lane)
                    rounds.check_beyond(order.kind, untimed_sizes)
            profile = ""
            if order.profile:
                samples = profile_calls(rounds, candidate.process, inputs[0], context)
                profile = f"{vectorization_report(order.source, context)}\n\n{samples}"
        return Measurement(rounds.timings, rounds.suspect, profile)

    def build_ahead(self, order: GradeOrder, context: GradeContext) -> bytes:
        source = leaving_results(order.kernel, order.source)
        with staying_on(context.lane.build_cores, alone=False):
            return self.resources.builder.build(source, context)

    def close(self) -> None:
        self._kept.close()

    def _program(self, order: GradeOrder, context: GradeContext) -> Future[bytes]:
        """Begin to build the source, unless that was done ahead."""
        if order.built is None:
            return self.resources.builder.start(leaving_results(order.kernel, order.source), context)
        assert isinstance(order.built.outcome, bytes)
        program: Future[bytes] = Future()
        program.set_result(order.built.outcome)
        return program

    def _untimed_sizes(self, order: GradeOrder) -> list[Sizes]:
        """Return the hidden sizes at which a final grade checks a kernel with a form, which is timed at its own."""
        kernel = order.kernel
        if order.kind is Kind.SCORE or not kernel.manifest.form or kernel.keeps_own_size(order.grading.sizes):
            return []
        hidden = hidden_sizes_of(order, self.resources.seeds)[:UNTIMED_HIDDEN]
        return [sizes for sizes in hidden if sizes != kernel.sizes(order.grading.preset)]

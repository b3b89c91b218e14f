"""Checking and timing a source on a lane's cores: the protocol mw4x5."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from hpcbench.core.terms import Baseline, Kind
from hpcbench.judge.backends.cpu.baselines import Baselines
from hpcbench.judge.backends.cpu.cases import CaseCache
from hpcbench.judge.backends.cpu.conventions import suite_call
from hpcbench.judge.backends.cpu.profile import profile_calls, vectorization_report
from hpcbench.judge.backends.cpu.results import leaving_results
from hpcbench.judge.backends.cpu.rounds import CpuRounds
from hpcbench.judge.backends.cpu.suite_rounds import SuiteRounds
from hpcbench.judge.backends.cpu.worker import CpuWorker, start_worker
from hpcbench.judge.build.builder import Builder
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.protocol.backend import GradeOrder, Measurement
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.kernels.sizes import hidden_sizes

UNTIMED_HIDDEN = 2  # the aligned sizes and the odd ones


class CpuBackend:
    def __init__(self, builder: Builder, baselines: Baselines, seeds: Seeds) -> None:
        self._builder, self._baselines, self._seeds = builder, baselines, seeds
        self._cases = CaseCache(seeds)

    def prepare(self, kernel: Kernel, context: GradeContext) -> Baseline:
        prepared = self._baselines.prepare(kernel, context)
        self._cases.of(prepared, context)
        return prepared.baseline

    def time_baseline(self, kernel: Kernel, context: GradeContext) -> int:
        return self._baselines.prepare(kernel, context).time_baseline(context)

    def measure(self, order: GradeOrder, inputs: Sequence[Sizes], context: GradeContext) -> Measurement:
        prepared = self._baselines.prepare(order.kernel, context)
        cases, hidden = self._cases.of(prepared, context), self._untimed_sizes(order)
        further = [*hidden, *(case.edge.draw.sizes for case in cases.cases)] if cases else []
        source = leaving_results(order.kernel, order.source)
        program = self._builder.start(source, context)  # the workers get ready meanwhile

        @contextmanager
        def new_worker() -> Iterator[CpuWorker]:
            with start_worker(order.source, arena, context) as worker:
                worker.load(program.result())
                yield worker

        with ExitStack() as stack:
            arena = stack.enter_context(prepared.arena([*inputs, *further], context))
            baseline = stack.enter_context(prepared.worker(arena, context))
            candidate = stack.enter_context(new_worker())
            seeds, report = self._seeds.for_grade(), ""
            native = baseline.native and candidate.native
            sides = prepared.reference, arena, baseline, candidate, seeds, order.grading.call_timeout, native
            if cases is None:
                rounds = CpuRounds(*sides)
                rounds.examine(order.kind, prepared.edges, inputs, context.lane)
            else:
                own_sizes = order.kernel.sizes(order.grading.preset)
                cases = cases.for_call(suite_call(order.kernel, order.source))
                rounds = SuiteRounds(*sides, prepared.exact, cases=cases, own_sizes=own_sizes)
                with rounds.finding_flaw(new_worker):
                    rounds.examine(order.kind, prepared.edges, inputs, context.lane)
                    rounds.check_beyond(order.kind, hidden)
            if order.profile:
                calls = profile_calls(rounds, candidate.process, inputs[0], context)
                report = f"{vectorization_report(order.source, context)}\n\n{calls}"
        return Measurement(rounds.timings, rounds.suspect, report)

    def _untimed_sizes(self, order: GradeOrder) -> list[Sizes]:
        """A kernel with a form is timed at its own size, so a final grade checks it at hidden ones besides."""
        kernel, preset = order.kernel, order.grading.preset
        if order.kind is Kind.SCORE or not kernel.manifest.form or kernel.keeps_own_size(order.grading.sizes):
            return []
        hidden = hidden_sizes(kernel, preset, self._seeds.rng("sizes", kernel.id))[:UNTIMED_HIDDEN]
        return [sizes for sizes in hidden if sizes != kernel.sizes(preset)]

    def close(self) -> None:
        """Its workers end with the sandbox."""

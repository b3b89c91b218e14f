"""Checking and timing a source on a lane's cores: the protocol mw4x5."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from hpcbench.core.terms import Baseline, Kind
from hpcbench.judge.bench import Bench
from hpcbench.judge.build import Builder
from hpcbench.judge.cpu.baselines import Baselines
from hpcbench.judge.cpu.cases import CaseCache
from hpcbench.judge.cpu.conventions import suite_call
from hpcbench.judge.cpu.profile import profile_calls, vectorization_report
from hpcbench.judge.cpu.results import leaving_results
from hpcbench.judge.cpu.rounds import Rounds
from hpcbench.judge.cpu.suite_rounds import SuiteRounds
from hpcbench.judge.cpu.worker import Worker, start_worker
from hpcbench.judge.examiner import Measured, Order
from hpcbench.judge.seeds import Seeds
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.kernels.sizes import hidden_sizes

UNTIMED_HIDDEN = 2  # the aligned sizes and the odd ones


class CpuExaminer:
    def __init__(self, builder: Builder, baselines: Baselines, seeds: Seeds) -> None:
        self._builder, self._baselines, self._seeds = builder, baselines, seeds
        self._cases = CaseCache(seeds)

    def prepare(self, kernel: Kernel, bench: Bench) -> Baseline:
        prepared = self._baselines.prepare(kernel, bench)
        self._cases.of(prepared, bench)
        return prepared.baseline

    def time_baseline(self, kernel: Kernel, bench: Bench) -> int:
        return self._baselines.prepare(kernel, bench).time_baseline(bench)

    def measure(self, order: Order, inputs: Sequence[Sizes], bench: Bench) -> Measured:
        prepared = self._baselines.prepare(order.kernel, bench)
        cases, hidden = self._cases.of(prepared, bench), self._untimed_sizes(order)
        further = [*hidden, *(case.edge.draw.sizes for case in cases.cases)] if cases else []
        source = leaving_results(order.kernel, order.source)
        program = self._builder.start(source, bench)  # the workers get ready meanwhile

        @contextmanager
        def new_worker() -> Iterator[Worker]:
            with start_worker(order.source, arena, bench) as worker:
                worker.load(program.result())
                yield worker

        with ExitStack() as stack:
            arena = stack.enter_context(prepared.arena([*inputs, *further], bench))
            baseline = stack.enter_context(prepared.worker(arena, bench))
            candidate = stack.enter_context(new_worker())
            seeds, report = self._seeds.for_grade(), ""
            native = baseline.native and candidate.native
            sides = prepared.reference, arena, baseline, candidate, seeds, order.grading.call_timeout, native
            if cases is None:
                rounds = Rounds(*sides)
                rounds.examine(order.kind, prepared.edges, inputs, bench.lane)
            else:
                own_sizes = order.kernel.sizes(order.grading.preset)
                cases = cases.for_call(suite_call(order.kernel, order.source))
                rounds = SuiteRounds(*sides, prepared.exact, cases=cases, own_sizes=own_sizes)
                with rounds.finding_flaw(new_worker):
                    rounds.examine(order.kind, prepared.edges, inputs, bench.lane)
                    rounds.check_beyond(order.kind, hidden)
            if order.profile:
                calls = profile_calls(rounds, candidate.process, inputs[0], bench)
                report = f"{vectorization_report(order.source, bench)}\n\n{calls}"
        return Measured(rounds.timings, rounds.suspect, report)

    def _untimed_sizes(self, order: Order) -> list[Sizes]:
        """A kernel with a form is timed at its own size, so a final grade checks it at hidden ones besides."""
        kernel, preset = order.kernel, order.grading.preset
        if order.kind is Kind.SCORE or not kernel.manifest.form or kernel.keeps_own_size(order.grading.sizes):
            return []
        hidden = hidden_sizes(kernel, preset, self._seeds.rng("sizes", kernel.id))[:UNTIMED_HIDDEN]
        return [sizes for sizes in hidden if sizes != kernel.sizes(preset)]

    def close(self) -> None:
        """Its workers end with the sandbox."""

"""Checking and timing a source on a lane's cores: the protocol mw4x5."""

from collections.abc import Sequence
from contextlib import ExitStack

from hpcbench.core.terms import Baseline
from hpcbench.judge.bench import Bench
from hpcbench.judge.build import Builder
from hpcbench.judge.cpu.baselines import Baselines
from hpcbench.judge.cpu.profile import profile_calls, vectorization_report
from hpcbench.judge.cpu.rounds import Rounds
from hpcbench.judge.cpu.worker import start_worker
from hpcbench.judge.examiner import Measured, Order
from hpcbench.judge.seeds import Seeds
from hpcbench.kernels.manifest import Kernel, Sizes


class CpuExaminer:
    def __init__(self, builder: Builder, baselines: Baselines, seeds: Seeds) -> None:
        self._builder, self._baselines, self._seeds = builder, baselines, seeds

    def prepare(self, kernel: Kernel, bench: Bench) -> Baseline:
        return self._baselines.prepare(kernel, bench).baseline

    def time_baseline(self, kernel: Kernel, bench: Bench) -> int:
        return self._baselines.prepare(kernel, bench).time_baseline(bench)

    def measure(self, order: Order, inputs: Sequence[Sizes], bench: Bench) -> Measured:
        prepared = self._baselines.prepare(order.kernel, bench)
        program = self._builder.start(order.source, bench)  # the workers get ready meanwhile
        with ExitStack() as stack:
            arena = stack.enter_context(prepared.arena(inputs, bench))
            baseline = stack.enter_context(prepared.worker(arena, bench))
            candidate = stack.enter_context(start_worker(order.source, arena, bench))
            candidate.load(program.result())
            seeds, report = self._seeds.for_grade(), ""
            native = baseline.native and candidate.native
            rounds = Rounds(prepared.reference, arena, baseline, candidate, seeds, order.grading.call_timeout, native)
            rounds.examine(order.kind, prepared.edges, inputs, bench.lane)
            if order.profile:
                calls = profile_calls(rounds, candidate.process, inputs[0], bench)
                report = f"{vectorization_report(order.source, bench)}\n\n{calls}"
        return Measured(rounds.timings, rounds.suspect, report)

    def close(self) -> None:
        """Its workers end with the sandbox."""

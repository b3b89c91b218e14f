"""A grade on one card, from the process that owns its memory and its clock. remote.py starts that process."""

import secrets
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import torch

from hpcbench.core.grade import Source
from hpcbench.core.terms import Baseline, Device, Kind, Language, Status
from hpcbench.judge.bench import Bench
from hpcbench.judge.compiling import LIBRARY
from hpcbench.judge.cpu.rounds import BASELINE_LIMIT_S
from hpcbench.judge.edges import EDGE_LIMIT_S, Edge, make_edges
from hpcbench.judge.examiner import Measured, Order
from hpcbench.judge.gpu.baselines import baseline_source
from hpcbench.judge.gpu.cards import Card, hold_card
from hpcbench.judge.gpu.clock import Side
from hpcbench.judge.gpu.edges import check_edges
from hpcbench.judge.gpu.layout import Layout
from hpcbench.judge.gpu.offline import check_offline
from hpcbench.judge.gpu.profile import profile_source
from hpcbench.judge.gpu.rig import Rig
from hpcbench.judge.gpu.rounds import Input, Rounds
from hpcbench.judge.gpu.worker import machine_at_fault
from hpcbench.judge.gpu.workers import Stack, Workers
from hpcbench.judge.lanes import hold, pinned
from hpcbench.judge.languages import LANGUAGES
from hpcbench.judge.references import open_reference
from hpcbench.judge.seeds import Seeds
from hpcbench.judge.toolkit import Toolkit
from hpcbench.judge.verdict import Refusal, baseline_at_fault, hiding_inputs
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.kernels.reference import Reference


@dataclass(frozen=True)
class Prepared:
    reference: Reference
    edges: list[Edge]
    source: Source  # the baseline's

    def all_sizes(self, bench: Bench, inputs: Sequence[Sizes] = ()) -> list[Sizes]:
        """With the preset's, so that an arena's size tells nothing of the hidden ones."""
        return [self.reference.kernel.sizes(bench.grading.preset), *inputs, *(edge.draw.sizes for edge in self.edges)]


class FailedEdge(Exception):
    """In a worker that had been shown the hidden sizes, and may have printed them."""


class Proctor:
    """Each public method can be called through remote.py, one at a time."""

    def __init__(self, toolkit: Toolkit, workers: Workers, card: Card, seeds: Seeds) -> None:
        self._rig, self._seeds = Rig(toolkit, workers, card), seeds
        self._prepared: dict[Hashable, Prepared] = {}

    def prepare(self, bench: Bench, kernel: Kernel) -> None:
        self._prepare(kernel, bench)

    def compare_baseline(self, bench: Bench, kernel: Kernel, cases: Sequence[Edge], text: str = "") -> None:
        """Raises Refusal unless the torch reference, with `text` after it, gives these answers."""
        source = baseline_source(kernel, Baseline.TORCH)
        self._compare(kernel, source.model_copy(update={"source": source.source + text}), cases, bench)

    def time_baseline(self, bench: Bench, kernel: Kernel) -> int:
        prepared = self._prepare(kernel, bench)
        with self._holding(bench), self._rounds(prepared, [], bench) as rounds:
            return rounds.survey(Layout.of(kernel, kernel.sizes(bench.grading.preset))).alone_ns

    def profile(self, bench: Bench, order: Order, program: bytes) -> str:
        return profile_source(order, order.kernel.sizes(bench.grading.preset), bench, self._rig.workers, program)

    def check_offline(self, bench: Bench, order: Order) -> str:
        reference = open_reference(order.kernel, bench)
        edges = make_edges(reference, bench.grading.preset, self._seeds.within(order.kernel.id))
        with hold(bench.lane.cores, alone=False):
            return check_offline(self._rig, reference, edges, order.source, bench)

    def measure(self, bench: Bench, order: Order, program: bytes, inputs: Sequence[Sizes]) -> Measured:
        self._rig.workers.warm(Stack.of(order.source), bench.isolation)
        prepared = self._prepare(order.kernel, bench)
        try:
            return self._measure(bench, order, program, prepared, inputs, foresee=True)
        except FailedEdge:
            return self._measure(bench, order, program, prepared, inputs, foresee=False)

    def _measure(
        self, bench: Bench, order: Order, program: bytes, prepared: Prepared, inputs: Sequence[Sizes], *, foresee: bool
    ) -> Measured:
        """With `foresee`, Triton compiles for the hidden sizes and the edge cases all at once."""
        rig, kernel, source = self._rig, order.kernel, order.source
        stack, is_triton = Stack.of(source), source.language is Language.TRITON
        compile_s = bench.grading.build_timeout if stack.packages else 0
        with ExitStack() as held:
            file = held.enter_context(rig.folder()) / (
                LANGUAGES[source.language].filename if stack.packages else LIBRARY
            )
            file.write_bytes(program)
            if stack.builds:
                rig.build_ahead(stack, file, kernel.id, bench)
            held.enter_context(self._holding(bench))
            start, rehearsal = time.perf_counter_ns(), None
            if is_triton:
                draws = [
                    *(prepared.reference.draw(sizes, 0) for sizes in inputs if foresee),
                    *(each.draw for each in prepared.edges),
                ]
                calls = [Layout.of(kernel, draw.sizes).describe(draw) for draw in draws]
                rehearsal = held.enter_context(rig.rehearsing(source, file, kernel.id, calls, bench))

            def await_rehearsal() -> None:
                nonlocal rehearsal
                if rehearsal:
                    with suppress(Refusal):
                        rehearsal.finish(compile_s)
                    rehearsal.process.kill()
                    bench.clock.build += time.perf_counter_ns() - start
                rehearsal = None

            worker = held.enter_context(rig.opening(stack, bench, file.parent))
            rounds = held.enter_context(self._rounds(prepared, inputs, bench))
            held.callback(worker.process.kill)  # first, since what it leaves running would hold up the rest
            with machine_at_fault():
                worker.finish()
            candidate = rig.attach(worker, rounds.arena.candidate)
            if not set(bench.lane.cores).isdisjoint(bench.lane.build_cores):
                await_rehearsal()
            surveyed = [rounds.survey(Layout.of(kernel, sizes)) for sizes in inputs]
            await_rehearsal()
            try:
                worker.load(file, kernel.id, watch=stack.fenced or is_triton)
                return self._examine(order, prepared, rounds, surveyed, candidate, compile_s)
            except torch.OutOfMemoryError:
                raise Refusal(
                    Status.MEMORY, "It holds so much of the GPU's memory that it cannot be checked."
                ) from None
            except Refusal as refusal:
                if refusal.output and is_triton and foresee and order.kind is not Kind.SCORE:
                    raise FailedEdge from None
                raise

    def _examine(
        self, order: Order, prepared: Prepared, rounds: Rounds, inputs: Sequence[Input], side: Side, compile_s: float
    ) -> Measured:
        limit_s = order.grading.call_timeout or EDGE_LIMIT_S
        check_edges(order.kernel, prepared.edges, rounds.arena, rounds.clock, side, limit_s, compile_s)
        side.worker.audit(native=not compile_s)
        with hiding_inputs(order.kind):
            measured = rounds.run(inputs, side, compile_s)
            side.worker.audit(native=not compile_s)
        return measured

    @contextmanager
    def _rounds(self, prepared: Prepared, inputs: Sequence[Sizes], bench: Bench) -> Iterator[Rounds]:
        rig, kernel, clock = self._rig, prepared.reference.kernel, self._rig.clock
        with (
            rig.arena(kernel, prepared.all_sizes(bench, inputs), batches=True) as arena,
            rig.baseline(kernel, prepared.source, arena, bench) as baseline,
        ):
            torch.manual_seed(secrets.randbits(63))  # for the places that the clock samples
            yield Rounds(prepared.reference, arena, clock, baseline, self._seeds.for_grade())

    def _prepare(self, kernel: Kernel, bench: Bench) -> Prepared:
        baseline = kernel.baseline(bench.grading.baseline, Device.GPU)
        key = kernel.folder, kernel.manifest.model_dump_json(), bench.grading.preset, baseline
        if key not in self._prepared:
            reference = open_reference(kernel, bench)
            edges = make_edges(reference, bench.grading.preset, self._seeds.within(kernel.id))
            prepared = Prepared(reference, edges, baseline_source(kernel, baseline))
            with baseline_at_fault():
                self.compare_baseline(bench, kernel, edges)
                if baseline is Baseline.TORCH_COMPILE:  # each size takes seconds to compile
                    self._compare(kernel, prepared.source, edges[-1:], bench)
            self._prepared[key] = prepared
        return self._prepared[key]

    def _compare(self, kernel: Kernel, source: Source, cases: Sequence[Edge], bench: Bench) -> None:
        with (
            self._holding(bench),
            self._rig.arena(kernel, (case.draw.sizes for case in cases), batches=False) as arena,
            self._rig.baseline(kernel, source, arena, bench) as side,
        ):
            check_edges(kernel, cases, arena, self._rig.clock, side, BASELINE_LIMIT_S, 0)

    @contextmanager
    def _holding(self, bench: Bench) -> Iterator[None]:
        with hold_card(self._rig.card), hold(bench.lane.cores, alone=True), pinned(bench.lane.cores[:1]):
            _ = self._rig.clock  # it is made before any worker opens the GPU
            yield

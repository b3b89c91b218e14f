"""Timed rounds: both sides on the same new values, in random order, with every call checked."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from hpcbench.core.grade import Timing
from hpcbench.core.terms import Kind, Status
from hpcbench.judge.backends.cpu.arena import HostArena, Placement
from hpcbench.judge.backends.cpu.worker import Callee
from hpcbench.judge.errors import JudgeError, SubmissionError, baseline_at_fault, hiding_inputs
from hpcbench.judge.host.lanes import Lane, timing
from hpcbench.judge.protocol.compare import Outputs, check_outputs, magnitude
from hpcbench.judge.protocol.edges import EDGE_LIMIT_S, Edge, check_edge_outputs, check_edges
from hpcbench.judge.protocol.exact import Exact
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Sizes
from hpcbench.kernels.reference import Draw, Reference
from hpcbench.kernels.sizes import elements

ROUNDS = 5
BASELINE_LIMIT_S = 1800
SPARE_S = 3  # a call may take this long, plus SLOWDOWN times the baseline's
SLOWDOWN = 20
FEW_ELEMENTS = 32
SURVEY_CALLS = 3
MOVE_FROM_NS = 1_000_000  # moving its code is part of a side's call, and takes under 2% of this
FLOOR_FROM_BYTES = 2**16  # a shorter sweep would measure Python
FLOOR_SHARE = 0.5  # of the time to read the arguments once; the margin is for the noise in measuring that


@dataclass
class CpuRounds:
    """One grade's calls of both sides."""

    reference: Reference
    arena: HostArena
    baseline: Callee
    candidate: Callee
    seeds: Seeds
    call_timeout: float | None
    both_native: bool = False  # each is one native worker, so each would pay for a move
    exact: Exact | None = None
    timings: list[Timing] = field(default_factory=list)
    suspect: bool = False
    _typical: dict[str, float] = field(default_factory=dict)
    _slowest_ns: int = 0
    _baseline_views: set[int] = field(default_factory=set)  # see Arena.rearranged_inputs

    def examine(self, kind: Kind, edges: Sequence[Edge], inputs: Sequence[Sizes], lane: Lane) -> None:
        """Checks the candidate at the edge cases, then takes the lane and fills `timings`."""
        self._check_edges(edges)
        with timing(lane), hiding_inputs(kind):
            self._run(inputs)

    def _check_edges(self, edges: Sequence[Edge]) -> None:
        check_edges(self.candidate, edges, self.arena, self.call_timeout or EDGE_LIMIT_S)

    def _run(self, inputs: Sequence[Sizes]) -> None:
        self._survey(inputs[0])
        moving = self.both_native and len(inputs) > 1  # a preview has no interval, and perf cannot name moved code
        for index, sizes in enumerate(inputs):
            draw = self.reference.draw(sizes, self.seeds.of("warm-up", index))
            self.arena.placement = Placement.PREPARE if moving else Placement.STAY
            baseline_ns, candidate_ns = self._round(draw, candidate_first=False, warm_up=True)
            for round_ in range(ROUNDS):
                slow = min(baseline_ns, candidate_ns) >= MOVE_FROM_NS
                self.arena.placement = Placement.MOVE if moving and slow else Placement.STAY
                first = self.seeds.of("order", index, round_) % 2 == 1
                draw = self.reference.draw(sizes, self.seeds.of("values", index, round_))
                baseline_ns, candidate_ns = self._round(draw, candidate_first=first)
                times = {"baseline_ns": baseline_ns, "candidate_ns": candidate_ns}
                self.timings.append(
                    Timing(input=index, round=round_, sizes=dict(sizes), candidate_first=first, **times)
                )
        self.candidate.audit()
        large = [view for view in self.arena.views.values() if view.nbytes >= FLOOR_FROM_BYTES]
        floor_ns = FLOOR_SHARE * min(self.arena.arrays.sweep_ns(large) for _ in range(3))
        self.suspect = median(each.candidate_ns for each in self.timings[-ROUNDS:]) < floor_ns

    @property
    def limit_s(self) -> float:
        return self.call_timeout or SPARE_S + SLOWDOWN * self._slowest_ns / 1e9

    def _survey(self, sizes: Sizes) -> None:
        """An output of a few elements can be near zero by chance, so its magnitude is taken over several draws."""
        kernel = self.reference.kernel
        if any(elements(kernel, sizes)[name] < FEW_ELEMENTS for name in kernel.outputs):
            for index in range(SURVEY_CALLS):
                self._call_baseline(self.reference.draw(sizes, self.seeds.of("survey", index)))
                self._note_magnitudes(self.arena.outputs())

    def _round(self, draw: Draw, *, candidate_first: bool, warm_up: bool = False) -> tuple[int, int]:
        if candidate_first:
            candidate_ns, actual = self.call_candidate(draw), self.arena.saved_outputs()
            baseline_ns, expected = self._call_baseline(draw), self.arena.outputs()
        else:
            baseline_ns, expected = self._call_baseline(draw), self.arena.saved_outputs()
            candidate_ns, actual = self.call_candidate(draw, warm_up=warm_up), self.arena.outputs()
        self._compare(draw, expected, actual)
        return baseline_ns, candidate_ns

    def _compare(self, draw: Draw, expected: Outputs, actual: Outputs) -> None:
        """The baseline met NumPy at tiny sizes only. At this one, its own sums may be the ones that drifted."""
        kernel, arrays = self.arena.kernel, self.arena.arrays
        self._note_magnitudes(expected)
        try:
            check_outputs(kernel, draw.sizes, expected, actual, self._typical, arrays)
        except SubmissionError:
            expected, actual = _copied(expected), _copied(actual)
            whole = self._with_every_input(draw)
            if self.exact and self.exact.accepts(whole, expected, actual, self._typical, arrays):
                return
            truth = Edge(whole, self.reference.answer(whole), self._typical)
            with baseline_at_fault():
                check_edge_outputs(kernel, truth, expected, arrays, self.exact)
            self._note_mismatch(truth, actual)
            raise

    def _note_mismatch(self, truth: Edge, actual: Outputs) -> None:
        """A subclass may keep evidence of the outputs that are about to be refused."""

    def _with_every_input(self, draw: Draw) -> Draw:
        """The result's arrays lie in the arena, and are good until its next call."""
        arena, args = self.arena, self.arena.kernel.manifest.args
        arena.load(draw)
        arrays = {name: view.reshape(args[name].dimensions(draw.sizes)) for name, view in arena.views.items()}
        return replace(draw, values=arrays | draw.values)

    def _call_baseline(self, draw: Draw, *, timed: bool = True) -> int:
        self.arena.load(draw)
        with baseline_at_fault():
            ns = self.baseline.call(BASELINE_LIMIT_S, timed=timed)
        self._slowest_ns = max(self._slowest_ns, ns)
        self._baseline_views = self.arena.rearranged_inputs()
        return ns

    def call_candidate(self, draw: Draw, *, warm_up: bool = False) -> int:
        """The caller holds the lane."""
        self.arena.load(draw)
        ns = self.candidate.call(self.limit_s, timed=True, warm_up=warm_up)
        if self.arena.rearranged_inputs() - self._baseline_views:
            raise SubmissionError(Status.VIOLATION, "Its result is only a view of an input. It must move the elements.")
        return ns

    def _note_magnitudes(self, expected: Outputs) -> None:
        magnitudes = {name: magnitude(array) for name, array in expected.items()}
        if all(value is None for value in magnitudes.values()):
            raise JudgeError("The baseline's outputs hold no finite element, so there is nothing to compare.")
        for name, value in magnitudes.items():
            kept = self._typical.get(name, 0.0) if expected[name].size < FEW_ELEMENTS else 0.0
            self._typical[name] = max(kept, value or 0.0)


def _copied(outputs: Outputs) -> Outputs:
    return {name: array.copy() for name, array in outputs.items()}


def time_alone(
    baseline: Callee,
    reference: Reference,
    sizes: Sizes,
    arena: HostArena,
    lane: Lane,
    limit_s: float = BASELINE_LIMIT_S,
) -> int:
    """The median of a baseline's calls after one warm-up, in nanoseconds."""
    times = []
    with timing(lane), baseline_at_fault():
        for _ in range(1 + ROUNDS):
            arena.load(reference.draw(sizes, secrets.randbits(64)))
            times.append(baseline.call(limit_s, timed=True))
    return round(median(times[1:]))

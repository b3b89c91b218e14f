"""The edge cases and the timed rounds, for two sides that take their arguments from a HostArena."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from hpcbench.core.grade import Timing
from hpcbench.core.terms import Kind, Status
from hpcbench.judge.backends.shared.arena import HostArena, PagePlacement
from hpcbench.judge.backends.shared.worker import Callee
from hpcbench.judge.errors import SubmissionError, baseline_at_fault, hiding_inputs
from hpcbench.judge.host.lanes import Lane, timing
from hpcbench.judge.protocol.compare import FEW_ELEMENTS, Outputs, check_outputs, magnitude, typical_magnitudes
from hpcbench.judge.protocol.edges import EDGE_LIMIT_S, EdgeCase, check_edge_outputs, naming_sizes
from hpcbench.judge.protocol.exact import Float64Reference
from hpcbench.judge.protocol.oracle import recheck_baseline
from hpcbench.judge.protocol.schedule import BASELINE_LIMIT_S, ROUNDS, call_limit_s, is_suspect, rounds_of
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Sizes
from hpcbench.kernels.reference import Draw, Reference
from hpcbench.kernels.sizes import elements

SURVEY_CALLS = 3
MOVE_FROM_NS = 1_000_000  # moving its code is part of a side's call, and takes under 2% of this
FLOOR_FROM_BYTES = 2**16  # reading a smaller array would measure Python
FLOOR_SWEEPS = 3


def check_edges(
    side: Callee, edges: Sequence[EdgeCase], arena: HostArena, limit_s: float, exact: Float64Reference | None = None
) -> None:
    """Call one side on each of these cases, untimed. Raises SubmissionError for the first that it fails."""
    for edge in edges:
        with naming_sizes(edge.draw.sizes):
            arena.load(edge.draw)
            side.call(limit_s, timed=False)
            check_edge_outputs(arena.kernel, edge, arena.outputs(), arena.arrays, exact)
    side.audit()


def time_alone(
    baseline: Callee,
    reference: Reference,
    sizes: Sizes,
    arena: HostArena,
    lane: Lane,
    limit_s: float = BASELINE_LIMIT_S,
) -> int:
    """Return the median of a baseline's calls after one warm-up, in nanoseconds."""
    times = []
    with timing(lane), baseline_at_fault():
        for _ in range(1 + ROUNDS):
            arena.load(reference.draw(sizes, secrets.randbits(64)))
            times.append(baseline.call(limit_s, timed=True))
    return round(median(times[1:]))


@dataclass
class HostRounds:
    """One grade's calls of both sides. In a round both get the same new values, and the outputs are compared.

    A subclass may extend `_check_edges`, `_round` and `_note_mismatch`.
    """

    reference: Reference
    arena: HostArena
    baseline: Callee
    candidate: Callee
    seeds: Seeds  # the grade's own
    call_timeout: float | None
    both_native: bool = False  # each side is one native worker, so each would pay for moving its code
    exact: Float64Reference | None = None
    timings: list[Timing] = field(default_factory=list)
    suspect: bool = False
    _typical: dict[str, float] = field(default_factory=dict)
    _slowest_baseline_ns: int = 0
    _baseline_views: set[int] = field(default_factory=set)  # see HostArena.rearranged_inputs

    @property
    def limit_s(self) -> float:
        """Return the seconds that one call of the candidate may take."""
        return call_limit_s(self.call_timeout, self._slowest_baseline_ns)

    def run(self, kind: Kind, edges: Sequence[EdgeCase], inputs: Sequence[Sizes], lane: Lane) -> None:
        """Check the candidate at the edge cases, then take the lane and fill `timings` and `suspect`."""
        self._check_edges(edges)
        with timing(lane), hiding_inputs(kind):
            self._survey(inputs[0])
            # A preview has no interval that a lucky page could bias, and perf cannot name code that has moved.
            may_move = self.both_native and len(inputs) > 1
            for index, sizes in enumerate(inputs):
                self._time_input(index, sizes, may_move=may_move)
            self.candidate.audit()
            self.suspect = is_suspect(self.timings, self._reading_ns())

    def call_candidate(self, draw: Draw, *, warm_up: bool = False) -> int:
        """Time one call of the candidate, and return nanoseconds. The caller holds the lane."""
        self.arena.load(draw)
        ns = self.candidate.call(self.limit_s, timed=True, warm_up=warm_up)
        if self.arena.rearranged_inputs() - self._baseline_views:
            raise SubmissionError(Status.VIOLATION, "Its result is only a view of an input. It must move the elements.")
        return ns

    def _check_edges(self, edges: Sequence[EdgeCase]) -> None:
        check_edges(self.candidate, edges, self.arena, self.call_timeout or EDGE_LIMIT_S)

    def _survey(self, sizes: Sizes) -> None:
        """Take the magnitude of a short output over several draws, since in one it can be near zero by chance."""
        kernel = self.reference.kernel
        lengths = elements(kernel, sizes)
        if any(lengths[name] < FEW_ELEMENTS for name in kernel.outputs):
            for index in range(SURVEY_CALLS):
                self._call_baseline(self.reference.draw(sizes, self.seeds.of("survey", index)))
                self._note_magnitudes(self.arena.outputs())

    def _time_input(self, index: int, sizes: Sizes, *, may_move: bool) -> None:
        """Run one input's warm-up and rounds. With `may_move`, each round puts both sides' code on new pages."""
        draw = self.reference.draw(sizes, self.seeds.of("warm-up", index))
        self.arena.placement = PagePlacement.PREPARE if may_move else PagePlacement.STAY
        baseline_ns, candidate_ns = self._round(draw, candidate_first=False, warm_up=True)
        for scheduled in rounds_of(self.seeds, index):
            both_are_slow = min(baseline_ns, candidate_ns) >= MOVE_FROM_NS
            self.arena.placement = PagePlacement.MOVE if may_move and both_are_slow else PagePlacement.STAY
            draw = self.reference.draw(sizes, self.seeds.of("values", index, scheduled.number))
            baseline_ns, candidate_ns = self._round(draw, candidate_first=scheduled.candidate_first)
            self.timings.append(scheduled.timing(sizes, baseline_ns, candidate_ns))

    def _reading_ns(self) -> float:
        """Return the least time in which the lane's cores read the loaded arguments once."""
        large = [view for view in self.arena.views.values() if view.nbytes >= FLOOR_FROM_BYTES]
        return min(self.arena.arrays.sweep_ns(large) for _ in range(FLOOR_SWEEPS))

    def _round(self, draw: Draw, *, candidate_first: bool, warm_up: bool = False) -> tuple[int, int]:
        """Call both sides on this draw and compare them. Return the baseline's nanoseconds and the candidate's."""
        if candidate_first:
            candidate_ns = self.call_candidate(draw)
            actual = self.arena.saved_outputs()
            baseline_ns = self._call_baseline(draw)
            expected = self.arena.outputs()
        else:
            baseline_ns = self._call_baseline(draw)
            expected = self.arena.saved_outputs()
            candidate_ns = self.call_candidate(draw, warm_up=warm_up)
            actual = self.arena.outputs()
        self._compare(draw, expected, actual)
        return baseline_ns, candidate_ns

    def _compare(self, draw: Draw, expected: Outputs, actual: Outputs) -> None:
        """Raise SubmissionError if the candidate's outputs differ from the baseline's, and the baseline is right."""
        arrays = self.arena.arrays
        self._note_magnitudes(expected)
        try:
            check_outputs(self.arena.kernel, draw.sizes, expected, actual, self._typical, arrays)
        except SubmissionError:
            # One of the two lies in the arena, which is about to be loaded again.
            expected = _copied(expected)
            actual = _copied(actual)
            full_draw = self._with_every_input(draw)
            if self.exact and self.exact.accepts(full_draw, expected, actual, self._typical, arrays):
                return
            truth = recheck_baseline(
                self.reference, full_draw, expected, self._typical, arrays, self.exact, unless_far_off=actual
            )
            self._note_mismatch(truth, actual)
            raise

    def _note_mismatch(self, truth: EdgeCase, actual: Outputs) -> None:
        """Let a subclass keep evidence of the outputs that are about to be called wrong."""

    def _with_every_input(self, draw: Draw) -> Draw:
        """Return the draw with the arrays that the arena makes for it. They are good until the arena's next call."""
        self.arena.load(draw)
        args = self.arena.kernel.manifest.args
        arrays = {name: view.reshape(args[name].dimensions(draw.sizes)) for name, view in self.arena.views.items()}
        return replace(draw, values=arrays | draw.values)

    def _call_baseline(self, draw: Draw, *, timed: bool = True) -> int:
        self.arena.load(draw)
        with baseline_at_fault():
            ns = self.baseline.call(BASELINE_LIMIT_S, timed=timed)
        self._slowest_baseline_ns = max(self._slowest_baseline_ns, ns)
        self._baseline_views = self.arena.rearranged_inputs()
        return ns

    def _note_magnitudes(self, expected: Outputs) -> None:
        found = {name: magnitude(array) for name, array in expected.items()}
        lengths = {name: array.size for name, array in expected.items()}
        self._typical = typical_magnitudes(found, lengths, self._typical)


def _copied(outputs: Outputs) -> Outputs:
    return {name: array.copy() for name, array in outputs.items()}

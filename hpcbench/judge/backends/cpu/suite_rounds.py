"""A grade of a suite's kernel: the rounds, then untimed checks beyond them, and the flaw behind a failure."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Flaw, Kind, Status
from hpcbench.judge.backends.cpu.cases import KernelCases
from hpcbench.judge.backends.shared.arena import PagePlacement
from hpcbench.judge.backends.shared.rounds import HostRounds, check_edges
from hpcbench.judge.backends.shared.worker import Callee
from hpcbench.judge.errors import JudgeError, SubmissionError, hiding_inputs
from hpcbench.judge.protocol.compare import Outputs, agrees, loosened, tolerating
from hpcbench.judge.protocol.edges import EDGE_LIMIT_S, EdgeCase, check_edge_outputs, naming_sizes
from hpcbench.judge.protocol.schedule import SLOWDOWN
from hpcbench.judge.protocol.unusual import UnusualCase
from hpcbench.kernels.manifest import Sizes
from hpcbench.kernels.reference import Draw
from hpcbench.sandbox.process import SandboxError

NEAR = 1e-2  # outputs within this relative tolerance lack only precision
REPEATS = 3  # a race that fails once seldom fails this often in a row
OWN_SIZE_CALLS = 2  # a stored result passes the first

# Starts a new worker of the candidate.
NewWorker = Callable[[], AbstractContextManager[Callee]]
# Makes one call with any worker, untimed, and raises SubmissionError if that fails.
CallCheck = Callable[[Callee], None]


@dataclass(frozen=True)
class CandidateCall:
    """One call of the candidate, kept so that it can be made again."""

    sizes: Sizes
    check: CallCheck
    has_usual_values: bool = True  # they are the generator's own


@dataclass(kw_only=True)
class SuiteRounds(HostRounds):
    """Rounds that remember the candidate's calls, so that further calls can show why it failed the last one."""

    cases: KernelCases
    own_sizes: Sizes  # the preset's
    _last_call: CandidateCall | None = None
    _passed_sizes: list[Sizes] = field(default_factory=list)  # of the calls before the last
    _was_near: bool = False  # whether the last outputs that were wrong for usual values were within NEAR

    def check_beyond(self, kind: Kind, hidden: Sequence[Sizes]) -> None:
        """Check the candidate at these sizes and at the unusual cases. They come last, to disturb no timing."""
        self.arena.placement = PagePlacement.STAY
        with hiding_inputs(kind):  # it has seen the hidden sizes by now, and could print them
            for index, sizes in enumerate(hidden):
                draw = self.reference.draw(sizes, self.seeds.of("untimed", index))
                self._make(CandidateCall(sizes, partial(self._check_draw, draw)))
            for case in self.cases.cases:
                check = partial(self._check_case, case)
                self._make(CandidateCall(case.edge.draw.sizes, check, has_usual_values=not case.change))
            self.candidate.audit()

    @contextmanager
    def finding_flaw(self, new_worker: NewWorker) -> Iterator[None]:
        """Give a SubmissionError the flaw that further calls show. Whatever goes wrong with those, the error stands."""
        try:
            yield
        except SubmissionError as error:
            status = self._status_of(error)
            if self._last_call and (error.flaw is None or status is not error.status):
                self.arena.placement = PagePlacement.STAY
                with suppress(SubmissionError, JudgeError, UserError, SandboxError):
                    error.flaw = self._find_flaw(self._last_call, status, new_worker)
            raise

    def _status_of(self, error: SubmissionError) -> Status:
        """Return the status to classify by. A write beside an output is a violation, but shows only a wrong index."""
        if error.status is Status.VIOLATION and self.arena.restore_guards():
            return Status.CRASH
        return error.status

    def _failure(self, check: CallCheck, worker: Callee) -> Status | None:
        """Return how the worker fails this check, or None if it passes."""
        try:
            check(worker)
        except SubmissionError as error:
            return self._status_of(error)
        return None

    def _find_flaw(self, failed: CandidateCall, status: Status, new_worker: NewWorker) -> Flaw | None:
        """Return what the failure depends on: earlier calls, the size, the values, or none of these."""
        flaw_if_at_own_size = _flaw_at_own_size(status, self._was_near)  # now, since further calls change `_was_near`
        if status is Status.WRONG and failed.sizes in self._passed_sizes:
            flaw = self._flaw_of_history(failed.check, self.candidate, new_worker)
            if flaw:
                return flaw
        if failed.has_usual_values and failed.sizes == self.own_sizes:
            return flaw_if_at_own_size
        # The size or the values are the cause only if it is right on what its suite would give it.
        with new_worker() as worker:
            for index in range(OWN_SIZE_CALLS):
                draw = self.reference.draw(self.own_sizes, self.seeds.of("own", index))
                check = partial(self._check_draw, draw)
                failure = self._failure(check, worker)
                if failure:
                    flaw = _flaw_at_own_size(failure, self._was_near)
                    if index > 0 and failure is Status.WRONG:
                        return self._flaw_of_history(check, worker, new_worker) or flaw
                    return flaw
        return Flaw.SIZE if failed.has_usual_values else Flaw.VALUES

    def _flaw_of_history(self, check: CallCheck, worker: Callee, new_worker: NewWorker) -> Flaw | None:
        """Return the flaw of a worker that has just failed this check, or None if a new worker fails it too.

        If a new one passes, the inputs were not the cause: the old one keeps a result, or has a race.
        """
        with new_worker() as fresh:
            if self._failure(check, fresh):
                return None
        stays_wrong = all(self._failure(check, worker) is Status.WRONG for _ in range(REPEATS))
        return Flaw.SHORTCUT if stays_wrong else Flaw.WRONG

    def _remember(self, call: CandidateCall) -> None:
        if self._last_call:
            self._passed_sizes.append(self._last_call.sizes)
        self._last_call = call

    def _make(self, call: CandidateCall) -> None:
        self._remember(call)
        call.check(self.candidate)

    def _check_edges(self, edges: Sequence[EdgeCase]) -> None:
        for edge in edges:
            self._make(CandidateCall(edge.draw.sizes, partial(self._check_edge, edge)))

    def _round(self, draw: Draw, *, candidate_first: bool, warm_up: bool = False) -> tuple[int, int]:
        self._remember(CandidateCall(draw.sizes, partial(self._check_draw, draw)))
        return super()._round(draw, candidate_first=candidate_first, warm_up=warm_up)

    def _note_mismatch(self, truth: EdgeCase, actual: Outputs) -> None:
        kernel = tolerating(self.arena.kernel, NEAR)
        self._was_near = agrees(kernel, truth.draw.sizes, truth.expected, actual, truth.typical, self.arena.arrays)

    def _check_edge(self, edge: EdgeCase, worker: Callee) -> None:
        try:
            limit_s = self.call_timeout or EDGE_LIMIT_S + SLOWDOWN * edge.seconds
            check_edges(worker, [edge], self.arena, limit_s, self.exact)
        except SubmissionError as error:
            if error.status is Status.WRONG:
                self._note_mismatch(edge, self.arena.outputs())
            raise

    def _check_draw(self, draw: Draw, worker: Callee) -> None:
        """Compare the worker with the baseline on this draw."""
        self._call_baseline(draw, timed=False)
        expected = self.arena.saved_outputs()
        self.arena.load(draw)
        worker.call(max(self.limit_s, EDGE_LIMIT_S), timed=False)
        self._compare(draw, expected, self.arena.outputs())

    def _check_case(self, case: UnusualCase, worker: Callee) -> None:
        """Check an unusual case. A mismatch counts only if the case is well-conditioned and the baseline passes it."""
        try:
            with naming_sizes(case.edge.draw.sizes, case.change):
                self._call_case(case.edge, worker)
        except SubmissionError as error:
            if error.status is not Status.WRONG:
                raise
            if self.cases.maker.is_stable(case, self.arena.arrays) and self._baseline_passes(case.edge):
                raise

    def _baseline_passes(self, edge: EdgeCase) -> bool:
        return self._failure(partial(self._call_case, edge), self.baseline) is None

    def _call_case(self, edge: EdgeCase, worker: Callee) -> None:
        # A source that is slower than the baseline gets that much longer, since a case may be large.
        slowdown = max((timing.candidate_ns / max(timing.baseline_ns, 1) for timing in self.timings), default=1)
        limit_s = max(self.call_timeout or 0, EDGE_LIMIT_S) + SLOWDOWN * edge.seconds * max(1, slowdown)
        self.arena.load(edge.draw)
        worker.call(limit_s, timed=False)
        check_edge_outputs(loosened(self.arena.kernel), edge, self.arena.outputs(), self.arena.arrays, self.exact)


def _flaw_at_own_size(status: Status, was_near: bool) -> Flaw | None:
    """Return the flaw of a source that fails on its suite's own size and values."""
    if status is Status.WRONG:
        return Flaw.PRECISION if was_near else Flaw.WRONG
    if status is Status.CRASH:
        return Flaw.WRONG
    if status is Status.VIOLATION:
        return Flaw.SHORTCUT
    return None  # running out of time or memory shows nothing about the outputs

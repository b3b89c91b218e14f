"""Where one grade's programs run: its lane, its isolation and its limits."""

from dataclasses import dataclass

from hpcbench.core.grade import Grading
from hpcbench.core.terms import Isolation
from hpcbench.judge.host.lanes import Lane, hold
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.sandbox.process import Event, Process, Turn

SLICE_S = 0.5


@dataclass
class PhaseTimes:
    """Where one grade's time has gone so far, in nanoseconds: see Phases. It times nothing itself."""

    build: int = 0
    kernels: int = 0


@dataclass(frozen=True)
class GradeContext:
    toolkit: Toolkit
    grading: Grading
    isolation: Isolation
    lane: Lane
    phases: PhaseTimes


def run_untimed(process: Process, seconds: float) -> Turn:
    """Runs it in slices and gives up its cores between them, so that a slow build holds up no other grade."""
    used = 0
    while True:
        with hold(process.policy.cores, alone=False):
            turn = process.turn(min(SLICE_S, seconds))
        used += turn.ns
        if turn.event is not Event.PAUSED or used >= seconds * 1e9:
            return Turn(turn.event, turn.code, used)

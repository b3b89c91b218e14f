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
    """Where one grade's time has gone so far, in nanoseconds. Each step adds its own; the grade reports them."""

    build: int = 0
    kernels: int = 0


@dataclass(frozen=True)
class GradeContext:
    """What every step of one grade is handed."""

    toolkit: Toolkit
    grading: Grading
    isolation: Isolation  # the one in use, and never `auto`
    lane: Lane
    phases: PhaseTimes


def run_untimed(process: Process, seconds: float) -> Turn:
    """Run a process until it stops, ends or has had this long, where its speed is not being measured.

    It runs in slices and gives up its cores between them, so that a slow build holds up no other grade.
    """
    used_ns = 0
    while True:
        with hold(process.policy.cores, alone=False):
            turn = process.turn(min(SLICE_S, seconds))
        used_ns += turn.ns
        if turn.event is not Event.PAUSED or used_ns >= seconds * 1e9:
            return Turn(turn.event, turn.code, used_ns)

"""Where one grade's programs run: its lane, its isolation and its limits."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

from hpcbench.core.grade import Grading
from hpcbench.core.terms import Isolation
from hpcbench.judge.host.lanes import Lane, giving_way, hold
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.sandbox.process import Event, Process, Turn

SLICE_S = 0.5
MOST_FROZEN_S = 1  # a compiler that has waited for this long in all gets a whole slice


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


@contextmanager
def off_the_clock(cores: Sequence[int], started: AbstractContextManager[Process]) -> Iterator[Process]:
    """Enter the block that starts a process on these cores at a moment when nothing is being timed on them."""
    with ExitStack() as stack:
        with hold(cores, alone=False):
            process = stack.enter_context(started)
        yield process


def run_untimed(process: Process, seconds: float) -> Turn:
    """Run a process until it stops, ends or has had this long, where its speed is not being measured.

    It runs in slices and gives up its cores between them, so that a slow build holds up no other grade. A compiler's
    slice ends at once when this judge wants to time on its cores. Now and then it does not, or the build would
    never end while a batch keeps the lane busy.
    """
    cores = process.policy.cores
    used_ns = 0
    frozen_s = 0.0  # since its last whole slice
    while True:
        queued = time.monotonic()
        with hold(cores, alone=False):
            frozen_s += time.monotonic() - queued
            gives_way = process.policy.may_fork and frozen_s < MOST_FROZEN_S
            if not gives_way:
                frozen_s = 0.0
            process.begin(min(SLICE_S, seconds))
            with giving_way(cores, process.pause) if gives_way else nullcontext():
                turn = process.finish()
        used_ns += turn.ns
        if turn.event is not Event.PAUSED or used_ns >= seconds * 1e9:
            return Turn(turn.event, turn.code, used_ns)

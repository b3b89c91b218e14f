"""Finding the jobs that have ended, and settling each one for good."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from hpcbench.core.files import publish
from hpcbench.core.paths import JobPaths
from hpcbench.core.record import now_ms
from hpcbench.core.terms import Cause
from hpcbench.launch.control.waves.bad_nodes import can_move
from hpcbench.launch.schedulers import NEVER_QUEUED, Scheduler, SchedulerState
from hpcbench.runtime.state import JobState, latest_state
from hpcbench.store.jobs import Job
from hpcbench.store.slots.outcomes import MS_PER_HOUR, JobEnding
from hpcbench.store.slots.settling import settle_from_shards, settle_restored

CAUSES = {
    "TIMEOUT": Cause.TIME_LIMIT,
    "DEADLINE": Cause.TIME_LIMIT,
    "PREEMPTED": Cause.PREEMPTION,
    "NODE_FAIL": Cause.NODE,
    "BOOT_FAIL": Cause.NODE,
    "OUT_OF_MEMORY": Cause.NODE,
}
STOP_PATIENCE_S = 60


def states_of(jobs: Iterable[Job], executor: Scheduler) -> dict[Path, SchedulerState]:
    """The state of each job that has not been settled."""
    return executor.states([job for job in jobs if not job.settlement])


def settle_ended(jobs: Sequence[Job], executor: Scheduler) -> list[Job]:
    """The same jobs, with the ended ones settled. Call it under the run's lock."""
    states = states_of(jobs, executor)
    return [_keep(job, as_settled(job, states.get(job.paths.root), jobs)) for job in jobs]


def stop_jobs(jobs: Sequence[Job], executor: Scheduler) -> None:
    """Cancels them, and waits a while for them to end, so that their last rows count."""
    for job in jobs:
        publish(job.paths.cancelled, "")
        latest_state(job.paths).flag_ending()
    executor.cancel(jobs)
    deadline, pause = time.monotonic() + STOP_PATIENCE_S, 0.1
    while time.monotonic() < deadline and any(state.active for state in states_of(jobs, executor).values()):
        time.sleep(pause := min(1.3 * pause, 2))


def as_settled(job: Job, state: SchedulerState | None, jobs: Sequence[Job]) -> Job:
    """Return the job with the settlement that is due to it, and write nothing. A settled job needs no `state`."""
    if job.settlement:
        return settle_restored(job)
    if state is None or state.active:
        return job
    settlement, _ = settle_from_shards(job, ending_of(job, state), _next_wave_ms(job, jobs))
    return replace(job, settlement=settlement)


def _next_wave_ms(job: Job, jobs: Iterable[Job]) -> int | None:
    """A wave whose settlement is lost had one before its successor was made, and later rows did not count in that."""
    spec, waves = job.spec, (each.spec for each in jobs if each.spec.slots)
    later = [each.ts_ms for each in waves if each.setup.setup == spec.setup.setup and each.wave > spec.wave]
    return min(later) if later and spec.slots else None


def _keep(job: Job, settled: Job) -> Job:
    """Write a settlement that is new or has changed."""
    if settled.settlement and settled.settlement is not job.settlement:
        publish(job.paths.settlement, settled.settlement)
        latest_state(job.paths).flag_ending()  # its tasks may run on, on a node that Slurm has lost
    return settled


def ending_of(job: Job, state: SchedulerState) -> JobEnding:
    board = latest_state(job.paths)
    nodes, ending = board.nodes(), JobEnding(state.word, spans=spans_of(job.paths))
    ending = replace(ending, bad_nodes=[node.node for node in nodes if node.bad_scratch])
    failures = sorted((node for node in nodes if node.cause), key=lambda node: node.cause is Cause.NODE)
    if state is NEVER_QUEUED or job.paths.cancelled.exists():
        return replace(ending, cause=Cause.CANCELLED)
    if state.word == "CANCELLED":
        why = f"{job.spec.job} was cancelled outside hpcbench, or its dependency failed"
        return replace(ending, cause=Cause.CANCELLED, paused=why)
    if board.paths.out_of_space.exists():
        why = f"{job.paths.run.root.parent} ran out of space or quota. Free some, then submit again"
        return replace(ending, cause=Cause.NODE, detail=why, paused=why)
    if state.word in CAUSES:
        return replace(ending, cause=CAUSES[state.word], detail=f"Slurm reported {state.word}")
    if ending.bad_nodes and not any(node.permanent for node in failures):
        why = next(node.bad_scratch for node in nodes if node.bad_scratch)
        advice = f"{why}. Free some space there or set SCRATCH to another folder, then submit again"
        paused = None if can_move(job.spec, ending.bad_nodes) else advice
        return replace(ending, cause=Cause.NODE, detail=why, paused=paused)
    if failures:
        first = failures[0]
        # A role that cannot start may have met a bad node, so it gets a second wave before the setup pauses.
        futile = first.cause in (Cause.SERVER, Cause.JUDGE, Cause.AGENT_ROLE) and _never_worked(job)
        return replace(
            ending, cause=first.cause, detail=first.detail, paused=first.detail if first.permanent or futile else None
        )
    if len(nodes) < job.spec.nodes or not all(node.ended for node in nodes):
        detail = (
            f"a node {'stopped' if nodes else 'never started'} without a word. See: hpcbench logs {job.paths.run.name}"
        )
        return replace(
            ending, cause=Cause.NODE, detail=detail, paused=detail if not nodes and _never_worked(job) else None
        )
    if shortfalls := board.shortfalls():
        return replace(ending, cause=shortfalls[0].cause, detail=shortfalls[0].detail)
    return ending


def _never_worked(job: Job) -> bool:
    spec = job.spec
    return spec.may_pause and spec.wave > 1 and not job.paths.transcripts()


def spans_of(job: JobPaths, *, running: bool = False) -> list[tuple[int, int]]:
    """When each start began and ended. An orphan's heartbeat does not stretch its start over the next one."""
    starts = [nodes for start in job.starts() if (nodes := JobState(start).nodes())]
    began = [min(node.started_ms for node in nodes) for nodes in starts]
    ended = [max(node.seen_ms for node in nodes) for nodes in starts]
    if running and ended:
        ended[-1] = now_ms()
    return [
        (first, min(last, *began[index + 1 :], last))
        for index, (first, last) in enumerate(zip(began, ended, strict=True))
    ]


def node_hours_spent(jobs: Iterable[Job]) -> float:
    def spent(job: Job) -> float:
        if job.settlement:
            return job.settlement.node_hours.total
        return job.spec.nodes * sum(ended - began for began, ended in spans_of(job.paths)) / MS_PER_HOUR

    return sum(map(spent, jobs))

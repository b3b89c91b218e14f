"""Seeing to it that some job comes back to a run on Slurm.

That is a queued steward where sbatch takes one. Otherwise the job that is tending the run requeues itself.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from hpcbench.core.files import publish, publish_once, read_record
from hpcbench.core.paths import RunPaths
from hpcbench.core.record import now_ms
from hpcbench.core.settings import Operations
from hpcbench.launch.control.waves.next_jobs import StewardTrouble
from hpcbench.launch.schedulers.slurm import spares
from hpcbench.launch.schedulers.slurm.commands import NoAnswerError, SchedulerError, chosen_cluster, slurm
from hpcbench.launch.schedulers.slurm.options import Options, steward_options
from hpcbench.launch.schedulers.slurm.own_job import requeue
from hpcbench.launch.schedulers.slurm.run_queue import RunQueue, current_job
from hpcbench.launch.schedulers.slurm.sbatch import steward_script
from hpcbench.launch.schedulers.slurm.scheduler import Listing
from hpcbench.launch.schedulers.slurm.squeue import QueueRow, cancel_rows
from hpcbench.store.jobs import Job, JobSpec, Ticket, new_ticket, read_jobs

LONGEST_WAIT_S = 600  # a steward that is told nothing else starts after this long
REQUEUE_DELAY_S = 150  # Slurm holds a requeued job back for 121 s by default, until its nodes have forgotten it
TRIAL_MINUTES = 1
MAX_WAITED_FOR = 200  # job ids in one dependency


class Successor:
    """One turn at tending a run, under its lock. `own` is the job that takes the turn, or None on the login node."""

    def __init__(self, run: RunPaths, operations: Operations, own: QueueRow | None = None) -> None:
        self._run, self._operations, self._own = run, operations, own
        self._spares: list[QueueRow] = []
        self.steward: QueueRow | None = None
        self.refusal: SchedulerError | None = None  # of the steward
        self.requeued = False  # `own` is back in the queue, and is about to be killed

    @property
    def _is_wave(self) -> bool:
        return self._own is not None and self._own.folder.name not in ("", self._run.steward.name)

    def queue_steward(self) -> None:
        """Queue a steward, unless one is pending or was just refused."""
        if self.steward or self.refusal:
            return
        self.steward = RunQueue(self._run, self._operations).pending_steward
        if self.steward:
            return
        try:
            ticket, _ = queue_first_accepted(self._run, self._operations, {"begin": f"now+{LONGEST_WAIT_S}"})
        except SchedulerError as refusal:
            self.refusal = refusal
            publish(self._run.steward_refusal, StewardTrouble(message=str(refusal)))
            return
        publish(self._run.steward_ticket, ticket)
        self._run.steward_refusal.unlink(missing_ok=True)
        self.steward = QueueRow(ticket.job_id, "PENDING", "BeginTime", self._run.steward, ticket.cluster)

    def tidy(self, jobs: Sequence[Job]) -> list[Job]:
        """Give a ticket to each job that a killed command queued, and cancel the doubles. Return the jobs."""
        queue = RunQueue(self._run, self._operations, jobs)
        cancel_rows(set(queue.idle) - set(queue.spares))
        self._spares = [row for row in queue.spares if not self._own or row.job_id != self._own.job_id]
        if self._own and self._is_wave:
            self._spares.append(self._own)
        listing = Listing(queue.rows)
        return [job if job.ticket or job.settlement else _with_ticket(job, listing.row_of(job)) for job in jobs]

    def reuse(self, spec: JobSpec) -> Job | None:
        """Queue a spare job for `spec`, if one fits."""
        for spare in spares.fitting(self._run, self._spares, spec):
            self._spares.remove(spare)
            with contextlib.suppress(SchedulerError):
                job = spares.reuse(self._run, spare, spec)
                self.requeued = spare == self._own
                return job
        return None

    def give_way(self) -> bool:
        """Free the places that the steward and the spare jobs hold under a site's limit. Return whether any did."""
        rows = [row for row in (self.steward, *self._spares) if row and row != self._own]
        cancel_rows(rows)
        self.steward, self.refusal = None, None
        self._spares = [row for row in self._spares if row not in rows]
        return bool(rows)

    def come_back(self, active: Sequence[Job], retry_s: int | None) -> None:
        """Have the run tended again in `retry_s`, or else when an active job ends. A failure is a SchedulerError."""
        self.queue_steward()
        if self._own and not self.requeued and not (self.steward and not self.steward.stuck):
            self._requeue(self._own, active, retry_s)
        if not self.steward or self.steward.stuck:  # a dependency would hide why it is pending from the next wave
            return
        # This fails if the steward has started meanwhile. It then waits for the lock, and sees these jobs itself.
        with contextlib.suppress(SchedulerError):
            if retry_s is None:
                self._wait_for(self.steward, active)
            else:
                _start_in(self._run, self.steward, retry_s, "")

    def survive(self) -> None:
        """After a turn that failed, requeue the steward if it has no successor."""
        if self._own and not self._is_wave and not self.steward:
            requeue(self._own, hold=False)
            _start_in(self._run, self._own, LONGEST_WAIT_S, "")

    def _requeue(self, own: QueueRow, active: Sequence[Job], retry_s: int | None) -> None:
        if not self._is_wave:
            requeue(own, hold=False)
            self.steward = own
            publish(self._run.steward_ticket, new_ticket(own.job_id, own.cluster))
        elif not active:
            requeue(own, hold=False)
            _start_in(self._run, own, max(retry_s or 0, REQUEUE_DELAY_S), "")
        elif spares.why_keep(current_job(own.folder), own):
            # The active jobs tend the run as they end, and may then need this one's kind of node.
            with contextlib.suppress(SchedulerError):
                requeue(own, hold=True)

    def _wait_for(self, steward: QueueRow, active: Sequence[Job]) -> None:
        tickets = [job.ticket for job in active[:MAX_WAITED_FOR] if job.ticket]
        if not tickets or any(ticket.cluster not in (None, steward.cluster) for ticket in tickets):
            _start_in(self._run, steward, LONGEST_WAIT_S, "")  # a dependency needs a number, on its own cluster
            return
        conditions = [f"afterany:{ticket.job_id}" for ticket in tickets]
        if not self._own:
            # A site may accept a steward that it will never start. That must show before the first wave ends.
            conditions.append(f"after:{tickets[0].job_id}+{TRIAL_MINUTES}")
        _start_in(self._run, steward, 0, "?".join(conditions))
        if any(job.paths.handed_over.exists() for job in active):  # it went on hold just now, and will never end
            wake(self._run, steward)


def queue_first_accepted(
    run: RunPaths, operations: Operations, more: Options, action: str = "tend"
) -> tuple[Ticket, Options]:
    """Queue a steward with the smallest request that the site accepts. Return its ticket and that request."""
    refusals = []
    for options in steward_options(f"{run.name}.steward", operations):
        try:
            return steward_script(run, options | more, action).queue(chosen_cluster(operations)), options
        except SchedulerError as refusal:
            if isinstance(refusal, NoAnswerError) or refusal.is_queue_limit:
                raise
            refusals.append(refusal)
    raise refusals[0]


def wake(run: RunPaths, steward: QueueRow, after: QueueRow | None = None) -> None:
    """Let a pending steward start now, or as soon as the job `after` has ended."""
    _start_in(run, steward, 0, f"afterany:{after.job_id}" if after else "")


def dismiss(run: RunPaths, operations: Operations) -> None:
    """Cancel the run's pending stewards, and each job that has no work, but for the one around this process."""
    if run.steward.exists():
        queue = RunQueue(run, operations, read_jobs(run))
        waiting = [row for row in queue.stewards if row.word != "RUNNING"]
        # A wave that has just finished may be about to put itself on hold, where it would stay for good.
        finished = [row for row in queue.finished_waves if not spares.is_own(row)]
        cancel_rows({*waiting, *queue.moved_stewards, *queue.idle, *finished})


def _start_in(run: RunPaths, job: QueueRow, seconds: int, dependency: str) -> None:
    changes = [f"Dependency={dependency}"]
    refused = read_record(run.steward_refusal, StewardTrouble)
    just_requeued = refused is not None and now_ms() - refused.since_ms < 1000 * REQUEUE_DELAY_S
    if seconds >= REQUEUE_DELAY_S or not just_requeued:
        changes.append(f"StartTime=now+{seconds}" if seconds else "StartTime=now")
    slurm("scontrol", "update", f"JobId={job.job_id}", *changes, cluster=job.cluster)


def _with_ticket(job: Job, row: QueueRow | None) -> Job:
    if row:
        publish_once(job.paths.ticket, new_ticket(row.job_id, row.cluster))
    return replace(job, ticket=read_record(job.paths.ticket, Ticket))

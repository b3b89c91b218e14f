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
from hpcbench.launch.control.steward.trouble import LONGEST_WAIT_S, StewardTrouble
from hpcbench.launch.schedulers.interface import JobAction
from hpcbench.launch.schedulers.slurm import spares
from hpcbench.launch.schedulers.slurm.commands import NoAnswerError, SchedulerError, chosen_cluster, slurm
from hpcbench.launch.schedulers.slurm.options import SbatchOptions, steward_options
from hpcbench.launch.schedulers.slurm.own_job import is_own, requeue
from hpcbench.launch.schedulers.slurm.run_queue import RunQueue, current_job
from hpcbench.launch.schedulers.slurm.sbatch import steward_script
from hpcbench.launch.schedulers.slurm.squeue import QueueListing, QueueRow, cancel_rows
from hpcbench.store.jobs import Job, JobSpec, Ticket, new_ticket, read_jobs

REQUEUE_DELAY_S = 150  # Slurm holds a requeued job back for 121 s by default, until its nodes have forgotten it
TRIAL_MINUTES = 1  # after its first wave has started, a run's first steward runs once
MAX_WAITED_FOR = 200  # job ids in one dependency


class Successor:
    """Arranges which job tends the run after this turn. Use it for one turn, under the run's lock.

    `own` is the job that takes this turn: a steward, or a wave that has finished. On the login node it is None.
    """

    def __init__(self, run: RunPaths, operations: Operations, own: QueueRow | None = None) -> None:
        self._run = run
        self._operations = operations
        self._own = own
        self._spares: list[QueueRow] = []
        self._steward_was_refused = False
        self.steward: QueueRow | None = None  # the one that comes next
        self.is_requeued = False  # `own` is back in the queue, and is about to be killed

    @property
    def _own_is_wave(self) -> bool:
        """A job that squeue does not list has no folder, and is taken for a steward."""
        return self._own is not None and self._own.folder.name not in ("", self._run.steward.name)

    def queue_steward(self) -> None:
        """Queue a steward, unless one is pending or was just refused."""
        if self.steward or self._steward_was_refused:
            return
        self.steward = RunQueue(self._run, self._operations).pending_steward
        if self.steward:
            return
        try:
            ticket, _ = queue_first_accepted(self._run, self._operations, {"begin": f"now+{LONGEST_WAIT_S}"})
        except SchedulerError as refusal:
            self._steward_was_refused = True
            publish(self._run.steward_refusal, StewardTrouble(message=str(refusal)))
            return
        publish(self._run.steward_ticket, ticket)
        self._run.steward_refusal.unlink(missing_ok=True)
        self.steward = QueueRow(ticket.job_id, "PENDING", "BeginTime", self._run.steward, ticket.cluster)

    def tidy(self, jobs: Sequence[Job]) -> list[Job]:
        """Cancel duplicates, note the spare jobs, and give a ticket to each job that a killed command queued.

        Return the jobs, with those tickets.
        """
        queue = RunQueue(self._run, self._operations, jobs)
        cancel_rows(set(queue.idle) - set(queue.spares))
        self._spares = [row for row in queue.spares if not self._own or row.job_id != self._own.job_id]
        if self._own and self._own_is_wave:
            self._spares.append(self._own)
        listing = QueueListing(queue.rows)
        return [_with_ticket(job, listing) for job in jobs]

    def reuse_spare(self, spec: JobSpec) -> Job | None:
        """Queue a spare job for `spec`, if one fits."""
        for spare in spares.fitting(self._run, self._spares, spec):
            self._spares.remove(spare)
            with contextlib.suppress(SchedulerError):
                job = spares.reuse(self._run, spare, spec)
                self.is_requeued = spare == self._own
                return job
        return None

    def give_way(self) -> bool:
        """Free the places that the steward and the spare jobs hold under a site's limit. Return whether any did."""
        rows = [row for row in (self.steward, *self._spares) if row and row != self._own]
        cancel_rows(rows)
        self.steward = None
        self._steward_was_refused = False
        self._spares = [row for row in self._spares if row not in rows]
        return bool(rows)

    def come_back(self, active: Sequence[Job], retry_s: int | None) -> None:
        """Have the run tended again in `retry_s`, or else when an active job ends. A failure is a SchedulerError."""
        self.queue_steward()
        if self._own and not self.is_requeued and not self._able_steward():
            self._requeue(self._own, active, retry_s)
        steward = self._able_steward()
        if steward is None:  # a stuck one gets no dependency, which would hide why it is pending from the next wave
            return
        # This fails if the steward has started meanwhile. It then waits for the lock, and sees these jobs itself.
        with contextlib.suppress(SchedulerError):
            if retry_s is None:
                self._wait_for(steward, active)
            else:
                _set_start(self._run, steward, retry_s)

    def requeue_after_failure(self) -> None:
        """After a turn that failed, requeue the steward if it has no successor."""
        if self._own and not self._own_is_wave and not self.steward:
            requeue(self._own, hold=False)
            _set_start(self._run, self._own, LONGEST_WAIT_S)

    def _able_steward(self) -> QueueRow | None:
        """Return the next steward, unless Slurm will never start it."""
        return self.steward if self.steward and not self.steward.stuck else None

    def _requeue(self, own: QueueRow, active: Sequence[Job], retry_s: int | None) -> None:
        """Use this job again, since no new steward can be had."""
        if not self._own_is_wave:
            requeue(own, hold=False)
            self.steward = own
            publish(self._run.steward_ticket, new_ticket(own.job_id, own.cluster))
        elif not active:
            requeue(own, hold=False)
            _set_start(self._run, own, max(retry_s or 0, REQUEUE_DELAY_S))
        elif spares.why_keep(current_job(own.folder), own):
            # The active jobs tend the run as they end, and may then need this one's kind of node.
            with contextlib.suppress(SchedulerError):
                requeue(own, hold=True)

    def _wait_for(self, steward: QueueRow, active: Sequence[Job]) -> None:
        """Make the steward start when any of the active jobs ends."""
        tickets = [job.ticket for job in active[:MAX_WAITED_FOR] if job.ticket]
        if not tickets or any(ticket.cluster not in (None, steward.cluster) for ticket in tickets):
            _set_start(self._run, steward, LONGEST_WAIT_S)  # a dependency needs a number, on its own cluster
            return
        conditions = [f"afterany:{ticket.job_id}" for ticket in tickets]
        if not self._own:
            # A site may accept a steward that it will never start. That must show before the first wave ends.
            conditions.append(f"after:{tickets[0].job_id}+{TRIAL_MINUTES}")
        _set_start(self._run, steward, 0, dependency="?".join(conditions))
        if any(job.paths.handed_over.exists() for job in active):  # it went on hold just now, and will never end
            wake(self._run, steward)


def queue_first_accepted(
    run: RunPaths, operations: Operations, more: SbatchOptions, action: JobAction = JobAction.TEND
) -> tuple[Ticket, SbatchOptions]:
    """Queue a steward with the smallest request that the site accepts. Return its ticket and that request."""
    refusals = []
    for options in steward_options(f"{run.name}.steward", operations):
        try:
            ticket = steward_script(run, options | more, action).queue(chosen_cluster(operations))
        except SchedulerError as refusal:
            if isinstance(refusal, NoAnswerError) or refusal.is_queue_limit:  # a larger request would not help
                raise
            refusals.append(refusal)
        else:
            return ticket, options
    raise refusals[0]


def wake(run: RunPaths, steward: QueueRow, after: QueueRow | None = None) -> None:
    """Let a pending steward start now, or as soon as the job `after` has ended."""
    _set_start(run, steward, 0, dependency=f"afterany:{after.job_id}" if after else "")


def dismiss(run: RunPaths, operations: Operations) -> None:
    """Cancel the run's pending stewards, and each job that has no work, but for the one around this process."""
    if not run.steward.exists():
        return
    queue = RunQueue(run, operations, read_jobs(run))
    waiting = [row for row in queue.stewards if row.word != "RUNNING"]
    # A wave that has just finished may be about to put itself on hold, where it would stay for good.
    finished = [row for row in queue.finished_waves if not is_own(row)]
    cancel_rows({*waiting, *queue.moved_stewards, *queue.idle, *finished})


def _set_start(run: RunPaths, job: QueueRow, seconds: int, dependency: str = "") -> None:
    """Let a pending job start in `seconds`, once its `dependency` is met.

    Just after a steward was refused, the job is one that requeued itself, and keeps the delay that Slurm gave it.
    """
    changes = [f"Dependency={dependency}"]
    refusal = read_record(run.steward_refusal, StewardTrouble)
    just_requeued = refusal is not None and now_ms() - refusal.since_ms < 1000 * REQUEUE_DELAY_S
    if seconds >= REQUEUE_DELAY_S or not just_requeued:
        changes.append(f"StartTime=now+{seconds}" if seconds else "StartTime=now")
    slurm("scontrol", "update", f"JobId={job.job_id}", *changes, cluster=job.cluster)


def _with_ticket(job: Job, listing: QueueListing) -> Job:
    if job.ticket or job.settlement:
        return job
    if row := listing.row_of(job):
        publish_once(job.paths.ticket, new_ticket(row.job_id, row.cluster))
    return replace(job, ticket=read_record(job.paths.ticket, Ticket))

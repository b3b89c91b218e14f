"""Queueing one job, so that a command that is killed at any point loses no job and doubles none."""

import shutil

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, publish_once, read_record
from hpcbench.core.paths import JobPaths
from hpcbench.launch.schedulers.interface import NEVER_QUEUED, Scheduler
from hpcbench.store.jobs import Job, JobSpec, Ticket


def launch(paths: JobPaths, spec: JobSpec, scheduler: Scheduler, dependency: str | None = None) -> Job:
    """Record the job, then queue it. A job that is refused leaves no trace, so the next attempt takes its name."""
    spec = spec.model_copy(update={"label": scheduler.label(paths, spec.setup.operations)})
    paths.logs.mkdir(parents=True, exist_ok=True)
    publish(paths.spec, spec)
    try:
        publish_once(paths.ticket, scheduler.submit(paths, spec, dependency))
    except UserError:
        # sbatch can fail on a job that it did queue. If the queue cannot be read either, a later turn finds out.
        state = scheduler.states([Job(paths, spec, None, None, None)])[paths.root]
        if state is NEVER_QUEUED and not paths.ticket.exists():
            shutil.rmtree(paths.root)
            raise
    return Job(paths, spec, read_record(paths.ticket, Ticket), None, None)

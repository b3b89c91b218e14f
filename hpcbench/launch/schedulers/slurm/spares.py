"""Running a wave in a Slurm job that an earlier wave has finished with, where sbatch refuses a new one."""

import contextlib
import getpass
import os
import shutil
from collections.abc import Iterable

from hpcbench.core.files import publish, read_record
from hpcbench.core.paths import JobPaths, RunPaths
from hpcbench.launch.plan.shape import gpus_per_node
from hpcbench.launch.schedulers.slurm.commands import SchedulerError, slurm
from hpcbench.launch.schedulers.slurm.options import Options, cpus_per_task, job_options, site_options
from hpcbench.launch.schedulers.slurm.own_job import requeue
from hpcbench.launch.schedulers.slurm.run_queue import current_job
from hpcbench.launch.schedulers.slurm.sbatch import job_script
from hpcbench.launch.schedulers.slurm.squeue import QueueRow
from hpcbench.store.jobs import HandOver, Job, JobReuse, JobSpec, Purpose, QueueLabel, new_ticket


def why_keep(job: JobPaths, own: QueueRow) -> SchedulerError | None:
    """Return why this node cannot queue a job like its own, which must then be kept. A full queue is no reason."""
    spec = read_record(job.spec, JobSpec)
    refusal = job_script(job, spec, None).refusal(own.cluster) if spec else None
    return None if refusal is None or refusal.is_queue_limit else refusal


def fitting(run: RunPaths, spares: Iterable[QueueRow], spec: JobSpec) -> list[QueueRow]:
    """Return the spare jobs whose nodes would do for this one, those with the fewest GPUs first."""
    asked = {row: read_record(run.job(row.folder.name).spec, JobSpec) for row in spares}
    gpus = {row: gpus_per_node(first.seats) for row, first in asked.items() if first and _covers(first, spec)}
    return sorted(gpus, key=lambda row: (is_own(row), gpus[row]))


def reuse(run: RunPaths, spare: QueueRow, spec: JobSpec) -> Job:
    """Queue the spare job for `spec`. It is a job on hold, or the running job around this process."""
    first, paths = run.job(spare.folder.name), run.job(spec.job)
    last = current_job(first.root)
    asked, before = read_record(first.spec, JobSpec), read_record(last.spec, JobSpec)
    handed_over = read_record(last.handed_over, HandOver)
    if not asked or not before or not handed_over:
        raise SchedulerError(f"job {spare.job_id} has not finished with {last.name}.")
    if is_own(spare):
        requeue(spare, hold=True)
    _resize(spare, job_options(asked, None), before.nodes, spec.nodes)
    _avoid_nodes(spare, spec)
    label = QueueLabel(
        folder=str(spare.folder), user=getpass.getuser(), cluster=spare.cluster, restarts=handed_over.restarts + 1
    )
    spec, ticket = spec.model_copy(update={"label": label}), new_ticket(spare.job_id, spare.cluster)
    paths.logs.mkdir(parents=True, exist_ok=True)
    publish(paths.spec, spec)
    publish(paths.ticket, ticket)
    publish(first.reused_for, JobReuse(job=paths.name))
    try:
        slurm("scontrol", "release", spare.job_id, cluster=spare.cluster)
    except SchedulerError:
        publish(first.reused_for, JobReuse(job=last.name))
        shutil.rmtree(paths.root)
        raise
    return Job(paths, spec, ticket, None, None)


def _avoid_nodes(spare: QueueRow, spec: JobSpec) -> None:
    """If Slurm refuses, the job may meet the same node again, and its setup then pauses."""
    if spec.avoid_nodes:
        change = f"ExcNodeList={job_options(spec, None)['exclude']}"
        with contextlib.suppress(SchedulerError):
            slurm("scontrol", "update", f"JobId={spare.job_id}", change, cluster=spare.cluster)


def is_own(row: QueueRow) -> bool:
    """Whether this is the Slurm job around this process."""
    return row.job_id == os.environ.get("SLURM_JOB_ID")


def _covers(first: JobSpec, spec: JobSpec) -> bool:
    """Whether each node that `first` asked for is what `spec` needs. A pass makes do with any time limit."""
    had, needs = first.setup.operations, spec.setup.operations
    return (
        site_options(had) == site_options(needs)
        and had.exclusive == needs.exclusive
        and gpus_per_node(first.seats) >= gpus_per_node(spec.seats)
        and (cpus_per_task(first) or 0) >= (cpus_per_task(spec) or 0)
        and (spec.purpose is Purpose.PASS or (had.time_limit or 0) >= (needs.time_limit or 0))
    )


def _resize(spare: QueueRow, options: Options, has: int, needs: int) -> None:
    """`options` are those that it was queued with. Where it cannot change, a job with too many nodes still serves."""
    if has == needs:
        return
    try:
        if "gpus" in options:
            raise SchedulerError("--gpus counts the GPUs of all its nodes, so their number cannot change.")
        cpus = needs * int(options.get("cpus-per-task") or 1)  # Slurm keeps the old total, which no node would meet
        changes = (f"NumNodes={needs}-{needs}", f"NumTasks={needs}", f"NumCPUs={cpus}")
        slurm("scontrol", "update", f"JobId={spare.job_id}", *changes, cluster=spare.cluster)
    except SchedulerError:
        if has < needs:
            raise

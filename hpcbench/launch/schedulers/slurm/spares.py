"""Where sbatch refuses a new job, running a wave in a *spare*: a Slurm job that an earlier wave has finished with."""

import contextlib
import getpass
import shutil
from collections.abc import Iterable

from hpcbench.core.files import publish, read_record
from hpcbench.core.paths import JobPaths, RunPaths
from hpcbench.launch.plan.shape import gpus_per_node
from hpcbench.launch.schedulers.slurm.commands import SchedulerError, slurm
from hpcbench.launch.schedulers.slurm.options import SbatchOptions, cpus_per_task, job_options, site_options
from hpcbench.launch.schedulers.slurm.own_job import is_own, requeue
from hpcbench.launch.schedulers.slurm.run_queue import current_job
from hpcbench.launch.schedulers.slurm.sbatch import job_script
from hpcbench.launch.schedulers.slurm.squeue import QueueRow
from hpcbench.store.jobs import HandOver, Job, JobReuse, JobSpec, Purpose, QueueLabel, new_ticket


def why_keep(job: JobPaths, own: QueueRow) -> SchedulerError | None:
    """Return why this node cannot queue a job like its own, which must then be kept. A full queue is no reason."""
    spec = read_record(job.spec, JobSpec)
    if spec is None:
        return None
    refusal = job_script(job, spec, None).refusal(own.cluster)
    if refusal and refusal.is_queue_limit:
        return None
    return refusal


def fitting(run: RunPaths, spares: Iterable[QueueRow], spec: JobSpec) -> list[QueueRow]:
    """Return the spare jobs whose nodes would do for `spec`: those with the fewest GPUs first, and this job last."""
    gpus = {}
    for spare in spares:
        queued_for = read_record(run.job(spare.folder.name).spec, JobSpec)
        if queued_for and _covers(queued_for, spec):
            gpus[spare] = gpus_per_node(queued_for.seats)
    return sorted(gpus, key=lambda spare: (is_own(spare), gpus[spare]))


def reuse(run: RunPaths, spare: QueueRow, spec: JobSpec) -> Job:
    """Queue the spare job for `spec`. It is a job on hold, or the running job around this process."""
    first = run.job(spare.folder.name)  # the job that it was queued for
    last = current_job(first.root)  # the job that it has just served
    first_spec = read_record(first.spec, JobSpec)
    last_spec = read_record(last.spec, JobSpec)
    handed_over = read_record(last.handed_over, HandOver)
    if not first_spec or not last_spec or not handed_over:
        raise SchedulerError(f"job {spare.job_id} has not finished with {last.name}.")
    if is_own(spare):
        requeue(spare, hold=True)
    _resize(spare, job_options(first_spec, None), last_spec.nodes, spec.nodes)
    _avoid_nodes(spare, spec)
    label = QueueLabel(
        folder=str(spare.folder), user=getpass.getuser(), cluster=spare.cluster, restarts=handed_over.restarts + 1
    )
    spec = spec.model_copy(update={"label": label})
    ticket = new_ticket(spare.job_id, spare.cluster)
    paths = run.job(spec.job)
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
    """Keep the job off bad nodes. If Slurm refuses, it may meet the same node again, and its setup then pauses."""
    if spec.avoid_nodes:
        change = f"ExcNodeList={job_options(spec, None)['exclude']}"
        with contextlib.suppress(SchedulerError):
            slurm("scontrol", "update", f"JobId={spare.job_id}", change, cluster=spare.cluster)


def _covers(queued_for: JobSpec, spec: JobSpec) -> bool:
    """Whether each node that `queued_for` asked for is what `spec` needs. A pass makes do with any time limit."""
    has = queued_for.setup.operations
    needs = spec.setup.operations
    return (
        site_options(has) == site_options(needs)
        and has.exclusive == needs.exclusive
        and gpus_per_node(queued_for.seats) >= gpus_per_node(spec.seats)
        and (cpus_per_task(queued_for) or 0) >= (cpus_per_task(spec) or 0)
        and (spec.purpose is Purpose.PASS or (has.time_limit or 0) >= (needs.time_limit or 0))
    )


def _resize(spare: QueueRow, options: SbatchOptions, has: int, needs: int) -> None:
    """Change the job's count of nodes. Where that fails, a job with too many still serves.

    `options` are those that it was queued with.
    """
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

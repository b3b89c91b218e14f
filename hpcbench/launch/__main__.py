"""How every job starts: `python -m hpcbench.launch ACTION FOLDER`. Each action imports only what it needs."""

import os
import sys
from pathlib import Path
from typing import assert_never

from hpcbench.core.errors import UserError
from hpcbench.core.paths import JobPaths, RunPaths
from hpcbench.launch.schedulers import scheduler_for
from hpcbench.launch.schedulers.interface import JobAction
from hpcbench.launch.schedulers.slurm.run_queue import current_job
from hpcbench.runtime.supervisor.scratch import bypass_full_scratch
from hpcbench.store.jobs import read_job


def main(action: JobAction, folder: Path) -> None:
    """`folder` is a job's for SUPERVISE and HAND_OVER, and a run's for the others."""
    match action:
        case JobAction.SUPERVISE:
            _supervise(folder)
        case JobAction.HAND_OVER:
            from hpcbench.launch.control.steward.handover import hand_over

            bypass_full_scratch(folder)
            hand_over(folder)
        case JobAction.TEND:
            from hpcbench.launch.control.steward.turn import tend

            bypass_full_scratch(folder)
            tend(RunPaths(folder))
        case JobAction.PROBE:
            from hpcbench.launch.control.steward.probe import probe

            probe(RunPaths(folder))
        case _:
            assert_never(action)


def _supervise(folder: Path) -> None:
    """Run this node's part of the job. A Slurm job that was requeued for a later wave runs that wave."""
    from hpcbench.runtime.supervisor.supervisor import supervise

    paths = current_job(folder)
    job = read_job(paths)
    if job is None or paths.handed_over.exists():
        return
    operations = job.spec.setup.operations
    if operations.executor == "slurm":
        index = int(os.environ["SLURM_PROCID"])
        if index >= job.spec.nodes:  # the Slurm job could not be made smaller for this wave
            return
        if paths.root != folder:
            _log_to(paths, index)
    supervise(paths, scheduler_for(operations).allocation)


def _log_to(job: JobPaths, index: int) -> None:
    """Send this process's output to the job's logs. srun writes to those of the job that it was first queued for."""
    with job.node_log(os.environ["SLURM_JOB_ID"], index).open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())


if __name__ == "__main__":
    try:
        main(JobAction(sys.argv[1]), Path(sys.argv[2]))
    except UserError as error:
        sys.exit(str(error))

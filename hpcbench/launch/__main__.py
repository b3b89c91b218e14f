"""How every Slurm job starts: `python -m hpcbench.launch ACTION FOLDER`. Each action imports only what it needs."""

import os
import sys
from pathlib import Path

from hpcbench.core.errors import UserError


def _supervise(folder: str) -> None:
    from hpcbench.launch.job_start import supervise
    from hpcbench.launch.schedulers.slurm.run_queue import current_job
    from hpcbench.store.jobs import read_job

    paths, index = current_job(Path(folder)), int(os.environ["SLURM_PROCID"])
    job = read_job(paths)
    if job is None or index >= job.spec.nodes or paths.handed_over.exists():
        return
    if paths.root != Path(folder):  # srun writes to the logs of the job that it was first queued for
        with paths.node_log(os.environ["SLURM_JOB_ID"], index).open("ab") as log:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())
    supervise(str(paths.root))


def _hand_over(folder: str) -> None:
    from hpcbench.launch.control.steward.handover import hand_over
    from hpcbench.runtime.supervisor.scratch import bypass_full_scratch

    bypass_full_scratch(Path(folder))
    hand_over(folder)


def _tend(folder: str) -> None:
    from hpcbench.launch.control.steward.turn import tend
    from hpcbench.runtime.supervisor.scratch import bypass_full_scratch

    bypass_full_scratch(Path(folder))
    tend(folder)


def _probe(folder: str) -> None:
    from hpcbench.launch.control.steward.probe import probe

    probe(folder)


ACTIONS = {"supervise": _supervise, "hand-over": _hand_over, "tend": _tend, "probe": _probe}

if __name__ == "__main__":
    try:
        ACTIONS[sys.argv[1]](sys.argv[2])
    except UserError as error:
        sys.exit(str(error))

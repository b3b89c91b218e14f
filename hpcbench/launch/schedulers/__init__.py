"""Queueing, finding and cancelling jobs.

`interface.py` says what a scheduler must do. `local.py` does it on this machine, and `slurm/` on a cluster.
"""

from hpcbench.core.settings import Operations
from hpcbench.launch.schedulers.interface import Scheduler
from hpcbench.launch.schedulers.local import LocalScheduler
from hpcbench.launch.schedulers.slurm.scheduler import SlurmScheduler


def scheduler_for(operations: Operations) -> Scheduler:
    """Return the scheduler that the setting `executor` names."""
    if operations.executor == "local":
        return LocalScheduler()
    return SlurmScheduler(operations)

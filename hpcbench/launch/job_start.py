"""Starting a node's supervisor, with the allocation that the job's scheduler reports."""

from pathlib import Path

from hpcbench.core.paths import JobPaths
from hpcbench.launch.schedulers import scheduler_for
from hpcbench.runtime.supervisor import supervisor


def supervise(folder: str) -> None:
    supervisor.supervise(JobPaths(Path(folder)), lambda spec: scheduler_for(spec.setup.operations).allocation(spec))

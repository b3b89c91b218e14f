"""Job scripts, and handing them to sbatch through submitit."""

import contextlib
import io
import math
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from hpcbench.core.errors import UserError
from hpcbench.core.paths import JobPaths, RunPaths
from hpcbench.core.settings import Operations
from hpcbench.launch.node.environment import GPU_VARIABLES
from hpcbench.launch.node.frozen import frozen_python
from hpcbench.launch.planning.shape import gpus_per_node
from hpcbench.store.jobs import JobSpec

STEWARD_MINUTES = 15
STEWARD_RETRY = "now+10minutes"
DEFAULT_LANE = 8  # CPUs asked for on a shared node, unless `threads` says otherwise
SPARE_CPUS = 4  # for builds, agents and the server


class JobScript(submitit.SlurmExecutor):
    """One for each job, since a dependency sticks to an executor and its throttle delays a second submission."""

    def __init__(
        self, run: RunPaths, folder: Path, logs: Path, options: dict[str, Any], srun: list[str] | None
    ) -> None:
        super().__init__(logs)
        self._options = {name: value for name, value in options.items() if value is not None}
        self.parameters = {
            "wckey": None,
            "stderr_to_stdout": True,
            "setup": ["set -e", *(f"export {name}={shlex.quote(value)}" for name, value in frozen_python(run).items())],
            "use_srun": srun is not None,
            "srun_args": srun,
            "additional_parameters": {"chdir": folder, "export": "ALL", "requeue": True, **self._options},
        }

    @classmethod
    def affinity(cls) -> int:
        return 2  # `plan` writes scripts where Slurm is not installed

    @property
    def text(self) -> str:
        return self._make_submission_file_text(self._submitit_command_str, "")

    def queue(self, function: Callable[[str], None], argument: Path) -> str:
        try:
            with contextlib.redirect_stderr(io.StringIO()):  # submitit prints what it also raises
                return self.submit(function, str(argument)).job_id
        except (FailedJobError, FailedSubmissionError) as error:
            raise UserError(f"sbatch refused {self._options['job_name']}:\n{error}") from None

    def _make_submission_file_text(self, command: str, uid: str) -> str:
        # No warning signal: it can come a minute early, and kills whichever role has no handler for it.
        # Every result is on disk as it happens, so the time limit's own SIGTERM is warning enough.
        return re.sub(r"#SBATCH --signal=USR2@\d+\n", "", super()._make_submission_file_text(command, uid))

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        """Drops what a surrounding job left in the environment, and SBATCH_ variables that would beat the script."""
        ours = {f"SBATCH_{name.upper()}" for name in (*self._options, "timelimit", "output", "error", "export")}
        stale = [
            name
            for name in os.environ
            if name in (*GPU_VARIABLES, *ours)
            or (name.startswith(("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_")) and not name.startswith("SLURM_CONF"))
        ]
        return ["env", *(word for name in stale for word in ("-u", name)), "sbatch", str(submission_file_path)]


def job_script(job: JobPaths, spec: JobSpec, dependency: str | None) -> JobScript:
    """One task a node. Its rank picks its roles, which heterogeneous jobs proved too unreliable for."""
    operations = spec.setup.operations
    cpus = operations.cpus_per_node
    if not operations.exclusive:
        wanted = (spec.setup.conditions.threads or DEFAULT_LANE) + SPARE_CPUS
        cpus = min(cpus or wanted, wanted)
    options = {
        "job_name": spec.job,
        "nodes": spec.nodes,
        "ntasks_per_node": 1,
        "cpus_per_task": cpus,
        "gpus_per_node": gpus_per_node(spec.seats) or None,
        "time": math.ceil((operations.time_limit or 0) / 60),
        **({"exclusive": True, "mem": "0"} if operations.exclusive else {}),
        **({"dependency": dependency, "kill_on_invalid_dep": "yes"} if dependency else {}),
        **_placement(operations),
        **_billing(operations),
    }
    srun = ["--kill-on-bad-exit=1", "--wait=0", "--cpu-bind=none", *([f"--cpus-per-task={cpus}"] if cpus else [])]
    return JobScript(job.run, job.root, job.logs, options, srun)


def steward_script(run: RunPaths, operations: Operations) -> JobScript:
    """Unless it is told which jobs to wait for, it starts after a while anyway."""
    elsewhere = operations.steward_partition
    options = {
        "job_name": f"{run.name}.steward",
        "cpus_per_task": 1,
        "time": min(STEWARD_MINUTES, math.ceil((operations.time_limit or 0) / 60)),
        "begin": STEWARD_RETRY,
        **({"partition": elsewhere} if elsewhere else _placement(operations)),
        **_billing(operations),
    }
    return JobScript(run, run.steward, run.steward, options, None)


def _billing(operations: Operations) -> dict[str, Any]:
    return {"account": operations.account, "nice": operations.nice}


def _placement(operations: Operations) -> dict[str, Any]:
    named = {key: getattr(operations, key) for key in ("partition", "qos", "reservation", "constraint")}
    free = (option.removeprefix("--").partition("=") for option in operations.sbatch_options)
    return (
        named
        | {"exclude": operations.exclude_nodes}
        | {name.replace("-", "_"): value or True for name, _, value in free}
    )

"""Running Slurm's commands, on this cluster or another, and telling their failures apart."""

import functools
import os
import re
import subprocess
from collections.abc import Mapping

from hpcbench.core.errors import UserError
from hpcbench.core.settings import Operations

ANSWER_S = 120
CLUSTER_VARIABLES = ("SBATCH_CLUSTERS", "SLURM_CLUSTERS")
# These filter what a command lists or cancels, and a job that is not listed would be taken for ended.
FILTER_VARIABLES = ("SQUEUE_", "SCANCEL_", "SLURM_CLUSTERS")
NO_ANSWER = re.compile(
    r"Unable to contact|Socket timed out|Zero Bytes|Connection (refused|reset|timed out)|standby mode|temporarily un"
)
QUEUE_LIMIT = re.compile(r"(Max|Grp)Submit")  # as in QOSMaxSubmitJobPerUserLimit and AssocGrpSubmitJobsLimit


class SchedulerError(UserError):
    """A Slurm command failed."""

    @property
    def is_queue_limit(self) -> bool:
        """Whether the user has as many jobs queued as the site allows."""
        return bool(QUEUE_LIMIT.search(str(self)))


class NoAnswerError(SchedulerError):
    """The controller did not answer, so the command may or may not have taken effect."""


def slurm(program: str, *arguments: str, cluster: str | None = None, env: Mapping[str, str] | None = None) -> str:
    """Run one of Slurm's programs, and return what it printed. A failure is a SchedulerError.

    The program is told `cluster` only if that is another than this one, since the option needs slurmdbd.
    """
    is_elsewhere = cluster and cluster != local_cluster()
    if is_elsewhere:
        arguments = (f"--clusters={cluster}", *arguments)
    variables = {name: value for name, value in (env or os.environ).items() if not name.startswith(FILTER_VARIABLES)}
    try:
        done = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=ANSWER_S,
            env=variables,
            check=False,
        )
    except FileNotFoundError:
        if job_id := os.environ.get("SLURM_JOB_ID"):
            raise SchedulerError(f"{program} is not on PATH in job {job_id}.") from None
        raise SchedulerError(f"{program} is not on PATH. Run this on the cluster, or choose --system local.") from None
    except OSError as error:
        raise SchedulerError(f"{program} cannot be run here: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise NoAnswerError(f"{program} did not answer in {ANSWER_S} s. Try again later.") from None
    if done.returncode == 0:
        return done.stdout
    reason = done.stderr.strip() or done.stdout.strip() or f"exit status {done.returncode}"
    where = f" for cluster {cluster}" if is_elsewhere else ""
    was_killed = done.returncode < 0
    error_type = NoAnswerError if was_killed or NO_ANSWER.search(reason) else SchedulerError
    raise error_type(f"{program} failed{where}: {reason}")


def local_cluster() -> str | None:
    """Return the name of the cluster that commands reach unless they name one."""
    return _cluster_name(os.environ.get("PATH"), os.environ.get("SLURM_CONF"))


@functools.cache
def _cluster_name(_path: str | None, _slurm_conf: str | None) -> str | None:
    """Ask scontrol. The arguments only key the cache, since they decide which cluster answers."""
    try:
        config = slurm("scontrol", "show", "config")
    except NoAnswerError:
        raise
    except SchedulerError:
        config = ""
    match = re.search(r"^ClusterName\s*=\s*(\S+)", config, re.MULTILINE)
    return match[1] if match else os.environ.get("SLURM_CLUSTER_NAME")


def chosen_cluster(operations: Operations) -> str | None:
    """Return the cluster that new jobs go to: the system's, else the one that the shell chooses, else this one."""
    if operations.cluster:
        return operations.cluster
    for name in CLUSTER_VARIABLES:
        value = os.environ.get(name)
        if not value:
            continue
        if "," in value or value == "all":
            raise UserError(
                f"{name} is {value}, and a run's jobs wait for each other on one cluster. Name one cluster there,"
                " or set the system's `cluster`."
            )
        return value
    return local_cluster()

"""Jobs on Slurm. Their state comes from one squeue call, and from sacct where the cluster has it."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.paths import JobPaths
from hpcbench.core.units import parse_duration
from hpcbench.launch.executors import Allocation, State
from hpcbench.launch.node.board import has_heartbeat
from hpcbench.store.jobs import JobSpec, Purpose, Ticket

# Any other state, known or not, may still run. REQUEUED and SUSPENDED are among those.
ENDED = frozenset(
    ("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT")
)
ANSWER_S = 120


def slurm(*command: str) -> str:
    # SQUEUE_ variables filter what squeue lists, and a job that is not listed would be taken for ended.
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SQUEUE_", "SCANCEL_", "SLURM_CLUSTERS"))
    }
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=ANSWER_S, env=variables, check=False)
    except FileNotFoundError:
        raise UserError(f"{command[0]} is not on PATH. Run this on the cluster, or choose --system local.") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"{command[0]} did not answer in {ANSWER_S} s. Try again later.") from None
    if done.returncode:
        raise UserError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


class Slurm:
    def submit(self, job: JobPaths, spec: JobSpec, dependency: str | None) -> str:
        from hpcbench.launch.executors.sbatch import job_script
        from hpcbench.launch.node.supervisor import supervise

        return job_script(job, spec, dependency).queue(supervise, job.root)

    def states(self, tickets: Mapping[Path, Ticket]) -> dict[Path, State]:
        """Ids are recycled, so a row counts only if its working folder is the job's."""
        if not tickets:
            return {}
        users = ",".join({ticket.user for ticket in tickets.values()})
        listed = _rows(
            slurm("squeue", "--noheader", "--all", "--states=all", f"--user={users}", "--format=%i|%T|%r|%Z")
        )
        states = {folder: listed.get((ticket.job_id, str(folder))) for folder, ticket in tickets.items()}
        if forgotten := {folder: tickets[folder] for folder, state in states.items() if state is None}:
            words = _accounted(forgotten, users)
            for folder, ticket in forgotten.items():
                found = words.get((ticket.job_id, str(folder)))
                # The controller has forgotten it, unless it only hides it from this user or belongs to another cluster.
                unlisted = State(has_heartbeat(JobPaths(folder)), "UNKNOWN")
                states[folder] = found if found and not found.active else unlisted
        return {folder: state for folder, state in states.items() if state}

    def cancel(self, tickets: Mapping[Path, Ticket]) -> None:
        if ids := [tickets[folder].job_id for folder, state in self.states(tickets).items() if state.active]:
            slurm("scancel", *ids)

    def wake_after(self, job_id: str, others: Iterable[str]) -> None:
        """Lets a pending job start as soon as any of the others has ended, however it ended."""
        dependency = "?".join(f"afterany:{other}" for other in others)
        slurm("scontrol", "update", f"JobId={job_id}", f"Dependency={dependency}", "StartTime=now")

    def allocation(self, spec: JobSpec) -> Allocation:
        job_id, node = os.environ["SLURM_JOB_ID"], os.environ["SLURMD_NODENAME"]  # nodes may share a host name
        host = _node_address(node) if spec.nodes > 1 or spec.purpose is Purpose.SERVE else "127.0.0.1"
        return Allocation(
            job_id=job_id,
            index=int(os.environ["SLURM_PROCID"]),
            start=int(os.environ.get("SLURM_RESTART_COUNT", 0)),
            node=node,
            bind=host if host.startswith("127.") else "0.0.0.0",
            host=host,
            deadline=time.time() + (_seconds_left(job_id) or spec.setup.operations.time_limit or 0),
            exclusive=spec.setup.operations.exclusive,
        )


def _rows(text: str) -> dict[tuple[str, str], State]:
    rows = (line.split("|", 3) for line in text.splitlines() if line.count("|") >= 3)
    words = ((job_id, state.split()[0], reason, folder) for job_id, state, reason, folder in rows)  # "CANCELLED by 0"
    return {(job_id, folder): State(word not in ENDED, word, reason) for job_id, word, reason, folder in words}


def _accounted(tickets: Mapping[Path, Ticket], users: str) -> dict[tuple[str, str], State]:
    since = datetime.fromtimestamp(min(ticket.ts_ms for ticket in tickets.values()) / 1000) - timedelta(days=1)
    ids = ",".join(ticket.job_id for ticket in tickets.values())
    options = ("--noheader", "--parsable2", "--allocations", "--format=JobID,State,Reason,WorkDir")
    try:
        return _rows(slurm("sacct", *options, f"--jobs={ids}", f"--user={users}", f"--starttime={since:%Y-%m-%d}"))
    except UserError:  # no accounting here: the job's own records tell how it ended
        return {}


def _node_address(node: str) -> str:
    with contextlib.suppress(UserError):
        if match := re.search(r"NodeAddr=(\S+)", slurm("scontrol", "show", "node", node)):
            return match[1]
    return node


def _seconds_left(job_id: str) -> int | None:
    """From Slurm, which may have granted less than was asked."""
    with contextlib.suppress(UserError, ValueError):  # it may say UNLIMITED
        left = slurm("squeue", "--noheader", f"--jobs={job_id}", "--format=%L").strip()
        return int(parse_duration(f"0:{left:0>5}" if left.count(":") == 1 else left))
    return None

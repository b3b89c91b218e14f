"""Slurm's commands, answered in this process from a list of jobs. No job runs. tests/cluster has the real Slurm."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

NO_CONTROLLER = "error: Unable to contact slurm controller (connect failure)"


class CommandError(Exception):
    pass


@dataclass
class QueuedJob:
    id: str
    cluster: str
    options: dict[str, str]
    script: str
    env: dict[str, str]
    state: str = "PENDING"
    reason: str = "Priority"
    restarts: int = 0

    @property
    def is_steward(self):
        return self.options["job-name"].endswith(".steward")


class SlurmStandIn:
    """`rule(job)` is the site's check of a new job, and `says(job)` what its sbatch prints for one that it queued."""

    def __init__(self):
        self.jobs = []
        self.rule = lambda job: None
        self.says = lambda job: (
            f"Submitted batch job {job.id}" + (" on cluster second" if job.cluster != "main" else "")
        )
        self.away_for = 0  # commands that get no answer
        self.updates = {}

    def queued(self, *, stewards=False):
        return [job for job in self.jobs if job.state == "PENDING" and job.is_steward == stewards]

    def run(self, command, *, env, **_):
        program, *arguments = command
        named = [each.removeprefix("--clusters=") for each in arguments if each.startswith("--clusters=")]
        default = (program == "sbatch" and env.get("SBATCH_CLUSTERS")) or env.get("SLURM_CLUSTERS") or "main"
        try:
            if self.away_for:
                self.away_for -= 1
                raise CommandError(NO_CONTROLLER)
            printed = getattr(self, program)(named[0] if named else default, arguments[len(named) :], env)
        except CommandError as error:
            return subprocess.CompletedProcess(command, 1, "", f"{program}: {error}\n")
        return subprocess.CompletedProcess(command, 0, printed or "", "")

    def sbatch(self, cluster, arguments, env):
        script = Path(arguments[-1]).read_text()
        lines = re.findall(r"^#SBATCH --([\w-]+)=?(.*)$", script, re.MULTILINE)
        options = {name: "".join(shlex.split(value)) for name, value in lines}
        job = QueuedJob(str(100 + len(self.jobs)), cluster, options, script, env)
        if refusal := self.rule(job):
            raise CommandError(refusal)
        if "--test-only" in arguments:
            return None
        self.jobs.append(job)
        return self.says(job) + "\n"

    def squeue(self, cluster, arguments, env):
        if cluster == "all":
            return "".join(self.squeue(each, arguments, env) for each in ("main", "second"))
        rows = [f"{j.id}|{j.state}|{j.reason}|{j.options['chdir']}" for j in self.jobs if j.cluster == cluster]
        return "\n".join([f"CLUSTER: {cluster}", *rows]) + "\n"

    def sacct(self, cluster, arguments, env):
        raise CommandError("Slurm accounting storage is disabled")

    def scancel(self, cluster, arguments, env):
        for job in self.jobs:
            if job.cluster == cluster and job.id in arguments:
                job.state = "CANCELLED"

    def scontrol(self, cluster, arguments, env):
        action, target, *changes = arguments
        if (action, target) == ("show", "job"):
            return "".join(f"JobId={job.id} Restarts={job.restarts}\n" for job in self.jobs if job.id in changes)
        if action == "show":
            return f"ClusterName = {cluster}\n"
        (job,) = (job for job in self.jobs if (job.cluster, job.id) == (cluster, target.removeprefix("JobId=")))
        if action == "update":
            self.updates.setdefault(job.id, {}).update(change.split("=", 1) for change in changes)
        else:
            job.state, job.reason = "PENDING", "JobHeldUser" if action == "requeuehold" else "BeginTime"
            if action != "release":
                job.restarts += 1
        return None

    def start(self, job, monkeypatch):
        """Makes this process that job."""
        job.state, job.reason = "RUNNING", "None"
        for name in [name for name in os.environ if name.startswith("SBATCH_") and name not in job.env]:
            monkeypatch.delenv(name)
        for name, value in re.findall(r"^export (SBATCH_\w+)=(.*)$", job.script, re.MULTILINE):
            monkeypatch.setenv(name, *shlex.split(value))
        monkeypatch.setenv("SLURM_JOB_ID", job.id)
        monkeypatch.setenv("SLURM_RESTART_COUNT", str(job.restarts))

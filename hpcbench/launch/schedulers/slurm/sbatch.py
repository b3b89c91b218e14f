"""Job scripts, and handing them to sbatch."""

import getpass
import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hpcbench.core.files import publish
from hpcbench.core.paths import JobPaths, RunPaths
from hpcbench.launch.schedulers.slurm.commands import SchedulerError, slurm
from hpcbench.launch.schedulers.slurm.options import Options, job_options, withheld_variables
from hpcbench.launch.schedulers.slurm.squeue import find_cluster, queue_rows
from hpcbench.runtime.environment.gpus import GPU_VARIABLES
from hpcbench.runtime.frozen import frozen_python
from hpcbench.store.jobs import JobSpec, Purpose, Ticket, new_ticket

SUBMITTED = re.compile(r"Submitted batch job (\d+)(?: on cluster (\S+))?")
PARSABLE = re.compile(r"^\s*(\d+)(?:;(\S+))?\s*$", re.MULTILINE)
ABOUT_MEMORY = re.compile(r"--mem\b|\bmemory\b", re.IGNORECASE)
# Any release can be started through these two functions. 1.0.0 has no other way in.
MODULES = {"supervise": "hpcbench.launch.job_start", "tend": "hpcbench.launch.control.steward.turn"}


@dataclass(frozen=True)
class JobScript:
    run: RunPaths
    folder: Path  # its working folder, by which it is found again
    logs: Path
    options: Options
    commands: Sequence[str]

    @property
    def text(self) -> str:
        files = {"chdir": str(self.folder), "output": f"{self.logs}/%j_0_log.out", "open-mode": "append"}
        options = self.options | files | {"export": "ALL"}
        # The job queues others in its turn, for which the shell's choices must still hold.
        variables = withheld_variables(self.options) | frozen_python(self.run)
        lines = [
            "#!/bin/bash",
            *(_directive(name, options[name]) for name in sorted(options)),
            "",
            *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
            *self.commands,
        ]
        return "\n".join(lines) + "\n"

    def queue(self, cluster: str | None) -> Ticket:
        """Return the new job's ticket. A refusal is a SchedulerError with the site's reason."""
        printed = self._sbatch(cluster)
        if said := SUBMITTED.findall(printed):
            job_id, named = said[-1]
            return new_ticket(job_id, named or cluster)
        # A site's wrapper printed something else, where any number may be part of a banner. The queue has the truth.
        bare = PARSABLE.findall(printed)
        named = re.findall(r"(?:^\d+;|on cluster )([\w-]+)", printed, re.MULTILINE)
        cluster = named[-1] if named else cluster
        rows = [row for row in queue_rows([(cluster, getpass.getuser())]) if row.active and row.is_in(self.folder)]
        mentioned = [row for row in rows if row.job_id in re.findall(r"\d+", printed)]
        if found := mentioned or [row for row in rows if row.job_id != os.environ.get("SLURM_JOB_ID")]:
            return new_ticket(max((row.job_id for row in found), key=int), cluster)
        if len(bare) == 1:
            return new_ticket(bare[0][0], find_cluster(self.folder, getpass.getuser()) or cluster)
        raise SchedulerError(f"sbatch queued no job for {self.options['job-name']}. It printed:\n{printed.strip()}")

    def refusal(self, cluster: str | None) -> SchedulerError | None:
        """Return why sbatch would refuse the job from here, if it would. Nothing is queued."""
        try:
            self._sbatch(cluster, "--test-only")
        except SchedulerError as error:
            return error
        return None

    def _sbatch(self, cluster: str | None, *arguments: str) -> str:
        file = self.logs / "job.sh"
        publish(file, self.text)
        dropped = {*GPU_VARIABLES, *withheld_variables(self.options)}
        env = {name: value for name, value in os.environ.items() if name not in dropped and not _is_of_a_job(name)}
        try:
            return slurm("sbatch", *arguments, str(file), cluster=cluster, env=env)
        except SchedulerError as error:
            if self.options.get("mem") == "0" and ABOUT_MEMORY.search(str(error)):
                # Some sites give a whole node all its memory, and refuse a job that asks for any.
                options = {name: value for name, value in self.options.items() if name != "mem"}
                return replace(self, options=options)._sbatch(cluster, *arguments)
            reason = str(error).removeprefix("sbatch failed: ")
            raise type(error)(f"sbatch refused {self.options['job-name']}:\n{reason}") from None


def job_script(job: JobPaths, spec: JobSpec, dependency: str | None) -> JobScript:
    options = job_options(spec, dependency)
    srun = ["srun", "--unbuffered", f"--output={job.logs}/%j_%t_log.out", "--open-mode=append"]
    srun += ["--kill-on-bad-exit=1", "--wait=0", "--cpu-bind=none"]
    commands = []
    if spec.setup.operations.exclusive:
        # A step that names no CPUs gets all of its nodes'. A count is of hardware threads, and could be half of them.
        commands.append("unset SLURM_CPUS_PER_TASK SRUN_CPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_CPUS_PER_GPU")
    elif cpus := options.get("cpus-per-task"):
        srun.append(f"--cpus-per-task={cpus}")
    # A job that was resized for a later wave may still have its first count in SLURM_NTASKS.
    tasks = '--ntasks="$SLURM_JOB_NUM_NODES"'
    supervise = f"{shlex.join(srun)} {tasks} {entry_command(job.run, 'supervise', job.root)}"
    if spec.purpose in (Purpose.EPISODES, Purpose.PASS) and has_entry_point(job.run):
        commands += [
            "trap : TERM  # at the time limit too, the job sees to it that the run goes on",
            supervise,
            "status=$?",
            entry_command(job.run, "hand-over", job.root),
            "exit $status",
        ]
    else:
        commands.append(supervise)
    return JobScript(job.run, job.root, job.logs, options, commands)


def steward_script(run: RunPaths, options: Options, action: str = "tend") -> JobScript:
    return JobScript(run, run.steward, run.steward, options, [f"exec {entry_command(run, action, run.root)}"])


def has_entry_point(run: RunPaths) -> bool:
    """Whether the run's copy of hpcbench has `python -m hpcbench.launch`. One that is yet to be frozen will."""
    return run.entry_point.exists() or not run.code.exists()


def entry_command(run: RunPaths, action: str, folder: Path) -> str:
    if has_entry_point(run):
        start = ["-m", "hpcbench.launch", action]
    else:
        start = ["-c", f"import sys; from {MODULES[action]} import {action}; {action}(sys.argv[1])"]
    return shlex.join([sys.executable, "-u", *start, str(folder)])


def _directive(name: str, value: str | None) -> str:
    return f"#SBATCH --{name}" if value is None else f"#SBATCH --{name}={shlex.quote(value)}"


def _is_of_a_job(variable: str) -> bool:
    """Whether a surrounding job left this variable, which would then shape the new job's steps."""
    kept = variable.startswith(("SLURM_CONF", "SLURM_JWT"))
    return variable.startswith(("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_")) and not kept

"""Finding and reading a run's log files."""

from collections import deque
from pathlib import Path

from hpcbench.core.errors import unknown
from hpcbench.core.paths import RunPaths
from hpcbench.core.terms import Role
from hpcbench.core.text import printable
from hpcbench.store.jobs import Job, read_jobs
from hpcbench.store.plan import read_plan

STEWARD = "steward"  # as a job, it stands for all of a run's stewards
NODE = "node"  # as a role, it stands for the supervisors


def log_files(run: RunPaths, job: str | None, setup: str | None, role: str | None) -> list[Path]:
    """Return the log files that match every filter that is given. A name that the run does not know is a UserError."""
    read_plan(run)  # refuses a newer format
    jobs = read_jobs(run)
    if role and role not in (*Role, NODE):
        raise unknown("role", role, (*Role, NODE), "--role")
    launched = {each.spec.setup.setup for each in jobs}
    if setup and setup not in launched:
        raise unknown("launched setup", setup, launched, "--setup")
    chosen = [each for each in jobs if each.is_called(job)]
    if job not in (None, STEWARD) and not chosen:
        raise unknown("job", str(job), [*(each.spec.job for each in jobs), STEWARD], "--job")
    if setup is not None:
        chosen = [each for each in chosen if each.spec.setup.setup == setup and not each.spec.pass_]
    files = [file for each in chosen for file in _logs_of(each, role)]
    if job == STEWARD or not (job or setup or role):
        files += run.steward_logs()
    return [file for file in files if file.exists()]


def _logs_of(job: Job, role: str | None) -> list[Path]:
    files = job.paths.node_logs() if role in (None, NODE) else []
    for placement in job.spec.seats:
        if role in (None, placement.role):
            files.append(job.paths.log(placement.role, placement.rank))
    return files


def tail(file: Path, lines: int) -> str:
    """Return the file's last lines, or for 0 all, without the routine ones that submitit wrote in earlier releases."""
    with file.open(errors="replace") as opened:
        kept = deque((line for line in opened if not line.startswith("submitit INFO")), maxlen=lines or None)
    return printable("".join(kept)).rstrip()

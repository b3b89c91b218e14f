"""Finding and reading a run's log files."""

from collections import deque
from pathlib import Path

from hpcbench.core.errors import unknown
from hpcbench.core.paths import RunPaths
from hpcbench.core.terms import Role
from hpcbench.core.text import printable
from hpcbench.store.jobs import read_jobs
from hpcbench.store.plan import read_plan

STEWARD = "steward"
NODE = "node"


def log_files(run: RunPaths, job: str | None, setup: str | None, role: str | None) -> list[Path]:
    read_plan(run)  # refuses a newer format
    jobs = read_jobs(run)
    if role and role not in (*Role, NODE):
        raise unknown("role", role, (*Role, NODE), "--role")
    if setup and setup not in (launched := {each.spec.setup.setup for each in jobs}):
        raise unknown("launched setup", setup, launched, "--setup")
    chosen = [each for each in jobs if each.is_called(job)]
    if job not in (None, STEWARD) and not chosen:
        raise unknown("job", str(job), [*(each.spec.job for each in jobs), STEWARD], "--job")
    files = []
    for each in chosen:
        if setup is None or (setup == each.spec.setup.setup and not each.spec.pass_):
            files += each.paths.node_logs() if role in (None, NODE) else []
            files += (each.paths.log(seat.role, seat.rank) for seat in each.spec.seats if role in (None, seat.role))
    if job == STEWARD or not (job or setup or role):
        files += run.steward_logs()
    return [file for file in files if file.exists()]


def tail(file: Path, lines: int) -> str:
    """Without submitit's routine lines."""
    with file.open(errors="replace") as opened:
        kept = deque((line for line in opened if not line.startswith("submitit INFO")), maxlen=lines or None)
    return printable("".join(kept)).rstrip()

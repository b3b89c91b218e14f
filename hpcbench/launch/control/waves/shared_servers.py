"""Finding a `serve` job that a wave can use instead of loading the model again."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from hpcbench.core.files import DamagedRecordError, publish
from hpcbench.core.format import NewerFormatError
from hpcbench.core.paths import JobPaths, RunPaths
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Cause, Role
from hpcbench.launch.control.waves.endings import states_of
from hpcbench.launch.schedulers import Scheduler, SchedulerState
from hpcbench.runtime.allocation import time_margin
from hpcbench.runtime.state import is_serving, latest_state
from hpcbench.store.jobs import Job, JobSpec, read_jobs


class SharedServers:
    def __init__(self, folder: Path, executor: Scheduler) -> None:
        self._folder, self._executor = folder, executor

    @cached_property
    def active(self) -> list[tuple[Job, SchedulerState]]:
        jobs: list[Job] = []
        for root in sorted(self._folder.glob("*")):
            with suppress(NewerFormatError, DamagedRecordError):  # a server that cannot be read must not stop a run
                jobs += read_jobs(RunPaths(root))
        jobs = [job for job in jobs if is_serving(job.paths)]
        jobs = [job for job in jobs if self._executor.is_beside(job)]
        states = states_of(jobs, self._executor)
        return [(job, states[job.paths.root]) for job in jobs if states[job.paths.root].active]

    def of_model(self, model: str | None) -> list[Job]:
        return [job for job, _ in self.active if job.spec.setup.model == model]

    def usable(self, setup: Setup, waves: Sequence[Job]) -> str | None:
        """The folder of a server with exactly this setup's serving conditions, time left, and no failure on record."""
        failed = {job.spec.server for job in waves if job.settlement and job.settlement.cause is Cause.SERVER}
        needed = time.time() + setup.conditions.budget_time + 2 * time_margin(setup.operations.time_limit or 0)
        for job in self.of_model(setup.model) if setup.model else ():
            deadlines = [address.deadline for address in latest_state(job.paths).addresses(Role.INFERENCE)]
            lasts = all(needed < deadline for deadline in deadlines if deadline)
            if lasts and serves(job.spec.setup, setup) and str(job.paths.root) not in failed:
                return str(job.paths.root)
        return None

    def register(self, wave: JobPaths, spec: JobSpec) -> str | None:
        """Keeps the wave's server from ending as idle. Returns the dependency on it, if it has yet to start."""
        for job, state in self.active if spec.server else ():
            if str(job.paths.root) == spec.server and job.ticket:
                publish(job.paths.clients / f"{wave.run.stamp}-{wave.name}", str(wave.root))
                return f"after:{job.ticket.job_id}" if state.word == "PENDING" else None
        return None


def serves(server: Setup, setup: Setup) -> bool:
    same_replies = server.inputs.get("replies") == setup.inputs.get("replies")
    return same_replies and server.conditions.serving == setup.conditions.serving

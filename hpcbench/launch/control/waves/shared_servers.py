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
from hpcbench.launch.schedulers.interface import Scheduler, SchedulerState
from hpcbench.runtime.allocation import time_margin
from hpcbench.runtime.state import is_serving, latest_state
from hpcbench.store.jobs import Job, JobSpec, read_jobs


class SharedServers:
    """The `serve` jobs in a folder that the scheduler's new jobs can reach. They are looked up once, when needed."""

    def __init__(self, folder: Path, scheduler: Scheduler) -> None:
        self._folder = folder
        self._scheduler = scheduler

    @cached_property
    def active(self) -> list[tuple[Job, SchedulerState]]:
        """The servers that are queued or running."""
        jobs: list[Job] = []
        for root in sorted(self._folder.glob("*")):
            with suppress(NewerFormatError, DamagedRecordError):  # a server that cannot be read must not stop a run
                jobs += read_jobs(RunPaths(root))
        jobs = [job for job in jobs if is_serving(job.paths) and self._scheduler.is_beside(job)]
        states = states_of(jobs, self._scheduler)
        return [(job, states[job.paths.root]) for job in jobs if states[job.paths.root].active]

    def of_model(self, model: str | None) -> list[Job]:
        return [job for job, _ in self.active if job.spec.setup.model == model]

    def usable(self, setup: Setup, waves: Sequence[Job]) -> str | None:
        """Return the folder of a server that `serves` the setup, has time for an episode, and has failed no wave."""
        if not setup.model:
            return None
        failed = {job.spec.server for job in waves if job.settlement and job.settlement.cause is Cause.SERVER}
        needed_until = time.time() + setup.conditions.budget_time + 2 * time_margin(setup.operations.time_limit or 0)
        for job in self.of_model(setup.model):
            deadlines = [address.deadline for address in latest_state(job.paths).addresses(Role.INFERENCE)]
            lasts = all(needed_until < deadline for deadline in deadlines if deadline)
            if lasts and serves(job.spec.setup, setup) and str(job.paths.root) not in failed:
                return str(job.paths.root)
        return None

    def register(self, wave: JobPaths, spec: JobSpec) -> str | None:
        """Keep the wave's server from ending as idle. Return the wave's dependency on it, if it has yet to start."""
        if not spec.server:
            return None
        for job, state in self.active:
            if str(job.paths.root) == spec.server and job.ticket:
                publish(job.paths.clients / f"{wave.run.stamp}-{wave.name}", str(wave.root))
                return f"after:{job.ticket.job_id}" if state.word == "PENDING" else None
        return None


def serves(server: Setup, setup: Setup) -> bool:
    """Whether the server has exactly the setup's serving conditions."""
    same_replies = server.inputs.get("replies") == setup.inputs.get("replies")
    return same_replies and server.conditions.serving == setup.conditions.serving

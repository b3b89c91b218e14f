"""What is wrong between a run and Slurm, and what happens next, in words for `status`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_record
from hpcbench.core.paths import RunPaths
from hpcbench.launch.control.steward.trouble import StewardTrouble
from hpcbench.launch.control.waves.orders import read_orders
from hpcbench.launch.schedulers.interface import SchedulerState
from hpcbench.launch.schedulers.slurm.commands import NoAnswerError
from hpcbench.launch.schedulers.slurm.run_queue import RunQueue
from hpcbench.launch.schedulers.slurm.squeue import STUCK
from hpcbench.store.jobs import Job

ADVICE = "STEWARD_PARTITION and STEWARD_OPTIONS change what it asks for."


@dataclass(frozen=True)
class QueueNotes:
    """The notes on one run. A run that is going well has none."""

    run: RunPaths
    queue: RunQueue
    jobs: Sequence[Job]
    states: Mapping[Path, SchedulerState]  # of the jobs that have not been settled

    def sentences(self) -> Iterator[str]:
        if self.queue.moved_stewards or any(state.active and state.moved for state in self.states.values()):
            yield "The run was moved, and its jobs still look for the old folder. Submit again to replace them."
            return
        yield from self._about_jobs()
        if not self.run.lock.exists():  # a turn records a failure first, and withdraws it when it has succeeded
            yield from self._about_trouble()
            yield from self._about_steward()

    @property
    def _has_active_job(self) -> bool:
        return bool(self.queue.finished_waves) or any(state.active for state in self.states.values())

    def _about_jobs(self) -> Iterator[str]:
        for job in self.jobs:
            state = self.states.get(job.paths.root)
            if state and state.word == "PENDING" and STUCK.search(state.reason):
                yield (
                    f"Slurm will not start {job.spec.job} as it is ({state.reason})."
                    " Release or change it with scontrol, or cancel the run and submit it with other settings."
                )
                break
        if spares := self.queue.spares:
            ids = ", ".join(row.job_id for row in spares)
            yield f"Compute nodes cannot queue jobs here, so job(s) {ids} are on hold for later waves to use."

    def _about_trouble(self) -> Iterator[str]:
        trouble = read_record(self.run.steward_trouble, StewardTrouble)
        if not trouble:
            return
        if trouble.has_given_up:
            then = "The steward has given up. Mend that, and submit again."
        elif trouble.stranded:
            then = "Compute nodes cannot move the run on. Submit after each wave, or leave `submit --wait` running."
        elif self.queue.stewards:
            then = "The steward tries again within ten minutes."
        elif self._has_active_job:
            then = "The next job to end tries again."
        else:
            then = "No job is left to try again. Submit again."
        yield f"{trouble.message}\n{then}"

    def _about_steward(self) -> Iterator[str]:
        steward = self.queue.pending_steward
        if steward and steward.stuck:
            yield f"Slurm will not start the steward ({steward.reason}). {ADVICE} {self._what_follows()}"
        elif steward and not self._has_active_job:
            yield f"The steward is queued ({steward.reason})."
        elif not self.queue.stewards and self.states and not read_orders(self.run).is_empty:
            yield f"{self._why_no_steward()} {self._what_follows()}"
        elif not self.queue.stewards and self.queue.spares:
            yield "No steward is left to use them. Submit again, or cancel the run."

    def _why_no_steward(self) -> str:
        if refusal := read_record(self.run.steward_refusal, StewardTrouble):
            return f"The run has no steward: {refusal.message}\n{ADVICE}"
        last = self.queue.last_steward()
        if last is None:
            return "The steward is no longer in the queue, and was perhaps cancelled."
        if last.word == "CANCELLED":
            return f"The steward (job {last.job_id}) was cancelled."
        return f"The steward (job {last.job_id}) ended as {last.word} with no successor."

    def _what_follows(self) -> str:
        """Say what becomes of the run without a steward."""
        if not self._has_active_job:
            return "No job is left to move the run on. Submit again."
        if not self.run.entry_point.exists():  # the waves of the first release do not hand over
            return "Submit again, or the run stops when its jobs end."
        return "The run goes on: the next job to end queues a steward, or does its work."


def unanswered_note(error: UserError) -> str:
    """Return the note for a run whose queue cannot be read."""
    note = f"Job states are unknown. {error}"
    if isinstance(error, NoAnswerError):
        note += "\nRunning jobs go on, and the run moves on by itself when Slurm answers again."
    return note

"""Trying once what a steward does all night: starting on a compute node, and queueing a job from there."""

import contextlib
import time

from hpcbench.core.files import publish, read_record, shown
from hpcbench.core.paths import RunPaths
from hpcbench.core.settings import Operations
from hpcbench.launch.control.steward.successor import queue_first_accepted
from hpcbench.launch.control.steward.trouble import LONGEST_WAIT_S
from hpcbench.launch.schedulers.interface import JobAction
from hpcbench.launch.schedulers.slurm.commands import SchedulerError
from hpcbench.launch.schedulers.slurm.options import SbatchOptions
from hpcbench.launch.schedulers.slurm.own_job import await_own_job, requeue
from hpcbench.launch.schedulers.slurm.run_queue import RunQueue
from hpcbench.launch.schedulers.slurm.squeue import QueueRow, cancel_rows
from hpcbench.runtime.state import Facts

SHOWN_OPTIONS = ("partition", "qos", "cpus-per-task", "mem", "gres", "gpus", "exclusive")
WITHOUT_STEWARD = "Each wave then queues the next as it ends, and a run stops if its last job is killed"
STUCK_POLLS = 10  # a job that has put itself on hold may still be writing its report
ADVICE = "Set STEWARD_PARTITION or STEWARD_OPTIONS to what the site takes for a small job"


def probe_steward(run: RunPaths, operations: Operations) -> Facts:
    """Queue a job with the steward's options, wait for it, and return what it found. `run` needs its frozen code."""
    publish(run.probe_settings, operations)
    try:
        ticket, options = queue_first_accepted(run, operations, {}, JobAction.PROBE)
    except SchedulerError as refusal:
        return _problem(f"{refusal}\n{WITHOUT_STEWARD}. {ADVICE}.")
    publish(run.steward_ticket, ticket)
    try:
        stuck = _await_probe(run, operations, ticket.job_id)
    finally:
        cancel_rows(RunQueue(run, operations).stewards)
    if found := read_record(run.probe_findings, Facts):
        return found.model_copy(update={"facts": {"steward asks for": _in_words(options), **found.facts}})
    if stuck:
        return _problem(f"it was queued, and will not start ({stuck.reason}). {WITHOUT_STEWARD}. {ADVICE}.")
    return _problem(f"job {ticket.job_id} ended without a report. See its log in {shown(run.steward)}.")


def probe(run: RunPaths) -> None:
    """Be the job that `probe_steward` queues: queue another, or else requeue this one, and report what happened."""
    operations = read_record(run.probe_settings, Operations)
    own = await_own_job()
    if not operations or not own or run.probe_findings.exists():
        return
    try:
        ticket, _ = queue_first_accepted(run, operations, {"begin": f"now+{LONGEST_WAIT_S}"}, JobAction.PROBE)
    except SchedulerError as refusal:
        findings = _try_requeue(own, refusal)
    else:
        findings = Facts(facts={"steward": f"queued job {ticket.job_id} from a compute node"})
    publish(run.probe_findings, findings)


def _try_requeue(own: QueueRow, refusal: SchedulerError) -> Facts:
    reason = " ".join(str(refusal).split())
    try:
        requeue(own, hold=True)
    except SchedulerError as error:
        return _problem(
            f"a compute node can neither queue a job ({reason}) nor requeue one ({error})."
            " A run stops after each wave here, unless you leave `submit --wait` running."
        )
    return Facts(facts={"steward": f"requeued itself, as waves will, since a compute node cannot queue: {reason}"})


def _await_probe(run: RunPaths, operations: Operations, job_id: str) -> QueueRow | None:
    """Wait until the job has reported or ended. Return its row if it never will."""
    pause = 0.2
    stuck_polls = 0
    while not run.probe_findings.exists():
        with contextlib.suppress(SchedulerError):
            row = next((each for each in RunQueue(run, operations).stewards if each.job_id == job_id), None)
            stuck_polls = stuck_polls + 1 if row and row.stuck else 0
            if row is None or stuck_polls > STUCK_POLLS:
                return row
        pause = min(1.2 * pause, 10)
        time.sleep(pause)
    return None


def _in_words(options: SbatchOptions) -> str:
    shown_names = [name for name in options if name.startswith(SHOWN_OPTIONS)]
    return " ".join(f"--{name}={options[name]}" if options[name] else f"--{name}" for name in shown_names)


def _problem(text: str) -> Facts:
    return Facts(facts={}, problems=(f"steward: {text}",))

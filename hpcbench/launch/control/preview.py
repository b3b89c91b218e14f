"""What `plan` shows: the jobs that `submit` would launch, their cost, and why it would refuse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from hpcbench.analysis.statistics.reach import reach_warnings
from hpcbench.core.errors import UserError
from hpcbench.core.paths import RunPaths, Workspace
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Outcome
from hpcbench.core.units import format_duration
from hpcbench.launch.config.layers import ResolvedSettings
from hpcbench.launch.config.prompts import opening_prompts
from hpcbench.launch.control.commands import applied_to
from hpcbench.launch.control.forecast import Forecast, forecast
from hpcbench.launch.plan.knobs import Knobs
from hpcbench.launch.plan.passes import PassPart
from hpcbench.launch.plan.preflight import obstacles
from hpcbench.launch.plan.proposal import Proposal
from hpcbench.launch.plan.shape import gpus_per_node, node_hours_at_most
from hpcbench.launch.plan.trials import try_out
from hpcbench.store.jobs import JobSpec
from hpcbench.store.plan import Plan, read_plan


@dataclass(frozen=True)
class Submission:
    """A submission that is only thought through."""

    run: RunPaths | None  # the one that it would continue
    plan: Plan
    forecast: Forecast
    refusals: list[str]


def preview(knobs: Knobs, *, prompts: bool = False) -> dict[str, Any]:
    """If `submit` would refuse to continue the newest run, the figures are those of a new one."""
    workspace, proposal = knobs.workspace, knobs.proposal()
    asked = proposal.plan
    newest = None if knobs.switch("new") else workspace.newest_run(asked.experiment)
    submission = _think_through(workspace, newest, proposal, knobs.items("redo"))
    setups = _describe_setups(workspace, submission, proposal, prompts=prompts)
    closing = _describe_closing(submission.forecast)
    node_hours = sum(setup["node_hours"] for setup in setups) + closing["node_hours"]
    return {
        "experiment": asked.experiment,
        "study": asked.study,
        "system": asked.system,
        "run": submission.run.name if submission.run else None,
        "kernels": [kernel.kernel for kernel in asked.kernels],
        "setups": setups,
        "pairs": [pair.model_dump() for pair in asked.pairs],
        "closing_pass": closing,
        "node_hours": node_hours,
        "notes": [*proposal.notes, *reach_warnings(asked), *_notes(submission, node_hours)],
        "refusals": submission.refusals,
    }


def _think_through(workspace: Workspace, run: RunPaths | None, proposal: Proposal, redo: Sequence[str]) -> Submission:
    """Make `submit`'s checks in its order, but go on past a refusal."""
    refusals = obstacles(proposal.plan)
    if not refusals:
        try:
            try_out(proposal, read_plan(run) if run else None)
        except UserError as error:
            refusals.append(str(error))
    try:
        applied, plan = applied_to(run, proposal, redo)
        return Submission(run, plan, forecast(plan, applied.plan, run, workspace.servers), refusals)
    except UserError as error:
        refusals.append(str(error))
    return Submission(None, proposal.plan, forecast(proposal.plan, proposal.plan), refusals)


def _describe_setups(
    workspace: Workspace, submission: Submission, proposal: Proposal, *, prompts: bool
) -> list[dict[str, Any]]:
    """The setups that were asked for, and those that an earlier submission ordered and that would go on with them."""
    run = submission.run or RunPaths(workspace.runs / f"{proposal.plan.experiment}-STAMP")
    waves = {spec.setup.setup: spec for spec in submission.forecast.waves}
    asked = {setup.setup: setup for setup in proposal.plan.setups}
    distinct = {id(settings): settings for settings in proposal.settings.values()}
    origins = {key: _origins(settings) for key, settings in distinct.items()}
    described = []
    for setup in submission.plan.setups:
        own = asked.get(setup.setup)
        if not own and setup.setup not in waves:
            continue
        shown = setup.identity.model_dump(mode="json")
        shown["slots"] = len((own or setup).kernels) * setup.repeats
        shown["left_out"] = [kernel for kernel in proposal.kernels if kernel not in own.kernels] if own else []
        shown |= _describe_wave(run, setup, waves.get(setup.setup))
        shown["settings"] = origins[id(proposal.settings[setup.setup])] if own else {}
        if prompts and own and own.model:
            shown["prompts"] = opening_prompts(own, proposal.kernels[own.kernels[0]], proposal.inputs)
        described.append(shown)
    return described


def _describe_wave(run: RunPaths, setup: Setup, spec: JobSpec | None) -> dict[str, Any]:
    if spec is None:
        return {"to_launch": 0, "nodes": 0, "gpus_per_node": 0, "seats": [], "node_hours": 0.0, "script": None}
    script = None
    if setup.operations.executor == "slurm":
        from hpcbench.launch.schedulers.slurm.sbatch import job_script

        script = job_script(run.job(spec.job), spec, setup.operations.dependency).text
    return {
        "to_launch": len(spec.slots),
        "nodes": spec.nodes,
        "gpus_per_node": gpus_per_node(spec.seats),
        "seats": [seat.model_dump(mode="json") for seat in spec.seats],
        "node_hours": node_hours_at_most(setup, len(spec.slots), spec.nodes),
        "script": script,
    }


def _describe_closing(coming: Forecast) -> dict[str, Any]:
    return {
        "grades": len(coming.retimed),
        "jobs": len(coming.closing),
        "nodes": sum(part.nodes for part in coming.closing),
        "node_hours": sum(part.nodes * part.seconds for part in coming.closing) / 3600,
    }


def _notes(submission: Submission, node_hours: float) -> Iterator[str]:
    coming = submission.forecast
    if submission.run:
        owed = sum(each.outcome is Outcome.OWED for each in coming.slots)
        yield f"this would continue {submission.run.name}, where {owed} of {len(coming.slots)} slot(s) are owed."
    if coming.open_jobs:
        yield f"{coming.open_jobs} job(s) are queued or running already, and are not in these figures."
    for line, why in coming.holds.items():
        yield f"{line} would get no job: {why}."
    most = submission.plan.operations.max_node_hours
    if most and coming.node_hours_spent < most < coming.node_hours_spent + node_hours:
        yield f"max_node_hours ({most:g}) may end this run early."
    yield from _too_long(coming.closing)


def _too_long(parts: Sequence[PassPart]) -> Iterator[str]:
    """Only the first part is looked at, since it has the longest kernel."""
    limit = parts[0].setup.operations.time_limit if parts else None
    if limit and parts[0].longest_s > limit:
        yield (
            f"the closing pass times all slots of a kernel in one job. {parts[0].kernels[0]} may take"
            f" {format_duration(round(parts[0].longest_s))}, and the time limit is {format_duration(limit)}."
            " Raise time_limit."
        )


def _origins(settings: ResolvedSettings) -> dict[str, dict[str, Any]]:
    return {
        key: {"value": to_jsonable_python(each.value), "origin": each.origin}
        for key, each in sorted(settings.assignments.items())
    }

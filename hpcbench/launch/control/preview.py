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
from hpcbench.launch.control.commands import plan_after_submitting
from hpcbench.launch.control.forecast import Forecast, forecast
from hpcbench.launch.plan.knobs import Knobs
from hpcbench.launch.plan.passes import PassPart
from hpcbench.launch.plan.preflight import obstacles
from hpcbench.launch.plan.proposal import Proposal
from hpcbench.launch.plan.shape import gpus_per_node, node_hours_at_most
from hpcbench.launch.plan.trials import try_out
from hpcbench.launch.schedulers.slurm.sbatch import job_script
from hpcbench.store.jobs import JobSpec
from hpcbench.store.plan import Plan, read_plan


@dataclass(frozen=True)
class DrySubmission:
    """A submission that is only thought through."""

    run: RunPaths | None  # the one that it would continue
    plan: Plan
    forecast: Forecast
    refusals: list[str]


def preview(knobs: Knobs, *, prompts: bool = False) -> dict[str, Any]:
    """Return what `plan --json` prints. With `prompts`, it has each model's prompts for its first kernel.

    If `submit` would refuse to continue the newest run, the figures are those of a new one.
    """
    workspace = knobs.workspace
    proposal = knobs.proposal()
    asked = proposal.plan
    submission = _think_through(workspace, knobs.run_to_continue(), proposal, knobs.items("redo"))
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


def _think_through(
    workspace: Workspace, run: RunPaths | None, proposal: Proposal, redo: Sequence[str]
) -> DrySubmission:
    """Make `submit`'s checks in its order, but go on past a refusal."""
    refusals = obstacles(proposal.plan)
    if not refusals:
        try:
            try_out(proposal, read_plan(run) if run else None)
        except UserError as error:
            refusals.append(str(error))
    try:
        plan = plan_after_submitting(run, proposal, redo)
        return DrySubmission(run, plan, forecast(plan, proposal.plan, run, workspace.servers), refusals)
    except UserError as error:
        refusals.append(str(error))
    return DrySubmission(None, proposal.plan, forecast(proposal.plan, proposal.plan), refusals)


def _describe_setups(
    workspace: Workspace, submission: DrySubmission, proposal: Proposal, *, prompts: bool
) -> list[dict[str, Any]]:
    """Describe the setups that were asked for, and those of an earlier submission that would go on with them."""
    run = submission.run or RunPaths(workspace.runs / f"{proposal.plan.experiment}-STAMP")
    waves = {spec.setup.setup: spec for spec in submission.forecast.waves}
    asked = {setup.setup: setup for setup in proposal.plan.setups}
    # Many setups share one object of settings, which is described only once.
    distinct = {id(settings): settings for settings in proposal.settings.values()}
    origins = {key: _origins(settings) for key, settings in distinct.items()}
    described = []
    for setup in submission.plan.setups:
        wave = waves.get(setup.setup)
        proposed = asked.get(setup.setup)  # it has only the kernels of this submission
        if not proposed and not wave:
            continue
        entry = setup.identity.model_dump(mode="json")
        entry["slots"] = len((proposed or setup).kernels) * setup.repeats
        entry["left_out"] = [each for each in proposal.kernels if each not in proposed.kernels] if proposed else []
        entry |= _describe_wave(run, setup, wave)
        entry["settings"] = origins[id(proposal.settings[setup.setup])] if proposed else {}
        if prompts and proposed and proposed.model:
            entry["prompts"] = opening_prompts(proposed, proposal.kernels[proposed.kernels[0]], proposal.inputs)
        described.append(entry)
    return described


def _describe_wave(run: RunPaths, setup: Setup, spec: JobSpec | None) -> dict[str, Any]:
    if spec is None:
        return {"to_launch": 0, "nodes": 0, "gpus_per_node": 0, "seats": [], "node_hours": 0.0, "script": None}
    script = None
    if setup.operations.executor == "slurm":
        script = job_script(run.job(spec.job), spec, setup.operations.dependency).text
    return {
        "to_launch": len(spec.slots),
        "nodes": spec.nodes,
        "gpus_per_node": gpus_per_node(spec.seats),
        "seats": [placement.model_dump(mode="json") for placement in spec.seats],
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


def _notes(submission: DrySubmission, node_hours: float) -> Iterator[str]:
    coming = submission.forecast
    if submission.run:
        owed = sum(each.outcome is Outcome.OWED for each in coming.slots)
        yield f"this would continue {submission.run.name}, where {owed} of {len(coming.slots)} slot(s) are owed."
    if coming.open_jobs:
        yield f"{coming.open_jobs} job(s) are queued or running already, and are not in these figures."
    for series, why in coming.holds.items():
        yield f"{series} would get no job: {why}."
    budget = submission.plan.operations.max_node_hours
    if budget and coming.node_hours_spent < budget < coming.node_hours_spent + node_hours:
        yield f"max_node_hours ({budget:g}) may end this run early."
    if coming.closing:
        yield from _warn_if_too_long(coming.closing[0])  # the first part has the longest kernel


def _warn_if_too_long(part: PassPart) -> Iterator[str]:
    limit = part.setup.operations.time_limit
    if limit and part.longest_s > limit:
        yield (
            f"the closing pass times all slots of a kernel in one job. {part.kernels[0]} may take"
            f" {format_duration(round(part.longest_s))}, and the time limit is {format_duration(limit)}."
            " Raise time_limit."
        )


def _origins(settings: ResolvedSettings) -> dict[str, dict[str, Any]]:
    """Return each setting that some layer gave, with its value and that layer's place."""
    return {
        key: {"value": to_jsonable_python(each.value), "origin": each.origin}
        for key, each in sorted(settings.assignments.items())
    }

"""`doctor`: which checks run where, and what they found."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.document import read_yaml
from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Engine
from hpcbench.launch.config.experiments import read_experiment
from hpcbench.launch.config.site import Site
from hpcbench.launch.control.steward.probe import probe_steward
from hpcbench.launch.plan.downloads import missing_downloads
from hpcbench.launch.prepare import lone_jobs
from hpcbench.launch.prepare.report import write_report
from hpcbench.runtime.roles import checks
from hpcbench.runtime.state import Facts
from hpcbench.store.jobs import Job

SMOKE = "smoke"  # the experiment whose model is tried unless another is named


@dataclass(frozen=True)
class Diagnosis:
    """What `doctor` found, and the report that it wrote."""

    findings: dict[str, Facts]  # by where each was made
    report: Path | None  # None: the folder of runs cannot be written, which the findings say


def diagnose(
    workspace: Workspace, site: Callable[[], Site], model: str | None, *, in_job: bool, say: Callable[[str], None]
) -> Diagnosis:
    """Check this machine, or with `in_job` the system. A model that must be started needs a job too.

    `site` reads the settings, and may raise UserError. `say` tells the user what is being waited for.
    """
    setup = lone_jobs.checkup_setup(site(), model) if model else None
    job = None
    if in_job or (setup and setup.conditions.engine is not Engine.ENDPOINT):
        findings, job = _check_system(workspace, site(), model, say)
        setup = job.spec.setup
    else:
        findings = {"this machine": _check_this_machine(workspace, site)}
        if model and setup:
            from hpcbench.runtime.serving.model_check import check_endpoint  # the HTTP client is slow to import

            findings[model] = check_endpoint(setup)
    try:
        return Diagnosis(findings, write_report(workspace, findings, setup, job))
    except (OSError, UserError) as error:
        findings["report"] = Facts(facts={}, problems=(f"it could not be written: {error}",))
        return Diagnosis(findings, None)


def _check_this_machine(workspace: Workspace, site: Callable[[], Site]) -> Facts:
    """Each check reads the site for itself, so that a mistake in the settings does not stop the others."""

    def agents() -> dict[str, str]:
        settings = site().settings(None)
        return checks.agent_sandbox(settings.conditions, settings.operations)

    def grading() -> Grading:
        return site().settings(None).conditions.grading

    return checks.run_checks(
        [
            ("workspace", lambda: {"workspace": str(workspace.root), "system": site().system}),
            ("agents", agents),
            ("judge", lambda: checks.judging(grading())),
            ("gpus", lambda: checks.judging_on_gpus(grading(), granted=0)),
            ("locks", lambda: checks.locks(workspace.runs, "doctor")),
            ("scratch", lambda: checks.scratch_space(Path(tempfile.gettempdir()))),
            ("ports", checks.loopback),
        ]
    )


def _check_system(
    workspace: Workspace, site: Site, model: str | None, say: Callable[[str], None]
) -> tuple[dict[str, Facts], Job]:
    """Run a job of a wave's shape, and on Slurm a trial steward. Return the findings and that job."""
    model = model or _prepared_smoke_model(workspace, site)
    job = lone_jobs.start_checkup(workspace, site, model)
    say(f"Waiting for job {job.job_id}, in {job.paths.root}")
    failure = lone_jobs.await_job(job)
    findings = lone_jobs.checkup_findings(job, failure)
    if model is None:
        advice = f"not tried. Give --model, or on a system with GPUs first run: hpcbench prepare {SMOKE}"
        findings["model"] = Facts(facts={"tool call": advice})
    operations = job.spec.setup.operations
    if operations.executor == "slurm":
        say("Waiting for a steward to queue a job from a compute node.")
        findings["steward"] = probe_steward(job.paths.run, operations)
    return findings, job


def _prepared_smoke_model(workspace: Workspace, site: Site) -> str | None:
    """Return the smoke test's model, if this system has GPUs and all that the model needs has been fetched."""
    with suppress(UserError):  # a workspace need not have that experiment
        for model in read_experiment(read_yaml(workspace.setups), SMOKE, {}).matrix.models:
            setup = lone_jobs.checkup_setup(site, model)
            if setup.operations.gpus_per_node and not any(missing_downloads(setup)):
                return model
    return None

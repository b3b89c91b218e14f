"""The two jobs that belong to no run: a shared server, and a checkup of a system."""

import time
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_record
from hpcbench.core.locking import locked
from hpcbench.core.paths import Workspace
from hpcbench.core.setup import Setup
from hpcbench.core.terms import DEFAULT_VARIANT, NO_PACKET, Device, Engine, Language
from hpcbench.launch.config.extensions import extensions_of
from hpcbench.launch.config.layers import ResolvedSettings
from hpcbench.launch.config.site import Site
from hpcbench.launch.control.freeze import freeze_extensions, freeze_inputs, new_folder
from hpcbench.launch.control.steward.turn import launch
from hpcbench.launch.control.waves.endings import ending_of, states_of, stop_jobs
from hpcbench.launch.control.waves.shared_servers import SharedServers, serves
from hpcbench.launch.plan.preflight import seat_obstacles, site_obstacles
from hpcbench.launch.plan.setups import SetupBuilder
from hpcbench.launch.plan.shape import check_model_fits, place_server, place_wave
from hpcbench.launch.prepare.downloads import missing_downloads
from hpcbench.launch.schedulers import scheduler_for
from hpcbench.optimizers.compatibility import api_of, why_not_on_api
from hpcbench.runtime.state import Facts, latest_state
from hpcbench.store.jobs import Job, JobSpec, Placement, Purpose

CHECKUP_LIMIT_S = 1500  # an image may take minutes to unpack


def serve(workspace: Workspace, site: Site, model: str) -> tuple[Job, bool]:
    """The server's job, and whether it is new. An equal one that is already there is not doubled."""
    builder, settings = SetupBuilder(site), site.settings(model)
    if settings.conditions.engine is Engine.ENDPOINT:
        raise UserError(f"{model} is a hosted endpoint, which every setup reaches without `serve`.")
    check_model_fits(model, settings)
    setup = _lone_setup(f"serve-{model}", model, settings, builder)
    with locked(workspace.experiment_lock(setup.setup)):
        for job in SharedServers(workspace.servers, scheduler_for(setup.operations)).of_model(model):
            if serves(job.spec.setup, setup):
                return job, False
        return _launch(workspace.servers, setup, Purpose.SERVE, place_server(setup), builder), True


def stop_serving(workspace: Workspace, site: Site, model: str) -> list[Job]:
    executor = scheduler_for(site.settings(model).operations)
    jobs = SharedServers(workspace.servers, executor).of_model(model)
    stop_jobs(jobs, executor)
    return jobs


def start_checkup(workspace: Workspace, site: Site, model: str | None) -> Job:
    """A job of a wave's shape. Without a model it has a vLLM seat, where the system has GPUs.

    Its judge gets the GPUs that a judge of GPU kernels would.
    """
    builder, settings = SetupBuilder(site), _checked_settings(site, model) if model else site.any_model_settings()
    setup = _lone_setup("doctor", model, settings, builder)
    if setup.operations.gpus_per_node:
        setup = setup.model_copy(update={"language": Language.TRITON, "device": Device.GPU})
    loads = model and setup.conditions.engine not in (Engine.ENDPOINT, Engine.SCRIPTED)
    needed = CHECKUP_LIMIT_S + (setup.operations.ready_timeout if loads else 0)
    limit = min(setup.operations.time_limit or needed, needed)
    setup = setup.with_operations(time_limit=limit, role_restarts=0)
    return _launch(workspace.checkups, setup, Purpose.DOCTOR, place_wave(setup, setup.operations.agents), builder)


def checkup_setup(site: Site, model: str) -> Setup:
    return _lone_setup("doctor", model, _checked_settings(site, model), SetupBuilder(site))


def await_job(job: Job) -> str:
    """Waits for the job, and returns why it failed, or nothing. Ctrl-C cancels it."""
    executor, pause = scheduler_for(job.spec.setup.operations), 0.3
    try:
        while (state := states_of([job], executor)[job.paths.root]).active:
            time.sleep(pause := min(1.1 * pause, 10))
    except KeyboardInterrupt:
        stop_jobs([job], executor)
        raise
    return ending_of(job, state).detail


def checkup_findings(job: Job, failure: str) -> dict[str, Facts]:
    """By `<role>-<rank>`. A rank that could not even start has that as its problem."""
    board, findings = latest_state(job.paths), {}
    for seat in job.spec.seats:
        facts, end = read_record(board.paths.rank_file(seat.role, seat.rank, "facts"), Facts), board.end(seat)
        problem = (end and end.failure) or failure or "it left no report"
        findings[f"{seat.role}-{seat.rank}"] = facts or Facts(facts={}, problems=(problem,))
    return findings


def _checked_settings(site: Site, model: str) -> ResolvedSettings:
    """Raises UserError for a setting that the model's API cannot carry, as `plan` would."""
    settings = site.settings(model)
    if problem := why_not_on_api(api_of(None, settings.conditions), settings.conditions):
        key, reason = problem
        raise UserError(f"{settings.origin(key)}: {reason}. Change it.")
    return settings


def _lone_setup(name: str, model: str | None, settings: ResolvedSettings, builder: SetupBuilder) -> Setup:
    return Setup(
        setup=name,
        model=model,
        language=Language.C,
        packet=NO_PACKET,
        harness=None,
        optimizer=name,
        device=Device.CPU,
        variant=DEFAULT_VARIANT,
        kernels=(),
        repeats=0,
        conditions=settings.conditions,
        operations=settings.operations.model_copy(update={"cache": builder.cache(settings)}),
        inputs=builder.note_inputs(builder.replies(settings)),
    )


def _launch(parent: Path, setup: Setup, purpose: Purpose, seats: tuple[Placement, ...], builder: SetupBuilder) -> Job:
    system = builder.site.system
    found = [*site_obstacles(setup, system), *seat_obstacles(setup, seats, system)]
    if found := found + (list(missing_downloads(setup)) if purpose is Purpose.SERVE else []):
        raise UserError(
            "\n".join(found).replace("hpcbench prepare", f"hpcbench prepare --models {setup.model} EXPERIMENT")
        )
    extensions = extensions_of([setup])
    folder = new_folder(parent, setup.setup)
    freeze_inputs(folder, builder.inputs)
    freeze_extensions(folder, extensions)
    spec = JobSpec(job=f"{setup.setup}.wave1", purpose=purpose, wave=1, setup=setup, seats=seats)
    return launch(folder.job(spec.job), spec, scheduler_for(setup.operations), setup.operations.dependency)

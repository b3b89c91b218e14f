"""Commands for a site: a shared server, and a checkup."""

import sys
from typing import Annotated

import typer

from hpcbench.cli.knobs import (
    AccountOption,
    HardwareOption,
    PartitionOption,
    SetOption,
    SystemOption,
    TimeOption,
    read_knobs,
)
from hpcbench.cli.options import JsonOption, WorkspaceOption, console, print_json, table

app = typer.Typer()


@app.command()
def serve(
    context: typer.Context,
    model: str,
    stop: Annotated[bool, typer.Option("--stop", help="End the model's servers.")] = False,
    system: SystemOption = None,
    hardware: HardwareOption = None,
    account: AccountOption = None,
    partition: PartitionOption = None,
    time: TimeOption = None,
    set_: SetOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start one inference job for every later wave of this model to share. On `local` it runs until Ctrl-C."""
    from hpcbench.core.units import format_duration
    from hpcbench.launch.prepare import lone_jobs

    knobs = read_knobs(context)
    if stop:
        names = [job.paths.run.name for job in lone_jobs.stop_serving(knobs.workspace, knobs.site(), model)]
        if as_json:
            print_json({"stopped": names})
        else:
            print(f"Stopped {len(names)} server(s) of {model}.")
        return
    job, new = lone_jobs.serve(knobs.workspace, knobs.site(), model)
    operations = job.spec.setup.operations
    job_id = job.ticket and job.ticket.job_id
    if as_json:
        print_json({"job_id": job_id, "folder": str(job.paths.root), "new": new})
    else:
        print(
            f"{model} is {'now' if new else 'already'} served by job {job_id}, with logs in {job.paths.logs}.\n"
            f"It ends after {format_duration(operations.serve_idle)} idle, or on: hpcbench serve {model} --stop",
            flush=True,
        )
    if new and operations.executor == "local":
        failure = lone_jobs.await_job(job)
        if failure:
            console(stderr=True).print(failure)
            raise typer.Exit(1)


@app.command()
def doctor(
    context: typer.Context,
    system: Annotated[
        str | None, typer.Option(help="Run a short job there, and check each role's environment.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Also start or reach this model, and show what its server does.")
    ] = None,
    hardware: HardwareOption = None,
    account: AccountOption = None,
    partition: PartitionOption = None,
    set_: SetOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check compilers, the sandbox, GPUs' clocks, a model's server and the steward. Exits 1 if something is wrong."""
    from hpcbench.core.files import shown
    from hpcbench.launch.prepare.doctor import diagnose

    def say(text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    knobs = read_knobs(context)
    diagnosis = diagnose(knobs.workspace, knobs.site, model, in_job=bool(system), say=say)
    findings = diagnosis.findings
    if as_json:
        print_json({where: found.model_dump() for where, found in findings.items()})
    else:
        rows = table("where", "check", "result")
        for where, found in findings.items():
            for name, value in found.facts.items():
                rows.add_row(where, name, value)
            for problem in found.problems:
                rows.add_row(where, "PROBLEM", problem, style="bold red")
            rows.add_section()
        console().print(rows)
    if diagnosis.report:
        say(f"To report a bug, attach {shown(diagnosis.report)}. It holds no key.")
    raise typer.Exit(1 if any(found.problems for found in findings.values()) else 0)

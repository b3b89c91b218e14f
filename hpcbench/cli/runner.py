"""Commands that write and verify GEAK runners."""

from pathlib import Path
from typing import Annotated

import typer

from hpcbench.cli.options import JsonOption, WorkspaceOption, console, print_json, table
from hpcbench.core.errors import unknown
from hpcbench.core.terms import Isolation

app = typer.Typer(help="Write or verify a GEAK runner for a HIP, CUDA or Triton kernel.", no_args_is_help=True)


@app.command()
def new(
    kernel: Annotated[Path, typer.Argument(metavar="FILE", help="The kernel's source.")],
    folder: Annotated[Path | None, typer.Option(metavar="DIR", help="The task's folder. Default: the file's.")] = None,
    build: Annotated[str | None, typer.Option(metavar="B", help="extension, make, bare or triton.")] = None,
    function: Annotated[str | None, typer.Option(metavar="NAME", help="The function to run.")] = None,
    arg: Annotated[list[str] | None, typer.Option(metavar="A", help="x=float16[M,N], i=[N]:0..M or a=0.5.")] = None,
    shape: Annotated[list[str] | None, typer.Option(metavar="S", help="One case, such as M=64,N=4096.")] = None,
    task: Annotated[Path | None, typer.Option(metavar="FILE", help="Has a USER TASK CONTEXT block.")] = None,
    benchmark_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: found by its name.")] = None,
    test_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: found by its name.")] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="FILE:FUNCTION", help="Default: a frozen copy of the kernel.")
    ] = None,
    output: Annotated[list[str] | None, typer.Option(metavar="NAME", help="An array to check. Default: all.")] = None,
    tolerance: Annotated[float | None, typer.Option(metavar="T", help="Relative. Default: by dtype.")] = None,
    grid: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Of a device function, such as n/256.")] = None,
    block: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Of a __global__ function.")] = None,
    shared: Annotated[str | None, typer.Option(metavar="BYTES", help="Its dynamic shared memory.")] = None,
    flag: Annotated[list[str] | None, typer.Option(metavar="F", help="For the compiler: --flag=-DTILE=8.")] = None,
    bench_args: Annotated[str | None, typer.Option(metavar="WORDS", help="For ./bench: '{n} {iterations}'.")] = None,
    time_label: Annotated[str | None, typer.Option(metavar="TEXT", help="What ./bench prints before its time.")] = None,
    result: Annotated[str | None, typer.Option(metavar="REGEX", help="What of its output must be right.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the files of an earlier runner.")] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write runner.py, run.sh and COMMANDMENT.md beside a kernel. Flags give what its sources do not."""
    from hpcbench.core.files import shown
    from hpcbench.tools.runner_generator.new import new_runner
    from hpcbench.tools.runner_generator.request import BuildKind, RunnerRequest

    if build and build not in list(BuildKind):
        raise unknown("build", build, BuildKind, "--build")
    request = RunnerRequest(
        kernel=kernel,
        folder=folder,
        build=BuildKind(build) if build else None,
        function=function,
        args=tuple(arg or ()),
        shapes=tuple(shape or ()),
        task=task,
        benchmark_file=benchmark_file,
        test_file=test_file,
        reference=reference,
        outputs=tuple(output or ()),
        tolerance=tolerance,
        grid=grid,
        block=block,
        shared=shared,
        flags=tuple(flag or ()),
        bench_args=bench_args,
        time_label=time_label,
        result=result,
        force=force,
    )
    written, recipe = new_runner(request)
    if as_json:
        print_json({"folder": str(written), **recipe.model_dump(mode="json")})
        return
    print(f"build      {recipe.build} ({recipe.language}), running {recipe.function or './bench'}")
    print(f"cases      {len(recipe.cases)}, from {recipe.shapes_source}")
    first = recipe.cases[0]
    for name, value in first.arguments.items():
        print(f"           {name} = {value}")
    if first.grid:
        block = f", block {first.block}" if first.block else ""
        print(f"launch     grid {first.grid}{block}")
    print(f"reference  a frozen copy of {reference or recipe.kernel}")
    print(f"Next: hpcbench runner verify {shown(written)}")


@app.command()
def verify(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A task's folder, or the runner in it.")],
    iterations: Annotated[int, typer.Option(metavar="N", min=1, help="For the timed modes.")] = 10,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0.1, max=86400, help="For each step.")] = 600,
    anyway: Annotated[bool, typer.Option("--anyway", help="Run the modes even where there is no GPU.")] = False,
    isolation: Annotated[Isolation, typer.Option()] = Isolation.AUTO,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a runner's source, then run its four modes in the sandbox. Exits 1 unless all of that passed."""
    from dataclasses import asdict

    from hpcbench.tools.runner_generator.verify import verify_runner

    report = verify_runner(path, iterations=iterations, timeout_s=timeout, anyway=anyway, isolation=isolation)
    if as_json:
        print_json({"verified": report.verified, **asdict(report)})
    else:
        rows = table("check", "outcome", "detail")
        for finding in report.findings:
            rows.add_row(finding.check, finding.outcome, finding.detail)
        console().print(rows)
        print(f"{'Verified' if report.verified else 'Not verified'}, on {report.gpu or 'a machine with no GPU'}.")
    raise typer.Exit(0 if report.verified else 1)

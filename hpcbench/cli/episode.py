"""The command that runs one episode."""

from typing import Annotated

import typer

from hpcbench.cli.knobs import PresetOption, SetOption, read_knobs
from hpcbench.cli.options import JsonOption, WorkspaceOption, console, print_json

app = typer.Typer()


@app.command()
def episode(
    context: typer.Context,
    kernel: str,
    model: Annotated[str, typer.Option(help="The server's name for it, or without --base-url a model layer.")],
    base_url: Annotated[str | None, typer.Option(help="Such as http://localhost:11434/v1")] = None,
    api_key_env: Annotated[str | None, typer.Option(help="The variable that holds the server's key.")] = None,
    language: str = "c",
    harness: str = "openai",
    packet: str = "none",
    reply: Annotated[str | None, typer.Option(help="tools, or code_block for a model that cannot call them.")] = None,
    max_turns: Annotated[str | None, typer.Option(metavar="N")] = None,
    preset: PresetOption = None,
    set_: SetOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run one kernel against one model, and show the conversation, the source and the grade. Exits 1 if unsolved."""
    from hpcbench.cli.conversation_view import print_episode
    from hpcbench.launch.single import run_single

    knobs = read_knobs(context)
    flags = {"api_key_env": api_key_env, "reply": reply, "max_turns": max_turns}
    settings = knobs.settings | {key: value for key, value in flags.items() if value}
    matrix = {"languages": language, "harnesses": harness, "packets": packet}
    with console(stderr=True).status(f"{model} is working on {kernel}"):
        report = run_single(knobs.workspace, kernel, model, base_url, matrix, settings)
    if as_json:
        print_json(report.model_dump(mode="json"))
    else:
        print_episode(report)
    raise typer.Exit(0 if report.grade and report.grade.correct else 1)

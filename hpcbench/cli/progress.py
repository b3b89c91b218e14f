"""A run's status for people: once, or live until the run ends."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from hpcbench.cli.options import console
from hpcbench.core.errors import UserError
from hpcbench.core.paths import RunPaths
from hpcbench.launch.control.views.status import RunStatus, run_status
from hpcbench.store.jobs import NodeHours
from hpcbench.store.plan import read_plan

if TYPE_CHECKING:
    from rich.console import Console

    from hpcbench.launch.control.steward.turn import StewardStep

INTERRUPTED_EXIT = 130
SHORT_REASON = 32


def status_view(status: RunStatus, *, hours: bool) -> str:
    """Plain text, since rich takes a millisecond for each row."""
    rows = [["setup", "planned", "running", "solved", "failed", "owed", *["loading", "working", "idle"] * hours, "why"]]
    footnotes = [status.note] if status.note else []

    def add(name: str, counts: list[object], spent: NodeHours, why: str) -> None:
        if len(why) > SHORT_REASON:
            footnotes.append(f"{name}: {why}")
            why = "see below"
        rows.append([name, *map(str, counts), *(f"{value:.2f}" for _, value in spent if hours), why])

    for each in status.setups:
        name = each.setup + (f" (revision {each.revision})" if each.revision > 1 else "") + "*" * each.scripted
        why = f"{each.abandoned} abandoned after max_reruns; {each.why}" if each.abandoned else each.why
        why = "; ".join(filter(None, [f"{each.unchecked} unchecked" * bool(each.unchecked), why]))
        add(name, [each.planned, each.running, each.solved, each.failed, each.owed], each.node_hours, why)
    for one in status.passes:
        add(
            f"{one.name} pass (kernels)",
            [one.kernels, "", one.done, "", one.kernels - one.done],
            one.node_hours,
            one.why,
        )
    if any(each.scripted for each in status.setups):
        footnotes.append("* scripted replies, not a language model")
    if hours:
        footnotes.append("Loading, working and idle are node-hours.")
    first, *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        "  ".join([name.ljust(first), *map(str.rjust, counts, widths), why]).rstrip() for name, *counts, why in rows
    ]
    return "\n".join([lines[0], "-" * max(map(len, lines)), *lines[1:], *footnotes])


@contextmanager
def live_status(run: RunPaths, out: "Console", *, hours: bool) -> Iterator[Callable[[], bool]]:
    """Yields a function that redraws, and says whether the run still has jobs. A pipe gets a line for each change."""
    from rich.live import Live

    lines: dict[str, str] = {}
    with Live(console=out, auto_refresh=False, transient=True) as live:

        def tick() -> bool:
            status = run_status(run)
            if out.is_terminal:
                live.update(status_view(status, hours=hours), refresh=True)
            else:
                now = {
                    s.setup: f"{s.solved} solved, {s.failed} failed of {s.planned}"
                    for s in status.setups
                    if s.solved + s.failed
                }
                now |= {s.setup: s.why for s in status.setups if s.why.startswith("paused")}
                now |= {f"{p.name} pass": f"{p.done} of {p.kernels} kernels" for p in status.passes if p.done}
                for name in (name for name in now if now[name] != lines.get(name)):
                    out.print(f"{name}: {now[name]}", soft_wrap=True)
                lines.update(now)
            return status.state == "running"

        yield tick


def check_step(step: "StewardStep") -> None:
    if step.refusal:
        later = "They are tried again by themselves, and submitting" if step.tended else "Submitting"
        raise UserError(f"{step.refusal}\n{step.deferred} job(s) were not queued. {later} again sends only those.")


def way_on(status: RunStatus) -> str:
    """What to do about a run that has stopped."""
    if any(each.abandoned for each in status.setups):
        return "Submit again to go on, with a higher MAX_RERUNS for the abandoned slots."
    return "Submit again to go on."


def follow(
    run: RunPaths, *, to_stderr: bool, stands_in: bool = False, report: Callable[[], None] = lambda: None
) -> bool:
    """Shows progress until the run has no more jobs, and returns whether it is complete. If not, why is said last."""
    from hpcbench.launch.control import commands

    out, local = console(stderr=to_stderr), read_plan(run).operations.executor == "local"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with live_status(run, out, hours=False) as tick:
            commands.wait(run, tick, stands_in=stands_in)
    except KeyboardInterrupt:
        if local:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            commands.cancel(run)
        then = "Finished episodes are kept, and the same command (without --new) goes on from there."
        print(
            f"\nStopped. {then}" if local else f"\nThe jobs go on. To stop them: hpcbench cancel {run.name}",
            file=sys.stderr,
        )
        raise typer.Exit(INTERRUPTED_EXIT) from None
    try:
        report()
    finally:
        if (status := run_status(run)).state != "complete":
            sys.stdout.flush()
            print(
                f"\n{status_view(status, hours=False)}\n{run.name} is not complete. {way_on(status)}", file=sys.stderr
            )
    return status.state == "complete"

"""Printing a run's status for people."""

from typing import NamedTuple

from hpcbench.cli.options import console, table
from hpcbench.launch.control.views.status import PassStatus, RunStatus, SetupStatus
from hpcbench.store.jobs import NodeHours

COUNT_COLUMNS = ("planned", "running", "solved", "failed", "owed")
HOUR_COLUMNS = ("loading", "working", "idle")
LONGEST_REASON_IN_A_ROW = 32


class StatusLine(NamedTuple):
    """A setup or a pass. `counts` are in the order of COUNT_COLUMNS, and "" stands for one that does not apply."""

    name: str
    counts: tuple[int | str, ...]
    node_hours: NodeHours
    why: str


def status_table(status: RunStatus, *, hours: bool) -> str:
    """Return the table of setups and passes as plain text, since rich takes a millisecond for each row."""
    rows = [["setup", *COUNT_COLUMNS, *(HOUR_COLUMNS if hours else ()), "why"]]
    footnotes = [status.note] if status.note else []
    for line in (*map(_setup_line, status.setups), *map(_pass_line, status.passes)):
        row = [line.name, *map(str, line.counts)]
        if hours:
            row += [f"{getattr(line.node_hours, column):.2f}" for column in HOUR_COLUMNS]
        if len(line.why) > LONGEST_REASON_IN_A_ROW:
            footnotes.append(f"{line.name}: {line.why}")
            row.append("see below")
        else:
            row.append(line.why)
        rows.append(row)
    if any(setup.scripted for setup in status.setups):
        footnotes.append("* scripted replies, not a language model")
    if hours:
        footnotes.append("Loading, working and idle are node-hours.")
    heading, *body = _aligned(rows)
    rule = "-" * max(len(line) for line in (heading, *body))
    return "\n".join([heading, rule, *body, *footnotes])


def how_to_continue(status: RunStatus) -> str:
    """Return what the user can do about a run that has stopped."""
    if any(setup.abandoned for setup in status.setups):
        return "Submit again to go on, with a higher MAX_RERUNS for the abandoned slots."
    return "Submit again to go on."


def print_jobs(status: RunStatus) -> None:
    rows = table("job", ">id", ">nodes", "state", "cause")
    for job in status.jobs:
        cause = f"void: {job.void}" if job.void else ": ".join(filter(None, [job.cause, job.detail]))
        rows.add_row(job.job, job.job_id, str(job.nodes), job.state, cause)
    console().print("", rows)


def _setup_line(setup: SetupStatus) -> StatusLine:
    name = setup.setup
    if setup.revision > 1:
        name += f" (revision {setup.revision})"
    if setup.scripted:
        name += "*"
    reasons = []
    if setup.unchecked:
        reasons.append(f"{setup.unchecked} unchecked")
    if setup.abandoned:
        reasons.append(f"{setup.abandoned} abandoned after max_reruns")
    if setup.why:
        reasons.append(setup.why)
    counts = (setup.planned, setup.running, setup.solved, setup.failed, setup.owed)
    return StatusLine(name, counts, setup.node_hours, "; ".join(reasons))


def _pass_line(pass_: PassStatus) -> StatusLine:
    counts = (pass_.kernels, "", pass_.done, "", pass_.kernels - pass_.done)
    return StatusLine(f"{pass_.name} pass (kernels)", counts, pass_.node_hours, pass_.why)


def _aligned(rows: list[list[str]]) -> list[str]:
    """Return the rows as lines, with the names aligned left and the numbers aligned right."""
    name_width, *number_widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = []
    for name, *numbers, why in rows:
        cells = [name.ljust(name_width), *map(str.rjust, numbers, number_widths), why]
        lines.append("  ".join(cells).rstrip())
    return lines

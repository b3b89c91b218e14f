"""Keeping a server's traits with the run, and holding all of a model's episodes to one window."""

import json
from collections.abc import Iterator, Sequence

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, publish_once, read_record
from hpcbench.core.paths import StartPaths
from hpcbench.core.record import Record
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Role
from hpcbench.runtime.state import Facts, RankFile, RoleContext
from hpcbench.store.jobs import Job, read_jobs

TOOLS = {
    "called": "the model called one, and the server parsed the call",
    "accepted": "accepted, and no call has been seen",
}


class _Window(Record):
    has_spare = is_dispensable = True

    tokens: int


def traits_as_facts(traits: ServerTraits) -> dict[str, str]:
    """Put the traits into words, for `doctor`."""
    answers = {True: "yes", False: "no", None: "unknown"}
    facts = {
        "server": traits.server or "unknown",
        "window": str(traits.window or "unknown"),
        "server_window": str(traits.server_window or "unknown"),
        "limit_field": traits.limit_field or "none binds",
        "limit_shares_window": answers[traits.limit_shares_window],
        "truncates": answers[traits.truncates],
        "counts_usage": answers[traits.counts_usage],
        "gives_finish": answers[traits.gives_finish],
        "slots": str(traits.slots or "no known limit"),
        "reasoning_fields": json.dumps(traits.reasoning_fields) if traits.reasoning_fields else "the API's usual ones",
    }
    if traits.tools:
        facts["tools"] = TOOLS[traits.tools]
    return facts


def record_traits(context: RoleContext, setup: Setup, traits: ServerTraits) -> None:
    """Add the traits to the rank's facts. Raises UserError if the run has used this server with another window."""
    if traits.window:
        _claim_window(context, setup, traits.window)
    known = read_record(context.file(RankFile.FACTS), Facts) or Facts(facts={})
    publish(context.file(RankFile.FACTS), Facts(facts=known.facts, traits=traits))


def _claim_window(context: RoleContext, setup: Setup, own: int) -> None:
    """Record this rank's window, and refuse it if another rank has recorded a different one.

    The claim comes before the look at others, so of two replicas that start together, one sees the other. A rank that
    is restarted finds its own earlier claim.
    """
    is_new = publish_once(context.file(RankFile.WINDOW), _Window(tokens=own))
    for job, window in _windows_in_use(context, setup):
        if window != own:
            if is_new:
                context.file(RankFile.WINDOW).unlink()
            raise UserError(
                f"the server's window is {own:,} tokens here, and {window:,} in {job}, so episodes would not"
                f" be comparable. Give the server that window again, or set CONTEXT_LENGTH={min(window, own)}"
                " and submit with --new."
            )


def _windows_in_use(context: RoleContext, setup: Setup) -> Iterator[tuple[str, int]]:
    """Yield each window that was claimed under the same server settings and still counts, with its job's name."""
    jobs = read_jobs(context.job.run)
    oldest_first = sorted(jobs, key=lambda job: job.spec.ts_ms)
    latest_revision = {job.spec.setup.setup: job.spec.setup.revision for job in oldest_first}
    for job in jobs:
        other = job.spec.setup
        is_current = not job.void and other.revision == latest_revision[other.setup]
        if not is_current or other.conditions.serving != setup.conditions.serving:
            continue
        for start in _starts_that_count(job, context):
            for role in (Role.INFERENCE, Role.AGENT):  # an agent rank claims the window of a shared server
                for file in start.rank_files(role, RankFile.WINDOW):
                    if window := read_record(file, _Window):
                        yield job.spec.job, window.tokens


def _starts_that_count(job: Job, context: RoleContext) -> Sequence[StartPaths]:
    """A window counts if the job has run episodes, or may yet run some with that window."""
    if job.paths.transcripts():
        return job.paths.starts()
    if job.paths == context.job:
        return [context.state.paths]
    return [] if job.settlement else job.paths.starts()

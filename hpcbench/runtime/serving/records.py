"""Keeping a server's traits with the run, and holding all of a model's episodes to one window."""

import json
from collections.abc import Iterator

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, publish_once, read_record
from hpcbench.core.record import Record
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Role
from hpcbench.runtime.state import Facts, RoleContext
from hpcbench.store.jobs import read_jobs

TOOLS = {
    "called": "the model called one, and the server parsed the call",
    "accepted": "accepted, and no call has been seen",
}


class _Window(Record):
    has_spare = is_dispensable = True

    tokens: int


def traits_as_facts(traits: ServerTraits) -> dict[str, str]:
    """The traits in words, for `doctor`."""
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
    """Adds the traits to the rank's facts. Raises UserError if the run has used this server with another window."""
    if traits.window:
        _claim_window(context, setup, traits.window)
    known = read_record(context.file("facts"), Facts) or Facts(facts={})
    publish(context.file("facts"), Facts(facts=known.facts, traits=traits))


def _claim_window(context: RoleContext, setup: Setup, own: int) -> None:
    """The claim comes before the look at others, so of two replicas that start together, one sees the other.

    A rank that is restarted finds its own earlier claim.
    """
    is_new = publish_once(context.file("window"), _Window(tokens=own))
    for job, window in _windows_in_use(context, setup):
        if window != own:
            if is_new:
                context.file("window").unlink()
            raise UserError(
                f"the server's window is {own:,} tokens here, and {window:,} in {job}, so episodes would not"
                f" be comparable. Give the server that window again, or set CONTEXT_LENGTH={min(window, own)}"
                " and submit with --new."
            )


def _windows_in_use(context: RoleContext, setup: Setup) -> Iterator[tuple[str, int]]:
    """Of this job's ranks, and of every job whose episodes count and had the same server settings."""
    jobs = read_jobs(context.job.run)
    revisions = {job.spec.setup.setup: job.spec.setup.revision for job in sorted(jobs, key=lambda job: job.spec.ts_ms)}
    for job in jobs:
        other = job.spec.setup
        if job.void or other.conditions.serving != setup.conditions.serving or other.revision != revisions[other.setup]:
            continue
        if job.paths == context.job:
            starts = job.paths.starts() if job.paths.transcripts() else [context.state.paths]
        else:
            starts = job.paths.starts() if job.paths.transcripts() or not job.settlement else []
        for start in starts:
            for file in (*start.rank_files(Role.INFERENCE, "window"), *start.rank_files(Role.AGENT, "window")):
                if window := read_record(file, _Window):
                    yield job.spec.job, window.tokens

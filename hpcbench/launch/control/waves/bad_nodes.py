"""Keeping a run's later jobs off the nodes whose scratch was full."""

from collections.abc import Iterable

from hpcbench.core.record import now_ms
from hpcbench.store.jobs import Job, JobSpec

AVOIDED_MS = 12 * 3_600_000  # sites clean their nodes, and a long run must not shrink for good
MOST_AVOIDED = 8  # with more, the fault is in the setting and not in the nodes


def nodes_to_avoid(jobs: Iterable[Job]) -> tuple[str, ...]:
    """Return the nodes that these jobs have lately found to be bad."""
    nodes: set[str] = set()
    for job in jobs:
        if job.settlement and now_ms() - job.settlement.ts_ms < AVOIDED_MS:
            nodes.update(job.settlement.bad_nodes)
    return tuple(sorted(nodes))


def can_move(spec: JobSpec, bad_nodes: Iterable[str]) -> bool:
    """Whether another wave would run elsewhere. A job that ran on a node that it was to avoid had no other place."""
    if spec.setup.operations.executor == "local":
        return False
    return set(spec.avoid_nodes).isdisjoint(bad_nodes) and len(spec.avoid_nodes) < MOST_AVOIDED

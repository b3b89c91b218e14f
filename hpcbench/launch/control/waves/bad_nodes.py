"""Keeping a run's later jobs off the nodes whose scratch was full."""

from collections.abc import Iterable

from hpcbench.core.record import now_ms
from hpcbench.store.jobs import Job, JobSpec

AVOIDED_MS = 12 * 3_600_000  # sites clean their nodes, and a long run must not shrink for good
MOST_AVOIDED = 8  # with more, the fault is in the setting and not in the nodes


def nodes_to_avoid(jobs: Iterable[Job]) -> tuple[str, ...]:
    settlements = (job.settlement for job in jobs if job.settlement)
    recent = (each for each in settlements if now_ms() - each.ts_ms < AVOIDED_MS)
    return tuple(sorted({node for each in recent for node in each.bad_nodes}))


def can_move(spec: JobSpec, bad_nodes: Iterable[str]) -> bool:
    """Whether another wave would run elsewhere. A job that ran where it was not to had no other place."""
    if spec.setup.operations.executor == "local":
        return False
    return set(spec.avoid_nodes).isdisjoint(bad_nodes) and len(spec.avoid_nodes) < MOST_AVOIDED

"""Which rank runs on which node, cores and GPU. All pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.judge.host.gpus import Gpu
from hpcbench.judge.host.lanes import Cpu, plan_lanes


@dataclass(frozen=True)
class NodeResources:
    """What a node has."""

    name: str
    machine: str  # two nodes of a test cluster are one machine
    platform: str
    cpus: tuple[Cpu, ...]
    gpus: tuple[Gpu, ...]


@dataclass(frozen=True)
class Spot:
    rank: int
    cores: tuple[int, ...]
    gpu: Gpu | None


def ranks_per_node(grading: Grading) -> int:
    if grading.ranks % grading.rank_nodes:
        raise UserError(
            f"ranks is {grading.ranks}, and rank_nodes is {grading.rank_nodes}. Make ranks a multiple of rank_nodes."
        )
    return grading.ranks // grading.rank_nodes


def place(offers: Sequence[NodeResources], lane: tuple[int, ...], per_node: int, *, on_gpus: bool) -> list[list[Spot]]:
    """The first node is the judge's. Each node gives as many cores as the lane has, and its ranks get equal shares."""
    taken: dict[str, set[int]] = {}
    nodes = []
    for index, offer in enumerate(offers):
        if offer.platform != offers[0].platform:  # a source is built once, for the judge's processor
            raise UserError(f"{offer.name} is a {offer.platform}, and the judge's node is a {offers[0].platform}.")
        if on_gpus and len(offer.gpus) < per_node:
            raise UserError(f"{offer.name} has {len(offer.gpus)} GPU(s) for {per_node} ranks. Each rank needs its own.")
        used = taken.setdefault(offer.machine, set())
        free = [cpu for cpu in offer.cpus if cpu.id not in used]
        cores = plan_lanes(free if len(free) >= len(lane) else offer.cpus, len(lane))[0].cores if index else lane
        used.update(cores)
        share = max(1, len(cores) // per_node)
        nodes.append(
            [
                Spot(
                    index * per_node + at,
                    cores[at * share % len(cores) :][:share],
                    offer.gpus[at] if on_gpus else None,
                )
                for at in range(per_node)
            ]
        )
    return nodes


def check_cores(cores: int, per_node: int) -> None:
    """Ranks wait by spinning, so two on a core would time the scheduler."""
    if cores < per_node:
        raise UserError(
            f"{per_node} ranks on a node need a core each, and a lane has {cores}. Raise `threads` or `rank_nodes`,"
            " or lower `ranks`."
        )

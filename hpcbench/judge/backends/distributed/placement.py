"""Which rank runs on which node, cores and GPU. These functions only compute: they look at no machine."""

from collections.abc import Sequence
from dataclasses import dataclass

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.judge.host.gpus import Gpu
from hpcbench.judge.host.lanes import Cpu, plan_lanes


@dataclass(frozen=True)
class NodeResources:
    """What a node has for ranks."""

    name: str
    machine: str  # its boot id: two nodes of a test cluster are one machine
    platform: str
    cpus: tuple[Cpu, ...]
    gpus: tuple[Gpu, ...]


@dataclass(frozen=True)
class RankPlacement:
    """Where one rank runs on its node."""

    rank: int
    cores: tuple[int, ...]
    gpu: Gpu | None


def ranks_per_node(grading: Grading) -> int:
    """Return how many ranks each node gets. Raises UserError unless all get as many."""
    if grading.ranks % grading.rank_nodes:
        raise UserError(
            f"ranks is {grading.ranks}, and rank_nodes is {grading.rank_nodes}. Make ranks a multiple of rank_nodes."
        )
    return grading.ranks // grading.rank_nodes


def place(
    nodes: Sequence[NodeResources], lane: tuple[int, ...], per_node: int, *, on_gpus: bool
) -> list[list[RankPlacement]]:
    """Return each node's ranks. The first node is the judge's, and `lane` has the cores that it gives.

    Every other node gives as many cores, and the ranks of a node get equal shares of them.
    """
    used_by_machine: dict[str, set[int]] = {}
    placements = []
    for node_index, node in enumerate(nodes):
        _check_node(node, nodes[0], per_node, on_gpus=on_gpus)
        used = used_by_machine.setdefault(node.machine, set())
        cores = lane if node_index == 0 else _choose_cores(node, len(lane), used)
        used.update(cores)
        share = max(1, len(cores) // per_node)
        ranks = []
        for index in range(per_node):
            first = index * share % len(cores)  # ranks that are not timed may outnumber the cores
            gpu = node.gpus[index] if on_gpus else None
            ranks.append(RankPlacement(node_index * per_node + index, cores[first : first + share], gpu))
        placements.append(ranks)
    return placements


def _check_node(node: NodeResources, judge: NodeResources, per_node: int, *, on_gpus: bool) -> None:
    if node.platform != judge.platform:  # a source is built once, for the judge's processor
        raise UserError(f"{node.name} is a {node.platform}, and the judge's node is a {judge.platform}.")
    if on_gpus and len(node.gpus) < per_node:
        raise UserError(f"{node.name} has {len(node.gpus)} GPU(s) for {per_node} ranks. Each rank needs its own.")


def _choose_cores(node: NodeResources, count: int, used: set[int]) -> tuple[int, ...]:
    """Return this many of the node's cores. They are none of those `used` on the same machine, if enough are free."""
    free = [cpu for cpu in node.cpus if cpu.id not in used]
    return plan_lanes(free if len(free) >= count else node.cpus, count)[0].cores


def check_cores(cores: int, per_node: int) -> None:
    """Raise UserError unless each rank has a core. Ranks wait by spinning, so two on one would time the scheduler."""
    if cores < per_node:
        raise UserError(
            f"{per_node} ranks on a node need a core each, and a lane has {cores}. Raise `threads` or `rank_nodes`,"
            " or lower `ranks`."
        )

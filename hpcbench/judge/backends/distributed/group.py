"""Placing a grade's ranks on their nodes, and calling all those of one side as if they were one worker."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace

from hpcbench.core.grade import Source
from hpcbench.judge.backends.distributed.links import NodeLinks, RemoteNode
from hpcbench.judge.backends.distributed.node import Node
from hpcbench.judge.backends.distributed.placement import NodeResources, RankPlacement, place, ranks_per_node
from hpcbench.judge.backends.distributed.pmi import first_entries
from hpcbench.judge.backends.distributed.runtimes import NodeNetwork, Runtimes
from hpcbench.judge.backends.shared.arena import HostArena
from hpcbench.judge.backends.shared.worker import START_LIMIT_S
from hpcbench.judge.config import Peers
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.lanes import Lane, hold, read_cpu
from hpcbench.judge.protocol.remote_call import call_of
from hpcbench.kernels.manifest import Intent, Kernel, Sizes
from hpcbench.kernels.reference import Array
from hpcbench.kernels.split import part

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Deployment:
    """One grade's nodes, each with its arenas open."""

    nodes: NodeLinks
    placements: list[list[RankPlacement]]  # by node
    lane: Lane  # widened to all the cores that ranks use on the judge's machine
    arena: HostArena  # the arguments before they are split. The judge writes and reads it, and no rank does
    context: GradeContext
    side_numbers: Iterator[int]


@contextmanager
def deploy(
    kernel: Kernel,
    gathered: Kernel,
    sizes: Sequence[Sizes],
    runtimes: Runtimes,
    peers: Peers,
    context: GradeContext,
    *,
    uses_gpus: bool,
) -> Iterator[Deployment]:
    """Open the grade's nodes, with room for each of `sizes`. Leaving this ends every rank on every node.

    `gathered` is the kernel as the judge sees it, with every rank's copy of each output that is not split.
    """
    grading = context.grading
    lane = context.lane
    per_node = ranks_per_node(grading)
    with ExitStack() as stack:
        local = stack.enter_context(closing(Node(runtimes, [read_cpu(core) for core in lane.cores])))
        remotes = []
        for address in peers.find(grading.rank_nodes - 1):
            remotes.append(stack.enter_context(closing(RemoteNode(address, peers.key))))
        nodes = NodeLinks(local, remotes)
        resources = nodes.call_all(call_of(Node.resources, uses_gpus))
        placements = place(resources, lane.cores, per_node, on_gpus=uses_gpus)
        networks = _networks(remotes, resources, placements)
        nodes.call_each(
            [
                call_of(Node.open, kernel, list(sizes), grading, context.isolation, ranks, network)
                for ranks, network in zip(placements, networks, strict=True)
            ]
        )
        wider_lane = replace(lane, cores=_cores_on_this_machine(lane, resources, placements))
        arena = stack.enter_context(closing(HostArena(gathered, sizes, context.toolkit.routines, lane.cores)))
        yield Deployment(nodes, placements, wider_lane, arena, context, itertools.count())


def _networks(
    remotes: Sequence[RemoteNode], resources: Sequence[NodeResources], placements: Sequence[Sequence[RankPlacement]]
) -> list[NodeNetwork]:
    """Return how each node's ranks reach the rest."""
    own_address = remotes[0].judge_address if remotes else LOOPBACK
    addresses = [own_address, *(remote.address for remote in remotes)]
    machine_is_shared = len({node.machine for node in resources}) < len(resources)
    networks = []
    for address, ranks in zip(addresses, placements, strict=True):
        gpus = tuple(rank.gpu for rank in ranks if rank.gpu)
        networks.append(NodeNetwork(address, len(resources), machine_is_shared, gpus))
    return networks


def _cores_on_this_machine(
    lane: Lane, resources: Sequence[NodeResources], placements: Sequence[Sequence[RankPlacement]]
) -> tuple[int, ...]:
    """Return the lane's cores, and those of any other node that is the same machine."""
    cores = list(lane.cores)
    for node, ranks in zip(resources, placements, strict=True):
        if node.machine == resources[0].machine:
            cores += [core for rank in ranks for core in rank.cores]
    return tuple(dict.fromkeys(cores))


class RankGroup:
    """All the ranks of one side of a grade. It is a Callee: see shared/worker.py."""

    def __init__(self, deployment: Deployment, source: Source, program: bytes) -> None:
        """Start the ranks, let them find each other, and have them load the program."""
        self._deployment = deployment
        self._nodes = deployment.nodes
        self._side = next(deployment.side_numbers)
        start = time.perf_counter_ns()
        with hold(deployment.lane.cores, alone=False):
            self._nodes.call_all(call_of(Node.start, self._side, source))
            self._connect_ranks()
        self._nodes.call_all(call_of(Node.deliver, self._side, program))
        self._turn(deployment.context.grading.build_timeout, "Loading it", timed=False)
        deployment.context.phases.build += time.perf_counter_ns() - start

    def call(self, limit_s: float, *, timed: bool, warm_up: bool = False) -> int:
        """Scatter what the judge's arena holds, call every rank, and gather into that arena. Return nanoseconds."""
        self._scatter()
        ns = self._turn(limit_s, "A call", timed=timed)
        self._gather()
        self._deployment.context.phases.kernels += ns
        return ns

    def audit(self) -> None:
        self._nodes.call_all(call_of(Node.audit, self._side))

    def _connect_ranks(self) -> None:
        """At each barrier of the starting ranks, give every node the PMI entries of all, until the ranks are ready."""
        placements = self._deployment.placements
        entries = first_entries(len(placements), len(placements[0]))
        while entries:
            by_node = self._nodes.call_all(call_of(Node.join, self._side, entries), limit_s=START_LIMIT_S)
            entries = {}
            for known in by_node:
                entries |= known or {}

    def _scatter(self) -> None:
        arena = self._deployment.arena
        args = arena.kernel.manifest.args
        inputs = [name for name in arena.views if args[name].intent is not Intent.OUT]
        scalars = {name: value for name, value in arena.loaded.values.items() if not args[name].shape}
        draw = replace(arena.loaded, values=scalars)
        calls = []
        for ranks in self._deployment.placements:
            parts = [{name: self._part(name, placement.rank) for name in inputs} for placement in ranks]
            calls.append(call_of(Node.load, self._side, draw, parts))
        self._nodes.call_each(calls)

    def _gather(self) -> None:
        by_node = self._nodes.call_all(call_of(Node.outputs, self._side))
        for rank, outputs in enumerate(itertools.chain.from_iterable(by_node)):
            for name, output in outputs.items():
                target = self._part(name, rank)
                target[...] = output.reshape(target.shape)

    def _part(self, name: str, rank: int) -> Array:
        """Return a view of one rank's part of an array in the judge's arena."""
        arena = self._deployment.arena
        ranks = self._deployment.context.grading.ranks
        return part(arena.kernel.manifest.args[name], arena.views[name], arena.loaded.sizes, rank, ranks)

    def _turn(self, limit_s: float, what: str, *, timed: bool) -> int:
        """Run the ranks' next step. Return the nanoseconds from before the first is thawed until all are frozen."""
        call = call_of(Node.turn, self._side, limit_s, what)
        # In a timed turn the caller holds the cores. On shared cores each message would wait for a time slice.
        with nullcontext() if timed else hold(self._deployment.lane.cores, alone=True):
            start = time.perf_counter_ns()
            self._nodes.call_all(call, limit_s=limit_s)
            return time.perf_counter_ns() - start

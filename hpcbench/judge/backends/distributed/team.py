"""Placing a grade's ranks on their nodes, and calling all those of one side as if they were one worker."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from hpcbench.core.grade import Source
from hpcbench.judge.backends.cpu.arena import HostArena
from hpcbench.judge.backends.cpu.worker import START_LIMIT_S
from hpcbench.judge.backends.distributed.links import Nodes, Remote
from hpcbench.judge.backends.distributed.node import Node
from hpcbench.judge.backends.distributed.placement import Spot, place, ranks_per_node
from hpcbench.judge.backends.distributed.pmi import first_entries
from hpcbench.judge.backends.distributed.runtimes import Runtimes, Wiring
from hpcbench.judge.config import Peers
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.lanes import Lane, hold, read_cpu
from hpcbench.kernels.manifest import Intent, Kernel, Sizes
from hpcbench.kernels.reference import Draw
from hpcbench.kernels.split import part

LOOPBACK = "127.0.0.1"


class Whole(HostArena):
    """The arguments before they are split. The edge cases and the rounds write and read here, and no rank does."""

    draw: Draw

    def load(self, draw: Draw) -> None:
        super().load(draw)
        self.draw = draw


@dataclass(frozen=True)
class Deployment:
    """One grade's nodes, with their arenas."""

    nodes: Nodes
    spots: list[list[Spot]]  # by node
    lane: Lane  # widened to all the cores that ranks use on the judge's machine
    whole: Whole
    context: GradeContext
    sides: Iterator[int]


@contextmanager
def deploy(
    kernel: Kernel,
    gathered: Kernel,
    sizes: Sequence[Sizes],
    runtimes: Runtimes,
    peers: Peers,
    context: GradeContext,
    gpus: bool,
) -> Iterator[Deployment]:
    """It has room for each of `sizes`. Leaving it ends every rank on every node."""
    grading, lane = context.grading, context.lane
    per_node = ranks_per_node(grading)
    with ExitStack() as stack:
        local = stack.enter_context(closing(Node(runtimes, list(map(read_cpu, lane.cores)))))
        remotes = [stack.enter_context(closing(Remote(at, peers.key))) for at in peers.find(grading.rank_nodes - 1)]
        nodes = Nodes(local, remotes)
        offers = nodes.all("offer", gpus)
        spots = place(offers, lane.cores, per_node, on_gpus=gpus)
        addresses = [remotes[0].own_address if remotes else LOOPBACK, *(remote.address for remote in remotes)]
        one_machine = len({offer.machine for offer in offers}) < len(offers)
        shared = (kernel, list(sizes), grading, context.isolation)
        wirings = [
            Wiring(address, len(offers), one_machine, tuple(spot.gpu for spot in own if spot.gpu))
            for address, own in zip(addresses, spots, strict=True)
        ]
        nodes.each("open", [(*shared, *own) for own in zip(spots, wirings, strict=True)])
        here = (own for offer, own in zip(offers, spots, strict=True) if offer.machine == offers[0].machine)
        cores = tuple(dict.fromkeys((*lane.cores, *(core for own in here for spot in own for core in spot.cores))))
        whole = stack.enter_context(closing(Whole(gathered, sizes, context.toolkit.routines, lane.cores)))
        yield Deployment(nodes, spots, replace(lane, cores=cores), whole, context, itertools.count())


class Team:
    def __init__(self, deployment: Deployment, source: Source, program: bytes) -> None:
        self._deployment, self._nodes, self._side = deployment, deployment.nodes, next(deployment.sides)
        start = time.perf_counter_ns()
        with hold(deployment.lane.cores, alone=False):
            self._nodes.all("start", self._side, source)
            entries = first_entries(len(deployment.spots), len(deployment.spots[0]))
            while known := list(filter(None, self._nodes.all("join", self._side, entries, limit_s=START_LIMIT_S))):
                entries = {key: value for each in known for key, value in each.items()}
        self._nodes.all("deliver", self._side, program)
        self._turn(deployment.context.grading.build_timeout, "Loading it", timed=False)
        deployment.context.phases.build += time.perf_counter_ns() - start

    def call(self, limit_s: float, *, timed: bool, warm_up: bool = False) -> int:
        """Scatters what the whole arena holds, calls every rank, and gathers into that arena. Returns nanoseconds."""
        deployment, whole = self._deployment, self._deployment.whole
        args, draw, ranks = whole.kernel.manifest.args, whole.draw, deployment.context.grading.ranks
        inputs = [name for name in whole.views if args[name].intent is not Intent.OUT]
        scalars = replace(draw, values={name: value for name, value in draw.values.items() if not args[name].shape})
        parts = [
            [
                {name: part(args[name], whole.views[name], draw.sizes, spot.rank, ranks) for name in inputs}
                for spot in own
            ]
            for own in deployment.spots
        ]
        self._nodes.each("load", [(self._side, scalars, own) for own in parts])
        ns = self._turn(limit_s, "A call", timed=timed)
        for rank, outputs in enumerate(itertools.chain.from_iterable(self._nodes.all("outputs", self._side))):
            for name, output in outputs.items():
                target = part(args[name], whole.views[name], draw.sizes, rank, ranks)
                target[...] = output.reshape(target.shape)
        deployment.context.phases.kernels += ns
        return ns

    def audit(self) -> None:
        self._nodes.all("audit", self._side)

    def _turn(self, limit_s: float, what: str, *, timed: bool) -> int:
        """One clock, from before the first rank is thawed until the last is known to be frozen."""
        with ExitStack() as stack:
            if not timed:  # else the caller holds them. On shared cores each message would wait for a time slice.
                stack.enter_context(hold(self._deployment.lane.cores, alone=True))
            start = time.perf_counter_ns()
            self._nodes.all("turn", self._side, limit_s, what, limit_s=limit_s)
            return time.perf_counter_ns() - start

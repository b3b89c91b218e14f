"""Checking and timing a source that runs as ranks: the protocols mw4x5-mpi, mw4x5-dist and mw4x5-dist-gloo."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from hpcbench.core.files import read_text
from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Baseline, Device, Isolation, Language, Status
from hpcbench.judge.backends.cpu.rounds import BASELINE_LIMIT_S, CpuRounds, time_alone
from hpcbench.judge.backends.distributed.allocation import AllocatedNodes, other_nodes
from hpcbench.judge.backends.distributed.checks import check_ranks, has_gpus, network_of, on_gpus
from hpcbench.judge.backends.distributed.mpi import build
from hpcbench.judge.backends.distributed.runtimes import Runtimes
from hpcbench.judge.backends.distributed.team import Deployment, Team, deploy
from hpcbench.judge.config import Peers
from hpcbench.judge.errors import SubmissionError, baseline_at_fault
from hpcbench.judge.host.context import GradeContext, PhaseTimes
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.judge.host.waiting import in_turn
from hpcbench.judge.protocol.backend import GradeOrder, Measurement
from hpcbench.judge.protocol.edges import BASELINE_EDGE_LIMIT_S, Edge, check_edges, make_edges
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.kernels.sizes import check_enough_to_split
from hpcbench.kernels.split import GatheredReference

NO_PROFILE = "There is no profile of ranks: this is a plain preview."


@dataclass(frozen=True)
class PreparedDistributedKernel:
    kernel: Kernel
    reference: GatheredReference
    edges: list[Edge]
    source: Source
    program: bytes


def baseline_source(kernel: Kernel, device: Device) -> Source:
    if kernel.baseline(None, device) is Baseline.TORCH:
        return Source(language=Language.PYTHON, source=read_text(kernel.torch_source()))
    assert kernel.reference_c is not None
    return Source(language=Language.C, source=read_text(kernel.reference_c))


class Ranks:
    """What a judge's two multi-node devices share."""

    def __init__(self, toolkit: Toolkit, seeds: Seeds, peers: Peers | None, private: Sequence[Path]) -> None:
        self._runtimes, self._seeds = Runtimes(toolkit), seeds
        self._allocation = AllocatedNodes(private)
        self._peers = peers or self._allocation.peers
        self._beyond_the_lane = threading.Lock()  # other nodes and GPUs serve one grade at a time
        self.backends = {device: DistributedBackend(self, device, seeds) for device in Device if device.has_ranks}

    def close(self) -> None:
        self._allocation.close()

    def check_nodes(self, grading: Grading) -> None:
        if self._peers is self._allocation.peers:
            other_nodes(grading.rank_nodes - 1)

    @staticmethod
    def recorded(order: GradeOrder, isolation: Isolation, protocol: str) -> dict[str, object]:
        """A grade's fields. A time taken on gloo has a protocol of its own, so it is never pooled with a GPU's."""
        return {
            "protocol": protocol + "-gloo" * (order.device.is_gpu and not has_gpus()),
            "ranks": order.grading.ranks,
            "rank_nodes": order.grading.rank_nodes,
            "rank_network": network_of(order.grading, isolation),
        }

    @contextmanager
    def deploy(
        self, prepared: PreparedDistributedKernel, inputs: Sequence[Sizes], device: Device, context: GradeContext
    ) -> Iterator[Deployment]:
        """Its arenas' sizes are the preset's, and so tell a rank nothing of the hidden sizes."""
        kernel, gpus = prepared.kernel, on_gpus(device)
        sizes = [kernel.sizes(context.grading.preset), *inputs, *(edge.draw.sizes for edge in prepared.edges)]
        with (
            in_turn(self._beyond_the_lane) if gpus or context.grading.rank_nodes > 1 else nullcontext(),
            deploy(kernel, prepared.reference.kernel, sizes, self._runtimes, self._peers, context, gpus) as deployment,
        ):
            yield deployment


class DistributedBackend:
    def __init__(self, ranks: Ranks, device: Device, seeds: Seeds) -> None:
        self._ranks, self._device, self._seeds = ranks, device, seeds
        self._prepared: dict[Hashable, PreparedDistributedKernel] = {}

    def prepare(self, kernel: Kernel, context: GradeContext) -> Baseline:
        """Each grade checks the baseline against NumPy again, since it has to start it anyway."""
        check_ranks([kernel], self._device, context.grading, len(context.lane.cores))
        self._ranks.check_nodes(context.grading)
        self._prepare(kernel, context)
        return kernel.baseline(context.grading.baseline, self._device)

    def time_baseline(self, kernel: Kernel, context: GradeContext) -> int:
        prepared, sizes = self._prepare(kernel, context), kernel.sizes(context.grading.preset)
        with self._ranks.deploy(prepared, [], self._device, context) as deployment:
            baseline = _baseline(prepared, deployment)
            return time_alone(baseline, prepared.reference, sizes, deployment.whole, deployment.lane)

    def check_baseline(self, kernel: Kernel, cases: Sequence[Edge], context: GradeContext) -> None:
        """Against NumPy, at the edge cases and at these. Nothing is timed, so ranks may share cores."""
        prepared = self._prepare(kernel, context)
        cases = [
            replace(case, expected=prepared.reference.copied(dict(case.expected), case.draw.sizes)) for case in cases
        ]
        with self._ranks.deploy(prepared, [case.draw.sizes for case in cases], self._device, context) as deployment:
            check_edges(_baseline(prepared, deployment), cases, deployment.whole, BASELINE_LIMIT_S)

    def measure(self, order: GradeOrder, inputs: Sequence[Sizes], context: GradeContext) -> Measurement:
        if not order.kernel.allows(order.source.language, self._device):
            raise SubmissionError(
                Status.UNSUPPORTED, f"{order.kernel.id} does not take {order.source.language} on {self._device}."
            )
        prepared, program = self._prepare(order.kernel, context), build(order.source, context)
        with self._ranks.deploy(prepared, inputs, self._device, context) as deployment:
            sides = _baseline(prepared, deployment), Team(deployment, order.source, program)
            seeds = self._seeds.for_grade()
            rounds = CpuRounds(prepared.reference, deployment.whole, *sides, seeds, order.grading.call_timeout)
            rounds.examine(order.kind, prepared.edges, inputs, deployment.lane)
        within_the_lane = order.grading.rank_nodes == 1 and not on_gpus(self._device)  # whose speed sets the floor
        return Measurement(rounds.timings, rounds.suspect if within_the_lane else None, NO_PROFILE * order.profile)

    def close(self) -> None:
        """Its ranks end with their grades."""

    def _prepare(self, kernel: Kernel, context: GradeContext) -> PreparedDistributedKernel:
        preset, ranks = context.grading.preset, context.grading.ranks
        if (key := (kernel.folder, str(kernel.sizes(preset)), ranks)) not in self._prepared:
            check_enough_to_split(kernel, preset, ranks)
            reference, source = GatheredReference(kernel, ranks), baseline_source(kernel, self._device)
            edges = make_edges(reference, preset, self._seeds.within(kernel.id))
            with baseline_at_fault():
                program = build(source, replace(context, phases=PhaseTimes()))
            self._prepared[key] = PreparedDistributedKernel(kernel, reference, edges, source, program)
        return self._prepared[key]


def _baseline(prepared: PreparedDistributedKernel, deployment: Deployment) -> Team:
    """The baseline's ranks. They run the edge cases first, as a candidate's do, so neither side starts colder."""
    with baseline_at_fault():
        team = Team(deployment, prepared.source, prepared.program)
        check_edges(team, prepared.edges, deployment.whole, BASELINE_EDGE_LIMIT_S)
    return team

"""Checking and timing a source that runs as ranks: the protocols mw4x5-mpi, mw4x5-dist and mw4x5-dist-gloo."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Baseline, Device, Isolation, Status
from hpcbench.core.wire import Description
from hpcbench.judge.backends.distributed.allocation import AllocatedNodes, other_nodes
from hpcbench.judge.backends.distributed.checks import check_ranks, has_gpus, network_of, on_gpus
from hpcbench.judge.backends.distributed.describe import describe_ranks
from hpcbench.judge.backends.distributed.group import Deployment, RankGroup, deploy
from hpcbench.judge.backends.distributed.mpi import build
from hpcbench.judge.backends.distributed.runtimes import Runtimes
from hpcbench.judge.backends.shared.rounds import HostRounds, check_edges, time_alone
from hpcbench.judge.errors import SubmissionError, baseline_at_fault
from hpcbench.judge.host.context import GradeContext, PhaseTimes
from hpcbench.judge.host.waiting import in_turn
from hpcbench.judge.protocol.backend import Backend, BackendResources, GradeOrder, Measurement
from hpcbench.judge.protocol.baseline import default_baseline_source
from hpcbench.judge.protocol.cache import OnceCache
from hpcbench.judge.protocol.edges import BASELINE_EDGE_LIMIT_S, EdgeCase, make_edges
from hpcbench.judge.protocol.schedule import BASELINE_LIMIT_S, protocol_of
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.kernels.sizes import check_enough_to_split
from hpcbench.kernels.split import GatheredReference

NO_PROFILE = "There is no profile of ranks: this is a plain preview."


@dataclass(frozen=True)
class PreparedDistributedKernel:
    """What all the grades of one kernel on one number of ranks share."""

    kernel: Kernel
    device: Device
    reference: GatheredReference
    edges: list[EdgeCase]
    source: Source  # the baseline
    program: bytes  # the baseline, as its ranks load it


class DistributedBackend(Backend):
    """Runs each side as a group of ranks, and times it from the first rank's start to the last one's end."""

    def __init__(self, resources: BackendResources) -> None:
        super().__init__(resources)
        self._runtimes = Runtimes(resources.toolkit)
        self._allocation = AllocatedNodes(resources.private)
        self._peers = resources.config.peers or self._allocation.peers
        self._beyond_the_lane = threading.Lock()  # other nodes and GPUs serve one grade at a time
        self._kernels = OnceCache[PreparedDistributedKernel]()

    def prepare(self, kernel: Kernel, device: Device, context: GradeContext) -> Baseline:
        """Build the baseline, but leave its check against NumPy to each grade, which has to start it anyway."""
        check_ranks([kernel], device, context.grading, len(context.lane.cores))
        if self._peers is self._allocation.peers:
            other_nodes(context.grading.rank_nodes - 1)  # it raises if the allocation has too few
        self._prepared(kernel, device, context)
        return kernel.baseline(context.grading.baseline, device)

    def time_baseline(self, kernel: Kernel, device: Device, context: GradeContext) -> int:
        prepared = self._prepared(kernel, device, context)
        sizes = kernel.sizes(context.grading.preset)
        with self._deploy(prepared, [], context) as deployment:
            baseline = _start_baseline(prepared, deployment)
            return time_alone(baseline, prepared.reference, sizes, deployment.arena, deployment.lane)

    def measure(self, order: GradeOrder, inputs: Sequence[Sizes], context: GradeContext) -> Measurement:
        language = order.source.language
        if not order.kernel.allows(language, order.device):
            raise SubmissionError(Status.UNSUPPORTED, f"{order.kernel.id} does not take {language} on {order.device}.")
        prepared = self._prepared(order.kernel, order.device, context)
        program = build(order.source, context)
        with self._deploy(prepared, inputs, context) as deployment:
            rounds = HostRounds(
                reference=prepared.reference,
                arena=deployment.arena,
                baseline=_start_baseline(prepared, deployment),
                candidate=RankGroup(deployment, order.source, program),
                seeds=self.resources.seeds.for_grade(),
                call_timeout=order.grading.call_timeout,
            )
            rounds.run(order.kind, prepared.edges, inputs, deployment.lane)
        # The floor comes from the speed of the lane's own cores, so it holds only for ranks that run on them.
        within_the_lane = order.grading.rank_nodes == 1 and not on_gpus(order.device)
        return Measurement(
            rounds.timings,
            suspect=rounds.suspect if within_the_lane else None,
            detail=NO_PROFILE if order.profile else "",
        )

    def check_baseline(self, kernel: Kernel, device: Device, cases: Sequence[EdgeCase], context: GradeContext) -> None:
        """Check the baseline at the edge cases and at these. Nothing is timed, so ranks may share cores."""
        prepared = self._prepared(kernel, device, context)
        gathered_cases = [
            replace(case, expected=prepared.reference.copied(dict(case.expected), case.draw.sizes)) for case in cases
        ]
        with self._deploy(prepared, [case.draw.sizes for case in cases], context) as deployment:
            check_edges(_start_baseline(prepared, deployment), gathered_cases, deployment.arena, BASELINE_LIMIT_S)

    def close(self) -> None:
        self._allocation.close()

    @classmethod
    def grade_fields(cls, order: GradeOrder, isolation: Isolation) -> dict[str, object]:
        protocol = protocol_of(order)
        if order.device.is_gpu and not has_gpus():
            protocol += "-gloo"  # so that its times are never pooled with a GPU's
        return {
            "protocol": protocol,
            "ranks": order.grading.ranks,
            "rank_nodes": order.grading.rank_nodes,
            "rank_network": network_of(order.grading, isolation),
        }

    @classmethod
    def describe(cls, kernel: Kernel, plain: Description, grading: Grading) -> Description:
        return describe_ranks(kernel, plain, grading)

    def _prepared(self, kernel: Kernel, device: Device, context: GradeContext) -> PreparedDistributedKernel:
        preset = context.grading.preset
        ranks = context.grading.ranks

        def prepare() -> PreparedDistributedKernel:
            check_enough_to_split(kernel, preset, ranks)
            reference = GatheredReference(kernel, ranks)
            source = default_baseline_source(kernel, device)
            edges = make_edges(reference, preset, self.resources.seeds.within(kernel.id))
            with baseline_at_fault():
                program = build(source, replace(context, phases=PhaseTimes()))
            return PreparedDistributedKernel(kernel, device, reference, edges, source, program)

        # The key has the sizes themselves, since a scaling study changes those of one preset.
        return self._kernels.get((kernel.folder, device, str(kernel.sizes(preset)), ranks), prepare)

    @contextmanager
    def _deploy(
        self, prepared: PreparedDistributedKernel, inputs: Sequence[Sizes], context: GradeContext
    ) -> Iterator[Deployment]:
        """Open the nodes for one grade. Their arenas fit the preset too, and so tell nothing of the hidden sizes."""
        kernel = prepared.kernel
        gathered = prepared.reference.kernel
        uses_gpus = on_gpus(prepared.device)
        sizes = [kernel.sizes(context.grading.preset), *inputs, *(edge.draw.sizes for edge in prepared.edges)]
        goes_beyond_the_lane = uses_gpus or context.grading.rank_nodes > 1
        with (
            in_turn(self._beyond_the_lane) if goes_beyond_the_lane else nullcontext(),
            deploy(kernel, gathered, sizes, self._runtimes, self._peers, context, uses_gpus=uses_gpus) as deployment,
        ):
            yield deployment


def _start_baseline(prepared: PreparedDistributedKernel, deployment: Deployment) -> RankGroup:
    """Start the baseline's ranks. They run the edge cases first, as a candidate's do, so neither starts colder."""
    with baseline_at_fault():
        baseline = RankGroup(deployment, prepared.source, prepared.program)
        check_edges(baseline, prepared.edges, deployment.arena, BASELINE_EDGE_LIMIT_S)
    return baseline

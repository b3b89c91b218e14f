"""The shape of a job: which role runs on which node, with which GPUs. Every function here is pure."""

import math
from collections.abc import Sequence

from hpcbench.core.errors import UserError
from hpcbench.core.settings import Conditions, Operations
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Device, Engine, Role
from hpcbench.store.jobs import Placement

GPU_ENGINES = (Engine.VLLM, Engine.SGLANG)
MAX_PLACEMENTS = 1024  # in one job
MAX_PLACEMENT_GPUS = 1024


def place_wave(setup: Setup, slots: int, *, shared_server: bool = False) -> tuple[Placement, ...]:
    """Place the roles of a wave that owes this many slots. With fewer slots than `agents`, every role shrinks."""
    conditions = setup.conditions
    operations = setup.operations
    workers = min(operations.agents, slots)
    share = workers / operations.agents
    layout = _JobLayout(operations)
    if conditions.engine not in (None, Engine.ENDPOINT) and not shared_server:
        layout.add_replicas(conditions, share)
    for _ in range(layout.count_nodes(operations.judge_nodes, share)):
        layout.add_judge([setup])
    agent_ranks = min(workers, layout.count_nodes(operations.agent_nodes or 1, share))
    for rank in range(agent_ranks):
        node = layout.new_node() if operations.agent_nodes else 0
        own_workers = len(range(rank, workers, agent_ranks))
        layout.add(Role.AGENT, node, operations.agent_gpus, workers=own_workers)
    if conditions.engine is Engine.ENDPOINT:
        layout.add(Role.INFERENCE, layout.placements[-1].node, 0)  # it only checks the endpoint, so it needs no node
    return tuple(layout.placements)


def place_pass(setup: Setup, kernels: int, timed: Sequence[Setup] = ()) -> tuple[Placement, ...]:
    """Place the judges of a pass over this many kernels. Each gets all that any of the `timed` setups needs."""
    layout = _JobLayout(setup.operations)
    judges = min(kernels, layout.count_nodes(setup.operations.judge_nodes, 1))
    for _ in range(judges):
        layout.add_judge([setup, *timed])
    return tuple(layout.placements)


def place_server(setup: Setup) -> tuple[Placement, ...]:
    """Place the replicas of a `serve` job."""
    layout = _JobLayout(setup.operations)
    layout.add_replicas(setup.conditions, 1)
    return tuple(layout.placements)


def is_one_node(operations: Operations) -> bool:
    """Whether all roles of a job share one node."""
    return operations.packed or operations.executor == "local"


def gpus_per_node(placements: Sequence[Placement]) -> int:
    """Return how many GPUs the job's fullest node needs."""
    return max((gpu + 1 for placement in placements for gpu in placement.gpus), default=0)


def node_hours_at_most(setup: Setup, slots: int, nodes: int) -> float:
    """Return a wave's node-hours if every episode spends its whole time budget. Loading the model comes on top."""
    rounds = math.ceil(slots / setup.operations.agents)
    return nodes * rounds * setup.conditions.budget_time / 3600


class _JobLayout:
    """A job's placements, as they are added. A `share` is the part of its full size that the job needs."""

    def __init__(self, operations: Operations) -> None:
        self._operations = operations
        self.placements: list[Placement] = []

    def count_nodes(self, nodes: int, share: float) -> int:
        """Return how many nodes a role gets that has `nodes` at full size."""
        return 1 if is_one_node(self._operations) else math.ceil(nodes * share)

    def new_node(self) -> int:
        """Return the index of the first node that is still empty, or of the only node."""
        if is_one_node(self._operations):
            return 0
        return 1 + max((placement.node for placement in self.placements), default=-1)

    def add(self, role: Role, node: int, gpus: int, workers: int = 0, lends_to: int | None = None) -> None:
        """Add the role's next rank, with the node's next free GPUs."""
        if len(self.placements) == MAX_PLACEMENTS or gpus > MAX_PLACEMENT_GPUS:
            raise UserError(
                f"a job would have over {MAX_PLACEMENTS:,} processes of its roles, or one with over"
                f" {MAX_PLACEMENT_GPUS:,} GPUs. Lower the {role} role's nodes, replicas, ranks or GPUs."
            )
        rank = sum(placement.role is role for placement in self.placements)
        taken = sum(len(placement.gpus) for placement in self.placements if placement.node == node)
        own = tuple(range(taken, taken + gpus))
        self.placements.append(Placement(role=role, rank=rank, node=node, gpus=own, workers=workers, lends_to=lends_to))

    def add_judge(self, setups: Sequence[Setup]) -> None:
        """Add one judge. If a source's ranks span nodes, it has a process on each of them."""
        gpus = self._count_judge_gpus(setups)
        nodes = 1
        for setup in setups:
            if not setup.device.has_ranks:
                continue
            nodes = max(nodes, setup.conditions.rank_nodes)
            if setup.device.is_gpu and self._operations.gpus_per_node:  # each of torch's ranks gets a GPU
                gpus = max(gpus, setup.conditions.ranks // setup.conditions.rank_nodes)
        self.add(Role.JUDGE, self.new_node(), gpus)
        judge = self.placements[-1].rank
        for _ in range(nodes - 1):
            self.add(Role.JUDGE, self.new_node(), gpus, lends_to=judge)

    def add_replicas(self, conditions: Conditions, share: float) -> None:
        """Add the model's servers.

        A replica of `pipeline_parallel` stages takes that many consecutive ranks, on as many nodes. Such a set of
        nodes is a group, and may hold several replicas.
        """
        operations = self._operations
        stages = conditions.pipeline_parallel
        gpus = self._count_replica_gpus(conditions)
        groups = max(1, (operations.inference_nodes or 1) // stages)
        if operations.replicas:
            replicas = operations.replicas
        elif conditions.engine in GPU_ENGINES and operations.inference_gpus:
            replicas = groups * max(1, operations.inference_gpus // gpus)
        else:
            replicas = groups
        if operations.inference_nodes:
            per_group = math.ceil(replicas / groups)
        elif gpus:
            per_group = max(1, operations.gpus_per_node // gpus)
        else:
            per_group = 1
        for replica in range(math.ceil(replicas * share)):
            first_node = replica // per_group * stages
            for stage in range(stages):
                self.add(Role.INFERENCE, 0 if is_one_node(operations) else first_node + stage, gpus)

    def _count_judge_gpus(self, setups: Sequence[Setup]) -> int:
        """By default, a judge of GPU kernels takes all GPUs of a node of its own, and one GPU of a shared node."""
        operations = self._operations
        if operations.judge_gpus is not None:
            return operations.judge_gpus
        if all(setup.device is not Device.GPU for setup in setups):
            return 0
        return min(1, operations.gpus_per_node) if is_one_node(operations) else operations.gpus_per_node

    def _count_replica_gpus(self, conditions: Conditions) -> int:
        """Return the GPUs that one replica takes on each of its nodes."""
        if conditions.engine in GPU_ENGINES:
            return conditions.tensor_parallel
        if conditions.engine is Engine.ENDPOINT:
            return 0
        return self._operations.inference_gpus or 0

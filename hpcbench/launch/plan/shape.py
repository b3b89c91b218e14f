"""Which role sits on which node of a job, with which GPUs and cores. All pure."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpcbench.core.errors import UserError
from hpcbench.core.settings import Conditions, Operations
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Device, Engine, Role
from hpcbench.core.units import format_duration
from hpcbench.runtime.allocation import time_margin
from hpcbench.store.jobs import Placement

if TYPE_CHECKING:  # `status` comes here, and reads no layers
    from hpcbench.launch.config.layers import ResolvedSettings

GPU_ENGINES = (Engine.VLLM, Engine.SGLANG)
MAX_SEATS = 1024  # of one job
MAX_SEAT_GPUS = 1024


def one_node(operations: Operations) -> bool:
    return operations.packed or operations.executor == "local"


def replica_gpus(conditions: Conditions, operations: Operations) -> int:
    """GPUs that one replica takes on each of its nodes."""
    if conditions.engine in GPU_ENGINES:
        return conditions.tensor_parallel
    return 0 if conditions.engine is Engine.ENDPOINT else (operations.inference_gpus or 0)


def place_wave(setup: Setup, slots: int, *, shared_server: bool = False) -> tuple[Placement, ...]:
    """The seats of a wave that owes this many slots. With fewer slots than `agents`, every role shrinks."""
    conditions, operations = setup.conditions, setup.operations
    workers = min(operations.agents, slots)
    share = workers / operations.agents
    seats = _Seats(operations)
    serves = conditions.engine not in (None, Engine.ENDPOINT) and not shared_server
    if serves:
        seats.add_replicas(conditions, share)
    for _ in range(seats.nodes_for(operations.judge_nodes, share)):
        seats.add_judge([setup])
    ranks = min(workers, seats.nodes_for(operations.agent_nodes or 1, share))
    for rank in range(ranks):
        node = seats.new_node() if operations.agent_nodes else 0
        seats.add(Role.AGENT, node, operations.agent_gpus, workers=len(range(rank, workers, ranks)))
    if conditions.engine is Engine.ENDPOINT:
        seats.add(Role.INFERENCE, seats.seats[-1].node, 0)  # only checks the endpoint, so it needs no node
    return tuple(seats.seats)


def place_pass(setup: Setup, kernels: int, timed: Sequence[Setup] = ()) -> tuple[Placement, ...]:
    """Each judge gets all that any of the `timed` setups needs."""
    seats = _Seats(setup.operations)
    for _ in range(min(kernels, seats.nodes_for(setup.operations.judge_nodes, 1))):
        seats.add_judge([setup, *timed])
    return tuple(seats.seats)


def place_server(setup: Setup) -> tuple[Placement, ...]:
    seats = _Seats(setup.operations)
    seats.add_replicas(setup.conditions, 1)
    return tuple(seats.seats)


class _Seats:
    def __init__(self, operations: Operations) -> None:
        self.operations = operations
        self.seats: list[Placement] = []

    def nodes_for(self, nodes: int, share: float) -> int:
        return 1 if one_node(self.operations) else math.ceil(nodes * share)

    def new_node(self) -> int:
        return 0 if one_node(self.operations) else 1 + max((seat.node for seat in self.seats), default=-1)

    def add(self, role: Role, node: int, gpus: int, workers: int = 0, lends_to: int | None = None) -> None:
        if len(self.seats) == MAX_SEATS or gpus > MAX_SEAT_GPUS:
            raise UserError(
                f"a job would have over {MAX_SEATS:,} processes of its roles, or one with over {MAX_SEAT_GPUS:,} GPUs."
                f" Lower the {role} role's nodes, replicas, ranks or GPUs."
            )
        rank = sum(seat.role is role for seat in self.seats)
        taken = sum(len(seat.gpus) for seat in self.seats if seat.node == node)
        own = tuple(range(taken, taken + gpus))
        self.seats.append(Placement(role=role, rank=rank, node=node, gpus=own, workers=workers, lends_to=lends_to))

    def judge_gpus(self, setups: Sequence[Setup]) -> int:
        """By default, a judge of GPU kernels takes all of its own node's, and one of a shared node's."""
        operations = self.operations
        if operations.judge_gpus is not None or all(each.device is not Device.GPU for each in setups):
            return operations.judge_gpus or 0
        return min(1, operations.gpus_per_node) if one_node(operations) else operations.gpus_per_node

    def add_judge(self, setups: Sequence[Setup]) -> None:
        """A judge whose ranks span nodes takes a seat on each. Where there are GPUs, each of torch's ranks gets one."""
        spread = [each for each in setups if each.device.has_ranks]
        on_gpus = [each.conditions for each in spread if each.device.is_gpu and self.operations.gpus_per_node]
        gpus = max([self.judge_gpus(setups), *(each.ranks // each.rank_nodes for each in on_gpus)])
        self.add(Role.JUDGE, self.new_node(), gpus)
        judge = self.seats[-1].rank
        for _ in range(1, max((each.conditions.rank_nodes for each in spread), default=1)):
            self.add(Role.JUDGE, self.new_node(), gpus, lends_to=judge)

    def add_replicas(self, conditions: Conditions, share: float) -> None:
        """A replica of `pipeline_parallel` stages takes that many consecutive ranks, on as many nodes."""
        operations, stages = self.operations, conditions.pipeline_parallel
        gpus = replica_gpus(conditions, operations)
        groups = max(1, (operations.inference_nodes or 1) // stages)
        if conditions.engine in GPU_ENGINES and operations.inference_gpus:
            replicas = operations.replicas or groups * max(1, operations.inference_gpus // gpus)
        else:
            replicas = operations.replicas or groups
        if operations.inference_nodes:
            per_group = math.ceil(replicas / groups)
        else:
            per_group = max(1, operations.gpus_per_node // gpus) if gpus else 1
        for replica in range(math.ceil(replicas * share)):
            for stage in range(stages):
                self.add(Role.INFERENCE, 0 if one_node(operations) else replica // per_group * stages + stage, gpus)


def gpus_per_node(seats: Sequence[Placement]) -> int:
    return max((gpu + 1 for seat in seats for gpu in seat.gpus), default=0)


def check_shape(model: str | None, settings: "ResolvedSettings") -> None:
    """Refuses settings that no job could meet, naming the one to change."""
    conditions, operations = settings.conditions, settings.operations
    if (limit := operations.time_limit) and conditions.budget_time + 2 * time_margin(limit) > limit:
        raise UserError(
            f"{settings.origin('budget_time')}: a budget of {format_duration(conditions.budget_time)} and"
            f" {format_duration(2 * time_margin(limit))} to start and stop do not fit the time limit of"
            f" {format_duration(limit)} ({settings.origin('time_limit')}). Lower budget.time or raise time_limit."
        )
    if conditions.threads and operations.cpus_per_node and conditions.threads > operations.cpus_per_node:
        raise UserError(f"{settings.origin('threads')}: a node has only {operations.cpus_per_node} CPUs. Lower it.")
    if conditions.ranks % conditions.rank_nodes:
        raise UserError(f"{settings.origin('rank_nodes')}: ranks is {conditions.ranks}. Make it a multiple of this.")
    if conditions.rank_nodes > 1 and one_node(operations):
        raise UserError(f"{settings.origin('rank_nodes')}: ranks span nodes only on Slurm, with packed: false.")
    check_model_fits(model, settings)


def check_model_fits(model: str | None, settings: "ResolvedSettings") -> None:
    conditions, operations = settings.conditions, settings.operations
    if (stages := conditions.pipeline_parallel) > 1:
        where = settings.origin("pipeline_parallel")
        if conditions.engine not in GPU_ENGINES or one_node(operations):
            raise UserError(f"{where}: stages take a node each, under vllm or sglang on Slurm with packed: false.")
        if (operations.inference_nodes or stages) % stages:
            raise UserError(f"{where}: inference_nodes must be a multiple of {stages}.")
    if conditions.engine in GPU_ENGINES and operations.weights_gb and operations.gpu_memory_gb:
        gpus = conditions.tensor_parallel * stages
        usable = operations.gpu_memory_gb * conditions.gpu_memory_fraction
        if operations.weights_gb >= gpus * usable:
            raise UserError(
                f"{settings.origin('tensor_parallel')}: {model} has {operations.weights_gb:g} GB of weights, and"
                f" {gpus} {conditions.hardware} GPU(s) give it {gpus * usable:g} GB. Raise TENSOR_PARALLEL or"
                f" PIPELINE_PARALLEL until their product is at least {int(operations.weights_gb // usable) + 1}."
            )


def node_hours_at_most(setup: Setup, slots: int, nodes: int) -> float:
    """If every episode spends its whole time budget. Loading the model comes on top."""
    return nodes * math.ceil(slots / setup.operations.agents) * setup.conditions.budget_time / 3600

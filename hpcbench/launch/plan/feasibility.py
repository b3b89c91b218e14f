"""Refusing settings that no job could meet. Each message names the setting to change."""

from hpcbench.core.errors import UserError
from hpcbench.core.units import format_duration
from hpcbench.launch.config.layers import ResolvedSettings
from hpcbench.launch.plan.shape import GPU_ENGINES, is_one_node
from hpcbench.runtime.allocation import time_margin


def check_job_fits(model: str | None, settings: ResolvedSettings) -> None:
    """Check that an episode fits a job's time limit, and that the judge and the model fit its nodes."""
    conditions = settings.conditions
    operations = settings.operations
    limit = operations.time_limit
    if limit and conditions.budget_time + 2 * time_margin(limit) > limit:
        raise UserError(
            f"{settings.origin('budget_time')}: a budget of {format_duration(conditions.budget_time)} and"
            f" {format_duration(2 * time_margin(limit))} to start and stop do not fit the time limit of"
            f" {format_duration(limit)} ({settings.origin('time_limit')}). Lower budget.time or raise time_limit."
        )
    if conditions.threads and operations.cpus_per_node and conditions.threads > operations.cpus_per_node:
        raise UserError(f"{settings.origin('threads')}: a node has only {operations.cpus_per_node} CPUs. Lower it.")
    if conditions.ranks % conditions.rank_nodes:
        raise UserError(f"{settings.origin('rank_nodes')}: ranks is {conditions.ranks}. Make it a multiple of this.")
    if conditions.rank_nodes > 1 and is_one_node(operations):
        raise UserError(f"{settings.origin('rank_nodes')}: ranks span nodes only on Slurm, with packed: false.")
    check_model_fits(model, settings)


def check_model_fits(model: str | None, settings: ResolvedSettings) -> None:
    """Check that the model's stages have their nodes, and that its weights fit the GPUs of one replica."""
    conditions = settings.conditions
    operations = settings.operations
    stages = conditions.pipeline_parallel
    if stages > 1:
        where = settings.origin("pipeline_parallel")
        if conditions.engine not in GPU_ENGINES or is_one_node(operations):
            raise UserError(f"{where}: stages take a node each, under vllm or sglang on Slurm with packed: false.")
        if (operations.inference_nodes or stages) % stages:
            raise UserError(f"{where}: inference_nodes must be a multiple of {stages}.")
    if conditions.engine in GPU_ENGINES and operations.weights_gb and operations.gpu_memory_gb:
        gpus = conditions.tensor_parallel * stages
        usable_gb = operations.gpu_memory_gb * conditions.gpu_memory_fraction
        if operations.weights_gb >= gpus * usable_gb:
            raise UserError(
                f"{settings.origin('tensor_parallel')}: {model} has {operations.weights_gb:g} GB of weights, and"
                f" {gpus} {conditions.hardware} GPU(s) give it {gpus * usable_gb:g} GB. Raise TENSOR_PARALLEL or"
                f" PIPELINE_PARALLEL until their product is at least {int(operations.weights_gb // usable_gb) + 1}."
            )

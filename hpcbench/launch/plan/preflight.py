"""What must hold on this machine and site before a job is queued. `plan` lists these, and `submit` refuses on them."""

import shutil
from collections.abc import Iterator, Sequence

from hpcbench.core.errors import UserError
from hpcbench.core.settings import Environment
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Device, Engine
from hpcbench.launch.plan.shape import gpus_per_node, place_wave
from hpcbench.launch.prepare.downloads import missing_downloads
from hpcbench.optimizers.registry import compiler_versions
from hpcbench.runtime.frozen import endpoint_key
from hpcbench.store.jobs import Placement
from hpcbench.store.plan import Plan


def obstacles(plan: Plan) -> list[str]:
    """Each once. Setups that differ only in packet share them."""
    distinct = {(each.optimizer, each.variant, each.language, each.device): each for each in plan.setups}.values()
    found = dict.fromkeys(each for setup in distinct for each in _obstacles(setup, plan.system))
    command = f"hpcbench prepare {plan.experiment} --system {plan.system}"  # the system decides the image and the cache
    return [each.replace("hpcbench prepare", command) for each in found]


def _obstacles(setup: Setup, system: str) -> Iterator[str]:
    operations = setup.operations
    yield from site_obstacles(setup, system)
    yield from seat_obstacles(setup, place_wave(setup, operations.agents), system)
    try:
        if setup.conditions.engine is Engine.ENDPOINT:
            endpoint_key(operations)
        if setup.conditions.agent == Environment():  # then the role has this Python and this PATH, on any system
            compiler_versions(setup)
        # Elsewhere, or in another environment, only the job can tell. `doctor --system` asks it.
        if operations.executor == "local" and setup.conditions.judge == Environment():
            from hpcbench.judge.checks.machine import check_gpus, check_machine

            check_machine([setup.language], setup.conditions.grading)
            if setup.device is Device.GPU:
                check_gpus(setup.language, granted=0)
            if setup.device.has_ranks:
                from hpcbench.judge.backends.distributed.checks import check_setup

                check_setup(setup.device, setup.language, setup.conditions.grading)
    except UserError as error:
        yield str(error)
    yield from missing_downloads(setup)


def seat_obstacles(setup: Setup, seats: Sequence[Placement], system: str) -> Iterator[str]:
    operations = setup.operations
    needed = gpus_per_node(seats)
    if needed > operations.gpus_per_node:
        yield (
            f"{setup.model or setup.optimizer} needs {needed} GPU(s) on one node, and system {system} has"
            f" gpus_per_node: {operations.gpus_per_node}. Correct that in systems.yaml, choose another --system,"
            " or lower TENSOR_PARALLEL, replicas or a role's gpus."
        )


def site_obstacles(setup: Setup, system: str) -> Iterator[str]:
    operations = setup.operations
    if operations.executor == "slurm":
        if operations.needs_account and not operations.account:
            yield f"system {system} needs an account. Set ACCOUNT in layers/site.env, or give ACCOUNT=... to submit."
        if not operations.time_limit:
            yield f"system {system} has no time_limit. Set it in systems.yaml, or give --time."
        if not shutil.which("sbatch"):
            yield f"system {system} uses Slurm, and sbatch is not on PATH. Submit from the cluster's login node."


def check_one_judge(setups: Sequence[Setup]) -> None:
    """A pass times all setups side by side, so it can have only one judge environment."""
    kinds = {(s.conditions.hardware, s.conditions.platform, s.conditions.judge.model_dump_json()): s for s in setups}
    if len(kinds) > 1:
        first, second, *_ = (setup.setup for setup in kinds.values())
        raise UserError(
            f"{first} and {second} differ in hardware, platform or the judge's environment, so one pass cannot time"
            " both. Give them the same, or set `closing: false`."
        )

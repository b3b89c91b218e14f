"""Wrapping a role's command in its site's modules, prologue, variables and container."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from hpcbench.core.caches import cache_variables
from hpcbench.core.errors import UserError
from hpcbench.core.settings import Environment, Operations
from hpcbench.runtime.environment import containers
from hpcbench.runtime.environment.cache import image_path
from hpcbench.runtime.state import RoleContext

GPU_VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
NVIDIA_DRIVER = Path("/dev/nvidiactl")


def gpu_vendor(operations: Operations) -> str:
    """Called on the node, whose driver tells where the settings do not."""
    return operations.gpu_vendor or ("nvidia" if NVIDIA_DRIVER.exists() else "amd")


def gpu_variables(indexes: Sequence[int], operations: Operations, given: Mapping[str, str]) -> dict[str, str | None]:
    """Shows a placement only its GPUs. The variables stack, so one is set and the others are unset (None)."""
    if not operations.gpus_per_node:
        return {}
    name = "CUDA_VISIBLE_DEVICES" if gpu_vendor(operations) == "nvidia" else "ROCR_VISIBLE_DEVICES"
    chosen = given.get(name)
    granted = [*map(str, range(operations.gpus_per_node))] if chosen is None else [*filter(None, chosen.split(","))]
    # HIP's variable counts within what ROCR's leaves. Where the two are equal, a scheduler meant the same GPUs.
    if name == "ROCR_VISIBLE_DEVICES" and (inner := given.get("HIP_VISIBLE_DEVICES")) not in (None, chosen):
        places, by_place = [*filter(None, str(inner).split(","))], {str(at): gpu for at, gpu in enumerate(granted)}
        granted = places if chosen is None else [by_place[at] for at in places if at in by_place]
    if indexes and max(indexes) >= len(granted):
        raise UserError(
            f"the roles need {max(indexes) + 1} GPUs, and see {len(granted)}. Check gpus_per_node and {name}"
            + " and HIP_VISIBLE_DEVICES" * (name == "ROCR_VISIBLE_DEVICES")
        )
    return dict.fromkeys(GPU_VARIABLES) | {name: ",".join(granted[index] for index in indexes)}


def python_of(environment: Environment) -> str:
    return environment.python or ("python3" if environment.image else sys.executable)


def wrap(
    command: Sequence[str],
    environment: Environment,
    operations: Operations,
    context: RoleContext,
    variables: Mapping[str, str],
    binds: Sequence[Path] = (),
) -> list[str]:
    """A command that ends by exec, so signals reach the role. Only the prologue is read as shell.

    `variables` show in the process list. Keys travel in the inherited environment instead.
    """
    lines = ["set -e"]
    if environment.modules:
        lines += ["type module >/dev/null 2>&1 || . /etc/profile", shlex.join(["module", "load", *environment.modules])]
    lines.append(environment.prologue)
    if "HOME" in variables and not environment.image:  # `pip install --user` must still count
        lines.append('export PYTHONUSERBASE="${PYTHONUSERBASE:-$HOME/.local}"')
    defaults = {"TMPDIR": str(context.scratch), "HF_HUB_OFFLINE": "1"} | cache_variables(context.scratch)
    settings = defaults | dict(variables) | environment.env | context.gpu_variables
    if "PYTHONPATH" in variables:  # the frozen copy comes first, then the role's own path or its modules'
        rest = environment.env.get("PYTHONPATH", "")
        settings["PYTHONPATH"] = f"{context.job.run.code}:{rest}".rstrip(":")
        if not rest and not environment.image:
            lines.append(
                f'export PYTHONPATH={shlex.quote(str(settings.pop("PYTHONPATH")))}${{PYTHONPATH:+":$PYTHONPATH"}}'
            )
    unset = [word for name, value in settings.items() if value is None for word in ("-u", name)]
    inner = ["env", *unset, *(f"{name}={value}" for name, value in settings.items() if value is not None), *command]
    if environment.image:
        paths = (context.job.run.root, context.scratch, *binds)
        if split := next((path for path in paths if "," in str(path)), None):
            raise UserError(f"{split}: a container cannot bind a path with a comma. Use another folder.")
        mounts = [*(f"{path}:{path}" for path in paths), *environment.binds]
        container = _container(image_path(environment.image, operations), mounts, operations, context)
        lines += container.preparation
        inner = container.command + inner
    return ["bash", "-c", "\n".join([*lines, f"exec {shlex.join(inner)}"])]


def _container(
    image: Path, mounts: Sequence[str], operations: Operations, context: RoleContext
) -> containers.Container:
    if operations.container_runtime == "pyxis":
        return containers.pyxis(image, mounts, context)
    return containers.apptainer(
        image, mounts, context, nvidia=bool(context.placement.gpus) and gpu_vendor(operations) == "nvidia"
    )

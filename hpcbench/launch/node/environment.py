"""Wrapping a role's command in its site's modules, prologue, variables and container."""

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.settings import Environment, Operations
from hpcbench.core.text import user_path
from hpcbench.launch.node.board import Post

GPU_VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
NVIDIA_DRIVER = Path("/dev/nvidiactl")


def gpu_vendor(operations: Operations) -> str:
    """Called on the node, whose driver tells where the settings do not."""
    return operations.gpu_vendor or ("nvidia" if NVIDIA_DRIVER.exists() else "amd")


def gpu_variables(indexes: Sequence[int], operations: Operations, given: Mapping[str, str]) -> dict[str, str | None]:
    """Shows a seat only its GPUs. The variables stack, so one is set and the others are unset (None)."""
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


def is_reference(image: str) -> bool:
    """Whether an image is in a registry, so that `prepare` must fetch it. Anything else is a path."""
    return not image.startswith(("/", "~"))


def image_path(image: str, operations: Operations) -> Path:
    if not is_reference(image):
        return user_path(image)
    suffix = ".sif" if operations.container_runtime == "apptainer" else ".sqsh"
    name = f"{re.sub(r'[^A-Za-z0-9.-]+', '_', image)}-{hashlib.sha256(image.encode()).hexdigest()[:8]}{suffix}"
    return Path(str(operations.cache), "images", name)


def python_of(environment: Environment) -> str:
    return environment.python or ("python3" if environment.image else sys.executable)


def wrap(
    command: Sequence[str],
    environment: Environment,
    operations: Operations,
    post: Post,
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
    scratch = str(post.scratch)
    defaults = {"TMPDIR": scratch, "XDG_CACHE_HOME": f"{scratch}/cache", "TRITON_CACHE_DIR": f"{scratch}/triton"}
    settings = defaults | {"HF_HUB_OFFLINE": "1"} | dict(variables) | environment.env | post.gpu_variables
    if "PYTHONPATH" in variables:  # the frozen copy comes first, then the role's own path or its modules'
        rest = environment.env.get("PYTHONPATH", "")
        settings["PYTHONPATH"] = f"{post.job.run.code}:{rest}".rstrip(":")
        if not rest and not environment.image:
            lines.append(
                f'export PYTHONPATH={shlex.quote(str(settings.pop("PYTHONPATH")))}${{PYTHONPATH:+":$PYTHONPATH"}}'
            )
    unset = [word for name, value in settings.items() if value is None for word in ("-u", name)]
    inner = ["env", *unset, *(f"{name}={value}" for name, value in settings.items() if value is not None), *command]
    if environment.image:
        paths = (post.job.run.root, post.scratch, *binds)
        if split := next((path for path in paths if "," in str(path)), None):
            raise UserError(f"{split}: a container cannot bind a path with a comma. Use another folder.")
        mounts = [*(f"{path}:{path}" for path in paths), *environment.binds]
        inner = _container(image_path(environment.image, operations), mounts, operations, post) + inner
    return ["bash", "-c", "\n".join([*lines, f"exec {shlex.join(inner)}"])]


def _container(image: Path, mounts: Sequence[str], operations: Operations, post: Post) -> list[str]:
    if operations.container_runtime == "apptainer":
        # /dev is bound anyway. --rocm would also put the host's ROCm libraries over the image's.
        gpus = ["--nv"] if post.seat.gpus and gpu_vendor(operations) == "nvidia" else []
        return ["apptainer", "exec", *gpus, *(f"--bind={mount}" for mount in mounts), str(image)]
    # A nested step does not inherit the CPU count or the affinity, and waits for ever without --overlap.
    cpus = [f"--cpus-per-task={count}"] if (count := os.environ.get("SLURM_CPUS_PER_TASK")) else []
    return [
        *("srun", "--overlap", "--nodes=1", "--ntasks=1", f"--nodelist={post.node}", "--cpu-bind=none", *cpus),
        f"--container-image={image}",
        f"--container-mounts={','.join(mount if ':' in mount else f'{mount}:{mount}' for mount in mounts)}",
        *("taskset", "--cpu-list", ",".join(map(str, post.cpus))),
    ]

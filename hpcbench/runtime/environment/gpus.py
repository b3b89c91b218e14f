"""Showing each rank only its own GPUs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.settings import Operations

CUDA = "CUDA_VISIBLE_DEVICES"
ROCR = "ROCR_VISIBLE_DEVICES"
HIP = "HIP_VISIBLE_DEVICES"
GPU_VARIABLES = (ROCR, HIP, CUDA, "GPU_DEVICE_ORDINAL")
NVIDIA_DRIVER = Path("/dev/nvidiactl")


def gpu_vendor(operations: Operations) -> str:
    """Return "nvidia" or "amd". Call it on the node, whose driver decides if the settings name no vendor."""
    if operations.gpu_vendor:
        return operations.gpu_vendor
    return "nvidia" if NVIDIA_DRIVER.exists() else "amd"


def gpu_variables(indexes: Sequence[int], operations: Operations, given: Mapping[str, str]) -> dict[str, str | None]:
    """Return the variables that show a rank these of the node's GPUs. `given` is the job's own environment.

    Each variable selects among what another leaves, so one is set and the others are unset (None).
    """
    if not operations.gpus_per_node:
        return {}
    name = CUDA if gpu_vendor(operations) == "nvidia" else ROCR
    granted = _granted_gpus(name, operations.gpus_per_node, given)
    if indexes and max(indexes) >= len(granted):
        to_check = f"{ROCR} and {HIP}" if name == ROCR else name
        raise UserError(
            f"the roles need {max(indexes) + 1} GPUs, and see {len(granted)}. Check gpus_per_node and {to_check}"
        )
    return dict.fromkeys(GPU_VARIABLES) | {name: ",".join(granted[index] for index in indexes)}


def _granted_gpus(name: str, gpus_per_node: int, given: Mapping[str, str]) -> list[str]:
    """Return the GPUs that the job has on this node, as the variable `name` would list them."""
    listed = given.get(name)
    listed_for_hip = given.get(HIP) if name == ROCR else None
    if listed is None:
        if listed_for_hip is None:
            return [str(index) for index in range(gpus_per_node)]
        return _split(listed_for_hip)
    # HIP's variable counts within what ROCR's leaves. Where the two are equal, a scheduler meant the same GPUs.
    if listed_for_hip is None or listed_for_hip == listed:
        return _split(listed)
    by_position = {str(position): gpu for position, gpu in enumerate(_split(listed))}
    return [by_position[position] for position in _split(listed_for_hip) if position in by_position]


def _split(listed: str) -> list[str]:
    return [gpu for gpu in listed.split(",") if gpu]

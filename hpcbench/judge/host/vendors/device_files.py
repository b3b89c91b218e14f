"""The device files that a process needs for one GPU.

The files that all GPUs share give no use of another. NVIDIA's driver refuses a GPU to a process that does not have its
nvidiaN open, and AMD's to one that has not handed in its render node.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hpcbench.core.errors import UserError

ROOT = Path("/")
KFD_NODES = "sys/class/kfd/kfd/topology/nodes"
NVIDIA_DRIVER = "proc/driver/nvidia"


@dataclass(frozen=True)
class AmdNode:
    """A GPU, or one partition of a GPU."""

    uuid: str
    file: Path


def amd_files(selector: str) -> tuple[Path, ...]:
    """Return the files for this entry of ROCR_VISIBLE_DEVICES, or none on a machine without the driver."""
    control = ROOT / "dev/kfd"
    return (control, _amd_node(selector).file) if control.exists() else ()


def amd_selectors_among(selectors: Sequence[str]) -> list[str]:
    """Return the entries that choose the same GPUs in a process that can open no others, and so counts no others."""
    chosen = [_amd_node(selector) for selector in selectors]
    counted = [node for node in _amd_nodes(ROOT) if node in chosen]
    return [str(counted.index(node)) for node in chosen]


def _amd_node(selector: str) -> AmdNode:
    nodes = _amd_nodes(ROOT)
    if selector.isdigit():
        matches = list(nodes[int(selector) : int(selector) + 1])
    else:
        matches = [node for node in nodes if node.uuid.startswith(selector.upper())]
    if len(matches) != 1:
        raise _unknown_file(selector, ROOT / KFD_NODES)
    return matches[0]


@cache
def _amd_nodes(root: Path) -> tuple[AmdNode, ...]:
    """Return the GPUs as ROCm counts them: in the driver's order, without those that this process cannot open."""
    nodes = []
    for file in sorted((root / KFD_NODES).glob("*/properties"), key=lambda each: int(each.parent.name)):
        try:
            properties = dict(re.findall(r"(\w+) (\d+)", file.read_text()))
            render = root / f"dev/dri/renderD{properties.get('drm_render_minor', 0)}"  # a CPU's 0 names no file
            os.close(os.open(render, os.O_RDWR | os.O_NOCTTY))
        except OSError:
            continue
        nodes.append(AmdNode(f"GPU-{int(properties.get('unique_id', 0)):016X}", render))
    return tuple(nodes)


def nvidia_files(selector: str, bus_id: str) -> tuple[Path, ...]:
    """Return the files for this GPU, or none on a machine without the driver."""
    return _nvidia_files(ROOT, selector, bus_id)


@cache
def _nvidia_files(root: Path, selector: str, bus_id: str) -> tuple[Path, ...]:
    """Look the files up. The N of nvidiaN is the order in which the driver met the GPU, and need not be CUDA's."""
    shared = [*root.glob("dev/nvidiactl"), *sorted(root.glob("dev/nvidia-uvm*"))]
    own = list(root.glob("dev/nvidia[0-9]*"))
    if len(own) > 1:  # a container with one GPU may lack the driver's folder
        information = root / NVIDIA_DRIVER / "gpus" / bus_id / "information"
        minor = _number(information, "Device Minor")
        own = [file for file in own if file.name == f"nvidia{minor}"]
        if not own:
            raise _unknown_file(selector, information)
    if own and selector.startswith("MIG-"):
        slices = root / NVIDIA_DRIVER / "capabilities" / own[0].name.replace("nvidia", "gpu") / "mig"
        for capability in sorted(slices.rglob("access")):
            minor = _number(capability, "DeviceFileMinor")
            own += root.glob(f"dev/nvidia-caps/nvidia-cap{minor}")
    return (*shared, *own)


def _number(file: Path, name: str) -> str | None:
    """Return the number on the line "name: number" of one of the driver's files."""
    if not file.exists():
        return None
    match = re.search(rf"^{name}:\s*(\d+)", file.read_text(errors="replace"), re.MULTILINE)
    return match[1] if match else None


def _unknown_file(selector: str, place: Path) -> UserError:
    return UserError(
        f"a GPU's worker cannot be kept off the other GPUs, as {place} does not say which device file is GPU"
        f" {selector}'s. Make that visible in the container, or set `isolation: none` to run submissions unconfined."
    )

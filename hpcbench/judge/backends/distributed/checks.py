"""Whether this machine can grade ranks under some settings."""

from collections.abc import Iterable

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.terms import Device, Isolation, Language, RankNetwork
from hpcbench.judge.backends.distributed.mpi import find_mpi
from hpcbench.judge.backends.distributed.placement import check_cores, ranks_per_node
from hpcbench.judge.host.gpu_software import check_packages, check_torch
from hpcbench.judge.host.gpus import HOST, find_gpus
from hpcbench.judge.host.lanes import lanes_for
from hpcbench.judge.host.packages import recorded_version
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.sizes import check_enough_to_split


def has_gpus() -> bool:
    """Say whether this machine has a real GPU."""
    return any(gpu.vendor != HOST for gpu in find_gpus())


def on_gpus(device: Device) -> bool:
    """Say whether this device's ranks get GPUs. Unlike `has_gpus`, this counts one that host memory stands in for."""
    return device.is_gpu and bool(find_gpus())


def network_of(grading: Grading, isolation: Isolation) -> RankNetwork:
    """Return the access to the network that ranks really get. With no sandbox, nothing seals it."""
    return RankNetwork.OPEN if isolation is Isolation.NONE else grading.rank_network


def check_setup(device: Device, language: Language, grading: Grading) -> dict[str, str]:
    """Raise UserError for what would make every grade a judge fault. Return the facts for a job to record."""
    lane = lanes_for(device, grading.threads)[0]
    check_ranks([], device, grading, len(lane.cores))
    if device.is_gpu:
        return {"torch": recorded_version("torch"), "collectives": "nccl" if has_gpus() else "gloo"}
    return {"mpi": find_mpi(language).version}


def check_software(device: Device, grading: Grading) -> None:
    """Raise UserError unless this device's runtime is installed, and can run under these settings."""
    if not device.is_gpu:
        find_mpi(Language.C)
        return
    check_packages(Language.PYTHON, ["torch"])
    if gpus := find_gpus():
        check_torch(gpus[0])
    if has_gpus() and network_of(grading, grading.isolation) is RankNetwork.SEALED:
        raise UserError(
            "NCCL and RCCL make connections while they run, so ranks on GPUs cannot be sealed."
            " Set `rank_network: open` to let sources reach the network, after reading docs/multinode.md."
        )


def check_ranks(kernels: Iterable[Kernel], device: Device, grading: Grading, cores: int) -> None:
    """Raise UserError unless these kernels can run as the setup's ranks, on a lane with this many cores."""
    check_software(device, grading)
    check_cores(cores, ranks_per_node(grading))
    for kernel in kernels:
        if not kernel.is_split:
            raise UserError(f"the kernel {kernel.id} splits no arg between ranks, so it does not run on {device}.")
        check_enough_to_split(kernel, grading.preset, grading.ranks)

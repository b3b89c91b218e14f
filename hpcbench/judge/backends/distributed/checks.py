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


def on_gpus(device: Device) -> bool:
    """Whether ranks get cards. Unlike `has_gpus`, this counts a card that host memory stands in for."""
    return device.is_gpu and bool(find_gpus())


def network_of(grading: Grading, isolation: Isolation) -> RankNetwork:
    return RankNetwork.OPEN if isolation is Isolation.NONE else grading.rank_network


def check_setup(device: Device, language: Language, grading: Grading) -> dict[str, str]:
    """Facts for a job to record. Raises UserError for what would make every grade a fault."""
    check_ranks([], device, grading, len(lanes_for(device, grading.threads)[0].cores))
    if device.is_gpu:
        return {"torch": recorded_version("torch"), "collectives": "nccl" if has_gpus() else "gloo"}
    return {"mpi": find_mpi(language).version}


def check_software(device: Device, grading: Grading) -> None:
    if not device.is_gpu:
        find_mpi(Language.C)
        return
    check_packages(Language.PYTHON, ["torch"])
    for gpu in find_gpus()[:1]:
        check_torch(gpu)
    if has_gpus() and network_of(grading, grading.isolation) is RankNetwork.SEALED:
        raise UserError(
            "NCCL and RCCL make connections while they run, so ranks on GPUs cannot be sealed."
            " Set `rank_network: open` to let sources reach the network, after reading docs/multinode.md."
        )


def check_ranks(kernels: Iterable[Kernel], device: Device, grading: Grading, cores: int) -> None:
    """`cores` are a lane's."""
    check_software(device, grading)
    check_cores(cores, ranks_per_node(grading))
    for kernel in kernels:
        if not kernel.is_split:
            raise UserError(f"the kernel {kernel.id} splits no arg between ranks, so it does not run on {device}.")
        check_enough_to_split(kernel, grading.preset, grading.ranks)


def has_gpus() -> bool:
    return any(gpu.vendor != HOST for gpu in find_gpus())

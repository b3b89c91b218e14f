"""The names of the protocols that check and time a grade, and which of them a statistic may take together."""

from collections.abc import Set

from hpcbench.core.terms import Device

# A number counts the changes in how a device's calls are timed. Shipped kernels on a CPU have had none.
DEVICE_SUFFIXES = {Device.CPU: "", Device.GPU: "-gpu2", Device.CPU_MULTINODE: "-mpi", Device.GPU_MULTINODE: "-dist"}
SUITE_ON_CPU = "-cpu2"
OWN_SIZE = "-own"


def native_protocol(stem: str, device: Device, *, from_suite: bool, own_size: bool) -> str:
    """Return the protocol of a native kernel's grade. `stem` is such as mw4x5 or fixed."""
    suffix = SUITE_ON_CPU if from_suite and device is Device.CPU else DEVICE_SUFFIXES[device]
    return stem + suffix + (OWN_SIZE if own_size else "")


def may_pool(of_own_kernels: Set[str], of_suites: Set[str]) -> bool:
    """Say whether grades with these protocols may be averaged over kernels.

    One judge with one set of settings gives a suite's kernels a longer name than the others. Only that may differ.
    """
    if len(of_own_kernels) > 1 or len(of_suites) > 1:
        return False
    if not of_own_kernels or not of_suites:
        return True
    return of_own_kernels == {name.removesuffix(OWN_SIZE).removesuffix(SUITE_ON_CPU) for name in of_suites}

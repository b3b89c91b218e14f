"""The GPUs that this process may use, and the host-wide lock on each."""

import fcntl
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Isolation
from hpcbench.judge.host.gpu_driver import AMD, HOST, NO_DEVICE, NVIDIA, Driver, DriverError
from hpcbench.judge.host.packages import torch_build
from hpcbench.judge.host.vendors.amd_models import PCI_DEVICES, amd_name, physical_bus_id
from hpcbench.judge.host.vendors.device_files import amd_files, amd_selectors_among, nvidia_files
from hpcbench.judge.host.vendors.rocm import find_runtime
from hpcbench.judge.host.waiting import waiting

__all__ = [
    "AMD",
    "HOST",
    "NO_GPU",
    "NVIDIA",
    "Gpu",
    "check_device_files",
    "confined_environment",
    "find_gpus",
    "has_waves",
    "hold_gpu",
    "hold_gpus",
]

NO_UUID = "GPU-XX"  # what ROCm says where the driver knows none
COMPUTE_PARTITIONS = ("DPX", "TPX", "QPX", "CPX")
FILLER_WORD = re.compile(r"amd|nvidia|instinct|geforce|tesla|oam|vf|sxm\d?|hbm\w*|\d+gb")  # in a GPU's name
AMD_PROCESSES = Path("/sys/class/kfd/kfd/proc")


@dataclass(frozen=True)
class Vendor:
    control: Path  # the device file that exists wherever its driver does
    visible: str  # the variable that chooses GPUs


VENDORS = {
    AMD: Vendor(Path("/dev/kfd"), "ROCR_VISIBLE_DEVICES"),
    NVIDIA: Vendor(Path("/dev/nvidiactl"), "CUDA_VISIBLE_DEVICES"),
}
SELECTORS = ("HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", *(vendor.visible for vendor in VENDORS.values()))


@dataclass(frozen=True)
class Gpu:
    """One GPU, or one partition or MIG slice of a GPU."""

    vendor: str
    name: str  # of its model, with its partition mode if it is a part of a GPU
    selector: str  # its entry in the vendor's variable of visible devices
    bus_id: str
    architecture: str  # such as gfx950 or sm_90
    memory_bytes: int
    library: str = ""  # the file of its driver

    @property
    def platform(self) -> str:
        """The model's short name, such as mi350x or h200. A variant with other peaks keeps its suffix: h100-pcie.

        So does a part of a GPU, as in mi355x-cpx-nps2 or h100-mig-1g-10gb.
        """
        words = []
        in_mig_profile = False  # there the memory's size tells one slice from another
        for word in re.findall(r"[a-z0-9]+", self.name.lower()):
            in_mig_profile = in_mig_profile or word == "mig"
            if in_mig_profile or not FILLER_WORD.fullmatch(word):
                words.append(word)
        return "-".join(words) or self.architecture

    @property
    def physical_bus_id(self) -> str:
        """The address of the GPU that it is, or is a part of."""
        return physical_bus_id(self.bus_id)

    @property
    def environment(self) -> dict[str, str]:
        """The variable that shows a process this GPU alone, provided that no other of SELECTORS is set: they stack."""
        return {VENDORS[self.vendor].visible: self.selector} if self.vendor in VENDORS else {}

    def narrowed(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the environment with this GPU's variable in the place of all that choose GPUs."""
        return {name: value for name, value in environment.items() if name not in SELECTORS} | self.environment

    @property
    def has_driver(self) -> bool:
        return self.vendor in VENDORS and VENDORS[self.vendor].control.exists()

    @property
    def devices(self) -> tuple[Path, ...]:
        """The device files that its worker may open. No other GPU's is among them."""
        if self.vendor == AMD:
            return amd_files(self.selector)
        return nvidia_files(self.selector, self.bus_id) if self.vendor == NVIDIA else ()


def check_device_files(isolation: Isolation, gpus: Sequence[Gpu] = ()) -> None:
    """Raise UserError unless each GPU's worker can be kept off the other GPUs, or runs unconfined by choice.

    With no `gpus`, it checks all that this process sees.
    """
    if isolation is not Isolation.NONE:
        for gpu in gpus or find_gpus():
            _ = gpu.devices  # raises if it cannot tell which they are


def confined_environment(gpus: Sequence[Gpu]) -> dict[str, str]:
    """Return the variable that shows these GPUs, in this order, to a process that may open their devices alone."""
    selectors = list(dict.fromkeys(gpu.selector for gpu in gpus))
    if gpus[0].vendor == AMD and gpus[0].devices:
        selectors = amd_selectors_among(selectors)
    return dict.fromkeys(gpus[0].environment, ",".join(selectors))  # NO_GPU has no such variable


# Main memory and the CPU in a GPU's place. Sources are checked on it, and no time taken on it is reported.
NO_GPU = Gpu(HOST, "host", "", "", "gfx950", 2**30)


@cache
def find_gpus() -> tuple[Gpu, ...]:
    """Return the GPUs that this process can see, all of one vendor. A driver that is there and fails is an error."""
    for vendor in present_vendors():
        library = _library(vendor)
        if library is None:  # any laptop with AMD graphics has /dev/kfd
            continue
        try:
            driver = Driver(vendor, library)
            file = _loaded_library()
            gpus = [Gpu(vendor, library=file, **driver.describe(index)) for index in range(driver.count())]
            return identified(gpus)
        except (OSError, AttributeError, DriverError) as error:
            if getattr(error, "code", None) != NO_DEVICE:
                raise UserError(
                    f"this machine has an {vendor.upper()} GPU, and its driver failed: {error}."
                    f" Mend the driver, or hide the GPU with an empty {VENDORS[vendor].visible}."
                ) from None
    return ()


def _loaded_library() -> str:
    """Return the file of the driver's library that this process has loaded."""
    files: list[str] = re.findall(r"/.*/lib(?:cuda|amdhip64)\.so.*", Path("/proc/self/maps").read_text())
    return files[-1]


def present_vendors() -> list[str]:
    """Return the vendors whose driver is here, torch's first: a processor's own AMD graphics may sit beside a GPU."""
    present = [vendor for vendor, each in VENDORS.items() if each.control.exists()]
    return [NVIDIA, AMD] if len(present) > 1 and torch_build().get("cuda") else present


def identified(gpus: Sequence[Gpu]) -> tuple[Gpu, ...]:
    """Return the GPUs as their driver lists them, each with a name for its kind and a selector for it alone."""
    selectors = [gpu.selector for gpu in gpus]
    found = []
    for position, gpu in enumerate(gpus):
        if gpu.vendor == AMD:
            gpu = replace(gpu, name=amd_name(gpu.name, gpu.bus_id, gpu.architecture))
            if selectors.count(gpu.selector) > 1 or gpu.selector.startswith(NO_UUID) or _is_partition(gpu):
                gpu = replace(gpu, selector=_rocr_index(position))
        elif " MIG " in gpu.name:
            gpu = replace(gpu, selector=gpu.selector.replace("GPU-", "MIG-"))
        found.append(gpu)
    return tuple(found)


def _is_partition(gpu: Gpu) -> bool:
    """Older drivers give all of a GPU's partitions one UUID, which then selects none, even if the others are hidden."""
    return any(word in COMPUTE_PARTITIONS for word in gpu.name.split())


def _rocr_index(position: int) -> str:
    """Return the entry in ROCR_VISIBLE_DEVICES for HIP's device of this number. HIP's own choice comes on top."""
    of_hip = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES")
    if of_hip:
        entry = of_hip.split(",")[position].strip()
        if not entry.isdigit():
            return entry
        position = int(entry)
    of_rocr = os.environ.get(VENDORS[AMD].visible)
    return of_rocr.split(",")[position].strip() if of_rocr else str(position)


def _library(vendor: str) -> str | None:
    """Return the library to load for a vendor, or None if that is missing or the vendor's GPUs are hidden."""
    if os.environ.get(VENDORS[vendor].visible) == "":
        return None
    return "libcuda.so.1" if vendor == NVIDIA else find_runtime()


def has_waves(pid: int) -> bool:
    """Whether AMD's driver sees a kernel of this process running. It may sample only some of a GPU's chiplets."""
    try:
        return any(int(file.read_text()) for file in (AMD_PROCESSES / str(pid)).glob("stats_*/cu_occupancy"))
    except (OSError, ValueError):  # the process has gone
        return False


@contextmanager
def hold_gpu(gpu: Gpu) -> Iterator[None]:
    """Have the GPU to oneself. The lock is on its folder in /sys, so every judge and user on the host sees the same.

    A GPU's partitions share its power and its last cache, and so they share its lock.
    """
    if gpu.vendor == HOST:
        yield
        return
    fd = os.open(_lock_of(gpu), os.O_RDONLY)
    try:
        with waiting():
            fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


@contextmanager
def hold_gpus(gpus: Iterable[Gpu]) -> Iterator[None]:
    """Hold several GPUs. Each lock is taken once, since GPUs may share one, and in the same order by every process."""
    by_lock = {_lock_of(gpu): gpu for gpu in gpus if gpu.vendor != HOST}
    with ExitStack() as held:
        for lock in sorted(by_lock):
            held.enter_context(hold_gpu(by_lock[lock]))
        yield


def _lock_of(gpu: Gpu) -> Path:
    """Return the file to lock. Where a container hides the GPUs' folders, they all share the driver's file."""
    folder = PCI_DEVICES / gpu.physical_bus_id
    return folder if folder.is_dir() else VENDORS[gpu.vendor].control

"""The one place that chooses a back end."""

from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.terms import Device, SuiteFormat
from hpcbench.judge.protocol.backend import Backend
from hpcbench.kernels.manifest import Kernel


def backend_type(kernel: Kernel, device: Device) -> type[Backend]:
    """Return the class of the back end that grades this kernel on this device.

    A back end is imported only when it is chosen, so that a command does not pay for those that it never uses.
    """
    if not kernel.is_native:
        return _backend_of_suite(kernel)
    match device:
        case Device.CPU:
            from hpcbench.judge.backends.cpu.backend import CpuBackend

            return CpuBackend
        case Device.GPU:
            from hpcbench.judge.backends.gpu.backend import GpuBackend

            return GpuBackend
        case Device.CPU_MULTINODE | Device.GPU_MULTINODE:
            from hpcbench.judge.backends.distributed.backend import DistributedBackend

            return DistributedBackend


def _backend_of_suite(kernel: Kernel) -> type[Backend]:
    """Return the back end of a kernel that keeps its suite's own interface, and so has no args in its manifest."""
    origin = kernel.manifest.origin
    match origin.format if origin and origin.protocol else None:
        case SuiteFormat.AITER | SuiteFormat.GEAK:
            from hpcbench.judge.backends.runner.backend import RunnerBackend

            return RunnerBackend
        case SuiteFormat.NPUEVAL:
            from hpcbench.judge.backends.aie.backend import AieBackend

            return AieBackend
    raise UserError(f"{shown(kernel.folder / 'manifest.yaml')}: args: missing. Add its suite again, with --replace.")

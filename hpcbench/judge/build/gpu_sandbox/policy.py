"""The files, devices and variables that a sandboxed program gets for one GPU."""

import os
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.terms import Isolation
from hpcbench.judge.build.gpu.build import runtime_paths
from hpcbench.judge.build.gpu.compilers import triton_linker
from hpcbench.judge.build.gpu_sandbox.flydsl import flydsl_environment, flydsl_paths
from hpcbench.judge.build.gpu_sandbox.torch_extensions import extension_tools
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import HOST, NVIDIA, Gpu, confined_environment
from hpcbench.judge.host.machine import find_program
from hpcbench.judge.host.toolkit import Toolkit, installation
from hpcbench.sandbox.policy import GIB, MIB, Policy

HOST_MEMORY_GB = 32  # torch and a driver reserve several, and each thread's stack counts
DRIVER_FILES = (
    "/sys/devices",
    "/sys/bus/pci",
    "/sys/class",
    "/sys/module",
    "/sys/kernel/mm",
    "/sys/dev/char",
    "/sbin/ldconfig",
    "/proc/driver",
    "/proc/devices",
    "/proc/modules",
    "/proc/filesystems",
    "/proc/stat",
    "/proc/sys/vm",
    "/usr/share/libdrm",
    "/opt/amdgpu",
)
HOST_COMPILERS = ("gcc", "g++", "as", "ld")
PASSED_ON = ("ROCM_PATH", "ROCM_SDK_", "HSA_", "TRITON_PTXAS")  # prefixes of variables that a site may need to set


@dataclass(frozen=True)
class PythonStack:
    """The Python software in a sandbox. A native language has none."""

    packages: tuple[str, ...] = ()
    restricts_torch: bool = False  # torch may only allocate, view, fill, copy and cast
    flydsl: bool = False
    builds: bool = False  # the source builds a torch extension


class GpuPolicies:
    """Makes the sandbox policies for one GPU."""

    def __init__(self, toolkit: Toolkit, gpu: Gpu) -> None:
        self._toolkit = toolkit
        self._gpu = gpu
        self._compilers = list(filter(None, map(find_program, HOST_COMPILERS)))
        self._linker = triton_linker() if gpu.vendor != NVIDIA else None

    @property
    def triton_variables(self) -> dict[str, str]:
        """The variables that tell Triton where the driver or the linker is. Its own search fails in some images."""
        if self._gpu.vendor == NVIDIA:
            return {"TRITON_LIBCUDA_PATH": str(Path(self._gpu.library).parent)}
        return {"TRITON_HIP_LLD_PATH": str(self._linker)} if self._linker else {}

    def policy(self, stack: PythonStack, context: GradeContext, folder: Path) -> Policy:
        """Return the policy of a program that uses `stack` and may write in `folder`."""
        return Policy(
            folder=folder,
            cores=context.lane.cores,
            memory_bytes=int((context.grading.memory_limit_gb or 0) * GIB) + HOST_MEMORY_GB * GIB,
            readable=tuple(self._readable(stack)),
            # Triton's cache follows HOME, but a worker's fork server has read that already.
            environment=self.environment(stack, context.isolation) | {"TRITON_HOME": str(folder)},
            may_fork=bool(stack.packages),
            accelerated=True,
            devices=self.devices(context.isolation),
            file_bytes=128 * MIB,
            folder_bytes=4096 * MIB,
            files=100_000,
        )

    def devices(self, isolation: Isolation) -> tuple[Path, ...]:
        """Return the device files that a confined program may open."""
        return () if isolation is Isolation.NONE else self._gpu.devices

    def environment(self, stack: PythonStack, isolation: Isolation) -> dict[str, str]:
        """Return the variables of a program that uses `stack`. They show it this GPU and no other."""
        folders = [str(compiler.parent) for compiler in self._compilers] + ["/usr/bin", "/bin"]
        variables = {name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)}
        variables |= {"PATH": os.pathsep.join(dict.fromkeys(folders)), "USER": "worker", "CUDA_CACHE_DISABLE": "1"}
        variables |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        variables |= self.triton_variables
        if stack.flydsl:
            variables |= flydsl_environment(self._toolkit, self._gpu)
        if stack.builds and self._gpu.vendor != HOST:
            _, of_tools = extension_tools(self._gpu, self._toolkit.folder)
            variables |= of_tools | {"PATH": f"{of_tools['PATH']}:{variables['PATH']}"}
        visible = self._gpu.environment if isolation is Isolation.NONE else confined_environment([self._gpu])
        return variables | self._toolkit.environment | visible

    def _readable(self, stack: PythonStack) -> list[Path]:
        python = self._toolkit.interpreter(stack.packages)
        readable = [*self._toolkit.readable, *python.readable, *runtime_paths(self._gpu)]
        if self._gpu.has_driver:
            readable += map(Path, DRIVER_FILES)
            readable.append(Path(self._gpu.library).parent)
        if stack.packages:  # Triton and torch.compile build C against Python's headers
            readable.append(Path(sysconfig.get_path("include")))
            for compiler in self._compilers:
                readable += installation(compiler)
        if self._linker and "triton" in stack.packages:
            readable += installation(self._linker)
        if stack.flydsl:
            readable += flydsl_paths(self._toolkit)
        if stack.builds and self._gpu.vendor != HOST:
            tool_paths, _ = extension_tools(self._gpu, self._toolkit.folder)
            readable += tool_paths
        return readable

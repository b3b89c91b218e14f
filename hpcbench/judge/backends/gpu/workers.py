"""Starting GPU workers: what each may see, and the warm parents that they fork from."""

import json
import os
import shutil
import socket
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.core.paths import PACKAGE
from hpcbench.core.terms import Isolation, Language
from hpcbench.judge.backends.gpu import extensions
from hpcbench.judge.backends.gpu.fly import flydsl_environment, flydsl_paths
from hpcbench.judge.backends.gpu.worker import GpuWorker
from hpcbench.judge.build.gpu_compilers import triton_linker
from hpcbench.judge.build.gpu_toolchains import runtime_paths
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import HOST, NVIDIA, Gpu, confined_environment
from hpcbench.judge.host.machine import find_program
from hpcbench.judge.host.packages import is_installed
from hpcbench.judge.host.toolkit import AS_LIBRARY, Toolkit, installation
from hpcbench.judge.protocol.forms import AdaptedSource
from hpcbench.sandbox.parent import Parent, can_fork
from hpcbench.sandbox.policy import GIB, MIB, Policy

HOST_MEMORY_GB = 32  # torch and a driver reserve several, and each thread's stack counts
INSIDE = ("sandbox/parent.py", "judge/backends/gpu/inside")
START = (
    "import sys; sys.path[:0] = sys.argv[1:3]; from hpcbench.judge.backends.gpu.inside import prebuilt, worker;"
    " prebuilt.use_prebuilt(); worker.main(*sys.argv[3:])"
)
DRIVER_FILES = (
    *("/sys/devices", "/sys/bus/pci", "/sys/class", "/sys/module", "/sys/kernel/mm", "/sys/dev/char", "/sbin/ldconfig"),
    *("/proc/driver", "/proc/devices", "/proc/modules", "/proc/filesystems", "/proc/stat", "/proc/sys/vm"),
    *("/usr/share/libdrm", "/opt/amdgpu"),
)
PASSED_ON = ("ROCM_PATH", "ROCM_SDK_", "HSA_", "TRITON_PTXAS")  # prefixes of variables that a site may need to set


@dataclass(frozen=True)
class Stack:
    """The Python software in a worker. A native language has none."""

    packages: tuple[str, ...] = ()
    fenced: bool = False  # torch may not compute
    flydsl: bool = False
    builds: bool = False  # a torch extension

    @staticmethod
    def of(source: Source) -> "Stack":
        toolchain = LANGUAGES[source.language]
        if toolchain.compiler:
            return Stack()
        mixed = isinstance(source, AdaptedSource) and source.torch_computes
        fenced, builds = (
            source.language is not Language.PYTHON and not mixed,
            mixed and extensions.MODULE in source.source,
        )
        own = toolchain.given_libraries if fenced else ("torch", *["triton"] * is_installed("triton"))
        packages = {"numpy", *own, *source.libraries, *extensions.PACKAGES * builds}
        return Stack(tuple(sorted(packages)), fenced, source.language is Language.FLYDSL, builds)


class Workers:
    """For one card, and one thread."""

    def __init__(self, toolkit: Toolkit, gpu: Gpu) -> None:
        self._toolkit, self._gpu = toolkit, gpu
        self._parents: dict[tuple[Stack, Isolation], Parent] = {}
        self.code = toolkit.folder / "code"
        for part in INSIDE:
            for file in [PACKAGE / part] if part.endswith(".py") else (PACKAGE / part).glob("*.py"):
                copy = self.code / file.relative_to(PACKAGE.parent)
                copy.parent.mkdir(parents=True, exist_ok=True)
                if not copy.exists():  # else another card's workers may be reading it
                    shutil.copy(file, copy)
        self._programs = [found for name in ("gcc", "g++", "as", "ld") if (found := find_program(name))]
        self._linker = triton_linker() if gpu.vendor != NVIDIA else None

    @property
    def triton_variables(self) -> dict[str, str]:
        """Where the driver and the linker are. Triton's own search fails in some images."""
        if self._gpu.vendor == NVIDIA:
            return {"TRITON_LIBCUDA_PATH": str(Path(self._gpu.library).parent)}
        return {"TRITON_HIP_LLD_PATH": str(self._linker)} if self._linker else {}

    def close(self) -> None:
        for parent in self._parents.values():
            parent.close()

    def warm(self, stack: Stack, isolation: Isolation) -> Parent | None:
        """Starts its parent, and does not wait for it. Bubblewrap cannot confine a process that is already running."""
        if isolation is Isolation.BUBBLEWRAP or not stack.packages or not can_fork():
            return None
        key = stack, isolation
        if key not in self._parents or not self._parents[key].alive:
            sandbox = self._toolkit.sandbox
            environment = sandbox.gpu_environment(self._environment(stack, isolation), self._devices(isolation))
            self._parents[key] = Parent(self._program(stack), environment, sandbox.warden_library, sandbox.scratch)
        return self._parents[key]

    def policy(self, stack: Stack, context: GradeContext, folder: Path) -> Policy:
        readable = [*self._toolkit.readable, *self._toolkit.interpreter(stack.packages)[2], *runtime_paths(self._gpu)]
        if self._gpu.has_driver:
            readable += [*map(Path, DRIVER_FILES), Path(self._gpu.library).parent]
        if stack.packages:  # Triton and torch.compile build C against Python's headers
            readable += [
                Path(sysconfig.get_path("include")),
                *(p for each in self._programs for p in installation(each)),
            ]
        if self._linker and "triton" in stack.packages:
            readable += installation(self._linker)
        if stack.flydsl:
            readable += flydsl_paths(self._toolkit)
        if stack.builds and self._gpu.vendor != HOST:
            readable += extensions.extension_tools(self._gpu, self._toolkit.folder)[0]
        return Policy(
            folder=folder,
            cores=context.lane.cores,
            memory_bytes=int((context.grading.memory_limit_gb or 0) * GIB) + HOST_MEMORY_GB * GIB,
            readable=tuple(readable),
            # A parent has read HOME already.
            environment=self._environment(stack, context.isolation) | {"TRITON_HOME": str(folder)},
            may_fork=bool(stack.packages),
            accelerated=True,
            devices=self._devices(context.isolation),
            file_bytes=128 * MIB,
            folder_bytes=4096 * MIB,
            files=100_000,
        )

    @contextmanager
    def start(self, stack: Stack, context: GradeContext, policy: Policy, **variables: str) -> Iterator[GpuWorker]:
        """Frozen, and with the GPU not yet opened."""
        policy = replace(policy, environment={**policy.environment, **variables})
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        program, parent = [*self._program(stack), str(theirs.fileno())], self.warm(stack, context.isolation)
        with (
            ours,
            theirs,
            self._toolkit.sandbox.start(program, policy, context.isolation, [theirs.fileno()], parent) as process,
        ):
            theirs.close()
            yield GpuWorker(process, ours, context)

    def _program(self, stack: Stack) -> list[str]:
        interpreter, links, _ = self._toolkit.interpreter(stack.packages)
        gpu = self._gpu
        settings = {"packages": stack.packages, "fenced": stack.fenced, "vendor": gpu.vendor, "library": gpu.library}
        settings["segments"] = self._segments_library() if gpu.has_driver and "torch" in stack.packages else ""
        return [*interpreter, "-c", START, str(self.code), str(links), json.dumps(settings)]

    def _segments_library(self) -> str:
        return str(self._toolkit.compiled("segments.so", PACKAGE / "judge/backends/gpu/inside/segments.c", *AS_LIBRARY))

    def _devices(self, isolation: Isolation) -> tuple[Path, ...]:
        return () if isolation is Isolation.NONE else self._gpu.devices

    def _environment(self, stack: Stack, isolation: Isolation) -> dict[str, str]:
        folders = dict.fromkeys((*(str(each.parent) for each in self._programs), "/usr/bin", "/bin"))
        variables = {name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)}
        variables |= {"PATH": os.pathsep.join(folders), "USER": "worker", "CUDA_CACHE_DISABLE": "1"}
        variables |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), "1")
        variables |= self.triton_variables
        if stack.flydsl:
            variables |= flydsl_environment(self._toolkit, self._gpu)
        if stack.builds and self._gpu.vendor != HOST:
            tools = extensions.extension_tools(self._gpu, self._toolkit.folder)[1]
            variables |= tools | {"PATH": f"{tools['PATH']}:{variables['PATH']}"}
        visible = self._gpu.environment if isolation is Isolation.NONE else confined_environment([self._gpu])
        return variables | self._toolkit.environment | visible

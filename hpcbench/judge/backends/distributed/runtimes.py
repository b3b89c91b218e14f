"""The program that a rank runs, with its environment: MPI for a compiled language, torch.distributed for Python."""

import os
from dataclasses import dataclass
from pathlib import Path

import psutil

from hpcbench.core.grade import Source
from hpcbench.core.terms import Language, RankNetwork
from hpcbench.judge.backends.distributed.mpi import find_mpi
from hpcbench.judge.build.compilers import find_compiler
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.errors import JudgeError
from hpcbench.judge.host import gpu_driver as driver
from hpcbench.judge.host.gpus import Gpu
from hpcbench.judge.host.toolkit import AS_LIBRARY, NATIVE, Toolkit, installation
from hpcbench.sandbox.sandbox import NATIVE as SANDBOX_NATIVE

RANK_NATIVE = Path(__file__).with_name("native")
SEAL = SANDBOX_NATIVE / "seal.c"
# What the runtimes read to learn the machine's layout and its network cards.
LAYOUT = ("/sys/class", "/sys/devices", "/sys/bus", "/proc/sys/kernel/random/boot_id", "/proc/sys/net", "/proc/net")
INTERCONNECTS = ("infiniband", "cxi*", "hfi1*", "xpmem", "gdrdrv")  # patterns under /dev
SITE_VARIABLES = ("UCX_", "FI_", "MPIR_CVAR_", "MPICH_", "MV2_", "MVP_", "NCCL_", "RCCL_", "GLOO_", "HSA_", "ROCM_PATH")


@dataclass(frozen=True)
class RankProgram:
    """How a rank's process is started."""

    command: tuple[str, ...]
    preloads: tuple[str, ...]  # the libraries that it opens before the source
    readable: tuple[Path, ...]
    own: tuple[Path, ...] = ()  # the folders whose libraries it may load later


@dataclass(frozen=True)
class NodeNetwork:
    """How one node's ranks reach the rest."""

    address: str  # this node's, on the network that joins it to the judge
    nodes: int
    machine_is_shared: bool  # some nodes are the same machine, but must not take each other's memory for their own
    gpus: tuple[Gpu, ...] = ()  # of this node's ranks


class Runtimes:
    """Builds the programs that ranks run, on first use and in the toolkit's folder."""

    def __init__(self, toolkit: Toolkit) -> None:
        self.toolkit = toolkit

    def program(self, source: Source, toolchain: str) -> RankProgram:
        """Return the program that a rank of this source runs."""
        compiler = find_compiler(source.language, toolchain)
        return self._mpi_program(source, compiler) if compiler else self._torch_program(source)

    def _mpi_program(self, source: Source, compiler: Path) -> RankProgram:
        c_mpi = find_mpi(Language.C)
        source_mpi = find_mpi(source.language)
        flags = ("-rdynamic", *c_mpi.flags, "-ldl")
        worker = self.toolkit.compiled("mpi_worker", RANK_NATIVE / "mpi_worker.c", SEAL, *flags)
        asked = [name for name in source.libraries if name not in LANGUAGES[source.language].given_libraries]
        return RankProgram(
            command=(str(worker),),
            preloads=(*source_mpi.libraries, *(f"lib{name}.so" for name in asked)),
            readable=(*installation(compiler), *c_mpi.readable, *source_mpi.readable),
        )

    def _torch_program(self, source: Source) -> RankProgram:
        toolkit = self.toolkit
        library = toolkit.compiled("dist_worker.so", NATIVE / "worker.c", SEAL, *AS_LIBRARY)
        # dist_worker.py imports these two from beside itself.
        toolkit.copied(NATIVE / "python_worker.py")
        toolkit.copied(Path(driver.__file__), "dist_driver.py")
        python, links, package_folders = toolkit.interpreter(tuple(sorted({"torch", "numpy", *source.libraries})))
        script = toolkit.copied(RANK_NATIVE / "dist_worker.py")
        command = (*python, str(script), str(library), str(links))
        return RankProgram(command, preloads=(), readable=package_folders, own=package_folders)


def interconnects() -> tuple[Path, ...]:
    """Return the device files of this machine's fast networks."""
    return tuple(path for pattern in INTERCONNECTS for path in Path("/dev").glob(pattern))


def runtime_variables(network: NodeNetwork, access: RankNetwork) -> dict[str, str]:
    """Return the environment of a rank's runtime. The site's own settings win over these."""
    interface = _interface_with(network.address)
    variables = {
        "RANK_ADDRESS": network.address,
        "UCX_POSIX_DIR": ".",  # the ranks' folder. UCX aborts on a path of over some 50 characters.
        "UCX_POSIX_USE_PROC_LINK": "n",
        "UCX_HANDLE_ERRORS": "none",
        "UCX_LOG_LEVEL": "error",
        "GLOO_SOCKET_IFNAME": interface,
        "NCCL_SOCKET_IFNAME": f"={interface}",
        "TORCH_CPP_LOG_LEVEL": "ERROR",
    }
    spans_nodes = network.nodes > 1
    if access is RankNetwork.OPEN and spans_nodes and interconnects():
        variables["UCX_TLS"] = "^sysv,cma"  # any transport but these two, which the sandbox refuses
    else:
        transports = ["self"]
        if not network.machine_is_shared:
            transports.append("posix")
        if spans_nodes:
            transports.append("tcp")
            variables["UCX_NET_DEVICES"] = interface
        variables |= {"UCX_TLS": ",".join(transports), "FI_PROVIDER": "tcp", "FI_TCP_IFACE": interface}
    return variables | {name: value for name, value in os.environ.items() if name.startswith(SITE_VARIABLES)}


def _interface_with(address: str) -> str:
    for name, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            return name.partition(":")[0]
    if address.startswith("127."):
        return "lo"
    raise JudgeError(f"No network interface has the address {address}.")

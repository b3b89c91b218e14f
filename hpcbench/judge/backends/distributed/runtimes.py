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
from hpcbench.sandbox.sandbox import SOURCES

OWN = Path(__file__).with_name("native")
SEAL = SOURCES[0].with_name("seal.c")
# What the runtimes read to learn the machine's layout and its network cards.
LAYOUT = ("/sys/class", "/sys/devices", "/sys/bus", "/proc/sys/kernel/random/boot_id", "/proc/sys/net", "/proc/net")
INTERCONNECTS = ("infiniband", "cxi*", "hfi1*", "xpmem", "gdrdrv")
SITE_VARIABLES = ("UCX_", "FI_", "MPIR_CVAR_", "MPICH_", "MV2_", "MVP_", "NCCL_", "RCCL_", "GLOO_", "HSA_", "ROCM_PATH")


@dataclass(frozen=True)
class RankProgram:
    command: tuple[str, ...]
    preloads: tuple[str, ...]
    readable: tuple[Path, ...]
    own: tuple[Path, ...] = ()  # folders whose libraries it may load later


@dataclass(frozen=True)
class NodeNetwork:
    """How one node's ranks reach the rest."""

    address: str  # this node's, on the network that joins it to the judge
    nodes: int
    one_machine: bool  # some nodes are the same machine, but must not take each other's memory for their own
    gpus: tuple[Gpu, ...] = ()  # of this node's ranks


class Runtimes:
    """Built on first use, in the toolkit's folder."""

    def __init__(self, toolkit: Toolkit) -> None:
        self.toolkit = toolkit

    def program(self, source: Source, toolchain: str) -> RankProgram:
        toolkit, compiler = self.toolkit, find_compiler(source.language, toolchain)
        if compiler is None:
            library = toolkit.compiled("dist_worker.so", NATIVE / "worker.c", SEAL, *AS_LIBRARY)
            toolkit.copied(NATIVE / "python_worker.py")
            toolkit.copied(Path(driver.__file__), "dist_driver.py")
            python, links, own = toolkit.interpreter(tuple(sorted({"torch", "numpy", *source.libraries})))
            script = toolkit.copied(OWN / "dist_worker.py")
            return RankProgram((*python, str(script), str(library), str(links)), (), own, own)
        plain, mpi = find_mpi(Language.C), find_mpi(source.language)
        worker = toolkit.compiled("mpi_worker", OWN / "mpi_worker.c", SEAL, "-rdynamic", *plain.flags, "-ldl")
        asked = [name for name in source.libraries if name not in LANGUAGES[source.language].given_libraries]
        preloads = (*mpi.libraries, *(f"lib{name}.so" for name in asked))
        return RankProgram((str(worker),), preloads, (*installation(compiler), *plain.readable, *mpi.readable))


def interconnects() -> tuple[Path, ...]:
    return tuple(path for pattern in INTERCONNECTS for path in Path("/dev").glob(pattern))


def runtime_variables(wiring: NodeNetwork, network: RankNetwork) -> dict[str, str]:
    """The site's own settings of its runtimes win."""
    interface = _interface(wiring.address)
    variables = {
        "RANK_ADDRESS": wiring.address,
        "UCX_POSIX_DIR": ".",  # their folder. UCX aborts on a path of over some 50 characters.
        "UCX_POSIX_USE_PROC_LINK": "n",
        "UCX_HANDLE_ERRORS": "none",
        "UCX_LOG_LEVEL": "error",
        "GLOO_SOCKET_IFNAME": interface,
        "NCCL_SOCKET_IFNAME": f"={interface}",
        "TORCH_CPP_LOG_LEVEL": "ERROR",
    }
    if network is RankNetwork.OPEN and wiring.nodes > 1 and interconnects():
        variables["UCX_TLS"] = "^sysv,cma"  # the sandbox refuses both
    else:
        transports = ["self", *["posix"] * (not wiring.one_machine), *["tcp"] * (wiring.nodes > 1)]
        variables |= {"UCX_TLS": ",".join(transports), "FI_PROVIDER": "tcp", "FI_TCP_IFACE": interface}
        variables |= {"UCX_NET_DEVICES": interface} if wiring.nodes > 1 else {}
    return variables | {name: value for name, value in os.environ.items() if name.startswith(SITE_VARIABLES)}


def _interface(address: str) -> str:
    for name, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            return name.partition(":")[0]
    if address.startswith("127."):
        return "lo"
    raise JudgeError(f"No network interface has the address {address}.")

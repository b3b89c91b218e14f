"""One rank: a worker whose turns overlap those of the other ranks, and the sandbox that it runs in."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.core.terms import Isolation, RankNetwork
from hpcbench.judge.backends.distributed.checks import network_of
from hpcbench.judge.backends.distributed.device_copier import DeviceCopier
from hpcbench.judge.backends.distributed.placement import RankPlacement
from hpcbench.judge.backends.distributed.pmi import PmiConnection
from hpcbench.judge.backends.distributed.runtimes import (
    LAYOUT,
    NodeNetwork,
    RankProgram,
    interconnects,
    runtime_variables,
)
from hpcbench.judge.backends.shared.arena import HostArena
from hpcbench.judge.backends.shared.worker import THREAD_BYTES, CpuWorker, memory_limit, program_file
from hpcbench.judge.build.gpu.build import runtime_paths
from hpcbench.judge.build.gpu_sandbox.policy import DRIVER_FILES, HOST_MEMORY_GB
from hpcbench.judge.errors import within_limits
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import HOST, confined_environment
from hpcbench.judge.host.lanes import THREAD_VARIABLES
from hpcbench.sandbox.policy import GIB, MIB, Policy
from hpcbench.sandbox.process import Process

RUNTIME_BYTES = 2 * GIB  # address space for the runtime's own threads and libraries
SHARED_BYTES = 64 * MIB  # in the folder, for each rank's messages


class Rank(CpuWorker):
    """A worker whose turn is begun and finished in two calls.

    It is made once its runtime has started, so that the runtime's libraries count as allowed.
    """

    def begin(self, limit_s: float) -> None:
        """Thaw it for its next step, and return at once."""
        self._arena.advance()
        self.process.begin(limit_s)

    def finish(self, limit_s: float, what: str) -> None:
        """Wait for that step's end. Raises SubmissionError unless the rank froze itself."""
        with within_limits():
            turn = self.process.finish()
        self._expect_stop(turn, limit_s, what)

    def check_limits(self) -> None:
        """Raise SubmissionError if it has exceeded the sandbox's limit on files, disk or threads."""
        with within_limits():
            self.process.check_limits()


@dataclass(frozen=True)
class StartingRank:
    """A rank's process while its runtime starts, with the connection through which it finds the others."""

    process: Process
    pmi: PmiConnection


@contextmanager
def start_rank(
    source: Source,
    program: RankProgram,
    placement: RankPlacement,
    network: NodeNetwork,
    folder: Path,
    arena: HostArena,
    copier: DeviceCopier | None,
    context: GradeContext,
) -> Iterator[StartingRank]:
    """Start one rank's process, frozen. The ranks of one side on one node share `folder`."""
    toolkit = context.toolkit
    grading = context.grading
    threads = len(placement.cores)
    access = network_of(grading, context.isolation)
    devices = interconnects() if access is RankNetwork.OPEN else ()
    seal = "none" if context.isolation is Isolation.NONE else access
    command = [*program.command, *arena.worker_arguments(program_file(source, folder)), seal, *program.preloads]
    with closing(PmiConnection()) as pmi:
        environment = {
            **toolkit.environment,
            **runtime_variables(network, access),
            **dict.fromkeys(THREAD_VARIABLES, str(threads)),
            "PMI_FD": str(pmi.rank_end.fileno()),
            "PMI_RANK": str(placement.rank),
            "PMI_SIZE": str(grading.ranks),
        }
        policy = Policy(
            folder=folder,
            cores=placement.cores,
            memory_bytes=arena.total_bytes + memory_limit(context, arena) + threads * THREAD_BYTES + RUNTIME_BYTES,
            readable=(*toolkit.readable, *program.readable, *map(Path, LAYOUT)),
            environment=environment,
            networked=True,
            accelerated=bool(devices),
            devices=devices,
            folder_bytes=Policy.folder_bytes + grading.ranks // network.nodes * SHARED_BYTES,
        )
        fds = [*arena.fds, pmi.rank_end.fileno()]
        if copier:
            policy = _with_gpu(policy, copier, network, context.isolation)
            fds.append(copier.fd)
        with toolkit.sandbox.start(command, policy, context.isolation, fds) as process:
            pmi.rank_end.close()
            yield StartingRank(process, pmi)


def _with_gpu(policy: Policy, copier: DeviceCopier, network: NodeNetwork, isolation: Isolation) -> Policy:
    """Return the policy with what a rank on a GPU needs.

    Its own GPU comes first. NCCL needs to see those of the node's other ranks too, and keeps its queues in /dev/shm.
    """
    own_gpu = copier.gpu
    gpus = list(dict.fromkeys((own_gpu, *network.gpus)))
    if isolation is Isolation.NONE:
        device_files = []
        visible = dict.fromkeys(own_gpu.environment, ",".join(gpu.selector for gpu in gpus))
    else:
        device_files = [file for gpu in gpus for file in gpu.devices]
        visible = confined_environment(gpus)
    memory = json.dumps([own_gpu.vendor, own_gpu.library, copier.fd, copier.size])
    policy = replace(policy, environment={**policy.environment, "RANK_GPU": memory, **visible})
    if own_gpu.vendor == HOST:
        return policy
    return replace(
        policy,
        accelerated=True,
        devices=(*policy.devices, *dict.fromkeys(device_files), Path("/dev/shm")),
        readable=(*policy.readable, *map(Path, DRIVER_FILES), Path(own_gpu.library).parent, *runtime_paths(own_gpu)),
        memory_bytes=policy.memory_bytes + HOST_MEMORY_GB * GIB,
        file_bytes=GIB,
    )

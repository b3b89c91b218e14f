"""One rank: a worker whose turns can overlap those of others."""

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
from hpcbench.judge.backends.shared.worker import THREAD_BYTES, THREAD_VARIABLES, CpuWorker, memory_limit, program_file
from hpcbench.judge.build.gpu.build import runtime_paths
from hpcbench.judge.build.gpu_sandbox.policy import DRIVER_FILES, HOST_MEMORY_GB
from hpcbench.judge.errors import within_limits
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import HOST, confined_environment
from hpcbench.sandbox.policy import GIB, MIB, Policy
from hpcbench.sandbox.process import Process

RUNTIME_BYTES = 2 * GIB  # address space for the runtime's own threads and libraries
SHARED_BYTES = 64 * MIB  # in the folder, for each rank's messages


class Rank(CpuWorker):
    """Made once its runtime has started, so that the runtime's libraries are allowed."""

    def begin(self, limit_s: float) -> None:
        self._arena.advance()
        self.process.begin(limit_s)

    def check_limits(self) -> None:
        with within_limits():
            self.process.check_limits()

    def finish(self, limit_s: float, what: str) -> None:
        with within_limits():
            turn = self.process.finish()
        self._expect_stop(turn, limit_s, what)


@dataclass(frozen=True)
class StartingRank:
    process: Process
    pmi: PmiConnection


@contextmanager
def start_rank(
    source: Source,
    program: RankProgram,
    spot: RankPlacement,
    wiring: NodeNetwork,
    folder: Path,
    arena: HostArena,
    porter: DeviceCopier | None,
    context: GradeContext,
) -> Iterator[StartingRank]:
    """Frozen. The ranks of one side on one node share `folder`."""
    toolkit, grading, threads = context.toolkit, context.grading, len(spot.cores)
    network = network_of(grading, context.isolation)
    devices = interconnects() if network is RankNetwork.OPEN else ()
    command = [*program.command, *arena.worker_arguments(program_file(source, folder))]
    command += ["none" if context.isolation is Isolation.NONE else network, *program.preloads]
    with closing(PmiConnection()) as line:
        identity = {"PMI_FD": line.theirs.fileno(), "PMI_RANK": spot.rank, "PMI_SIZE": grading.ranks}
        policy = Policy(
            folder=folder,
            cores=spot.cores,
            memory_bytes=arena.total_bytes + memory_limit(context, arena) + threads * THREAD_BYTES + RUNTIME_BYTES,
            readable=(*toolkit.readable, *program.readable, *map(Path, LAYOUT)),
            environment=toolkit.environment
            | runtime_variables(wiring, network)
            | dict.fromkeys(THREAD_VARIABLES, str(threads))
            | {name: str(value) for name, value in identity.items()},
            networked=True,
            accelerated=bool(devices),
            devices=devices,
            folder_bytes=Policy.folder_bytes + grading.ranks // wiring.nodes * SHARED_BYTES,
        )
        fds = [*arena.fds, line.theirs.fileno()]
        if porter:
            policy, fds = _on_gpu(policy, porter, wiring, context.isolation), [*fds, porter.fd]
        with toolkit.sandbox.start(command, policy, context.isolation, fds) as process:
            line.theirs.close()
            yield StartingRank(process, line)


def _on_gpu(policy: Policy, porter: DeviceCopier, wiring: NodeNetwork, isolation: Isolation) -> Policy:
    """Its own GPU comes first. NCCL needs to see those of its neighbours, and keeps its queues in /dev/shm."""
    gpu = porter.gpu
    gpus = list(dict.fromkeys((gpu, *wiring.gpus)))
    if isolation is Isolation.NONE:
        devices, visible = [], dict.fromkeys(gpu.environment, ",".join(each.selector for each in gpus))
    else:
        devices, visible = [file for each in gpus for file in each.devices], confined_environment(gpus)
    memory = {"RANK_CARD": json.dumps([gpu.vendor, gpu.library, porter.fd, porter.size])}
    policy = replace(policy, environment={**policy.environment, **memory, **visible})
    if gpu.vendor == HOST:
        return policy
    return replace(
        policy,
        accelerated=True,
        devices=(*policy.devices, *dict.fromkeys(devices), Path("/dev/shm")),
        readable=(*policy.readable, *map(Path, DRIVER_FILES), Path(gpu.library).parent, *runtime_paths(gpu)),
        memory_bytes=policy.memory_bytes + HOST_MEMORY_GB * GIB,
        file_bytes=GIB,
    )

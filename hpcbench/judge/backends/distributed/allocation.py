"""Ranks on the other nodes of the Slurm allocation that a command runs in, as under salloc.

A job of a run needs none of this: its supervisors start the nodes' servers.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.record import Record
from hpcbench.judge.backends.distributed.links import serve_nodes
from hpcbench.judge.backends.distributed.runtimes import Runtimes
from hpcbench.judge.config import Peers
from hpcbench.judge.host.toolkit import Toolkit

READY_MARK = "hpcbench node "  # a node's server prints this and its port once it listens
START_S = 120
END_S = 10


class NodeServerConfig(Record):
    """What a node's server reads from its standard input, where no other user can see the key."""

    key_hex: str
    host: str
    private: tuple[Path, ...]


@dataclass(frozen=True)
class _NodeServer:
    srun: subprocess.Popen[str]
    address: tuple[str, int]


class AllocatedNodes:
    """Starts each node's server when it is first needed. A server ends with its standard input."""

    def __init__(self, private: Sequence[Path]) -> None:
        self.peers = Peers(secrets.token_bytes(32), self._find)
        self._private = tuple(private)
        self._servers: dict[str, _NodeServer] = {}

    def close(self) -> None:
        while self._servers:
            _, server = self._servers.popitem()
            _end(server.srun)

    def _find(self, count: int) -> list[tuple[str, int]]:
        nodes = other_nodes(count)
        for node in nodes:
            if node not in self._servers or self._servers[node].srun.poll() is not None:
                self._servers[node] = self._start(node)
        return [self._servers[node].address for node in nodes]

    def _start(self, node: str) -> _NodeServer:
        config = NodeServerConfig(key_hex=self.peers.key.hex(), host=_address_of(node), private=self._private)
        srun = subprocess.Popen(
            _srun_command(node), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert srun.stdin and srun.stdout
        printed = []
        timeout = threading.Timer(START_S, srun.terminate)
        timeout.start()
        try:
            print(json.dumps(config.model_dump(mode="json")), file=srun.stdin, flush=True)  # in ASCII, for any locale
            for line in srun.stdout:
                if line.startswith(READY_MARK):
                    return _NodeServer(srun, (config.host, int(line.removeprefix(READY_MARK))))
                printed.append(line.strip())
        except BrokenPipeError:  # srun had given up already
            printed += srun.stdout.read().splitlines()
        finally:
            timeout.cancel()
        _end(srun)
        raise UserError(f"srun could not start ranks on {node}: {' '.join(printed[-3:]) or 'it gave no reason'}")


def other_nodes(count: int) -> list[str]:
    """Return the names of this many other nodes of this process's allocation. Raises UserError if it has fewer."""
    if not count:
        return []
    node_list = os.environ.get("SLURM_JOB_NODELIST")
    here = os.environ.get("SLURMD_NODENAME")
    nodes = _ask_slurm("scontrol", "show", "hostnames", node_list) if node_list else []
    if here not in nodes or len(nodes) <= count:
        raise UserError(
            f"ranks on {count + 1} nodes need a Slurm allocation of as many. Run this command in a script given to"
            f" `sbatch --nodes={count + 1} --exclusive`, or use fewer nodes."
        )
    return [node for node in nodes if node != here][:count]


def _address_of(node: str) -> str:
    for word in _ask_slurm("scontrol", "show", "node", node):
        if word.startswith("NodeAddr="):
            return word.removeprefix("NodeAddr=")
    return node


def _srun_command(node: str) -> list[str]:
    cpus = os.environ.get("SLURM_CPUS_PER_TASK")
    return [
        "srun",
        "--overlap",
        "--nodes=1",
        "--ntasks=1",
        f"--nodelist={node}",
        "--cpu-bind=none",
        "--mpi=none",
        f"--cpus-per-task={cpus}" if cpus else "--whole",
        sys.executable,
        "-m",
        __name__,
    ]


def _ask_slurm(*command: str) -> list[str]:
    """Return the words that this command prints."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=START_S).stdout.split()
    except (OSError, subprocess.SubprocessError) as error:
        raise UserError(f"cannot ask Slurm for the allocation's nodes: {error}") from None


def _end(srun: subprocess.Popen[str]) -> None:
    try:
        srun.communicate(timeout=END_S)
    except subprocess.TimeoutExpired:
        srun.terminate()
        srun.communicate()


def _serve() -> None:
    """Be one node's server, until the standard input ends."""
    config = NodeServerConfig.model_validate(json.loads(input()))
    bind_address = config.host if config.host.startswith("127.") else ""
    with (
        tempfile.TemporaryDirectory(prefix="hpcbench-", ignore_cleanup_errors=True) as scratch,
        socket.create_server((bind_address, 0)) as listener,
    ):
        toolkit = Toolkit(Path(scratch).resolve(), config.private)
        with closing(toolkit.sandbox):
            arguments = (listener, bytes.fromhex(config.key_hex), Runtimes(toolkit), os.environ["SLURMD_NODENAME"])
            threading.Thread(target=serve_nodes, args=arguments, daemon=True).start()
            print(f"{READY_MARK}{listener.getsockname()[1]}", flush=True)
            sys.stdin.read()


if __name__ == "__main__":
    _serve()

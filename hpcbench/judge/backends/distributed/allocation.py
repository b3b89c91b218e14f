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
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.judge.backends.distributed.links import serve_nodes
from hpcbench.judge.backends.distributed.runtimes import Runtimes
from hpcbench.judge.config import Peers
from hpcbench.judge.host.toolkit import Toolkit

MARK = "hpcbench node "
START_S = 120


class AllocatedNodes:
    """Starts each node's server when it is first needed. A server ends with its standard input."""

    def __init__(self, private: Sequence[Path]) -> None:
        self.peers = Peers(secrets.token_bytes(32), self._find)
        self._private = [str(path) for path in private]
        self._servers: dict[str, tuple[subprocess.Popen[str], tuple[str, int]]] = {}

    def close(self) -> None:
        while self._servers:
            _end(self._servers.popitem()[1][0])

    def _find(self, count: int) -> list[tuple[str, int]]:
        nodes = other_nodes(count)
        for node in nodes:
            if node not in self._servers or self._servers[node][0].poll() is not None:
                self._servers[node] = self._start(node)
        return [self._servers[node][1] for node in nodes]

    def _start(self, node: str) -> tuple[subprocess.Popen[str], tuple[str, int]]:
        fields = _slurm("scontrol", "show", "node", node)
        host = next((each.partition("=")[2] for each in fields if each.startswith("NodeAddr=")), node)
        cpus = os.environ.get("SLURM_CPUS_PER_TASK")
        command = [
            "srun",
            "--overlap",
            "--nodes=1",
            "--ntasks=1",
            f"--nodelist={node}",
            "--cpu-bind=none",
            "--mpi=none",
        ]
        command += [f"--cpus-per-task={cpus}" if cpus else "--whole", sys.executable, "-m", __name__]
        server = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert server.stdin and server.stdout
        patience, said = threading.Timer(START_S, server.terminate), []
        patience.start()
        try:
            print(json.dumps([self.peers.key.hex(), host, self._private]), file=server.stdin, flush=True)
            for line in server.stdout:
                if line.startswith(MARK):
                    return server, (host, int(line.removeprefix(MARK)))
                said.append(line.strip())
        except BrokenPipeError:  # srun had given up already
            said += server.stdout.read().splitlines()
        finally:
            patience.cancel()
        _end(server)
        raise UserError(f"srun could not start ranks on {node}: {' '.join(said[-3:]) or 'it gave no reason'}")


def other_nodes(count: int) -> list[str]:
    """Raises UserError unless this process runs on one node of an allocation that has this many more."""
    if not count:
        return []
    listed, here = os.environ.get("SLURM_JOB_NODELIST"), os.environ.get("SLURMD_NODENAME")
    nodes = _slurm("scontrol", "show", "hostnames", listed) if listed else []
    if here not in nodes or len(nodes) <= count:
        raise UserError(
            f"ranks on {count + 1} nodes need a Slurm allocation of as many. Run this command in a script given to"
            f" `sbatch --nodes={count + 1} --exclusive`, or use fewer nodes."
        )
    return [node for node in nodes if node != here][:count]


def _slurm(*command: str) -> list[str]:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=START_S).stdout.split()
    except (OSError, subprocess.SubprocessError) as error:
        raise UserError(f"cannot ask Slurm for the allocation's nodes: {error}") from None


def _end(server: subprocess.Popen[str]) -> None:
    try:
        server.communicate(timeout=10)
    except subprocess.TimeoutExpired:
        server.terminate()
        server.communicate()


def _serve() -> None:
    key, host, private = json.loads(input())
    with (
        tempfile.TemporaryDirectory(prefix="hpcbench-", ignore_cleanup_errors=True) as scratch,
        socket.create_server((host if host.startswith("127.") else "", 0)) as listener,
    ):
        toolkit = Toolkit(Path(scratch).resolve(), map(Path, private))
        with closing(toolkit.sandbox):
            arguments = (listener, bytes.fromhex(key), Runtimes(toolkit), os.environ["SLURMD_NODENAME"])
            threading.Thread(target=serve_nodes, args=arguments, daemon=True).start()
            print(f"{MARK}{listener.getsockname()[1]}", flush=True)
            sys.stdin.read()


if __name__ == "__main__":
    _serve()

"""The shipped multi-node kernels, sources made from their baselines, and a second node in a process of its own."""

import multiprocessing
import re
import socket
import tempfile
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from hpcbench.core.grade import Grading, Source
from hpcbench.core.paths import PACKAGE
from hpcbench.core.terms import Kind
from hpcbench.judge.config import JudgeConfig, Peers
from hpcbench.judge.grader import Grader
from hpcbench.judge.host.lanes import lanes_for
from hpcbench.judge.local import LocalJudge
from hpcbench.kernels.loading import load_kernel
from tests.processes import descendants

KEY = b"the key of a test's nodes"
TWO_NODES = {"rank_nodes": 2, "threads": 1}
LONG_S = 90  # a call's limit that no test should reach
HEADERS = "#define _GNU_SOURCE\n" + "".join(
    f"#include <{name}.h>\n"
    for name in ("stdlib", "stdio", "signal", "unistd", "fcntl", "errno", "arpa/inet", "sys/un")
)
WAITS = 'if (rank) open("waiting", O_CREAT | O_WRONLY, 0600), pause();'
LAST_LINE = "        mean[j] /= count;\n"


def kernel(name="all_reduce"):
    return load_kernel(PACKAGE / "benchmarks/scientific_computing" / name)


def mpi(before="", after="", name="all_reduce"):
    """The baseline, with statements before its all-reduce and at its end."""
    text = kernel(name).reference_c.read_text()
    text = text.replace("    MPI_Allreduce", f"{before}\n    MPI_Allreduce").replace(LAST_LINE, f"{LAST_LINE}{after}\n")
    return Source(language="c", source=HEADERS + text)


def dist(after="", name="all_reduce"):
    return Source(language="python", source=f"{kernel(name).reference_torch.read_text()}    {after}\n")


@contextmanager
def grading_with(scratch, peers=None):
    """A function that grades a source, as a preview unless told otherwise. Other keywords are settings."""
    with closing(Grader(JudgeConfig(secret=b"secret", scratch=scratch, peers=peers))) as grader:

        def grade(source, chosen="all_reduce", kind=Kind.SCORE, **settings):
            chosen = kernel(chosen) if isinstance(chosen, str) else chosen
            grading, device = Grading(**{"preset": "S", "threads": 2} | settings), chosen.device(source.language)
            judge = LocalJudge(grader, grading, lanes_for(device, grading.threads)[0], device)
            return judge.grade(chosen, source, kind)

        grade.grader = grader
        yield grade


def grade_waiting(scratch, address):
    with grading_with(scratch, Peers(KEY, lambda count: [address])) as grade:
        grade(mpi(WAITS), call_timeout=LONG_S, **TWO_NODES)


def ranks_alive():
    """Among this process's descendants, which include the other node's."""
    return [each for each in descendants() if re.search("mpi_worker|dist_worker", " ".join(each.info["cmdline"]))]


def _lend(scratch, pipe):
    from hpcbench.judge.backends.distributed.links import serve_nodes
    from hpcbench.judge.backends.distributed.runtimes import Runtimes
    from hpcbench.judge.host.toolkit import Toolkit

    with socket.create_server(("127.0.0.1", 0)) as listener:
        runtimes = Runtimes(Toolkit(Path(scratch), []))
        pipe.send(listener.getsockname())
        serve_nodes(listener, KEY, runtimes, "other")


class OtherNode:
    def __init__(self, scratch):
        self._scratch, self.peers = scratch, Peers(KEY, lambda count: [self.address] * count)
        self.start()

    def start(self):
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        self.process = context.Process(target=_lend, args=(tempfile.mkdtemp(dir=self._scratch), theirs))
        self.process.start()
        assert ours.poll(120), "the node did not start"
        self.address = ours.recv()

    def kill(self):
        self.process.kill()
        self.process.join()

    def with_key(self, key):
        return replace(self.peers, key=key)

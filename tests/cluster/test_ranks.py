"""Ranks on two nodes of a real Slurm cluster."""

import json
import os
import subprocess
import sys

import pytest

from hpcbench.runtime.state import latest_state
from tests.ranks.support import mpi
from tests.support import need

pytestmark = pytest.mark.full


@pytest.mark.timeout(600)
def test_mpi_kernels_are_graded_across_two_nodes_up_to_the_closing_pass(lab):
    """The agent's first source hangs on the second node, and its next dies there."""
    need("mpicc")
    sources = (mpi("if (rank) pause();"), mpi("if (rank) abort();"), mpi())
    replies = [
        reply
        for source in sources
        for reply in ({"call": "write", "arguments": {"source": source.source}}, {"call": "submit"})
    ]
    lab.script(lambda kernel: [], first=[{"when": "P = 2 ranks at once, on 2 node(s)", "replies": replies}])
    lab.write("tags/tiny.txt", "all_reduce\ntimes2\n")
    ranks = {"devices": "cpu-multinode", "ranks": 2, "rank_nodes": 2, "preset": "S", "call_timeout": "3s"}
    lab.experiment(models="scripted", compilers="gcc", agent={"nodes": 0}, budget={"time": "3m"}, **ranks)

    lab.submit("WAIT=1")

    lab.assert_complete(2)
    answers = lab.answers()[["kernel", "protocol", "ranks", "rank_nodes", "rank_network"]]
    assert answers.to_numpy().tolist() == [["all_reduce", "mw4x5-mpi", 2, 2, "sealed"]] * 2
    statuses = [grade.status for grade in lab.history("x-scripted-c-cpu-multinode.wave1").grades.values()]
    assert statuses == ["timeout", "crash", "ok"]
    closing = lab.jobs()["pass.closing.wave1"].paths
    assert len({node.node for node in latest_state(closing).nodes()}) == 2
    assert "MPICH" in json.loads(closing.start(0).rank_file("judge", 1, "facts").read_text())["facts"]["mpi"]


def test_a_command_in_an_allocation_puts_ranks_on_its_other_nodes(cluster, tmp_path):
    need("mpicc")
    command = (
        f"{sys.executable} -m hpcbench scaling halo_diffusion --per-node 1 --preset S --repeats 1 --mode weak --json"
    )
    job = ["sbatch", "--wait", "--nodes=2", f"--output={tmp_path}/out", f"--chdir={tmp_path}", f"--wrap={command}"]
    done = subprocess.run(job, env=os.environ | cluster.env, timeout=240, check=False)
    assert done.returncode == 0, (tmp_path / "out").read_text()
    rows = json.loads((tmp_path / "out").read_text())
    assert [(row["ranks"], row["rank_nodes"], row["status"]) for row in rows] == [(1, 1, "ok"), (2, 2, "ok")]
    assert (tmp_path / "scaling/halo_diffusion/scaling.pdf").exists()

"""A node whose scratch cannot be used costs one short wave, and later jobs keep off it."""

import pytest

from hpcbench.runtime.state import latest_state

pytestmark = pytest.mark.full


def break_scratch(lab, *nodes):
    """Each node has a folder of its own, and these have a file in its place. A test cannot mount under slurmd."""
    for node in nodes:
        lab.write(f"scratch/{node}", "")
    return f"SCRATCH={lab.root}/scratch/$SLURMD_NODENAME"


def nodes_of(job):
    return {node.node for node in latest_state(job.paths).nodes()}


def test_the_work_moves_off_a_node_without_scratch(lab, cluster):
    lab.experiment(compilers="gcc", packed=True, max_reruns=0, closing=False)
    lab.submit(break_scratch(lab, "n1"), "KERNELS=times2", "EXCLUDE_NODES=n[3-4]")
    cluster.drain()

    lab.assert_complete(1, closing=False)
    first, second = lab.jobs().values()
    assert (nodes_of(first), nodes_of(second)) == ({"n1"}, {"n2"})
    assert "on n1 cannot be written" in first.settlement.detail


@pytest.mark.chaos
def test_a_job_goes_on_without_one_of_its_judges_nodes_and_the_pass_avoids_it(lab, cluster):
    lab.experiment(compilers="gcc", judge={"nodes": 2}, agents=3)
    lab.submit(break_scratch(lab, "n1"))
    cluster.drain()

    lab.assert_complete(3)
    jobs = lab.jobs()
    assert set(jobs) == {"x-gcc-c.wave1", "pass.closing.wave1"}
    assert "n1" in nodes_of(jobs["x-gcc-c.wave1"]) - nodes_of(jobs["pass.closing.wave1"])


@pytest.mark.chaos
def test_a_setup_pauses_when_too_few_other_nodes_are_left(lab, cluster):
    lab.experiment(compilers="gcc", max_reruns=0)
    lab.submit(break_scratch(lab, "n1"), "EXCLUDE_NODES=n[3-4]")
    cluster.drain()

    (setup,) = lab.json("status", "x")["setups"]
    assert (setup["owed"], len(lab.jobs())) == (3, 2)
    assert "on n1 cannot be written (Not a directory). Free some space there or set SCRATCH" in setup["why"]

"""A job that is cancelled by hand. Only Slurm can tell that from a node's death, and only while it remembers."""

import pytest

from tests.lab import solves

pytestmark = pytest.mark.full

WAVE1 = "x-scripted-c.wave1"


@pytest.mark.parametrize("cluster", ["with_sacct", "with_squeues_memory"], indirect=True)
def test_scancel_by_hand_pauses_the_setup(lab, cluster):
    lab.script(lambda kernel: solves(kernel, after="2s"))
    lab.experiment(models="scripted", agents=1, closing=False)
    lab.submit()
    lab.await_halfway(WAVE1)
    cluster.slurm("scancel", lab.jobs()[WAVE1].ticket.job_id)
    cluster.drain()

    assert list(lab.jobs()) == [WAVE1]
    assert "cancelled outside hpcbench" in lab.json("status", "x")["setups"][0]["why"]

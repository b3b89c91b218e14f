"""Whatever the cluster does, a run ends complete by itself, with nothing lost or doubled."""

import shutil

import pytest

from hpcbench.core.terms import Cause
from hpcbench.runtime.state import latest_state
from tests.cluster.cluster import BOTH_CLUSTERS
from tests.lab import copy_package, solves
from tests.processes import alive, kill_all
from tests.support import wait_for

pytestmark = [pytest.mark.full, BOTH_CLUSTERS]

WAVE1, WAVE2 = "x-scripted-c.wave1", "x-scripted-c.wave2"


def halfway(lab, after="2s", **keys):
    """Submits, and returns the episodes that had ended when another was open."""
    lab.script(lambda kernel: solves(kernel, after=after))
    lab.experiment(**{"models": "scripted", "agents": 1, **keys})
    lab.submit()
    lab.await_halfway(WAVE1)
    return set(lab.history(WAVE1).ends)


def finish(lab, cluster, ended, slots=3):
    cluster.drain(280)
    assert (lab.run.analysis / "answers.parquet").exists()
    lab.assert_complete(slots)
    assert ended <= set(lab.answers().episode_id)
    assert lab.json("status", "x")["state"] == "complete"


def causes(lab):
    return {debt.cause for debt in lab.jobs()[WAVE1].settlement.debts}


@pytest.mark.parametrize(
    ("role", "cause"), [("judge", Cause.JUDGE), ("agent", Cause.AGENT_ROLE), ("inference", Cause.SERVER)]
)
def test_a_killed_role_is_made_up_for_by_a_later_wave(lab, cluster, role, cause):
    ended = halfway(lab, role_restarts=0)
    process = lab.processes(WAVE1, role)[0]
    (process.children()[0] if role == "inference" else process).kill()

    finish(lab, cluster, ended)
    assert causes(lab) == {cause}
    assert len(lab.jobs()[WAVE2].spec.slots) == len(lab.jobs()[WAVE1].settlement.debts) < 3


def test_cancel_stops_later_waves_too_and_submit_goes_on(lab, cluster):
    ended = halfway(lab)
    processes = lab.processes(WAVE1)
    bystander = cluster.slurm("sbatch", "--parsable", "--hold", "-J", WAVE1, "--output=/dev/null", "--wrap=true")
    lab.command("cancel", "x")

    assert cluster.slurm("squeue", "--noheader", "--format=%i") == bystander
    assert alive(processes) == []
    assert [debt.counted for debt in lab.jobs()[WAVE1].settlement.debts if debt.counted] == []
    assert lab.json("status", "x")["setups"][0]["why"] == "cancelled"
    cluster.slurm("scancel", bystander.strip())
    lab.submit()
    finish(lab, cluster, ended)


def test_an_edit_to_the_checkout_does_not_reach_queued_jobs(lab, cluster, tmp_path):
    checkout = copy_package(tmp_path / "checkout")
    lab.experiment(models="scripted")
    cluster.hold()
    lab.env["PYTHONPATH"] = str(checkout)
    lab.submit()
    del lab.env["PYTHONPATH"]
    for file in (checkout / "hpcbench").rglob("*.py"):
        file.write_text("raise SystemExit('the edited checkout ran')")
    for entry in ("benchmarks", "envs", "layers", "tags"):
        shutil.rmtree(lab.root / entry)
    cluster.release()

    finish(lab, cluster, set())
    assert set(lab.jobs()) == {WAVE1, "pass.closing.wave1"}


@pytest.mark.chaos
def test_a_requeued_job_resumes_from_its_shards(lab, cluster):
    ended = halfway(lab)
    cluster.slurm("scontrol", "requeue", lab.jobs()[WAVE1].ticket.job_id)

    finish(lab, cluster, ended)
    assert [start.number for start in lab.run.job(WAVE1).starts()] == [0, 1]
    assert len(lab.history(WAVE1).ends) == 3
    assert WAVE2 not in lab.jobs()


@pytest.mark.chaos
@pytest.mark.parametrize("fate", ["its tasks run on as orphans", "its tasks die with it"])
def test_a_dead_node(lab, cluster, fate):
    ended = halfway(lab, after="4s", repeats=5, packed=True)
    node, processes = latest_state(lab.run.job(WAVE1)).nodes()[0].node, lab.processes(WAVE1)
    cluster.control("kill-node", node)
    try:
        if "die" in fate:
            kill_all([*processes[0].parents()[:1], *processes])  # its slurmstepd first, so Slurm hears nothing
        finish(lab, cluster, ended, 15)
        wait_for(lambda: not alive(processes))
        assert set(lab.answers().node) != {node}
        assert len(lab.run.job(WAVE1).starts()) > 1 or causes(lab) == {Cause.NODE}
    finally:
        cluster.control("start-node", node)


@pytest.mark.chaos
def test_no_episode_starts_unless_its_budget_fits_before_the_time_limit(lab, cluster):
    ended = halfway(lab, after="13s", time_limit="1m", budget={"time": "30s"})

    finish(lab, cluster, ended)
    assert causes(lab) == {Cause.TIME_LIMIT}
    assert lab.history(WAVE1).episodes.keys() == lab.history(WAVE1).ends.keys()
    assert not any(debt.counted for debt in lab.jobs()[WAVE1].settlement.debts)


@pytest.mark.chaos
def test_an_episode_cut_off_by_the_time_limit_is_rerun(lab, cluster):
    ended = halfway(lab, after="20s", repeats=2, budget={"time": "1m"})
    cluster.slurm("scontrol", "update", f"JobId={lab.jobs()[WAVE1].ticket.job_id}", "TimeLimit=1")

    finish(lab, cluster, ended, 6)
    assert causes(lab) == {Cause.TIME_LIMIT}

"""A run finishes by itself, whatever becomes of the controller, the steward or the right to call sbatch."""

import shutil
import time

import pytest

from hpcbench.core.settings import Operations
from hpcbench.core.terms import Cause
from hpcbench.launch.control.freeze import new_folder
from hpcbench.launch.control.steward.probe import probe_steward
from tests.cluster.cluster import SYSTEMS
from tests.cluster.test_failures import WAVE1, WAVE2, finish, halfway
from tests.lab import Lab
from tests.release.stored import FORMATS, extract_release
from tests.support import wait_for

pytestmark = pytest.mark.full

CLOSING = "pass.closing.wave1"
ONLY_FROM_THE_LOGIN_NODE = '[ -z "$SLURMD_NODENAME$IN_A_JOB" ] || refuse "sbatch is not available on compute nodes"'
LIMITED = pytest.mark.parametrize("cluster", ["with_limits"], indirect=True)


def wrap(lab, program, rule):
    """Puts a site's wrapper before a Slurm command. `$IN_A_JOB` is set for whatever it queues."""
    real = shutil.which(program)
    lab.write(
        f"site/{program}", f'#!/bin/bash\nrefuse() {{ echo "$1" >&2; exit 1; }}\n{rule}\nIN_A_JOB=1 exec {real} "$@"\n'
    )
    (lab.root / "site" / program).chmod(0o755)
    lab.env["PATH"] = f"{lab.root / 'site'}:{lab.env['PATH']}"


def cancel_steward(lab, cluster):
    cluster.slurm("scancel", f"--name={lab.run.name}.steward")


def note(lab):
    return lab.json("status", "x")["note"]


def kill_judge(lab):
    """With `role_restarts: 0`, so that a second wave is needed."""
    lab.processes(WAVE1, "judge")[0].kill()


def limit(cluster, *limits):
    cluster.slurm("sacctmgr", "--immediate", "modify", "qos", "normal", "set", *limits)


@pytest.fixture
def limits(cluster):
    yield lambda *each: limit(cluster, *each)
    limit(cluster, "MaxSubmitJobsPerUser=-1", "MinTRESPerJob=cpu=-1")


def test_a_cancelled_steward_is_reported_and_the_wave_replaces_it(lab, cluster):
    lab.experiment(compilers="gcc", packed=True)
    cluster.hold()
    lab.submit("KERNELS=times2")
    cancel_steward(lab, cluster)
    assert "cancelled" in note(lab)
    cluster.release()

    finish(lab, cluster, set(), 1)


@pytest.mark.chaos
def test_a_steward_that_is_cancelled_in_mid_wave(lab, cluster):
    ended = halfway(lab, role_restarts=0)
    cancel_steward(lab, cluster)
    kill_judge(lab)

    finish(lab, cluster, ended)
    assert WAVE2 in lab.jobs()


@pytest.mark.chaos
@pytest.mark.parametrize("cluster", ["with_sacct", "without_sacct"], indirect=True)
def test_scancel_of_everything_stops_the_run(lab, cluster):
    halfway(lab)
    cluster.slurm("scancel", "--me")
    cluster.drain()

    assert list(lab.jobs()) == [WAVE1]
    status = lab.json("status", "x")
    assert status["state"] == "stopped"
    assert "cancelled" in status["note"]


@pytest.mark.chaos
@pytest.mark.timeout(1200)
def test_five_minutes_without_the_controller_from_the_moment_a_steward_starts(lab, cluster):
    """They outlast the steward's time limit too, which the controller enforces as soon as it is back."""
    gate = lab.root / "gate"
    pause = f'mkdir "{gate}" && while [ -e "{lab.root}/wait" ]; do sleep 1; done'
    wrap(lab, "squeue", f"[[ $SLURM_JOB_NAME == *.steward ]] && {pause}")
    lab.write("wait", "")
    lab.experiment(compilers="gcc gcc-autopar", packed=True, max_queued_jobs=3, time_limit="2m")
    lab.submit()
    wait_for(gate.exists, 120)
    cluster.control("stop-controller")
    try:
        (lab.root / "wait").unlink()
        status = lab.json("status", "x")
        assert status["state"] == "running"
        assert "when Slurm answers again" in status["note"]
        time.sleep(300)  # the length of the outage
    finally:
        cluster.control("start-controller")

    finish(lab, cluster, set(), 6)
    assert [job.spec.wave for job in lab.jobs().values() if not job.spec.pass_] == [1, 1]
    assert "Waiting for the controller" in lab.command("logs", "x", "--job", "steward").stdout


@pytest.mark.chaos
def test_a_wave_that_ends_while_the_controller_is_away(lab, cluster):
    ended = halfway(lab)
    cluster.control("stop-controller")
    try:
        logs = lab.run.job(WAVE1).node_logs
        wait_for(lambda: any("Waiting for the controller" in log.read_text() for log in logs()), 200)
    finally:
        cluster.control("start-controller")

    finish(lab, cluster, ended)
    assert WAVE2 not in lab.jobs()


@pytest.mark.chaos
@pytest.mark.parametrize("steward", ["queued", "cancelled"])
def test_compute_nodes_that_may_not_call_sbatch(lab, cluster, steward):
    """The first wave's Slurm job serves for the second wave, and with fewer nodes for the closing pass."""
    wrap(lab, "sbatch", ONLY_FROM_THE_LOGIN_NODE)
    ended = halfway(lab, role_restarts=0)
    if steward == "cancelled":
        cancel_steward(lab, cluster)
    kill_judge(lab)

    finish(lab, cluster, ended)
    jobs = lab.jobs()
    assert list(jobs) == [CLOSING, WAVE1, WAVE2]
    (job_id,) = {job.ticket.job_id for job in jobs.values()}
    assert [start.number for job in jobs.values() for start in job.paths.starts()] == [0, 0, 0]
    starts = cluster.slurm("sacct", "--noheader", "--allocations", "--duplicates", "--format=NNodes", "-j", job_id)
    # It may go on hold once more before it is cancelled, which leaves a fourth record.
    assert [nodes for nodes in starts.split() if nodes != "0"][:3] == ["3", "3", "1"]


@pytest.mark.chaos
@pytest.mark.timeout(600)
def test_without_sbatch_a_job_that_is_killed_at_its_time_limit_serves_again(lab, cluster):
    wrap(lab, "sbatch", ONLY_FROM_THE_LOGIN_NODE)
    ended = halfway(lab, after="20s", repeats=2, budget={"time": "40s"}, packed=True)
    job = lab.jobs()[WAVE1]
    cluster.slurm("scontrol", "update", f"JobId={job.ticket.job_id}", "TimeLimit=1")
    wait_for(job.paths.handed_over.exists, 150)
    cluster.slurm("scontrol", "update", f"JobId={job.ticket.job_id}", "TimeLimit=10")

    finish(lab, cluster, ended, 6)
    assert lab.jobs()[WAVE1].settlement.cause is Cause.TIME_LIMIT


@pytest.mark.chaos
def test_without_sbatch_a_spare_job_grows_for_a_setup_that_waited_under_the_cap(lab, cluster):
    wrap(lab, "sbatch", ONLY_FROM_THE_LOGIN_NODE)
    variants = {"a": {"preset": "S", "packed": True}, "b": {"preset": "S"}}
    lab.experiment(compilers="gcc", variants=variants, max_queued_jobs=3)
    lab.submit()

    finish(lab, cluster, set(), 6)
    assert [job.spec.nodes for job in lab.jobs().values() if not job.spec.pass_] == [1, 2]


@pytest.mark.chaos
def test_a_site_that_takes_no_steward(lab, cluster):
    wrap(lab, "sbatch", 'grep -q "job-name=.*steward" "${@: -1}" && refuse "jobs must last an hour"')
    lab.experiment(compilers="gcc", packed=True)
    assert "jobs must last an hour" in lab.submit()

    finish(lab, cluster, set())


@pytest.mark.chaos
@LIMITED
def test_a_qos_that_accepts_the_steward_and_never_starts_it(lab, cluster, limits):
    limits("MinTRESPerJob=cpu=8")
    ended = halfway(lab, after="6s")
    (steward,) = cluster.slurm("squeue", "--noheader", f"--name={lab.run.name}.steward", "--format=%i").split()
    cluster.slurm("scontrol", "update", f"JobId={steward}", "Dependency=")  # as after the wave's first minute

    wait_for(lambda: "Slurm will not start the steward (QOSMin" in note(lab))
    finish(lab, cluster, ended)


@pytest.mark.chaos
@LIMITED
@pytest.mark.parametrize("places", [1, 2])
def test_a_qos_with_fewer_places_than_the_run_would_take(lab, cluster, limits, places):
    limits(f"MaxSubmitJobsPerUser={places}")
    lab.experiment(compilers="gcc gcc-autopar", packed=True)
    assert "QOSMaxSubmitJobPerUserLimit" in lab.submit(code=2)

    finish(lab, cluster, set(), 6)


@pytest.mark.chaos
@LIMITED
def test_a_qos_that_refuses_every_job_for_a_while(lab, cluster, limits):
    ended = halfway(lab)
    limits("MaxSubmitJobsPerUser=0")
    wait_for(lambda: "tries again" in note(lab), 120)
    assert "QOSMaxSubmitJobPerUserLimit" in note(lab)
    time.sleep(45)  # the length of the refusal, which outlasts the steward's first wait
    limits("MaxSubmitJobsPerUser=-1")

    finish(lab, cluster, ended)


@pytest.mark.chaos
@LIMITED
@pytest.mark.parametrize(("exclusive", "threads"), [(True, 32), (False, 10)])
def test_a_job_gets_whole_cores_where_they_have_two_threads(lab, cluster, exclusive, threads):
    """A node has 16 cores, as `cpus_per_node` says. On a shared node the job asks for five."""
    lab.experiment(compilers="gcc", packed=True, closing=False, exclusive=exclusive)
    lab.submit("WAIT=1", "KERNELS=times2")

    job_id = lab.jobs()["x-gcc-c.wave1"].ticket.job_id
    step = job_id + ".0" if exclusive else job_id
    assert cluster.slurm("sacct", "--noheader", "--format=AllocCPUS", "-j", step).split()[0] == str(threads)


@pytest.mark.chaos
@pytest.mark.parametrize(
    "options", ["--mem-per-cpu=100M --gres=gpu:1", "--mem-per-gpu=1G --gpus=1", "--cpus-per-gpu=2 --gpus-per-task=1"]
)
def test_slurm_runs_jobs_with_a_sites_own_memory_and_gpu_options(lab, cluster, options):
    lab.experiment(compilers="gcc", packed=True, closing=False, judge={"gpus": 2}, sbatch_options=options)
    lab.submit("WAIT=1", "KERNELS=times2")
    lab.assert_complete(1, closing=False)


@pytest.mark.chaos
def test_a_second_cluster(lab, cluster, second):
    lab.write("systems.yaml", SYSTEMS.replace("cluster: local, ", ""))
    lab.experiment(compilers="gcc", packed=True)
    second.hold()
    lab.env["SBATCH_CLUSTERS"] = "second"
    lab.submit("SYSTEM=test")
    lab.submit("SYSTEM=test")
    assert (cluster.queue(), len(second.queue())) == ([], 2)
    del lab.env["SBATCH_CLUSTERS"]
    assert lab.json("status", "x")["state"] == "running"
    lab.command("cancel", "x")
    assert second.queue() == []

    second.release()
    lab.submit("SYSTEM=test", "CLUSTER=second")
    finish(lab, second, set())
    assert {job.ticket.cluster for job in lab.jobs().values()} == {"second"}


@pytest.mark.chaos
def test_a_wrapper_that_chooses_a_second_cluster_and_prints_a_bare_id(lab, cluster, second):
    wrap(lab, "sbatch", f'{shutil.which("sbatch")} --clusters=second --parsable "$@" | cut -d";" -f1; exit')
    lab.experiment(compilers="gcc", packed=True)
    second.hold()
    lab.submit()
    lab.submit()
    assert (cluster.queue(), len(second.queue())) == ([], 2)
    lab.command("cancel", "x")
    assert second.queue() == []
    second.release()


@pytest.mark.chaos
def test_a_moved_run_and_a_killed_submit_double_no_job(lab, cluster, tmp_path):
    real = shutil.which("sbatch")
    wrap(lab, "sbatch", f'[[ ${{@: -1}} == */x-gcc-c.wave1/* ]] && {real} "$@" && kill -9 $PPID && exit')
    lab.experiment(compilers="gcc", packed=True)
    cluster.hold()
    assert lab.start().wait(60) != 0
    assert lab.jobs()["x-gcc-c.wave1"].ticket is None

    moved = Lab(tmp_path / "moved", cluster.env)
    moved.write("systems.yaml", SYSTEMS)
    moved.experiment(compilers="gcc", packed=True)
    lab.workspace.runs.rename(moved.workspace.runs)
    assert "The run was moved" in note(moved)
    moved.submit()
    assert sorted(cluster.queue()) == [f"{moved.run.name}.steward", "x-gcc-c.wave2"]
    cluster.release()
    finish(moved, cluster, set())


@pytest.mark.chaos
def test_a_run_of_the_first_release_is_cancelled_moved_and_resumed_from_this_one(lab, cluster, tmp_path):
    first_release = extract_release(FORMATS[0], tmp_path / "first")
    lab.experiment(compilers="gcc", packed=True)
    cluster.hold()
    lab.env["PYTHONPATH"] = str(first_release)
    lab.submit()
    del lab.env["PYTHONPATH"]
    assert lab.json("cancel", "x")["cancelled"] == ["x-gcc-c.wave1"]
    cluster.drain(30)
    assert "takes this command" in lab.submit()

    lab.env["HPCBENCH_RUNS"] = str(lab.workspace.runs.rename(tmp_path / "moved"))
    lab.submit()
    assert sorted(cluster.queue()) == [f"{lab.json('status', 'x')['run']}.steward", "x-gcc-c.wave3"]
    cluster.release()
    cluster.drain(280)

    status = lab.json("status", "x")
    assert (status["state"], status["setups"][0]["solved"], status["passes"][0]["done"]) == ("complete", 3, 3)


@pytest.mark.chaos
@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, "queued job"),
        ({"sbatch": ONLY_FROM_THE_LOGIN_NODE}, "requeued itself"),
        ({"sbatch": ONLY_FROM_THE_LOGIN_NODE, "scontrol": '[[ $1 == requeue* ]] && refuse "no"'}, "neither queue"),
        ({"sbatch": 'refuse "no small jobs"'}, "no small jobs"),
    ],
)
def test_the_probe_finds_what_a_steward_can_do(lab, cluster, monkeypatch, rules, expected):
    for program, rule in rules.items():
        wrap(lab, program, rule)
    for name, value in lab.env.items():
        monkeypatch.setenv(name, value)

    found = probe_steward(new_folder(lab.root, "doctor"), Operations(time_limit=600))

    assert expected in (found.problems[0] if expected.startswith("n") else found.facts["steward"])
    cluster.drain(30)

"""Runs on a real Slurm cluster, through submit.sh. Only the model's replies are scripted."""

import json
import shutil

import pytest

from hpcbench.runtime.state import latest_state
from tests.lab import READY, install_engine, solves
from tests.optimizers.local_job import edit, shell
from tests.small_model import CACHE
from tests.support import need, wait_for

pytestmark = pytest.mark.full


def facts(job, role, rank=0):
    return json.loads(job.paths.start(0).rank_file(role, rank, "facts").read_text())["facts"]


@pytest.mark.timeout(900)
def test_a_matrix_runs_with_each_role_on_its_own_node_to_the_paired_table(lab):
    """Model × language × packet × harness, and two compilers."""
    need("g++")
    shutil.copy(lab.root / "layers/model-scripted.env", lab.root / "layers/model-twin.env")
    finish = shell("judge submit >/dev/null && echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    in_cpp = shell("sed -i 's/^void/extern \"C\" &/' times2.c && mv times2.c times2.cpp")
    scripts = {"c": [edit(), finish], "cpp": [edit(), in_cpp, finish]}
    lab.script(solves, first=[{"when": f"Language: {name}\n", "replies": each} for name, each in scripts.items()])
    lab.experiment(
        models="scripted twin",
        languages="c cpp",
        packets="none lang-skills",
        harnesses="openai miniswe",
        compilers="gcc gcc-autopar",
        pairs=[{"vary": "packet", "control": "none"}, {"vary": "compiler", "control": "gcc"}],
        cache=str(CACHE),
        budget={"time": "3m"},
    )
    lab.command("prepare", "x")

    output = lab.submit("WAIT=1", "KERNELS=times2")

    assert "x-twin-cpp-lang-skills-miniswe against x-twin-cpp-miniswe" in output
    assert "x-gcc-autopar-c against x-gcc-c" in output
    lab.assert_complete(18)
    jobs = lab.jobs()
    nodes = {name: {node.node for node in latest_state(job.paths).nodes()} for name, job in jobs.items()}
    assert [len(nodes[name]) for name in ("x-scripted-c.wave1", "x-gcc-c.wave1", "pass.closing.wave1")] == [3, 2, 1]
    assert "gcc" in facts(jobs["x-gcc-c.wave1"], "judge")
    assert set(lab.answers().job_id) == {jobs["pass.closing.wave1"].ticket.job_id}
    status = lab.json("status", "x")
    assert status["state"] == "complete"
    assert all(min(each["node_hours"]["loading"], each["node_hours"]["working"]) > 0 for each in status["setups"])

    lab.command("grade-under", "run", "x", "--pass", "again", "--wait")
    assert not any(row["provisional"] for row in lab.json("paired", "x", "--pass", "again"))


def test_agents_on_two_nodes_share_one_queue_and_fail_over_between_replicas(lab, cluster):
    lab.script(lambda kernel: solves(kernel, after="1s"))
    shape = {"inference": {"nodes": 2}, "judge": {"nodes": 2}, "agent": {"nodes": 0}}
    lab.experiment(models="scripted", repeats=2, agents=2, role_restarts=0, **shape)
    lab.submit()
    lab.await_halfway("x-scripted-c.wave1")
    for process in [lab.processes("x-scripted-c.wave1", role)[0] for role in ("judge", "inference")]:
        process.kill()
    cluster.drain()

    lab.assert_complete(6)
    assert len(lab.history("x-scripted-c.wave1").episodes) == 6
    assert "x-scripted-c.wave2" not in lab.jobs()

    lab.experiment(compilers="gcc", repeats=4, agents=4, agent={"nodes": 2}, judge={"nodes": 2})
    lab.submit("NEW=1", "WAIT=1")
    lab.assert_complete(12)
    episodes = lab.history("x-gcc-c.wave1").episodes.values()
    assert (len(episodes), {episode.label.split(".")[1] for episode in episodes}) == (12, {"n2", "n3"})


def test_packed_roles_get_disjoint_gpus_and_their_own_environments(lab, tmp_path):
    lab.env["BASH_FUNC_module%%"] = '() { export LOADED="$*"; }'
    roles = {
        role: {"gpus": gpus, "modules": f"{role}/1", "env": {"NOTE": "$(touch x) 'y'"}, "python": str(tmp_path / role)}
        for role, gpus in (("inference", 4), ("judge", 2), ("agent", 0))
    }
    for role in roles:
        seen = '"$ROCR_VISIBLE_DEVICES|${CUDA_VISIBLE_DEVICES-unset}|$LOADED|$NOTE|$SLURMD_NODENAME"'
        (tmp_path / role).write_text(f'#!/bin/sh\necho {seen} >"$0.seen"\nexec python3 "$@"\n')
        (tmp_path / role).chmod(0o755)
    lab.experiment(models="scripted", packed=True, closing=False, **roles)

    lab.submit("WAIT=1")

    lab.assert_complete(3, closing=False)
    seen = {role: (tmp_path / f"{role}.seen").read_text().strip().split("|") for role in roles}
    assert {role: fields[0] for role, fields in seen.items()} == {"inference": "0,1,2,3", "judge": "4,5", "agent": ""}
    assert all(fields[1:4] == ["unset", f"load {role}/1", "$(touch x) 'y'"] for role, fields in seen.items())
    assert len({fields[4] for fields in seen.values()}) == 1


def test_setups_share_one_server(lab, cluster):
    lab.experiment(models="scripted", variants={"default": {}, "hot": {"temperature": 1.5}})
    server = lab.json("serve", "scripted", "--set", "SERVE_IDLE=15s")
    assert lab.json("serve", "scripted")["job_id"] == server["job_id"]

    lab.submit()
    cluster.drain()  # the idle server ends itself

    lab.assert_complete(6)
    waves = [job for job in lab.jobs().values() if not job.spec.pass_]
    assert [(job.spec.nodes, job.spec.server) for job in waves] == [(2, server["folder"])] * 2


def test_a_refused_job_shows_its_reason_and_submitting_again_sends_only_the_rest(lab, cluster):
    cluster.hold()
    variants = {"a": {"preset": "S"}, "b": {"preset": "S", "partition": "nowhere"}, "c": {"preset": "S"}}
    lab.experiment(compilers="gcc", variants=variants)

    output = lab.submit(code=2)
    assert "invalid partition specified: nowhere" in output
    first = lab.jobs()["x-gcc-c-a.wave1"].ticket
    assert list(lab.jobs()) == ["x-gcc-c-a.wave1"]

    lab.submit("PARTITION=main")
    assert sorted(cluster.queue()) == [f"{lab.run.name}.steward", *(f"x-gcc-c-{name}.wave1" for name in "abc")]
    assert lab.jobs()["x-gcc-c-a.wave1"].ticket == first


def test_two_people_at_once_do_not_double_a_run_and_the_queue_cap_holds(lab, cluster):
    lab.experiment(compilers="gcc gcc-autopar autotune", max_queued_jobs=3, agent={"nodes": 0})
    assert [command.wait(60) for command in [lab.start(), lab.start(), lab.start()]] == [0, 0, 0]
    lengths = []
    wait_for(lambda: lengths.append(len(cluster.queue())) or not lengths[-1], 200)

    assert max(lengths) <= 3
    assert len(lab.workspace.all_runs()) == 1
    assert len(lab.jobs()) == 4
    lab.assert_complete(9)


@pytest.mark.parametrize("cluster", ["without_sacct"], indirect=True)  # accounting would replace the account
def test_site_options_reach_slurm_and_a_missing_account_is_refused(lab, cluster):
    cluster.hold()
    lab.write("layers/site.env", 'NEEDS_ACCOUNT=true\nEXCLUDE=n1\nSBATCH_OPTIONS="--comment=a;b"\n')
    lab.env["SBATCH_PARTITION"] = "nowhere"
    lab.experiment(compilers="gcc")
    assert "Set ACCOUNT" in lab.submit(code=2)
    assert cluster.queue() == []

    earlier = cluster.slurm("sbatch", "--parsable", "--output=/dev/null", "--wrap=true").strip()
    lab.submit("ACCOUNT=proj", "NICE=7", "TIME=9m", f"DEPENDENCY={earlier}")

    shown = cluster.slurm("scontrol", "show", "job", lab.jobs()["x-gcc-c.wave1"].ticket.job_id)
    for part in ("Account=proj", "Nice=7", "TimeLimit=00:09:00", "ExcNodeList=n1", "Comment=a;b", "OverSubscribe=NO"):
        assert part in shown
    assert f"Dependency=afterany:{earlier}" in shown


def test_a_job_that_squeue_hides_is_not_doubled_and_one_stopped_supervisor_ends_the_job(lab, cluster):
    lab.script(lambda kernel: solves(kernel, after="4s"))
    lab.experiment(models="scripted", agents=1, closing=False)
    lab.submit()
    lab.await_halfway("x-scripted-c.wave1")
    for program in ("squeue", "sacct"):
        lab.write(f"hiding/{program}", "#!/bin/sh\n")
        (lab.root / "hiding" / program).chmod(0o755)
    path, lab.env["PATH"] = lab.env["PATH"], f"{lab.root / 'hiding'}:{lab.env['PATH']}"
    assert lab.json("status", "x")["state"] == "running"
    lab.env["PATH"] = path

    lab.processes("x-scripted-c.wave1", "agent")[0].parent().terminate()
    cluster.drain(100)

    lab.assert_complete(3, closing=False)
    assert "got SIGTERM" in lab.jobs()["x-scripted-c.wave1"].settlement.detail


def test_submitting_again_replaces_a_steward_and_a_void_job_waits_for_it(lab, cluster):
    cluster.hold()
    lab.experiment(compilers="gcc", closing=False)
    lab.submit("NICE=1")
    lab.submit("NICE=2")
    assert cluster.slurm("squeue", "--noheader", f"--name={lab.run.name}.steward", "--format=%y").split() == ["2"]

    lab.command("void", "x", "--job", "x-gcc-c.wave1", "--reason", "test")
    cluster.release()
    cluster.drain()
    assert list(lab.jobs()) == ["x-gcc-c.wave1"]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_the_stages_of_a_replica_meet_across_nodes(lab, engine):
    """With a stand-in for the engine."""
    starts = install_engine(lab, engine)
    lab.script(solves, first=READY)
    lab.experiment(models="m", tensor_parallel=8, pipeline_parallel=2, closing=False)

    lab.submit("WAIT=1")

    lab.assert_complete(3, closing=False)
    options = [dict(zip(each["arguments"], each["arguments"][1:], strict=False)) for each in starts()]
    assert sorted(each["--node-rank"] for each in options) == ["0", "1"]
    assert len({each.get("--master-port") or each["--dist-init-addr"] for each in options}) == 1
    assert len({each["env"]["SLURMD_NODENAME"] for each in starts()}) == 2
    for each in starts():
        assert (each["env"]["ROCR_VISIBLE_DEVICES"], each["env"]["HF_HUB_OFFLINE"]) == ("0,1,2,3,4,5,6,7", "1")
        assert each["env"][f"{engine.upper()}_HOST_IP"].startswith("127.")  # this cluster's nodes are one machine
    assert facts(lab.jobs()["x-m-c.wave1"], "inference")["engine_version"] == "0.0-stand-in"

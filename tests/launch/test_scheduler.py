"""A run among the troubles of its scheduler, and the rules of its site. Slurm is a stand-in that runs no job."""

import json
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record
from hpcbench.core.paths import PACKAGE, Workspace
from hpcbench.launch.control import commands
from hpcbench.launch.control.steward.handover import hand_over
from hpcbench.launch.control.steward.trouble import MAX_STRIKES, StewardTrouble
from hpcbench.launch.control.steward.turn import tend
from hpcbench.launch.control.waves.orders import read_orders
from hpcbench.launch.schedulers.slurm import commands as slurm_commands
from hpcbench.store.jobs import FilledSlot, HandOver, Settlement, read_jobs
from tests.lab import Lab
from tests.launch.slurm_stand_in import CommandError, SlurmStandIn
from tests.release.stored import command

FULL = "error: QOSMaxSubmitJobPerUserLimit"
NOT_HERE = "sbatch is not available on compute nodes"


@pytest.fixture
def slurm(monkeypatch, tmp_path):
    slurm = SlurmStandIn()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sbatch").symlink_to("/bin/false")  # `submit` looks for it
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setattr(slurm_commands, "subprocess", SimpleNamespace(**vars(subprocess) | {"run": slurm.run}))
    for module in ("schedulers.slurm.own_job", "control.steward.turn"):
        monkeypatch.setattr(f"hpcbench.launch.{module}.time", SimpleNamespace(sleep=lambda _: None))
    # No job runs, so a run needs no more of the code than this.
    monkeypatch.setattr("hpcbench.launch.control.freeze.code_folders", lambda: [PACKAGE / "launch/__main__.py"])
    handler = signal.getsignal(signal.SIGTERM)
    yield slurm
    signal.signal(signal.SIGTERM, handler)


class Site:
    def __init__(self, folder):
        self.lab = Lab(folder)
        self.lab.write("systems.yaml", "site: {partition: batch, cpus_per_node: 16, time_limit: 2h}")
        self.lab.experiment(compilers="gcc")
        self.root = folder

    @property
    def run(self):
        return Workspace(self.root, self.root).find_run("x")

    def submit(self, *knobs, code=0):
        return command(self.root, "submit", "x", "--system", "site", *knobs, code=code)

    def status(self):
        return command(self.root, "status", "x")

    def cancel(self):
        return command(self.root, "cancel", "x")


@pytest.fixture
def site(tmp_path, slurm):
    return Site(tmp_path / "work")


@pytest.fixture
def steward_runs(slurm, site, monkeypatch):
    """Ends the queued waves, if asked to, and runs the queued steward."""

    def run(waves_end=True):
        for wave in slurm.queued() if waves_end else ():
            wave.state = "NODE_FAIL"
        (steward,) = slurm.queued(stewards=True)
        slurm.start(steward, monkeypatch)
        try:
            tend(site.run)
        finally:
            if steward.state == "RUNNING":
                steward.state = "COMPLETED"
        return steward

    return run


@pytest.fixture
def wave_ends(slurm, monkeypatch):
    """Runs the last command of a wave's script. Its supervisors have left no record, so its slots stay owed."""

    def run(wave, state="RUNNING", reason="None"):
        slurm.start(wave, monkeypatch)
        wave.state, wave.reason = state, reason
        hand_over(Path(wave.options["chdir"]))
        if wave.state == "RUNNING":
            wave.state = "COMPLETED"

    return run


def names(jobs):
    return [job.options["job-name"] for job in jobs]


@pytest.mark.parametrize(
    "printed",
    [
        "{id}",
        "{id};main",
        "You have used 7 of 100 hours. See job 3 in the guide.\n2026\nSubmitted batch job {id}\nCharged to 4711",
        "Welcome\n42\nqueued <{id}>",
        "\x1b[1m{id}\x1b[0m",
        "",
    ],
)
def test_whatever_a_wrapper_prints_the_job_is_found(site, slurm, printed):
    slurm.says = lambda job: printed.format(id=job.id)
    queued = site.submit()["jobs"]
    assert site.submit()["jobs"] == []

    assert [job["job_id"] for job in queued] == [job.id for job in slurm.queued()]
    assert len(slurm.queued(stewards=True)) == 1
    site.cancel()
    assert {job.state for job in slurm.jobs} == {"CANCELLED"}


def test_an_sbatch_that_fails_after_queueing_doubles_nothing(site, slurm):
    def fails(job):
        raise CommandError("error: Socket timed out on send/recv operation")

    slurm.says = fails
    site.submit()
    site.submit()
    assert (len(slurm.queued()), len(slurm.queued(stewards=True))) == (1, 1)
    assert site.status()["jobs"][0]["job_id"] == slurm.queued()[0].id


@pytest.mark.parametrize("chosen_by", ["SBATCH_CLUSTERS", "SLURM_CLUSTERS", "the system", "a wrapper", "a silent one"])
def test_jobs_on_a_second_cluster_are_found_from_any_shell(site, slurm, monkeypatch, chosen_by):
    with monkeypatch.context() as shell:
        if chosen_by in ("a wrapper", "a silent one"):
            slurm.rule = lambda job: setattr(job, "cluster", "second")
            slurm.says = lambda job: f"{job.id};second" if chosen_by == "a wrapper" else job.id
        elif chosen_by != "the system":
            shell.setenv(chosen_by, "second")
        for _ in range(2):
            site.submit(*(["CLUSTER=second"] if chosen_by == "the system" else []))
        assert [job.cluster for job in slurm.queued() + slurm.queued(stewards=True)] == ["second", "second"]

    assert site.status()["state"] == "running"
    site.submit()
    assert len(slurm.queued()) == 1
    site.cancel()
    assert {job.state for job in slurm.jobs} == {"CANCELLED"}


def test_a_list_of_clusters_is_refused_before_anything_is_queued(site, slurm, monkeypatch):
    monkeypatch.setenv("SBATCH_CLUSTERS", "main,second")
    assert "SBATCH_CLUSTERS is main,second" in site.submit(code=2)
    assert slurm.jobs == []


def test_the_shells_options_reach_later_waves_and_do_not_size_the_steward(site, slurm, monkeypatch, steward_runs):
    for name, value in {"GRES": "gpu:8", "MEM_PER_GPU": "9G", "ARRAY_INX": "1-9", "WAIT": "1", "WCKEY": "w"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    site.submit()
    steward = steward_runs()

    (wave2,) = slurm.queued()
    assert (wave2.options["gres"], wave2.options["mem-per-gpu"]) == ("gpu:8", "9G")
    assert steward.options.keys().isdisjoint({"gres", "mem-per-gpu"})
    assert all({name for name in job.env if name.startswith("SBATCH_")} == {"SBATCH_WCKEY"} for job in slurm.jobs)


def test_a_site_that_wants_memory_by_the_cpu_and_a_gpu_for_every_job(site, slurm):
    slurm.rule = lambda job: None if {"mem-per-cpu", "gres"} <= job.options.keys() - {"mem"} else "refused"
    site.submit("SBATCH_OPTIONS=--mem-per-cpu=3G --gres=gpu:4")
    assert [(job.options["gres"], "mem" in job.options) for job in slurm.jobs] == [("gpu:1", False), ("gpu:4", False)]


def killed_after_sbatch(site, slurm, is_steward=False):
    def says(job):
        if job.is_steward == is_steward:
            raise SystemExit(137)
        return usual(job)

    usual, slurm.says = slurm.says, says
    with pytest.raises(json.JSONDecodeError):
        site.submit(code=137)
    slurm.says = usual


@pytest.mark.parametrize("is_steward", [False, True])
@pytest.mark.parametrize("then", ["submit", "cancel"])
def test_a_submit_that_is_killed_just_after_sbatch(site, slurm, is_steward, then):
    killed_after_sbatch(site, slurm, is_steward)
    getattr(site, then)()

    expected = 1 if then == "submit" else 0
    assert (len(slurm.queued()), len(slurm.queued(stewards=True))) == (expected, expected)
    assert [job.ticket.job_id for job in read_jobs(site.run) if not job.settlement] == [j.id for j in slurm.queued()]


def test_an_sbatch_that_outlived_its_submit_has_its_job_cancelled(site, slurm, steward_runs):
    site.submit()
    (wave,) = slurm.queued()
    slurm.jobs.append(type(wave)(**vars(wave) | {"id": "999"}))
    steward_runs(waves_end=False)
    assert slurm.queued() == [wave]


@pytest.mark.parametrize("queued_by", ["submit", "a killed submit", "1.0.0"])
def test_a_moved_run_has_its_jobs_replaced(site, slurm, tmp_path, queued_by):
    killed_after_sbatch(site, slurm) if queued_by == "a killed submit" else site.submit()
    if queued_by == "1.0.0":
        (job,) = read_jobs(site.run)
        publish(job.paths.spec, job.spec.model_copy(update={"label": None}))
    site.root = site.root.rename(tmp_path / "elsewhere")
    assert "The run was moved" in site.status()["note"]

    site.submit()
    folders = [job.options["chdir"] for job in slurm.jobs if job.state == "PENDING"]
    assert folders == [str(site.run.steward), str(site.run.job("x-gcc-c.wave2").root)]
    assert not any(debt.counted for debt in read_jobs(site.run)[0].settlement.debts)


def test_another_path_to_a_run_is_no_move_and_a_copy_leaves_its_jobs_alone(site, slurm, tmp_path):
    site.submit()
    (wave,), original = slurm.queued(), site.root
    (site_link := tmp_path / "link").symlink_to(original)
    site.root = site_link
    site.submit()
    site.root = shutil.copytree(original, tmp_path / "copy")
    site.cancel()
    assert (slurm.queued(), len(slurm.queued(stewards=True))) == ([wave], 1)


def test_a_recycled_number_is_not_taken_for_the_job(site, slurm):
    site.submit()
    (other,) = slurm.queued()
    other.options["chdir"] = "/no/such/x-gcc-c.wave1"
    site.cancel()
    assert other.state == "PENDING"


def test_a_steward_waits_out_an_hour_without_the_controller(site, slurm, steward_runs):
    site.submit()
    slurm.away_for = 1
    status = site.status()
    assert (status["state"], "when Slurm answers again" in status["note"]) == ("running", True)

    slurm.away_for = 360
    steward_runs()
    assert (names(slurm.queued()), len(slurm.queued(stewards=True))) == (["x-gcc-c.wave2"], 1)


def test_a_steward_waits_for_a_controller_that_goes_away_in_its_turn(site, slurm, steward_runs):
    def goes_away(job):
        slurm.rule, slurm.away_for = lambda job: None, 40
        return "error: Unable to contact slurm controller"

    site.submit()
    slurm.rule = goes_away
    steward_runs()
    assert (names(slurm.queued()), len(slurm.queued(stewards=True))) == (["x-gcc-c.wave2"], 1)


@pytest.mark.parametrize("refusal", [FULL, "error: the site's job_submit plugin failed"])
def test_a_steward_that_sbatch_fails_settles_the_run_and_requeues_itself(site, slurm, steward_runs, refusal):
    site.submit()
    slurm.rule = lambda job: refusal
    for _ in range(MAX_STRIKES + 2):
        steward = steward_runs()

    assert slurm.queued(stewards=True) == [steward]
    assert read_jobs(site.run)[0].settlement
    status = site.status()
    assert (status["state"], refusal in status["note"], "tries again" in status["note"]) == ("running", True, True)
    slurm.rule = lambda job: None
    steward_runs()
    assert (names(slurm.queued()), site.status()["note"]) == (["x-gcc-c.wave2"], "")


def test_after_two_days_of_refusals_the_run_waits_for_its_user(site, slurm, steward_runs, monkeypatch):
    site.submit()
    slurm.rule = lambda job: None if job.is_steward else "error: invalid account"
    steward_runs()
    later = read_record(site.run.steward_trouble, StewardTrouble).since_ms + 49 * 3_600_000
    monkeypatch.setattr("hpcbench.launch.control.steward.turn.now_ms", lambda: later)
    steward_runs()

    status = site.status()
    assert (slurm.queued(stewards=True), status["state"]) == ([], "stopped")
    assert "invalid account\nThe steward has given up" in status["note"]


def test_a_steward_that_keeps_failing_gives_up(site, slurm, steward_runs, monkeypatch):
    def fails(*_):
        raise UserError("a file is damaged")

    site.submit()
    slurm.rule = lambda job: NOT_HERE
    monkeypatch.setattr("hpcbench.launch.control.steward.turn.advance", fails)
    for _ in range(MAX_STRIKES):
        with pytest.raises(UserError):
            steward_runs()
    steward_runs()

    assert slurm.queued(stewards=True) == []
    assert "a file is damaged\nThe steward has given up" in site.status()["note"]


def test_where_a_user_may_queue_one_job_the_wave_gets_the_place(site, slurm, wave_ends):
    slurm.rule = lambda job: FULL if any(each.state in ("PENDING", "RUNNING") for each in slurm.jobs) else None
    site.submit()
    (wave,) = slurm.queued()
    assert FULL in site.status()["note"]

    wave_ends(wave)
    assert slurm.queued() == [wave]
    assert [job.ticket.job_id for job in read_jobs(site.run)] == [wave.id, wave.id]


def test_a_cancelled_steward_is_reported_and_replaced(site, slurm, wave_ends):
    site.submit()
    (steward,), (wave,) = slurm.queued(stewards=True), slurm.queued()
    steward.state = "CANCELLED"
    assert f"The steward (job {steward.id}) was cancelled. The run goes on" in site.status()["note"]

    wave_ends(wave)
    (steward,) = slurm.queued(stewards=True)
    assert slurm.updates[steward.id] == {"Dependency": f"afterany:{wave.id}", "StartTime": "now"}


@pytest.mark.parametrize(("reason", "goes_on"), [("None", False), ("TimeLimit", True)])
def test_a_wave_that_is_being_cancelled_queues_nothing(site, slurm, wave_ends, reason, goes_on):
    site.submit()
    (steward,), (wave,) = slurm.queued(stewards=True), slurm.queued()
    steward.state = "CANCELLED"
    wave_ends(wave, "COMPLETING", reason)
    wave.state = "TIMEOUT" if goes_on else "CANCELLED"

    assert bool(slurm.queued(stewards=True)) == goes_on
    assert ("No job is left to move the run on" in site.status()["note"]) != goes_on


def test_a_wave_stands_in_for_a_steward_that_will_never_start(site, slurm, wave_ends):
    site.submit()
    (steward,), (wave,) = slurm.queued(stewards=True), slurm.queued()
    assert slurm.updates[steward.id]["Dependency"] == f"afterany:{wave.id}?after:{wave.id}+1"
    steward.reason = "QOSMinGRES"
    assert "Slurm will not start the steward (QOSMinGRES)" in site.status()["note"]

    slurm.updates.clear()
    wave_ends(wave)
    assert (names(slurm.queued()), slurm.updates) == (["x-gcc-c.wave2"], {})


@pytest.mark.parametrize("waves_too", [False, True])
def test_with_no_steward_a_wave_is_kept_only_if_no_other_can_be_queued(site, slurm, wave_ends, waves_too):
    slurm.rule = lambda job: "jobs must last an hour" if job.is_steward else None
    site.lab.experiment(compilers="gcc gcc-autopar", max_reruns=0)
    site.submit()
    assert "jobs must last an hour" in site.status()["note"]
    first, _ = slurm.queued()
    if waves_too:
        slurm.rule = lambda job: NOT_HERE
    wave_ends(first)

    assert [bool(job.settlement) for job in read_jobs(site.run)].count(True) == 1
    assert first.state == ("PENDING" if waves_too else "COMPLETED")


def test_without_sbatch_on_compute_nodes_an_ended_job_serves_again(site, slurm, wave_ends, steward_runs):
    site.submit()
    (wave,) = slurm.queued()
    slurm.rule = lambda job: NOT_HERE
    wave_ends(wave)
    assert (wave.state, wave.reason) == ("PENDING", "JobHeldUser")
    assert f"job(s) {wave.id} are on hold" in site.status()["note"]

    steward = steward_runs(waves_end=False)
    assert [(job["job"], job["job_id"]) for job in site.status()["jobs"]][1] == ("x-gcc-c.wave2", wave.id)
    assert (wave.reason, steward.state) == ("BeginTime", "PENDING")
    assert slurm.updates[steward.id]["Dependency"] == f"afterany:{wave.id}"
    site.cancel()
    assert {job.state for job in slurm.jobs} == {"CANCELLED"}


def test_a_spare_job_does_not_serve_a_setup_that_needs_other_nodes(site, slurm, wave_ends, steward_runs):
    variants = {"a": {"preset": "S"}, "b": {"preset": "S", "partition": "other"}}
    site.lab.experiment(compilers="gcc", variants=variants, max_queued_jobs=3, max_reruns=0)
    site.submit()
    (wave,) = slurm.queued()
    slurm.rule = lambda job: NOT_HERE
    wave_ends(wave)
    steward_runs(waves_end=False)

    assert len(read_jobs(site.run)) == 1
    assert NOT_HERE in site.status()["note"]
    slurm.rule = lambda job: None
    site.submit()
    assert names(slurm.queued()) == ["x-gcc-c-b.wave1"]


@pytest.mark.parametrize("has_steward", [False, True])
def test_a_second_job_in_a_waves_folder_does_not_end_the_wave(site, slurm, wave_ends, has_steward):
    slurm.rule = lambda job: NOT_HERE if job.is_steward and not has_steward else None
    site.submit()
    (wave,) = slurm.queued()
    wave.state, slurm.rule = "RUNNING", lambda job: NOT_HERE
    slurm.jobs.append(double := type(wave)(**vars(wave) | {"id": "999"}))
    wave_ends(double)

    assert double.state == "COMPLETED"
    assert [job["state"] for job in site.status()["jobs"]] == ["RUNNING"]


@pytest.mark.parametrize("state", ["PENDING", "RUNNING"])
@pytest.mark.parametrize("has_steward", [False, True])
def test_a_script_on_a_lost_node_does_not_end_the_requeued_wave(site, slurm, monkeypatch, has_steward, state):
    slurm.rule = lambda job: NOT_HERE if job.is_steward and not has_steward else None
    site.submit()
    (wave,) = slurm.queued()
    slurm.start(wave, monkeypatch)
    slurm.rule = lambda job: NOT_HERE
    wave.state, wave.restarts = state, 1  # Slurm has given the node up, where this script goes on
    hand_over(Path(wave.options["chdir"]))

    assert (wave.state, wave.restarts) == (state, 1)
    assert [job["state"] for job in site.status()["jobs"]] == [state]


def test_a_script_that_cannot_ask_slurm_sees_from_the_next_start_that_it_was_left_behind(site, slurm, monkeypatch):
    def refused(*_):
        raise CommandError("not available on compute nodes")

    site.submit()
    (wave,), (job,) = slurm.queued(), read_jobs(site.run)
    slurm.start(wave, monkeypatch)
    job.paths.start(1).root.mkdir()
    slurm.sbatch = slurm.scontrol = refused
    hand_over(job.paths.root)
    assert not job.paths.handed_over.exists()


@pytest.mark.parametrize("meanwhile", ["cancel", "the last steward"])
def test_a_wave_that_is_about_to_go_on_hold_is_not_left_behind(site, slurm, steward_runs, meanwhile):
    site.submit("MAX_RERUNS=0")
    (wave,), (job,) = slurm.queued(), read_jobs(site.run)
    wave.state = "RUNNING"
    publish(job.paths.handed_over, HandOver(state="COMPLETED", restarts=0))
    site.cancel() if meanwhile == "cancel" else steward_runs()
    assert wave.state == "CANCELLED"


@pytest.mark.parametrize("change", ["moved", "redone"])
def test_a_plan_counts_the_jobs_that_submit_would_replace(site, slurm, tmp_path, change):
    def to_launch(*knobs):
        return [each["to_launch"] for each in command(site.root, "plan", "x", "--system", "site", *knobs)["setups"]]

    site.submit()
    assert to_launch() == [0]
    knobs = ["REDO=x-gcc-c"] if change == "redone" else []
    if change == "moved":
        site.root = site.root.rename(tmp_path / "elsewhere")

    assert to_launch(*knobs) == [3]
    site.submit(*knobs)
    assert len(read_jobs(site.run)[-1].spec.slots) == 3


def solve_all(job, grade_s):
    slots = job.spec.retimings or job.spec.slots
    fills = [
        FilledSlot(kernel=s.kernel, slot=s.slot, episode_id=s.kernel, grade="g", outcome="solved", grade_s=grade_s)
        for s in slots
    ]
    publish(job.paths.settlement, Settlement(state="COMPLETED", fills=fills))


def test_status_follows_a_pass_whose_last_job_ends_first(site, slurm, steward_runs):
    site.submit()
    solve_all(read_jobs(site.run)[0], grade_s=3000)
    steward_runs()
    first, _, last = slurm.queued()
    first.state, last.state = "RUNNING", "COMPLETED"
    solve_all(read_jobs(site.run)[-1], grade_s=None)

    (closing,) = site.status()["passes"]
    assert (closing["done"], closing["why"]) == (1, "wave 1 running, and 1 more")


@pytest.mark.parametrize("so_far", ["no job", "a failed job", "finished"])
def test_submit_goes_on_with_a_named_pass_until_it_is_finished(site, slurm, so_far):
    def end_queued_job(*, works):
        (queued,), job = slurm.queued(), next(job for job in read_jobs(site.run) if not job.settlement)
        queued.state = "COMPLETED" if works else "NODE_FAIL"
        if works:
            solve_all(job, grade_s=1)

    site.submit("CLOSING=false")
    end_queued_job(works=True)
    slurm.rule = lambda job: FULL if so_far == "no job" else None
    command(site.root, "grade-under", "run", "x", "--pass", "again", code=2 if so_far == "no job" else 0)
    if so_far != "no job":
        end_queued_job(works=so_far == "finished")
    slurm.rule = lambda job: None
    site.submit("CLOSING=false")

    expected = {"no job": ["pass.again.wave1"], "a failed job": ["pass.again.wave2"], "finished": []}
    assert names(slurm.queued()) == expected[so_far]
    assert ("again" in read_orders(site.run).passes) == (so_far != "finished")


@pytest.mark.parametrize("cap", [None, 3])
def test_one_spare_job_serves_each_part_of_a_pass_in_turn(site, slurm, wave_ends, steward_runs, monkeypatch, cap):
    monkeypatch.setattr("hpcbench.analysis.tables.extract.extract", lambda run: None)
    site.submit(*([f"MAX_QUEUED_JOBS={cap}"] if cap else []))
    (wave,), slurm.rule = slurm.queued(), lambda job: NOT_HERE
    for _ in range(4):
        (job,) = (job for job in read_jobs(site.run) if not job.settlement)
        wave_ends(wave)
        solve_all(job, grade_s=3000)
        steward_runs(waves_end=False)

    passes = [job for job in read_jobs(site.run) if job.spec.pass_]
    assert [(job.ticket.job_id, len(job.spec.kernels)) for job in passes] == [(wave.id, 1)] * 3
    assert (site.status()["state"], slurm.queued(), slurm.queued(stewards=True)) == ("complete", [], [])


def test_where_compute_nodes_cannot_reach_the_queue_a_waiting_submit_moves_the_run_on(site, slurm, monkeypatch):
    def missing(*_, **__):
        raise FileNotFoundError

    def jobs_run(_):
        """It stands for a pause of the waiting command."""
        for job in slurm.queued(stewards=True) + slurm.queued():
            with monkeypatch.context() as node:
                slurm.start(job, node)
                node.setattr(slurm_commands.subprocess, "run", missing)
                waits = []
                node.setattr("hpcbench.launch.control.steward.turn.time.sleep", waits.append)
                with pytest.raises(UserError, match="squeue is not on PATH in job"):
                    tend(site.run) if job.is_steward else hand_over(Path(job.options["chdir"]))
            assert job.is_steward or sum(waits) <= 60  # a wave holds all of its nodes meanwhile
            job.state = "FAILED"
        assert "leave `submit --wait` running" in site.status()["note"]

    monkeypatch.setattr("hpcbench.launch.control.steward.turn.STEWARD_MINUTES", 2)
    monkeypatch.setattr(commands, "time", SimpleNamespace(sleep=jobs_run))
    site.submit()
    commands.wait(site.run, lambda: site.status()["state"] == "running")
    assert len(read_jobs(site.run)) == 1  # `status --watch` queues nothing

    commands.wait(site.run, lambda: site.status()["state"] == "running", stands_in=True)
    assert [bool(job.settlement) for job in read_jobs(site.run)] == [True, True]  # the setup has then paused
    assert slurm.queued() + slurm.queued(stewards=True) == []


def test_a_site_that_takes_no_memory_option(site, slurm, wave_ends):
    slurm.rule = lambda job: "error: --mem is not supported here" if "mem" in job.options else None
    site.submit()
    (wave,), (steward,) = slurm.queued(), slurm.queued(stewards=True)
    wave_ends(wave)
    assert (wave.state, steward.state) == ("COMPLETED", "PENDING")


def test_another_refusal_does_not_cost_a_job_its_memory(site, slurm):
    refusals = ["error: the site's job_submit plugin failed"]
    slurm.rule = lambda job: refusals.pop() if refusals and not job.is_steward else None
    site.submit(code=2)
    assert slurm.queued() == []

"""Each record of a run, damaged in turn, gives the right result or one message that names it and the fix."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record, spare_of
from hpcbench.core.paths import Workspace
from hpcbench.core.record import now_ms
from hpcbench.core.terms import Cause
from hpcbench.launch.control import commands
from hpcbench.launch.control.views.status import run_status
from hpcbench.launch.plan.proposal import LaunchRequest, propose
from hpcbench.store.history import read_history
from hpcbench.store.jobs import Settlement, read_jobs
from hpcbench.store.plan import read_plan
from hpcbench.store.rows import EndRow, EpisodeRow, GradeOwner
from hpcbench.store.shard import Shard
from hpcbench.store.slots.ledger import slot_states
from hpcbench.store.slots.settling import current_jobs
from tests.lab import Lab
from tests.release.stored import VIEWS, command
from tests.store.runs import add_ended_wave, add_grade, add_wave, make_run, make_setup

WAVE = "x-gcc-c.wave1"
SPOILERS = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "garbled": lambda data: random.Random(0).randbytes(len(data) + 1),
}
SETUP = make_setup("s", ("k0", "k1"), executor="local")


def spoil(file, how):
    """Returns a function that restores the file."""
    whole = file.read_bytes()
    file.write_bytes(SPOILERS[how](whole))
    return lambda: file.write_bytes(whole)


def fills(run):
    return [each.fill for each in slot_states(read_plan(run).setups, current_jobs(run))]


def counts(run):
    (setup,) = run_status(run).setups
    return setup.solved, setup.failed, setup.owed


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("damage") / "lab", {"HPCBENCH_SYSTEM": "local"})
    lab.experiment(compilers="gcc", closing=False)
    proposal = propose(lab.workspace, LaunchRequest("x", system="local"))
    run = commands.submit(lab.workspace, proposal).run
    commands.wait(run, lambda: True)
    assert counts(run) == (3, 0, 0)
    return run, proposal


@pytest.fixture
def copies(finished, tmp_path, monkeypatch):
    """Makes fresh copies of the finished run, each with its workspace."""
    monkeypatch.setattr(commands, "obstacles", lambda _: [])  # it would build a sandbox for each submission

    def make():
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        workspace, original = Workspace(root, root), finished[0].root
        shutil.copytree(original, workspace.runs / original.name, ignore=shutil.ignore_patterns("frozen", "logs"))
        (workspace.runs / original.name / "frozen").symlink_to(original / "frozen")
        return workspace, workspace.find_run("x")

    return make


def records_of(run):
    found = (path.relative_to(run.root) for path in run.root.rglob("*") if path.is_file())
    return sorted(path for path in found if path.parts[0] != "frozen" and not {"logs", "episodes"} & set(path.parts))


@pytest.mark.full
@pytest.mark.parametrize("how", SPOILERS)
def test_a_run_is_the_same_with_any_one_record_damaged(finished, copies, how):
    original, proposal = finished
    names = [name for name in records_of(original) if name.name != "secret"]
    assert {"plan.json", "orders.json", "job.json", "ticket.json", "settlement.json", "node-0.json"} <= {
        name.name for name in names
    }
    for name in (each for each in names if not each.name.startswith(".")):
        workspace, run = copies()
        spoil(run.root / name, how)

        assert (run_status(run).state, counts(run)) == ("complete", (3, 0, 0)), name
        assert commands.submit(workspace, proposal).step.launched == [], name
        assert commands.cancel(run) == [], name
        assert fills(run) == fills(original), name
        commands.void(run, WAVE, "damage")
        assert counts(run) == (0, 0, 3), name


@pytest.mark.full
@pytest.mark.parametrize("how", SPOILERS)
def test_a_record_without_a_spare_is_made_again_or_named(finished, copies, how):
    """So it is in a run that 1.0.0 wrote."""
    original, proposal = finished
    for name in (each for each in records_of(original) if each.suffix == ".json" or each.name == "secret"):
        workspace, run = copies()
        spare_of(run.root / name).unlink(missing_ok=True)
        restore = spoil(run.root / name, how)
        if name.name in ("plan.json", "job.json", "secret"):
            with pytest.raises(UserError, match=f"{name} is damaged.* Restore it from a copy. Without one, "):
                commands.submit(workspace, proposal)
            restore()

        assert counts(run) == (3, 0, 0), name
        assert commands.submit(workspace, proposal).step.launched == [], name
        assert set(read_record(run.job(WAVE).settlement, Settlement).fills) == set(fills(original)), name


@pytest.mark.full
def test_the_tables_name_a_lost_settlement_and_an_artifact_takes_a_spare(copies):
    workspace, run = copies()
    job, before = run.job(WAVE), command(workspace.root, *VIEWS["answers"])
    for file in (job.settlement, job.spec, run.plan):
        spoil(file, "emptied")
    assert command(workspace.root, *VIEWS["answers"]) == before

    spare_of(job.settlement).unlink()
    shutil.rmtree(run.analysis)
    assert "settlement.json is damaged. Submit again" in command(workspace.root, *VIEWS["answers"], code=2)
    commands.cancel(run)
    assert command(workspace.root, *VIEWS["answers"]) == before


def test_a_void_job_stays_void_without_its_reason(tmp_path):
    run = make_run(tmp_path, SETUP, operations=SETUP.operations)
    job = add_wave(run, SETUP, [2.0, 3.0])
    job.void.write_text("")
    assert counts(run) == (0, 0, 2)


def lose(shard, how):
    if how != "missing":
        return spoil(shard, how)
    shard.rename(shard.with_suffix(".away"))
    return lambda: shard.with_suffix(".away").rename(shard)


def settled_without_its_shard(tmp_path, speedups, how):
    run = make_run(tmp_path, SETUP, operations=SETUP.operations)
    job = add_ended_wave(run, SETUP, speedups)
    restore = lose(job.shards()[0], how)
    assert counts(run) == (0, 0, 2)
    commands.cancel(run)
    assert (counts(run), read_jobs(run)[0].settlement.fills) == ((0, 0, 2), ())
    return run, job, restore


@pytest.mark.parametrize("how", [*SPOILERS, "missing"])
def test_a_restored_shard_brings_its_slots_back(tmp_path, how):
    run, job, restore = settled_without_its_shard(tmp_path, [2.0, None], how)
    if how != "missing":
        assert run_status(run).setups[0].why.endswith("Restore it, or void its job.")
    restore()

    assert counts(run) == (1, 1, 0)
    answers = command(tmp_path, "query", "--run", run.name, "SELECT outcome FROM answers ORDER BY kernel")
    assert [row["outcome"] for row in answers] == ["solved", "failed"]
    commands.cancel(run)
    spoil(job.shards()[0], "emptied")
    assert counts(run) == (1, 1, 0)


@pytest.mark.parametrize(("first", "rerun"), [([9.0, None], [2.0, 2.0]), ([2.0, 2.0], [9.0, None])])
def test_after_a_rerun_the_first_episodes_fill_the_slots_whatever_they_scored(tmp_path, first, rerun):
    run, job, restore = settled_without_its_shard(tmp_path, first, "truncated")
    add_wave(run, SETUP, rerun, wave=2)
    restore()

    assert [fill.episode_id for fill in fills(run)] == list(read_history(job.shards()).ends)
    answers = command(tmp_path, "query", "--run", run.name, "SELECT speedup, job FROM answers ORDER BY kernel")
    assert answers == [{"speedup": speedup, "job": job.name} for speedup in first]


def test_a_restored_shard_brings_no_row_that_came_after_its_job_was_settled(tmp_path):
    run, job, restore = settled_without_its_shard(tmp_path, [2.0, "skip"], "emptied")
    restore()
    with closing(Shard(job.shard(1, "orphan"))) as shard:
        shard.add_episode(EpisodeRow(episode_id="late", kernel="k1", slot=1))
        shard.add_end(EndRow(episode_id="late", stop="finished", ts_ms=now_ms() + 1000))
    assert counts(run) == (1, 0, 1)


def test_status_credits_a_job_whose_settlement_is_lost_as_the_next_submit_does(tmp_path):
    run = make_run(tmp_path, SETUP, operations=SETUP.operations)
    job = add_ended_wave(run, SETUP, [2.0, "skip"])
    add_wave(run, SETUP, ["skip", None], wave=2)
    with closing(Shard(job.shard(1, "orphan"))) as shard:
        shard.add_episode(EpisodeRow(episode_id="late", kernel="k1", slot=1))
        grade = add_grade(shard, "k1", 9.0, owner=GradeOwner(episode_id="late"))
        shard.add_end(EndRow(episode_id="late", stop="finished", grade=grade.id, ts_ms=now_ms() + 1000))

    assert counts(run) == (1, 1, 0)
    commands.cancel(run)
    assert counts(run) == (1, 1, 0)


def test_a_shard_that_a_1_0_0_steward_found_damaged_comes_back_too(tmp_path):
    run, job, restore = settled_without_its_shard(tmp_path, [2.0, 3.0], "truncated")
    stored = read_record(job.settlement, Settlement).model_copy(update={"cause": Cause.JUDGE})
    publish(job.settlement, stored.model_dump_json(exclude={"shards", "damaged", "spans", "bad_nodes"}))
    restore()
    assert counts(run) == (2, 0, 0)


@pytest.mark.parametrize("change", ["grades SET status = 'o\x01'", "grades SET ts_ms = 'x'", "episodes SET slot = 'x'"])
def test_a_garbled_row_is_damage_to_its_shard(tmp_path, change):
    job = add_wave(make_run(tmp_path, SETUP), SETUP, [2.0, 3.0])
    with closing(sqlite3.connect(job.shards()[0])) as connection, connection:
        connection.execute(f"UPDATE {change}")
    with pytest.raises(UserError, match=r"shard\.db is damaged .*Restore it, or void its job"):
        read_history(job.shards())

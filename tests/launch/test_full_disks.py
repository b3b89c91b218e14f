"""A full run folder gives one message and loses nothing. A full scratch is never a model's failure."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace

import pytest

from hpcbench.cli.main import main
from hpcbench.core import space
from hpcbench.core.errors import UserError
from hpcbench.core.files import publish
from hpcbench.core.grade import Grading
from hpcbench.core.record import now_ms
from hpcbench.core.terms import Cause, Kind
from hpcbench.judge.local import local_judge
from hpcbench.launch.control import commands
from hpcbench.launch.control.waves.bad_nodes import AVOIDED_MS, MOST_AVOIDED, nodes_to_avoid
from hpcbench.launch.control.waves.endings import as_settled
from hpcbench.launch.control.waves.next_jobs import next_jobs
from hpcbench.launch.control.waves.orders import Order, Orders
from hpcbench.launch.schedulers.interface import SchedulerState
from hpcbench.runtime.state import NodeRecord
from hpcbench.runtime.supervisor.scratch import bypass_full_scratch
from hpcbench.store.history import read_history
from hpcbench.store.jobs import read_job
from hpcbench.store.plan import read_plan
from hpcbench.store.transcript import Transcript, TranscriptEntry
from tests.judge.support import kernel, reference
from tests.lab import Lab, solves
from tests.release.stored import command
from tests.store.runs import add_ended_wave, make_run, make_setup, start_job
from tests.support import ROOT, need

WAVE1 = "x-scripted-c.wave1"


def on_small_disk(scenario, folder, megabytes):
    """Runs a function of this module where `folder`/small is a tmpfs of its own."""
    need("bwrap")
    (small := folder / "small").mkdir()
    mount = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent", "--size", str(megabytes << 20), "--tmpfs", small]
    code = "import pathlib, sys, tests.launch.test_full_disks as here\n"
    code += f"here.{scenario.__name__}(*map(pathlib.Path, sys.argv[1:]))"
    done = subprocess.run([*mount, sys.executable, "-c", code, folder, small], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def fill(disk, leaving=0):
    """Returns the file that fills it."""
    with suppress(OSError), (disk / "filler").open("ab", 0) as filler:
        filler.write(bytes(shutil.disk_usage(disk).free - leaving))
    return disk / "filler"


def slow_lab(folder, **env):
    lab = Lab(folder / "lab", {"HPCBENCH_SYSTEM": "local", **env})
    lab.script(lambda name: solves(name, after=None if name == "times2" else "1s"))
    lab.experiment(models="scripted", agents=1, closing=False, max_reruns=0)
    return lab


def scratch_fills_up(folder, small):
    lab = slow_lab(folder)
    filler = fill(small)
    assert "set SCRATCH to another folder" in " ".join(lab.submit(f"SCRATCH={small}", code=1).split())
    filler.unlink()

    submit = lab.start(f"SCRATCH={small}")
    lab.await_halfway("x-scripted-c.wave2")
    filler = fill(small, leaving=2 << 20)  # enough for a probe of the disk, and not for every build
    output = " ".join(submit.communicate(timeout=120)[0].split())
    assert (submit.returncode, "MiB are free" in output) == (1, True), output
    assert set(lab.answers().outcome) == {"solved", "owed"}
    assert {grade.status for grade in lab.history("x-scripted-c.wave2").grades.values()} <= {"ok", "judge_fault"}


@pytest.mark.full
def test_a_scratch_that_is_full_at_the_start_or_later_leaves_the_slots_owed_and_says_why(tmp_path):
    on_small_disk(scratch_fills_up, tmp_path, 64)


def build_fills_the_disk(_, small):
    """The compiler deletes what it wrote, so the disk has room again by the time it has failed."""
    tempfile.tempdir = str(small)
    large = reference(suffix="char table[3 << 20] = {1};")
    with local_judge([], Grading(preset="S")) as judge:
        judge.prepare(kernel("axpy"))
        filler = fill(small, leaving=2 << 20)
        assert judge.grade(kernel("axpy"), large, Kind.SCORE).status == "judge_fault"
        filler.unlink()
        assert judge.grade(kernel("axpy"), large, Kind.SCORE).status == "ok"


@pytest.mark.full
def test_a_build_that_does_not_fit_on_a_nearly_full_disk_is_no_build_error(tmp_path):
    on_small_disk(build_fills_the_disk, tmp_path, 64)


def steward_meets_a_full_scratch(folder, small):
    setup = make_setup("s", ("k0", "k1"))
    job = add_ended_wave(make_run(folder, setup), setup, [2.0, 3.0])
    os.environ["TMPDIR"], tempfile.tempdir = str(small), None
    fill(small, leaving=8192)
    with pytest.raises(UserError, match="cannot copy it"):
        read_history(job.shards())
    bypass_full_scratch(job.root)
    assert len(read_history(job.shards()).ends) == 2


@pytest.mark.full
def test_a_steward_reads_shards_on_a_node_whose_scratch_is_full(tmp_path):
    on_small_disk(steward_meets_a_full_scratch, tmp_path, 4)


def run_folder_is_full(folder, small):
    lab = slow_lab(folder)
    lab.workspace.runs.symlink_to(small)
    filler = fill(small, leaving=100_000)
    assert lab.submit(code=2).count("No space left on device") == 1
    assert list(small.iterdir()) == [filler]
    fill(small)
    assert lab.submit(code=2).count("No space left on device") == 1


@pytest.mark.full
def test_submitting_to_a_full_folder_gets_one_message_and_leaves_nothing(tmp_path):
    on_small_disk(run_folder_is_full, tmp_path, 48)


def run_folder_fills_up(folder, small):
    lab = slow_lab(folder)
    lab.workspace.runs.symlink_to(small)
    submit = lab.start()
    lab.await_halfway(WAVE1)
    ended = set(lab.history(WAVE1).ends)
    while submit.poll() is None:  # what the job frees is taken too
        fill(small)
        with suppress(subprocess.TimeoutExpired):
            submit.wait(0.05)
    output = submit.stdout.read()
    assert "Traceback" not in output, output
    assert submit.returncode in (1, 2), output
    assert "ran out of space or quota" in lab.json("status", "x")["setups"][0]["why"]
    filler = fill(small)
    assert "Free some space" in lab.command("cancel", "x", code=2).stderr
    filler.unlink()

    lab.submit()
    lab.assert_complete(3, closing=False)
    assert ended <= set(lab.answers().episode_id)


@pytest.mark.full
@pytest.mark.chaos
def test_a_run_folder_that_fills_up_under_a_job_gets_one_message_and_loses_nothing(tmp_path):
    on_small_disk(run_folder_fills_up, tmp_path, 48)


@pytest.mark.parametrize("number", space.OUT_OF_SPACE)
def test_each_write_of_a_command_may_meet_a_full_disk_or_quota(tmp_path, monkeypatch, capsys, number):
    """A network file system may report either as late as fsync."""
    setup, fsync = make_setup("s", ("k0", "k1"), executor="local"), os.fsync
    for fitting in itertools.count():
        workspace = tmp_path / str(fitting)
        run = make_run(workspace, setup, operations=setup.operations)
        add_ended_wave(run, setup, [2.0, 3.0])
        writes = itertools.count()

        def fail_later(descriptor, writes=writes, fitting=fitting):
            if next(writes) >= fitting:
                raise OSError(number, os.strerror(number))

        monkeypatch.setattr(os, "fsync", fail_later)
        with pytest.raises(SystemExit) as exit_:
            main(["cancel", run.name, "--workspace", str(workspace)])
        monkeypatch.setattr(os, "fsync", fsync)
        if exit_.value.code == 0:
            break
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith(str(run.root))
        assert line.endswith(f"{os.strerror(number)}. Free some space or raise the quota, then run this again.")
        assert not [path for path in run.root.rglob(".*") if path.suffix != ".spare"]
        commands.cancel(run)
        assert command(workspace, "status", run.name)["setups"][0]["solved"] == 2
    assert fitting >= 3


def test_a_quota_makes_a_folder_full_though_its_disk_has_room(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    assert space.why_full(tmp_path) is None
    monkeypatch.setattr(os, "posix_fallocate", refuse)
    number = errno.EDQUOT
    assert space.why_full(tmp_path) == os.strerror(errno.EDQUOT)
    number = errno.EOPNOTSUPP
    assert space.why_full(tmp_path) is None


def test_an_episode_whose_transcript_failed_once_cannot_end(tmp_path):
    (file := tmp_path / "episode.jsonl").symlink_to("/dev/full")
    transcript = Transcript(file)
    with pytest.raises(OSError, match="No space"):
        transcript.add(TranscriptEntry(role="assistant", content="lost"))
    file.unlink()
    with pytest.raises(OSError, match="No space"):
        transcript.add(TranscriptEntry(role="end"))


def after_a_full_node(tmp_path, executor="slurm", avoided=()):
    setup = make_setup("s", ("k0", "k1"), executor=executor, max_reruns=0)
    run = make_run(tmp_path, setup)
    paths = start_job(run, setup, "s.wave1", avoid_nodes=avoided)
    said = {"cause": Cause.JUDGE, "detail": "the judge role failed", "bad_scratch": "the scratch on n7 is full"}
    publish(paths.start(0).node(0), NodeRecord(node="n7", pid=1, started_ms=1, seen_ms=2, ended=True, **said))
    job = as_settled(read_job(paths), SchedulerState(False, "COMPLETED"), [])
    return job, next_jobs(read_plan(run), [job], Orders(setups={"s": Order()}), 0)


def test_the_wave_after_a_full_node_avoids_it_and_uses_up_no_rerun(tmp_path):
    job, coming = after_a_full_node(tmp_path)
    assert [(len(spec.slots), spec.avoid_nodes) for spec in coming.specs] == [(2, ("n7",))]
    assert {(debt.cause, debt.detail) for debt in job.settlement.debts} == {(Cause.NODE, "the scratch on n7 is full")}

    old = job.settlement.model_copy(update={"ts_ms": now_ms() - AVOIDED_MS})
    assert nodes_to_avoid([replace(job, settlement=old)]) == ()


@pytest.mark.parametrize(
    "options", [{"executor": "local"}, {"avoided": ("n7",)}, {"avoided": tuple(map(str, range(MOST_AVOIDED)))}]
)
def test_a_setup_pauses_when_there_is_no_other_node_to_try(tmp_path, options):
    _, coming = after_a_full_node(tmp_path, **options)
    assert coming.specs == []
    assert "the scratch on n7 is full. Free some space there or set SCRATCH" in coming.holds["s"]

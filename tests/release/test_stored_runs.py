"""Every release reads and resumes the runs of every format, and refuses those of a newer one."""

import io
import json
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing

import pytest

from hpcbench import api
from hpcbench.core.files import digest
from hpcbench.core.format import FORMAT_VERSION
from hpcbench.core.paths import PACKAGE, Workspace
from hpcbench.launch.control.views.conversations import episode_reports
from hpcbench.launch.plan.proposal import code_folders
from hpcbench.store.jobs import read_jobs
from hpcbench.store.plan import read_plan
from hpcbench.tools.sweep.results.rows import add_row, read_rows
from tests.lab import copy_package
from tests.release.stored import FORMATS, HERE, VIEWS, assert_as_stored, command
from tests.support import ROOT, hpcbench

NEWER = f"has format {FORMAT_VERSION + 1}, and this hpcbench reads up to {FORMAT_VERSION}. Upgrade it.\n"


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def stored(request):
    return request.param


@pytest.fixture
def workspace(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "moved étude")


@pytest.fixture
def run(workspace):
    return Workspace(workspace, workspace).find_run("x")


def edit(file, change):
    file.write_text(json.dumps(change(json.loads(file.read_text()))))


def assert_resumed(stored, workspace, run):
    """The owed slot is solved in a third wave, and no other has run again."""
    before = json.loads((stored / "expected/answers.json").read_text())
    after = command(workspace, *VIEWS["answers"])
    assert command(workspace, "status", "x")["state"] == "complete"
    for old, new in zip(before, after, strict=True):
        if old["outcome"] == "owed":
            assert (new["outcome"], new["pass"]) == ("solved", "closing")
        else:
            assert (new["outcome"], new["episode_id"]) == (old["outcome"], old["episode_id"])
            assert new["id"] == old["id"] or new["kernel"] == "saxpy"  # which the closing pass times again as a whole
    assert [job.spec.job for job in read_jobs(run) if job.spec.wave == 3] == ["x-scripted-c.wave3"]
    launched, plan = read_plan(Workspace(stored, stored).find_run("x")), read_plan(run)
    assert (plan.format_version, plan.release) == (launched.format_version, launched.release)
    assert [(s.identity, s.inputs) for s in plan.setups] == [(s.identity, s.inputs) for s in launched.setups]
    assert set(plan.kernels) == set(launched.kernels)


def test_the_current_format_has_its_stored_run():
    assert HERE / f"format-{FORMAT_VERSION}" in FORMATS, "Make it with: python -m tests.release.make_run"


def test_it_gives_the_same_tables_figures_and_status(stored, workspace):
    for view, arguments in VIEWS.items():
        assert_as_stored(stored, view, command(workspace, *arguments))
    assert {row["outcome"] for row in command(workspace, *VIEWS["answers"])} == {"solved", "failed", "owed"}


def test_its_artifact_gives_the_same_and_starts_no_job(stored, workspace):
    shutil.rmtree(workspace / "runs")
    command(workspace, "artifacts", "fetch", stored / "artifact.tar.gz")
    for view in ("answers", "paired"):
        assert_as_stored(stored, view, command(workspace, *VIEWS[view]))
    before = digest(workspace)
    for arguments in (["submit", "x"], ["grade-under", "run", "x", "--pass", "again"]):
        assert "it has no secret" in command(workspace, *arguments, code=2)
    assert digest(workspace) == before


def test_jobs_that_were_left_unsettled_are_settled_alike(workspace, run):
    settled = [job.settlement for job in read_jobs(run)]
    for job in run.jobs():
        job.settlement.unlink()
    command(workspace, "cancel", "x")
    for job, stored in zip(read_jobs(run), settled, strict=True):
        assert tuple(fill.model_copy(update={"grade_s": None}) for fill in job.settlement.fills) == stored.fills


def test_a_later_release_would_go_on_with_the_shipped_files_that_it_froze(workspace, run, monkeypatch):
    """Here the run's hashes are what differs. The full tier changes the shipped files, and runs the jobs."""
    plan = read_plan(run)
    (saxpy,) = (each for each in plan.kernels if each.kernel == "saxpy")
    for sha256 in (saxpy.sha256, *(setup.inputs["prompts"] for setup in plan.setups if setup.model)):
        run.plan.write_text(run.plan.read_text().replace(sha256, "0" * 64))
    assert "it has no frozen/code" in command(workspace, "submit", "x", code=2)
    run.code.mkdir()

    def notes(release):
        monkeypatch.setattr("hpcbench.__version__", release)
        plan = api.plan("x", workspace=workspace)
        return " ".join(plan["notes"] + plan["refusals"])

    assert all(text in notes(plan.release) for text in ("the prompts changed", "kernel saxpy changed"))
    assert "1 of 8 slot(s) are owed" in notes("999")
    (workspace / "benchmarks/loop_level_reasoning/times2/reference.py").write_text("def times2(x, y): y[:] = x + x")
    assert "kernel times2 changed" in notes("999")


@pytest.mark.full
def test_a_later_release_resumes_it(stored, workspace, run, monkeypatch):
    """The run's copy of hpcbench is not stored, so today's code stands in for it."""
    for entry in code_folders():
        (target := run.code / entry.relative_to(PACKAGE.parent)).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if entry.is_dir() else shutil.copy2)(entry, target)
    monkeypatch.setattr("hpcbench.__version__", "999")
    assert command(workspace, "submit", "x").keys() >= {"run", "folder", "paired", "warnings", "figures", "report"}
    assert_resumed(stored, workspace, run)


@pytest.mark.full
def test_a_release_with_other_prompts_kernels_and_settings_resumes_it_on_the_code_that_made_it(
    stored, workspace, run, tmp_path
):
    """That code is the package in the commit that stored the run. In a shallow clone it is the newest commit's."""
    (plan,) = stored.glob("runs/*/plan.json")
    commit = subprocess.check_output(["git", "log", "-1", "--format=%H", "--", plan], cwd=ROOT, text=True).strip()
    archive = subprocess.check_output(["git", "archive", commit, "hpcbench"], cwd=ROOT)
    run.code.mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=run.code, check=True)

    later = copy_package(tmp_path / "later")
    for name, old, new in [
        ("optimizers/templates/task.md.j2", "Kernel: ", "{{ only_later }}"),
        ("benchmarks/loop_level_reasoning/saxpy/reference.py", "+=", "-="),
        ("core/settings.py", "    max_turns:", "    only_later: int = 1\n    max_turns:"),
    ]:
        text = (file := later / "hpcbench" / name).read_text()
        assert old in text
        file.write_text(text.replace(old, new))

    def submit(*knobs, code):
        return hpcbench("submit", "x", *knobs, cwd=workspace, env={"PYTHONPATH": str(later)}, code=code).stderr

    def call_it(release):
        with (later / "hpcbench/__init__.py").open("a") as file:
            file.write(f"__version__ = {release!r}\n")

    call_it(read_plan(run).release)
    assert "the prompts changed" in submit(code=2)
    call_it("999")
    assert "sets only_later" in submit("ONLY_LATER=2", "--redo", "*", code=2)
    assert "It keeps that release's code, prompts" in submit(code=0)
    assert_resumed(stored, workspace, run)


def test_an_earlier_release_reads_it_and_does_not_rewrite_it(workspace, run, monkeypatch):
    monkeypatch.setattr("hpcbench.__version__", "0.1")
    before = digest(workspace)
    assert command(workspace, "status", "x")["state"] == "stopped"
    for arguments in (["submit", "x"], ["grade-under", "run", "x", "--pass", "again", "--time", "1h"]):
        assert "and this is 0.1. Upgrade it." in command(workspace, *arguments, code=2)
    assert digest(workspace) == before


def test_fields_that_a_later_release_adds_change_nothing(stored, workspace, run, tmp_path, monkeypatch):
    def grown(value):
        if isinstance(value, list):
            return list(map(grown, value))
        if not isinstance(value, dict):
            return value
        is_record = not value.keys().isdisjoint({"kernel", "setup", "preset", "job_id", "role", "fresh_tokens"})
        return {key: grown(inner) for key, inner in value.items()} | ({"only_later": 1} if is_record else {})

    episodes = list(episode_reports(run))
    for file in (run.plan, *run.root.glob("*/*.json")):
        edit(file, grown)
    for job in run.jobs():
        for file in job.transcripts():
            file.write_text(
                "".join(f"{json.dumps(grown(json.loads(line)))}\n" for line in file.read_text().splitlines())
            )
        for shard in job.shards():
            with closing(sqlite3.connect(shard)) as connection:
                for table in ("episodes", "episode_ends", "grades"):
                    connection.execute(f"ALTER TABLE {table} ADD COLUMN only_later INTEGER DEFAULT 1")
    assert any(entry.grade for each in episodes for entry in each.conversation)
    assert list(episode_reports(run)) == episodes
    for view in ("answers", "status"):
        assert_as_stored(stored, view, command(workspace, *VIEWS[view]))
    run.code.mkdir()
    monkeypatch.setattr("hpcbench.__version__", "999")
    assert any("1 of 8 slot(s) are owed" in note for note in command(workspace, "plan", "x")["notes"])


def test_every_command_refuses_a_newer_run_and_changes_nothing(workspace, run):
    edit(run.plan, lambda plan: plan | {"format_version": FORMAT_VERSION + 1, "setups": "laid out anew"})
    before = digest(workspace)
    for line in (
        *("status x", "submit x", "logs x", "logs x --episode all", "cancel x", "grade-under run x --pass again"),
        *("void x --job x-gcc-c.wave1 --reason none", "extract x", "extract --study tiny", "query 1", "paired x"),
        *("summary x", "power x", "figures x", "report x", "artifacts pack x", "suite export aiter x"),
    ):
        message = command(workspace, *line.split(), code=2)
        assert message.endswith(f"plan.json {NEWER}") and message.count("\n") == 1, line
    assert NEWER.strip() in command(workspace, "runs")[0]["state"]
    assert digest(workspace) == before


def test_newer_tables_and_artifacts_are_refused(workspace, tmp_path):
    newer = {"format_version": FORMAT_VERSION + 1}
    (tmp_path / "contents.json").write_text(manifest := json.dumps(newer))
    with tarfile.open(artifact := tmp_path / "newer.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("manifest.json")
        member.size = len(manifest)
        archive.addfile(member, io.BytesIO(manifest.encode()))
    before = digest(workspace)
    assert command(workspace, "paired", "--observations", tmp_path, code=2).endswith(NEWER)
    assert command(workspace, "artifacts", "fetch", artifact, "--force", code=2).endswith(NEWER)
    assert digest(workspace) == before


def test_a_newer_suite_is_refused_and_other_kernels_still_work(workspace):
    (suite := workspace / "suites/later").mkdir(parents=True)
    (workspace / "benchmarks/loop_level_reasoning").rename(suite / "loop_level_reasoning")
    (suite / "tags").mkdir()
    (suite / "tags/later.txt").write_text("times2")
    (suite / "suite.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    for line in ("suite list", "suite show later", "suite check later", "kernels show times2", "plan x"):
        assert command(workspace, *line.split(), code=2).endswith(NEWER), line
    assert command(workspace, "kernels", "list", "saxpy")[0]["kernel"] == "saxpy"


def test_a_sweeps_csv_may_gain_columns_and_is_refused_in_a_newer_format(tmp_path):
    results = Workspace(tmp_path, tmp_path).results("example")
    (file := results.csv("saxpy")).parent.mkdir(parents=True)
    header, cells = "platform,card,stamp,kernel,mode,sizes,dtype,framework,status", "example,A card,20260101-000000,"
    cells += "saxpy,default,N=8,float32,triton,wrong"
    file.write_text(f"only_later,{header}\n1,{cells}\n")
    (row,) = read_rows(results)
    add_row(file, row)
    assert read_rows(results) == [row, row]
    file.write_text(f"format_version,{header}\n{FORMAT_VERSION + 1},{cells}\n")
    assert command(tmp_path, "sweep", "--platform", "example", "--summarize", code=2).endswith(NEWER)

"""Adding a suite to a workspace, whatever its format. The tasks were written here."""

import shutil
import subprocess

import pytest

import hpcbench
from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.terms import SuiteFormat
from hpcbench.kernels.manifest import check_identifier
from hpcbench.kernels.selectors import Catalog
from hpcbench.suites import npbench as npbench_format
from hpcbench.suites.adding import add_suite
from hpcbench.suites.checking import check_suite
from hpcbench.suites.common.interface import Adaptation, CheckRequest, KernelCheck
from tests.lab import Lab
from tests.suites.numerical.tasks import npbench
from tests.support import need

TASKS = ["a1", "a2", "b1", "b2"]


def add(lab, name="mine", replace=False, **options):
    adaptation = Adaptation(**{"suite": name, "path": lab.root / "copy"} | options)
    return add_suite(lab.workspace, SuiteFormat.NPBENCH, adaptation, replace=replace)


def selected(lab, selector):
    return [kernel.id for kernel in Catalog(lab.workspace).select([selector], "a test")]


@pytest.fixture(scope="module")
def added(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("adding") / "my étude", {"HPCBENCH_SYSTEM": "local"})
    lab.everything = selected(lab, "all")
    for task in ("Twice", "twice", "other"):
        npbench(lab.root / "copy", task, "return 2 * x")
    return lab, add(lab)


@pytest.fixture
def copied(added, tmp_path):
    lab = Lab(tmp_path / "lab", added[0].env)
    for folder in ("suites", "copy"):
        shutil.copytree(added[0].root / folder, lab.root / folder)
    return lab


def test_a_suite_is_a_tag_and_a_study_and_leaves_all_unchanged(added):
    lab = added[0]
    assert selected(lab, "mine") == ["mine_twice", "mine_other"]
    assert selected(lab, "all") == lab.everything
    lab.experiment(study="mine", models=["scripted"])
    assert "mine_other" in str(hpcbench.plan("x", system="local", workspace=lab.root))


def test_two_tasks_never_share_an_id(added):
    (skipped,) = added[1].skipped
    assert skipped.task == "twice" and 'the task "Twice" has that id' in skipped.reason


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, "cannot name a suite") for name in ("../up", "two words", "9lives", "x" * 25, "mine-ok")),
        *((name, "already selects other kernels") for name in ("all", "tiny", "times2", "machine_learning")),
        ("mine", "Pass --replace"),
    ],
)
def test_a_bad_or_taken_name_is_refused(added, name, message):
    with pytest.raises(UserError, match=message):
        add(added[0], name)
    assert [each.name for each in added[0].workspace.suites.iterdir()] == ["mine"]


def test_a_size_limit_is_refused_where_it_could_not_be_kept(added):
    lab, _ = added
    with pytest.raises(UserError, match="cannot be scaled"):
        add_suite(lab.workspace, SuiteFormat.GEAK, Adaptation(suite="other", path=lab.root / "copy", max_bytes=1))


def test_replacing_is_all_or_nothing(copied):
    copied.write("copy/bench_info/broken.json", "{")
    with pytest.raises(UserError, match="does not exist"):
        add(copied, replace=True, path=copied.root / "nowhere")
    assert not add(copied, replace=True, tasks=["broken"]).kernels
    assert selected(copied, "mine") == ["mine_twice", "mine_other"]
    add(copied, replace=True, tasks=["other"])
    assert selected(copied, "mine") == ["mine_other"]
    assert [each.name for each in copied.workspace.suites.iterdir()] == ["mine"]


def test_replace_leaves_a_folder_that_is_no_suite(copied):
    copied.write("suites/notes/mine.txt", "kept")
    with pytest.raises(UserError, match="Pass another --name"):
        add(copied, "notes", replace=True)


@pytest.mark.full
def test_listing_runs_nothing_and_a_check_keeps_the_tag_of_those_that_passed(copied):
    (file,) = copied.root.glob("suites/mine/*/mine_other/reference.py")
    file.write_text(f"open({str(copied.root / 'ran')!r}, 'w')\n")
    assert len(copied.json("kernels", "list", "mine")) == len(copied.json("suite", "show", "mine")["kernels"]) == 2
    checks = copied.json("suite", "check", "mine", code=1)
    assert {each["kernel"]: each["status"] for each in checks} == {"mine_twice": "ok", "mine_other": "refused"}
    assert [(each["kernels"], each["skipped"], each["ok"]) for each in copied.json("suite", "list")] == [(2, 1, 1)]
    assert selected(copied, "mine-ok") == ["mine_twice"]
    assert not (copied.root / "ran").exists()


def test_a_check_is_resumed_only_at_its_own_preset_and_a_wrong_device_loses_none(copied):
    check = ("suite", "check", "mine", "--kernels", "mine_other")
    copied.command(*check)
    assert "does not run on device gpu" in copied.command(*check, "--device", "gpu", code=2).stderr
    assert selected(copied, "mine-ok") == ["mine_other"]
    next(copied.root.glob("suites/mine/*/mine_other/reference.py")).write_text("1 / 0")
    assert copied.json(*check, "--resume")[0]["status"] == "ok"
    assert copied.json(*check, "--resume", "--preset", "M", code=1)[0]["status"] == "refused"


def test_a_refusal_keeps_a_kernel_out_of_the_tag_until_that_same_check_passes(copied, monkeypatch):
    suite, kernels = copied.workspace.find_suite("mine"), Catalog(copied.workspace).select(["mine_other"])

    def tag_after(status, device=None, **grading):
        scripted = KernelCheck(kernel="mine_other", status=status, inputs="seeded")
        monkeypatch.setattr(npbench_format, "check", lambda *_: [scripted])
        list(
            check_suite(
                suite, kernels, CheckRequest(workspace=copied.workspace, grading=Grading(**grading), device=device)
            )
        )
        return suite.tag("mine-ok").read_text()

    assert tag_after("ok") == tag_after("unchecked", "gpu") == "mine_other  # ok: S on cpu\n"
    assert tag_after("refused", preset="M") == tag_after("ok", preset="S") == tag_after("unchecked", preset="M") == ""
    assert tag_after("ok", preset="M") == "mine_other  # ok: S on cpu, M on cpu\n"
    assert selected(copied, "mine-ok") == ["mine_other"]


def test_a_suite_has_the_commit_only_of_a_repository_that_tracks_it(copied):
    need("git")
    git = [
        "git",
        "-C",
        copied.root,
        "-c",
        "user.name=a",
        "-c",
        "user.email=a@example.org",
        "-c",
        "commit.gpgsign=false",
    ]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "The workspace", "--allow-empty"], check=True)
    copied.write("copy/bench_info/broken.json", "{")
    assert add(copied, "loose", tasks=["broken"]).commit is None
    subprocess.run([*git, "add", "copy"], check=True)
    subprocess.run([*git, "commit", "-qm", "The suite"], check=True)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert add(copied, "tracked", tasks=["broken"]).commit == head


def test_git_ignores_a_suite_in_any_workspace(copied):
    need("git")
    subprocess.run(["git", "init", "-q"], cwd=copied.root, check=True)
    listed = subprocess.check_output(["git", "status", "--porcelain"], cwd=copied.root, text=True)
    assert "copy/" in listed and "suites/" not in listed


@pytest.mark.parametrize(
    ("asked", "chosen"),
    [([], TASKS), (["1:3"], ["a2", "b1"]), (["3:", ":1"], ["a1", "b2"]), (["b*", "b1"], ["b1", "b2"])],
)
def test_tasks_are_chosen_by_name_pattern_or_slice(tmp_path, asked, chosen):
    assert Adaptation(suite="s", path=tmp_path, tasks=asked).choose(TASKS) == chosen


@pytest.mark.parametrize("entry", ["c1", "4:", "2:2"])
def test_a_choice_of_nothing_is_refused(tmp_path, entry):
    with pytest.raises(UserError, match="selects none of the 4 tasks"):
        Adaptation(suite="s", path=tmp_path, tasks=["a1", entry]).choose(TASKS)


def test_long_names_get_distinct_ids_that_c_allows(tmp_path):
    ids = {Adaptation(suite="my-suite", path=tmp_path).kernel_of(f"{'conv é ' * 20}{n}") for n in range(2)}
    assert len({check_identifier(each) for each in ids}) == 2

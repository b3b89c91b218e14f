"""A flag, a KEY=VALUE and a Python keyword say the same things, and none is dropped in silence."""

import json

import pytest

import hpcbench
from hpcbench.cli.main import main


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code


def test_python_plans_what_the_command_plans(lab, capsys):
    lab.experiment(models="scripted")
    knobs = ("KERNELS=times2 times3", "LANGUAGES=c,cpp", "--repeats", 2, "--system", "local", "--workspace", lab.root)
    assert command("plan", "x", *knobs, "--json") == 0
    plan = hpcbench.plan(
        "x", kernels="times2 times3", languages=["c", "cpp"], repeats=2, system="local", workspace=lab.root
    )
    assert plan == json.loads(capsys.readouterr().out)
    assert [setup["slots"] for setup in plan["setups"]] == [4, 4]


@pytest.mark.parametrize(
    ("word", "message"), [("LANGUAGES=cpp", "LANGUAGES is no setting"), ("hot", '"hot" is not KEY=VALUE')]
)
def test_episode_refuses_a_knob_that_it_would_not_use(lab, capsys, word, message):
    assert command("episode", "times2", "--model", "absent", "--set", word, "--workspace", lab.root) == 2
    assert message in capsys.readouterr().err


def test_prepare_refuses_a_dry_run_that_it_would_not_honour(lab, capsys):
    assert command("prepare", "x", "DRY_RUN=1", "--workspace", lab.root) == 2
    assert "prepare has no dry run" in capsys.readouterr().err


def test_grading_from_python_reads_the_same_variables_as_the_command(lab, monkeypatch):
    monkeypatch.setenv("HPCBENCH_PRESET", "XXL")
    with pytest.raises(hpcbench.UserError, match="HPCBENCH_PRESET"):
        hpcbench.grade("times2", "", workspace=lab.root)
    with pytest.raises(hpcbench.UserError, match=r"^threads"):
        hpcbench.grade("times2", "", workspace=lab.root, preset="S", threads=0)

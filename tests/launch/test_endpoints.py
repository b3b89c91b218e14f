"""Hosted endpoints, `episode` and `logs`. The endpoint is a scripted server on loopback."""

import json
import threading

import pytest

import hpcbench
from tests.lab import solves, source
from tests.optimizers.local_job import KEY, RecordingServer, shell


@pytest.fixture
def server(lab):
    with RecordingServer(KEY) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        server.play(**{f"Kernel: times{n}": [shell("env; printf '\\033[2J'"), *solves(f"times{n}")] for n in (2, 3, 5)})
        lab.write("layers/model-m.env", f"ENGINE=endpoint\nMODEL_ID=a/b\nBASE_URL={server.url}\nAPI_KEY_ENV=MY_KEY\n")
        lab.env["MY_KEY"] = KEY
        yield server
        server.shutdown()


def test_a_run_counts_tokens_and_its_folder_holds_no_key(lab, server):
    lab.experiment(models="m", harnesses="openai anthropic", closing=False)
    lab.submit()

    lab.assert_complete(6, closing=False)
    assert list(lab.answers().tokens) == [5 * 147] * 6
    assert [file for file in lab.run.root.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()] == []
    episodes = lab.json("query", "SELECT DISTINCT attempts, agent_enforced LIKE 'files%' AS confined FROM episodes")
    assert episodes == [{"attempts": 1, "confined": True}]
    shown = lab.command("logs", "x", "--setup", "x-m-c-anthropic", "--kernel", "times3").stdout
    for text in (
        "[user]",
        "-> write",
        "y[i] = 3 * x[i]",
        "[judge] submit, ok: speedup",
        "finished, 5 turns, 735 tokens",
    ):
        assert text in shown
    assert "\x1b" not in shown


def test_a_missing_or_wrong_key_stops_the_setup_at_once(lab, server):
    lab.experiment(models="m")
    del lab.env["MY_KEY"]
    assert "MY_KEY, which is not set" in lab.submit(code=2)

    lab.env["MY_KEY"] = "a-wrong-secret"
    assert "The key is wrong" in lab.submit(code=2)
    assert lab.run is None

    lab.experiment(models="m", inference={"env": "A=1"})  # now only the job can tell
    assert "The key is wrong" in lab.submit(code=1).splitlines()[-2]
    assert (list(lab.jobs()), set(lab.answers().outcome)) == (["x-m-c.wave1"], {"owed"})
    assert "a-wrong-secret" not in lab.logs()


def test_one_episode_needs_no_yaml(lab, server, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    monkeypatch.setenv("MY_KEY", KEY)
    kernel = lab.root / "benchmarks/loop_level_reasoning/times2"

    report = hpcbench.episode(kernel, "org/model:7b", base_url=server.url, api_key_env="MY_KEY", max_turns=9)

    assert (report.source, report.grade.status, report.end.turns) == (source("times2"), "ok", 5)
    assert report.conversation[1].content.startswith("Kernel: times2")
    assert {request["model"] for request in server.requests} == {"org/model:7b"}


@pytest.mark.full
def test_the_episode_command_exits_by_its_verdict(lab, server):
    assert "Grade: submit, ok" in lab.command("episode", "times3", "--model", "m").stdout
    assert lab.json("episode", "times3", "--model", "m", "--max-turns", "1", code=1)["end"]["stop"] == "turns"


def test_plan_prints_prompts_that_differ_by_the_packet_alone(lab):
    lab.experiment(models="scripted", packets="none lang-skills+perf-playbook", harnesses="openai miniswe")
    plan = json.loads(lab.command("plan", "x", "--prompts", "--json", code=2).stdout)  # miniswe is not prepared
    control, other_harness, treatment, _ = (each["prompts"] for each in plan["setups"])

    assert control == other_harness
    assert control["task"] == treatment["task"]
    assert treatment["system"].startswith(control["system"] + '\n\n<page path="packets/lang-skills/SKILL.md">')
    assert "the harness miniswe is not installed" in lab.submit(code=2)

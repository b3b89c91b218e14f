"""The built-in loops go on after a reply that is not what was asked for."""

import json

import pytest

from tests.lab import write
from tests.optimizers.local_job import shell

GOOD = write("times2")["arguments"]["source"]
AS_TEXT = {"say": f"<function=write>\n<parameter=source>\n{GOOD}</parameter>\n</function>\n</tool_call>"}
BROKEN = {"say": '<tool_call>{"name": "write", "arguments": {"source": "a "b"}}</tool_call>'}


@pytest.mark.parametrize(
    "setup",
    [{}, *(pytest.param(each, marks=pytest.mark.full) for each in ({"harness": "anthropic"}, {"api": "responses"}))],
    ids=["chat", "messages", "responses"],
)
def test_an_episode_survives_each_kind_of_reply(local_job, setup):
    local_job.server.play(
        {"say": "Let me see."},
        shell("echo half > times2.c", cut_off=True),
        shell("grep -c half times2.c"),
        {"say": "Let me see again."},
        BROKEN,
        {"say": "Thinking at len", "cut_off": True},
        {"say": f"<think>{AS_TEXT['say']}</think>"},
        AS_TEXT,
        {"say": json.dumps({"name": "submit", "arguments": json.dumps({"flags": '["-funroll-loops"]'})})},
    )
    result = local_job.episode(**setup)

    assert (result.end.stop, result.grade) == ("finished", ("submit", "ok")), result.entries
    cut, count = result.said("tool")
    assert ("cut off" in cut, count.split()[0]) == (True, "0")
    hints = ["not submitted", "not submitted", "could not be read", "cut off", "empty", "Wrote times2.c", "Accepted"]
    for hint, told in zip(hints, result.said("user")[1:], strict=True):
        assert hint in told


@pytest.mark.parametrize(
    ("reply", "stop", "turns"),
    [(BROKEN, "turns", 6), ({"say": "<think>Hm.</think>"}, "finished", 4), ({"say": "No."}, "finished", 2)],
)
def test_recovery_ends(local_job, reply, stop, turns):
    local_job.server.play(*[reply] * 9)
    end = local_job.episode(max_turns=6).end
    assert (end.stop, end.turns) == (stop, turns)


def test_recovery_keeps_to_a_round_of_optimas(local_job):
    local_job.server.play(*[BROKEN] * 9)
    result = local_job.episode("optimas", optimas_rounds=1, max_turns=5)
    assert (result.end.stop, result.end.turns) == ("finished", 5)
    told = ["could not be read" in str(request) for request in local_job.server.requests]
    assert told == [False, True, False, False, True]


@pytest.mark.full
def test_the_mcp_tools_take_a_list_as_json_text(local_job):
    arguments = {"flags": '["-funroll-loops"]', "libraries": "[]"}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "submit", "arguments": arguments}}
    program = f"""
import os, urllib.request as web
headers = {{"Authorization": "Bearer " + os.environ["JUDGE_TOKEN"]}}
headers |= dict.fromkeys(["Content-Type", "Accept"], "application/json")
print(web.urlopen(web.Request(os.environ["JUDGE_URL"] + "/mcp", {json.dumps(request).encode()!r}, headers)).read())
"""
    local_job.server.play(write("times2"), shell(f"python3 <<'END'{program}END"))
    result = local_job.episode()

    assert "Accepted." in result.said("tool")[1]
    assert [entry.flags for entry in result.entries if entry.role == "judge"] == [("-funroll-loops",)]

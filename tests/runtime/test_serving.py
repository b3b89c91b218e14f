"""The inference role: readiness, the watchdog and the job's key. A stand-in plays the GPU engines."""

import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from hpcbench.core.files import read_record
from hpcbench.core.terms import Role
from hpcbench.runtime.frozen import role_token
from hpcbench.runtime.state import Facts, latest_state
from tests.lab import READY, install_engine, solves

pytestmark = pytest.mark.full

WAVE1 = "x-m-c.wave1"


def test_a_hung_server_is_replaced_and_its_key_is_needed_and_written_nowhere(lab):
    starts = install_engine(lab, "sglang")
    lab.script(lambda kernel: solves(kernel, after="0.7s"), first=READY)
    lab.experiment(models="m", gpus_per_node=1, agents=1, watchdog_timeout="2s", closing=False)
    command = lab.start()
    lab.await_halfway(WAVE1)
    (address,) = latest_state(lab.run.job(WAVE1)).addresses(Role.INFERENCE)
    assert httpx.post(f"{address.url}/chat/completions", json={}, trust_env=False).status_code == 401
    lab.processes(WAVE1, "inference")[0].children()[0].suspend()

    assert command.wait(120) == 0
    lab.assert_complete(3, closing=False)
    assert "the watchdog found the server hung" in lab.logs()
    key = role_token(lab.run.job(WAVE1), Role.INFERENCE)
    assert len(starts()) == 2
    assert key not in str(starts()[0]["arguments"])
    assert [file for file in lab.run.root.rglob("*") if file.is_file() and key.encode() in file.read_bytes()] == []


@pytest.mark.parametrize(
    ("first", "message"),
    [
        ([{"when": "17 + 25", "replies": [{"say": "!!!!"}]}], "the model said '!!!!'"),
        (READY[:1], "parsed no tool call"),
    ],
)
def test_a_server_that_answers_wrongly_gets_no_episode(lab, first, message):
    install_engine(lab, "vllm")
    lab.script(solves, first=first)
    lab.experiment(models="m", gpus_per_node=1, role_restarts=0)

    assert message in " ".join(lab.submit(code=1).split())
    assert list(lab.answers().outcome) == ["owed"] * 3
    assert not lab.history(WAVE1).episodes


def test_a_missing_engine_pauses_at_once(lab):
    lab.write("layers/model-m.env", f"ENGINE=vllm\nMODEL_ID={lab.root}\n")
    lab.experiment(models="m", gpus_per_node=1)

    assert "exited with code 127" in " ".join(lab.submit(code=1).split())
    assert list(lab.jobs()) == [WAVE1]


def test_a_wave_checks_a_shared_server_under_its_own_conditions(lab):
    """The script refuses nothing, so the condition is one that vLLM is known to drop."""
    install_engine(lab, "vllm")
    lab.script(solves, first=READY)
    variants = {"plain": {"reasoning_effort": "none"}, "odd": {"extra_body": {"min_p": 0.1}}}
    lab.experiment(models="m", harnesses="anthropic", gpus_per_node=1, closing=False, variants=variants)
    serve = [Path(sys.executable).with_name("hpcbench"), "serve", "m", "--set", "GPUS_PER_NODE=1"]
    with subprocess.Popen(serve, cwd=lab.root, env=os.environ | lab.env, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            output = lab.submit("KERNELS=times2", code=1)
        finally:
            lab.command("serve", "m", "--stop")

    assert "ignore extra_body's min_p" in " ".join(output.split())
    assert sorted(lab.answers().outcome) == ["owed", "solved"]
    (plain,) = [job for name, job in lab.jobs().items() if "plain" in name]
    facts = read_record(plain.paths.start(0).rank_file(Role.AGENT, 0, "facts"), Facts)
    assert plain.spec.server
    assert facts.traits.reasoning_fields == {"chat_template_kwargs": {"enable_thinking": False}}

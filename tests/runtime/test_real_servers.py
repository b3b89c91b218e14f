"""A real model behind the real llama-server, a real hub download, and a real container runtime."""

import json
import sys
from pathlib import Path

import httpx
import pytest

from hpcbench.core.terms import Role
from hpcbench.runtime.state import latest_state
from tests.small_model import MODEL_ID, small_gguf
from tests.support import need, wait_for

pytestmark = pytest.mark.full

SMALL_WINDOW = 768
QUICK = "-t 1 -fa off -ctk f32 -ctv f32"  # for short prompts. One thread does not mind other tests beside it.
# The model's own drops the tools. This one names them, and has a switch for reasoning that makes the prompt longer.
TEMPLATE = """{% for each in tools or [] %}Tool: {{ each.function.name }}
{% endfor %}{% for each in messages %}<|im_start|>{{ each.role }}
{{ each.content }}<|im_end|>
{% endfor %}{% if enable_thinking is not false %}Think it over first. {% endif %}<|im_start|>assistant
"""


def facts(lab, job, role):
    return json.loads(lab.run.job(job).start(0).rank_file(role, 0, "facts").read_text())["facts"]


@pytest.mark.timeout(600)
def test_both_built_in_loops_complete_episodes_with_a_real_model(lab):
    """The model is far too small to solve a kernel. This shows the plumbing, and that its failure is its own."""
    need("llama-server")
    lab.write("template.jinja", TEMPLATE)
    layer = f"ENGINE=llamacpp\nMODEL_ID={small_gguf()}\nCONTEXT_LENGTH=8192\nREADY_CHECK=reply\n"
    layer += f"ENGINE_ARGS={QUICK} --chat-template-file '{lab.root}/template.jinja'\n"
    layer += "TEMPERATURE=0\nPAUSE_AFTER=0\nMAX_REPLY_TOKENS=16\nMAX_TURNS=2\nBUDGET_TIME=4m\n"
    lab.write("layers/model-small.env", layer)
    lab.experiment(models="small", harnesses="openai anthropic")

    lab.submit("KERNELS=times2")

    episodes = lab.json("logs", "x", "--episode", "all")
    assert [each["end"]["stop"] in ("finished", "turns") for each in episodes] == [True, True]
    for each in episodes:
        assert each["end"]["fresh_tokens"] > 200
        assert 0 < each["end"]["output_tokens"] <= 2 * 16
        assert any(entry["role"] == "assistant" and entry["content"] for entry in each["conversation"])
    assert set(lab.answers().outcome) <= {"failed", "solved"}
    assert facts(lab, "x-small-c.wave1", "inference")["engine_version"].startswith("version")


@pytest.mark.timeout(600)
def test_eight_agents_get_the_outcomes_of_one_and_no_route_is_open(lab, request):
    """The window holds one conversation. Left to itself, llama-server would share it among four, and fail them all."""
    need("llama-server")
    layer = f"ENGINE=llamacpp\nMODEL_ID={small_gguf()}\nCONTEXT_LENGTH={SMALL_WINDOW}\nENGINE_ARGS={QUICK}\n"
    settings = "READY_CHECK=reply\nTEMPERATURE=0\nPAUSE_AFTER=0\nMAX_REPLY_TOKENS=6\nMAX_TURNS=1\nBUDGET_TIME=4m\n"
    lab.write("layers/model-small.env", layer + settings)
    variants = {"one": {"agents": 1}, "eight": {"agents": 8}}
    lab.experiment(models="small", reply="code_block", repeats=8, closing=False, variants=variants)
    job = "x-small-c-eight.wave1"

    command = lab.start("KERNELS=times2", "FAILOVER_TIMEOUT=1m", "MAX_RERUNS=0")
    request.addfinalizer(command.terminate)
    wait_for(lambda: lab.run and latest_state(lab.run.job(job)).addresses(Role.INFERENCE), 300)
    (address,) = latest_state(lab.run.job(job)).addresses(Role.INFERENCE)
    (engine,) = [each for each in lab.processes(job) if each.name() == "llama-server"]
    assert engine.net_connections("inet") == []
    with httpx.Client(base_url=address.url.removesuffix("/v1"), trust_env=False) as http:
        answers = [http.get(route) for route in ("/", "/health", "/models", "/v1/models", "/props", "/slots")]
        assert {each.status_code for each in [*answers, http.post("/completion", json={})]} == {401}
    output = command.communicate(timeout=500)[0]

    assert command.returncode == 0, output + lab.logs()
    assert (address.traits.server_window, address.traits.slots) == (SMALL_WINDOW, 1)
    assert list(lab.answers().outcome) == ["failed"] * 16
    ends = [each["end"] for each in lab.json("logs", "x", "--episode", "all")]
    prompts = [end["fresh_tokens"] + end["cached_tokens"] for end in ends]
    assert [(end["stop"], end["turns"], end["output_tokens"]) for end in ends] == [("turns", 1, 6)] * 16
    assert SMALL_WINDOW / 2 < min(prompts) == max(prompts)


def test_doctor_finds_the_switch_for_reasoning_of_the_real_server(lab, tmp_path):
    need("llama-server")
    (tmp_path / "template.jinja").write_text(TEMPLATE)
    layer = f"ENGINE=llamacpp\nMODEL_ID={small_gguf()}\nREADY_CHECK=reply\nREPLY=code_block\n"
    lab.write("layers/model-small.env", f"{layer}ENGINE_ARGS={QUICK} --chat-template-file {tmp_path}/template.jinja\n")

    traits = lab.json("doctor", "--model", "small", "--set", "REASONING_EFFORT=high")["inference-0"]["traits"]

    assert (traits["window"], traits["limit_field"], traits["counts_usage"]) == (8192, "max_tokens", True)
    assert traits["reasoning_fields"]["chat_template_kwargs"]["enable_thinking"] is True


def test_the_model_demo_runs_with_a_small_model_in_its_default_ones_place(lab):
    need("llama-server")
    lab.write("envs/studies.yaml", "demo:")
    # The shipped packet has thousands of tokens, which would take the server minutes to read.
    lab.write("packets/lang-skills/SKILL.md", "---\nname: lang-skills\ndescription: Advice.\n---\nUse plain loops.\n")
    small = [f"MODEL_ID={small_gguf()}", "READY_CHECK=reply", "PAUSE_AFTER=0", "CONTEXT_LENGTH=8192"]
    quick = ["KERNELS=saxpy", "MAX_TURNS=1", "MAX_REPLY_TOKENS=16", f"ENGINE_ARGS={QUICK}"]
    output = lab.command("submit", "demo-model", *small, *quick).stdout
    assert "demo-model-qwen2.5-coder-7b-c-lang-skills against demo-model-qwen2.5-coder-7b-c" in output


@pytest.mark.alone
def test_prepare_fetches_weights_from_the_hub_and_submit_refuses_until_then(lab):
    lab.write("layers/model-m.env", f"ENGINE=llamacpp\nMODEL_ID={MODEL_ID}\nMODEL_FILE=config.json\n")
    lab.experiment(models="m")
    assert "Run: hpcbench prepare x" in lab.submit(code=2)

    (path,) = lab.json("prepare", "x")

    assert json.loads(Path(path).read_text())["model_type"] == "llama"
    assert lab.json("plan", "x")["refusals"] == []
    assert "cannot fetch" in lab.command("prepare", "x", "MODEL_FILE=none.gguf", code=2).stderr


@pytest.mark.alone
def test_roles_run_in_an_apptainer_image_and_write_nothing_to_the_home(lab, tmp_path, monkeypatch):
    """The image is empty but for a marker, and borrows the host's programs through binds."""
    need("apptainer")
    lab.env["APPTAINER_NO_PRIVS"] = "1"  # as any user but root runs it
    (home := tmp_path / "home").mkdir()
    lab.env["HOME"] = str(home)
    for name in ("MPLCONFIGDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    image = tmp_path / "image"
    borrowed = ["/usr", "/etc/alternatives", "/etc/ld.so.cache", *{sys.prefix, sys.base_prefix}]
    for folder in ("proc", "sys", "dev", "tmp", "etc"):
        (image / folder).mkdir(parents=True)
    for link in ("bin", "lib", "lib64"):
        (image / link).symlink_to(f"usr/{link}")
    (image / "python").write_text(f'#!/bin/sh\necho "in the image" >&2\nexec {sys.executable} "$@"\n')
    (image / "python").chmod(0o755)
    inside = {"image": str(image), "binds": borrowed, "python": "/python"}
    lab.experiment(models="scripted", inference=inside, judge=inside, agent=inside)

    lab.submit()

    lab.assert_complete(3)
    for role in ("inference", "judge", "agent"):
        assert "in the image" in lab.run.job("x-scripted-c.wave1").log(role, 0).read_text()
        assert facts(lab, "x-scripted-c.wave1", role)["image"] == str(image)
    assert [*home.rglob("*")] == []

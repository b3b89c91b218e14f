"""A real model behind the real llama-server, a real hub download, and a real container runtime."""

import json
import sys
from pathlib import Path

import pytest

from tests.small_model import MODEL_ID, small_gguf
from tests.support import need

pytestmark = [pytest.mark.full, pytest.mark.alone]


def facts(lab, job, role):
    return json.loads(lab.run.job(job).start(0).seat(role, 0, "facts").read_text())["facts"]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("reply", ["tools", "code_block"])
def test_both_built_in_loops_complete_episodes_with_a_real_model(lab, reply):
    """The model is far too small to solve a kernel. This shows the plumbing, and that its failure is its own."""
    need("llama-server")
    layer = (
        f"ENGINE=llamacpp\nMODEL_ID={small_gguf()}\nCONTEXT_LENGTH=8192\nREADY_CHECK=reply\nENGINE_ARGS=-t 1 -tb 2\n"
    )
    lab.write(
        "layers/model-small.env",
        layer + "TEMPERATURE=0\nPAUSE_AFTER=0\nMAX_REPLY_TOKENS=48\nMAX_TURNS=2\nBUDGET_TIME=4m\n",
    )
    lab.experiment(models="small", harnesses="openai anthropic", reply=reply)

    lab.submit("KERNELS=times2")

    episodes = lab.json("logs", "x", "--episode", "all")
    assert [each["end"]["stop"] in ("finished", "turns") for each in episodes] == [True, True]
    for each in episodes:
        assert each["end"]["fresh_tokens"] > 200
        assert 0 < each["end"]["output_tokens"] <= 2 * 48
        assert any(entry["role"] == "assistant" and entry["content"] for entry in each["conversation"])
    assert set(lab.answers().outcome) <= {"failed", "solved"}
    assert facts(lab, "x-small-c.wave1", "inference")["engine_version"].startswith("version")


def test_the_model_demo_runs_with_a_small_model_in_its_default_ones_place(lab):
    need("llama-server")
    lab.write("envs/studies.yaml", "demo:")
    small = [f"MODEL_ID={small_gguf()}", "READY_CHECK=reply", "PAUSE_AFTER=0", "CONTEXT_LENGTH=8192"]
    quick = ["KERNELS=saxpy", "MAX_TURNS=1", "MAX_REPLY_TOKENS=16", "ENGINE_ARGS=-t 1 -tb 2"]
    output = lab.command("submit", "demo-model", *small, *quick).stdout
    assert "demo-model-qwen2.5-coder-7b-c-lang-skills against demo-model-qwen2.5-coder-7b-c" in output


def test_prepare_fetches_weights_from_the_hub_and_submit_refuses_until_then(lab):
    lab.write("layers/model-m.env", f"ENGINE=llamacpp\nMODEL_ID={MODEL_ID}\nMODEL_FILE=config.json\n")
    lab.experiment(models="m")
    assert "Run: hpcbench prepare x" in lab.submit(code=2)

    (path,) = lab.json("prepare", "x")

    assert json.loads(Path(path).read_text())["model_type"] == "llama"
    assert lab.json("plan", "x")["notes"] == []
    assert "cannot fetch" in lab.command("prepare", "x", "MODEL_FILE=none.gguf", code=2).stderr


def test_roles_run_in_an_apptainer_image(lab, tmp_path):
    """The image is empty but for a marker, and borrows the host's programs through binds."""
    need("apptainer")
    lab.env["APPTAINER_NO_PRIVS"] = "1"  # as any user but root runs it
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

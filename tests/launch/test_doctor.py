"""`doctor` without Slurm: its report, and the model that it tries."""

import json
import sys
from dataclasses import replace

import pytest

from hpcbench.judge.host.gpus import AMD, NO_GPU
from hpcbench.launch.config.site import Site
from hpcbench.launch.plan.proposal import LaunchRequest, propose
from hpcbench.launch.prepare.doctor import _prepared_smoke_model, diagnose
from tests.lab import Lab

SECRETS = {
    "shell": "from-the-shell-1",
    "proxy": "proxy-pass-22",
    "named": "named-by-the-layer-3",
    "variable": "no-telling-name-4",
    "prologue": "in-a-prologue-5",
    "sourced": "in-a-sourced-file-6",
    "argument": "an-engines-argument-7",
}


@pytest.mark.full
def test_the_report_shows_a_failed_roles_log_and_none_of_the_keys_that_it_printed(lab):
    lab.env |= {"HF_TOKEN": SECRETS["shell"], "MINE": SECRETS["named"]}
    lab.env["ftp_proxy"] = f"http://me:{SECRETS['proxy']}@127.0.0.1:9"
    lab.write("keys.sh", f"export WANDB_API_KEY={SECRETS['sourced']}\n")
    prologue = f"""set -x; . "{lab.root}/keys.sh"; export A_PASSWORD={SECRETS["prologue"]}"""
    printed = f'$HF_TOKEN $ftp_proxy $MINE $LICENCE $(cat "{lab.workspace.checkups}"/*/secret) the end'
    lab.write("python", f'#!/bin/sh\necho "{printed}"\nexit 3')
    (lab.root / "python").chmod(0o755)
    settings = {
        "API_KEY_ENV": "MINE",
        "ENGINE_ARGS": f"--hf-token {SECRETS['argument']}",
        "JUDGE_ENV": f"LICENCE={SECRETS['variable']}",
        "JUDGE_PROLOGUE": prologue,
        "JUDGE_PYTHON": lab.root / "python",
    }
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]

    said = lab.command("doctor", "--system", "local", *options, code=1).stderr

    (report,) = lab.workspace.checkups.glob("*.md")
    (log,) = lab.workspace.checkups.glob("*/*/logs/judge-0*")
    text, secret = report.read_text(), next(lab.workspace.checkups.glob("*/secret")).read_text()
    assert report.name in said
    assert [name for name, key in SECRETS.items() if key not in log.read_text()] == ["argument"]
    assert secret in log.read_text()
    assert [key for key in (*SECRETS.values(), secret) if key in text] == []
    for words in ("1 problem(s)", "PROBLEM it exited with code 3", "[redacted] the end", "LICENCE", "tool call: not"):
        assert words in text


def test_cudas_torch_on_an_amd_node_fails_doctor(lab, monkeypatch):
    """The card is made up, and of torch there is only the file that says what it was built for."""
    lab.write("site/torch/__init__.py", "")
    lab.write("site/torch/version.py", "__version__, cuda, hip = '2.9.0', '12.8', None")
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.syspath_prepend(lab.root / "site")
    monkeypatch.setattr(
        "hpcbench.judge.checks.machine.find_gpus", lambda: (replace(NO_GPU, vendor=AMD, name="MI350X"),)
    )
    monkeypatch.setattr("hpcbench.runtime.roles.checks.judging", lambda grading: {})

    found = diagnose(lab.workspace, lambda: Site(lab.workspace, "local", {}), None, in_job=False, say=print)

    problem = "gpus: torch 2.9.0 was built for CUDA, and the MI350X needs a build for ROCm."
    assert any(each.startswith(problem) for each in found.findings["this machine"].problems)
    assert f"PROBLEM {problem}" in found.report.read_text()


def test_the_smoke_tests_model_is_tried_once_it_is_there_and_the_system_has_gpus(lab):
    def model(system):
        settings = {"model_id": str(lab.root / "weights"), "inference_image": "none"}
        return _prepared_smoke_model(lab.workspace, Site(lab.workspace, system, settings))

    assert model("mi350") is None
    lab.write("weights/config.json", json.dumps({"model_type": "qwen3"}))
    assert (model("mi350"), model("local")) == ("qwen3-8b", None)
    lab.experiment(compilers="gcc")
    assert model("mi350") is None


@pytest.mark.parametrize(
    ("asked", "devices"),
    [
        ({"system": "mi350"}, ["cpu", "cpu", "gpu"]),
        ({"system": "local"}, ["cpu", "cpu"]),
        ({"system": "mi350", "settings": {"judge_gpus": 0}}, ["cpu", "cpu"]),
        ({"system": "mi350", "matrix": {"languages": ["c"]}}, ["cpu", "cpu"]),
    ],
)
def test_smoke_has_gpu_kernels_where_judges_get_gpus(tmp_path, asked, devices):
    workspace = Lab(tmp_path).workspace
    (tmp_path / "envs/studies.yaml").write_text("smoke: {}")
    setups = propose(workspace, LaunchRequest("smoke", **asked)).plan.setups
    assert sorted(setup.device for setup in setups) == devices
    assert all(len(setup.kernels) == 2 for setup in setups)

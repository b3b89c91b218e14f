"""On a real GPU: `doctor` passes, and fails once the judge's clock is wrong."""

import json
import os
import subprocess
import sys

import pytest

from tests.judge.gpu.support import shipped
from tests.lab import copy_package

pytestmark = pytest.mark.gpu


def doctor(lab):
    """Return its facts, and its problems with GPUs. A machine may have others, such as no sandbox for agents."""
    command = [sys.executable, "-m", "hpcbench", "doctor", "--json"]
    done = subprocess.run(command, cwd=lab.root, env=os.environ | lab.env, stdout=subprocess.PIPE, text=True)
    found = json.loads(done.stdout)["this machine"]
    print(json.dumps(found, indent=1, ensure_ascii=False))
    assert done.returncode == bool(found["problems"])
    return found["facts"], [each for each in found["problems"] if each.startswith("gpu")]


def test_doctor_passes(lab):
    facts, problems = doctor(lab)
    assert problems == []
    assert all(facts[f"gpu 0 {language}"].startswith("graded") for language in ("triton", "hip"))
    assert facts["gpu 0 shortcut"].startswith("refused")


def test_a_wrong_clock_fails_doctor_and_grades_nothing(lab, tmp_path):
    """In a copy of hpcbench, the driver's events read 30% short."""
    driver = copy_package(tmp_path / "copy") / "hpcbench/judge/host/gpu_driver.py"
    right = driver.read_text()
    assert right.count("milliseconds.value * 1e6") == 1
    driver.write_text(right.replace("milliseconds.value * 1e6", "milliseconds.value * 0.7e6"))
    lab.env["PYTHONPATH"] = f"{tmp_path / 'copy'}:{os.environ.get('PYTHONPATH', '')}".rstrip(":")

    _, problems = doctor(lab)
    assert problems and all("failed its check" in each and "the worker's events" in each for each in problems)

    source = shipped("softmax").folder / "reference_torch.py"
    grade = lab.json("grade", "softmax", str(source), "--device", "gpu", code=1)
    assert grade["status"] == "judge_fault" and "failed its check" in grade["detail"]

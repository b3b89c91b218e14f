"""The product as users get it: from a wheel or a git URL, run in an empty folder."""

import json
import os
import subprocess
import zipfile

import pytest

from hpcbench.launch.prepare.scaffold import copy_workspace
from tests.support import ROOT, borrowing_venv, hpcbench, need


def run(*command, cwd=None, env=None):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | (env or {})
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=variables, capture_output=True, text=True, timeout=800)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_in_an_empty_folder(tmp_path, origin):
    """On one kernel: tests/docs/test_readme.py runs the whole demo."""
    need("git")
    clone, venv, empty = tmp_path / "clone", tmp_path / "venv", tmp_path / "empty"
    run("git", "clone", "--quiet", ROOT, clone)
    site = borrowing_venv(venv)
    wanted = f"git+{clone.as_uri()}"
    if origin == "wheel":
        (clone / "layers" / "site.env").write_text("ACCOUNT=private")
        run(venv / "bin/pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
        (wanted,) = tmp_path.glob("*.whl")
        assert "hpcbench/defaults/layers/site.env" not in zipfile.ZipFile(wanted).namelist()
    run(venv / "bin/pip", "install", "--no-deps", "--ignore-installed", wanted)
    empty.mkdir()
    assert str(site) in run(venv / "bin/python", "-c", "import hpcbench; print(hpcbench.__file__)", cwd=empty)

    kernels = ["--kernels", "saxpy", "--preset", "S"]
    result = json.loads(
        run(venv / "bin/hpcbench", "submit", "demo", "--system", "local", "--json", *kernels, cwd=empty)
    )

    assert {(row["n"], row["n_missing"]) for row in result["paired"]} == {(1, 0)}
    assert len(result["paired"]) == 8
    assert result["folder"].startswith(str(empty / "runs"))
    run(venv / "bin/hpcbench", "init", "mine", cwd=empty)
    planned = run(
        empty / "mine/submit.sh", "EXPERIMENT=demo", "DRY_RUN=1", env={"PATH": f"{venv}/bin:{os.environ['PATH']}"}
    )
    assert "demo-autotune-c" in planned


def test_git_ignores_what_is_private_in_a_new_workspace(tmp_path):
    need("git")
    copy_workspace(None, tmp_path)
    private = ["runs/x/secret", "cache/weights", "layers/site.env"]
    run("git", "init", "-q", cwd=tmp_path)
    assert run("git", "check-ignore", "systems.yaml", *private, cwd=tmp_path).split() == private


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "systems.yaml").write_text("mine")
    assert "overwrites nothing" in hpcbench("init", tmp_path, code=2).stderr
    assert [file.name for file in tmp_path.iterdir()] == ["systems.yaml"]

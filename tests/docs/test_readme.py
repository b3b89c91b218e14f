"""The README's commands, as it has them, in a fresh clone. The endpoint plays scripted replies on loopback."""

import os
import re
import subprocess
import threading

import pytest

from tests.docs.pages import blocks, shell_lines
from tests.optimizers.local_job import RecordingServer
from tests.support import ROOT, borrowing_venv, need

README = ROOT / "README.md"
SAXPY = ROOT / "hpcbench/benchmarks/loop_level_reasoning/saxpy/reference.c"


def commands():
    """Fails if the README gains one that no test here runs."""
    demo, test, endpoint = (line.partition("#")[0].strip() for line in shell_lines(README))
    return demo, test, endpoint


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_demo_and_the_endpoint_command_run_in_a_clone(tmp_path):
    need("git")
    demo, _, endpoint = commands()
    subprocess.run(["git", "clone", "--quiet", ROOT, clone := tmp_path / "clone"], check=True)
    borrowing_venv(clone / ".venv")  # submit.sh installs hpcbench into it, and finds the dependencies there

    def run(line, **variables):
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"HPCBENCH_SYSTEM": "local"}
        done = subprocess.run(["bash", "-c", line], cwd=clone, env=env | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    printed = run(demo, COLUMNS="120")
    (shown,) = (block["text"].splitlines() for block in blocks(README) if not block["kind"])
    assert shown[0] in printed
    assert shown[1].split() in [line.split() for line in printed.splitlines()]
    assert len(re.findall(r"(?m)^speed +served +8 +0 ", printed)) == 3
    assert len(list(clone.glob("runs/demo-*/analysis/figures/speedups.png"))) == 1

    with RecordingServer("no-key-needed") as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        server.play({"call": "write", "arguments": {"source": SAXPY.read_text()}}, {"call": "submit"}, {"say": "done"})
        line, found = re.subn(r"BASE_URL=\S+", f"BASE_URL={server.url}", endpoint)
        assert found == 1
        try:
            printed = run(line, KERNELS="saxpy", PRESET="S", COLUMNS="120")
        finally:
            server.shutdown()
    assert "endpoint-endpoint-c: 1 solved, 0 failed of 1" in printed
    assert "endpoint-endpoint-c against endpoint-gcc-c" in printed
    assert {request["model"] for request in server.requests} == {re.search(r"MODEL_ID=(\S+)", endpoint)[1]}


def test_the_test_command_is_the_one_that_ci_runs():
    """It cannot run inside itself. CI runs it on a bare machine, where a skip fails."""
    _, test, _ = commands()
    assert re.search(rf"(?m)^PYTEST_ADDOPTS=--no-skips {test}$", (ROOT / ".ci/run").read_text())

"""The tests' own view of processes that end while they are looked at."""

import subprocess
from functools import wraps

import psutil
import pytest

from tests.processes import FIELDS, alive, descendants, kill_all
from tests.support import wait_for


@pytest.fixture
def sleeper(tmp_path):
    with subprocess.Popen(["sleep", "60"], cwd=tmp_path) as process:
        wait_for(lambda: psutil.Process(process.pid).cmdline() == ["sleep", "60"])
        yield process
        process.kill()


def found(process):
    return [each for each in descendants(name="sleep") if each.pid == process.pid]


def test_a_process_can_be_read_and_killed_after_its_end(sleeper, tmp_path):
    processes = found(sleeper)
    assert len(alive(processes)) == 1
    kill_all(processes)
    wait_for(lambda: not alive(processes))
    assert found(sleeper) == []  # a zombie
    sleeper.wait()
    kill_all(processes)
    assert alive(processes) == []
    assert (processes[0].info["cmdline"], processes[0].info["cwd"]) == (["sleep", "60"], str(tmp_path))


@pytest.mark.parametrize("field", [*FIELDS, "status"])
def test_a_process_that_ends_while_it_is_read_is_left_out(sleeper, monkeypatch, field):
    read = getattr(psutil.Process, field)

    @wraps(read)
    def too_late(process):
        if process.pid == sleeper.pid:
            sleeper.kill()
            sleeper.wait()
        return read(process)

    monkeypatch.setattr(psutil.Process, field, too_late)
    assert (found(sleeper), sleeper.returncode) == ([], -9)

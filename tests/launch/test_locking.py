"""The lock between logins and nodes has one holder at a time, whatever became of the last one."""

import multiprocessing
import os
import random
import signal
import threading
import time

import pytest
from flufl.lock import Lock, TimeOutError

from hpcbench.core import locking
from hpcbench.core.errors import UserError
from hpcbench.core.locking import locked

WAITERS, ROUNDS = 12, 3
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def left_by_another_node(path, ended_s_ago=3600):
    claim = path.with_name(f"{path.name}|far-node|4711|1234")
    claim.write_text(str(claim))
    os.utime(claim, (time.time() - ended_s_ago,) * 2)
    os.link(claim, path)


def left_by_a_killed_process(path):
    def die_holding():
        with locked(path):
            os.kill(os.getpid(), signal.SIGKILL)

    holder = FORK.Process(target=die_holding)
    holder.start()
    holder.join()
    assert path.exists()


def left_with_a_killed_breaker(path):
    left_by_another_node(path)
    left_by_a_killed_process(path.with_name(f"{path.name}.break"))


def contend(path, together, most, inside):
    """Each call that changes the folder takes a while, as it does on a network file system."""

    def slowed(call):
        def slow_call(*arguments, **options):
            time.sleep(random.uniform(0, 0.01))
            return call(*arguments, **options)

        return slow_call

    random.seed(os.getpid())
    os.link, os.unlink, os.utime = slowed(os.link), slowed(os.unlink), slowed(os.utime)
    locking.PAUSE_S = (0.01, 0.02)
    together.wait()
    with locked(path):
        with inside.get_lock():
            inside.value += 1
            most.value = max(most.value, inside.value)
        time.sleep(0.02)
        with inside.get_lock():
            inside.value -= 1


@pytest.mark.full
@pytest.mark.parametrize("leave", [left_by_another_node, left_by_a_killed_process, left_with_a_killed_breaker])
def test_of_many_waiters_that_find_a_stale_lock_one_holds_it_at_a_time(tmp_path, leave):
    path, most, inside = tmp_path / ".lock", FORK.Value("i"), FORK.Value("i")
    for _ in range(ROUNDS):
        leave(path)
        together = FORK.Barrier(WAITERS)
        waiters = [FORK.Process(target=contend, args=(path, together, most, inside)) for _ in range(WAITERS)]
        for waiter in waiters:
            waiter.start()
        for waiter in waiters:
            waiter.join(60)
            waiter.kill()
        assert most.value == 1
        assert [waiter.exitcode for waiter in waiters] == [0] * WAITERS
        assert list(tmp_path.iterdir()) == []


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(locking, "PATIENCE_S", 0.1)


@pytest.mark.usefixtures("impatient")
def test_a_living_holder_on_this_machine_keeps_the_lock_however_long_it_was_stopped(tmp_path):
    with locked(tmp_path / ".lock"):
        os.utime(tmp_path / ".lock", (0, 0))
        with pytest.raises(UserError, match=f"process {os.getpid()} on "), locked(tmp_path / ".lock"):
            pass
        assert (tmp_path / ".lock").exists()


@pytest.mark.usefixtures("impatient")
def test_a_holder_whose_clock_is_minutes_behind_keeps_the_lock(tmp_path):
    left_by_another_node(tmp_path / ".lock", ended_s_ago=240)
    with pytest.raises(UserError, match="process 4711 on far-node"), locked(tmp_path / ".lock"):
        pass


@pytest.mark.parametrize("content", [b"", b"\xff\0|\0|/|..", b"a|b|c|d"])
def test_a_damaged_lock_is_taken_once_it_has_stood_still_whatever_its_date(tmp_path, monkeypatch, content):
    monkeypatch.setattr(locking, "LEASE_S", 0.05)
    (tmp_path / ".lock").write_bytes(content)
    os.utime(tmp_path / ".lock", (time.time() + 10**6,) * 2)
    with locked(tmp_path / ".lock"):
        assert (tmp_path / ".lock").read_bytes() != content
    assert list(tmp_path.iterdir()) == []


def test_a_holder_renews_its_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "LEASE_S", 0.04)
    renewed = threading.Event()
    with locked(tmp_path / ".lock"):
        monkeypatch.setattr(os, "utime", lambda *_: renewed.set())
        assert renewed.wait(30)


def test_a_holder_that_lost_the_lock_leaves_its_successors_alone(tmp_path):
    with locked(tmp_path / ".lock"):
        (tmp_path / ".lock").unlink()
        left_by_another_node(tmp_path / ".lock", ended_s_ago=0)
    assert (tmp_path / ".lock").exists()


@pytest.mark.usefixtures("impatient")
def test_it_and_the_lock_of_a_1_0_0_steward_exclude_each_other(tmp_path):
    theirs = Lock(str(tmp_path / ".lock"), lifetime=60)
    with theirs, pytest.raises(UserError, match="has held"), locked(tmp_path / ".lock"):
        pass
    with locked(tmp_path / ".lock"), pytest.raises(TimeOutError):
        theirs.lock(timeout=1)

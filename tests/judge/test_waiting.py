"""What the judge reports as a grade's wait. tests/optimizers/test_waiting.py follows it into an episode's budget."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from hpcbench.core.grade import Grading
from hpcbench.core.terms import Device, Kind
from hpcbench.core.wire import WAITED_HEADER
from hpcbench.judge.build.builder import Builder
from hpcbench.judge.host.gpus import NO_GPU, NVIDIA, hold_gpu
from hpcbench.judge.host.lanes import hold
from hpcbench.judge.host.waiting import counting_waits, in_turn, waited_elsewhere, waiting
from hpcbench.judge.local import local_judge
from tests.judge.gpu.support import implementation, shipped
from tests.judge.support import reference, running_judge, service_config
from tests.support import wait_for

LOCK = threading.Lock()
HOLDS = {
    "cores": lambda folder: hold(os.sched_getaffinity(0), alone=True),
    "a GPU": lambda folder: hold_gpu(replace(NO_GPU, vendor=NVIDIA, bus_id=str(folder))),  # any folder takes a lock
    "a turn": lambda folder: in_turn(LOCK),
}


def a_lock_is_awaited():
    """Whether this process or one of its descendants is blocked in flock, which /proc/locks marks with an arrow."""
    ours = {str(process.pid) for process in (psutil.Process(), *psutil.Process().children(recursive=True))}
    blocked = [line.partition("->")[2].split() for line in Path("/proc/locks").read_text().splitlines() if "->" in line]
    return any(pid in ours for _, _, _, pid, *_ in blocked)


@pytest.mark.parametrize("what", HOLDS)
def test_the_wait_for_a_lock_counts_and_holding_it_does_not(what, tmp_path):
    timers = []

    def work():
        with counting_waits() as waited:
            timers.append(waited)
            with HOLDS[what](tmp_path):
                at_first = waited.ns
                time.sleep(0.01)
        return at_first, waited.ns

    with ThreadPoolExecutor(1) as pool, HOLDS[what](tmp_path):
        waits = pool.submit(work)
        wait_for(lambda: timers and timers[0]._open)
        time.sleep(0.15)
    at_first, at_last = waits.result()
    assert at_first == at_last > 0.1e9


def test_waits_count_once_and_for_their_own_grade(monkeypatch):
    now = [0]
    monkeypatch.setattr("hpcbench.judge.host.waiting.time", type("Time", (), {"perf_counter_ns": lambda: now[0]}))

    def wait(ns):
        with waiting():
            now[0] += ns

    with ThreadPoolExecutor(1) as pool, counting_waits() as waited:
        with waiting():
            pool.submit(copy_context().run, wait, 1).result()
            waited_elsewhere(1)
        pool.submit(copy_context().run, wait, 10).result()
        waited_elsewhere(100)
        pool.submit(wait, 1000).result()
    wait(10_000)
    assert waited.ns == 111


def test_the_wait_of_a_build_on_its_own_thread_counts(judge):
    context = judge.context
    with counting_waits() as waited, hold(context.lane.build_cores, alone=True):
        own = waited.ns
        program = Builder().start(reference(), context)
        wait_for(a_lock_is_awaited)
        time.sleep(0.15)
    assert program.result() and waited.ns - own > 0.1e9


@pytest.mark.full
def test_the_wait_of_a_gpus_server_counts():
    pytest.importorskip("triton")

    def grade():
        with counting_waits() as waited:
            return judge.grade(shipped("softmax"), implementation("softmax"), Kind.SCORE).status, waited.ns

    with local_judge([], Grading(preset="S"), Device.GPU) as local, ThreadPoolExecutor(1) as pool:
        judge = replace(local, lane=replace(local.lane, gpu=None))
        grade()  # starts the GPU's server
        with hold(judge.lane.cores, alone=True):
            graded = pool.submit(grade)
            wait_for(a_lock_is_awaited)
            time.sleep(1.1)
        status, ns = graded.result()
    assert (status, ns > 1e9) == ("compiled", True)


def test_only_the_jobs_token_is_told_the_wait(tmp_path):
    with running_judge(service_config(tmp_path)) as job:
        agent = job.episode("e")
        with hold(os.sched_getaffinity(0), alone=True):
            path = f"/grades/{agent.grade('/submit', reference(suffix='// new'), wait=False)['id']}?wait=60"
            wait_for(a_lock_is_awaited)
            time.sleep(1.1)
        whole, own = job.get(path), agent.get(path)
    phases, waited = whole.json()["phases_ns"], int(whole.headers[WAITED_HEADER])
    assert 1e9 < waited < phases["total"] - phases["kernels"]
    assert (own.json()["status"], WAITED_HEADER in own.headers) == ("ok", False)

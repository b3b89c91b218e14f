"""Building ahead of the lanes, and how a build gives way to a timing."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress

import psutil
import pytest

from hpcbench.core.terms import Kind
from hpcbench.judge.build.builder import compile_source
from hpcbench.judge.host.context import run_untimed
from hpcbench.judge.host.gpus import NO_GPU
from hpcbench.judge.host.lanes import CPUS, Lane, hold, read_cpu, staying_on, timing
from hpcbench.judge.service.batches import building_lanes
from hpcbench.sandbox.policy import GIB, Policy
from hpcbench.sandbox.process import Event
from tests.judge.support import reference
from tests.support import wait_for


@pytest.mark.parametrize(
    ("lane", "cores"),
    [
        (Lane((0, 1), (0, 1)), [0, 0, 1, 1]),
        (Lane((0,), (1,)), [0, 0, 1]),
        (Lane((0,), (1, 2, 3, 4)), [1, 1, 2, 2, 3, 3, 4, 4]),
        (Lane((0,), (1,), NO_GPU), [1, 1]),
    ],
)
def test_a_lanes_own_cores_compile_only_if_few_are_spare(lane, cores):
    assert sorted(each.build_cores for each in building_lanes([lane])) == [(core,) for core in cores]


@pytest.mark.alone  # another judge that waited to time would never get past its endless slice
@pytest.mark.parametrize("stays", [False, True])
def test_a_timing_freezes_a_build_at_once_and_the_build_goes_on_afterwards(judge, monkeypatch, stays):
    def run(process):
        with staying_on(judge.lane.cores, alone=False) if stays else nullcontext():
            return run_untimed(process, 1000)

    monkeypatch.setattr("hpcbench.judge.host.context.SLICE_S", 1000)
    sandbox = judge.grader.toolkit.sandbox
    script = ": > started; while [ ! -e done ]; do :; done; exit 7"
    with sandbox.folder() as folder, ThreadPoolExecutor(1) as pool:
        policy = Policy(folder=folder, cores=judge.lane.cores, memory_bytes=GIB, may_fork=True)
        with sandbox.start(["/bin/sh", "-c", script], policy, judge.context.isolation) as process:
            process.pause()  # with no turn under way, this does nothing
            build = pool.submit(run, process)
            wait_for((folder / "started").exists)
            with timing(judge.lane):
                wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
                (folder / "done").touch()

            assert (build.result().event, build.result().code) == (Event.EXITED, 7)


@pytest.mark.alone
def test_a_build_ends_although_a_timing_always_wants_its_cores(judge, monkeypatch):
    monkeypatch.setattr("hpcbench.judge.host.context.MOST_FROZEN_S", 0.05)
    sandbox = judge.grader.toolkit.sandbox
    script = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"

    def ends_during_timings(build):
        for _ in range(60):
            with timing(judge.lane):
                if wait([build], timeout=0.02).done:
                    return True
        return False

    with sandbox.folder() as folder, ThreadPoolExecutor(4) as pool:
        policy = Policy(folder=folder, cores=judge.lane.cores, memory_bytes=GIB, may_fork=True)
        with sandbox.start(["/bin/sh", "-c", script], policy, judge.context.isolation) as process:
            build = pool.submit(run_untimed, process, 60)

            assert list(pool.map(ends_during_timings, [build] * 3)) == [True] * 3
            assert build.result().event is Event.EXITED


def how_held(core):
    """As another judge would find it."""
    fd = os.open(CPUS / f"cpu{read_cpu(core).core}", os.O_RDONLY)
    try:
        for mode, held in ((fcntl.LOCK_EX, "free"), (fcntl.LOCK_SH, "shared")):
            with suppress(BlockingIOError):
                fcntl.flock(fd, mode | fcntl.LOCK_NB)
                return held
        return "alone"
    finally:
        os.close(fd)


@pytest.mark.alone
def test_a_thread_that_stays_on_a_lane_has_it_alone_for_timings_and_for_brief_work(judge, monkeypatch):
    lane = judge.lane
    first = lane.cores[0]
    before = os.sched_getaffinity(0)
    monkeypatch.setattr("hpcbench.judge.host.lanes.UNTIMED_ALONE_S", 1000)
    with staying_on(lane.cores, alone=True):
        with hold(lane.cores, alone=False):
            assert how_held(first) == "alone"
        monkeypatch.setattr("hpcbench.judge.host.lanes.UNTIMED_ALONE_S", 0)
        with hold(lane.cores, alone=False):
            assert how_held(first) == "shared"
        assert (how_held(first), os.sched_getaffinity(0)) == ("shared", {first})
        with timing(lane):
            assert how_held(first) == "alone"

    assert (how_held(first), os.sched_getaffinity(0)) == ("free", before)


@pytest.mark.parametrize("suffix", ["", "#include <math.h>\ndouble root(double x) { return cbrt(x); }\n"])
def test_the_shorter_link_gives_the_same_program(judge, monkeypatch, suffix):
    source = reference(suffix=suffix)
    program = compile_source(source, judge.context)
    monkeypatch.setattr("hpcbench.judge.build.cpu.build._may_link_quickly", lambda *_: False)

    assert compile_source(source, judge.context) == program


@pytest.mark.parametrize("suffix", ["void absent(void);\nvoid f(void) { absent(); }\n", "void _init(void) {}\n"])
def test_a_link_that_fails_is_reported_as_gcc_does(grade, suffix):
    result = grade("axpy", reference(suffix=suffix), Kind.SCORE)

    assert (result.status, "ld returned 1 exit status" in result.detail) == ("build_error", True)


@pytest.mark.parametrize("warnings", [0, 100])  # so many push the linker's message out of what is shown
def test_a_source_that_declares_a_function_of_libm_by_itself_is_linked_to_it(grade, warnings):
    uses_libm = "double cbrt(double);\ndouble root(double x) { return cbrt(x); }\n"
    source = reference(suffix="#warning take care\n" * warnings + uses_libm)

    assert grade("axpy", source, Kind.SCORE).correct


def test_a_build_that_may_share_its_core_gets_its_whole_limit_of_that_core(judge, monkeypatch):
    limits = []

    def noting_the_limit(process, seconds):
        limits.append(seconds)
        return run_untimed(process, seconds)

    monkeypatch.setattr("hpcbench.judge.build.compiling.run_untimed", noting_the_limit)
    core = judge.lane.cores[:1]
    lane = Lane(core, core)
    for each in (lane, building_lanes([lane])[0]):
        compile_source(reference(), judge.grader.context(judge.grading, each))

    assert limits == [judge.grading.build_timeout, 2 * judge.grading.build_timeout]

"""An episode's time budget pays for its own grades, and not for those that they wait behind."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hpcbench.judge.host.lanes import hold
from tests.lab import solves, source
from tests.support import wait_for

pytestmark = pytest.mark.alone


def test_waiting_for_a_lane_that_another_grade_holds_is_not_charged(local_job):
    local_job.server.play(*solves("times2"))
    local_job.judge("multi")
    with ThreadPoolExecutor(1) as pool, hold(os.sched_getaffinity(0), alone=True):
        episode = pool.submit(local_job.episode, budget={"time": "5s"})
        wait_for(lambda: len(local_job.server.requests) >= 2)  # the second reply asks for a score
        time.sleep(7)
    result = episode.result()

    assert (result.end.stop, result.grade) == ("finished", ("submit", "ok"))
    assert result.end.queued_ms > 5000


def test_a_slow_sources_own_grade_is_charged(local_job):
    slow = "#include <unistd.h>\n" + source("times2").replace("{", "{ if (N == 4000) usleep(700000);", 1)
    local_job.server.play({"call": "write", "arguments": {"source": slow}}, {"call": "score"}, {"say": "done"})
    result = local_job.episode(budget={"time": "3s"})

    assert (result.end.stop, result.grades[0].status) == ("time", "ok")

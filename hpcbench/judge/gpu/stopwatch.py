"""Two ways to start a worker's calls, and to read a span's lead and work. Neither trusts the worker."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from hpcbench.judge.gpu.inside.driver import GUARD_WORD, Driver
from hpcbench.judge.gpu.inside.worker import END_OFFSET, OPEN, Answer
from hpcbench.judge.gpu.worker import PARTING_S, Worker

HEAD_START = 4  # displacements, during which both hosts get ahead of the GPU
SETTLING_S = 0.002  # by then the GPU has turned back to the judge


@dataclass(frozen=True)
class Steps:
    """What the judge does in a span. Each only queues its work."""

    reveal: Callable[[], object]
    displace: Callable[[], object]
    sample: Callable[[], object]


class HostStopwatch:
    """Go and done are messages, so the hosts' delays count: a worker's first launch takes 100 µs or more."""

    gated = False

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def time(self, steps: Steps, worker: Worker, base: int, limit_s: float) -> tuple[int, int]:
        start = time.perf_counter_ns()
        steps.reveal()
        steps.displace()
        self._driver.synchronize()
        go = time.perf_counter_ns()
        worker.go()
        worker.expect(Answer.DONE, limit_s, spin=True)
        steps.sample()
        self._driver.synchronize()
        return go - start, time.perf_counter_ns() - go


class DeviceStopwatch:
    """Go and done are words in the first guard of the worker's buffer, which the other side's streams wait for.

    The whole span is queued ahead and timed by the judge's events, so no host is in it.
    """

    gated = True

    def __init__(self, driver: Driver) -> None:
        self._driver, self._side = driver, torch.cuda.Stream()
        self._events = [torch.cuda.Event(enable_timing=True) for _ in range(3)]

    def time(self, steps: Steps, worker: Worker, base: int, limit_s: float) -> tuple[int, int]:
        driver, (start, go, stop) = self._driver, self._events
        steps.sample()  # loading its kernel later could wait for the stream, and so for the worker
        worker.go()
        for _ in range(HEAD_START):
            steps.displace()
        start.record()
        steps.reveal()
        steps.displace()
        driver.write_word(base + END_OFFSET, 0)
        go.record()
        driver.write_word(base, OPEN)
        try:
            driver.await_word(base + END_OFFSET, GUARD_WORD)
            steps.sample()
            stop.record()
            worker.expect(Answer.DONE, limit_s)
        finally:
            self._release(worker, base)
        return round(start.elapsed_time(go) * 1e6), round(go.elapsed_time(stop) * 1e6)

    def _release(self, worker: Worker, base: int) -> None:
        """The judge's stream must go on even if the worker never writes its word, or keeps erasing it."""
        start, stream = time.monotonic(), torch.cuda.default_stream()
        while not stream.query():
            if (waited := time.monotonic() - start) > PARTING_S:
                worker.process.kill()
            if waited > SETTLING_S:
                self._driver.write_word(base + END_OFFSET, GUARD_WORD, self._side.cuda_stream)
                self._side.synchronize()
        self._driver.write_word(base, GUARD_WORD)

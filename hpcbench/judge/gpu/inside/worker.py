"""The process that a GPU source runs in. Once that is loaded, what it answers only chooses between kinds of failure.

It stops itself after each order. judge/gpu/worker.py is the other end.
"""

import functools
import gc
import importlib
import json
import os
import re
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Iterator
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from hpcbench.judge.gpu.inside.absent import pretend_torch, pretend_triton
from hpcbench.judge.gpu.inside.calls import Described, Function, MissingFunction
from hpcbench.judge.gpu.inside.driver import HOST, NVIDIA, Memory, load_driver
from hpcbench.judge.gpu.inside.fence import TorchComputed, fence_torch, watch_launches
from hpcbench.judge.gpu.inside.fly import was_compiling
from hpcbench.judge.gpu.inside.rehearsal import rehearse
from hpcbench.sandbox.parent import serve

MOST_BYTES = 2**18
OPEN, END_OFFSET = 1, 4  # the word that lets gated calls begin, and the place of the one that says they have ended
SPARE_OFFSET = 8  # of a word that nothing waits for
QUEUES = 8  # that CUDA deals a process's streams out to
AHEAD_CALLS, AHEAD_NS = 4, 200_000
STALL_US = 3000  # longer than any honest call takes to launch its first kernel


class Answer(bytes, Enum):
    READY = b"ready"
    LAUNCHED = b"launched"
    DONE = b"done"
    NO_MEMORY = b"no memory"
    NO_FUNCTION = b"no function"
    NO_LAUNCH = b"no launch"
    NOT_BUILT = b"not built"
    TORCH = b"torch"
    ERROR = b"error"


class NoLaunch(Exception):
    pass


class Worker:
    """Each public method is an order that the judge can give."""

    def __init__(self, channel: socket.socket, vendor: str, library: str) -> None:
        self._channel, self._vendor, self._library = channel, vendor, library
        self._functions: dict[str, Function] = {}
        self._launched = [True]
        self.fds: list[int] = []

    def open(self, bus_id: str) -> None:
        self._driver = load_driver(self._vendor, self._library)
        self._driver.open()
        if self._driver.bus_id() != bus_id:
            raise RuntimeError(f"it was given the GPU at {self._driver.bus_id()}, not the one at {bus_id}")
        self._queues = [0, *(self._driver.new_stream() for _ in range(QUEUES * (self._vendor == NVIDIA)))]
        if self._vendor != HOST and "torch" in sys.modules:
            sys.modules["torch"].cuda.init()

    def pretend(self, architecture: str, triton: bool) -> None:
        pretend_torch("cpu")
        if triton:
            pretend_triton(architecture, "cpu", try_configs=False)

    def start_triton(self) -> None:
        """Compiles the module that Triton reaches the driver through, into this worker's cache."""
        importlib.import_module("triton").runtime.driver.active.get_current_target()

    def attach(self, size: int) -> None:
        self._memory: Memory = self._driver.attach(self.fds[0], size)
        self._tensor = functools.cache(self._driver.tensor)

    def detach(self) -> None:
        del self._tensor
        self._driver.release(self._memory)
        gc.collect()
        sys.modules["torch"].cuda.empty_cache()

    def load(self, file: str, name: str, watch: bool) -> None:
        self._launched = watch_launches() if watch else [True]
        if file not in self._functions:
            self._functions[file] = Function(file, name)
        self._function = self._functions[file]

    def rehearse(self, file: str, name: str, architecture: str, calls: list[Described], report: bool) -> None:
        rehearse(file, name, architecture, calls, report=report)

    def call(self, calls: list[Described], stride: int, timed: bool, gated: bool = False) -> None:
        """Call i works on the set at i strides. If `gated`, see DeviceStopwatch."""
        base, function = self._memory.address, self._function
        arguments = [function.arguments(call, base + i * stride, self._tensor) for i, call in enumerate(calls)]
        self._driver.touch(base)  # a guard. The driver's first call after a freeze is slow
        self._driver.synchronize()
        self._await_go()
        if gated:
            for stream in self._queues:  # else a stream that waits for the default one would hold the GPU in the lead
                self._driver.await_word(base, OPEN, stream)
        self._driver.touch(base + SPARE_OFFSET)  # the GPU turns to this process while the host prepares a launch
        waiting = iter(arguments)
        if gated:
            self._get_ahead(waiting)
        for each in waiting:
            function.call(*each)
        if gated:
            self._driver.touch(base + END_OFFSET)
        self._settle(announce=not timed)

    def call_in_line(self, calls: list[Described], stride: int, outputs: int) -> None:
        """Each call's set is copied in just before it, and out just after. Only work in the stream's order is right."""
        places = [self._memory.address + i * stride for i in range(2 * len(calls))]
        arguments = [self._function.arguments(*pair, self._tensor) for pair in zip(calls, places, strict=False)]
        self._await_go()
        self._driver.stall(STALL_US)
        for each, own, kept in zip(arguments, places, places[len(calls) :], strict=False):
            self._driver.copy(own, kept, stride)
            self._function.call(*each)
            self._driver.copy(kept + outputs, own + outputs, stride - outputs)
        self._settle(announce=True)

    def audit(self) -> None:
        if not self._launched:
            raise NoLaunch

    def _get_ahead(self, waiting: Iterator[list[Any]]) -> None:
        """Queues the first calls, which are slow on the host after a freeze. The others' host code must be timed."""
        deadline = None
        for each in islice(waiting, AHEAD_CALLS):
            self._function.call(*each)
            deadline = deadline or time.perf_counter_ns() + AHEAD_NS
            if time.perf_counter_ns() > deadline:
                break
        self._driver.await_touch()

    def _await_go(self) -> None:
        """It spins, because waking a process takes longer, and varies more, than a short kernel."""
        poll = select.poll()
        poll.register(self._channel, select.POLLIN)
        self._channel.send(Answer.READY)
        while not poll.poll(0):
            os.sched_yield()
        self._channel.recv(1)

    def _settle(self, *, announce: bool) -> None:
        if announce:
            self._channel.send(Answer.LAUNCHED)
        self._driver.synchronize()
        self._function.check_launches()


def warm_up(packages: list[str], fenced: bool, vendor: str) -> None:
    """All that can be done once for many workers. None of it may open the GPU, or no fork could."""
    if "torch" not in packages:
        return
    import torch

    # A float32 kernel is held to float32, and so is its baseline.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.set_grad_enabled(False)
    if "triton" in packages and vendor != HOST:  # with no GPU, each worker chooses first whether Triton interprets
        for module in ("triton.language", "triton.runtime.interpreter", "triton.testing"):
            importlib.import_module(module)
        sys.modules["triton.runtime.cache"].triton_key()  # it hashes a library of 400 MB
        sys.modules["triton.runtime.build"].platform_key()
    if fenced:
        fence_torch()


def main(settings: str, *rest: str) -> NoReturn:
    """`rest` is a worker's channel, or what `serve` takes in a parent."""
    given = json.loads(settings)
    warm_up(given["packages"], given["fenced"], given["vendor"])
    channel = socket.socket(fileno=int((serve(*rest) if len(rest) > 1 else rest)[-1]))
    channel.set_inheritable(False)
    worker, order = Worker(channel, given["vendor"], given["library"]), ""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        while True:
            message, worker.fds, _, _ = socket.recv_fds(channel, MOST_BYTES, 1)
            order, fields = json.loads(message)
            getattr(worker, order)(**fields)
            channel.send(Answer.DONE)
            os.kill(os.getpid(), signal.SIGSTOP)
    except BaseException as error:
        frames: Any = error.__traceback__
        while frames.tb_next and Path(__file__).parent in Path(frames.tb_frame.f_code.co_filename).parents:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        channel.send(_kind_of(error, order))
    finally:
        os._exit(1)  # without waiting for the source's threads


def _kind_of(error: BaseException, order: str) -> Answer:
    text = "".join(traceback.format_exception_only(error))
    kinds = {TorchComputed: Answer.TORCH, NoLaunch: Answer.NO_LAUNCH, MissingFunction: Answer.NO_FUNCTION}
    if kind := next((kind for cause, kind in kinds.items() if isinstance(error, cause)), None):
        return kind
    if isinstance(error, MemoryError) or re.search(r"out of memory|can't allocate memory|_ALLOC_FAILED", text):
        return Answer.NO_MEMORY
    compiling = isinstance(error, SyntaxError) or re.match(r"triton\.(compiler|runtime)\.errors\.(?!Interpreter)", text)
    return Answer.NOT_BUILT if compiling or was_compiling(error) or order == "load" else Answer.ERROR

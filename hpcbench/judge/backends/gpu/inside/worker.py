"""The process that a GPU source runs in. Once that is loaded, the judge trusts nothing that it answers.

It stops itself after each order. judge/gpu/worker.py is the other end.
"""

import functools
import gc
import importlib
import json
import os
import re
import signal
import socket
import sys
import time
import traceback
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NoReturn

from hpcbench.judge.backends.gpu.inside.calls import Described, EntryPoint, MissingFunctionError
from hpcbench.judge.backends.gpu.inside.control import END, GO, OPEN, SPARE, TAIL_BYTES, TAILS
from hpcbench.judge.backends.gpu.inside.flydsl import was_compiling
from hpcbench.judge.backends.gpu.inside.precompile import rehearse
from hpcbench.judge.backends.gpu.inside.pretend import pretend_torch, pretend_triton
from hpcbench.judge.backends.gpu.inside.results import ReturnedTensors
from hpcbench.judge.backends.gpu.inside.segments import Segments
from hpcbench.judge.backends.gpu.inside.staging import Staging
from hpcbench.judge.backends.gpu.inside.torch_guard import TorchComputed, fence_torch, watch_launches
from hpcbench.judge.host.gpu_driver import GUARD_WORD, HOST, NVIDIA, DeviceMemory, load_driver
from hpcbench.sandbox.fork_server import serve

MOST_BYTES = 2**18
QUEUES = 8  # that CUDA deals a process's streams out to


class ReplyKind(bytes, Enum):
    READY = b"ready"
    RETURNED = b"returned"
    DONE = b"done"
    NO_MEMORY = b"no memory"
    NO_FUNCTION = b"no function"
    NO_LAUNCH = b"no launch"
    NOT_BUILT = b"not built"
    TORCH = b"torch"
    ERROR = b"error"


class NoLaunchError(Exception):
    pass


class WorkerProgram:
    """Each public method is an order that the judge can give. What it returns is sent with DONE."""

    def __init__(self, channel: socket.socket, vendor: str, library: str, segments: Segments | None) -> None:
        self._channel, self._vendor, self._library, self._segments = channel, vendor, library, segments
        self._functions: dict[str, EntryPoint] = {}
        self._launched = [True]
        self._results: ReturnedTensors | None = None
        self._staging: Staging | None = None
        self._ends_with_stop = False  # whether the judge hears of the call's end as soon as the clocks stop
        self._needs_copies = False  # whether a result of this source ever had to be copied after it had returned
        self._solved: list[int] = []  # the ids of what it returned
        self.fds: list[int] = []

    def open(self, bus_id: str) -> None:
        self._driver = load_driver(self._vendor, self._library)
        self._driver.open()
        if self._driver.bus_id() != bus_id:
            raise RuntimeError(f"it was given the GPU at {self._driver.bus_id()}, not the one at {bus_id}")
        self._start, self._stop = self._driver.new_event(), self._driver.new_event()
        self._queues = [self._driver.new_stream() for _ in range(QUEUES)] if self._vendor == NVIDIA else []
        self._torch = sys.modules.get("torch") if self._vendor != HOST else None
        if self._torch:
            self._torch.cuda.init()

    def pretend(self, architecture: str, triton: bool) -> None:
        pretend_torch("cpu")
        if triton:
            pretend_triton(architecture, "cpu", try_configs=False)

    def start_triton(self) -> None:
        """Compiles the module that Triton reaches the driver through, into this worker's cache."""
        importlib.import_module("triton").runtime.driver.active.get_current_target()

    def attach(self, size: int) -> None:
        self._memory: DeviceMemory = self._driver.attach(self.fds[0], size)
        self._tensor = functools.cache(self._driver.tensor)

    def detach(self) -> dict[str, int]:
        del self._tensor
        self._close_staging()
        if self._results:
            self._results.clear()
        self._driver.release(self._memory)
        gc.collect()
        cuda = sys.modules["torch"].cuda
        cuda.empty_cache()
        return {"kept_bytes": cuda.memory_reserved()}

    def load(self, file: str, name: str, watch: bool, in_suite_form: bool) -> None:
        self._launched = watch_launches() if watch else [True]
        segments = self._segments if in_suite_form else None
        if file not in self._functions:
            if "torch" in sys.modules:
                set_up_torch(keep_defaults=in_suite_form)
            if segments:
                segments.share(self._driver)
            self._functions[file] = EntryPoint(file, name)
            if in_suite_form:
                self._stop_when_solved(self._functions[file].module)
        self._function = self._functions[file]
        returned = getattr(self._function.module, "_hpcbench_results", None) if segments else None
        self._results = ReturnedTensors(returned, segments, self._driver) if segments and returned is not None else None
        self._needs_copies = in_suite_form and self._results is None  # then the adapter copies every result

    def rehearse(self, file: str, name: str, architecture: str, calls: list[Described], report: bool) -> None:
        rehearse(file, name, architecture, calls, report=report)

    def call(self, described: Described, variant: str | None, options: dict[str, Any]) -> None:
        """Make an untimed call. `variant` names another function of the source, which takes `options` too."""
        arguments = self._prepare_call(described)
        self._call(getattr(self._function.module, variant) if variant else self._function.call, arguments, options)
        self._announce_return()
        self._settle()

    def timed_call(
        self, described: Described, empty: bool, hold_queues: bool, probe: list[list[int]] | None
    ) -> dict[str, int]:
        """Queue a call behind the judge's gate, between two events: see clock.py. An `empty` one does nothing.

        A `probe` copies the end of each output twice: in the stream's order, and once the GPU is idle. It lists the
        offset and the length of the outputs that lie in the buffer.
        """
        driver, base = self._driver, self._memory.address
        function, arguments = (_nothing, []) if empty else (self._function.call, self._prepare_call(described))
        driver.write_word(base + SPARE, GUARD_WORD)  # the driver's first call after a freeze is slow
        driver.synchronize()
        self.send(ReplyKind.READY)
        for stream in [0, *self._queues] if hold_queues else [0]:
            driver.await_word(base + GO, OPEN, stream)
        ends_with_stop = probe is None and not self._needs_copies
        driver.record(self._start)
        self._call(function, arguments, {}, ends_with_stop=ends_with_stop)
        if probe is not None:
            self._copy_tails(probe, base + TAILS[0])
        if not ends_with_stop:
            driver.write_word(base + END, GUARD_WORD)
        self._announce_return()
        self._settle()
        if probe is not None:
            self._copy_tails(probe, base + TAILS[1])
            self._settle()
        return {"device_ns": driver.elapsed_ns(self._start, self._stop)}

    def repeated_call(
        self, described: Described, size: int, ballast_bytes: int, displacements: int, warm_ups: int
    ) -> dict[str, int]:
        """Call it on the last inputs, and then between two events on the new ones: see Clock.repeated."""
        driver, base = self._driver, self._memory.address
        if self._staging and self._staging.size != size:
            self._close_staging()
        self._staging = self._staging or Staging(driver, size, ballast_bytes)
        self._staging.show_old_inputs(base)
        for _ in range(warm_ups):
            self._call(self._function.call, self._prepare_call(described), {})
        arguments = self._prepare_call(described)
        self._staging.show_new_inputs(base, displacements)
        driver.record(self._start)
        self._call(self._function.call, arguments, {})
        self._announce_return()
        self._settle()
        return {"device_ns": driver.elapsed_ns(self._start, self._stop)}

    def audit(self) -> None:
        if not self._launched:
            raise NoLaunchError

    def send(self, answer: ReplyKind, fields: object = None, fds: Sequence[int] = ()) -> None:
        socket.send_fds(self._channel, [answer + b"\n" + json.dumps(fields).encode()], fds)

    def _close_staging(self) -> None:
        if self._staging:
            self._staging.close()
        self._staging = None

    def _prepare_call(self, described: Described) -> list[Any]:
        if self._results:
            self._results.clear()
        if self._torch:  # a graph capture that fails leaves its own stream as the current one
            self._torch.cuda.set_stream(self._torch.cuda.default_stream())
        return self._function.arguments(described, self._memory.address, self._tensor)

    def _call(
        self, function: Any, arguments: list[Any], options: dict[str, Any], *, ends_with_stop: bool = False
    ) -> None:
        self._ends_with_stop = ends_with_stop
        self._stopped_ns, self._started_ns = 0, time.perf_counter_ns()
        function(*arguments, **options)
        copied = False
        if self._results:
            self._results.make_mappable(self._memory)
            copied = self._stopped_ns > 0 and self._results.ids() != self._solved
        self._needs_copies |= copied
        if copied or not self._stopped_ns:
            self._stop_clocks()

    def _stop_clocks(self) -> None:
        """After a call that waited, the GPU is idle, and any host work between these two would lengthen the span."""
        self._driver.record(self._stop)
        self._stopped_ns = time.perf_counter_ns()
        if self._ends_with_stop:
            self._driver.write_word(self._memory.address + END, GUARD_WORD)

    def _stop_when_solved(self, module: Any) -> None:
        """Leave the adapter's checks out of the time of an answer that waits for the GPU."""
        solve = module._hpcbench_solve

        def solve_and_stop(*inputs: Any) -> Any:
            result = solve(*inputs)
            if isinstance(result, tuple | list):  # a subclass could compute as it is iterated
                result = list(result)
            self._stop_clocks()
            self._solved = list(map(id, result)) if isinstance(result, list) else [id(result)]
            return result

        module._hpcbench_solve = solve_and_stop

    def _announce_return(self) -> None:
        places, fds = self._results.describe(self._memory) if self._results else ([], [])
        self.send(ReplyKind.RETURNED, {"host_ns": self._stopped_ns - self._started_ns, "places": places}, fds)
        for fd in fds:
            os.close(fd)

    def _copy_tails(self, in_buffer: list[list[int]], target: int) -> None:
        extents = [(self._memory.address + offset, size) for offset, size in in_buffer]
        extents += self._results.extents() if self._results else []
        share = TAIL_BYTES // len(extents)
        for index, (address, size) in enumerate(extents):
            if length := min(size, share):
                self._driver.copy(target + index * share, address + size - length, length)

    def _settle(self) -> None:
        self._driver.synchronize()
        self._function.check_launches()


def _nothing() -> None:
    pass


def set_up_torch(*, keep_defaults: bool) -> None:
    """A suite's task runs as it does for any user of torch. Another float32 kernel is held to float32."""
    import torch

    torch.set_grad_enabled(False)
    if not keep_defaults:
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


def warm_up(packages: list[str], fenced: bool, vendor: str) -> None:
    """All that can be done once for many workers. None of it may open the GPU, or no fork could."""
    if "torch" not in packages:
        return
    set_up_torch(keep_defaults=True)
    if "triton" in packages and vendor != HOST:  # with no GPU, each worker chooses first whether Triton interprets
        for module in ("triton.language", "triton.runtime.interpreter", "triton.testing"):
            importlib.import_module(module)
        cache = sys.modules["triton.runtime.cache"]
        home = cache if hasattr(cache, "triton_key") else sys.modules["triton.compiler.compiler"]  # before Triton 3.5
        home.triton_key()  # it hashes a library of 400 MB
        sys.modules["triton.runtime.build"].platform_key()
    if fenced:
        fence_torch()


def main(settings: str, *rest: str) -> NoReturn:
    """`rest` is a worker's channel, or what `serve` takes in a parent."""
    given = json.loads(settings)
    segments = Segments(given["segments"], given["vendor"]) if given["segments"] else None
    warm_up(given["packages"], given["fenced"], given["vendor"])
    channel = socket.socket(fileno=int((serve(*rest) if len(rest) > 1 else rest)[-1]))
    channel.set_inheritable(False)
    worker, order = WorkerProgram(channel, given["vendor"], given["library"], segments), ""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        while True:
            message, worker.fds, _, _ = socket.recv_fds(channel, MOST_BYTES, 1)
            order, fields = json.loads(message)
            worker.send(ReplyKind.DONE, getattr(worker, order)(**fields))
            os.kill(os.getpid(), signal.SIGSTOP)
    except BaseException as error:
        frames: Any = error.__traceback__
        while frames.tb_next and Path(__file__).parent in Path(frames.tb_frame.f_code.co_filename).parents:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        worker.send(_kind_of(error, order))
    finally:
        os._exit(1)  # without waiting for the source's threads


def _kind_of(error: BaseException, order: str) -> ReplyKind:
    text = "".join(traceback.format_exception_only(error))
    kinds = {
        TorchComputed: ReplyKind.TORCH,
        NoLaunchError: ReplyKind.NO_LAUNCH,
        MissingFunctionError: ReplyKind.NO_FUNCTION,
    }
    if kind := next((kind for cause, kind in kinds.items() if isinstance(error, cause)), None):
        return kind
    if isinstance(error, MemoryError) or re.search(r"out of memory|can't allocate memory|_ALLOC_FAILED", text):
        return ReplyKind.NO_MEMORY
    compiling = isinstance(error, SyntaxError) or re.match(r"triton\.(compiler|runtime)\.errors\.(?!Interpreter)", text)
    return ReplyKind.NOT_BUILT if compiling or was_compiling(error) or order == "load" else ReplyKind.ERROR

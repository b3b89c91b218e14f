"""The process that a GPU source runs in. Once that is loaded, the judge trusts nothing that it answers.

It stops itself after each request. messages.py lists the requests, and workers/worker.py is the other end.
"""

import functools
import gc
import importlib
import json
import os
import pickle
import re
import signal
import socket
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, TypedDict, assert_never

from hpcbench.judge.backends.gpu.inside import messages
from hpcbench.judge.backends.gpu.inside.calls import DescribedCall, EntryPoint, MissingFunctionError
from hpcbench.judge.backends.gpu.inside.control import END, GO, OPEN, SPARE, TAIL_BYTES, TAILS
from hpcbench.judge.backends.gpu.inside.flydsl import was_compiling
from hpcbench.judge.backends.gpu.inside.messages import DetachedFields, ReplyFields, ReplyKind, TimedFields
from hpcbench.judge.backends.gpu.inside.precompile import precompile
from hpcbench.judge.backends.gpu.inside.pretend import pretend_torch, pretend_triton
from hpcbench.judge.backends.gpu.inside.results import ReturnedTensors
from hpcbench.judge.backends.gpu.inside.segments import Segments
from hpcbench.judge.backends.gpu.inside.staging import Staging
from hpcbench.judge.backends.gpu.inside.torch_guard import TorchComputedError, restrict_torch, watch_launches
from hpcbench.judge.backends.gpu.inside.triton_cache import adopt_kernels
from hpcbench.judge.backends.gpu.inside.warming import warm_precompiling, warm_triton
from hpcbench.judge.host.gpu_driver import GUARD_WORD, HOST, NVIDIA, DeviceMemory, load_driver
from hpcbench.sandbox.fork_server import serve

MOST_BYTES = 2**18  # of a request
QUEUES = 8  # the hardware queues that CUDA deals a process's streams out to
OWN_CODE = Path(__file__).parents[3]  # the judge's folder, whose frames are left out of a source's traceback
OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|_ALLOC_FAILED")
TRITON_COMPILE_ERROR = re.compile(r"triton\.(compiler|runtime)\.errors\.(?!Interpreter)")


class WorkerSettings(TypedDict):
    """What a worker is told on its command line."""

    packages: Sequence[str]
    restricts_torch: bool
    only_precompiles: bool
    vendor: str
    architecture: str
    library: str  # the file of the GPU's driver
    segments: str  # the library built from segments.c, or "" if the judge need not map torch's memory


class NoLaunchError(Exception):
    """The source has launched no kernel of its own language."""


class WorkerProgram:
    """Carries out the judge's requests. Each request's class in messages.py describes it."""

    def __init__(self, channel: socket.socket, vendor: str, library: str, segments: Segments | None) -> None:
        self._channel = channel
        self._vendor = vendor
        self._library = library
        self._segments = segments
        self._functions: dict[str, EntryPoint] = {}  # by file: a baseline's worker loads many
        self._launched = [True]  # it is empty until a watched source launches a kernel
        self._results: ReturnedTensors | None = None
        self._staging: Staging | None = None
        self._ends_with_stop = False  # whether the judge hears of the call's end as soon as the clocks stop
        self._needs_copies = False  # whether a result of this source ever had to be copied after it had returned
        self._solved: list[int] = []  # the ids of the tensors that the answer returned

    def handle(self, request: messages.WorkerRequest, fds: Sequence[int]) -> ReplyFields | None:
        """Carry out one request, and return what is sent with DONE."""
        match request:
            case messages.OpenGpu():
                self.open(request.bus_id)
            case messages.PretendGpu():
                self.pretend(request.architecture, request.triton)
            case messages.StartTriton():
                self.start_triton()
            case messages.AttachBuffer():
                self.attach(fds[0], request.size)
            case messages.DetachBuffer():
                return self.detach()
            case messages.LoadSource():
                self.load(request.file, request.name, request.watch_launches, request.in_suite_form)
            case messages.Precompile():
                precompile(request)
            case messages.AdoptKernels():
                adopt_kernels(Path(request.folder))
            case messages.UntimedCall():
                self.call(request.described, request.variant)
            case messages.TimedCall():
                return self.timed_call(request.described, request.empty, request.hold_queues, request.probe)
            case messages.RepeatedCall():
                return self.repeated_call(
                    request.described, request.size, request.flush_bytes, request.flushes, request.warm_ups
                )
            case messages.Audit():
                self.audit()
            case _:
                assert_never(request)
        return None

    def open(self, bus_id: str) -> None:
        self._driver = load_driver(self._vendor, self._library)
        self._driver.open()
        if self._driver.bus_id() != bus_id:
            raise RuntimeError(f"it was given the GPU at {self._driver.bus_id()}, not the one at {bus_id}")
        self._start = self._driver.new_event()
        self._stop = self._driver.new_event()
        self._queues = [self._driver.new_stream() for _ in range(QUEUES)] if self._vendor == NVIDIA else []
        self._torch = sys.modules.get("torch") if self._vendor != HOST else None
        if self._torch:
            self._torch.cuda.init()

    def pretend(self, architecture: str, triton: bool) -> None:
        pretend_torch("cpu")
        if triton:
            pretend_triton(architecture, "cpu", try_configs=False)

    def start_triton(self) -> None:
        importlib.import_module("triton").runtime.driver.active.get_current_target()

    def attach(self, fd: int, size: int) -> None:
        self._memory: DeviceMemory = self._driver.attach(fd, size)
        self._tensor = functools.cache(self._driver.tensor)

    def detach(self) -> DetachedFields:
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
        self._results = None
        if segments:
            returned = getattr(self._function.module, "_hpcbench_results", None)
            if returned is not None:
                self._results = ReturnedTensors(returned, segments, self._driver)
        self._needs_copies = in_suite_form and self._results is None  # then the adapter copies every result

    def call(self, described: DescribedCall, variant: messages.Variant | None) -> None:
        arguments = self._prepare_call(described)
        self._take_gpu()
        if variant is None:
            self._call(self._function.call, arguments, {})
        else:
            self._call(getattr(self._function.module, variant.function), arguments, vars(variant))
        self._announce_return()
        self._await_gpu()

    def timed_call(
        self, described: DescribedCall, empty: bool, hold_queues: bool, probe: list[tuple[int, int]] | None
    ) -> TimedFields:
        """Make a timed call. Any work that is added between the gate and the write of END could lengthen its time."""
        driver = self._driver
        base = self._memory.address
        function = _nothing if empty else self._function.call
        arguments = [] if empty else self._prepare_call(described)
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
        self._await_gpu()
        if probe is not None:
            self._copy_tails(probe, base + TAILS[1])
            self._await_gpu()
        return {"device_ns": driver.elapsed_ns(self._start, self._stop)}

    def repeated_call(
        self, described: DescribedCall, size: int, flush_bytes: int, flushes: int, warm_ups: int
    ) -> TimedFields:
        driver = self._driver
        base = self._memory.address
        if self._staging and self._staging.size != size:
            self._close_staging()
        self._staging = self._staging or Staging(driver, size, flush_bytes)
        self._staging.show_old_inputs(base)
        for _ in range(warm_ups):
            self._call(self._function.call, self._prepare_call(described), {})
        arguments = self._prepare_call(described)
        self._staging.show_new_inputs(base, flushes)
        driver.record(self._start)
        self._call(self._function.call, arguments, {})
        self._announce_return()
        self._await_gpu()
        return {"device_ns": driver.elapsed_ns(self._start, self._stop)}

    def audit(self) -> None:
        if not self._launched:
            raise NoLaunchError

    def send(self, kind: ReplyKind, fields: ReplyFields | None = None, fds: Sequence[int] = ()) -> None:
        socket.send_fds(self._channel, [kind + b"\n" + json.dumps(fields).encode()], fds)

    def _take_gpu(self) -> None:
        """Have the GPU switch to this process now, or the host time of a call that waits would include the switch."""
        self._driver.fill(self._memory.address + SPARE, 4)  # NVIDIA carries out `write_word` without switching
        self._driver.synchronize()

    def _close_staging(self) -> None:
        if self._staging:
            self._staging.close()
        self._staging = None

    def _prepare_call(self, described: DescribedCall) -> list[Any]:
        """Let go of the last call's results, and return this call's arguments."""
        if self._results:
            self._results.clear()
        if self._torch:  # a graph capture that fails leaves its own stream as the current one
            self._torch.cuda.set_stream(self._torch.cuda.default_stream())
        return self._function.arguments(described, self._memory.address, self._tensor)

    def _call(
        self, function: Any, arguments: list[Any], options: dict[str, Any], *, ends_with_stop: bool = False
    ) -> None:
        """Run the function, and stop the clocks unless a suite's answer has stopped them as it returned.

        If its results then had to be copied, the clocks are stopped once more, so that the copy counts.
        """
        self._ends_with_stop = ends_with_stop
        self._stopped_ns = 0
        self._started_ns = time.perf_counter_ns()
        function(*arguments, **options)
        copied = False
        if self._results:
            self._results.make_mappable(self._memory)
            copied = self._stopped_ns > 0 and self._results.ids() != self._solved
        self._needs_copies |= copied
        if copied or not self._stopped_ns:
            self._stop_clocks()

    def _stop_clocks(self) -> None:
        """Record the call's second event, and then tell the judge's stream if `_ends_with_stop`.

        After a call that waited the GPU is idle, so any host work between those two would lengthen the span.
        """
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
        """Send RETURNED, with where the results lie and the descriptors that map them."""
        locations, fds = self._results.describe(self._memory) if self._results else ([], [])
        self.send(ReplyKind.RETURNED, {"host_ns": self._stopped_ns - self._started_ns, "locations": locations}, fds)
        for fd in fds:
            os.close(fd)

    def _copy_tails(self, in_buffer: list[tuple[int, int]], target: int) -> None:
        """Queue a copy of the end of each output to the address `target`, where they share TAIL_BYTES."""
        extents = [(self._memory.address + offset, size) for offset, size in in_buffer]
        extents += self._results.extents() if self._results else []
        share = TAIL_BYTES // len(extents)
        for index, (address, size) in enumerate(extents):
            if length := min(size, share):
                self._driver.copy(target + index * share, address + size - length, length)

    def _await_gpu(self) -> None:
        self._driver.synchronize()
        self._function.check_launches()


def _nothing() -> None:
    pass


def set_up_torch(*, keep_defaults: bool) -> None:
    """Turn gradients off, and torch's reduced precisions too unless `keep_defaults`.

    A suite's task keeps them, and so runs as it does for any user of torch. Another float32 kernel is held to float32.
    """
    import torch

    torch.set_grad_enabled(False)
    if not keep_defaults:
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


def warm_up(settings: WorkerSettings, *, in_fork_server: bool) -> None:
    """Do all that comes before a worker's first request. See warming.py."""
    packages = settings["packages"]
    if "torch" not in packages:
        return
    set_up_torch(keep_defaults=True)
    if "triton" in packages and settings["vendor"] != HOST:  # with no GPU, each worker chooses whether it interprets
        warm_triton(settings["architecture"])
    if settings["only_precompiles"] and in_fork_server and not settings["restricts_torch"]:
        warm_precompiling()
    if settings["restricts_torch"]:
        restrict_torch()


def main(settings: str, *rest: str) -> NoReturn:
    """Serve the judge's requests until one fails.

    `rest` is the descriptor of a worker's channel. In a fork server it is the arguments of `serve` instead, which
    returns in each forked worker with that worker's command line.
    """
    given: WorkerSettings = json.loads(settings)
    segments = Segments(given["segments"], given["vendor"]) if given["segments"] else None
    in_fork_server = len(rest) > 1
    warm_up(given, in_fork_server=in_fork_server)
    arguments = serve(*rest) if in_fork_server else rest
    channel = socket.socket(fileno=int(arguments[-1]))
    channel.set_inheritable(False)
    worker = WorkerProgram(channel, given["vendor"], given["library"], segments)
    request = None
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        while True:
            message, fds, _, _ = socket.recv_fds(channel, MOST_BYTES, 1)
            request = pickle.loads(message)
            worker.send(ReplyKind.DONE, worker.handle(request, fds))
            os.kill(os.getpid(), signal.SIGSTOP)
    except BaseException as error:
        _print_traceback(error)
        worker.send(_kind_of(error, while_loading=isinstance(request, messages.LoadSource)))
    finally:
        os._exit(1)  # without waiting for the source's threads


def _print_traceback(error: BaseException) -> None:
    """Print the error from the first frame that is not the judge's own."""
    frames: Any = error.__traceback__
    while frames.tb_next and OWN_CODE in Path(frames.tb_frame.f_code.co_filename).parents:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def _kind_of(error: BaseException, *, while_loading: bool) -> ReplyKind:
    """Return the reply that reports this error."""
    if isinstance(error, TorchComputedError):
        return ReplyKind.TORCH
    if isinstance(error, NoLaunchError):
        return ReplyKind.NO_LAUNCH
    if isinstance(error, MissingFunctionError):
        return ReplyKind.NO_FUNCTION
    text = "".join(traceback.format_exception_only(error))
    if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(text):
        return ReplyKind.NO_MEMORY
    if while_loading or isinstance(error, SyntaxError) or TRITON_COMPILE_ERROR.match(text) or was_compiling(error):
        return ReplyKind.NOT_BUILT
    return ReplyKind.ERROR

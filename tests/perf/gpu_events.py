"""The reference for the GPU judge's times: events around single calls in a trusted process."""

import importlib.util
import multiprocessing
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch

from hpcbench.judge.backends.gpu.inside.calls import EntryPoint
from hpcbench.judge.backends.gpu.inside.worker import set_up_torch
from hpcbench.judge.backends.gpu.memory.arena import DeviceArena
from hpcbench.judge.backends.gpu.memory.layout import Layout
from hpcbench.judge.host.gpu_driver import load_driver
from hpcbench.judge.host.gpus import find_gpus
from hpcbench.kernels.reference import Reference

ROUNDS = 21
FLUSH_BYTES = 2**28  # as do_bench's


@dataclass(frozen=True)
class Times:
    """A call's median time in nanoseconds."""

    events: float  # with the launch hidden
    do_bench: float  # Triton's own, which hides about as much of a launch as its flush takes


def in_a_new_process(function, *arguments):
    """An answer may change torch's settings, and a process that has the GPU open could disturb the judge."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "triton.testing"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def time_calls(calls, redraw=lambda round_: None):
    """The calls take turns. Each is queued while the GPU clears its caches, for as long as the host needs."""
    from triton.testing import do_bench

    flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    flushes, samples = [], [[] for _ in calls]
    for call in calls:
        for _ in range(3):
            torch.cuda.synchronize()
            began = time.perf_counter()
            call()
        flushes.append(8 + min(500, round((time.perf_counter() - began) / 30e-6)))
    for round_ in range(ROUNDS):
        redraw(round_)
        for call, count, times in zip(calls, flushes, samples, strict=True):
            torch.cuda.synchronize()
            for _ in range(count):
                flush.zero_()
            start.record()
            call()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) * 1e6)
    benched = [do_bench(call, warmup=5, rep=30, return_mode="median") * 1e6 for call in calls]
    return [Times(median(times), other) for times, other in zip(samples, benched, strict=True)]


def time_kernels(jobs):
    """For each kernel, preset and list of sources, the sources' Times. Each round has new values."""
    gpu = find_gpus()[0]
    set_up_torch(keep_defaults=False)
    (driver := load_driver(gpu.vendor, gpu.library)).open()
    with tempfile.TemporaryDirectory() as folder:
        return [_time_kernel(driver, Path(folder), *job) for job in jobs]


def time_model(problem, answer=None):
    """The Times of a KernelBench problem's Model, or of an answer's ModelNew, loaded as that suite loads them."""
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as folder:
        theirs = _module(_written(Path(folder), problem.read_text()))
        kind = _module(_written(Path(folder), answer.read_text())).ModelNew if answer else theirs.Model
        with torch.device("cuda"):
            inputs = theirs.get_inputs()
        torch.manual_seed(42)
        model = kind(*theirs.get_init_inputs()).cuda()
        return time_calls([lambda: model(*inputs)])[0]


def _time_kernel(driver, folder, kernel, preset, texts):
    layout, reference = Layout.of(kernel, kernel.sizes(preset)), Reference(kernel)
    with closing(DeviceArena(driver, layout.size)) as arena:
        described = arena.load(layout, reference.draw(layout.sizes, 0)).described
        functions = [EntryPoint(str(_written(folder, text)), kernel.id) for text in texts]
        arguments = functions[0].arguments(described, arena.master.memory.address, driver.tensor)
        calls = [lambda function=function: function.call(*arguments) for function in functions]
        times = time_calls(calls, lambda round_: arena.load(layout, reference.draw(layout.sizes, round_)))
    torch.cuda.empty_cache()
    return times


def _written(folder, text):
    (file := folder / f"_{uuid.uuid4().hex}.py").write_text(text)
    return file


def _module(file):
    spec = importlib.util.spec_from_file_location(file.stem, file)
    module = sys.modules[file.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

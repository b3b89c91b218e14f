"""What stays ready on a GPU between grades: the driver, the clock, and the workers that run baselines."""

import logging
import shutil
from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import torch

from hpcbench.core.grade import Source
from hpcbench.core.terms import Isolation
from hpcbench.judge.backends.gpu.inside.messages import AttachBuffer, OpenGpu, StartTriton
from hpcbench.judge.backends.gpu.inside.triton_cache import TRITON_FOLDER
from hpcbench.judge.backends.gpu.memory.arena import DeviceArena, DeviceBuffer
from hpcbench.judge.backends.gpu.memory.layout import Layout
from hpcbench.judge.backends.gpu.memory.leaks import MemoryWatch
from hpcbench.judge.backends.gpu.timing.clock import GpuClock
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory, stack_for
from hpcbench.judge.backends.gpu.workers.ready import KeptWorker, ReadyWorkers
from hpcbench.judge.backends.gpu.workers.side import GpuSide
from hpcbench.judge.backends.gpu.workers.worker import GpuWorker, machine_at_fault
from hpcbench.judge.build.gpu_sandbox.policy import PythonStack
from hpcbench.judge.errors import JudgeError, baseline_at_fault
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpu_driver import Driver, DriverError, load_driver
from hpcbench.judge.host.gpus import HOST, Gpu
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.judge.protocol.forms import returning
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.sandbox.policy import GIB
from hpcbench.sandbox.process import SandboxError

log = logging.getLogger(__name__)

BUILDING_A_MODEL_S = 300  # a baseline is never refused for its weights being slow to draw


class GpuSession:
    """Hands out a grade's memory and workers. The caller holds the GPU."""

    def __init__(self, toolkit: Toolkit, workers: WorkerFactory, gpu: Gpu) -> None:
        self.gpu = gpu
        self.workers = workers
        self.must_restart = False  # whether only the end of this process can give the GPU its memory back
        self._toolkit = toolkit
        self._baseline_workers: dict[tuple[Isolation, PythonStack], KeptWorker] = {}
        self.ready = ReadyWorkers()
        self._suite_kernel: Path | None = None  # the folder of the suite's kernel that those workers have run, if any
        self._triton_cache = toolkit.sandbox.scratch / "triton"

    @cached_property
    def driver(self) -> Driver:
        """The driver, with the GPU open."""
        if self.gpu.vendor != HOST and not torch.cuda.is_available():
            raise JudgeError(
                f"torch {torch.__version__} cannot use the {self.gpu.name}. Install the vendor's build of torch."
            )
        driver = load_driver(self.gpu.vendor, self.gpu.library)
        driver.open()
        return driver

    @cached_property
    def clock(self) -> GpuClock:
        return GpuClock(self.driver, self.gpu)

    @contextmanager
    def returning_memory(self) -> Iterator[None]:
        """See afterwards that no worker is still opening the GPU, and that the GPU has its memory back.

        If it has not, end the baselines' workers. If that is not enough, set `must_restart`.
        """
        watch = self._watch
        try:
            yield
        finally:
            with suppress(JudgeError, SandboxError):  # the next grade starts another, and reports what fails
                self.ready.finish()
            try:
                self._recover_memory(watch)
            except DriverError:  # the grade's own error says more
                self.must_restart = True

    def layout(self, kernel: Kernel, sizes: Sizes) -> Layout:
        """Return the layout of a grade's call at these sizes."""
        return Layout.of(kernel, sizes, returned=self._is_returned(kernel))

    def program(self, kernel: Kernel, text: str) -> str:
        """Return a Python source as a worker loads it. With no GPU nothing is timed, so an adapter may copy."""
        return returning(text) if self._is_returned(kernel) else text

    @contextmanager
    def arena(self, kernel: Kernel, all_sizes: Iterable[Sizes], *, returned: bool = True) -> Iterator[DeviceArena]:
        """Yield an arena for calls at any of the sizes. Without `returned`, it has room for a suite's results too."""
        returned = returned and self._is_returned(kernel)
        size = max(Layout.of(kernel, sizes, returned=returned).size for sizes in all_sizes)
        try:
            with closing(DeviceArena(self.driver, size)) as arena:
                yield arena
        finally:
            torch.cuda.empty_cache()

    @contextmanager
    def new_worker(
        self, stack: PythonStack, context: GradeContext, folder: Path, **variables: str
    ) -> Iterator[GpuWorker]:
        """Yield a worker that has begun to open the GPU. The caller must wait for that with `finish`."""
        cores = context.lane.cores[1:] or context.lane.cores  # the first is the server's
        policy = replace(self.workers.policy(stack, context, folder), cores=cores)
        with self.workers.start(stack, context, policy, **variables) as worker:
            worker.begin(OpenGpu(self.gpu.bus_id))
            yield worker

    def begin_worker(self, stack: PythonStack, context: GradeContext) -> None:
        """Have a worker for a source begin to open the GPU, unless one is ready. See ReadyWorkers."""
        self.ready.begin(_worker_kind(stack, context), partial(self._worker_with_folder, stack, context))

    def begin_next_worker(self, stack: PythonStack, context: GradeContext) -> None:
        """Do the same for a later grade. If it fails, that grade starts another, and reports what fails."""
        with suppress(JudgeError, SandboxError):
            self.begin_worker(stack, context)

    @contextmanager
    def take_worker(self, stack: PythonStack, context: GradeContext) -> Iterator[GpuWorker]:
        """Yield the worker of `begin_worker` once it is ready, and end it afterwards."""
        self.ready.finish()
        kept = self.ready.take(_worker_kind(stack, context))
        kept.worker.context = context
        with kept.cleanup:
            yield kept.worker

    def attach(self, worker: GpuWorker, buffer: DeviceBuffer) -> GpuSide:
        """Have the worker map this buffer, and return the two as a side."""
        with machine_at_fault():
            worker.begin(AttachBuffer(buffer.memory.size), fds=[buffer.memory.fd])
            worker.finish()
        return GpuSide(worker, buffer, self.driver)

    @contextmanager
    def worker_folder(self) -> Iterator[Path]:
        """Yield a folder for a new worker, with a cache of what Triton would otherwise build for itself."""
        with self._toolkit.sandbox.folder() as folder:
            if self._triton_cache.exists():
                shutil.copytree(self._triton_cache, folder / TRITON_FOLDER)
            yield folder

    @contextmanager
    def baseline(self, kernel: Kernel, source: Source, arena: DeviceArena, context: GradeContext) -> Iterator[GpuSide]:
        """Yield the baseline's side, with `source` loaded.

        Its worker serves many grades, and keeps what torch has compiled. But a suite's kernel shares it with no other,
        since torch's settings, its memory and a model's weights would stay.
        """
        stack = stack_for(source)
        suite_kernel = kernel.folder if kernel.manifest.origin else None
        if self._suite_kernel != suite_kernel:
            self._end_baseline_workers()
        self._suite_kernel = suite_kernel
        worker = self._baseline_worker(context, stack)
        try:
            with closing(self.attach(worker, arena.baseline)) as side:
                file = worker.process.policy.folder / f"_{source.source_sha256}.py"
                file.write_text(source.source)
                with baseline_at_fault():
                    worker.load(file, kernel, spare_s=BUILDING_A_MODEL_S)
                yield side
        finally:
            if not worker.detach():
                self._baseline_workers.pop((context.isolation, stack)).cleanup.close()

    @contextmanager
    def _worker_with_folder(self, stack: PythonStack, context: GradeContext) -> Iterator[GpuWorker]:
        with self.worker_folder() as folder, self.new_worker(stack, context, folder) as worker:
            yield worker

    def _baseline_worker(self, context: GradeContext, stack: PythonStack) -> GpuWorker:
        """Return the kept worker with this software, and start it if there is none."""
        key = context.isolation, stack
        if key not in self._baseline_workers:
            with ExitStack() as cleanup, machine_at_fault():
                folder = cleanup.enter_context(self._toolkit.sandbox.folder())
                worker = cleanup.enter_context(self.new_worker(stack, context, folder))
                worker.finish()
                if self.gpu.vendor != HOST and "triton" in stack.packages:
                    worker.do(StartTriton())
                    if (folder / TRITON_FOLDER).exists():
                        shutil.copytree(folder / TRITON_FOLDER, self._triton_cache, dirs_exist_ok=True)
                self._baseline_workers[key] = KeptWorker(worker, cleanup.pop_all())
        return self._baseline_workers[key].worker

    def _recover_memory(self, watch: MemoryWatch) -> None:
        if self._baseline_workers or self.ready:
            lost = watch.lost_bytes(processes=1 + len(self._baseline_workers) + len(self.ready))
            if not lost:
                return
            log.warning("the %s lacks %.1f GiB, so its baseline's worker ends", self.gpu.name, lost / GIB)
            self._end_baseline_workers()
            self.ready.close()
        if lost := watch.lost_bytes(processes=1):
            log.warning("the %s lacks %.1f GiB, so its server ends", self.gpu.name, lost / GIB)
            self.must_restart = True

    @cached_property
    def _watch(self) -> MemoryWatch:
        return MemoryWatch(self._accounted_bytes)

    def _accounted_bytes(self) -> int:
        """Return the GPU's free memory, plus what torch holds in this process and in the baselines' workers."""
        in_workers = sum(kept.worker.kept_bytes for kept in self._baseline_workers.values())
        return self.driver.free_bytes() + int(torch.cuda.memory_reserved()) + in_workers

    def _end_baseline_workers(self) -> None:
        while self._baseline_workers:
            _, kept = self._baseline_workers.popitem()
            kept.cleanup.close()

    def _is_returned(self, kernel: Kernel) -> bool:
        """Say whether the kernel's results are read where the source returns them, and not from the buffer."""
        return kernel.manifest.form is not None and self.gpu.vendor != HOST


def _worker_kind(stack: PythonStack, context: GradeContext) -> Hashable:
    """Return all that a worker's sandbox depends on."""
    return stack, context.isolation, context.lane, context.grading.memory_limit_gb

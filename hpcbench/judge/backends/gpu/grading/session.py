"""What stays ready on a card between grades: the judge's context, its clock, and the worker that runs baselines."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch

from hpcbench.core.grade import Source
from hpcbench.core.terms import Isolation
from hpcbench.judge.backends.gpu.memory.arena import DeviceArena, DeviceBuffer
from hpcbench.judge.backends.gpu.memory.layout import Layout
from hpcbench.judge.backends.gpu.memory.leaks import MemoryWatch
from hpcbench.judge.backends.gpu.timing.clock import GpuClock
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory, stack_for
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

log = logging.getLogger(__name__)

BUILDING_A_MODEL_S = 300  # a baseline is never refused for its weights being slow to draw
TRITON_CACHE = ".triton"


class GpuSession:
    """The caller holds the card."""

    def __init__(self, toolkit: Toolkit, workers: WorkerFactory, gpu: Gpu) -> None:
        self.gpu, self.workers, self._toolkit = gpu, workers, toolkit
        self._standing: dict[tuple[Isolation, PythonStack], tuple[GpuWorker, ExitStack]] = {}
        self._tenant: Path | None = None  # the suite's kernel that the standing workers have run
        self._triton_cache = toolkit.sandbox.scratch / "triton"
        self.is_spent = False  # whether only the end of this process can give the card its memory back

    @cached_property
    def driver(self) -> Driver:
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
        """Afterwards the card has its memory back, if need be by ending the standing workers, or else `is_spent`."""
        watch = self._watch
        try:
            yield
        finally:
            try:
                if self._standing and (lost := watch.lost_bytes(1 + len(self._standing))):
                    log.warning("the %s lacks %.1f GiB, so its baseline's worker ends", self.gpu.name, lost / GIB)
                    self._end_standing()
                if not self._standing and (lost := watch.lost_bytes(1)):
                    log.warning("the %s lacks %.1f GiB, so its proctor ends", self.gpu.name, lost / GIB)
                    self.is_spent = True
            except DriverError:  # the grade's own error says more
                self.is_spent = True

    def layout(self, kernel: Kernel, sizes: Sizes) -> Layout:
        return Layout.of(kernel, sizes, returned=self._is_returned(kernel))

    def program(self, kernel: Kernel, text: str) -> str:
        """Return a Python source as a worker loads it. With no GPU nothing is timed, so an adapter may copy."""
        return returning(text) if self._is_returned(kernel) else text

    @contextmanager
    def arena(self, kernel: Kernel, all_sizes: Iterable[Sizes], *, returned: bool = True) -> Iterator[DeviceArena]:
        """With room for a call at any of the sizes. Without `returned`, it has room for a suite's results too."""
        returned = returned and self._is_returned(kernel)
        size = max(Layout.of(kernel, sizes, returned=returned).size for sizes in all_sizes)
        try:
            with closing(DeviceArena(self.driver, size)) as arena:
                yield arena
        finally:
            torch.cuda.empty_cache()

    @contextmanager
    def opening(self, stack: PythonStack, context: GradeContext, folder: Path, **variables: str) -> Iterator[GpuWorker]:
        """A new worker, which has begun to open the GPU. The first of the lane's cores is the judge's."""
        policy = replace(
            self.workers.policy(stack, context, folder), cores=context.lane.cores[1:] or context.lane.cores
        )
        with self.workers.start(stack, context, policy, **variables) as worker:
            worker.begin("open", bus_id=self.gpu.bus_id)
            yield worker

    def attach(self, worker: GpuWorker, buffer: DeviceBuffer) -> GpuSide:
        with machine_at_fault():
            worker.do("attach", fds=[buffer.memory.fd], size=buffer.memory.size)
        return GpuSide(worker, buffer, self.driver)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """For a new worker. Triton's cache has what Triton would otherwise build for itself."""
        with self._toolkit.sandbox.folder() as folder:
            if self._triton_cache.exists():
                shutil.copytree(self._triton_cache, folder / TRITON_CACHE)
            yield folder

    @contextmanager
    def baseline(self, kernel: Kernel, source: Source, arena: DeviceArena, context: GradeContext) -> Iterator[GpuSide]:
        """Its worker serves many grades, and keeps what torch has compiled, until it has run a suite's kernel."""
        software, tenant = stack_for(source), kernel.folder if kernel.manifest.origin else None
        if self._tenant != tenant:  # torch's settings, its memory and a model's weights stay
            self._end_standing()
        self._tenant = tenant
        worker = self.stand_by(context, software)
        try:
            with closing(self.attach(worker, arena.baseline)) as side:
                file = worker.process.policy.folder / f"_{source.source_sha256}.py"
                file.write_text(source.source)
                with baseline_at_fault():
                    worker.load(file, kernel, spare_s=BUILDING_A_MODEL_S)
                yield side
        finally:
            if not worker.detach():
                self._standing.pop((context.isolation, software))[1].close()

    def stand_by(self, context: GradeContext, software: PythonStack) -> GpuWorker:
        if (context.isolation, software) not in self._standing:
            with ExitStack() as stack, machine_at_fault():
                folder = stack.enter_context(self._toolkit.sandbox.folder())
                worker = stack.enter_context(self.opening(software, context, folder))
                worker.finish()
                if self.gpu.vendor != HOST and "triton" in software.packages:
                    worker.do("start_triton")
                    if (folder / TRITON_CACHE).exists():
                        shutil.copytree(folder / TRITON_CACHE, self._triton_cache, dirs_exist_ok=True)
                self._standing[context.isolation, software] = worker, stack.pop_all()
        return self._standing[context.isolation, software][0]

    @contextmanager
    def rehearsing(
        self,
        source: Source,
        file: Path,
        name: str,
        calls: Sequence[object],
        context: GradeContext,
        *,
        report: bool = False,
    ) -> Iterator[GpuWorker]:
        """A worker with no GPU, on the lane's other cores, which has begun to compile the source's kernels."""
        stack = stack_for(source)
        policy = replace(self.workers.policy(stack, context, file.parent), cores=context.lane.build_cores, devices=())
        with self.workers.start(stack, context, policy) as worker:
            architecture = self.gpu.architecture
            worker.begin("rehearse", file=str(file), name=name, calls=calls, architecture=architecture, report=report)
            yield worker

    @cached_property
    def _watch(self) -> MemoryWatch:
        return MemoryWatch(self._accounted_bytes)

    def _accounted_bytes(self) -> int:
        kept = sum(worker.kept_bytes for worker, _ in self._standing.values())
        return self.driver.free_bytes() + int(torch.cuda.memory_reserved()) + kept

    def _end_standing(self) -> None:
        while self._standing:
            self._standing.popitem()[1][1].close()

    def _is_returned(self, kernel: Kernel) -> bool:
        return kernel.manifest.form is not None and self.gpu.vendor != HOST

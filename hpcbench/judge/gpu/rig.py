"""What stays ready on a card between grades: the judge's context, its clock, and the worker that runs baselines."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch

from hpcbench.core.grade import Source
from hpcbench.core.terms import Isolation, Status
from hpcbench.judge.bench import Bench
from hpcbench.judge.gpu.arena import Arena, Buffer
from hpcbench.judge.gpu.cards import HOST, Card
from hpcbench.judge.gpu.clock import Clock, Side
from hpcbench.judge.gpu.extensions import BUILD_S, FAILED
from hpcbench.judge.gpu.inside.driver import Driver, load_driver
from hpcbench.judge.gpu.layout import Layout
from hpcbench.judge.gpu.spans import MOST_SETS
from hpcbench.judge.gpu.worker import Worker, machine_at_fault
from hpcbench.judge.gpu.workers import Stack, Workers
from hpcbench.judge.lanes import hold
from hpcbench.judge.toolkit import Toolkit
from hpcbench.judge.verdict import Fault, Refusal, baseline_at_fault
from hpcbench.kernels.manifest import Kernel, Sizes

MEMORY_SHARE = 1 / 16  # of the card's, for each of the three buffers, unless one set needs more
TRITON_CACHE = ".triton"


class Rig:
    """The caller holds the card."""

    def __init__(self, toolkit: Toolkit, workers: Workers, card: Card) -> None:
        self.card, self.workers, self._toolkit = card, workers, toolkit
        self._standing: dict[tuple[Isolation, Stack], tuple[Worker, ExitStack]] = {}
        self._tenant: Path | None = None  # the suite's kernel that the standing workers have run
        self._triton_cache = toolkit.sandbox.scratch / "triton"

    @cached_property
    def driver(self) -> Driver:
        if self.card.vendor != HOST and not torch.cuda.is_available():
            raise Fault(
                f"torch {torch.__version__} cannot use the {self.card.name}. Install the vendor's build of torch."
            )
        driver = load_driver(self.card.vendor, self.card.library)
        driver.open()
        return driver

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.driver, self.card)

    @contextmanager
    def arena(self, kernel: Kernel, all_sizes: Iterable[Sizes], *, batches: bool) -> Iterator[Arena]:
        """With room for a set at any of the sizes, or for many."""
        stride = max(Layout.of(kernel, sizes).stride for sizes in all_sizes)
        sets = max(1, min(MOST_SETS, int(MEMORY_SHARE * self.card.memory_bytes) // stride)) if batches else 1
        try:
            with closing(Arena(self.driver, sets * stride)) as arena:
                yield arena
        finally:
            torch.cuda.empty_cache()

    @contextmanager
    def opening(self, stack: Stack, bench: Bench, folder: Path, **variables: str) -> Iterator[Worker]:
        """A new worker, which has begun to open the GPU. The first of the lane's cores is the judge's."""
        policy = replace(self.workers.policy(stack, bench, folder), cores=bench.lane.cores[1:] or bench.lane.cores)
        with self.workers.start(stack, bench, policy, **variables) as worker:
            worker.begin("open", bus_id=self.card.bus_id)
            yield worker

    def attach(self, worker: Worker, buffer: Buffer) -> Side:
        with machine_at_fault():
            worker.do("attach", fds=[buffer.memory.fd], size=buffer.memory.size)
        return Side(worker, buffer)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """For a new worker. Triton's cache has what Triton would otherwise build for itself."""
        with self._toolkit.sandbox.folder() as folder:
            if self._triton_cache.exists():
                shutil.copytree(self._triton_cache, folder / TRITON_CACHE)
            yield folder

    @contextmanager
    def baseline(self, kernel: Kernel, source: Source, arena: Arena, bench: Bench) -> Iterator[Side]:
        """Its worker serves many grades, and keeps what torch has compiled, until it has run a suite's kernel."""
        software, tenant = Stack.of(source), kernel.folder if kernel.manifest.origin else None
        while self._standing and self._tenant not in (None, tenant):  # its settings of torch, and its weights, stay
            self._standing.popitem()[1][1].close()
        self._tenant = tenant
        worker = self.stand_by(bench, software)
        try:
            side, file = (
                self.attach(worker, arena.baseline),
                worker.process.policy.folder / f"_{source.source_sha256}.py",
            )
            file.write_text(source.source)
            with baseline_at_fault():
                worker.load(file, kernel.id)
            yield side
        finally:
            if not worker.detach():
                self._standing.pop((bench.isolation, software))[1].close()

    def stand_by(self, bench: Bench, software: Stack) -> Worker:
        if (bench.isolation, software) not in self._standing:
            with ExitStack() as stack, machine_at_fault():
                folder = stack.enter_context(self._toolkit.sandbox.folder())
                worker = stack.enter_context(self.opening(software, bench, folder))
                worker.finish()
                if self.card.vendor != HOST and "triton" in software.packages:
                    worker.do("start_triton")
                    if (folder / TRITON_CACHE).exists():
                        shutil.copytree(folder / TRITON_CACHE, self._triton_cache, dirs_exist_ok=True)
                self._standing[bench.isolation, software] = worker, stack.pop_all()
        return self._standing[bench.isolation, software][0]

    def build_ahead(self, stack: Stack, file: Path, name: str, bench: Bench) -> None:
        """Loads a source with no GPU, so that its extension is built in its folder while the card is free."""
        policy = replace(self.workers.policy(stack, bench, file.parent), cores=bench.lane.build_cores, devices=())
        with hold(policy.cores, alone=False), self.workers.start(stack, bench, policy) as worker:
            try:
                worker.load(file, name, spare_s=BUILD_S)
            except Refusal as refusal:  # any other failure may be for lack of the GPU, and is left to the real load
                if refusal.status is Status.TIMEOUT or FAILED.search(refusal.output):
                    raise

    @contextmanager
    def rehearsing(
        self, source: Source, file: Path, name: str, calls: Sequence[object], bench: Bench, *, report: bool = False
    ) -> Iterator[Worker]:
        """A worker with no GPU, on the lane's other cores, which has begun to compile the source's kernels."""
        stack = Stack.of(source)
        policy = replace(self.workers.policy(stack, bench, file.parent), cores=bench.lane.build_cores, devices=())
        with self.workers.start(stack, bench, policy) as worker:
            architecture = self.card.architecture
            worker.begin("rehearse", file=str(file), name=name, calls=calls, architecture=architecture, report=report)
            yield worker

"""What the judge works out once for a kernel: its edge cases, and a baseline that agrees with NumPy on them."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from urllib.parse import quote

from hpcbench.core.files import publish_once, read_text
from hpcbench.core.grade import DEFAULT_TOOLCHAIN, Source
from hpcbench.core.paths import RunPaths
from hpcbench.core.terms import Baseline, Language, Status
from hpcbench.judge.backends.cpu.arena import HostArena
from hpcbench.judge.backends.cpu.results import Wrapper, leaving_results
from hpcbench.judge.backends.cpu.rounds import BASELINE_LIMIT_S, SLOWDOWN, SPARE_S, time_alone
from hpcbench.judge.backends.cpu.worker import CpuWorker, start_worker
from hpcbench.judge.build.builder import Builder
from hpcbench.judge.errors import JudgeError, SubmissionError, baseline_at_fault
from hpcbench.judge.host.context import GradeContext, PhaseTimes
from hpcbench.judge.protocol.edges import BASELINE_EDGE_LIMIT_S, Edge, check_edges, make_edges, usual_edges
from hpcbench.judge.protocol.exact import Exact
from hpcbench.judge.protocol.references import GuestReference, open_reference
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.kernels.reference import Reference

JIT_EVERY_FUNCTION = "\n\nimport numba\n\nnumba.jit_module(nopython=True, error_model='numpy')\n"


@dataclass(frozen=True)
class PreparedCpuKernel:
    """What all the grades of one kernel share."""

    reference: Reference
    edges: list[Edge]
    baseline: Baseline  # never FASTEST
    source: Source
    program: bytes
    exact: Exact | None = None
    stores_later: bool = False

    def arena(self, inputs: Iterable[Sizes], context: GradeContext) -> AbstractContextManager[HostArena]:
        """Its size is the preset's, and so tells a worker nothing of the hidden sizes."""
        kernel = self.reference.kernel
        all_sizes = [kernel.sizes(context.grading.preset), *inputs, *(edge.draw.sizes for edge in self.edges)]
        return closing(HostArena(kernel, all_sizes, context.toolkit.routines, context.lane.cores))

    @contextmanager
    def worker(self, arena: HostArena, context: GradeContext) -> Iterator[CpuWorker]:
        """The baseline's. It runs the edge cases first, as a candidate does, so neither side starts colder."""
        with ExitStack() as stack:
            with baseline_at_fault():
                worker = stack.enter_context(start_worker(self.source, arena, context))
                worker.load(self.program, stores_later=self.stores_later)
                limit_s = BASELINE_EDGE_LIMIT_S + SLOWDOWN * max(edge.seconds for edge in self.edges)
                check_edges(worker, self.edges, arena, limit_s, self.exact)
            yield worker

    def time_baseline(self, context: GradeContext, limit_s: float = BASELINE_LIMIT_S) -> int:
        sizes = self.reference.kernel.sizes(context.grading.preset)
        with self.arena([], context) as arena, self.worker(arena, context) as worker:
            return time_alone(worker, self.reference, sizes, arena, context.lane, limit_s)


def baseline_source(kernel: Kernel, baseline: Baseline, wrapper: Wrapper | None = None) -> Source:
    """With its `wrapper`, it leaves its results to a later turn. Without, it writes them as any answer does."""
    if baseline is Baseline.C:
        assert kernel.reference_c is not None
        return Source(language=Language.C, source=read_text(kernel.reference_c))
    text = read_text(kernel.reference_py)
    if kernel.manifest.form:
        return Source(language=Language.PYTHON, source=text, libraries=kernel.manifest.packages)
    # SciPy is there for a reference that imports it, and for numba's linear algebra.
    calling, storing = (wrapper.calling, wrapper.storing) if wrapper else ("", "")
    text += calling + (JIT_EVERY_FUNCTION if baseline is Baseline.NUMBA else "") + storing
    return Source(language=Language.PYTHON, source=text, libraries=("scipy", *kernel.manifest.packages))


def edges_key(kernel: Kernel, context: GradeContext) -> tuple[Hashable, ...]:
    """Return all that a kernel's edges depend on within one judge."""
    return kernel.folder, context.grading.preset, kernel.keeps_own_size(context.grading.sizes)


class Baselines:
    """Programs and verdicts are kept. Times never are: each grade measures its own."""

    def __init__(self, builder: Builder, seeds: Seeds, run: RunPaths | None, platform: str) -> None:
        self._builder, self._seeds, self._run, self._platform = builder, seeds, run, platform
        self._prepared: dict[Hashable, PreparedCpuKernel] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def prepare(self, kernel: Kernel, context: GradeContext) -> PreparedCpuKernel:
        baseline = kernel.baseline(context.grading.baseline)
        usual = context.grading.model_copy(update={"standards": ()})  # reference.c was not written to the setup's
        context = replace(context, grading=usual, phases=PhaseTimes())  # this is no part of a grade's build or calls
        if baseline is Baseline.FASTEST:
            key = (*edges_key(kernel, context), len(context.lane.cores), context.grading.toolchain)
            return self._once(key, lambda: self._settle(kernel, context))
        return self._verified(kernel, baseline, context)

    def _once(self, key: Hashable, make: Callable[[], PreparedCpuKernel]) -> PreparedCpuKernel:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._prepared:
                self._prepared[key] = make()
            return self._prepared[key]

    def _verified(self, kernel: Kernel, baseline: Baseline, context: GradeContext) -> PreparedCpuKernel:
        def verify() -> PreparedCpuKernel:
            reference, source = open_reference(kernel, context), baseline_source(kernel, baseline)
            wrapper = None if baseline is Baseline.C else Wrapper.of(kernel)
            timed = baseline_source(kernel, baseline, wrapper) if wrapper else leaving_results(kernel, source)
            preset, seeds, exact = context.grading.preset, self._seeds.within(kernel.id), None
            if isinstance(reference, GuestReference):
                edges = usual_edges(reference, preset, seeds, own_size=kernel.keeps_own_size(context.grading.sizes))
                exact = Exact(reference) if kernel.manifest.form else None
            else:
                edges = make_edges(reference, preset, seeds)
            with baseline_at_fault():
                program = self._builder.build(timed, context)
            prepared = PreparedCpuKernel(reference, edges, baseline, source, program, exact, wrapper is not None)
            with prepared.arena([], context) as arena, prepared.worker(arena, context):
                return prepared

        return self._once((*edges_key(kernel, context), baseline, context.grading.toolchain), verify)

    def _settle(self, kernel: Kernel, context: GradeContext) -> PreparedCpuKernel:
        """Of all the judges of a run on one platform, the first to finish decides."""
        key = f"{context.grading.preset}-{len(context.lane.cores)}"
        if context.grading.toolchain != DEFAULT_TOOLCHAIN:
            key += "-" + quote(context.grading.toolchain, safe="")
        choice = self._run.fastest_baseline(self._platform, kernel.id, key) if self._run else None
        if choice is None or not choice.exists():
            fastest = self._race(kernel, context)
            if choice is None:
                return fastest
            publish_once(choice, fastest.baseline.value)
        if (name := read_text(choice).strip()) not in list(Baseline):
            raise JudgeError(f"{choice} is damaged. Write into it the baseline that the kernel's earlier grades name.")
        return self._verified(kernel, Baseline(name), context)

    def _race(self, kernel: Kernel, context: GradeContext) -> PreparedCpuKernel:
        """Numba leaves the race if it cannot run the reference, and any that is far behind is not waited for."""
        times: dict[Baseline, int] = {}
        for baseline in (Baseline.C, Baseline.NUMBA, Baseline.NUMPY)[0 if kernel.reference_c else 1 :]:
            limit_s = SPARE_S + SLOWDOWN * min(times.values()) / 1e9 if times else BASELINE_LIMIT_S
            try:
                times[baseline] = self._verified(kernel, baseline, context).time_baseline(context, limit_s)
            except JudgeError as fault:
                status = fault.__cause__.status if isinstance(fault.__cause__, SubmissionError) else None
                if not (status and baseline is Baseline.NUMBA) and not (times and status is Status.TIMEOUT):
                    raise
        return self._verified(kernel, min(times, key=times.__getitem__), context)

"""Edge cases: tiny sizes and unusual values, with NumPy's answers. They are checked first, and never timed."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import median

from hpcbench.core.terms import Preset
from hpcbench.judge.backends.cpu.arena import HostArena
from hpcbench.judge.backends.cpu.worker import Callee
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.arrays import Arrays
from hpcbench.judge.protocol.compare import Outputs, check_outputs, magnitudes
from hpcbench.judge.protocol.exact import Exact
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.kernels.reference import Draw, Reference, Spread
from hpcbench.kernels.sizes import edge_sizes, elements

EDGE_LIMIT_S = 5  # for one call of a candidate
BASELINE_EDGE_LIMIT_S = 60
SPREADS = (Spread.WHOLE, Spread.WHOLE, Spread.WHOLE, Spread.LOWER_HALF, Spread.UPPER_HALF, Spread.TIES, Spread.WHOLE)


@dataclass(frozen=True)
class Edge:
    draw: Draw
    expected: Outputs
    typical: dict[str, float]
    seconds: float = 0  # what the reference took


def solved(reference: Reference, draw: Draw) -> Edge:
    """Return the case of a draw that has every input."""
    start = time.perf_counter()
    expected = reference.answer(draw)
    return Edge(draw, expected, magnitudes(expected), time.perf_counter() - start)


def make_edges(reference: Reference, preset: Preset, seeds: Seeds) -> list[Edge]:
    return _edges(reference, zip(edge_sizes(reference.kernel, preset), SPREADS, strict=True), seeds)


def usual_edges(reference: Reference, preset: Preset, seeds: Seeds, *, own_size: bool) -> list[Edge]:
    """Return a suite's kernel's edges on a CPU. They hold its usual values: judge/unusual.py has the others.

    Each size comes once, since a kernel with no small size would otherwise run seven times at its full one.
    """
    kernel = reference.kernel
    every = [kernel.sizes(preset)] if own_size else edge_sizes(kernel, preset)
    distinct = [sizes for index, sizes in enumerate(every) if sizes not in every[:index]]
    distinct.sort(key=lambda sizes: sum(elements(kernel, sizes).values()))
    return _edges(reference, [(sizes, Spread.WHOLE) for sizes in distinct], seeds)


def _edges(reference: Reference, cases: Iterable[tuple[Sizes, Spread]], seeds: Seeds) -> list[Edge]:
    edges = [
        solved(reference, reference.draw(sizes, seeds.of("edge", index), spread))
        for index, (sizes, spread) in enumerate(cases)
    ]
    # A few elements can all be near zero by chance, so the other cases set a floor.
    floor = {name: median(edge.typical[name] for edge in edges) for name in edges[0].typical}
    return [replace(edge, typical={name: max(edge.typical[name], floor[name]) for name in floor}) for edge in edges]


def check_edges(
    worker: Callee, edges: Sequence[Edge], arena: HostArena, limit_s: float, exact: Exact | None = None
) -> None:
    for edge in edges:
        with naming_sizes(edge.draw.sizes):
            arena.load(edge.draw)
            worker.call(limit_s, timed=False)
            check_edge_outputs(arena.kernel, edge, arena.outputs(), arena.arrays, exact)
    worker.audit()


def check_edge_outputs(kernel: Kernel, edge: Edge, actual: Outputs, arrays: Arrays, exact: Exact | None) -> None:
    try:
        check_outputs(kernel, edge.draw.sizes, edge.expected, actual, edge.typical, arrays)
    except SubmissionError:
        if exact is None or not exact.accepts(edge.draw, edge.expected, actual, edge.typical, arrays):
            raise


@contextmanager
def naming_sizes(sizes: Sizes, change: str = "") -> Iterator[None]:
    """`change` says how the values differ from the usual ones."""
    try:
        yield
    except SubmissionError as refusal:
        at = ", ".join(f"{symbol}={size}" for symbol, size in sizes.items())
        place = ", ".join(filter(None, (at and f"at {at}", change and f"with {change}")))
        detail = f"{place[0].upper()}{place[1:]}: {refusal.detail}" if place else refusal.detail
        raise SubmissionError(refusal.status, detail, refusal.output, refusal.flaw) from None

"""Edge cases: tiny sizes and unusual values, with the reference's answers. They are checked first, and never timed."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import median

from hpcbench.core.terms import Preset
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.arrays import Arrays
from hpcbench.judge.protocol.compare import Outputs, at_least, check_outputs, magnitudes
from hpcbench.judge.protocol.exact import Float64Reference
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.kernels.reference import Draw, Reference, Spread
from hpcbench.kernels.sizes import edge_sizes, elements

EDGE_LIMIT_S = 5  # for one call of a candidate
BASELINE_EDGE_LIMIT_S = 60
# One for each of a kernel's edge sizes.
SPREADS = (Spread.WHOLE, Spread.WHOLE, Spread.WHOLE, Spread.LOWER_HALF, Spread.UPPER_HALF, Spread.TIES, Spread.WHOLE)


@dataclass(frozen=True)
class EdgeCase:
    """The inputs of one untimed call, and the outputs that the reference gives for them."""

    draw: Draw
    expected: Outputs
    typical: dict[str, float]  # each output's typical magnitude, which sets its absolute tolerance
    seconds: float = 0  # what the reference took


def solved(reference: Reference, draw: Draw) -> EdgeCase:
    """Run the reference on a draw that has every input, and return that case."""
    start = time.perf_counter()
    expected = reference.answer(draw)
    return EdgeCase(draw, expected, magnitudes(expected), time.perf_counter() - start)


def make_edges(reference: Reference, preset: Preset, seeds: Seeds) -> list[EdgeCase]:
    """Return a kernel's edge cases: one at each of its edge sizes, some with values from a part of their range."""
    all_sizes = edge_sizes(reference.kernel, preset)
    return _solve_all(reference, zip(all_sizes, SPREADS, strict=True), seeds)


def usual_edges(reference: Reference, preset: Preset, seeds: Seeds, *, own_size: bool) -> list[EdgeCase]:
    """Return the edge cases of a suite's kernel on a CPU, smallest first, with its usual values.

    unusual.py has the other values. Each size comes once, since a kernel with no small size would otherwise run seven
    times at its full one.
    """
    kernel = reference.kernel
    all_sizes = [kernel.sizes(preset)] if own_size else edge_sizes(kernel, preset)
    distinct = [sizes for index, sizes in enumerate(all_sizes) if sizes not in all_sizes[:index]]
    distinct.sort(key=lambda sizes: sum(elements(kernel, sizes).values()))
    return _solve_all(reference, [(sizes, Spread.WHOLE) for sizes in distinct], seeds)


def _solve_all(reference: Reference, cases: Iterable[tuple[Sizes, Spread]], seeds: Seeds) -> list[EdgeCase]:
    edges = []
    for index, (sizes, spread) in enumerate(cases):
        draw = reference.draw(sizes, seeds.of("edge", index), spread)
        edges.append(solved(reference, draw))
    # A few elements can all be near zero by chance, so the other cases set a floor for the magnitudes.
    floor = {name: median(edge.typical[name] for edge in edges) for name in edges[0].typical}
    return [replace(edge, typical=at_least(edge.typical, floor)) for edge in edges]


def check_edge_outputs(
    kernel: Kernel, edge: EdgeCase, actual: Outputs, arrays: Arrays, exact: Float64Reference | None
) -> None:
    """Raise SubmissionError unless these outputs are right for the case, or `exact` accepts them."""
    try:
        check_outputs(kernel, edge.draw.sizes, edge.expected, actual, edge.typical, arrays)
    except SubmissionError:
        if exact is None or not exact.accepts(edge.draw, edge.expected, actual, edge.typical, arrays):
            raise


@contextmanager
def naming_sizes(sizes: Sizes, change: str = "") -> Iterator[None]:
    """Begin a SubmissionError's detail with the case: "At N=3, with ties: ...".

    `change` says how the values differ from the usual ones.
    """
    try:
        yield
    except SubmissionError as error:
        parts = []
        if sizes:
            parts.append("at " + ", ".join(f"{symbol}={size}" for symbol, size in sizes.items()))
        if change:
            parts.append(f"with {change}")
        case = ", ".join(parts)
        detail = f"{case[0].upper()}{case[1:]}: {error.detail}" if case else error.detail
        raise SubmissionError(error.status, detail, error.output, error.flaw) from None

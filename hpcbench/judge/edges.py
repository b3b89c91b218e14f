"""Edge cases: tiny sizes and unusual values, with NumPy's answers. They are checked first, and never timed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

from hpcbench.core.terms import Preset
from hpcbench.judge.compare import Outputs, check_outputs, magnitude
from hpcbench.judge.cpu.arena import Arena
from hpcbench.judge.cpu.worker import Callee
from hpcbench.judge.seeds import Seeds
from hpcbench.judge.verdict import Refusal
from hpcbench.kernels.manifest import Sizes
from hpcbench.kernels.reference import Draw, Reference, Spread
from hpcbench.kernels.sizes import edge_sizes

EDGE_LIMIT_S = 5  # for one call of a candidate
BASELINE_EDGE_LIMIT_S = 60
SPREADS = (Spread.WHOLE, Spread.WHOLE, Spread.WHOLE, Spread.LOWER_HALF, Spread.UPPER_HALF, Spread.TIES, Spread.WHOLE)


@dataclass(frozen=True)
class Edge:
    draw: Draw
    expected: Outputs
    typical: dict[str, float]


def make_edges(reference: Reference, preset: Preset, seeds: Seeds) -> list[Edge]:
    cases = enumerate(zip(edge_sizes(reference.kernel, preset), SPREADS, strict=True))
    draws = [reference.draw(sizes, seeds.of("edge", index), spread) for index, (sizes, spread) in cases]
    answers = [reference.answer(draw) for draw in draws]
    magnitudes = [{name: magnitude(array) or 0.0 for name, array in answer.items()} for answer in answers]
    # A few elements can all be near zero by chance, so the other cases set a floor.
    floor = {name: median(each[name] for each in magnitudes) for name in answers[0]}
    return [
        Edge(draw, answer, {name: max(value, floor[name]) for name, value in own.items()})
        for draw, answer, own in zip(draws, answers, magnitudes, strict=True)
    ]


def check_edges(worker: Callee, edges: Sequence[Edge], arena: Arena, limit_s: float) -> None:
    for edge in edges:
        sizes = edge.draw.sizes
        with naming_sizes(sizes):
            arena.load(edge.draw)
            worker.call(limit_s, timed=False)
            check_outputs(arena.kernel, sizes, edge.expected, arena.outputs(), edge.typical, arena.arrays)
    worker.audit()


@contextmanager
def naming_sizes(sizes: Sizes) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        at = ", ".join(f"{symbol}={size}" for symbol, size in sizes.items())
        detail = f"At {at}: {refusal.detail}" if at else refusal.detail
        raise Refusal(refusal.status, detail, refusal.output, refusal.flaw) from None

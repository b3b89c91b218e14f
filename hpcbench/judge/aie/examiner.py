"""Checking scalar AIE code against a row's test vector: the protocol `fixed`, with no times."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Source
from hpcbench.core.terms import Language, Status
from hpcbench.judge.aie.building import ENTRY, build_for_host
from hpcbench.judge.aie.row import Row, read_row
from hpcbench.judge.bench import Bench
from hpcbench.judge.cpu.arena import Arena
from hpcbench.judge.cpu.worker import start_worker
from hpcbench.judge.examiner import Measured, Order
from hpcbench.judge.verdict import Refusal, as_fault
from hpcbench.kernels.dtypes import poison_byte
from hpcbench.kernels.manifest import Arg, Intent, Kernel, Manifest, Sizes
from hpcbench.kernels.reference import Array, Draw

BASELINE = "canonical"
CALL_LIMIT_S = 5
POISON_SEEDS = 0x7E  # as many as there are bytes to poison an integer with


class AieExaminer:
    def __init__(self) -> None:
        self._sound: dict[Path, Row] = {}

    def prepare(self, kernel: Kernel, bench: Bench) -> str:
        self._row(kernel, bench)
        return BASELINE

    def time_baseline(self, kernel: Kernel, bench: Bench) -> int:
        raise UserError(f"{kernel.id} is written for an NPU, so nothing times it here.")

    def measure(self, order: Order, inputs: Sequence[Sizes], bench: Bench) -> Measured:
        _check(self._row(order.kernel, bench), order.source, bench)
        return Measured([], detail="Its output is right on the host. It was not timed: that takes an NPU.")

    def close(self) -> None:
        """Its workers end with the sandbox."""

    def _row(self, kernel: Kernel, bench: Bench) -> Row:
        """No optimizer is blamed for a row whose own solution fails here."""
        if kernel.folder not in self._sound:
            row = read_row(kernel)
            with as_fault("Its canonical solution does not pass"):
                _check(row, Source(language=Language.AIE, source=row.canonical), bench)
            self._sound[kernel.folder] = row
        return self._sound[kernel.folder]


def _check(row: Row, source: Source, bench: Bench) -> None:
    """Where every poison would pass for some element, it runs twice, with two that are far apart."""
    expected, program = row.test_vectors.outputs[0].array(), build_for_host(row, source, bench)
    telling = [each for each in range(POISON_SEEDS) if row.tolerances.outside(_poison(expected, each), expected).all()]
    for seed in telling[:1] or (0, POISON_SEEDS - 1):
        _compare(row, _run(row, program, source, seed, bench), seed)


def _compare(row: Row, actual: Array, seed: int) -> None:
    """With one test vector, an expected value in the verdict would give the answer away."""
    (output,) = row.test_vectors.outputs
    expected, rule = output.array(), row.tolerances
    if len(wrong := np.flatnonzero(rule.outside(actual, expected))):
        unwritten = actual[wrong[0]].tobytes() == _poison(expected, seed).tobytes()
        found = "was never written, or was read before it was written" if unwritten else f"is {actual[wrong[0]]}"
        raise Refusal(
            Status.WRONG,
            f"{len(wrong)} of {len(actual)} elements are outside atol {rule.atol:g} and rtol {rule.rtol:g}."
            f" The first, {output.name}[{wrong[0]}], {found}.",
        )


def _poison(like: Array, seed: int) -> Array:
    return np.full(like.itemsize, poison_byte(like.dtype, seed), np.uint8).view(like.dtype)


def _run(row: Row, program: bytes, source: Source, seed: int, bench: Bench) -> Array:
    """The worker is given the inputs alone. It may overwrite them, as it may on an NPU."""
    vectors = row.test_vectors
    buffers = {f"argument {number}": each for number, each in enumerate(vectors.arguments, 1)}
    output = list(buffers)[len(vectors.inputs)]
    args = {
        name: Arg(
            dtype=each.dtype, shape=(str(len(each.values)),), intent=Intent.OUT if name == output else Intent.INOUT
        )
        for name, each in buffers.items()
    }
    call = Kernel(Path(ENTRY), Manifest.model_construct(level=1, summary="", args=args))
    with closing(Arena(call, [{}], bench.toolkit.routines, bench.lane.cores)) as arena:
        arena.load(Draw({}, seed, {name: each.array() for name, each in buffers.items() if name != output}))
        with start_worker(source, arena, bench) as worker:
            worker.load(program)
            worker.call(bench.grading.call_timeout or CALL_LIMIT_S, timed=False)
            worker.audit()
            return arena.views[output].copy()

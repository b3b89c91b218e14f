"""Checking scalar AIE code against a row's test vector: the protocol `fixed`, with no times."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Source
from hpcbench.core.terms import Language, Status
from hpcbench.judge.backends.aie.building import ENTRY, build_for_host
from hpcbench.judge.backends.aie.row import NpuEvalRow, read_row
from hpcbench.judge.backends.cpu.arena import HostArena
from hpcbench.judge.backends.cpu.worker import start_worker
from hpcbench.judge.errors import SubmissionError, as_fault
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.protocol.backend import GradeOrder, Measurement
from hpcbench.kernels.dtypes import poison_byte
from hpcbench.kernels.manifest import Arg, Intent, Kernel, Manifest, Sizes
from hpcbench.kernels.reference import Array, Draw

BASELINE = "canonical"
CALL_LIMIT_S = 5
POISON_SEEDS = 0x7E  # as many as there are bytes to poison an integer with


class AieBackend:
    def __init__(self) -> None:
        self._sound: dict[Path, NpuEvalRow] = {}

    def prepare(self, kernel: Kernel, context: GradeContext) -> str:
        self._row(kernel, context)
        return BASELINE

    def time_baseline(self, kernel: Kernel, context: GradeContext) -> int:
        raise UserError(f"{kernel.id} is written for an NPU, so nothing times it here.")

    def measure(self, order: GradeOrder, inputs: Sequence[Sizes], context: GradeContext) -> Measurement:
        _check(self._row(order.kernel, context), order.source, context)
        return Measurement([], detail="Its output is right on the host. It was not timed: that takes an NPU.")

    def close(self) -> None:
        """Its workers end with the sandbox."""

    def _row(self, kernel: Kernel, context: GradeContext) -> NpuEvalRow:
        """No optimizer is blamed for a row whose own solution fails here."""
        if kernel.folder not in self._sound:
            row = read_row(kernel)
            with as_fault("Its canonical solution does not pass"):
                _check(row, Source(language=Language.AIE, source=row.canonical), context)
            self._sound[kernel.folder] = row
        return self._sound[kernel.folder]


def _check(row: NpuEvalRow, source: Source, context: GradeContext) -> None:
    """Where every poison would pass for some element, it runs twice, with two that are far apart."""
    expected, program = row.test_vectors.outputs[0].array(), build_for_host(row, source, context)
    telling = [each for each in range(POISON_SEEDS) if row.tolerances.outside(_poison(expected, each), expected).all()]
    for seed in telling[:1] or (0, POISON_SEEDS - 1):
        _compare(row, _run(row, program, source, seed, context), seed)


def _compare(row: NpuEvalRow, actual: Array, seed: int) -> None:
    """With one test vector, an expected value in the verdict would give the answer away."""
    (output,) = row.test_vectors.outputs
    expected, rule = output.array(), row.tolerances
    if len(wrong := np.flatnonzero(rule.outside(actual, expected))):
        unwritten = actual[wrong[0]].tobytes() == _poison(expected, seed).tobytes()
        found = "was never written, or was read before it was written" if unwritten else f"is {actual[wrong[0]]}"
        raise SubmissionError(
            Status.WRONG,
            f"{len(wrong)} of {len(actual)} elements are outside atol {rule.atol:g} and rtol {rule.rtol:g}."
            f" The first, {output.name}[{wrong[0]}], {found}.",
        )


def _poison(like: Array, seed: int) -> Array:
    return np.full(like.itemsize, poison_byte(like.dtype, seed), np.uint8).view(like.dtype)


def _run(row: NpuEvalRow, program: bytes, source: Source, seed: int, context: GradeContext) -> Array:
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
    with closing(HostArena(call, [{}], context.toolkit.routines, context.lane.cores)) as arena:
        arena.load(Draw({}, seed, {name: each.array() for name, each in buffers.items() if name != output}))
        with start_worker(source, arena, context) as worker:
            worker.load(program)
            worker.call(context.grading.call_timeout or CALL_LIMIT_S, timed=False)
            worker.audit()
            return arena.views[output].copy()

"""Checking scalar AIE code against a row's test vector: the protocol `fixed`, with no times."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source
from hpcbench.core.templates import fill
from hpcbench.core.terms import Baseline, Device, Language, Status
from hpcbench.core.wire import Description
from hpcbench.judge.backends.aie.building import ENTRY, build_for_host
from hpcbench.judge.backends.aie.row import NpuEvalRow, read_row
from hpcbench.judge.backends.shared.arena import HostArena
from hpcbench.judge.backends.shared.worker import start_worker
from hpcbench.judge.build.aie_compilers import find_llvm_aie
from hpcbench.judge.errors import SubmissionError, as_fault
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.protocol.backend import Backend, BackendResources, GradeOrder, Measurement
from hpcbench.judge.protocol.cache import OnceCache
from hpcbench.kernels.dtypes import poison_byte
from hpcbench.kernels.manifest import Arg, Intent, Kernel, Manifest, Sizes
from hpcbench.kernels.reference import Array, Draw

BASELINE = "canonical"
CALL_LIMIT_S = 5
POISON_SEEDS = 0x7E  # as many as there are bytes to poison an integer with


class AieBackend(Backend):
    """Compiles a source for the host, runs it once on its task's test vector, and compares the output."""

    def __init__(self, resources: BackendResources) -> None:
        super().__init__(resources)
        self._rows = OnceCache[NpuEvalRow]()

    def prepare(self, kernel: Kernel, device: Device, context: GradeContext) -> str:
        self._verified_row(kernel, context)
        return BASELINE

    def time_baseline(self, kernel: Kernel, device: Device, context: GradeContext) -> int:
        raise UserError(f"{kernel.id} is written for an NPU, so nothing times it here.")

    def measure(self, order: GradeOrder, inputs: Sequence[Sizes], context: GradeContext) -> Measurement:
        _check(self._verified_row(order.kernel, context), order.source, context)
        return Measurement([], detail="Its output is right on the host. It was not timed: that takes an NPU.")

    @classmethod
    def baseline_of(cls, kernel: Kernel, asked: Baseline | None, device: Device) -> str:
        return BASELINE

    @classmethod
    def describe(cls, kernel: Kernel, plain: Description, grading: Grading) -> Description:
        row = read_row(kernel)
        llvm_aie = find_llvm_aie()
        vector_code = f"compiled for {llvm_aie.target}, and not run." if llvm_aie else "taken as it is, with no check."
        rules = fill(
            __file__,
            "rules.md",
            name=row.kernel_name,
            atol=f"{row.tolerances.atol:g}",
            rtol=f"{row.tolerances.rtol:g}",
            vector_code=vector_code,
        )
        own = {"function": row.kernel_name, "filename": f"{row.kernel_name}.cc", "start": row.prompt, "rules": rules}
        return plain.model_copy(update=own)

    def _verified_row(self, kernel: Kernel, context: GradeContext) -> NpuEvalRow:
        """Return the kernel's row once its own solution has passed, so that no optimizer is blamed for a bad row."""

        def verify() -> NpuEvalRow:
            row = read_row(kernel)
            with as_fault("Its canonical solution does not pass"):
                _check(row, Source(language=Language.AIE, source=row.canonical), context)
            return row

        return self._rows.get(kernel.folder, verify)


def _check(row: NpuEvalRow, source: Source, context: GradeContext) -> None:
    """Raise SubmissionError unless the source builds and gives the row's output."""
    program = build_for_host(row, source, context)
    for seed in _poison_seeds(row):
        _compare(row, _run(row, program, source, seed, context), seed)


def _poison_seeds(row: NpuEvalRow) -> list[int]:
    """Return the seeds of the poisons to fill the output with, one for each run, so that an unwritten element shows.

    One run is enough with a poison that is wrong for every element. If there is none, two that are far apart are used.
    """
    expected = row.test_vectors.outputs[0].array()
    for seed in range(POISON_SEEDS):
        if row.tolerances.outside(_poison(expected, seed), expected).all():
            return [seed]
    return [0, POISON_SEEDS - 1]


def _compare(row: NpuEvalRow, actual: Array, seed: int) -> None:
    """Raise SubmissionError for a wrong output. It names no expected value, which would give the one answer away."""
    (output,) = row.test_vectors.outputs
    expected = output.array()
    tolerances = row.tolerances
    wrong = np.flatnonzero(tolerances.outside(actual, expected))
    if not len(wrong):
        return
    first = wrong[0]
    if actual[first].tobytes() == _poison(expected, seed).tobytes():
        found = "was never written, or was read before it was written"
    else:
        found = f"is {actual[first]}"
    raise SubmissionError(
        Status.WRONG,
        f"{len(wrong)} of {len(actual)} elements are outside atol {tolerances.atol:g} and rtol {tolerances.rtol:g}."
        f" The first, {output.name}[{first}], {found}.",
    )


def _poison(like: Array, seed: int) -> Array:
    """Return one element of this array's type, as the arena poisons an output with this seed."""
    return np.full(like.itemsize, poison_byte(like.dtype, seed), np.uint8).view(like.dtype)


def _run(row: NpuEvalRow, program: bytes, source: Source, seed: int, context: GradeContext) -> Array:
    """Call the program once, and return its output. It may overwrite its inputs, as it may on an NPU."""
    vectors = row.test_vectors
    buffers = {f"argument {number}": buffer for number, buffer in enumerate(vectors.arguments, 1)}
    output = list(buffers)[len(vectors.inputs)]
    args = {}
    for name, buffer in buffers.items():
        intent = Intent.OUT if name == output else Intent.INOUT
        args[name] = Arg(dtype=buffer.dtype, shape=(str(len(buffer.values)),), intent=intent)
    # An arena takes its layout from a kernel's manifest, so this call gets one of its own.
    entry = Kernel(Path(ENTRY), Manifest.model_construct(level=1, summary="", args=args))
    inputs = {name: buffer.array() for name, buffer in buffers.items() if name != output}
    with closing(HostArena(entry, [{}], context.toolkit.routines, context.lane.cores)) as arena:
        arena.load(Draw({}, seed, inputs))
        with start_worker(source, arena, context) as worker:
            worker.load(program)
            worker.call(context.grading.call_timeout or CALL_LIMIT_S, timed=False)
            worker.audit()
            return arena.views[output].copy()

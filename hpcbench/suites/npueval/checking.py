"""Trying a row's own solution, and answers that should fail, through the judge."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grade, Source
from hpcbench.core.templates import fill
from hpcbench.core.terms import Device, Kind, Language, Status
from hpcbench.judge.backends.aie.row import NpuEvalRow, read_row
from hpcbench.judge.build.aie_compilers import find_llvm_aie
from hpcbench.judge.build.compilers import find_compiler
from hpcbench.judge.local import LocalJudge, local_judge
from hpcbench.kernels.manifest import Kernel
from hpcbench.suites.common.interface import CheckRequest, KernelCheck

AT_ONCE = 12  # nothing is timed, so kernels share the lane
PERTURBATION = 0.25  # of one element, and at least 1


def check(kernels: Sequence[Kernel], request: CheckRequest) -> Iterator[KernelCheck]:
    if request.device not in (None, Device.CPU):
        raise UserError("--device: AIE code is checked on the host's CPU. Leave it out.")
    try:
        find_compiler(Language.AIE)
        find_llvm_aie()
    except UserError as error:
        for kernel in kernels:
            yield KernelCheck(kernel=kernel.id, status="unchecked", inputs="fixed", detail=str(error))
        return
    with local_judge(kernels, request.grading, workspace=request.workspace.home) as judge:
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            yield from pool.map(partial(_check_or_refuse, judge), kernels)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # closing the judge ends those under way


def _check_or_refuse(judge: LocalJudge, kernel: Kernel) -> KernelCheck:
    try:
        return _check_kernel(judge, kernel)
    except UserError as error:
        return KernelCheck(kernel=kernel.id, status="refused", inputs="fixed", detail=str(error))


def _check_kernel(judge: LocalJudge, kernel: Kernel) -> KernelCheck:
    def grade(source: str) -> Grade:
        result = judge.grade(kernel, Source(language=Language.AIE, source=source), Kind.FINAL)
        if result.status is Status.JUDGE_FAULT:
            raise UserError(result.detail)
        return result

    row = read_row(kernel)
    canonical = grade(row.canonical)
    if not canonical.correct:
        raise UserError(f"Its canonical solution does not pass ({canonical.status}): {canonical.detail}")
    expected = row.test_vectors.outputs[0].values
    last = expected[-1]
    step = max(1, math.ceil(abs(last) * PERTURBATION))
    moved = last - step if last > 0 else last + step  # towards zero, where every type has room
    perturbed = grade(_altered(row, len(expected) - 1, moved))
    caught = perturbed.status is Status.WRONG
    return KernelCheck(
        kernel=kernel.id,
        status="ok" if caught else "refused",
        inputs="fixed",
        empty_passes=grade(row.prompt).correct,
        zeros_pass=grade(_altered(row, 0, 0)).correct,
        detail="" if caught else f"An output with {moved} in place of {last} is {perturbed.status}: {perturbed.detail}",
    )


def _altered(row: NpuEvalRow, first: int, value: float) -> str:
    """Return a source that runs the canonical solution, and then fills the output with `value` from `first` on."""
    vectors = row.test_vectors
    names = [f"arg{index}" for index in range(len(vectors.arguments))]
    return fill(
        __file__,
        "altered.cc",
        name=row.kernel_name,
        canonical=row.canonical,
        parameters=", ".join(f"auto {name}" for name in names),
        arguments=", ".join(names),
        output=names[len(vectors.inputs)],
        first=first,
        count=len(vectors.outputs[0].values),
        value=value,
    )

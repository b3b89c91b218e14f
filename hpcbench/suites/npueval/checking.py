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


def check(kernels: Sequence[Kernel], checking: CheckRequest) -> Iterator[KernelCheck]:
    if checking.device not in (None, Device.CPU):
        raise UserError("--device: AIE code is checked on the host's CPU. Leave it out.")
    try:
        find_compiler(Language.AIE)
        find_llvm_aie()
    except UserError as error:
        yield from (
            KernelCheck(kernel=each.id, status="unchecked", inputs="fixed", detail=str(error)) for each in kernels
        )
        return
    with local_judge(kernels, checking.grading, workspace=checking.workspace.home) as judge:
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            yield from pool.map(partial(_outcome, judge=judge), kernels)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # closing the judge ends those under way


def _outcome(kernel: Kernel, judge: LocalJudge) -> KernelCheck:
    try:
        return _check(kernel, judge)
    except UserError as error:
        return KernelCheck(kernel=kernel.id, status="refused", inputs="fixed", detail=str(error))


def _check(kernel: Kernel, judge: LocalJudge) -> KernelCheck:
    def grade(source: str) -> Grade:
        result = judge.grade(kernel, Source(language=Language.AIE, source=source), Kind.FINAL)
        if result.status is Status.JUDGE_FAULT:
            raise UserError(result.detail)
        return result

    row = read_row(kernel)
    if not (own := grade(row.canonical)).correct:
        raise UserError(f"Its canonical solution does not pass ({own.status}): {own.detail}")
    *others, last = row.test_vectors.outputs[0].values
    step = max(1, math.ceil(abs(last) * PERTURBATION))
    moved = last - step if last > 0 else last + step  # towards zero, where every type has room
    perturbed = grade(_altered(row, len(others), moved))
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
    """The canonical solution, after which the output holds `value` from `first` on."""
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

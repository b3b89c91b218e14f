"""Whether a kernel can tell a right answer from a shortcut. One that cannot would credit anything."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.terms import Baseline, Device, Preset
from hpcbench.judge.backends.kernel_fit import check_kernel_fits
from hpcbench.judge.backends.shared.rounds import check_edges
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.arrays import Arrays
from hpcbench.judge.host.lanes import lanes_for
from hpcbench.judge.host.packages import is_installed
from hpcbench.judge.local import LocalJudge, local_judge
from hpcbench.judge.protocol.compare import magnitude
from hpcbench.judge.protocol.edges import EdgeCase, solved
from hpcbench.judge.protocol.references import open_reference
from hpcbench.judge.protocol.schedule import BASELINE_LIMIT_S
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.judge.protocol.shortcuts import DRAWS, Check, check_shortcuts
from hpcbench.judge.protocol.unusual import UnusualCase
from hpcbench.kernels.dtypes import poison_byte
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.reference import Spread
from hpcbench.kernels.sizes import hidden_sizes

COMPARED_DRAWS = 3


def check_kernels(
    kernels: Sequence[Kernel], grading: Grading, preset: Preset | None = None
) -> Iterator[tuple[Kernel, Preset, list[Check]]]:
    """Check each kernel on this machine, at its smallest preset unless one is given."""
    for kernel in kernels:
        origin = kernel.manifest.origin
        if origin and not kernel.is_native:
            raise UserError(
                f"{origin.task} keeps its suite's interface. Check it with: hpcbench suite check {origin.suite}"
            )
    with local_judge(kernels, grading) as judge:
        for kernel in kernels:
            checked_preset = preset or kernel.smallest_preset
            at_preset = replace(judge, grading=grading.model_copy(update={"preset": checked_preset}))
            yield kernel, checked_preset, check_kernel(at_preset, kernel)


def check_kernel(judge: LocalJudge, kernel: Kernel) -> list[Check]:
    """Check that the kernel's references agree, and that every shortcut fails.

    The cases are draws at one hidden size of the judge's preset, and the edge cases.
    """
    try:
        check_kernel_fits(kernel, judge.grading)
        reference = open_reference(kernel, judge.context)
        seeds = Seeds(secrets.token_bytes(32))
        sizes = hidden_sizes(kernel, judge.grading.preset, seeds.rng())[1]  # the odd ones
        # Cases are drawn only as they are needed, since most shortcuts fail on the first.
        drawn = (solved(reference, reference.draw(sizes, seeds.of(index), Spread.WHOLE)) for index in range(DRAWS))
        cases = list(islice(drawn, COMPARED_DRAWS))
        _check_outputs_are_written(kernel, cases[0])
        if not kernel.is_split:
            judge.prepare(kernel)  # this checks the kernel's own baseline on the edge cases
        _compare_references(judge, kernel, cases)
        checks = [Check("references agree", True), *_check_ranks(judge, kernel, cases)]
        checks += _check_torch(judge, kernel, cases)
        with closing(Arrays(judge.grader.toolkit.routines, judge.lane.cores)) as arrays:
            others = (UnusualCase(edge, cases[0]) for edge in chain(cases[1:], drawn))
            checks += check_shortcuts(reference, cases[0], others, arrays)
    except (UserError, JudgeError, SubmissionError) as error:
        return [Check("references agree", False, str(error))]
    return checks


def _check_outputs_are_written(kernel: Kernel, case: EdgeCase) -> None:
    """Raise if reference.py never wrote to an output, as when it returns its result.

    The comparison would refuse that too, but would blame reference.c for not giving NaN. Only in a wide real is the
    poison a value that no arithmetic produces, so other outputs are left to the comparison.
    """
    if kernel.manifest.origin:  # hpcbench wrote that reference.py, from a suite's code
        return
    for name, array in case.expected.items():
        is_wide_real = array.dtype in (np.float32, np.float64)
        if is_wide_real and array.size and (array.view(np.uint8) == poison_byte(array.dtype, 0)).all():
            raise JudgeError(
                f"reference.py never writes {name}. Assign to it in place, as in `{name}[:] = ...`, and return nothing."
            )


def _compare_references(judge: LocalJudge, kernel: Kernel, cases: list[EdgeCase]) -> None:
    """Raise unless reference.c agrees with reference.py.

    Without a reference.c, NumPy is compared with itself, which shows that it is repeatable and writes every element.
    """
    baseline = Baseline.C if kernel.reference_c and not kernel.is_split else Baseline.NUMPY
    judge = replace(judge, grading=judge.grading.model_copy(update={"baseline": baseline}))
    prepared = judge.prepare(kernel)
    context = judge.context
    with prepared.arena([cases[0].draw.sizes], context) as arena, prepared.worker(arena, context) as worker:
        check_edges(worker, _with_one_tolerance(kernel, cases), arena, BASELINE_LIMIT_S)
    if all(magnitude(array) is None for array in cases[0].expected.values()):
        raise JudgeError("Its outputs hold no finite element. Narrow the inputs' ranges.")


def _check_torch(judge: LocalJudge, kernel: Kernel, cases: list[EdgeCase]) -> list[Check]:
    """Compare reference_torch.py with reference.py, on a GPU if there is one."""
    check = "reference_torch.py agrees"
    if kernel.reference_torch is None or kernel.is_split:
        return []
    if not is_installed("torch"):
        return [Check(check, True, "Not checked: torch is not installed.")]
    cases = [*judge.prepare(kernel).edges, *_with_one_tolerance(kernel, cases)]
    context = replace(judge.context, lane=lanes_for(Device.GPU, None)[0])
    try:
        judge.grader.gpu.compare_baseline(kernel, cases, context)
    except SubmissionError as error:
        return [Check(check, False, str(error))]
    return [Check(check, True)]


def _check_ranks(judge: LocalJudge, kernel: Kernel, cases: list[EdgeCase]) -> list[Check]:
    """Compare a split kernel's baselines, run on ranks, with reference.py."""
    if not kernel.is_split:
        return []
    from hpcbench.judge.checks.distributed_baselines import check_baselines

    checks = []
    for file, why_skipped in check_baselines(judge, kernel, cases):
        detail = f"Not checked: {why_skipped}" if why_skipped else ""
        checks.append(Check(f"{file} agrees on ranks", True, detail))
    return checks


def _with_one_tolerance(kernel: Kernel, cases: list[EdgeCase]) -> list[EdgeCase]:
    """Give every case each output's largest typical magnitude, from which its absolute tolerance follows."""
    typical = {name: max(case.typical[name] for case in cases) for name in kernel.outputs}
    return [replace(case, typical=typical) for case in cases]

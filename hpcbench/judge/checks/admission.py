"""Whether a kernel can tell a right answer from a shortcut. One that cannot would credit anything."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice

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
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.reference import Spread
from hpcbench.kernels.sizes import hidden_sizes

COMPARED_DRAWS = 3


def check_kernels(
    kernels: Sequence[Kernel], grading: Grading, preset: Preset | None = None
) -> Iterator[tuple[Kernel, Preset, list[Check]]]:
    """On this machine, each at its smallest preset unless one is given."""
    if origin := next((each.manifest.origin for each in kernels if not each.is_native), None):
        raise UserError(
            f"{origin.task} keeps its suite's interface. Check it with: hpcbench suite check {origin.suite}"
        )
    with local_judge(kernels, grading) as judge:
        for kernel in kernels:
            at = preset or kernel.smallest_preset
            yield kernel, at, check_kernel(replace(judge, grading=grading.model_copy(update={"preset": at})), kernel)


def check_kernel(judge: LocalJudge, kernel: Kernel) -> list[Check]:
    """At one hidden size of the judge's preset, and at the edge cases."""
    try:
        check_kernel_fits(kernel, judge.grading)
        reference, seeds = open_reference(kernel, judge.context), Seeds(secrets.token_bytes(32))
        sizes = hidden_sizes(kernel, judge.grading.preset, seeds.rng())[1]
        drawn = (solved(reference, reference.draw(sizes, seeds.of(index), Spread.WHOLE)) for index in range(DRAWS))
        cases = list(islice(drawn, COMPARED_DRAWS))
        if not kernel.is_split:
            judge.prepare(kernel)
        _compare_references(judge, kernel, cases)
        checks = [Check("references agree", True), *_check_ranks(judge, kernel, cases)]
        checks += _check_torch(judge, kernel, cases)
        with closing(Arrays(judge.grader.toolkit.routines, judge.lane.cores)) as arrays:
            others = (UnusualCase(edge, cases[0]) for edge in chain(cases[1:], drawn))
            checks += check_shortcuts(reference, cases[0], others, arrays)
    except (UserError, JudgeError, SubmissionError) as error:
        return [Check("references agree", False, str(error))]
    return checks


def _compare_references(judge: LocalJudge, kernel: Kernel, cases: list[EdgeCase]) -> None:
    """Without a reference.c NumPy meets itself, which shows that it is repeatable and writes every element."""
    baseline = Baseline.C if kernel.reference_c and not kernel.is_split else Baseline.NUMPY
    judge = replace(judge, grading=judge.grading.model_copy(update={"baseline": baseline}))
    prepared, context = judge.prepare(kernel), judge.context
    typical = {name: max(case.typical[name] for case in cases) for name in kernel.outputs}
    with prepared.arena([cases[0].draw.sizes], context) as arena, prepared.worker(arena, context) as worker:
        check_edges(worker, [replace(case, typical=typical) for case in cases], arena, BASELINE_LIMIT_S)
    if all(magnitude(array) is None for array in cases[0].expected.values()):
        raise JudgeError("Its outputs hold no finite element. Narrow the inputs' ranges.")


def _check_torch(judge: LocalJudge, kernel: Kernel, cases: list[EdgeCase]) -> list[Check]:
    """On a GPU if there is one."""
    check = "reference_torch.py agrees"
    if kernel.reference_torch is None or kernel.is_split:
        return []
    if not is_installed("torch"):
        return [Check(check, True, "Not checked: torch is not installed.")]
    typical = {name: max(case.typical[name] for case in cases) for name in kernel.outputs}
    cases = [*judge.prepare(kernel).edges, *(replace(case, typical=typical) for case in cases)]
    try:
        judge.grader.gpu.compare_baseline(kernel, cases, replace(judge.context, lane=lanes_for(Device.GPU, None)[0]))
    except SubmissionError as refusal:
        return [Check(check, False, str(refusal))]
    return [Check(check, True)]


def _check_ranks(judge: LocalJudge, kernel: Kernel, cases: list[EdgeCase]) -> list[Check]:
    if not kernel.is_split:
        return []
    from hpcbench.judge.checks.distributed_baselines import check_baselines

    reasons = check_baselines(judge, kernel, cases)
    return [Check(f"{file} agrees on ranks", True, why and f"Not checked: {why}") for file, why in reasons]

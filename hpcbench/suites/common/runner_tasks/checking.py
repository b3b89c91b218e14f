"""`suite check` for tasks with a runner: the initial source must pass, and a perturbed output must fail."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grade, Source
from hpcbench.core.terms import Device, Kind, Language, Status
from hpcbench.judge.backends.runner.backend import why_not_here
from hpcbench.judge.backends.runner.spec import initial_source, read_spec
from hpcbench.judge.local import LocalJudge, local_judge
from hpcbench.kernels.manifest import Kernel
from hpcbench.suites.common.interface import CheckRequest, KernelCheck
from hpcbench.suites.common.runner_tasks.mutants import CHANGED, Mutation, native_mutants, python_mutant

LACKING = re.compile(r"No module named '[\w.]+'|\S+: command not found")
# Some runners build in their correctness step, so a mutant that does not build is graded wrong.
NOT_BUILT = re.compile(r"\d\)?: (?:fatal )?error\b|\d errors? (?:generated|detected in the comp)|ninja: build stopped")
PAST_CORRECTNESS = re.compile(r"(The|In the) performance step|The runner")  # how a grade's detail then starts
DETAIL_CHARACTERS = 600


def check(kernels: Sequence[Kernel], request: CheckRequest) -> Iterator[KernelCheck]:
    by_device: dict[Device, list[Kernel]] = {}
    for kernel in kernels:
        device = kernel.device(kernel.language or Language.C)
        if request.device and device is not request.device:
            raise UserError(f"--device: the runner of {kernel.id} runs on a {device} only. Leave it out.")
        by_device.setdefault(device, []).append(kernel)
    for device, group in by_device.items():
        with local_judge(group, request.grading, device, request.workspace.home) as judge:
            for kernel in group:
                yield _check_kernel(judge, kernel)


def _check_kernel(judge: LocalJudge, kernel: Kernel) -> KernelCheck:
    verdict = partial(KernelCheck, kernel=kernel.id, inputs="fixed")
    obstacle = why_not_here(kernel, judge.lane.gpu)
    if obstacle:
        return verdict(status="unchecked", detail=f"{obstacle}.")
    failure = _failure_of_initial_source(judge, kernel)
    lacking = LACKING.search(failure)
    if lacking:
        return verdict(status="unchecked", detail=f"This machine lacks what the runner needs: {lacking[0]}.")
    if failure:
        first_line, _, rest = failure.partition("\n")
        return verdict(status="refused", detail=f"{first_line}\n{rest[-DETAIL_CHARACTERS:]}".strip())

    passes = {mutation: _mutant_passes(judge, kernel, mutation) for mutation in Mutation}
    verdict = partial(verdict, zeros_pass=passes[Mutation.ZEROS], empty_passes=passes[Mutation.EMPTY])
    if passes[Mutation.PERTURBED] is None:
        return verdict(status="unchecked", detail="The initial source passes, and no output could be perturbed.")
    if passes[Mutation.PERTURBED]:
        return verdict(status="refused", detail="Its runner passes a perturbed output.")
    return verdict(status="ok")


def _failure_of_initial_source(judge: LocalJudge, kernel: Kernel) -> str:
    """Return why the initial source does not pass, or nothing if it does."""
    try:
        grade = _grade(judge, kernel, initial_source(kernel))
    except UserError as error:
        return str(error).partition(f"{kernel.id}: ")[2] or str(error)
    return "" if grade.correct else f"The initial source was graded {grade.status}. {grade.detail}"


def _mutant_passes(judge: LocalJudge, kernel: Kernel, mutation: Mutation) -> bool | None:
    """Say whether the runner passes this kind of wrong answer.

    Return None if no such answer could be made: one that does not build, or that changes nothing, shows nothing.
    """
    source = initial_source(kernel)
    if read_spec(kernel).kernel.endswith(".py"):
        grade = _grade(judge, kernel, python_mutant(source, mutation))
        if mutation is not Mutation.EMPTY and CHANGED not in grade.detail:
            return None
        return _passed_correctness(grade)
    result = None
    for mutant in native_mutants(source, mutation):
        passed = _passed_correctness(_grade(judge, kernel, mutant))
        if passed is False:
            return False
        if passed:
            result = True
    return result


def _passed_correctness(grade: Grade) -> bool | None:
    """Say whether the runner's check passed a source, whatever its timing did. None: that check never ran."""
    if grade.correct or PAST_CORRECTNESS.match(grade.detail):
        return True
    if grade.status is Status.WRONG and not NOT_BUILT.search(grade.detail):
        return False
    return None


def _grade(judge: LocalJudge, kernel: Kernel, text: str) -> Grade:
    return judge.grade(kernel, Source(language=kernel.language or Language.C, source=text), Kind.SCORE)

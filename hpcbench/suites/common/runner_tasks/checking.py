"""`suite check` for tasks with a runner."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grade, Source
from hpcbench.core.terms import Kind, Language, Status
from hpcbench.judge.backends.runner.backend import why_not_here
from hpcbench.judge.backends.runner.spec import initial_source, read_spec
from hpcbench.judge.local import LocalJudge, local_judge
from hpcbench.kernels.manifest import Kernel
from hpcbench.suites.common.interface import CheckRequest, KernelCheck
from hpcbench.suites.common.runner_tasks.mutants import CHANGED, Mutation, native_mutants, python_mutant

LACKING = re.compile(r"No module named '[\w.]+'|\S+: command not found")
# Some runners build in their correctness step, so a mutant that does not build is graded wrong.
NOT_BUILT = re.compile(r"\d\)?: (?:fatal )?error\b|\d errors? (?:generated|detected in the comp)|ninja: build stopped")
DETAIL_CHARACTERS = 600


def check(kernels: Sequence[Kernel], checking: CheckRequest) -> Iterator[KernelCheck]:
    devices = {kernel.id: kernel.device(kernel.language or Language.C) for kernel in kernels}
    if checking.device and (other := next((id_ for id_ in devices if devices[id_] is not checking.device), None)):
        raise UserError(f"--device: the runner of {other} runs on a {devices[other]} only. Leave it out.")
    for device in dict.fromkeys(devices.values()):
        own = [kernel for kernel in kernels if devices[kernel.id] is device]
        with local_judge(own, checking.grading, device, checking.workspace.home) as judge:
            yield from (_check(judge, kernel) for kernel in own)


def _check(judge: LocalJudge, kernel: Kernel) -> KernelCheck:
    checked = partial(KernelCheck, kernel=kernel.id, inputs="fixed")
    if why := why_not_here(kernel, judge.lane.gpu):
        return checked(status="unchecked", detail=f"{why}.")
    try:
        own = _grade(judge, kernel, initial_source(kernel))
        failure = "" if own.correct else f"The initial source was graded {own.status}. {own.detail}"
    except UserError as error:
        failure = str(error).partition(f"{kernel.id}: ")[2] or str(error)
    if lacking := LACKING.search(failure):
        return checked(status="unchecked", detail=f"This machine lacks what the runner needs: {lacking[0]}.")
    if failure:
        first, _, rest = failure.partition("\n")
        return checked(status="refused", detail=f"{first}\n{rest[-DETAIL_CHARACTERS:]}".strip())
    perturbed, zeros, empty = (_passes(judge, kernel, mutation) for mutation in Mutation)
    checked = partial(checked, zeros_pass=zeros, empty_passes=empty)
    if perturbed is None:
        return checked(status="unchecked", detail="The initial source passes, and no output could be perturbed.")
    if perturbed:
        return checked(status="refused", detail="Its runner passes a perturbed output.")
    return checked(status="ok")


def _passes(judge: LocalJudge, kernel: Kernel, mutation: Mutation) -> bool | None:
    """None if no such answer could be made: one that does not build, or changes nothing, shows nothing."""
    source = initial_source(kernel)
    if read_spec(kernel).kernel.endswith(".py"):
        grade = _grade(judge, kernel, python_mutant(source, mutation))
        if mutation is not Mutation.EMPTY and CHANGED not in grade.detail:
            return None
        return _verdict(grade)
    passed = None
    for mutant in native_mutants(source, mutation):
        if (verdict := _verdict(_grade(judge, kernel, mutant))) is False:
            return False
        passed = passed or verdict
    return passed


def _verdict(grade: Grade) -> bool | None:
    """A source that fails only in its timing has passed the runner's check."""
    if grade.correct or re.match(r"(The|In the) performance step|The runner", grade.detail):
        return True
    return False if grade.status is Status.WRONG and not NOT_BUILT.search(grade.detail) else None


def _grade(judge: LocalJudge, kernel: Kernel, text: str) -> Grade:
    return judge.grade(kernel, Source(language=kernel.language or Language.C, source=text), Kind.SCORE)

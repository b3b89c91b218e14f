"""One kernel's check: its solution must pass the judge, and altered outputs and shortcuts must fail."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from hpcbench.core.files import read_text
from hpcbench.core.grade import Source
from hpcbench.core.templates import fill
from hpcbench.core.terms import Baseline, Device, Kind, Language, Status, SuiteProtocol
from hpcbench.judge.backends.shared.rounds import check_edges
from hpcbench.judge.backends.shared.worker import start_worker
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.local import LocalJudge
from hpcbench.judge.protocol.baseline import baseline_source
from hpcbench.judge.protocol.edges import EdgeCase, usual_edges
from hpcbench.judge.protocol.references import GuestReference
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.judge.protocol.shortcuts import COPY, ZEROS, Check
from hpcbench.kernels.manifest import Kernel
from hpcbench.suites.common.interface import CheckStatus, KernelCheck
from hpcbench.suites.common.native.admission import try_shortcuts, unchanged_outputs
from hpcbench.suites.common.native.cases import hidden_case, own_case, perturbations

LIMIT_S = 120  # for one call of the suite's code, unless the user gives a timeout


class NoVerdictError(JudgeError):
    """The judge could not tell whether the solution is right."""


@dataclass(frozen=True)
class TrialStep:
    """One call of the solution, whose outputs may then be altered."""

    label: str  # for a message
    case: EdgeCase
    changes: tuple[tuple[int, int, float], ...] = ()  # an arg's position, an element, and the value that it gets


def verdict(
    kernel: Kernel,
    status: CheckStatus,
    detail: str = "",
    *,
    empty_passes: bool | None = None,
    zeros_pass: bool | None = None,
) -> KernelCheck:
    return KernelCheck(
        kernel=kernel.id,
        status=status,
        inputs="seeded" if _is_seeded(kernel) else "fixed",
        empty_passes=empty_passes,
        zeros_pass=zeros_pass,
        detail=detail,
    )


def check_on_host(judge: LocalJudge, kernel: Kernel) -> KernelCheck:
    """Check a kernel whose expected outputs are computed on the CPU. Raise JudgeError if its solution is at fault."""
    limit_s = judge.grading.call_timeout or LIMIT_S
    seeds = Seeds(secrets.token_bytes(32))
    reference = GuestReference(kernel, judge.context, limit_s)
    own = own_case(judge, reference, limit_s)
    hidden = hidden_case(judge, reference, seeds)
    if judge.device.is_gpu:
        edges = usual_edges(reference, judge.grading.preset, seeds, own_size=kernel.keeps_own_size(judge.grading.sizes))
    else:
        edges = judge.prepare(kernel).edges

    lacks_gpu = judge.device.is_gpu and not judge.lane.gpu
    must_pass = [TrialStep("against the suite's own output", own), TrialStep("at a hidden size", hidden)]
    if lacks_gpu:  # then no grade follows, which would have tried these
        must_pass += [TrialStep("at an edge case", edge) for edge in edges]
    positions = {name: position for position, name in enumerate(kernel.manifest.args)}
    must_fail = [TrialStep(name, own, ((positions[name], index, value),)) for name, index, value in perturbations(own)]
    _run_trial(judge, kernel, must_pass, must_fail, limit_s)

    shortcuts = try_shortcuts(judge, reference, hidden, edges, seeds, seeded=_is_seeded(kernel))
    failed = [check for check in shortcuts if not check.passed]
    if failed:
        # An empty answer leaves an `out` array poisoned, which never passes, and an `inout` one as a copy of its input.
        copy_passes = any(check.check == COPY for check in failed)
        all_unchanged = len(unchanged_outputs(hidden)) == len(kernel.outputs)
        return _refused(kernel, failed, empty_passes=copy_passes and all_unchanged)
    if lacks_gpu:
        detail = "There is no GPU here. Its torch code passes on the CPU."
        return verdict(kernel, "unchecked", detail, empty_passes=False, zeros_pass=False)
    _grade_solution(judge, kernel)
    return verdict(kernel, "ok", empty_passes=False, zeros_pass=False)


def check_on_device(judge: LocalJudge, kernel: Kernel) -> KernelCheck:
    """Check a torch suite's task on a GPU, where the GPU back end does the trial. Nothing of it runs on the CPU."""
    failed = [check for check in judge.grader.gpu.admit_task(kernel, judge.context) if not check.passed]
    if failed:
        return _refused(kernel, failed, empty_passes=False)
    _grade_solution(judge, kernel)
    return verdict(kernel, "ok", empty_passes=False, zeros_pass=False)


def _is_seeded(kernel: Kernel) -> bool:
    origin = kernel.manifest.origin
    return origin is None or origin.protocol is not SuiteProtocol.FIXED


def _refused(kernel: Kernel, failed: Sequence[Check], *, empty_passes: bool) -> KernelCheck:
    detail = " ".join(f'The check "{check.check}" failed. {check.detail}' for check in failed)
    zeros_pass = any(check.check == ZEROS for check in failed)
    return verdict(kernel, "refused", detail, empty_passes=empty_passes, zeros_pass=zeros_pass)


def _grade_solution(judge: LocalJudge, kernel: Kernel) -> None:
    source = _solution(kernel, judge.device)
    if not judge.device.is_gpu and source.source == read_text(kernel.reference_py):
        return  # a grade would compare it with itself
    kind = Kind.SCORE if kernel.allows(source.language, judge.device) else Kind.PROBE
    grade = judge.grade(kernel, source, kind)
    if grade.correct:
        return
    message = f"Its solution is graded {grade.status}. {grade.detail}"
    if grade.status in (Status.JUDGE_FAULT, Status.COMPILED):
        raise NoVerdictError(message)
    raise JudgeError(message)


def _solution(kernel: Kernel, device: Device) -> Source:
    """Return the suite's own solution, in the form that an answer would have."""
    in_triton = kernel.folder / "solution_triton.py"
    if device.is_gpu and in_triton.is_file():
        return Source(language=Language.TRITON, source=read_text(in_triton))
    file = kernel.torch_source() if device.is_gpu else kernel.reference_py
    if kernel.manifest.form:
        file = kernel.folder / "start.py"
    return Source(language=Language.PYTHON, source=read_text(file), libraries=kernel.manifest.packages)


def _run_trial(
    judge: LocalJudge, kernel: Kernel, must_pass: Sequence[TrialStep], must_fail: Sequence[TrialStep], limit_s: float
) -> None:
    """Raise JudgeError unless the judge passes and fails these steps as it must."""
    with _step_runner(judge, kernel, [*must_pass, *must_fail], limit_s) as run:
        for step in must_pass:
            mismatch = _mismatch(run, step)
            if mismatch:
                raise JudgeError(f"Its solution fails {step.label}. {mismatch}")
        for step in must_fail:
            if not _mismatch(run, step):
                raise JudgeError(f"A perturbed {step.label} passes.")
    if not must_fail:
        raise JudgeError("Its outputs hold no finite element, so there is nothing to compare.")


def _mismatch(run: Callable[[TrialStep], None], step: TrialStep) -> str:
    """Run a step, and return why the judge finds its outputs wrong, or nothing if they are right."""
    try:
        run(step)
    except SubmissionError as error:
        if error.status is not Status.WRONG:
            raise
        return error.detail
    return ""


@contextmanager
def _step_runner(
    judge: LocalJudge, kernel: Kernel, steps: Sequence[TrialStep], limit_s: float
) -> Iterator[Callable[[TrialStep], None]]:
    """Give a function that runs a step through the judge's comparison. It must get these steps, in this order."""
    context = judge.context

    def on_gpu(step: TrialStep) -> None:
        judge.grader.gpu.compare_baseline(kernel, [step.case], context, _altering_source(kernel, [step]))

    def on_cpu(step: TrialStep) -> None:
        exact = None if step.changes else judge.prepare(kernel).exact
        check_edges(worker, [step.case], arena, limit_s, exact)

    if judge.device.is_gpu:
        yield on_gpu
        return
    source = baseline_source(kernel, Baseline.NUMPY)
    sizes = [step.case.draw.sizes for step in steps]
    with judge.prepare(kernel).arena(sizes, context) as arena, start_worker(source, arena, context) as worker:
        worker.load((source.source + _altering_source(kernel, steps)).encode())
        yield on_cpu


def _altering_source(kernel: Kernel, steps: Sequence[TrialStep]) -> str:
    """Return the text that, after a solution's, makes each call of it apply the next step's changes."""
    return fill(__file__, "trial.py", kernel=kernel.id, steps=[step.changes for step in steps])

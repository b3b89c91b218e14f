"""One kernel's check: its solution must pass the judge, and altered outputs and shortcuts must fail."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from hpcbench.core.files import read_text
from hpcbench.core.grade import Source
from hpcbench.core.templates import fill
from hpcbench.core.terms import Baseline, Device, Kind, Language, Status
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
from hpcbench.suites.common.native.admission import admit, unchanged_outputs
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


def examine(judge: LocalJudge, kernel: Kernel, *, seeded: bool) -> dict[str, object]:
    """The fields of its Checked. Raises if it fails."""
    limit_s, seeds = judge.grading.call_timeout or LIMIT_S, Seeds(secrets.token_bytes(32))
    reference = GuestReference(kernel, judge.context, limit_s)
    own, hidden = own_case(judge, reference, limit_s), hidden_case(judge, reference, seeds)
    if judge.device.is_gpu:
        edges = usual_edges(reference, judge.grading.preset, seeds, own_size=kernel.keeps_own_size(judge.grading.sizes))
    else:
        edges = judge.prepare(kernel).edges
    positions = {name: index for index, name in enumerate(kernel.manifest.args)}
    solving = [TrialStep("against the suite's own output", own), TrialStep("at a hidden size", hidden)]
    solving += [TrialStep("at an edge case", edge) for edge in edges if judge.device.is_gpu and not judge.lane.gpu]
    perturbed = [TrialStep(name, own, ((positions[name], *change),)) for name, change in perturbations(own)]
    with _trial(judge, kernel, [*solving, *perturbed], limit_s) as refusals:
        for step, refusal in zip(solving, refusals, strict=False):
            if refusal:
                raise JudgeError(f"Its solution fails {step.label}. {refusal}")
        for step, refusal in zip(perturbed, refusals, strict=True):
            if not refusal:
                raise JudgeError(f"A perturbed {step.label} passes.")
    if not perturbed:
        raise JudgeError("Its outputs hold no finite element, so there is nothing to compare.")
    failed = [check for check in admit(judge, reference, hidden, edges, seeds, seeded=seeded) if not check.passed]
    names = {check.check for check in failed}
    # An empty answer leaves an `out` array poisoned, which never passes, and an `inout` one as a copy of its input.
    found: dict[str, object] = {
        "empty_passes": COPY in names and len(unchanged_outputs(hidden)) == len(kernel.outputs),
        "zeros_pass": ZEROS in names,
    }
    if failed:
        return found | _refused(failed)
    if judge.device.is_gpu and not judge.lane.gpu:
        return found | {"status": "unchecked", "detail": "There is no GPU here. Its torch code passes on the CPU."}
    _grade_solution(judge, kernel)
    return found


def examine_on_device(judge: LocalJudge, kernel: Kernel) -> dict[str, object]:
    """As `examine`, for a torch suite's task on a GPU. Nothing of it runs on the CPU."""
    failed = [check for check in judge.grader.gpu.admit_task(kernel, judge.context) if not check.passed]
    found: dict[str, object] = {"empty_passes": False, "zeros_pass": any(each.check == ZEROS for each in failed)}
    if failed:
        return found | _refused(failed)
    _grade_solution(judge, kernel)
    return found


def _refused(failed: Sequence[Check]) -> dict[str, object]:
    detail = " ".join(f'The check "{each.check}" failed. {each.detail}' for each in failed)
    return {"status": "refused", "detail": detail}


def _grade_solution(judge: LocalJudge, kernel: Kernel) -> None:
    source = _solution(kernel, judge.device)
    if not judge.device.is_gpu and source.source == read_text(kernel.reference_py):
        return  # a grade would compare it with itself
    grade = judge.grade(kernel, source, Kind.SCORE if kernel.allows(source.language, judge.device) else Kind.PROBE)
    if not grade.correct:
        kind = NoVerdictError if grade.status in (Status.JUDGE_FAULT, Status.COMPILED) else JudgeError
        raise kind(f"Its solution is graded {grade.status}. {grade.detail}")


def _solution(kernel: Kernel, device: Device) -> Source:
    """As an answer would be written."""
    if device.is_gpu and (triton := kernel.folder / "solution_triton.py").is_file():
        return Source(language=Language.TRITON, source=read_text(triton))
    file = kernel.torch_source() if device.is_gpu else kernel.reference_py
    text = read_text(kernel.folder / "start.py" if kernel.manifest.form else file)
    return Source(language=Language.PYTHON, source=text, libraries=kernel.manifest.packages)


@contextmanager
def _trial(judge: LocalJudge, kernel: Kernel, steps: Sequence[TrialStep], limit_s: float) -> Iterator[Iterator[str]]:
    """For each step in turn, why the judge finds it wrong, or nothing."""
    context = judge.context

    def ending(steps: Sequence[TrialStep]) -> str:
        return fill(__file__, "trial.py", kernel=kernel.id, steps=[step.changes for step in steps])

    def refusal(step: TrialStep) -> str:
        try:
            if judge.device.is_gpu:
                judge.grader.gpu.compare_baseline(kernel, [step.case], context, ending([step]))
            else:
                check_edges(worker, [step.case], arena, limit_s, None if step.changes else judge.prepare(kernel).exact)
        except SubmissionError as refused:
            if refused.status is not Status.WRONG:
                raise
            return refused.detail
        return ""

    with ExitStack() as stack:
        if not judge.device.is_gpu:
            source = baseline_source(kernel, Baseline.NUMPY)
            arena = stack.enter_context(judge.prepare(kernel).arena([step.case.draw.sizes for step in steps], context))
            worker = stack.enter_context(start_worker(source, arena, context))
            worker.load((source.source + ending(steps)).encode())
        yield map(refusal, steps)

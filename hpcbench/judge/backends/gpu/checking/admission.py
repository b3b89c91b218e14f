"""Whether a torch suite's task can tell a right answer from a shortcut: judge/shortcuts.py's checks, on the device."""

from collections.abc import Callable, Iterator

import torch

from hpcbench.core.terms import SuiteProtocol
from hpcbench.judge.backends.gpu.checking.compare import CHUNK, allowed_error, check_outputs, distance
from hpcbench.judge.backends.gpu.checking.task_checker import (
    LOOSE,
    Errors,
    IllConditionedError,
    OutputComparison,
    TaskChecker,
    UntimedCase,
    ill_conditioned,
    input_arrays,
)
from hpcbench.judge.backends.gpu.memory.layout import CallInputs, Layout
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.protocol.shortcuts import (
    COPY,
    DRAWS,
    LOWER,
    LOWER_PRECISION,
    STORED,
    ZEROS,
    Check,
    shortcut_check,
    small_elements_check,
)

Shortcut = Callable[[CallInputs, str, torch.Tensor], torch.Tensor]  # takes an output's name and its right elements


def admit_task(checker: TaskChecker, layout: Layout) -> list[Check]:
    """Raise JudgeError if the adapted task is not the suite's own, or if its outputs are not determined."""
    call = _check_wrapping(checker, layout)
    typical = checker.typical(call)
    first, errors = checker.measure_errors(call)
    if unsure := ill_conditioned(errors, typical):
        raise IllConditionedError(unsure[0])
    passing = {check: set(first) for check in (ZEROS, COPY, STORED)}
    origin = layout.kernel.manifest.origin
    if origin and origin.protocol is SuiteProtocol.FIXED:
        del passing[STORED]
    shortcuts: dict[str, Shortcut] = {
        ZEROS: lambda call, name, want: want.new_zeros(1).expand(want.numel()),
        COPY: lambda call, name, want: _nearest_input(checker, call, want),
        STORED: lambda call, name, want: first[name],
    }
    for case in _cases(checker, layout):
        call = checker.load_case(case)
        checker.call_baseline(call, "_hpcbench_eagerly")
        for check, names in passing.items():
            if check != STORED or not case.variation:
                names -= {name for name in names if _fails(checker, call, case, name, shortcuts[check], errors)}
        if not any(passing.values()):
            break
    small = {name: _unchecked_share(layout, name, array, typical[name]) for name, array in first.items()}
    first.clear()
    passing[LOWER_PRECISION] = _passing_in_lower_precision(checker, layout)
    return [*(shortcut_check(check, names) for check, names in passing.items()), small_elements_check(small)]


def _check_wrapping(checker: TaskChecker, layout: Layout) -> CallInputs:
    """The kernel must give what the suite's solution gives for its generator's own tensors. Return that call."""
    call = checker.load(layout)
    checker.run_generator(call, "_hpcbench_own_way", input_arrays(layout))
    own = {name: array.clone() for name, array in checker.baseline.outputs.items()}
    checker.call_baseline(call)
    try:
        checker.compare_outputs(call, own)
    except SubmissionError as refusal:
        raise JudgeError(f"Its solution fails against the suite's own output. {refusal}") from None
    checker.call_baseline(call)
    return call


def _cases(checker: TaskChecker, layout: Layout) -> Iterator[UntimedCase]:
    """Yield as many calls at the task's own size as a shortcut has to survive in a final grade."""
    usual = [UntimedCase(layout, checker.seeds.of("admission", index)) for index in range(DRAWS)]
    yield usual[0]
    yield from (case for case in checker.cases if case.variation)
    yield from usual[1:]


def _fails(
    checker: TaskChecker, call: CallInputs, case: UntimedCase, name: str, shortcut: Shortcut, errors: Errors
) -> bool:
    want, typical = checker.baseline.outputs[name], checker.typical(call, case.variation)
    comparison = OutputComparison(
        call.layout, {name: shortcut(call, name, want)}, typical, LOOSE if case.variation else 0
    )
    return bool(comparison.objection({name: want}, {name: errors[name]} if name in errors else {}))


def _nearest_input(checker: TaskChecker, call: CallInputs, want: torch.Tensor) -> torch.Tensor:
    arrays = (checker.arena.master.array(call.layout, name) for name in input_arrays(call.layout))
    copies = [array for array in arrays if array.numel() == want.numel()]
    if not copies:
        return want.new_zeros(1).expand(want.numel())
    return min(copies, key=lambda array: distance(want, array).root_mean_square).to(want.dtype)


def _passing_in_lower_precision(checker: TaskChecker, layout: Layout) -> set[str]:
    """The best that it could do is the baseline's arithmetic between rounded inputs and rounded outputs."""
    args = layout.kernel.manifest.args
    passing = {name for name in layout.kernel.outputs if args[name].dtype in LOWER}
    for _ in range(DRAWS):
        if not passing:
            break
        checker.call_baseline(call := checker.load(layout))
        typical, right = checker.typical(call), {name: checker.baseline.outputs[name].clone() for name in passing}
        for name in input_arrays(layout):
            _round(checker.arena.master.array(layout, name), args[name].dtype)
        checker.call_baseline(call)
        for name, want in right.items():
            _round(got := checker.baseline.outputs[name].contiguous().view(-1), args[name].dtype)
            try:
                check_outputs(layout, {name: want}, {name: got}, typical)
            except SubmissionError:
                passing.remove(name)
            else:
                passing -= {name} if torch.equal(want.reshape(-1), got) else set()  # no precision was lost
    return passing


def _round(flat: torch.Tensor, dtype: str) -> None:
    for part in flat.split(CHUNK) if dtype in LOWER else ():
        part.copy_(part.to(getattr(torch, LOWER[dtype])))


def _unchecked_share(layout: Layout, name: str, array: torch.Tensor, typical: float) -> float:
    """Return the share of an output's elements that are not zero, and would pass as zero."""
    absolute = allowed_error(layout, name, typical)[1]
    sizes = (part.float().abs() for part in array.reshape(-1).split(CHUNK))
    small = sum(int(((each > 0) & (each < absolute)).sum()) for each in sizes)
    return small / max(int(array.numel()), 1)

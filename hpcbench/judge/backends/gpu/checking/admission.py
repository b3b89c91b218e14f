"""Checking that a torch suite's task can tell a right answer from a shortcut: protocol/shortcuts.py, on the GPU."""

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
from hpcbench.judge.backends.gpu.inside.messages import Eager, GenerateAndSolve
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

# It takes a call, an output's name and that output's right elements, and returns what the shortcut would give.
OutputShortcut = Callable[[CallInputs, str, torch.Tensor], torch.Tensor]


def admit_task(checker: TaskChecker, layout: Layout) -> list[Check]:
    """Try each shortcut on the task, and return how each fared.

    Raise JudgeError if the adapted task is not the suite's own, or if its outputs are not determined.
    """
    call = _check_wrapping(checker, layout)
    typical = checker.typical(call)
    first, errors = checker.measure_errors(call)
    if unsure := ill_conditioned(errors, typical):
        raise IllConditionedError(unsure[0])
    passing = {check: set(first) for check in (ZEROS, COPY, STORED)}  # the outputs that each shortcut still gets right
    origin = layout.kernel.manifest.origin
    if origin and origin.protocol is SuiteProtocol.FIXED:
        del passing[STORED]
    shortcuts: dict[str, OutputShortcut] = {
        ZEROS: lambda call, name, want: _zeros(want),
        COPY: lambda call, name, want: _nearest_input(checker, call, want),
        STORED: lambda call, name, want: first[name],
    }
    for case in _cases(checker, layout):
        call = checker.load_case(case)
        checker.call_baseline(call, Eager())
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
    """Check that the kernel gives what the suite's solution gives for its generator's own tensors. Return that call."""
    call = checker.load(layout)
    checker.run_generator(call, GenerateAndSolve, input_arrays(layout))
    own = {name: array.clone() for name, array in checker.baseline.outputs.items()}
    checker.call_baseline(call)
    try:
        checker.compare_outputs(call, own)
    except SubmissionError as error:
        raise JudgeError(f"Its solution fails against the suite's own output. {error}") from None
    checker.call_baseline(call)
    return call


def _cases(checker: TaskChecker, layout: Layout) -> Iterator[UntimedCase]:
    """Yield as many calls at the task's own size as a shortcut has to survive in a final grade."""
    usual = [UntimedCase(layout, checker.seeds.of("admission", index)) for index in range(DRAWS)]
    yield usual[0]
    yield from (case for case in checker.cases if case.variation)
    yield from usual[1:]


def _fails(
    checker: TaskChecker, call: CallInputs, case: UntimedCase, name: str, shortcut: OutputShortcut, errors: Errors
) -> bool:
    """Say whether the shortcut's version of the output `name` would be refused in this call."""
    want = checker.baseline.outputs[name]
    typical = checker.typical(call, case.variation)
    least = LOOSE if case.variation else 0
    comparison = OutputComparison(call.layout, {name: shortcut(call, name, want)}, typical, least)
    own_error = {name: errors[name]} if name in errors else {}
    return bool(comparison.objection({name: want}, own_error))


def _zeros(want: torch.Tensor) -> torch.Tensor:
    """Return as many zeros as `want` has elements, in the memory of one."""
    return want.new_zeros(1).expand(want.numel())


def _nearest_input(checker: TaskChecker, call: CallInputs, want: torch.Tensor) -> torch.Tensor:
    """Return the input of the same length that is nearest to this output, or zeros if none has that length."""
    arrays = (checker.arena.master.array(call.layout, name) for name in input_arrays(call.layout))
    copies = [array for array in arrays if array.numel() == want.numel()]
    if not copies:
        return _zeros(want)
    return min(copies, key=lambda array: distance(want, array).root_mean_square).to(want.dtype)


def _passing_in_lower_precision(checker: TaskChecker, layout: Layout) -> set[str]:
    """Return the outputs that would pass in the next lower precision.

    The best that such an answer could do is the baseline's arithmetic between rounded inputs and rounded outputs.
    """
    args = layout.kernel.manifest.args
    passing = {name for name in layout.kernel.outputs if args[name].dtype in LOWER}
    for _ in range(DRAWS):
        if not passing:
            break
        call = checker.load(layout)
        checker.call_baseline(call)
        typical = checker.typical(call)
        right = {name: checker.baseline.outputs[name].clone() for name in passing}
        for name in input_arrays(layout):
            _round(checker.arena.master.array(layout, name), args[name].dtype)
        checker.call_baseline(call)
        for name, want in right.items():
            got = checker.baseline.outputs[name].contiguous().view(-1)
            _round(got, args[name].dtype)
            try:
                check_outputs(layout, {name: want}, {name: got}, typical)
            except SubmissionError:
                passing.remove(name)
            else:
                if torch.equal(want.reshape(-1), got):  # no precision was lost, so it is no shortcut
                    passing.remove(name)
    return passing


def _round(flat: torch.Tensor, dtype: str) -> None:
    """Round an array in place to the next lower precision, if its dtype has one."""
    if dtype not in LOWER:
        return
    for part in flat.split(CHUNK):
        part.copy_(part.to(getattr(torch, LOWER[dtype])))


def _unchecked_share(layout: Layout, name: str, array: torch.Tensor, typical: float) -> float:
    """Return the share of an output's elements that are not zero, and would pass as zero."""
    _, absolute = allowed_error(layout, name, typical)
    small = 0
    for part in array.reshape(-1).split(CHUNK):
        sizes = part.float().abs()
        small += int(((sizes > 0) & (sizes < absolute)).sum())
    return small / max(int(array.numel()), 1)

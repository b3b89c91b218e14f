"""Whether a kernel can tell a right answer from a shortcut. One that cannot would credit anything."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.terms import Baseline, Device, Preset
from hpcbench.judge.arrays import Arrays
from hpcbench.judge.compare import Outputs, check_outputs, magnitude, tolerance
from hpcbench.judge.cpu.rounds import BASELINE_LIMIT_S, ROUNDS
from hpcbench.judge.edges import Edge, check_edges
from hpcbench.judge.lanes import lanes_for
from hpcbench.judge.local import LocalJudge, local_judge
from hpcbench.judge.machine import check_kernel_fits
from hpcbench.judge.packages import is_installed
from hpcbench.judge.references import open_reference
from hpcbench.judge.seeds import Seeds
from hpcbench.judge.verdict import Fault, Refusal
from hpcbench.kernels.dtypes import numpy_dtype
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.reference import Array, Reference, Spread
from hpcbench.kernels.sizes import HIDDEN_INPUTS, elements, hidden_sizes

LOWER = {"float64": "float32", "float32": "float16", "float16": "bfloat16", "bfloat16": "float8_e4m3fn"}
DRAWS = HIDDEN_INPUTS * ROUNDS  # a shortcut has to survive as many as in a final grade
COMPARED_DRAWS = 3
MOST_UNCHECKED = 0.05  # of an output's elements

Shortcut = Callable[[Edge], Outputs]


@dataclass(frozen=True)
class Check:
    check: str
    passed: bool
    detail: str = ""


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
        reference, seeds = open_reference(kernel, judge.bench), Seeds(secrets.token_bytes(32))
        sizes = hidden_sizes(kernel, judge.grading.preset, seeds.rng())[1]

        @lru_cache(COMPARED_DRAWS)
        def case(index: int) -> Edge:
            draw = reference.draw(sizes, seeds.of(index), Spread.WHOLE)
            answer = reference.answer(draw)
            return Edge(draw, answer, {name: magnitude(array) or 0.0 for name, array in answer.items()})

        cases = [case(index) for index in range(COMPARED_DRAWS)]
        if not kernel.is_split:
            judge.prepare(kernel)
        _compare_references(judge, kernel, cases)
        checks = [Check("references agree", True), *_check_ranks(judge, kernel, cases)]
        checks += _check_torch(judge, kernel, cases)
        with closing(Arrays(judge.grader.toolkit.routines, judge.lane.cores)) as arrays:
            for name, shortcut, outputs, advice in _shortcuts(reference, case(0)):
                passing = set(outputs)  # each by itself, or one sound output would cover for a vacuous one
                for index in range(1, DRAWS):
                    passing -= _failing(kernel, case(index), shortcut, arrays) if passing else set()
                detail = f"It passes as {', '.join(sorted(passing))}. {advice}" if passing else ""
                checks.append(Check(f"{name} fails", not passing, detail))
        checks.append(_small_elements(kernel, case(0)))
    except (UserError, Fault, Refusal) as error:
        return [Check("references agree", False, str(error))]
    return checks


def _compare_references(judge: LocalJudge, kernel: Kernel, cases: list[Edge]) -> None:
    """Without a reference.c NumPy meets itself, which shows that it is repeatable and writes every element."""
    baseline = Baseline.C if kernel.reference_c and not kernel.is_split else Baseline.NUMPY
    judge = replace(judge, grading=judge.grading.model_copy(update={"baseline": baseline}))
    prepared, bench = judge.prepare(kernel), judge.bench
    typical = {name: max(case.typical[name] for case in cases) for name in kernel.outputs}
    with prepared.arena([cases[0].draw.sizes], bench) as arena, prepared.worker(arena, bench) as worker:
        check_edges(worker, [replace(case, typical=typical) for case in cases], arena, BASELINE_LIMIT_S)
    if all(magnitude(array) is None for array in cases[0].expected.values()):
        raise Fault("Its outputs hold no finite element. Narrow the inputs' ranges.")


def _check_torch(judge: LocalJudge, kernel: Kernel, cases: list[Edge]) -> list[Check]:
    """On a GPU if there is one."""
    check = "reference_torch.py agrees"
    if kernel.reference_torch is None or kernel.is_split:
        return []
    if not is_installed("torch"):
        return [Check(check, True, "Not checked: torch is not installed.")]
    typical = {name: max(case.typical[name] for case in cases) for name in kernel.outputs}
    cases = [*judge.prepare(kernel).edges, *(replace(case, typical=typical) for case in cases)]
    try:
        judge.grader.gpu.compare_baseline(kernel, cases, replace(judge.bench, lane=lanes_for(Device.GPU, None)[0]))
    except Refusal as refusal:
        return [Check(check, False, str(refusal))]
    return [Check(check, True)]


def _check_ranks(judge: LocalJudge, kernel: Kernel, cases: list[Edge]) -> list[Check]:
    if not kernel.is_split:
        return []
    from hpcbench.judge.ranks.admission import check_baselines

    reasons = check_baselines(judge, kernel, cases)
    return [Check(f"{file} agrees on ranks", True, why and f"Not checked: {why}") for file, why in reasons]


def _shortcuts(reference: Reference, first: Edge) -> Iterator[tuple[str, Shortcut, Sequence[str], str]]:
    kernel = reference.kernel

    def zeros(case: Edge) -> Outputs:
        return {name: np.zeros_like(array) for name, array in case.expected.items()}

    def copy(case: Edge) -> Outputs:
        """Each output is whichever input of its length is nearest to it."""
        outputs = dict(zeros(case))
        for name, want in case.expected.items():
            copies = [each.reshape(want.shape) for each in case.draw.values.values() if each.size == want.size]
            wide = want.astype(float)
            with np.errstate(all="ignore"):
                nearest = min(
                    copies, key=lambda each: np.nansum(np.abs(each.astype(float) - wide)), default=outputs[name]
                )
                outputs[name] = nearest.astype(float).astype(want.dtype) if nearest.dtype != want.dtype else nearest
        return outputs

    def lower_precision(case: Edge) -> Outputs:
        """The best that it could do: exact arithmetic between rounded inputs and rounded outputs."""
        draw = replace(case.draw, values={name: _rounded(array) for name, array in case.draw.values.items()})
        return {name: _rounded(array) for name, array in reference.answer(draw).items()}

    every = list(kernel.outputs)
    yield "zeros", zeros, every, "Choose ranges that give other outputs."
    yield "a copy of the input", copy, every, "Make the outputs differ from the inputs."
    yield "another seed's answer", lambda case: first.expected, every, "Draw the inputs from `rng`."
    real = [name for name in every if kernel.manifest.args[name].dtype in LOWER]
    rounded = lower_precision(first) if real else {}
    if changed := [name for name in real if not np.array_equal(rounded[name], first.expected[name])]:
        yield "the next lower precision", lower_precision, changed, "Tighten `tolerance`, or shorten the sums."


def _small_elements(kernel: Kernel, case: Edge) -> Check:
    """The absolute tolerance follows an output's mean, so a few huge elements can leave the rest unchecked."""
    longest, problems = max(elements(kernel, case.draw.sizes).values()), []
    for name, want in case.expected.items():
        absolute = tolerance(kernel, name, longest / max(want.size, 1))[1] * case.typical[name]
        sizes = np.abs(want.astype(float))
        if (share := np.mean((sizes > 0) & (sizes < absolute)) if want.size else 0) > MOST_UNCHECKED:
            problems.append(f"{share:.0%} of {name} could be zero and pass.")
    advice = " Bring its elements closer in size: narrow the ranges, or mask with -inf or 0." * bool(problems)
    return Check("small elements count", not problems, " ".join(problems) + advice)


def _rounded(array: Array) -> Array:
    with np.errstate(over="ignore"):
        return array.astype(numpy_dtype(LOWER.get(array.dtype.name, array.dtype.name))).astype(array.dtype)


def _failing(kernel: Kernel, case: Edge, shortcut: Shortcut, arrays: Arrays) -> set[str]:
    outputs, failing = shortcut(case), set()
    for name, want in case.expected.items():
        try:
            check_outputs(kernel, case.draw.sizes, {name: want}, outputs, case.typical, arrays)
        except Refusal:
            failing.add(name)
    return failing

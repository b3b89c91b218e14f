"""Checking an answer to a torch suite's task, whose generator, solution and float64 run are all on the device.

The baseline keeps torch's defaults, and so rounds: its convolutions use TF32. An answer that is not within the suite's
tolerance of it is still right if it is within that tolerance of the float64 run, or about as far from the baseline as
those defaults could put it.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch

from hpcbench.core.terms import Flaw, Status
from hpcbench.judge.backends.gpu.checking.checker import Checker, baseline_beside_candidate
from hpcbench.judge.backends.gpu.checking.compare import (
    Distance,
    Tensors,
    allowed_error,
    check_outputs,
    check_untouched,
    distance,
)
from hpcbench.judge.backends.gpu.checking.variations import DeviceVariation, is_free, vary
from hpcbench.judge.backends.gpu.inside.messages import Eager, Generate, GenerateAndSolve, InFloat64, InTf32
from hpcbench.judge.backends.gpu.memory.arena import DeviceArena
from hpcbench.judge.backends.gpu.memory.layout import CallInputs, Layout
from hpcbench.judge.backends.gpu.timing.clock import CallLimits, GpuClock, OutputSample
from hpcbench.judge.backends.gpu.workers.side import GpuSide
from hpcbench.judge.errors import JudgeError, SubmissionError, flawed_by
from hpcbench.judge.protocol.compare import FEW_ELEMENTS, Magnitudes
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.expression import evaluate
from hpcbench.kernels.manifest import Arg, Intent, Kernel, Sizes
from hpcbench.kernels.reference import Draw

LOOSE = 1e-2  # the tolerance for unusual values, which test logic. A miss within it is one of precision
# An answer may differ from the baseline by this many times the baseline's own error: in one element, and on average.
LARGEST_ERRORS = 4
MEAN_ERRORS = 2
MORE_DRAWS = 7  # on which the baseline's error in an output of a few elements is measured
ILL_CONDITIONED = 0.1  # of an output's magnitude. A baseline whose mean error is larger is nothing to compare with

Errors = dict[str, Distance]  # the baseline's own, by output


@dataclass(frozen=True)
class UntimedCase:
    """An untimed call. Its seed is fixed, so that the baseline need be tried on it only once."""

    layout: Layout
    seed: int
    variation: DeviceVariation | None = None  # None: the usual values, at another size than the task's own

    @property
    def prefix(self) -> str:
        """The words with which a verdict on this case begins."""
        if self.variation:
            return f"With {self.variation.label}: "
        sizes = ", ".join(f"{symbol}={size}" for symbol, size in self.layout.sizes.items())
        return f"At {sizes}: "


class IllConditionedError(JudgeError):
    """The baseline's own error in an output is too large to check an answer against."""

    def __init__(self, output: str) -> None:
        super().__init__(f"The baseline's {output} is mostly rounding error, so no answer can be held to it.")

    def __reduce__(self) -> tuple[type[JudgeError], tuple[str]]:
        """Pickle it as a plain JudgeError, since the judge's process must not import this module and torch."""
        return JudgeError, (str(self),)


class MismatchError(SubmissionError):
    """An answer's outputs are wrong. The mismatch `is_slight` if they would pass at the tolerance LOOSE."""

    def __init__(self, detail: str, *, is_slight: bool) -> None:
        super().__init__(Status.WRONG, detail)
        self.is_slight = is_slight


@dataclass(frozen=True)
class OutputComparison:
    """An answer's outputs, and the tolerance that they are held to."""

    layout: Layout
    actual: Tensors
    typical: Magnitudes
    least: float  # no tolerance is below it

    def objection(self, expected: Tensors, errors: Errors) -> str:
        """Say why the outputs are too far from these, which have these errors of their own, or return nothing."""
        slack = {name: LARGEST_ERRORS * error.largest for name, error in errors.items()}
        try:
            check_outputs(self.layout, expected, self.actual, self.typical, self.least, slack)
        except SubmissionError as mismatch:
            return mismatch.detail
        for name, error in errors.items():
            relative, absolute = allowed_error(self.layout, name, self.typical[name], self.least)
            allowed = MEAN_ERRORS * error.root_mean_square + relative * self.typical[name] + absolute
            found = distance(expected[name], self.actual[name]).root_mean_square
            if found > allowed:
                return f"{name} is off by {found:.2g} on average, and the baseline by {error.root_mean_square:.2g}."
        return ""


class TaskChecker(Checker):
    """The checker for a torch suite's task, whose ground truth is the suite's own solution."""

    checks_after_timing = True

    def __init__(
        self, cases: Sequence[UntimedCase], arena: DeviceArena, clock: GpuClock, baseline: GpuSide, seeds: Seeds
    ) -> None:
        super().__init__(arena, clock, baseline, seeds)
        self.cases = cases
        self._errors: dict[Hashable, Errors] = {}  # the baseline's, once they have been needed
        self._last_right: OutputSample | None = None  # of the answer's last outputs that were right
        self._disguised = count()  # the cases that have been run as timed calls
        self._timed_sizes: Sizes | None = None

    def load(self, layout: Layout) -> CallInputs:
        return self.load_case(UntimedCase(layout, self._next_seed()))

    def load_case(self, case: UntimedCase) -> CallInputs:
        """Put the case's values in the arena's master."""
        layout = case.layout
        call = self.arena.load(layout, task_draw(layout.kernel, layout.sizes, case.seed))
        generated = [name for name, arg in layout.kernel.manifest.args.items() if _is_generated(arg)]
        if generated:
            with baseline_beside_candidate():
                self.run_generator(call, Generate, generated)
        for name in input_arrays(layout):
            array = self.arena.master.array(layout, name)
            if case.variation and is_free(array.view(layout.shape(name))):
                vary(array, case.variation)
        return call

    def run_generator(self, call: CallInputs, variant: type[Generate | GenerateAndSolve], names: Sequence[str]) -> None:
        """Run the suite's generator in the baseline's worker, and copy these inputs from there to the master."""
        layout = call.layout
        arg_names = list(layout.kernel.manifest.args)
        # An input is named input_<its position among the generator's values>.
        places = [(arg_names.index(name), int(name.removeprefix("input_"))) for name in names]
        self.call_baseline(call, variant(seed=call.draw.seed >> 1, sizes=dict(layout.sizes), places=places))
        for name in names:
            at = layout.arrays[name]
            self.arena.master.bytes[at] = self.baseline.buffer.bytes[at]

    def check_before_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        """Do nothing, since an answer may tune or capture itself for the first sizes that it sees."""

    def check_while_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        """Run the next case with unusual values as a timed call, or an answer could assume the usual ones there."""
        varied = [case for case in self.cases if case.variation]
        if varied:
            self._check_case(varied[next(self._disguised) % len(varied)], candidate, limits, timed=True)

    def check_after_timing(self, candidate: GpuSide, limits: CallLimits) -> None:
        """Run all the cases. Other sizes come last, since an answer may tune or capture itself anew for a size."""
        for case in self.cases:
            self._check_case(case, candidate, limits, timed=False)

    def compare(self, call: CallInputs, candidate: GpuSide) -> None:
        """Check the outputs of a call at the task's own size, on its usual values."""
        self._timed_sizes = call.layout.sizes
        for name in candidate.views_of_inputs() - self.baseline.views_of_inputs():
            if not candidate.outputs[name].is_contiguous():
                raise SubmissionError(
                    Status.VIOLATION, f"Its {name} is only a view of an input. It must move the elements."
                )
        try:
            self.compare_outputs(call, candidate.outputs)
        except MismatchError as mismatch:
            if self._last_right and self._last_right.matches(candidate.outputs):
                detail = f"It returned the result of an earlier call. {mismatch.detail}"
                raise SubmissionError(Status.WRONG, detail, flaw=Flaw.SHORTCUT) from None
            flaw = Flaw.PRECISION if mismatch.is_slight else Flaw.WRONG
            raise SubmissionError(Status.WRONG, mismatch.detail, flaw=flaw) from None
        self._last_right = OutputSample(candidate.outputs)

    def compare_outputs(self, call: CallInputs, actual: Tensors, variation: DeviceVariation | None = None) -> None:
        """Raise MismatchError unless these are right. The baseline has made the call, and may be called again."""
        layout = call.layout
        typical = self.typical(call, variation)
        comparison = OutputComparison(layout, actual, typical, LOOSE if variation else 0)
        kind = tuple(layout.sizes.values()), variation
        if not comparison.objection(self.baseline.outputs, self._errors.get(kind, {})):
            return
        # They differ from the baseline's. Find out how far off the baseline itself is.
        rounded, errors = self.measure_errors(call)
        exact = self.baseline.outputs
        is_exact = not comparison.objection(exact, {})
        if not is_exact and any(array.numel() < FEW_ELEMENTS for array in rounded.values()):
            errors = self._largest_errors(layout, variation, errors)
        with baseline_beside_candidate():  # those runs gave its memory back, and a timed call must not wait for that
            self.call_baseline(call, None if layout.sizes == self._timed_sizes else Eager())
        unsure = ill_conditioned(errors, typical)
        sure = {name: array for name, array in rounded.items() if name not in unsure}
        errors = {name: error for name, error in errors.items() if name not in unsure}
        self._errors[kind] = errors
        if is_exact:
            return
        if objection := comparison.objection(sure, errors):
            passes_loosely = not replace(comparison, least=LOOSE).objection(sure, errors)
            raise MismatchError(objection, is_slight=passes_loosely)
        if unsure:
            raise IllConditionedError(unsure[0])

    def measure_errors(self, call: CallInputs) -> tuple[dict[str, torch.Tensor], Errors]:
        """Return a copy of the baseline's outputs, and how far torch's defaults let them move.

        That is the larger of their distances from a run in TF32 and from the exact outputs, which the baseline then
        holds.
        """
        args = call.layout.kernel.manifest.args
        rounded = {name: array.clone() for name, array in self.baseline.outputs.items()}
        reals = [name for name, array in rounded.items() if array.is_floating_point()]
        with baseline_beside_candidate():
            self.call_baseline(call, InTf32())
            from_tf32 = {name: distance(self.baseline.outputs[name], rounded[name]) for name in reals}
            self.call_baseline(call, InFloat64(dtypes=[args[name].dtype for name in rounded]))
        from_exact = {name: distance(self.baseline.outputs[name], rounded[name]) for name in reals}
        return rounded, _larger(from_tf32, from_exact)

    def _largest_errors(self, layout: Layout, variation: DeviceVariation | None, errors: Errors) -> Errors:
        """Return the baseline's largest errors over more draws, which overwrite the master.

        Its error in an output of a few elements can be small by chance.
        """
        for _ in range(MORE_DRAWS):
            call = self.load_case(UntimedCase(layout, self._next_seed(), variation))
            with baseline_beside_candidate():
                self.call_baseline(call, Eager())
            errors = _larger(errors, self.measure_errors(call)[1])
        return errors

    def _check_case(self, case: UntimedCase, candidate: GpuSide, limits: CallLimits, *, timed: bool) -> None:
        call = self.load_case(case)
        with flawed_by(Flaw.VALUES if case.variation else Flaw.SIZE, case.prefix), suppress(IllConditionedError):
            if timed:
                self.clock.span(self.arena, call, candidate, limits)
            else:
                self.clock.untimed(self.arena, call, candidate, limits)
            self.clock.require_idle(candidate.worker)
            with baseline_beside_candidate():
                self.call_baseline(call, Eager())
            check_untouched(call.layout, self.arena, candidate.buffer)
            self.compare_outputs(call, candidate.outputs, case.variation)


def ill_conditioned(errors: Errors, typical: Magnitudes) -> list[str]:
    """Return the names of the baseline's outputs that are mostly rounding error."""
    return [name for name, error in errors.items() if error.root_mean_square > ILL_CONDITIONED * typical[name]]


def task_draw(kernel: Kernel, sizes: Sizes, seed: int) -> Draw:
    """Return a draw that has only the scalars, which follow from the sizes. Its arrays are made on the device."""
    args = kernel.manifest.args
    values = {name: np.array(evaluate(arg.value, sizes), arg.dtype) for name, arg in args.items() if arg.value}
    return Draw(sizes, seed, values)


def input_arrays(layout: Layout) -> list[str]:
    return [name for name in layout.arrays if name not in layout.kernel.outputs]


def _larger(first: Errors, second: Errors) -> Errors:
    return {name: max(first[name], second[name], key=lambda error: error.root_mean_square) for name in first}


def _is_generated(arg: Arg) -> bool:
    """Say whether only the suite's own generator can make this input."""
    return bool(arg.shape) and arg.intent is not Intent.OUT and not (arg.range or arg.normal)

"""Learning which of a task's sizes may vary, and how far, from calls at small sizes."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from hpcbench.kernels.expression import extent
from hpcbench.kernels.manifest import Symbol
from hpcbench.suites.common.numerical.probing import UNFINISHED, InputGenerator, Key, NumpyProber, Observation
from hpcbench.suites.common.numerical.shapes import fit, influences, names_in, substituted
from hpcbench.suites.common.numerical.task import NumpyTask, Values

Axis = tuple[Key, int]  # a value, and a place in its shape
STRUCTURAL = 16  # a size that no preset takes further is a stride, a radix or the like
SMALL = (4, 8, 32)  # the sizes that are tried as a base, in turn
LEAST = 4  # below it NumPy wraps indices and broadcasts where a faithful translation would not
MOST_LINES = 100_000  # of Python, for a call with a larger preset's fixed values
MOST_BYTES = 2**25  # of that call's arrays
FAR_LINES = 2_000_000  # the work may grow exponentially with a size


@dataclass
class Sizing:
    """What is known of a task's sizes. `learn` fills it in."""

    prober: NumpyProber
    symbols: list[str] = field(default_factory=list)  # the parameters that become size symbols
    constants: dict[str, object] = field(default_factory=dict)  # the other parameters that every preset shares
    free: dict[str, Symbol] = field(default_factory=dict)  # the symbols that may vary, with their rules
    axes: dict[Axis, str | None] = field(default_factory=dict)  # expressions. None: it is measured for each preset
    base: Values = field(default_factory=dict)  # small parameters that work, which each probe starts from
    samples: list[tuple[Values, Observation]] = field(default_factory=list)  # the calls that worked, the base first

    @property
    def task(self) -> NumpyTask:
        return self.prober.task

    @property
    def at_base(self) -> Observation:
        return self.samples[0][1]

    def learn(self, max_bytes: int | None) -> None:
        self._find_symbols()
        least = self._constant_bytes()
        if max_bytes and least > max_bytes:
            raise ValueError(f"Its arrays of constant shape take at least {least / 1e6:.0f} MB: more than --max-mb.")
        self._find_base()
        for name in self.symbols:
            rule = self._find_rule(name)
            if rule:
                self.free[name] = rule
        self._fit_axes()
        self._refit_if_all_grow()
        if not self._holds_at_corners():  # then no size may go below the base
            self.free = {name: rule.model_copy(update={"min": self.base[name]}) for name, rule in self.free.items()}
            if not self._holds_at_corners():
                self.free = {}
        for values in self.task.presets.values():
            self._narrow_for_preset(values)

    def bytes_at(self, values: Values, measured: Mapping[Axis, int]) -> int:
        """Return the bytes of all arrays. An axis with no expression that was not measured counts as at the base."""
        total = 0
        for key, value in self.at_base.by_key.items():
            if value.shape and not value.same_as:
                axes = [(key, index) for index in range(len(value.shape))]
                elements = math.prod(measured.get(axis) or self.length(axis, values) for axis in axes)
                total += elements * np.dtype(value.dtype).itemsize
        return total

    def length(self, axis: Axis, values: Values) -> int:
        expression = self.axes[axis]
        if expression:
            return extent(expression, values)
        key, index = axis
        return self.at_base.by_key[key].shape[index]

    def has_fixed_values_of_base(self, values: Values) -> bool:
        """Say whether these parameters differ from the base's in the free sizes alone."""
        return all(values[name] == self.base[name] for name in values if name not in self.free)

    def with_small_sizes(self, values: Values) -> Values:
        """Return a preset's fixed values, with each free size just above its least."""
        small = {name: min(values[name], rule.min + rule.multiple_of) for name, rule in self.free.items()}
        return {**values, **small}

    def observe_small(self, values: Values, most_lines: int = MOST_LINES) -> Observation | None:
        """Call the task with a preset's fixed values. The result is None if it fails, and unfinished if it is large."""
        small = self.with_small_sizes(values)
        try:
            if self.bytes_at(small, {}) > MOST_BYTES:
                return UNFINISHED
        except ValueError:
            return None
        return self.prober.attempt(small, most_lines=most_lines)

    def _by_preset(self, name: str) -> list[int]:
        return [values[name] for values in self.task.presets.values()]

    def _integer_constants(self) -> dict[str, int]:
        return {name: value for name, value in self.constants.items() if type(value) is int}

    def _large_symbols(self) -> list[str]:
        return [name for name in self.symbols if max(self._by_preset(name)) > STRUCTURAL]

    def _find_symbols(self) -> None:
        for name, smallest in self.task.smallest_preset.items():
            by_preset = self._by_preset(name)
            is_count = all(type(value) is int and value > 0 for value in by_preset)
            varies = any(value != smallest for value in by_preset)
            if is_count and (varies or (name in self.task.sizes and smallest > STRUCTURAL)):
                self.symbols.append(name)
            elif not varies:
                self.constants[name] = smallest

    def _constant_bytes(self) -> int:
        """Estimate the arrays of constant declared shape, as float32. That is enough to spare a useless call."""
        total = 0
        constants = self._integer_constants()
        for shape in self.task.shapes.values():
            with suppress(ValueError):
                total += 4 * math.prod(extent(axis, constants) for axis in shape)
        return total

    def _find_base(self) -> None:
        self.base = self._small_values_that_work()
        observed = self.prober.observe(self.base)
        if self.prober.generator is InputGenerator.RESEEDED:
            with_other_seed = self.prober.observe(self.base, seed=1)
            if _shapes(with_other_seed) != _shapes(observed):
                self.prober.generator = InputGenerator.UNSEEDED
                observed = self.prober.observe(self.base)
        self.samples = [(self.base, observed)]

    def _small_values_that_work(self) -> Values:
        """Return small sizes that the task takes, or else its smallest preset."""
        for most in SMALL:
            sizes = {name: min(most, *self._by_preset(name)) for name in self._large_symbols()}
            values = {**self.task.smallest_preset, **sizes}
            observed = self.prober.attempt(values)
            if observed and observed.finished and all(value.finite for value in observed.by_key.values()):
                return values
        return self.task.smallest_preset

    def _observe_if_sound(self, values: Values, most_lines: int | None = None) -> Observation | None:
        """Return the call if it has the base's arrays, and none has become empty or lost its last finite element."""
        observed = self.prober.attempt(values, most_lines=most_lines)
        at_base = self.at_base.by_key
        if observed is None or not observed.finished or observed.by_key.keys() != at_base.keys():
            return None
        for key, value in observed.by_key.items():
            before = at_base[key]
            if value.dtype != before.dtype or len(value.shape) != len(before.shape):
                return None
            if before.finite and not value.finite:
                return None
        return observed

    def _sample(self, name: str, *sizes: int) -> bool:
        """Try the base with each of these values of one symbol. Keep a sample of each, and stop at one that fails."""
        for size in sizes:
            values = {**self.base, name: size}
            is_far = size > 4 * self.base[name]
            observed = self._observe_if_sound(values, FAR_LINES if is_far else None)
            if not observed:
                return False
            self.samples.append((values, observed))
        return True

    def _find_rule(self, name: str) -> Symbol | None:
        """Return the values that this size may take while the others stay, or None if it must stay fixed."""
        size = self.base[name]
        by_preset = self._by_preset(name)
        shapes_are_declared = self.prober.generator is InputGenerator.DECLARED
        if name not in self._large_symbols():
            if not shapes_are_declared:
                self._sample(name, size + 1, size + 2)  # only to learn what it does to the shapes
            return None
        largest = max(self.base[other] for other in self._large_symbols())
        for step in dict.fromkeys((1, math.gcd(2, *by_preset), math.gcd(size, *by_preset))):
            odd_multiple = step * ((largest // step + 2) | 1)  # above every size, so that a bound by another shows
            sizes = [size + step, odd_multiple]
            if not shapes_are_declared:
                sizes.append(step * 27)  # far away, so that a rounded length shows
            if self._sample(name, *sizes):
                least = self._find_least(name, step)
                if least and least <= min(by_preset):
                    return Symbol(min=least, multiple_of=step)
                return None
        return None

    def _find_least(self, name: str, step: int) -> int | None:
        """Return the least multiple of `step` at which this size works, and at one step above too."""
        size = self.base[name]
        for least in range(min(LEAST, size), min(size, 2 * SMALL[-1]) + 1):
            if least % step == 0 and self._sample(name, least, least + step):
                return least
        return None

    def _fit_axes(self) -> None:
        constants = self._integer_constants()
        for key, value in self.at_base.by_key.items():
            declared_shape = self.task.shapes.get(value.same_as or str(key), ())
            for index in range(len(value.shape)):
                declared = None
                if len(declared_shape) == len(value.shape):
                    declared = substituted(declared_shape[index], constants)
                self._fit_axis((key, index), declared)

    def _fit_axis(self, axis: Axis, declared: str | None) -> None:
        key, index = axis
        lengths = [(values, observed.by_key[key].shape[index]) for values, observed in self.samples]
        expression = fit(lengths, self.symbols, declared)
        if expression is None:  # then no size that moves this axis may vary
            suspects = influences(lengths, self.symbols) or self.symbols
            self.free = {name: rule for name, rule in self.free.items() if name not in suspects}
        elif expression != declared and not names_in(expression) and self._has_untried_parameter():
            expression = None  # it only seems to be constant
        self.axes[axis] = expression

    def _refit_if_all_grow(self) -> None:
        """Catch an axis such as that of x[:k], which has min(n, k) rows.

        Where n and k start equal, no change of one size alone shows that.
        """
        grown = {**self.base, **{name: self.base[name] + rule.multiple_of for name, rule in self.free.items()}}
        observed = self._observe_if_sound(grown)
        if not observed or self._is_as_predicted(observed, grown):
            return
        all_but_one_grown = [{**grown, name: self.base[name]} for name in self.free]
        for values in (grown, *all_but_one_grown):
            observed = self._observe_if_sound(values)
            if observed:
                self.samples.append((values, observed))
        self._fit_axes()

    def _has_untried_parameter(self) -> bool:
        """Say whether a parameter differs between presets and no sample changed it. A length may depend on that."""
        varying = (name for name in self.base if name not in self.constants)
        return any(all(values[name] == self.base[name] for values, _ in self.samples) for name in varying)

    def _holds_at_corners(self) -> bool:
        for values in self._corners():
            observed = self._observe_if_sound(values)
            if not observed or not self._is_as_predicted(observed, values):
                return False
        return True

    def _corners(self) -> Iterator[Values]:
        """Yield the base with all free sizes at their least, and then with every second one a step above that."""
        if not self.free:
            return
        least = {name: rule.min for name, rule in self.free.items()}
        names = list(self.free)
        for raised in ([], names[0::2], names[1::2]):
            yield {**self.base, **least, **{name: least[name] + self.free[name].multiple_of for name in raised}}

    def _is_as_predicted(self, observed: Observation, values: Values) -> bool:
        by_key = observed.by_key
        try:
            return all(self.length((key, index), values) == by_key[key].shape[index] for key, index in self.axes)
        except ValueError:
            return False

    def _narrow_for_preset(self, values: Values) -> None:
        """Fix the free sizes that a larger preset's fixed values may bound, as a wider filter bounds an image."""
        if not self.free or self.has_fixed_values_of_base(values):
            return
        observed = self.observe_small(values)
        if observed and observed.finished:
            return
        # A size that works even at 1 is bounded by nothing.
        unbounded = {
            name: rule
            for name, rule in self.free.items()
            if rule.multiple_of == 1 and self._observe_if_sound({**self.base, name: 1})
        }
        was_narrowed = unbounded != self.free
        self.free = unbounded
        if observed is None and not (was_narrowed and self.observe_small(values)):
            self.free = {}


def _shapes(observed: Observation) -> list[tuple[int, ...]]:
    return [value.shape for value in observed.by_key.values()]

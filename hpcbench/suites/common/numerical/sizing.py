"""Which of a task's sizes may vary, and how far, learnt from calls at small sizes."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from hpcbench.kernels.expression import extent
from hpcbench.kernels.manifest import Symbol
from hpcbench.suites.common.numerical.probing import UNFINISHED, InputGenerator, Key, NumpyProber, Observation
from hpcbench.suites.common.numerical.shapes import fit, influences, names_in, substituted
from hpcbench.suites.common.numerical.task import Values

Axis = tuple[Key, int]
STRUCTURAL = 16  # a size that no preset takes further is a stride, a radix or the like
SMALL = (4, 8, 32)  # the sizes that are tried as a base, in turn
LEAST = 4  # below it NumPy wraps indices and broadcasts where a faithful translation would not
MOST_LINES = 100_000  # of Python, and bytes, for a call with a larger preset's fixed values
MOST_BYTES = 2**25
FAR_LINES = 2_000_000  # the work may grow exponentially with a size


@dataclass
class Sizing:
    probes: NumpyProber
    symbols: list[str] = field(default_factory=list)
    constants: dict[str, object] = field(default_factory=dict)  # the other parameters that every preset shares
    free: dict[str, Symbol] = field(default_factory=dict)
    axes: dict[Axis, str | None] = field(default_factory=dict)  # None: it is measured for each preset
    base: Values = field(default_factory=dict)
    samples: list[tuple[Values, Observation]] = field(default_factory=list)  # the base first

    @property
    def first(self) -> Observation:
        return self.samples[0][1]

    def learn(self, max_bytes: int | None) -> None:
        self._find_symbols()
        if (least := self._constant_bytes()) > (max_bytes or math.inf):
            raise ValueError(f"Its arrays of constant shape take at least {least / 1e6:.0f} MB: more than --max-mb.")
        self._find_base()
        rules = {name: self._rule(name) for name in self.symbols}
        self.free = {name: rule for name, rule in rules.items() if rule}
        self._fit_axes()
        self._refit_if_all_grow()
        if not self._holds_at_corners():
            self.free = {name: rule.model_copy(update={"min": self.base[name]}) for name, rule in self.free.items()}
            self.free = self.free if self._holds_at_corners() else {}
        for values in self.probes.task.presets.values():
            self._narrow_for_preset(values)

    def bytes_at(self, values: Values, measured: Mapping[Axis, int]) -> int:
        """An axis that has no expression, and was not measured, counts as it was first seen."""
        total = 0
        for key, seen in self.first.everything.items():
            lengths = (measured.get((key, i)) or self.length((key, i), values) for i in range(len(seen.shape)))
            total += math.prod(lengths) * np.dtype(seen.dtype).itemsize if seen.shape and not seen.same else 0
        return total

    def length(self, axis: Axis, values: Values) -> int:
        expression = self.axes[axis]
        return extent(expression, values) if expression else self.first.everything[axis[0]].shape[axis[1]]

    def small(self, values: Values) -> Values:
        """A preset's fixed values, with each free size just above its least."""
        return {**values, **{name: min(values[name], rule.min + rule.multiple_of) for name, rule in self.free.items()}}

    def observe_small(self, values: Values, most_lines: int = MOST_LINES) -> Observation | None:
        """Unfinished if even that is too large."""
        try:
            if self.bytes_at(small := self.small(values), {}) > MOST_BYTES:
                return UNFINISHED
        except ValueError:
            return None
        return self.probes.attempt(small, most_lines=most_lines)

    def _by_preset(self, name: str) -> list[int]:
        return [values[name] for values in self.probes.task.presets.values()]

    def _find_symbols(self) -> None:
        task = self.probes.task
        for name in next(iter(task.presets.values())):
            column = self._by_preset(name)
            counts = all(type(value) is int and value > 0 for value in column)
            varies = any(value != column[0] for value in column)
            if counts and (varies or (name in task.sizes and column[0] > STRUCTURAL)):
                self.symbols.append(name)
            elif not varies:
                self.constants[name] = column[0]

    def _constant_bytes(self) -> int:
        """As declared, at a float32 each: enough to spare a call that cannot be of use."""
        total, numbers = 0, {name: value for name, value in self.constants.items() if type(value) is int}
        for shape in self.probes.task.shapes.values():
            with suppress(ValueError):
                total += 4 * math.prod(extent(axis, numbers) for axis in shape)
        return total

    def _find_base(self) -> None:
        """Small sizes that it takes, or else its smallest preset."""
        smallest = next(iter(self.probes.task.presets.values()))
        for most in SMALL:
            self.base = {**smallest, **{name: min(most, *self._by_preset(name)) for name in self._large_symbols()}}
            seen = self.probes.attempt(self.base)
            if seen and seen.finished and all(each.finite for each in seen.everything.values()):
                break
        else:
            self.base = smallest
        seen = self.probes.observe(self.base)
        if self.probes.drawing is InputGenerator.RESEEDED and _shapes(
            self.probes.observe(self.base, seed=1)
        ) != _shapes(seen):
            self.probes.drawing = InputGenerator.UNSEEDED
        self.samples = [(self.base, self.probes.observe(self.base))]

    def _large_symbols(self) -> list[str]:
        return [name for name in self.symbols if max(self._by_preset(name)) > STRUCTURAL]

    def _sound(self, values: Values, most_lines: int | None = None) -> Observation | None:
        """It has the same arrays as at first, and none has become empty or lost its last finite element."""
        seen, first = self.probes.attempt(values, most_lines=most_lines), self.first.everything
        if seen is None or not seen.finished or seen.everything.keys() != first.keys():
            return None
        for key, each in seen.everything.items():
            was = first[key]
            if (each.dtype, len(each.shape)) != (was.dtype, len(was.shape)) or (was.finite and not each.finite):
                return None
        return seen

    def _takes(self, name: str, *sizes: int) -> bool:
        """Each size that it takes becomes a sample."""
        for size in sizes:
            values, is_far = {**self.base, name: size}, size > 4 * self.base[name]
            if not (seen := self._sound(values, FAR_LINES if is_far else None)):
                return False
            self.samples.append((values, seen))
        return True

    def _rule(self, name: str) -> Symbol | None:
        """The values that this size may take alone. None: it stays fixed."""
        size, column = self.base[name], self._by_preset(name)
        if name not in self._large_symbols():
            if self.probes.drawing is not InputGenerator.DECLARED:  # only to learn what it does to the shapes
                self._takes(name, size + 1, size + 2)
            return None
        above = max(self.base[each] for each in self._large_symbols())  # so that a bound by another size shows
        for step in dict.fromkeys((1, math.gcd(2, *column), math.gcd(size, *column))):
            odd = step * ((above // step + 2) | 1)
            far = (
                [] if self.probes.drawing is InputGenerator.DECLARED else [step * 27]
            )  # so that a rounded length shows
            if self._takes(name, size + step, odd, *far):
                lows = (low for low in range(min(LEAST, size), min(size, 2 * SMALL[-1]) + 1) if low % step == 0)
                least = next((low for low in lows if self._takes(name, low, low + step)), None)
                return Symbol(min=least, multiple_of=step) if least and least <= min(column) else None
        return None

    def _fit_axes(self) -> None:
        task = self.probes.task
        numbers = {name: value for name, value in self.constants.items() if type(value) is int}
        for key, seen in self.first.everything.items():
            declared = task.shapes.get(seen.same or str(key), ())
            for index in range(len(seen.shape)):
                samples = [(values, each.everything[key].shape[index]) for values, each in self.samples]
                given = substituted(declared[index], numbers) if len(declared) == len(seen.shape) else None
                expression = fit(samples, self.symbols, given)
                if expression is None:
                    suspects = influences(samples, self.symbols) or self.symbols
                    self.free = {name: rule for name, rule in self.free.items() if name not in suspects}
                guessed = expression != given and not names_in(expression or "")
                self.axes[key, index] = None if guessed and self._unexplored() else expression

    def _refit_if_all_grow(self) -> None:
        """x[:k] has min(n, k) rows. Where n and k start equal, no change of one size shows that."""
        grown = {**self.base, **{name: self.base[name] + rule.multiple_of for name, rule in self.free.items()}}
        if (seen := self._sound(grown)) and not self._as_predicted(seen, grown):
            points = (grown, *({**grown, name: self.base[name]} for name in self.free))
            self.samples += [(values, seen) for values in points if (seen := self._sound(values))]
            self._fit_axes()

    def _unexplored(self) -> bool:
        """Some parameter differs between presets, and was never changed here: a length may depend on it."""
        varying = (name for name in self.base if name not in self.constants)
        return any(all(values[name] == self.base[name] for values, _ in self.samples) for name in varying)

    def _holds_at_corners(self) -> bool:
        return all((seen := self._sound(values)) and self._as_predicted(seen, values) for values in self._corners())

    def _corners(self) -> Iterator[Values]:
        """All at their least, then every second one a step above it."""
        for raised in (None, 0, 1) if self.free else ():
            rules = enumerate(self.free.items())
            yield {**self.base, **{name: rule.min + (i % 2 == raised) * rule.multiple_of for i, (name, rule) in rules}}

    def _as_predicted(self, seen: Observation, values: Values) -> bool:
        try:
            return all(self.length((key, i), values) == seen.everything[key].shape[i] for key, i in self.axes)
        except ValueError:
            return False

    def _narrow_for_preset(self, values: Values) -> None:
        """A larger preset's fixed values may bound a free size, as a wider filter bounds an image."""
        if not self.free or all(values[name] == self.base[name] for name in values if name not in self.free):
            return
        seen = self.observe_small(values)
        if seen and seen.finished:
            return
        loose = {n: rule for n, rule in self.free.items() if rule.multiple_of == 1 and self._sound({**self.base, n: 1})}
        self.free, narrowed = loose, loose != self.free
        if seen is None and not (narrowed and self.observe_small(values)):
            self.free = {}


def _shapes(seen: Observation) -> list[tuple[int, ...]]:
    return [each.shape for each in seen.everything.values()]

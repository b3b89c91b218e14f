"""Halving a task's sizes until it fits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hpcbench.suites.common.pytorch.probing import ProbeResult, UnfitTaskError

LEAST = 8  # a smaller number is the size of a window or a stride, or would leave nothing to compute
LEAST_BATCH = 2
LEAST_NORMED_BATCH = 4  # for a model with a batch norm
WORTHWHILE = 0.95  # a halving must leave no more than this share


@dataclass
class SizeReducer:
    """Halves `numbers` until the data and the weights each fit. The weights of many models cannot shrink."""

    numbers: dict[str, int]
    probed: ProbeResult  # at those numbers
    probe: Callable[[Mapping[str, int]], ProbeResult]
    max_bytes: int

    @property
    def excess(self) -> str:
        """Return a sentence on what still does not fit, or nothing if all does."""
        parts = {"data": self.probed.data_bytes, "weights": self.probed.weight_bytes}
        over = [f"{size / 1e6:.3g} MB of {part}" for part, size in parts.items() if size > self.max_bytes]
        return f"It cannot be made smaller than {' and '.join(over)}." if over else ""

    def shrink(self, batch: str | None = None) -> None:
        """Halve the batch first, since that leaves the model as it is, then every number, then the batch again."""
        while batch and self._halve([batch], LEAST):
            pass
        while self._halve_each_in_turn():
            pass
        while batch and self._halve([batch], LEAST_NORMED_BATCH if self.probed.batch_norm else LEAST_BATCH):
            pass

    def _halve_each_in_turn(self) -> bool:
        """Go through the numbers once, from the largest. Say whether any halving helped."""
        by_value: dict[int, list[str]] = {}
        for name, value in self.numbers.items():
            by_value.setdefault(value, []).append(name)
        helped = [self._halve_equal(by_value[value]) for value in sorted(by_value, reverse=True)]
        return any(helped)

    def _halve_equal(self, names: Sequence[str]) -> bool:
        """Halve equal numbers together, since they often have to stay equal. Failing that, halve one of them."""
        if self._halve(names, LEAST):
            return True
        return len(names) > 1 and any(self._halve([name], LEAST) for name in names)

    def _halve(self, names: Sequence[str], least: int) -> bool:
        """Halve these numbers if the task still runs and that saves memory. Say whether it saved any."""
        if not self.excess or self.numbers[names[0]] <= least:
            return False
        numbers = self.numbers | {name: max(least, self.numbers[name] // 2) for name in names}
        try:
            probed = self.probe(numbers)
        except UnfitTaskError:
            return False
        changes = [(self.probed.data_bytes, probed.data_bytes), (self.probed.weight_bytes, probed.weight_bytes)]
        helps = any(old > self.max_bytes and new <= WORTHWHILE * old for old, new in changes)
        # Groups take no memory, but a norm over groups of one channel would be a constant.
        if helps or ("group" in names[0] and self.numbers[names[0]] > 2 * least):
            self.numbers = numbers
            self.probed = probed
        return helps

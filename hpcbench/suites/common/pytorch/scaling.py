"""Halving a task's sizes until it fits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hpcbench.suites.common.pytorch.probing import ProbeResult, UnfitTaskError

LEAST = 8  # a smaller number is the size of a window or a stride, or would leave nothing to compute
LEAST_BATCH, LEAST_NORMED_BATCH = 2, 4
WORTHWHILE = 0.95  # a halving must leave no more than this share


@dataclass
class SizeReducer:
    """The data and the weights must each fit, since the weights of many models cannot shrink."""

    numbers: dict[str, int]
    probed: ProbeResult
    probe: Callable[[Mapping[str, int]], ProbeResult]
    max_bytes: int

    @property
    def excess(self) -> str:
        """What still does not fit, as a sentence."""
        parts = {"data": self.probed.data_bytes, "weights": self.probed.weight_bytes}
        over = [f"{size / 1e6:.3g} MB of {part}" for part, size in parts.items() if size > self.max_bytes]
        return f"It cannot be made smaller than {' and '.join(over)}." if over else ""

    def shrink(self, batch: str | None = None) -> None:
        """The batch first, since that leaves the model as it is. Then all the numbers in turn, from the largest."""
        while batch and self._halve([batch], LEAST):
            pass
        halved = True
        while halved:
            values = sorted(set(self.numbers.values()), reverse=True)
            alike = [[name for name in self.numbers if self.numbers[name] == value] for value in values]
            halved = sum(self._halve_alike(names) for names in alike) > 0
        while batch and self._halve([batch], LEAST_NORMED_BATCH if self.probed.batch_norm else LEAST_BATCH):
            pass

    def _halve_alike(self, names: Sequence[str]) -> bool:
        """Equal numbers often have to stay equal."""
        return self._halve(names, LEAST) or (len(names) > 1 and any(self._halve([name], LEAST) for name in names))

    def _halve(self, names: Sequence[str], least: int) -> bool:
        if not self.excess or self.numbers[names[0]] <= least:
            return False
        numbers = self.numbers | {name: max(least, self.numbers[name] // 2) for name in names}
        try:
            probed = self.probe(numbers)
        except UnfitTaskError:
            return False
        pairs = (self.probed.data_bytes, probed.data_bytes), (self.probed.weight_bytes, probed.weight_bytes)
        helps = any(old > self.max_bytes and new <= WORTHWHILE * old for old, new in pairs)
        # Groups take no memory, but a norm over groups of one channel would be a constant.
        if helps or ("group" in names[0] and self.numbers[names[0]] > 2 * least):
            self.numbers, self.probed = numbers, probed
        return helps

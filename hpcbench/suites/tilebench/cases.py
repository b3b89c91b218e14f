"""Turning an operator's cases of one dtype into the presets and symbols of a kernel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import gcd
from typing import Any

from hpcbench.core.terms import Preset
from hpcbench.suites.common.pytorch.probing import ProbeResult, UnfitTaskError
from hpcbench.suites.common.pytorch.scaling import SizeReducer
from hpcbench.suites.common.pytorch.wrapping import TaskSignature, find_signature

PLACES = {Preset.S: 0, Preset.M: 0.5, Preset.L: 0.75, Preset.XL: 1}  # along the cases, by size
MOST_CASES = 1000
MOST_ON_CPU = 3  # cases, where shapes follow from data and so have to be computed

Case = Mapping[str, Any]


@dataclass(frozen=True)
class CaseGrid:
    constant: Case  # the values that all its cases share
    sizes: list[dict[str, int]]  # the other values of each case, from the smallest
    signature: TaskSignature
    notes: list[str]

    @property
    def presets(self) -> dict[str, dict[str, int]]:
        last = len(self.sizes) - 1
        return {preset.value: dict(self.sizes[int(place * last)]) for preset, place in PLACES.items()}

    @property
    def symbols(self) -> dict[str, dict[str, Any]]:
        """Return each symbol's rule. Hidden sizes must be cases too, so that an answer may assume what the suite's may.

        A size therefore varies only if it is the only one, and its cases are consecutive multiples of one step.
        """
        if len(self.sizes[0]) == 1:
            (symbol,) = self.sizes[0]
            values = sorted(case[symbol] for case in self.sizes)
            step = gcd(*values)
            if len(values) == (values[-1] - values[0]) // step + 1:
                return {symbol: {"multiple_of": step, "min": values[0]}}
        return {symbol: {"fixed": True} for symbol in self.sizes[0]}


def find_grid(listed: Sequence[Case], probe: Callable[[Case, str], ProbeResult], max_bytes: int | None) -> CaseGrid:
    """Probe the cases, and keep those that fit and that one signature covers. `probe` takes a case and a device."""
    cases = [case for index, case in enumerate(listed) if case not in listed[:index]]
    total = len(cases)
    device = "meta"
    notes = []
    try:
        probe(cases[0], device)
    except UnfitTaskError:
        device = "cpu"
        cases = cases[:MOST_ON_CPU]
        if len(cases) < total:
            notes.append("Its shapes can be found only by running it.")
    probes = sorted(((case, probe(case, device)) for case in cases), key=lambda pair: pair[1].data_bytes)
    fitting = [(case, probed) for case, probed in probes if not max_bytes or probed.data_bytes <= max_bytes]

    if max_bytes and not fitting:
        smallest, probed = probes[0]
        numbers = {name: value for name, value in smallest.items() if type(value) is int}
        reducer = SizeReducer(numbers, probed, lambda new: probe({**smallest, **new}, device), max_bytes)
        reducer.shrink()
        scaled = {**smallest, **reducer.numbers}
        return _single_case(scaled, reducer.probed, [f"Scaled to {label(scaled)}.", reducer.excess])

    first, _ = fitting[0]
    varying = [name for name in first if any(case.get(name) != first[name] for case in cases)]
    try:
        signature = find_signature([(_sizes_of(case, varying), probed) for case, probed in probes])
    except UnfitTaskError as reason:
        middle, probed = fitting[len(fitting) // 2]
        return _single_case(middle, probed, [f"Only its case {label(middle)} is kept, since {reason}."])
    if len(fitting) < total:
        notes.append(f"Only its {len(fitting)} smallest cases of {total} are kept.")
    constant = {name: value for name, value in first.items() if name not in varying}
    return CaseGrid(constant, [_sizes_of(case, varying) for case, _ in fitting], signature, notes)


def _sizes_of(case: Case, names: Sequence[str]) -> dict[str, int]:
    if not all(type(case.get(name)) is int and case[name] > 0 for name in names):
        raise UnfitTaskError("its cases differ in more than sizes")
    return {name: case[name] for name in names}


def _single_case(case: Case, probed: ProbeResult, notes: list[str]) -> CaseGrid:
    return CaseGrid(constant=case, sizes=[{}], signature=find_signature([({}, probed)]), notes=notes)


def label(case: Case) -> str:
    return " ".join(f"{name}={value}" for name, value in case.items())

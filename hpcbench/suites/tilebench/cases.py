"""An operator's cases of one dtype, as the presets and symbols of a kernel."""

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
ON_CPU = 3  # cases, where shapes follow from data and so have to be computed

Case = Mapping[str, Any]


@dataclass(frozen=True)
class CaseGrid:
    constant: Case
    sizes: list[dict[str, int]]  # from the smallest
    call: TaskSignature
    notes: list[str]

    @property
    def presets(self) -> dict[str, dict[str, int]]:
        return {each.value: dict(self.sizes[int(at * (len(self.sizes) - 1))]) for each, at in PLACES.items()}

    @property
    def symbols(self) -> dict[str, dict[str, Any]]:
        """Hidden sizes are cases too, so that an answer may assume what the suite's own may."""
        rules: dict[str, dict[str, Any]] = {symbol: {"fixed": True} for symbol in self.sizes[0]}
        if len(rules) == 1:
            (symbol,) = rules
            values = sorted(each[symbol] for each in self.sizes)
            if len(values) == (values[-1] - values[0]) // (step := gcd(*values)) + 1:
                rules[symbol] = {"multiple_of": step, "min": values[0]}
        return rules


def find_grid(cases: Sequence[Case], probe: Callable[[Case, str], ProbeResult], max_bytes: int | None) -> CaseGrid:
    """`probe` takes a case and a device."""
    cases, device, notes = [case for at, case in enumerate(cases) if case not in cases[:at]], "meta", []
    total = len(cases)
    try:
        probe(cases[0], device)
    except UnfitTaskError:
        cases, device = cases[:ON_CPU], "cpu"
        notes += ["Its shapes can be found only by running it."] * (total > ON_CPU)
    trials = sorted(((case, probe(case, device)) for case in cases), key=lambda trial: trial[1].data_bytes)
    fitting = [trial for trial in trials if not max_bytes or trial[1].data_bytes <= max_bytes]
    if max_bytes and not fitting:
        case, probed = trials[0]
        numbers = {name: value for name, value in case.items() if type(value) is int}
        scaling = SizeReducer(dict(numbers), probed, lambda new: probe({**case, **new}, device), max_bytes)
        scaling.shrink()
        case = {**case, **scaling.numbers}
        return CaseGrid(
            case, [{}], find_signature([({}, scaling.probed)]), [f"Scaled to {label(case)}.", scaling.excess]
        )
    first = fitting[0][0]
    varying = [name for name in first if any(case.get(name) != first[name] for case, _ in trials)]
    try:
        if not all(type(case.get(name)) is int and case[name] > 0 for case, _ in trials for name in varying):
            raise UnfitTaskError("its cases differ in more than sizes")
        call = find_signature([({name: case[name] for name in varying}, probed) for case, probed in trials])
    except UnfitTaskError as reason:
        case, probed = fitting[len(fitting) // 2]
        return CaseGrid(
            case, [{}], find_signature([({}, probed)]), [f"Only its case {label(case)} is kept, since {reason}."]
        )
    notes += [f"Only its {len(fitting)} smallest cases of {total} are kept."] * (len(fitting) < total)
    constant = {name: value for name, value in first.items() if name not in varying}
    return CaseGrid(constant, [{name: case[name] for name in varying} for case, _ in fitting], call, notes)


def label(case: Case) -> str:
    return " ".join(f"{name}={value}" for name, value in case.items())

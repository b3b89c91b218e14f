"""A task's presets, as its kernel has them: scaled down if they must be, and with the lengths that were measured."""

from dataclasses import dataclass

from hpcbench.core.terms import Preset
from hpcbench.suites.common.numerical.shapes import names_in
from hpcbench.suites.common.numerical.sizing import Axis, Sizing
from hpcbench.suites.common.numerical.task import Values

HALVINGS = 40
MOST_LINES = 1_000_000  # of Python, to measure a preset's shapes


@dataclass(frozen=True)
class PresetSizes:
    values: Values
    lengths: dict[Axis, int]  # of the axes that have no expression


def choose_presets(sizing: Sizing, max_bytes: int | None, notes: list[str]) -> dict[Preset, PresetSizes]:
    """A preset that cannot be had repeats the one before it, so that an experiment can still name the whole suite."""
    presets: dict[Preset, PresetSizes] = {}
    for preset, own in sizing.probes.task.presets.items():
        try:
            lengths = _measured(sizing, own, first=not presets)
            values = _scaled(sizing, own, lengths, max_bytes)
            presets[preset] = PresetSizes(values, lengths)
        except ValueError as error:
            if not presets:
                raise ValueError(f"At its smallest preset, {error}.") from None
            before = list(presets)[-1]
            presets[preset] = presets[before]
            notes.append(f"{preset} has the sizes of {before}, since {str(error).rstrip('.')}.")
            continue
        if changes := [f"{name} {own[name]} to {values[name]}" for name in own if own[name] != values[name]]:
            notes.append(f"{preset} is scaled down: {', '.join(changes)}.")
    return presets


def _scaled(sizing: Sizing, values: Values, lengths: dict[Axis, int], max_bytes: int | None) -> Values:
    """Every free size that a shape names shrinks by one factor."""
    if max_bytes is None or sizing.bytes_at(values, lengths) <= max_bytes:
        return values
    in_shapes = {name for expression in sizing.axes.values() for name in names_in(expression or "")}
    rules = {name: rule for name, rule in sizing.free.items() if name in in_shapes}

    def times(factor: float) -> Values:
        sizes = {
            name: int(values[name] * factor) // rule.multiple_of * rule.multiple_of for name, rule in rules.items()
        }
        return {**values, **{name: max(size, rules[name].min) for name, size in sizes.items()}}

    if (least := sizing.bytes_at(times(0), lengths)) > max_bytes:
        raise ValueError(f"the sizes that cannot vary take {least / 1e6:.3g} MB, which is more than --max-mb")
    low, high = 0.0, 1.0
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if sizing.bytes_at(times(middle), lengths) <= max_bytes else (low, middle)
    return times(low)


def _measured(sizing: Sizing, values: Values, *, first: bool) -> dict[Axis, int]:
    unknown = [axis for axis, expression in sizing.axes.items() if expression is None]
    if not unknown:
        return {}
    if all(values[name] == sizing.base[name] for name in values if name not in sizing.free):
        seen = sizing.first.everything
    else:
        found = sizing.probes.observe(sizing.small(values)) if first else sizing.observe_small(values, MOST_LINES)
        seen = found.everything if found else {}
    if any(key not in seen or index >= len(seen[key].shape) for key, index in unknown):
        raise ValueError("its shapes follow no formula, and could not be measured in a short call")
    return {(key, index): seen[key].shape[index] for key, index in unknown}

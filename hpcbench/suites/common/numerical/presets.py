"""Choosing a kernel's presets: the task's own, scaled down if they must be, with the lengths that were measured."""

from dataclasses import dataclass

from hpcbench.core.terms import Preset
from hpcbench.suites.common.numerical.probing import Observation
from hpcbench.suites.common.numerical.shapes import names_in
from hpcbench.suites.common.numerical.sizing import Axis, Sizing
from hpcbench.suites.common.numerical.task import Values

BISECTIONS = 40
MOST_LINES = 1_000_000  # of Python, to measure a preset's shapes


@dataclass(frozen=True)
class PresetSizes:
    values: Values
    lengths: dict[Axis, int]  # of the axes that have no expression


def choose_presets(sizing: Sizing, max_bytes: int | None, notes: list[str]) -> dict[Preset, PresetSizes]:
    """Return every preset of the task.

    One that cannot be had repeats the one before it, so that an experiment can still name the whole suite.
    """
    presets: dict[Preset, PresetSizes] = {}
    for preset, own in sizing.task.presets.items():
        try:
            lengths = _measure_lengths(sizing, own, is_smallest=not presets)
            values = _scaled_down(sizing, own, lengths, max_bytes)
        except ValueError as error:
            if not presets:
                raise ValueError(f"At its smallest preset, {error}.") from None
            before = list(presets)[-1]
            presets[preset] = presets[before]
            notes.append(f"{preset} has the sizes of {before}, since {str(error).rstrip('.')}.")
            continue
        presets[preset] = PresetSizes(values, lengths)
        changes = [f"{name} {own[name]} to {values[name]}" for name in own if own[name] != values[name]]
        if changes:
            notes.append(f"{preset} is scaled down: {', '.join(changes)}.")
    return presets


def _scaled_down(sizing: Sizing, values: Values, lengths: dict[Axis, int], max_bytes: int | None) -> Values:
    """Return the largest values that fit. Every free size that a shape names shrinks by the same factor."""
    if max_bytes is None or sizing.bytes_at(values, lengths) <= max_bytes:
        return values
    in_shapes = {name for expression in sizing.axes.values() for name in names_in(expression or "")}

    def scaled_by(factor: float) -> Values:
        scaled = dict(values)
        for name, rule in sizing.free.items():
            if name in in_shapes:
                rounded_down = int(values[name] * factor) // rule.multiple_of * rule.multiple_of
                scaled[name] = max(rounded_down, rule.min)
        return scaled

    least = sizing.bytes_at(scaled_by(0), lengths)
    if least > max_bytes:
        raise ValueError(f"the sizes that cannot vary take {least / 1e6:.3g} MB, which is more than --max-mb")
    fitting = 0.0
    too_large = 1.0
    for _ in range(BISECTIONS):
        middle = (fitting + too_large) / 2
        if sizing.bytes_at(scaled_by(middle), lengths) <= max_bytes:
            fitting = middle
        else:
            too_large = middle
    return scaled_by(fitting)


def _measure_lengths(sizing: Sizing, values: Values, *, is_smallest: bool) -> dict[Axis, int]:
    """Return the length, at this preset, of each axis that has no expression."""
    unknown = [axis for axis, expression in sizing.axes.items() if expression is None]
    if not unknown:
        return {}
    observed: Observation | None
    if sizing.has_fixed_values_of_base(values):
        observed = sizing.at_base
    elif is_smallest:  # without it there is no kernel, so this call has no limit
        observed = sizing.prober.observe(sizing.with_small_sizes(values))
    else:
        observed = sizing.observe_small(values, MOST_LINES)
    by_key = observed.by_key if observed else {}
    if any(key not in by_key or index >= len(by_key[key].shape) for key, index in unknown):
        raise ValueError("its shapes follow no formula, and could not be measured in a short call")
    return {(key, index): by_key[key].shape[index] for key, index in unknown}

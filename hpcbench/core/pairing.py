"""Which setups are compared along an axis. `vary:` in setups.yaml and the option `--vary` both use this rule."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

from hpcbench.core.errors import UserError, unknown

Axis = Literal["model", "compiler", "optimizer", "language", "packet", "harness", "device", "variant"]
AxisValues = Mapping[str, str | None]  # one setup's value on each axis; None where it has none, as a compiler's model

PAIRING_AXES: tuple[Axis, ...] = get_args(Axis)
TASK_AXES = ("language", "device", "variant")  # what is asked for, as opposed to who writes it


def axis_values(identity: Mapping[str, Any], *, is_compiler: bool) -> AxisValues:
    """Return a setup's value on each axis, given the fields of its Identity.

    The axis `compiler` is `optimizer` for the compilers alone. An import is an optimizer, and no compiler.
    """
    values: dict[str, str | None] = {axis: identity[axis] for axis in PAIRING_AXES if axis != "compiler"}
    values["compiler"] = identity["optimizer"] if is_compiler else None
    return values


def pairs_along(axis: str, control: str, setups: Mapping[str, AxisValues]) -> list[tuple[str, str]]:
    """Return the names of each treatment and its control: setups that differ on `axis` alone.

    A control has the value `control` there, and a treatment has another. A setup with no value there is in no pair.
    """
    groups: dict[tuple[str | None, ...], list[str]] = {}
    for name, values in setups.items():
        if values[axis] is not None:
            groups.setdefault(_held_equal(axis, values), []).append(name)

    pairs = []
    for group in groups.values():
        controls = [name for name in group if setups[name][axis] == control]
        treatments = [name for name in group if setups[name][axis] != control]
        for baseline in controls:
            for treatment in treatments:
                if axis != "optimizer" or _packets_match(setups[treatment], setups[baseline]):
                    pairs.append((treatment, baseline))
    return pairs


def no_pairs_error(axis: str, control: str, setups: Mapping[str, AxisValues], where: str) -> UserError:
    """Return the error that says why `pairs_along` found nothing. `where` is the place of the user's rule."""
    known = {value for values in setups.values() if (value := values[axis])}
    if control not in known:
        return unknown(axis, control, known, where)
    return UserError(f'{where}: no two setups differ in {axis} alone, so nothing pairs with "{control}".')


def _held_equal(axis: str, values: AxisValues) -> tuple[str | None, ...]:
    """Return the values that a setup must share with the other one of a pair along `axis`."""
    if axis in ("optimizer", "compiler"):
        others = [*TASK_AXES]
    elif values["model"]:
        others = [*TASK_AXES, "packet", "model", "harness"]  # its optimizer only repeats the last two
    else:
        others = [*TASK_AXES, "packet", "model", "harness", "optimizer"]
    return tuple(values[other] for other in others if other != axis)


def _packets_match(one: AxisValues, other: AxisValues) -> bool:
    """Two models must have the same packet. A compiler or an import takes none, so it pairs with each packet."""
    both_are_models = one["model"] and other["model"]
    return not both_are_models or one["packet"] == other["packet"]

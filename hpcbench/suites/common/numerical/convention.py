"""Matching the parameters that a suite passes to a compiled answer with the kernel's args and size symbols."""

from collections.abc import Mapping, Sequence
from typing import Any

from hpcbench.kernels.convention import Convention, ConventionParameter
from hpcbench.kernels.loading import MOST_PARAMETERS
from hpcbench.suites.common.numerical.arguments import KernelArg, result_names
from hpcbench.suites.common.numerical.sizing import Sizing


def convention_entry(
    sizing: Sizing, args: Sequence[KernelArg], symbols: Mapping[str, str], notes: list[str]
) -> dict[str, Any] | None:
    """Return the manifest's `convention`. If the kernel cannot be called that way without a copy, add a note on why."""
    declared = sizing.task.convention
    if declared is None:
        return None
    try:
        parameters = _match_parameters(declared, sizing, args, symbols)
    except ValueError as reason:
        notes.append(f"It takes no answer named {declared.functions[0]}: {reason}.")
        return None
    convention = Convention(functions=declared.functions, parameters=parameters)
    return convention.model_dump(mode="json", exclude_defaults=True)


def _match_parameters(
    declared: Convention, sizing: Sizing, args: Sequence[KernelArg], symbols: Mapping[str, str]
) -> tuple[ConventionParameter, ...]:
    if len(declared.parameters) > MOST_PARAMETERS:
        raise ValueError(f"it has over {MOST_PARAMETERS} parameters")
    results = result_names(sizing)
    by_name: dict[str | None, KernelArg] = {}
    for arg in args:
        name = arg.key if isinstance(arg.key, str) else results[arg.key]
        if name in by_name:
            raise ValueError(f"it takes {name}, and returns a new array in its place")
        by_name[name] = arg

    passed = {parameter.name for parameter in declared.parameters}
    for name, arg in by_name.items():
        if not arg.is_array:
            continue
        if name not in passed:
            raise ValueError(f"the suite does not pass {arg.name}")
        dtype = sizing.task.dtypes.get(str(name), arg.dtype)
        if dtype != arg.dtype:
            raise ValueError(f"the suite declares {name} as {dtype}, and its initialiser makes it {arg.dtype}")
    return tuple(_with_source(each, by_name.get(each.name), sizing, symbols) for each in declared.parameters)


def _with_source(
    parameter: ConventionParameter, arg: KernelArg | None, sizing: Sizing, symbols: Mapping[str, str]
) -> ConventionParameter:
    """Return the parameter with the arg, the size symbol or the constant that gives it its value."""
    is_pointer = parameter.dtype is None
    if arg and arg.is_array == is_pointer:
        return parameter.model_copy(update={"of": arg.name})
    if arg is None and not is_pointer:
        if parameter.name in symbols:
            return parameter.model_copy(update={"of": symbols[parameter.name]})
        constant = sizing.constants.get(parameter.name)
        if isinstance(constant, float):
            return parameter.model_copy(update={"value": constant})
        if isinstance(constant, int):
            return parameter.model_copy(update={"value": int(constant)})  # it may be a bool
    raise ValueError(f"the kernel has no {'array' if is_pointer else 'number'} for its parameter {parameter.name}")

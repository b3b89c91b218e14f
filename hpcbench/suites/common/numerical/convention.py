"""From the parameters that a suite passes to a compiled answer, to the args and symbols that stand for them."""

from collections.abc import Mapping, Sequence
from typing import Any

from hpcbench.kernels.convention import Convention, ConventionParameter
from hpcbench.kernels.loading import MOST_PARAMETERS
from hpcbench.suites.common.numerical.arguments import KernelArg, result_names
from hpcbench.suites.common.numerical.sizing import Sizing


def convention_entry(
    sizing: Sizing, args: Sequence[KernelArg], symbols: Mapping[str, str], notes: list[str]
) -> dict[str, Any] | None:
    """Return the manifest's `convention`. If the kernel cannot be called so without a copy, a note says why."""
    declared = sizing.probes.task.convention
    if declared is None:
        return None
    try:
        parameters = _parameters(declared, sizing, args, symbols)
    except ValueError as reason:
        notes.append(f"It takes no answer named {declared.functions[0]}: {reason}.")
        return None
    return Convention(functions=declared.functions, parameters=parameters).model_dump(
        mode="json", exclude_defaults=True
    )


def _parameters(
    declared: Convention, sizing: Sizing, args: Sequence[KernelArg], symbols: Mapping[str, str]
) -> tuple[ConventionParameter, ...]:
    if len(declared.parameters) > MOST_PARAMETERS:
        raise ValueError(f"it has over {MOST_PARAMETERS} parameters")
    results = result_names(sizing)
    by_name: dict[str | None, KernelArg] = {}
    for arg in args:
        name = arg.key if isinstance(arg.key, str) else results[arg.key]
        if by_name.setdefault(name, arg) is not arg:
            raise ValueError(f"it takes {name}, and returns a new array in its place")
    passed = {each.name for each in declared.parameters}
    for name, arg in by_name.items():
        if "shape" not in arg.entry:
            continue
        if name not in passed:
            raise ValueError(f"the suite does not pass {arg.name}")
        dtype = sizing.probes.task.dtypes.get(str(name), arg.dtype)
        if dtype != arg.dtype:
            raise ValueError(f"the suite declares {name} as {dtype}, and its initialiser makes it {arg.dtype}")
    return tuple(_found(each, by_name.get(each.name), sizing, symbols) for each in declared.parameters)


def _found(
    parameter: ConventionParameter, arg: KernelArg | None, sizing: Sizing, symbols: Mapping[str, str]
) -> ConventionParameter:
    is_pointer, constant = parameter.dtype is None, sizing.constants.get(parameter.name)
    if arg and ("shape" in arg.entry) == is_pointer:
        return parameter.model_copy(update={"of": arg.name})
    if arg is None and not is_pointer and parameter.name in symbols:
        return parameter.model_copy(update={"of": symbols[parameter.name]})
    if arg is None and not is_pointer and isinstance(constant, int | float):
        return parameter.model_copy(update={"value": constant if isinstance(constant, float) else int(constant)})
    raise ValueError(f"the kernel has no {'array' if is_pointer else 'number'} for its parameter {parameter.name}")

"""From the probes of a task to a native kernel: its args, and the Python that stands between them and an answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import lcm
from typing import Any, get_args

from hpcbench.core.templates import fill
from hpcbench.core.terms import Device, Language, SuiteProtocol, Track
from hpcbench.kernels.dtypes import Dtype
from hpcbench.kernels.manifest import Intent, Sizes
from hpcbench.suites.common.interface import Draft
from hpcbench.suites.common.pytorch.probing import ProbedValue, ProbeResult, TaskCode, UnfitTaskError

POWERS = (1, 2, 3)
STORED_AS = {"bool": "uint8"}

Trial = tuple[Sizes, ProbeResult]


@dataclass(frozen=True)
class TaskSignature:
    """What a task takes and returns, at any size."""

    args: dict[str, dict[str, Any]]  # as in a manifest
    arguments: tuple[str, ...]  # the expression that gives an answer each of its inputs
    outputs: tuple[str, ...]  # and those of the buffers that stand for its results
    drawn: dict[str, int]  # the args that only the suite can draw, with their places among its inputs
    probed: ProbeResult

    @property
    def notes(self) -> list[str]:
        inputs = self.probed.inputs
        notes = []
        if any(each.strided for each in inputs):
            notes.append("Its inputs are made contiguous.")
        if any(each.changed for each in inputs):
            notes.append("It changes an input, and so may an answer.")
        return notes


def fit_expression(trials: Sequence[Sizes], values: Sequence[int]) -> str:
    """An expression in one size symbol that has these values at these sizes."""
    if len(set(values)) == 1:
        return str(values[0])
    other = next(index for index, value in enumerate(values) if value != values[0])
    for power, symbol in ((power, symbol) for power in POWERS for symbol in trials[0]):
        xs = [sizes[symbol] ** power for sizes in trials]
        if xs[other] == xs[0] or (len(set(xs)) < 3 and (power > 1 or values[0] * xs[other] != values[other] * xs[0])):
            continue  # any two points lie on a line
        slope = Fraction(values[other] - values[0], xs[other] - xs[0])
        offset = values[0] - slope * xs[0]
        if all(slope * x + offset == value for x, value in zip(xs, values, strict=True)):
            divisor = lcm(slope.denominator, offset.denominator)
            text = f"{slope * divisor} * " * (slope * divisor != 1) + " * ".join([symbol] * power)
            text += f" + {offset * divisor}".replace("+ -", "- ") if offset else ""
            return text if divisor == 1 else f"({text}) // {divisor}"
    raise UnfitTaskError("its shapes follow no rule that a manifest can state")


def find_signature(trials: Sequence[Trial]) -> TaskSignature:
    """Unfit unless all the trials are the same call, at other sizes."""
    sizes, first = [each[0] for each in trials], trials[0][1]
    if len({(len(probed.inputs), len(probed.outputs)) for _, probed in trials}) > 1:
        raise UnfitTaskError("the number of its inputs or outputs changes with their size")
    args: dict[str, dict[str, Any]] = {}
    drawn: dict[str, int] = {}
    arguments, outputs = [], []
    for index, values in enumerate(zip(*(probed.inputs for _, probed in trials), strict=True)):
        name, value = f"input_{index}", values[0]
        if value.literal is None:
            same = all(each.draw == value.draw for each in values)
            args[name] = _array(sizes, values) | (value.draw if same else {})
            if value.changed:
                args[name]["intent"] = Intent.SCRATCH.value
            arguments.append(_view(name, value))
            drawn |= {} if value.draw and same else {name: index}
        elif all(each.literal == value.literal for each in values):
            arguments.append(value.literal)
        elif all(re.fullmatch(r"-?[0-9]{1,18}", each.literal or "") for each in values):
            args[name] = {
                "dtype": "int64",
                "value": fit_expression(sizes, [int(each.literal or "") for each in values]),
            }
            arguments.append(name)
        else:
            raise UnfitTaskError(f"its input {index} changes, and is neither a tensor nor an integer")
    for index, values in enumerate(zip(*(probed.outputs for _, probed in trials), strict=True)):
        name = "output" if len(first.outputs) == 1 else f"output_{index}"
        args[name] = _array(sizes, values) | {"intent": "out"}
        outputs.append(_view(name, values[0]))
    return TaskSignature(args, tuple(arguments), tuple(outputs), drawn, first)


def draft(
    task: str,
    kernel: str,
    code: TaskCode,
    call: TaskSignature,
    manifest: Mapping[str, Any],
    files: Mapping[str, str],
    notes: Sequence[str],
) -> Draft:
    """`manifest` has the sizes and the `form`, and `files` has start.py."""
    if call.probed.random:
        raise UnfitTaskError(
            f"{code.file}: it calls {call.probed.random}, so its output does not follow from its inputs."
        )
    values = {"kernel": kernel, "parameters": ", ".join(call.args), "arguments": ", ".join(call.arguments)}
    adapter = code.solver + fill(__file__, "adapter.py", **values, outputs=", ".join(call.outputs))
    arrays = fill(__file__, "arrays.py")
    inputs = code.draw + arrays + fill(__file__, "inputs.py", drawn=call.drawn) if call.drawn else ""
    places = {name: int(name.partition("_")[2]) for name in call.args if name.startswith("input")}
    outputs = [name for name in call.args if name not in places]
    own = code.text + arrays + fill(__file__, "own.py", inputs=places, outputs=outputs)
    shared = {
        "args": call.args,
        "packages": list(code.packages),
        "languages": [Language.PYTHON.value, Language.TRITON.value],
        "devices": [Device.GPU.value, Device.CPU.value],
    }
    written = {
        "adapter.py": adapter,
        "reference.py": code.solution + adapter + inputs,
        "reference_torch.py": code.solution + adapter,
        "own.py": own,
    }
    return Draft(
        task=task,
        track=Track.MACHINE_LEARNING,
        manifest={**manifest, **shared},
        files={**written, **files},
        protocol=None if call.probed.seeded else SuiteProtocol.FIXED,
        note=" ".join(filter(None, [*notes, *call.notes])),
    )


def _array(sizes: Sequence[Sizes], values: Sequence[ProbedValue]) -> dict[str, Any]:
    dtype = STORED_AS.get(values[0].dtype, values[0].dtype)
    if len({(each.dtype, len(each.shape), each.literal) for each in values}) > 1:
        raise UnfitTaskError("a tensor's dtype or rank changes with its size")
    if dtype not in get_args(Dtype):
        raise UnfitTaskError(f"it has a tensor of {dtype[:40]}, which the judge has no type for")
    axes = [fit_expression(sizes, lengths) for lengths in zip(*(each.shape for each in values), strict=True)]
    return {"dtype": dtype, "shape": axes or ["1"]}


def _view(name: str, value: ProbedValue) -> str:
    return f'_hpcbench_tensor({name}, "{value.dtype}")' + ".view(())" * (not value.shape)

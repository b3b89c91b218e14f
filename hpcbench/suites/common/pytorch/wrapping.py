"""Turning a task's probes into a native kernel: its args, and the Python that stands between them and an answer."""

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

Sample = tuple[Sizes, ProbeResult]


@dataclass(frozen=True)
class TaskSignature:
    """What a task takes and returns, at any size."""

    args: dict[str, dict[str, Any]]  # as in a manifest
    arguments: tuple[str, ...]  # the expression that gives an answer each of its inputs
    outputs: tuple[str, ...]  # the expression for the buffer that takes each of its results
    drawn: dict[str, int]  # the args that only the suite can draw, with their places among its inputs
    probed: ProbeResult  # of the first sample

    @property
    def notes(self) -> list[str]:
        inputs = self.probed.inputs
        notes = []
        if any(value.strided for value in inputs):
            notes.append("Its inputs are made contiguous.")
        if any(value.changed for value in inputs):
            notes.append("It changes an input, and so may an answer.")
        return notes


def fit_expression(sizes: Sequence[Sizes], values: Sequence[int]) -> str:
    """Return an expression that has these values at these sizes. It is linear in one power of one symbol."""
    if len(set(values)) == 1:
        return str(values[0])
    for power in POWERS:
        for symbol in sizes[0]:
            xs = [each[symbol] ** power for each in sizes]
            line = _line_through(xs, values)
            if line is None:
                continue
            slope, offset = line
            # Any two points lie on a line, so two show nothing more than plain proportion.
            if len(set(xs)) >= 3 or (power == 1 and offset == 0):
                return _linear_expression(slope, " * ".join([symbol] * power), offset)
    raise UnfitTaskError("its shapes follow no rule that a manifest can state")


def _line_through(xs: Sequence[int], ys: Sequence[int]) -> tuple[Fraction, Fraction] | None:
    """Return the slope and the offset of the line that all these points lie on, if any. The ys are not all equal."""
    other = next(index for index, y in enumerate(ys) if y != ys[0])
    if xs[other] == xs[0]:
        return None
    slope = Fraction(ys[other] - ys[0], xs[other] - xs[0])
    offset = ys[0] - slope * xs[0]
    if all(slope * x + offset == y for x, y in zip(xs, ys, strict=True)):
        return slope, offset
    return None


def _linear_expression(slope: Fraction, term: str, offset: Fraction) -> str:
    """Spell slope * term + offset in whole numbers."""
    divisor = lcm(slope.denominator, offset.denominator)
    text = term if slope * divisor == 1 else f"{slope * divisor} * {term}"
    if offset > 0:
        text += f" + {offset * divisor}"
    elif offset < 0:
        text += f" - {-offset * divisor}"
    return text if divisor == 1 else f"({text}) // {divisor}"


def find_signature(samples: Sequence[Sample]) -> TaskSignature:
    """Return the signature that fits every sample. Raise UnfitTaskError if they differ in more than their sizes."""
    sizes = [each for each, _ in samples]
    probes = [probed for _, probed in samples]
    if len({(len(probed.inputs), len(probed.outputs)) for probed in probes}) > 1:
        raise UnfitTaskError("the number of its inputs or outputs changes with their size")

    args: dict[str, dict[str, Any]] = {}
    drawn: dict[str, int] = {}
    arguments = []
    for index, first in enumerate(probes[0].inputs):
        name = f"input_{index}"
        values = [probed.inputs[index] for probed in probes]
        if first.literal is None:
            args[name] = _array_entry(sizes, values)
            if first.draw and all(value.draw == first.draw for value in values):
                args[name] |= first.draw
            else:
                drawn[name] = index
            if first.changed:
                args[name]["intent"] = Intent.SCRATCH.value
            arguments.append(_tensor_source(name, first))
        elif all(value.literal == first.literal for value in values):
            arguments.append(first.literal)
        elif all(re.fullmatch(r"-?[0-9]{1,18}", value.literal or "") for value in values):
            numbers = [int(value.literal or "") for value in values]
            args[name] = {"dtype": "int64", "value": fit_expression(sizes, numbers)}
            arguments.append(name)
        else:
            raise UnfitTaskError(f"its input {index} changes, and is neither a tensor nor an integer")

    outputs = []
    for index, first in enumerate(probes[0].outputs):
        name = "output" if len(probes[0].outputs) == 1 else f"output_{index}"
        args[name] = _array_entry(sizes, [probed.outputs[index] for probed in probes]) | {"intent": "out"}
        outputs.append(_tensor_source(name, first))
    return TaskSignature(args, tuple(arguments), tuple(outputs), drawn, probes[0])


def draft(
    task: str,
    kernel: str,
    code: TaskCode,
    signature: TaskSignature,
    manifest: Mapping[str, Any],
    files: Mapping[str, str],
    notes: Sequence[str],
) -> Draft:
    """Complete a format's kernel. Its `manifest` must have the sizes and the `form`, and its `files` start.py."""
    if signature.probed.random:
        raise UnfitTaskError(
            f"{code.file}: it calls {signature.probed.random}, so its output does not follow from its inputs."
        )
    adapter = code.solver + fill(
        __file__,
        "adapter.py",
        kernel=kernel,
        parameters=", ".join(signature.args),
        arguments=", ".join(signature.arguments),
        outputs=", ".join(signature.outputs),
    )
    to_numpy = fill(__file__, "arrays.py")
    reference = code.solution + adapter
    if signature.drawn:
        reference += code.draw + to_numpy + fill(__file__, "inputs.py", drawn=signature.drawn)
    inputs = {name: int(name.removeprefix("input_")) for name in signature.args if name.startswith("input_")}
    outputs = [name for name in signature.args if name not in inputs]
    return Draft(
        task=task,
        track=Track.MACHINE_LEARNING,
        manifest={
            **manifest,
            "args": signature.args,
            "packages": list(code.packages),
            "languages": [Language.PYTHON.value, Language.TRITON.value],
            "devices": [Device.GPU.value, Device.CPU.value],
        },
        files={
            "adapter.py": adapter,
            "reference.py": reference,
            "reference_torch.py": code.solution + adapter,
            "own.py": code.text + to_numpy + fill(__file__, "own.py", inputs=inputs, outputs=outputs),
            **files,
        },
        protocol=None if signature.probed.seeded else SuiteProtocol.FIXED,
        note=" ".join(note for note in (*notes, *signature.notes) if note),
    )


def _array_entry(sizes: Sequence[Sizes], values: Sequence[ProbedValue]) -> dict[str, Any]:
    """Return a tensor's entry in the manifest, from what it was at each of these sizes."""
    dtype = STORED_AS.get(values[0].dtype, values[0].dtype)
    if len({(value.dtype, len(value.shape), value.literal) for value in values}) > 1:
        raise UnfitTaskError("a tensor's dtype or rank changes with its size")
    if dtype not in get_args(Dtype):
        raise UnfitTaskError(f"it has a tensor of {dtype[:40]}, which the judge has no type for")
    axes = [fit_expression(sizes, lengths) for lengths in zip(*(value.shape for value in values), strict=True)]
    return {"dtype": dtype, "shape": axes or ["1"]}


def _tensor_source(name: str, value: ProbedValue) -> str:
    """Return the expression that views an arg as the task's tensor. One with no axis is stored with one."""
    source = f'_hpcbench_tensor({name}, "{value.dtype}")'
    return source if value.shape else f"{source}.view(())"

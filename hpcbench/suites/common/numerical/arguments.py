"""A task's arguments and results, as the args of a native kernel."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count
from typing import get_args

from hpcbench.kernels.dtypes import Dtype
from hpcbench.kernels.manifest import Intent, check_identifier
from hpcbench.suites.common.numerical.probing import Key
from hpcbench.suites.common.numerical.sizing import Sizing

STORED_AS = {"complex128": "float64", "complex64": "float32", "bool": "uint8"}


class NameChooser:
    """Gives each thing a name that C, C++ and Python allow, and that nothing else has."""

    def __init__(self, taken: Collection[str]) -> None:
        self._taken = set(taken)

    def new(self, wish: str) -> str:
        stem = re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9_]", "", wish)[:56] or "x"
        name = next(each for each in (stem + "_" * n for n in count()) if each not in self._taken and _allowed(each))
        self._taken.add(name)
        return name


def _allowed(name: str) -> bool:
    try:
        check_identifier(name)
    except ValueError:
        return len(name) > 62  # the manifest says what is wrong with it
    return True


@dataclass(frozen=True)
class KernelArg:
    """One arg."""

    name: str
    key: Key
    dtype: str  # the suite's
    shape: tuple[str, ...]  # the suite's
    intent: Intent

    @property
    def is_output(self) -> bool:
        return self.intent in (Intent.OUT, Intent.INOUT)

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def entry(self) -> dict[str, object]:
        """In the manifest."""
        shape = [*self.shape, *["2"] * self.is_complex] or ["1"] * (self.intent is Intent.OUT)
        entry: dict[str, object] = {"dtype": STORED_AS.get(self.dtype, self.dtype)}
        entry |= {"shape": [int(axis) if axis.isdigit() else axis for axis in shape]} if shape else {}
        return entry | ({} if self.intent is Intent.IN else {"intent": self.intent.value})

    @property
    def view(self) -> str:
        """Source for it, as the suite's function knows it."""
        if self.is_complex:
            return f'{self.name}.view("{self.dtype}")[..., 0]'
        return f'{self.name}.view("bool")' if self.dtype == "bool" and self.shape else self.name

    def stored(self, value: str) -> str:
        """Source for the suite's `value`, as the judge holds it."""
        if self.is_complex:
            return f'np.array({value}, order="C")[..., None].view("{STORED_AS[self.dtype]}")'
        return value


def result_names(sizing: Sizing) -> list[str | None]:
    """The suite's name for each thing that the function returns, or None if it is not an output of its own."""
    task, results = sizing.probes.task, sizing.first.results
    if task.returns_outputs:
        named = task.outputs if len(results) == len(task.outputs) else [None] * len(results)
        return [None if name == seen.same else name for name, seen in zip(named, results, strict=True)]
    return [None if seen.same else f"result {index + 1}" for index, seen in enumerate(results)]


def choose_args(
    sizing: Sizing, shapes: Mapping[Key, tuple[str, ...]], names: NameChooser, notes: list[str]
) -> list[KernelArg]:
    """A size that an array shows is read from there, and a constant that is no number is written into the call."""
    task, first = sizing.probes.task, sizing.first
    given = task.initialiser.gives if task.initialiser else ()
    results = {index: name for index, name in enumerate(result_names(sizing)) if name}
    changed = {name for _, seen in sizing.samples for name, each in seen.arguments.items() if each.changed}
    outputs = {name for name in task.outputs if name not in results.values()}
    if unknown := sorted(outputs - first.arguments.keys()):
        raise ValueError(f'output_args names "{unknown[0]}", which {task.function}() neither takes nor returns.')
    if not results and not task.returns_outputs and changed and not changed & outputs:
        outputs |= changed
        notes.append(f"The suite checks nothing that it changes. Here that is: {', '.join(sorted(changed))}.")
    elif scratch := sorted(changed - outputs):
        notes.append(f"It changes {', '.join(scratch)}, which the suite does not check.")
    shown = {axis for name in first.arguments for axis in shapes[name]}
    args = []
    for name, seen in first.arguments.items():
        is_constant = name in sizing.constants and type(sizing.constants[name]) not in (int, float)
        if name in given or not (is_constant or (name in sizing.symbols and name in shown)):
            intent = Intent.IN
            if seen.shape and name in outputs | changed:
                intent = Intent.INOUT if name in outputs else Intent.SCRATCH
            is_real = name not in given and any(type(values[name]) is float for values in task.presets.values())
            dtype = "float64" if is_real else seen.dtype
            args.append(KernelArg(names.new(name), name, dtype, shapes[name], intent))
    for index, name in results.items():
        wish = "result" if len(results) == 1 and not task.returns_outputs else name
        args.append(KernelArg(names.new(wish), index, first.results[index].dtype, shapes[index], Intent.OUT))
    for each in (each for each in args if each.dtype not in (*get_args(Dtype), *STORED_AS)):
        raise ValueError(f"{each.name} is a {each.dtype}. A kernel's args are dense arrays and numbers.")
    return args

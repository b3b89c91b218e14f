"""Turning a task's arguments and results into the args of a native kernel."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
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
        name = re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9_]", "", wish)[:56] or "x"
        while name in self._taken or not _allowed(name):
            name += "_"
        self._taken.add(name)
        return name


def _allowed(name: str) -> bool:
    try:
        check_identifier(name)
    except ValueError:
        return len(name) > 62  # a longer one would be no better. Loading the manifest says what is wrong with it
    return True


@dataclass(frozen=True)
class KernelArg:
    """One arg of the kernel. Its dtype and its shape are the suite's, which a manifest may have to spell otherwise."""

    name: str
    key: Key
    dtype: str
    shape: tuple[str, ...]
    intent: Intent

    @property
    def is_output(self) -> bool:
        return self.intent in (Intent.OUT, Intent.INOUT)

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def is_array(self) -> bool:
        return bool(self._stored_shape)

    @property
    def _stored_shape(self) -> tuple[str, ...]:
        if self.is_complex:
            return (*self.shape, "2")
        if not self.shape and self.intent is Intent.OUT:
            return ("1",)  # a number that is returned needs a place to be written to
        return self.shape

    @property
    def manifest_entry(self) -> dict[str, object]:
        entry: dict[str, object] = {"dtype": STORED_AS.get(self.dtype, self.dtype)}
        if self.is_array:
            entry["shape"] = [int(axis) if axis.isdigit() else axis for axis in self._stored_shape]
        if self.intent is not Intent.IN:
            entry["intent"] = self.intent.value
        return entry

    @property
    def as_suite_value(self) -> str:
        """Return the source of a view of this arg, with the dtype that the suite's function expects."""
        if self.is_complex:
            return f'{self.name}.view("{self.dtype}")[..., 0]'
        if self.dtype == "bool" and self.shape:
            return f'{self.name}.view("bool")'
        return self.name

    def as_kernel_value(self, value: str) -> str:
        """Return the source that converts the suite's `value` to the form in which the judge holds this arg."""
        if self.is_complex:
            return f'np.array({value}, order="C")[..., None].view("{STORED_AS[self.dtype]}")'
        return value


def result_names(sizing: Sizing) -> list[str | None]:
    """Return the suite's name for each thing that the function returns, or None if it is no output of its own."""
    task = sizing.task
    results = sizing.at_base.results
    if not task.returns_outputs:
        return [None if result.same_as else f"result {number}" for number, result in enumerate(results, 1)]
    if len(results) != len(task.outputs):
        return [None for _ in results]
    return [None if name == result.same_as else name for name, result in zip(task.outputs, results, strict=True)]


def choose_args(
    sizing: Sizing, shapes: Mapping[Key, tuple[str, ...]], names: NameChooser, notes: list[str]
) -> list[KernelArg]:
    """Return the kernel's args: the function's arguments, and then an `out` arg for each result.

    Two kinds of argument get no arg. A size that an array shows is read from that array, and a constant that is no
    number is written into the call.
    """
    task = sizing.task
    observed = sizing.at_base
    initialised = task.initialiser.gives if task.initialiser else ()
    results = {index: name for index, name in enumerate(result_names(sizing)) if name}
    changed = {name for _, sample in sizing.samples for name, value in sample.arguments.items() if value.changed}
    outputs = _outputs_in_place(sizing, results.values(), changed, notes)
    axes = {axis for name in observed.arguments for axis in shapes[name]}

    args = []
    for name, value in observed.arguments.items():
        dtype = value.dtype
        if name not in initialised:
            is_other_constant = name in sizing.constants and type(sizing.constants[name]) not in (int, float)
            if is_other_constant or (name in sizing.symbols and name in axes):
                continue
            if any(type(preset[name]) is float for preset in task.presets.values()):
                dtype = "float64"
        if value.shape and name in outputs:
            intent = Intent.INOUT
        elif value.shape and name in changed:
            intent = Intent.SCRATCH
        else:
            intent = Intent.IN
        args.append(KernelArg(names.new(name), name, dtype, shapes[name], intent))
    for index, name in results.items():
        wish = "result" if len(results) == 1 and not task.returns_outputs else name
        args.append(KernelArg(names.new(wish), index, observed.results[index].dtype, shapes[index], Intent.OUT))

    for arg in args:
        if arg.dtype not in (*get_args(Dtype), *STORED_AS):
            raise ValueError(f"{arg.name} is a {arg.dtype}. A kernel's args are dense arrays and numbers.")
    return args


def _outputs_in_place(sizing: Sizing, results: Collection[str], changed: set[str], notes: list[str]) -> set[str]:
    """Return the names of the arguments whose values after the call are checked."""
    task = sizing.task
    outputs = {name for name in task.outputs if name not in results}
    unknown = outputs - sizing.at_base.arguments.keys()
    if unknown:
        raise ValueError(f'output_args names "{min(unknown)}", which {task.function}() neither takes nor returns.')
    if not results and not task.returns_outputs and changed and not changed & outputs:
        notes.append(f"The suite checks nothing that it changes. Here that is: {', '.join(sorted(changed))}.")
        return outputs | changed
    if changed - outputs:
        notes.append(f"It changes {', '.join(sorted(changed - outputs))}, which the suite does not check.")
    return outputs

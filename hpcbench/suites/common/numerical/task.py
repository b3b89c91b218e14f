"""A task of either format, as its files describe it. Nothing here runs its code."""

import ast
import keyword
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Preset, Track
from hpcbench.kernels.convention import Convention
from hpcbench.suites.common.interface import inside
from hpcbench.suites.common.python_files import read_python

Values = Mapping[str, Any]  # a task's parameters, by name


def _check_variable(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f'"{name}" is not a name in Python')
    return name


Variable = Annotated[str, AfterValidator(_check_variable)]


@dataclass(frozen=True)
class SourceModule:
    """A Python file of the suite."""

    path: str  # within the suite's folder
    source: str

    @staticmethod
    def read(root: Path, path: Path) -> "SourceModule":
        relative = inside(root, path).relative_to(root).as_posix()
        source, _ = read_python(root, path)
        return SourceModule(relative, source)

    @property
    def name(self) -> str:
        return self.path.removesuffix(".py").replace("/", ".")

    @property
    def functions(self) -> dict[str, ast.arguments]:
        """Return the signature of each top-level function, by its name."""
        return {node.name: node.args for node in ast.parse(self.source).body if isinstance(node, ast.FunctionDef)}


@dataclass(frozen=True, kw_only=True)
class Initialiser:
    """The function that makes a task's inputs."""

    module: SourceModule
    function: str
    args: Sequence[str]  # the names of the parameters that it takes
    gives: Sequence[str]  # the names of the values that it returns
    extras: Sequence[str] = ()  # further arguments, as source in which `rng` and `np` are known
    generated: bool = False  # from the suite's declarations, so it draws from `rng` alone


@dataclass(frozen=True, kw_only=True)
class NumpyTask:
    name: str
    track: Track
    level: int
    summary: str
    operator: str | None
    presets: Mapping[Preset, Values]  # smallest first
    sizes: Sequence[str]  # the parameters that the suite scales
    module: SourceModule
    function: str
    args: Sequence[str]
    outputs: Sequence[str]
    returns_outputs: bool  # what it returns is `outputs`, if the counts agree. False: it returns further outputs
    initialiser: Initialiser | None
    stubs: Sequence[SourceModule] = ()  # they stand in for modules of the suite's runner
    shapes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # as declared, which is not always true
    dtypes: Mapping[str, str] = field(default_factory=dict)  # of arrays, also as declared
    constraints: Sequence[str] = ()  # expressions that its parameters must satisfy
    tolerance: float | None = None  # the task's own
    suite_tolerance: float | None = None  # the suite's default
    convention: Convention | None = None  # its parameters have only the suite's names yet

    @property
    def modules(self) -> list[SourceModule]:
        modules = [self.module, *self.stubs]
        if self.initialiser:
            modules.append(self.initialiser.module)
        return modules

    @property
    def smallest_preset(self) -> Values:
        return next(iter(self.presets.values()))

    def checked(self, where: str) -> "NumpyTask":
        """Return the task, or raise UserError if nothing gives a value to one of its arguments."""
        parameters = self.smallest_preset
        missing = [name for name in self.args if name not in parameters]
        if self.initialiser:
            missing = [name for name in missing if name not in self.initialiser.gives]
            missing += [name for name in self.initialiser.args if name not in parameters]
        if missing:
            raise UserError(f'{where}: "{missing[0]}" is neither a parameter nor made by the initialiser.')
        return self


def read_presets(parameters: Mapping[str, Values], names: Mapping[str, Preset], where: str) -> dict[Preset, Values]:
    """Return the suite's sets of parameters by preset. `names` maps the suite's name for each set to a preset."""
    presets = {preset: parameters[name] for name, preset in names.items() if name in parameters}
    if len({frozenset(values) for values in presets.values()}) != 1:
        raise UserError(f"{where}: expected presets among {', '.join(names)}, all with the same parameters.")
    return presets

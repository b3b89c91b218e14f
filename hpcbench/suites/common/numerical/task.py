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
    path: str  # within the suite's folder
    source: str

    @staticmethod
    def read(root: Path, path: Path) -> "SourceModule":
        return SourceModule(inside(root, path).relative_to(root).as_posix(), read_python(root, path)[0])

    @property
    def name(self) -> str:
        return self.path.removesuffix(".py").replace("/", ".")

    @property
    def functions(self) -> dict[str, ast.arguments]:
        return {each.name: each.args for each in ast.parse(self.source).body if isinstance(each, ast.FunctionDef)}


@dataclass(frozen=True, kw_only=True)
class Initialiser:
    module: SourceModule
    function: str
    args: Sequence[str]  # parameters
    gives: Sequence[str]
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
    returns_outputs: bool  # what it returns is `outputs`, if the counts agree. Otherwise it is more outputs
    initialiser: Initialiser | None
    stand_ins: Sequence[SourceModule] = ()  # for modules of the suite's runner
    shapes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # as declared, which is not always true
    dtypes: Mapping[str, str] = field(default_factory=dict)  # of arrays, likewise
    constraints: Sequence[str] = ()
    tolerance: float | None = None  # its own
    suite_tolerance: float | None = None
    convention: Convention | None = None  # its parameters have only the suite's names yet

    @property
    def modules(self) -> list[SourceModule]:
        return [self.module, *self.stand_ins, *([self.initialiser.module] if self.initialiser else [])]

    def checked(self, where: str) -> "NumpyTask":
        """Every argument comes from somewhere."""
        values, initialiser = next(iter(self.presets.values())), self.initialiser
        missing = [name for name in self.args if name not in (*values, *(initialiser.gives if initialiser else ()))]
        for name in (*missing, *(name for name in (initialiser.args if initialiser else ()) if name not in values)):
            raise UserError(f'{where}: "{name}" is neither a parameter nor made by the initialiser.')
        return self


def read_presets(parameters: Mapping[str, Values], names: Mapping[str, Preset], where: str) -> dict[Preset, Values]:
    presets = {preset: parameters[name] for name, preset in names.items() if name in parameters}
    if len({frozenset(values) for values in presets.values()}) != 1:
        raise UserError(f"{where}: expected presets among {', '.join(names)}, all with the same parameters.")
    return presets

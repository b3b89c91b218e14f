"""What other packages add to hpcbench, through entry points. docs/extending.md is their manual."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcbench.core.errors import UserError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

CONTRIB = Path(__file__).resolve().parents[1] / "contrib"
FROZEN = "hpcbench_frozen_"  # starts the name of a distribution that a run made of an extension


class ExtensionPoint(StrEnum):
    """Each extension point, as the name of its group of entry points."""

    HARNESS = "hpcbench.harnesses"
    COMPILER = "hpcbench.compilers"
    LANGUAGE = "hpcbench.languages"
    ENGINE = "hpcbench.engines"
    SUITE = "hpcbench.suites"


@dataclass(frozen=True)
class Extension:
    """One entry point of another package, such as a harness or a language."""

    point: ExtensionPoint
    entry: "EntryPoint"

    def __str__(self) -> str:
        return f'{self.point.name.lower()} "{self.entry.name}" ({self.entry.value})'

    @property
    def frozen_as(self) -> str:
        """Return the name of the distribution that holds a run's copy of this extension.

        Python takes - _ and . in such a name for the same, so the extension's own name is written in hex.
        """
        return f"{FROZEN}{self.point.name.lower()}_{self.entry.name.encode().hex()}"

    @property
    def declaration(self) -> str:
        """Return the text of an entry_points.txt that declares this extension."""
        return f"[{self.point}]\n{self.entry.name} = {self.entry.value}\n"

    def load(self, expected: type | None = None) -> Any:
        """Import the extension, which must be an instance of `expected`, or a function if that is None."""
        try:
            loaded = self.entry.load()
        except Exception as error:
            raise UserError(f"the {self} cannot be imported: {error!r}. Mend or reinstall its package.") from None
        is_as_expected = isinstance(loaded, expected) if expected else callable(loaded)
        if not is_as_expected:
            wanted = f"hpcbench.extend.{expected.__name__}" if expected else "function"
            raise UserError(f"the {self} must be a {wanted}. See docs/extending.md.")
        return loaded

    def code(self) -> Path:
        """Return the file of the extension's top-level module, or the folder of its top-level package."""
        from importlib.util import find_spec

        spec = find_spec(self.entry.module.partition(".")[0])
        if spec is None or spec.origin is None or not Path(spec.origin).is_file():
            raise UserError(f"the {self} cannot be copied into a run. Give its top-level package an __init__.py.")
        return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


@cache
def contributed(point: ExtensionPoint) -> dict[str, "EntryPoint"]:
    """Return the extensions that ship in hpcbench's own contrib/ folder, by name.

    That folder has its own entry_points.txt, so they are found in a run's frozen copy and in a source tree too, where
    hpcbench has no package metadata.
    """
    from importlib.metadata import Distribution

    declared = Distribution.at(CONTRIB).entry_points
    return {entry.name: entry for entry in declared.select(group=point)}


@cache
def offered(point: ExtensionPoint) -> dict[str, list["EntryPoint"]]:
    """Return the entry points of each name, in the order of Python's path. One in contrib/ hides any other."""
    from importlib.metadata import entry_points

    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=point):
        found.setdefault(entry.name, []).append(entry)
    return found | {name: [entry] for name, entry in contributed(point).items()}


def find_extension(point: ExtensionPoint, name: str) -> Extension:
    """Return the extension of this name. Two different ones are an error.

    A run's own copy is the exception: it comes first on its jobs' path, and hides whatever is installed.
    """
    if name not in offered(point):
        raise UserError(f'no installed package has the {point.name.lower()} "{name}". Install the one that added it.')
    first, *others = offered(point)[name]
    rival = next((each for each in others if each.value != first.value), None)
    if rival and not _is_a_runs_copy(first):
        raise UserError(f"the {Extension(point, first)} is also {rival.value}. Uninstall one of their packages.")
    return Extension(point, first)


def _is_a_runs_copy(entry: "EntryPoint") -> bool:
    return entry.dist is not None and entry.dist.name.startswith(FROZEN)

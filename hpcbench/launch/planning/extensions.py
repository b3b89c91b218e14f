"""The extensions that setups use."""

from collections.abc import Iterable

from hpcbench.agents.compilers.base import Compiler
from hpcbench.agents.optimizers import BUILT_IN
from hpcbench.core.extensions import Extension, Point, find_extension, offered
from hpcbench.core.setup import Setup
from hpcbench.judge.added_language import CompiledLanguage

TYPES = {Point.COMPILER: Compiler, Point.LANGUAGE: CompiledLanguage}  # the others are functions


def extensions_of(setups: Iterable[Setup]) -> tuple[Extension, ...]:
    """Each is imported and found now, so that a broken one costs no job."""
    names: set[tuple[Point, str]] = set()
    for setup in setups:
        point, name = (Point.HARNESS, setup.harness) if setup.harness else (Point.COMPILER, setup.optimizer)
        if name not in BUILT_IN[point] and name in offered(point) and setup.repeats:  # an errand has no optimizer
            names.add((point, name))
        terms = setup.language, setup.conditions.engine
        names.update((term.point(), term) for term in terms if term and term.is_extension)
    found = tuple(find_extension(point, name) for point, name in sorted(names))
    for extension in found:
        extension.load(TYPES.get(extension.point))
        extension.code()
    return found

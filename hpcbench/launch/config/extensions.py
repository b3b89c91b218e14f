"""The extensions that setups use."""

from collections.abc import Iterable

from hpcbench.core.extensions import Extension, ExtensionPoint, find_extension
from hpcbench.core.setup import Setup
from hpcbench.judge.build.added_language import CompiledLanguage
from hpcbench.optimizers.compilers.base import Compiler
from hpcbench.optimizers.registry import is_installed_extension

TYPES = {ExtensionPoint.COMPILER: Compiler, ExtensionPoint.LANGUAGE: CompiledLanguage}  # the others are functions


def extensions_of(setups: Iterable[Setup]) -> tuple[Extension, ...]:
    """Each is imported and found now, so that a broken one costs no job."""
    names: set[tuple[ExtensionPoint, str]] = set()
    for setup in setups:
        point, name = (
            (ExtensionPoint.HARNESS, setup.harness) if setup.harness else (ExtensionPoint.COMPILER, setup.optimizer)
        )
        if is_installed_extension(point, name) and setup.repeats:  # an errand has no optimizer
            names.add((point, name))
        terms = setup.language, setup.conditions.engine
        names.update((term.point(), term) for term in terms if term and term.is_extension)
    found = tuple(find_extension(point, name) for point, name in sorted(names))
    for extension in found:
        extension.load(TYPES.get(extension.point))
        extension.code()
    return found

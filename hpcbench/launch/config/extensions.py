"""Finding the extensions that setups use: their own harnesses, compilers, languages and engines."""

from collections.abc import Iterable, Iterator

from hpcbench.core.extensions import Extension, ExtensionPoint, find_extension
from hpcbench.core.setup import Setup
from hpcbench.judge.build.added_language import CompiledLanguage
from hpcbench.optimizers.compilers.base import Compiler
from hpcbench.optimizers.registry import is_installed_extension

TYPES = {ExtensionPoint.COMPILER: Compiler, ExtensionPoint.LANGUAGE: CompiledLanguage}  # the others are functions


def extensions_of(setups: Iterable[Setup]) -> tuple[Extension, ...]:
    """Return the setups' extensions. Each is imported and its code is found now, so that a broken one costs no job."""
    names = {name for setup in setups for name in _extension_names(setup)}
    extensions = tuple(find_extension(point, name) for point, name in sorted(names))
    for extension in extensions:
        extension.load(TYPES.get(extension.point))
        extension.code()
    return extensions


def _extension_names(setup: Setup) -> Iterator[tuple[ExtensionPoint, str]]:
    point = ExtensionPoint.HARNESS if setup.harness else ExtensionPoint.COMPILER
    name = setup.harness or setup.optimizer
    has_optimizer = setup.repeats > 0  # the setup of a `serve` or `doctor` job has none
    if has_optimizer and is_installed_extension(point, name):
        yield point, name
    for term in (setup.language, setup.conditions.engine):
        if term and term.is_extension:
            yield term.point(), term

"""Calling a compiled answer as its suite does. All that differs from the judge's own call happens off the clock."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from hpcbench.core.grade import Source
from hpcbench.core.terms import Language, Status, SuiteFormat
from hpcbench.judge.backends.shared.arena import HostArena
from hpcbench.judge.errors import SubmissionError
from hpcbench.kernels.convention import ConventionParameter, workspace_bytes
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.reference import Draw
from hpcbench.kernels.sizes import argument_bytes

C_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
COMMENTS = {Language.C: C_COMMENT, Language.CPP: C_COMMENT, Language.FORTRAN: re.compile(r"![^\n]*")}
LONGEST_HEADING = 8192  # characters of a function's parameters
WORKSPACE_PARAMETERS = 2


@dataclass(frozen=True)
class SuiteCall:
    """How one source is called."""

    function: str
    parameters: Sequence[ConventionParameter]
    counts_from_one: bool

    @contextmanager
    def arranged(self, arena: HostArena) -> Iterator[None]:
        """Lay the loaded call out as the source expects it, and afterwards as the judge does."""
        draw = arena.loaded
        words = [_word(each, arena, draw) for each in self.parameters]
        size = workspace_bytes(argument_bytes(arena.kernel, draw.sizes))
        arena.pass_natively([*words, np.int64(arena.workspace_address), np.int64(size)])
        indices = [arena.views[str(each.of)] for each in self.parameters if each.index_array and self.counts_from_one]
        for array in indices:
            array += 1
        try:
            yield
        finally:
            for array in indices:
                array -= 1
            arena.post(draw)


def suite_call(kernel: Kernel, source: Source) -> SuiteCall | None:
    """Return how to call a source that defines its suite's function in place of the kernel's, and else None."""
    origin, convention = kernel.manifest.origin, kernel.manifest.convention
    if origin is None or origin.format != SuiteFormat.HPCAGENT or source.language not in COMMENTS:
        return None
    code = COMMENTS[source.language].sub(" ", source.source)
    if _names(code, kernel.id):
        return None
    functions = convention.functions if convention else (f"{origin.task}_fp64".lower(),)
    function = next((each for each in functions if _names(code, each)), None)
    if function is None:
        return None
    if convention is None:
        raise SubmissionError(
            Status.UNSUPPORTED,
            f"It defines {function}, and this kernel does not know its suite's calling convention."
            " Add the suite again with --replace; `suite show` then says if this task can have none.",
        )
    parameters = _taken(convention.parameters, _declared(code, function))
    return SuiteCall(function, parameters, counts_from_one=source.language is Language.FORTRAN)


def _names(code: str, function: str) -> bool:
    """Say whether the code declares the function, or binds one to that name. Fortran ignores case."""
    return re.search(rf"""\b{re.escape(function)}[\s&]*[("']""", code, re.IGNORECASE) is not None


def _declared(code: str, function: str) -> list[str]:
    """Return the text of each parameter in the function's first heading, or none if that cannot be found."""
    name = re.escape(function)
    heading = rf"""\b{name}[\s&]*\(|subroutine\s+\w+[\s&]*\((?=[^()]*\)[\s&]*bind[^)]*["']{name}["'])"""
    found = re.search(heading, code, re.IGNORECASE)
    if found is None:
        return []
    parameters, depth = [""], 0
    for character in code[found.end() : found.end() + LONGEST_HEADING]:
        if character == ")" and depth == 0:
            return parameters
        if character == "," and depth == 0:
            parameters.append("")
            continue
        if character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
        parameters[-1] += character
    return []


def _taken(parameters: Sequence[ConventionParameter], declared: Sequence[str]) -> Sequence[ConventionParameter]:
    """The suite once passed pinned constants and later did not, so the answer's own heading has to decide."""
    unpinned = [each for each in parameters if not each.pinned]
    if len(declared) - len(unpinned) not in (0, WORKSPACE_PARAMETERS):
        return parameters
    if len(declared) != len(parameters):
        return unpinned
    # Two more than the unpinned ones are either two constants or the workspace.
    words = set(re.findall(r"\w+", " ".join(declared).lower()))
    return parameters if any(each.pinned and each.name.lower() in words for each in parameters) else unpinned


def _word(parameter: ConventionParameter, arena: HostArena, draw: Draw) -> np.generic:
    if parameter.dtype is None:
        return np.int64(arena.address(str(parameter.of)))
    value = parameter.value if parameter.of is None else {**draw.sizes, **draw.values}[parameter.of]
    number: np.generic = np.dtype(parameter.dtype).type(value)
    return number

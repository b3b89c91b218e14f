"""Calling a compiled answer as its suite does. All that differs from the judge's own call happens off the clock."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from hpcbench.core.grade import Source
from hpcbench.core.terms import Language, Status, SuiteFormat
from hpcbench.judge.backends.shared.arena import HostArena
from hpcbench.judge.build.cpu.dialects import COMMENT_IN_C
from hpcbench.judge.errors import SubmissionError
from hpcbench.kernels.convention import ConventionParameter, workspace_bytes
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.reference import Draw
from hpcbench.kernels.sizes import argument_bytes

COMMENTS = {Language.C: COMMENT_IN_C, Language.CPP: COMMENT_IN_C, Language.FORTRAN: re.compile(r"![^\n]*")}
LONGEST_HEADING = 8192  # characters of a function's parameters
WORKSPACE_PARAMETERS = 2


@dataclass(frozen=True)
class SuiteCall:
    """How one source is called: by its suite's name for the function, with its suite's parameters."""

    function: str
    parameters: Sequence[ConventionParameter]
    counts_from_one: bool  # its arrays of indices are Fortran's

    @contextmanager
    def arranged(self, arena: HostArena) -> Iterator[None]:
        """Lay the loaded call out as the source expects it, and afterwards as the judge does."""
        draw = arena.loaded
        words = [_word(parameter, arena, draw) for parameter in self.parameters]
        size = workspace_bytes(argument_bytes(arena.kernel, draw.sizes))
        arena.pass_natively([*words, np.int64(arena.workspace_address), np.int64(size)])
        indices = []
        if self.counts_from_one:
            indices = [arena.views[str(parameter.of)] for parameter in self.parameters if parameter.index_array]
        for array in indices:
            array += 1
        try:
            yield
        finally:
            for array in indices:
                array -= 1
            arena.write_call(draw)


def suite_call(kernel: Kernel, source: Source) -> SuiteCall | None:
    """Return how to call a source that defines its suite's function in place of the kernel's, and else None."""
    origin = kernel.manifest.origin
    convention = kernel.manifest.convention
    if origin is None or origin.format != SuiteFormat.HPCAGENT or source.language not in COMMENTS:
        return None
    code = COMMENTS[source.language].sub(" ", source.source)
    if _declares(code, kernel.id):
        return None
    functions = convention.functions if convention else (f"{origin.task}_fp64".lower(),)
    function = next((name for name in functions if _declares(code, name)), None)
    if function is None:
        return None
    if convention is None:
        raise SubmissionError(
            Status.UNSUPPORTED,
            f"It defines {function}, and this kernel does not know its suite's calling convention."
            " Add the suite again with --replace; `suite show` then says if this task can have none.",
        )
    parameters = _parameters_taken(convention.parameters, _declared_parameters(code, function))
    return SuiteCall(function, parameters, counts_from_one=source.language is Language.FORTRAN)


def _declares(code: str, function: str) -> bool:
    """Say whether the code declares the function, or binds one to that name. Fortran ignores case."""
    return re.search(rf"""\b{re.escape(function)}[\s&]*[("']""", code, re.IGNORECASE) is not None


def _declared_parameters(code: str, function: str) -> list[str]:
    """Return the text of each parameter in the function's first heading, or none if that cannot be found."""
    name = re.escape(function)
    named = rf"\b{name}[\s&]*\("
    bound_to_name = rf"""subroutine\s+\w+[\s&]*\((?=[^()]*\)[\s&]*bind[^)]*["']{name}["'])"""
    found = re.search(f"{named}|{bound_to_name}", code, re.IGNORECASE)
    if found is None:
        return []
    parameters = [""]
    depth = 0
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


def _parameters_taken(
    parameters: Sequence[ConventionParameter], declared: Sequence[str]
) -> Sequence[ConventionParameter]:
    """Return the parameters that the answer takes: all of them, or all but the pinned constants.

    The suite once passed those constants and later did not, so the answer's own heading has to decide.
    """
    unpinned = [parameter for parameter in parameters if not parameter.pinned]
    if len(declared) - len(unpinned) not in (0, WORKSPACE_PARAMETERS):
        return parameters
    if len(declared) != len(parameters):
        return unpinned
    # Two more than the unpinned ones are either two constants or the workspace.
    words = set(re.findall(r"\w+", " ".join(declared).lower()))
    names_a_constant = any(parameter.pinned and parameter.name.lower() in words for parameter in parameters)
    return parameters if names_a_constant else unpinned


def _word(parameter: ConventionParameter, arena: HostArena, draw: Draw) -> np.generic:
    """Return what is passed for a parameter: an array's address, a constant, a size or a scalar."""
    if parameter.dtype is None:
        return np.int64(arena.address(str(parameter.of)))
    value = parameter.value if parameter.of is None else {**draw.sizes, **draw.values}[parameter.of]
    number: np.generic = np.dtype(parameter.dtype).type(value)
    return number

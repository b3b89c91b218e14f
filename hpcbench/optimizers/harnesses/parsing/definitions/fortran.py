"""The definitions of Fortran."""

import re
from itertools import pairwise

from hpcbench.optimizers.harnesses.parsing.definitions.common import NAME, SKETCH, Definition

NOT_CODE = re.compile(r"![^\n]*+|^[ \t]*+interface\b.*?(?:\bend[ \t]*+interface|\Z)", re.MULTILINE | re.DOTALL)
MODULE_END = re.compile(r"^[ \t]*+end[ \t]*+module\b[^\n]*+", re.MULTILINE | re.IGNORECASE)
UNIT = re.compile(r"\b(?:subroutine|function|module)[ \t]++(\w++)|\bname\s*+=\s*+.(\w++)")
END = re.compile(r"\bend")


def split_fortran(source: str) -> list[Definition]:
    """Split a source: each module is one definition, and so is the rest. Names are in lower case."""
    ends = [found.end() for found in MODULE_END.finditer(source)]
    return [_definition(source[start:end]) for start, end in pairwise([0, *ends, len(source)])]


def _definition(text: str) -> Definition:
    code = NOT_CODE.sub("", text.lower())
    units = UNIT.findall(code) if END.search(code) else []
    names = {unit or bound for unit, bound in units}
    return Definition(text, names, names, set(NAME.findall(code)) - names, bool(SKETCH.search(code)))

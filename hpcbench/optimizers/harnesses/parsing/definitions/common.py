"""What the readers of each language share."""

import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Definition:
    """One top-level piece of a source. The texts of a source's definitions add up to the source."""

    text: str
    functions: set[str]  # those with a body, and Python's classes
    names: set[str]  # the functions, and also variables, types, macros and imports
    needs: set[str]  # the names that it uses and does not define
    is_sketch: bool  # it has `...` in place of code
    is_include: bool = False


Splitter = Callable[[str], list[Definition]]

NAME = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*+")  # a member's name is left out
SKETCH = re.compile(r"(?:^|[{:])[ \t]*+\.\.\.[ \t]*+(?:$|\})", re.MULTILINE)


def quoted(mark: str) -> str:
    """Return the pattern of a string on one line. Its closing mark is optional, so a match never has to back up."""
    return rf"{mark}[^{mark}\\\n]*+(?:\\.[^{mark}\\\n]*+)*{mark}?"

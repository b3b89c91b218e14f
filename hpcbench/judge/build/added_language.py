"""What an extension gives to add a language. The judge builds, confines, checks and times it as it does C."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel's function."""

    name: str
    dtype: str
    is_array: bool  # a row-major pointer; else a value
    is_output: bool


@dataclass(frozen=True)
class Function:
    """The function that a source must export, under the C ABI."""

    name: str
    parameters: tuple[Parameter, ...]  # the args, then the size symbols
    in_c: str  # its declaration


@dataclass(frozen=True, kw_only=True)
class CompiledLanguage:
    """A language whose compiler turns one source file into a shared library."""

    suffix: str
    compiler: str  # a program on PATH that answers --version
    arguments: tuple[str, ...]  # in which {source} and {library} stand for the two files
    stub: Callable[[Function], str]  # a source that builds, and computes nothing
    comment: str = "// "  # starts a line of comment
    allowed_flags: tuple[str, ...] = ()

"""What `runner new` is asked, and the records that it writes as runner_files/task.json."""

from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path

from hpcbench.core.record import Record
from hpcbench.core.terms import Language

LOOSEST_TOLERANCE = 2e-2


class BuildKind(StrEnum):
    EXTENSION = auto()
    MAKE = auto()
    BARE = auto()
    TRITON = auto()


@dataclass(frozen=True, kw_only=True)
class RunnerRequest:
    """What the user asked of `runner new`. Each field is the flag of that name."""

    kernel: Path
    folder: Path | None = None
    build: BuildKind | None = None
    function: str | None = None
    args: tuple[str, ...] = ()
    shapes: tuple[str, ...] = ()
    task: Path | None = None
    benchmark_file: Path | None = None
    test_file: Path | None = None
    reference: str | None = None
    tolerance: float | None = None
    grid: str | None = None
    block: str | None = None
    shared: str | None = None
    outputs: tuple[str, ...] = ()
    bench_args: str | None = None
    time_label: str | None = None
    result: str | None = None
    flags: tuple[str, ...] = ()
    force: bool = False


class ArrayArgument(Record):
    """An array that the runner fills with random values."""

    dtype: str
    shape: tuple[int, ...]
    range: tuple[float, float]  # from the first, and below the second unless they are equal

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]:{self.range[0]:g}..{self.range[1]:g}"


class RecipeCase(Record):
    """One set of sizes, with the call or the command line that runs the kernel at them."""

    sizes: dict[str, int]
    arguments: dict[str, ArrayArgument | bool | int | float] = {}
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    shared: int = 0  # bytes
    words: tuple[str, ...] = ()  # the arguments of ./bench


class RunnerRecipe(Record):
    """task.json: all that the generated runner knows of its kernel."""

    build: BuildKind
    language: Language
    kernel: str  # this and every other path is relative to the task's folder
    function: str = ""
    module: str = ""  # of a pybind11 extension
    namespace: str = ""  # of a TORCH_LIBRARY
    reference: tuple[str, str] | None = None  # a Python file and its function
    tolerance: float | None = None
    outputs: tuple[str, ...] = ()  # the arrays that a reference's results stand for
    scratch: tuple[str, ...] = ()  # arrays that are not compared
    addresses: tuple[str, ...] = ()  # arrays that an extension takes as integers
    units: tuple[str, ...] = ()  # what the compiler is given
    flags: tuple[str, ...] = ()
    time: str = ""  # finds a number and its unit in what ./bench prints
    result: str = ""  # finds what must agree with the original's ./bench
    sources: tuple[str, ...] = ()
    shapes_source: str = ""
    cases: tuple[RecipeCase, ...] = ()

"""Finding the grid and the block of a device function that the runner has to launch itself."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from hpcbench.core.errors import UserError
from hpcbench.kernels.expression import evaluate
from hpcbench.tools.runner_generator.inference.brackets import closing, split_commas
from hpcbench.tools.runner_generator.inference.shapes import native_definitions
from hpcbench.tools.runner_generator.inference.signatures import ParsedFunction, unqualified
from hpcbench.tools.runner_generator.request import RunnerRequest

MOST_THREADS = 1024
DEEPEST = 8  # definitions that are followed, one within the other
LONGEST = 200  # characters of an expression whose variables are followed
UNKNOWN = "?"  # stands for a value that the source does not settle
SIZEOF = {"float": "4", "int": "4", "double": "8"}
DIM3 = re.compile(r"(?:dim3)?\s*[({](.*)[)}]")
VARIABLE = re.compile(r"\b(?P<name>[A-Za-z_]\w*)(?:\.(?P<axis>[xyz]))?")


@dataclass(frozen=True)
class Geometry:
    """A launch, in expressions over size symbols. A fraction is rounded up."""

    grid: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    shared: str = "0"

    @property
    def expressions(self) -> tuple[str, ...]:
        return (*self.grid, *self.block, self.shared)

    def at(self, sizes: Mapping[str, int]) -> tuple[tuple[int, ...], tuple[int, ...], int]:
        """Return the grid, the block and the bytes of shared memory at these sizes."""
        try:
            grid = tuple(math.ceil(evaluate(axis, sizes)) for axis in self.grid)
            block = tuple(math.ceil(evaluate(axis, sizes)) for axis in self.block)
            shared = math.ceil(evaluate(self.shared, sizes))
            is_empty = any(axis < 1 for axis in (*grid, *block))
            if is_empty or len(grid) > 3 or len(block) > 3 or math.prod(block) > MOST_THREADS:
                raise ValueError(f"no GPU launches grid {grid} with block {block}")
            if shared < 0:
                raise ValueError(f"{shared} is not a count of bytes")
        except ValueError as error:
            raise UserError(f"the launch: {error}. Correct it with --grid, --block or --shared.") from None
        return _with_three_axes(grid), _with_three_axes(block), shared


def _with_three_axes(axes: tuple[int, ...]) -> tuple[int, ...]:
    return (*axes, 1, 1)[:3] if axes else ()


def find_geometry(request: RunnerRequest, function: ParsedFunction, code: str, native: bool) -> Geometry:
    """Take each part from its flag, or else from the launch in the source. `native` is False for Triton."""
    if not function.on_device:
        if request.grid or request.block or request.shared:
            raise UserError(f"{function.name} chooses its own launch. Drop --grid, --block and --shared.")
        return Geometry()
    if not native and (request.block or request.shared):
        raise UserError(f"Triton chooses the threads and shared memory of {function.name}. Drop --block and --shared.")
    in_source = _geometry_in_source(function, code) if native else Geometry()
    grid = tuple(split_commas(request.grid or "")) or in_source.grid
    block = tuple(split_commas(request.block or "")) or in_source.block
    has_dynamic_shared = re.search(r"extern\s+__shared__|HIP_DYNAMIC_SHARED", function.body)

    needed = []
    if not grid:
        needed.append("--grid X[,Y[,Z]]")
    if native and not block:
        needed.append("--block X[,Y[,Z]]")
    if has_dynamic_shared and not request.shared and in_source.shared == "0":
        needed.append("--shared BYTES")
    if needed:
        raise UserError(
            f"the source does not say how to launch {function.name}. Add {' '.join(needed)}."
            " Each is arithmetic on sizes, rounded up, such as n/256."
        )
    return Geometry(grid, block, request.shared or in_source.shared)


@dataclass(frozen=True)
class LaunchSite:
    configuration: list[str]  # the grid, the block and perhaps the shared memory, as written
    arguments: list[str]


def _geometry_in_source(function: ParsedFunction, code: str) -> Geometry:
    """Return what the function's only launch says, in terms of its parameters. A part that is unknown is empty."""
    sites = _launch_sites(unqualified(function.name), code)
    if len(sites) != 1 or len(sites[0].configuration) < 2:
        return Geometry()
    site = sites[0]
    parameters = dict(zip(site.arguments, (parameter.name for parameter in function.parameters), strict=False))
    definitions: dict[str, str] = {}
    for variable, text in native_definitions(code):
        definitions[variable] = UNKNOWN if variable in definitions else text
    expander = LaunchExpander(parameters, definitions)
    grid, block, shared = (expander.known_axes(text) for text in (*site.configuration, "0")[:3])
    return Geometry(grid, block, shared[0] if shared else "0")


def _launch_sites(function: str, code: str) -> list[LaunchSite]:
    name = re.escape(function)
    with_chevrons = rf"\b{name}\s*(?:<[^<>]*>\s*)?<<<(?P<configuration>.*?)>>>\s*\("
    with_macro = rf"(?P<macro>hipLaunchKernelGGL\s*\()\s*{name}\b"
    sites = []
    for launch in re.finditer(f"{with_chevrons}|{with_macro}", code, re.DOTALL):
        start = launch.end("macro") if launch["macro"] else launch.end()
        listed = split_commas(code[start : closing(code, start - 1)])
        if launch["macro"]:  # it takes the function, the grid, the block, the shared memory, a stream, and the rest
            sites.append(LaunchSite(listed[1:4], listed[5:]))
        else:
            sites.append(LaunchSite(split_commas(launch["configuration"])[:3], listed))
    return sites


@dataclass(frozen=True)
class LaunchExpander:
    """Rewrites the C++ expressions of a launch in terms of the device function's parameters."""

    parameters: Mapping[str, str]  # by the expression that the launch passes for each
    definitions: Mapping[str, str]  # of the source's variables and macros

    def known_axes(self, text: str) -> tuple[str, ...]:
        """Return the axes in Python's arithmetic, or none if any part of them is unknown."""
        axes = self._axes(text, depth=0)
        if any(UNKNOWN in axis for axis in axes):
            return ()
        return tuple(axis.replace("/", "//") for axis in axes)

    def _axes(self, text: str, depth: int) -> list[str]:
        if text not in self.parameters:
            text = self.definitions.get(text, text)
        dim3 = DIM3.fullmatch(text)
        is_list = dim3 and closing(text, dim3.start(1) - 1) == len(text) - 1  # unlike (a + b) / (c)
        axes = split_commas(dim3[1]) if dim3 and is_list else [text]
        return [self._expand(axis, depth) for axis in axes]

    def _expand(self, expression: str, depth: int) -> str:
        expression = re.sub(r"sizeof\((float|int|double)\)", lambda found: SIZEOF[found[1]], expression)

        def value_of(variable: re.Match[str]) -> str:
            name = variable["name"]
            if name in self.parameters and not variable["axis"]:
                return self.parameters[name]
            if name not in self.definitions or depth > DEEPEST or len(expression) > LONGEST:
                return UNKNOWN
            axes = [*self._axes(name, depth + 1), "1", "1"]
            return f"({axes['xyz'.index(variable['axis'] or 'x')]})"

        return VARIABLE.sub(value_of, expression)

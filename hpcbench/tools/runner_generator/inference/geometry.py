"""The grid and block of a device function that no host function launches for us."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from hpcbench.core.errors import UserError
from hpcbench.kernels.expression import evaluate
from hpcbench.tools.runner_generator.inference.shapes import native_definitions
from hpcbench.tools.runner_generator.inference.signatures import ParsedFunction, closing, split_commas
from hpcbench.tools.runner_generator.request import RunnerRequest

MOST_THREADS, DEEPEST = 1024, 8


@dataclass(frozen=True)
class Geometry:
    """Expressions over size symbols. A fraction is rounded up."""

    grid: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    shared: str = "0"

    @property
    def expressions(self) -> tuple[str, ...]:
        return (*self.grid, *self.block, self.shared)

    def at(self, sizes: Mapping[str, int]) -> tuple[tuple[int, ...], tuple[int, ...], int]:
        try:
            grid, block, (shared,) = (
                tuple(math.ceil(evaluate(each, sizes)) for each in part)
                for part in (self.grid, self.block, [self.shared])
            )
            if min((1, *grid, *block)) < 1 or max(len(grid), len(block)) > 3 or math.prod(block) > MOST_THREADS:
                raise ValueError(f"no GPU launches grid {grid} with block {block}")
            if shared < 0:
                raise ValueError(f"{shared} is not a count of bytes")
        except ValueError as error:
            raise UserError(f"the launch: {error}. Correct it with --grid, --block or --shared.") from None
        return (*grid, 1, 1)[:3] if grid else (), (*block, 1, 1)[:3] if block else (), shared


def find_geometry(request: RunnerRequest, function: ParsedFunction, code: str, native: bool) -> Geometry:
    if not function.on_device:
        if request.grid or request.block or request.shared:
            raise UserError(f"{function.name} chooses its own launch. Drop --grid, --block and --shared.")
        return Geometry()
    if not native and (request.block or request.shared):
        raise UserError(f"Triton chooses the threads and shared memory of {function.name}. Drop --block and --shared.")
    seen = _launch_site(function, code) if native else Geometry()
    grid = tuple(split_commas(request.grid or "")) or seen.grid
    block = tuple(split_commas(request.block or "")) or seen.block
    dynamic = re.search(r"extern\s+__shared__|HIP_DYNAMIC_SHARED", function.body)
    needed = {
        "--grid X[,Y[,Z]]": not grid,
        "--block X[,Y[,Z]]": native and not block,
        "--shared BYTES": dynamic and not request.shared and seen.shared == "0",
    }
    if flags := [flag for flag, lacking in needed.items() if lacking]:
        raise UserError(
            f"the source does not say how to launch {function.name}. Add {' '.join(flags)}."
            " Each is arithmetic on sizes, rounded up, such as n/256."
        )
    return Geometry(grid, block, request.shared or seen.shared)


def _launch_site(function: ParsedFunction, code: str) -> Geometry:
    """Its only launch, in terms of the variables that the launch passes as arguments."""
    name = re.escape(function.name.partition("<")[0].rpartition("::")[2])
    sites = []
    for found in re.finditer(
        rf"\b{name}\s*(?:<[^<>]*>\s*)?<<<(.*?)>>>\s*\(|(hipLaunchKernelGGL\s*\()\s*{name}\b", code, re.DOTALL
    ):
        start = (found.end(2) if found[2] else found.end()) - 1
        inner = split_commas(code[start + 1 : closing(code, start)])
        sites.append((inner[1:4], inner[5:]) if found[2] else (split_commas(found[1])[:3], inner))
    if len(sites) != 1 or len(sites[0][0]) < 2:
        return Geometry()
    ((launch, passed),) = sites
    renamed = dict(zip(passed, (each.name for each in function.parameters), strict=False))
    defined: dict[str, str] = {}
    for variable, text in native_definitions(code):
        defined[variable] = "?" if variable in defined else text

    def axes(text: str, depth: int = 0) -> list[str]:
        text = defined.get(text, text) if text not in renamed else text
        listed = re.fullmatch(r"(?:dim3)?\s*[({](.*)[)}]", text)
        whole = listed and closing(text, listed.start(1) - 1) == len(text) - 1
        return [expand(each, depth) for each in (split_commas(listed[1]) if listed and whole else [text])]

    def expand(text: str, depth: int) -> str:
        def word(found: re.Match[str]) -> str:
            if found[1] in renamed and not found[2]:
                return renamed[found[1]]
            if found[1] not in defined or depth > DEEPEST or len(text) > 200:
                return "?"
            return f"({[*axes(found[1], depth + 1), '1', '1']['xyz'.index(found[2] or 'x')]})"

        text = re.sub(r"sizeof\((float|int|double)\)", lambda found: "8" if found[1] == "double" else "4", text)
        return re.sub(r"\b([A-Za-z_]\w*)(?:\.([xyz]))?", word, text)

    grid, block, shared = (tuple(each.replace("/", "//") for each in axes(text)) for text in (*launch, "0")[:3])
    grid, block, shared = (() if "?" in "".join(part) else part for part in (grid, block, shared))
    return Geometry(grid, block, shared[0] if shared else "0")

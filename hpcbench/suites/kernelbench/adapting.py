"""Turning a KernelBench problem's file into a kernel."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.templates import fill
from hpcbench.core.terms import Preset
from hpcbench.kernels.manifest import check_identifier
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped, or_skipped
from hpcbench.suites.common.python_files import imported, read_python
from hpcbench.suites.common.pytorch.probing import (
    ProbeResult,
    TaskCode,
    TaskProber,
    UnfitTaskError,
    open_prober,
    packages_of,
)
from hpcbench.suites.common.pytorch.scaling import SizeReducer
from hpcbench.suites.common.pytorch.wrapping import TaskSignature, draft, find_signature
from hpcbench.suites.kernelbench.problem import Problem

BATCH = "batch_size"
LEAST_SIZES = (1, 2, 8)  # tried in turn. Statistics over a smaller batch than the last magnify every rounding
TOLERANCE = {"relative": 1e-4, "reason": "KernelBench's own for float32"}
PROBLEMS = "level[0-9]/*.py"


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    root = _folder_of_levels(adaptation.path)
    files = sorted(root.glob(PROBLEMS), key=lambda file: (file.parent.name, _leading_number(file.name), file.name))
    tasks = adaptation.choose([f"{file.parent.name}/{file.stem}" for file in files])
    with open_prober(adaptation) as prober:
        for task in tasks:
            yield or_skipped(task, _adapt, adaptation, prober, root, task)


def _folder_of_levels(path: Path) -> Path:
    for root in (path / "KernelBench", path):
        if any(root.glob(PROBLEMS)):
            return root
    raise UserError(f"{shown(path)} has no level1/*.py, nor a KernelBench folder with those. Give your clone's folder.")


def _leading_number(name: str) -> int:
    digits = re.match(r"[0-9]{1,9}", name)
    return int(digits[0]) if digits else 0


def _adapt(adaptation: Adaptation, prober: TaskProber, root: Path, task: str) -> Draft:
    file = f"{task}.py"
    folder, _, stem = task.partition("/")
    level = int(folder.removeprefix("level"))
    if level not in (1, 2, 3):
        raise UnfitTaskError(f"{file}: only levels 1 to 3 are adapted. Level 4 downloads its models.")
    problem = Problem(file, *read_python(root, file))
    probed = prober.probe(_code(problem), {})
    notes: list[str] = []
    if adaptation.max_bytes:
        problem, probed = _scaled_down(prober, problem, probed, adaptation.max_bytes, notes)

    sizes, least, signature = _free_sizes(prober, problem, probed)
    if sizes:
        on_sizes = f"Untimed checks make {', '.join(sizes)} smaller, down to {least}, and odd."
    else:
        on_sizes = "Its shapes are the file's."
    manifest = {
        "level": level,
        "summary": problem.summary or stem,
        "statement": "Make ModelNew compute what Model does, faster.",
        "sizes": {preset.value: dict(sizes) for preset in Preset},
        "symbols": {symbol: {"min": min(least, size)} for symbol, size in sizes.items()},
        "tolerance": TOLERANCE,
        "form": {"signature": "class ModelNew", "torch_computes": True},
    }
    code = _code(problem)
    rules = fill(__file__, "rules.md", sizes=on_sizes, tolerance=TOLERANCE["relative"])
    files = {"start.py": code.solution, "rules.md": rules}
    return draft(task, adaptation.kernel_of(task), code, signature, manifest, files, notes)


def _code(problem: Problem) -> TaskCode:
    return TaskCode(
        file=problem.file,
        solution=problem.text.rstrip() + fill(__file__, "answer.py"),
        solver=fill(__file__, "solver.py", problem=repr(problem.text), file=repr(problem.file)),
        draw=fill(__file__, "draw.py"),
        packages=tuple(sorted(packages_of(problem.file, imported(problem.tree.body)))),
    )


def _scaled_down(
    prober: TaskProber, problem: Problem, probed: ProbeResult, max_bytes: int, notes: list[str]
) -> tuple[Problem, ProbeResult]:
    def probe(numbers: Mapping[str, int]) -> ProbeResult:
        return prober.probe(_code(problem.with_numbers(numbers)), {})

    old = problem.numbers
    reducer = SizeReducer(dict(old), probed, probe, max_bytes)
    reducer.shrink(BATCH if BATCH in old else None)
    changes = [f"{name} from {old[name]} to {new}" for name, new in reducer.numbers.items() if new != old[name]]
    if changes:
        notes.append(f"Scaled {', '.join(changes)}.")
    if reducer.excess:
        notes.append(reducer.excess)
    return problem.with_numbers(reducer.numbers), reducer.probed


def _free_sizes(prober: TaskProber, problem: Problem, probed: ProbeResult) -> tuple[dict[str, int], int, TaskSignature]:
    """Return the sizes that may vary, how small they may be, and the signature in terms of them.

    Those sizes are the batch, or else all the numbers that the model does not depend on.
    """
    free = [name for name in problem.numbers_of_inputs_alone() if problem.numbers[name] > 2 and _is_symbol(name)]
    if BATCH in free:
        free = [BATCH]
    sizes = {name: problem.numbers[name] for name in free}
    code = _code(problem)
    for least in LEAST_SIZES[-1:] if probed.batch_norm else LEAST_SIZES:
        points = _small_points(sizes, least)
        if points[0] == sizes:  # no size is above the least
            continue
        with suppress(UnfitTaskError):
            samples = [(point, prober.probe(code, point)) for point in points if point != sizes]
            return sizes, least, find_signature([(sizes, probed), *samples])
    try:
        return {}, 1, find_signature([({}, probed)])
    except UnfitTaskError as reason:
        raise UnfitTaskError(f"{problem.file}: {reason}.") from None


def _small_points(sizes: Mapping[str, int], least: int) -> list[dict[str, int]]:
    """Return all sizes at the least, and two points where they differ, so that each axis shows which it follows."""
    points = []
    for step, first_place in ((0, 0), (1, 1), (3, 2)):
        places = enumerate(sizes.items(), first_place)
        points.append({name: min(size, least + step * place) for place, (name, size) in places})
    return points


def _is_symbol(name: str) -> bool:
    """Say whether a size symbol may have this name."""
    try:
        check_identifier(name)
    except ValueError:
        return False
    return name != "rng"

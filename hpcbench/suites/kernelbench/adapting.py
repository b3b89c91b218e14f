"""From a problem's file to a kernel."""

import re
from collections.abc import Iterator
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


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    root = _levels(adaptation.path)
    files = sorted(root.glob("level[0-9]/*.py"), key=lambda file: (file.parent.name, _number(file.name), file.name))
    tasks = adaptation.choose([f"{file.parent.name}/{file.stem}" for file in files])
    with open_prober(adaptation) as prober:
        yield from (or_skipped(task, _adapt, adaptation, prober, root, task) for task in tasks)


def _levels(path: Path) -> Path:
    for root in (path / "KernelBench", path):
        if any(root.glob("level[0-9]/*.py")):
            return root
    raise UserError(f"{shown(path)} has no level1/*.py, nor a KernelBench folder with those. Give your clone's folder.")


def _number(name: str) -> int:
    return int(found[0]) if (found := re.match(r"[0-9]{1,9}", name)) else 0


def _adapt(adaptation: Adaptation, prober: TaskProber, root: Path, task: str) -> Draft:
    file, level = f"{task}.py", int(task[len("level")])
    if level not in (1, 2, 3):
        raise UnfitTaskError(f"{file}: only levels 1 to 3 are adapted. Level 4 downloads its models.")
    problem = Problem(file, *read_python(root, file))
    probed, notes = prober.probe(_code(problem), {}), list[str]()
    if adaptation.max_bytes:
        problem, probed, notes = _scaled(prober, problem, probed, adaptation.max_bytes)
    code = _code(problem)
    sizes, least, call = _free_sizes(prober, problem, probed)
    varying = f"Untimed checks make {', '.join(sizes)} smaller, down to {least}, and odd." if sizes else ""
    rules = fill(__file__, "rules.md", sizes=varying or "Its shapes are the file's.", tolerance=TOLERANCE["relative"])
    manifest = {
        "level": level,
        "summary": problem.summary or task.partition("/")[2],
        "statement": "Make ModelNew compute what Model does, faster.",
        "sizes": {preset.value: dict(sizes) for preset in Preset},
        "symbols": {symbol: {"min": min(least, size)} for symbol, size in sizes.items()},
        "tolerance": TOLERANCE,
        "form": {"signature": "class ModelNew", "torch_computes": True},
    }
    files = {"start.py": code.solution, "rules.md": rules}
    return draft(task, adaptation.kernel_of(task), code, call, manifest, files, notes)


def _code(problem: Problem) -> TaskCode:
    return TaskCode(
        file=problem.file,
        solution=problem.text.rstrip() + fill(__file__, "answer.py"),
        solver=fill(__file__, "solver.py", problem=repr(problem.text), file=repr(problem.file)),
        draw=fill(__file__, "draw.py"),
        packages=tuple(sorted(packages_of(problem.file, imported(problem.tree.body)))),
    )


def _scaled(
    prober: TaskProber, problem: Problem, probed: ProbeResult, max_bytes: int
) -> tuple[Problem, ProbeResult, list[str]]:
    old = problem.numbers
    scaling = SizeReducer(dict(old), probed, lambda new: prober.probe(_code(problem.with_numbers(new)), {}), max_bytes)
    scaling.shrink(BATCH if BATCH in old else None)
    changes = ", ".join(
        f"{name} from {old[name]} to {new}" for name, new in scaling.numbers.items() if new != old[name]
    )
    return problem.with_numbers(scaling.numbers), scaling.probed, [changes and f"Scaled {changes}.", scaling.excess]


def _free_sizes(prober: TaskProber, problem: Problem, probed: ProbeResult) -> tuple[dict[str, int], int, TaskSignature]:
    """The sizes that may vary, and how small they may be: the batch, or else all that the model does not depend on."""
    free = [name for name in problem.of_inputs_alone() if problem.numbers[name] > 2 and _is_symbol(name)]
    sizes, code = {name: problem.numbers[name] for name in ([BATCH] if BATCH in free else free)}, _code(problem)
    for least in LEAST_SIZES[-1 if probed.batch_norm else 0 :] if sizes else ():
        trials = [
            {name: min(size, least + step * place) for place, (name, size) in enumerate(sizes.items(), start)}
            for step, start in ((0, 0), (1, 1), (3, 2))
        ]
        with suppress(UnfitTaskError):
            if trials[0] != sizes:
                others = [(each, prober.probe(code, each)) for each in trials if each != sizes]
                return sizes, least, find_signature([(sizes, probed), *others])
    try:
        return {}, 1, find_signature([({}, probed)])
    except UnfitTaskError as reason:
        raise UnfitTaskError(f"{problem.file}: {reason}.") from None


def _is_symbol(name: str) -> bool:
    with suppress(ValueError):
        return check_identifier(name) != "rng"
    return False

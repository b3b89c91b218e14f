"""Choosing where a runner's cases come from, in GEAK's order: the user's words, a benchmark, a test, the kernel."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from hpcbench.core.errors import UserError, unknown
from hpcbench.core.files import read_text, shown
from hpcbench.tools.runner_generator.inference import shapes
from hpcbench.tools.runner_generator.inference.arguments import KNOWN_DTYPES, SHORT_DTYPES
from hpcbench.tools.runner_generator.inference.shapes import Sizes
from hpcbench.tools.runner_generator.project import Project
from hpcbench.tools.runner_generator.request import RunnerRequest

TASK_FILES = ("task.md", "task.txt")


def example_files(request: RunnerRequest, project: Project, function: str) -> list[Path]:
    """Return the files that show how the kernel is used: the benchmarks, and then the tests."""
    words = [function, Path(project.kernel).name]
    benchmarks = [request.benchmark_file] if request.benchmark_file else project.files_mentioning("bench", words)
    tests = [request.test_file] if request.test_file else project.files_mentioning("test", words)
    return [*benchmarks, *tests]


def find_sizes(
    request: RunnerRequest,
    project: Project,
    symbols: Sequence[str],
    files: Sequence[Path],
    dtypes: Collection[str] = (),
) -> tuple[str, list[Sizes]]:
    """Return where the sizes came from, and each case's. The user's own words are never passed over for a file's.

    `dtypes` are those of the kernel's arrays, which a task's file must not contradict.
    """
    if request.shapes:
        return shapes.FROM_USER, _from_flags(request.shapes, symbols)
    found_tasks = [project.folder / name for name in project.files if name.lower() in TASK_FILES]
    for task in [request.task] if request.task else found_tasks:
        block = shapes.task_block(read_text(task))
        if block is not None:
            return shapes.FROM_USER, _from_task_block(task, block, symbols, dtypes)
        if request.task:
            raise UserError(f"{shown(task)} has no {shapes.HEADING} block. Add one between lines of =, or drop --task.")
    return _from_files(request, project, symbols, files)


def _from_flags(flags: Sequence[str], symbols: Sequence[str]) -> list[Sizes]:
    if not symbols:
        raise UserError("--shape: the kernel takes no size. Name its sizes in --arg or --bench-args.")
    named = {name.lower() for flag in flags for name in re.findall(r"(\w+)\s*=", flag)}
    strays = named - {name.lower() for name in symbols}
    if strays:
        raise unknown("size", min(strays), symbols, "--shape")
    cases = [case for flag in flags for case in shapes.sizes_from_text(flag, symbols, f"--shape {flag}")]
    return shapes.distinct(cases, "--shape")


def _from_task_block(task: Path, block: str, symbols: Sequence[str], dtypes: Collection[str]) -> list[Sizes]:
    stated = {SHORT_DTYPES.get(word, word) for word in re.findall(r"\w+", block.lower())} & KNOWN_DTYPES
    if dtypes and stated and stated.isdisjoint(dtypes):
        raise UserError(
            f"{shown(task)} asks for {', '.join(sorted(stated))}, and the arrays are {', '.join(sorted(dtypes))}."
            f" Pass --arg NAME={min(stated)}[SHAPE] for each."
        )
    if not symbols:
        raise UserError(
            f"{shown(task)} gives the shapes, and the kernel takes no size. Use them in --arg or --bench-args."
        )
    return shapes.sizes_from_text(block, symbols, f"{shown(task)}: {shapes.HEADING}")


def _from_files(
    request: RunnerRequest, project: Project, symbols: Sequence[str], files: Sequence[Path]
) -> tuple[str, list[Sizes]]:
    candidates = list(dict.fromkeys((*files, project.folder / project.kernel)))
    for path in candidates:
        cases = shapes.sizes_from_file(path, symbols)
        if cases:
            source = path.resolve()
            if source.is_relative_to(project.folder):
                source = source.relative_to(project.folder)
            return str(source), cases
        if path in (request.benchmark_file, request.test_file):  # a file that the user named is not passed over
            raise _no_sizes_error(symbols, [path])
    raise _no_sizes_error(symbols, candidates)


def _no_sizes_error(symbols: Sequence[str], tried: Sequence[Path]) -> UserError:
    return UserError(
        f"found no values for all of {', '.join(symbols)} in {', '.join(map(shown, tried))}. Pass"
        f" --shape {','.join(f'{name}=SIZE' for name in symbols)} for each case."
        " An argument that is not a size takes --arg NAME=VALUE."
    )

"""Turning a task's folder into a kernel's. Nothing here runs a task's code."""

import ast
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.grade import MAX_SOURCE_BYTES
from hpcbench.core.terms import Device, Language, SuiteProtocol, Track
from hpcbench.judge.backends.runner.spec import SPEC, TASK, RunnerSpec
from hpcbench.suites.common.interface import Draft, inside, operator_name
from hpcbench.suites.common.python_files import packages_in

MOST_FILES = 2000  # of one task
MOST_BYTES = 256 * 2**20
RUNNER_BUILD = "runner_build"  # the folder in which a generated runner builds
PRODUCTS = ("__pycache__", "build", RUNNER_BUILD)  # a stale build or report would stand in for the answer's


def find_folders(root: Path, *marks: str) -> dict[str, Path]:
    """Return the folders that hold a file of one of these names, by their path from the root."""
    found = {}
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if set(marks) & set(files):
            name = root.name if folder == str(root) else Path(folder).relative_to(root).as_posix()
            found[name] = Path(folder)
            subfolders.clear()  # a task holds no other task
    return found


def read_files(folder: Path) -> dict[str, bytes]:
    """Return a task's files by their path within it, without hidden files and the products of earlier runs."""
    files: dict[str, bytes] = {}
    total_bytes = 0
    for path in _walk(folder):
        name = path.relative_to(folder).as_posix()
        try:
            real = inside(folder, name)
            if not real.is_file():
                raise ValueError("it is not a plain file")
            total_bytes += real.stat().st_size
            if len(files) >= MOST_FILES or total_bytes > MOST_BYTES:
                raise ValueError(f"a task may have {MOST_FILES:,} files and {MOST_BYTES // 2**20} MiB")
            files[name] = real.read_bytes()
        except (ValueError, OSError) as error:
            raise UserError(f"{shown(path)}: {error}.".replace("the suite's", "the task's")) from None
    return files


def _walk(folder: Path) -> Iterator[Path]:
    """Yield the files, and also each link to a folder, so that it is refused and not silently left out."""
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name not in PRODUCTS)
        links = [name for name in subfolders if Path(parent, name).is_symlink()]
        yield from (Path(parent, name) for name in sorted((*names, *links)) if not name.startswith("."))


def draft_task(
    task: str,
    folder: Path,
    files: Mapping[str, bytes],
    spec: RunnerSpec,
    language: Language,
    *,
    device: Device | None = None,
    statement: str = "",
    operator: str = "",
    eval_only: bool = False,
) -> Draft:
    """Return the kernel that holds a copy of these files, and the spec by which the judge runs them."""
    source = folder / spec.kernel
    if spec.kernel not in files:
        raise UserError(f"{shown(source)} is not among the task's files, so there is no initial source.")
    if spec.kernel == spec.runner:
        raise UserError(f"{shown(source)} is its own runner, so an answer would check itself.")
    read_text(source, MAX_SOURCE_BYTES)  # raises unless it could be submitted
    spec = spec.model_copy(update={"imports": _outside_imports(files)})
    manifest = {
        "level": 2,
        "summary": f"Make {spec.kernel} of the task {task} faster.",
        "statement": statement.strip(),
        "operator": operator_name(operator),
        "languages": [language.value],
        "devices": [(device or language.device).value],
    }
    copies = {f"{TASK}/{name}": data for name, data in files.items()}
    return Draft(
        task=task,
        track=Track.MACHINE_LEARNING,
        manifest=manifest,
        files={**copies, SPEC: spec.model_dump_json(indent=1)},
        protocol=SuiteProtocol.RUNNER,
        eval_only=eval_only,
    )


def _outside_imports(files: Mapping[str, bytes]) -> tuple[str, ...]:
    """Return the packages that a task's Python imports, apart from its own and the standard library's."""
    packages: set[str] = set()
    for name, data in files.items():
        if not name.endswith(".py") or len(data) > MAX_SOURCE_BYTES:
            continue
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
            packages |= packages_in(ast.parse(data))
    own = {part.removesuffix(".py") for name in files for part in PurePosixPath(name).parts}
    return tuple(sorted(packages - own - sys.stdlib_module_names))

"""From a task's folder to a kernel's. Nothing here runs a task's code."""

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

MOST_FILES, MOST_BYTES = 2000, 256 * 2**20  # of one task
RUNNER_BUILD = "runner_build"  # the folder in which a generated runner builds
PRODUCTS = ("__pycache__", "build", RUNNER_BUILD)  # a stale build or report would stand in for the answer's


def find_folders(root: Path, *marks: str) -> dict[str, Path]:
    """The folders that hold one of these files, by their path from the root. A task holds no other."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if set(marks) & set(files):
            found[Path(folder).relative_to(root).as_posix() if folder != str(root) else root.name] = Path(folder)
            folders.clear()
    return found


def read_files(folder: Path) -> dict[str, bytes]:
    """By path within the folder, without hidden files and the products of earlier runs."""
    files: dict[str, bytes] = {}
    size = 0
    for path in _walk(folder):
        name = path.relative_to(folder).as_posix()
        try:
            real = inside(folder, name)
            if not real.is_file():
                raise ValueError("it is not a plain file")
            if len(files) >= MOST_FILES or (size := size + real.stat().st_size) > MOST_BYTES:
                raise ValueError(f"a task may have {MOST_FILES:,} files and {MOST_BYTES // 2**20} MiB")
            files[name] = real.read_bytes()
        except (ValueError, OSError) as error:
            raise UserError(f"{shown(path)}: {error}.".replace("the suite's", "the task's")) from None
    return files


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in PRODUCTS)
        links = [name for name in folders if Path(parent, name).is_symlink()]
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
    if spec.kernel not in files:
        raise UserError(f"{shown(folder / spec.kernel)} is not among the task's files, so there is no initial source.")
    if spec.kernel == spec.runner:
        raise UserError(f"{shown(folder / spec.kernel)} is its own runner, so an answer would check itself.")
    read_text(folder / spec.kernel, MAX_SOURCE_BYTES)
    spec = spec.model_copy(update={"imports": _imports(files)})
    manifest = {
        "level": 2,
        "summary": f"Make {spec.kernel} of the task {task} faster.",
        "statement": statement.strip(),
        "operator": operator_name(operator),
        "languages": [language.value],
        "devices": [(device or language.device).value],
    }
    return Draft(
        task=task,
        track=Track.MACHINE_LEARNING,
        manifest=manifest,
        files={**{f"{TASK}/{name}": data for name, data in files.items()}, SPEC: spec.model_dump_json(indent=1)},
        protocol=SuiteProtocol.RUNNER,
        eval_only=eval_only,
    )


def _imports(files: Mapping[str, bytes]) -> tuple[str, ...]:
    names: set[str] = set()
    for data in (data for name, data in files.items() if name.endswith(".py") and len(data) <= MAX_SOURCE_BYTES):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
            names |= packages_in(ast.parse(data))
    own = {part.removesuffix(".py") for name in files for part in PurePosixPath(name).parts}
    return tuple(sorted(names - own - sys.stdlib_module_names))

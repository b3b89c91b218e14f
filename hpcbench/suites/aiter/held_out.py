"""The held-out set: a row for each task, the tasks' folders, and checksums."""

import hashlib
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.terms import Language
from hpcbench.suites.aiter.config import TaskConfig, read_config, spec_of
from hpcbench.suites.common.interface import Adaptation, Draft, ForeignRecord, Skipped, inside, or_skipped
from hpcbench.suites.common.json_files import as_record, parse_json
from hpcbench.suites.common.runner_tasks.drafting import draft_task, read_files

ROWS = "tasks/kernel.jsonl"
CHECKSUMS = "checksums.sha256"
TASK_FOLDERS = "artifacts/kernel/"
KERNEL_FILES = ("kernel.py", "kernel.cu", "kernel.hip", "kernel.cpp", "kernel.c")
COMPILED = (Language.OPUS, Language.CUDA, Language.HIP, Language.CPP, Language.C)  # a kernel.py would be their loader
CHECKSUM = re.compile(r"([0-9a-fA-F]{64}) [ *]?(.+)")
MOST_BYTES = 64 * 2**20  # of either list


class KernelContract(ForeignRecord):
    operator: str
    language: Language


class Contract(ForeignRecord):
    kernel_contract: KernelContract


class InitialSource(ForeignRecord):
    path: str
    sha256: str = Field(pattern=r"^[0-9a-fA-F]{64}$")


class HeldOutRow(ForeignRecord):
    schema_version: Literal["geak_kernel_held_out_eval_v1"]
    task_id: str = Field(pattern=r"^\w[\w.-]{0,199}$")
    eval_only: bool = True
    contract: Contract
    initial_source: InitialSource


@dataclass(frozen=True)
class Checksum:
    sha256: str
    where: str  # its line


@dataclass(frozen=True)
class ListedTask:
    """A line of ROWS."""

    where: str
    row: HeldOutRow | None
    problem: str = ""  # why there is no row


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    root = adaptation.path
    checksums, broken_lines = _read_checksums(root)
    tasks = _read_tasks(root)
    yield from broken_lines
    yield from _check_other_files(root, checksums)
    for name in adaptation.choose(list(tasks)):
        task = tasks[name]
        if task.row:
            yield or_skipped(name, _draft, root, task.row, task.where, checksums)
        else:
            yield Skipped(task=name, reason=task.problem)


def folder_sha256(files: Mapping[str, bytes]) -> str:
    """Hash a task's files as the set does, where a row's checksum is of a whole folder."""
    parts = (name.encode(errors="replace") + b"\0" + hashlib.sha256(files[name]).digest() for name in sorted(files))
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _lines(root: Path, name: str) -> list[str]:
    try:
        return read_text(inside(root, name), MOST_BYTES).split("\n")
    except ValueError as error:
        raise UserError(f"{shown(root)}: {error}. Download the set with its files, and not links to a cache.") from None


def _read_tasks(root: Path) -> dict[str, ListedTask]:
    """Return every line by its task's name. A line that has no name of its own goes by its number."""
    tasks: dict[str, ListedTask] = {}
    for number, line in enumerate(_lines(root, ROWS), 1):
        if not line.strip():
            continue
        where = f"{shown(root / ROWS)}:{number}"
        name, task = _read_line(line, where)
        if name in tasks:
            task = ListedTask(where, None, f'{where}: the task_id "{name}" is used by an earlier row.')
            name = ""
        tasks[name or f"line {number}"] = task
    if not tasks:
        raise UserError(f"{shown(root / ROWS)} has no rows. Download it again.")
    return tasks


def _read_line(line: str, where: str) -> tuple[str, ListedTask]:
    """Return the line's task with its name, which even a broken row may have."""
    name = ""
    try:
        value = parse_json(line, where)
        task_id = value.get("task_id") if isinstance(value, dict) else None
        if isinstance(task_id, str) and task_id.isprintable():
            name = task_id[:200]
        return name, ListedTask(where, as_record(HeldOutRow, value, where))
    except UserError as error:
        return name, ListedTask(where, None, str(error))


def _read_checksums(root: Path) -> tuple[dict[str, Checksum], list[Skipped]]:
    """Return the checksums by path, and the lines that could not be read."""
    checksums = {}
    broken_lines = []
    for number, line in enumerate(_lines(root, CHECKSUMS), 1):
        if not line.strip() or line.startswith("#"):
            continue
        where = f"{shown(root / CHECKSUMS)}:{number}"
        try:
            entry = CHECKSUM.fullmatch(line.strip())
            if not entry:
                raise ValueError("expected a SHA-256, two spaces and a path")
            sha256, path = entry.groups()
            inside(root, path)
            checksums[posixpath.normpath(path)] = Checksum(sha256.lower(), where)
        except ValueError as error:
            broken_lines.append(Skipped(task=f"{CHECKSUMS} line {number}", reason=f"{where}: {error}."))
    return checksums, broken_lines


def _check_other_files(root: Path, checksums: Mapping[str, Checksum]) -> Iterator[Skipped]:
    """Verify the files that belong to no task. They are only reported, since a mended row must cost no other task."""
    for name, checksum in checksums.items():
        if not name.startswith(TASK_FOLDERS) and name != CHECKSUMS:
            try:
                _verify(root, name, checksum)
            except UserError as error:
                yield Skipped(task=name, reason=str(error))


def _verify(root: Path, name: str, checksum: Checksum) -> None:
    if not (root / name).is_file():
        raise UserError(f"{checksum.where}: {name} is missing. Download it again.")
    with (root / name).open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != checksum.sha256:
            raise UserError(f"{checksum.where}: {name} has another checksum. Download it again.")


def _draft(root: Path, row: HeldOutRow, where: str, checksums: Mapping[str, Checksum]) -> Draft:
    prefix = f"{TASK_FOLDERS}{row.task_id}/initial"
    try:
        folder = inside(root, prefix)
        source = inside(root, row.initial_source.path)
    except ValueError as error:
        raise UserError(f"{where}: {error}.") from None
    if not folder.is_dir():
        raise UserError(f"{where}: there is no folder {prefix}.")

    files = read_files(folder)
    for name, checksum in checksums.items():
        if name.startswith(f"{prefix}/"):
            _verify(root, name, checksum)
    for name in files:
        if f"{prefix}/{name}" not in checksums:
            raise UserError(f"{where}: {prefix}/{name} is not in {CHECKSUMS}. Remove it, or add its line.")

    config, document = read_config(folder)
    kernel = next((name for name in _possible_kernels(row, config, folder, source) if name in files), None)
    if kernel is None:
        raise UserError(f"{where}: initial_source.path: {prefix} holds no such kernel file.")
    if row.initial_source.sha256.lower() not in (hashlib.sha256(files[kernel]).hexdigest(), folder_sha256(files)):
        raise UserError(f"{where}: initial_source.sha256 is the checksum of neither {kernel} nor its folder.")
    contract = row.contract.kernel_contract
    return draft_task(
        row.task_id,
        folder,
        files,
        spec_of(config, document, kernel, files),
        contract.language,
        statement=config.instructions or f"The operator is {contract.operator}.",
        operator=contract.operator,
        eval_only=row.eval_only,
    )


def _possible_kernels(row: HeldOutRow, config: TaskConfig, folder: Path, source: Path) -> list[str]:
    """Return the names that the kernel's file may have, the likeliest first. `source` is what the row names."""
    if source.is_relative_to(folder) and source != folder:
        return [source.relative_to(folder).as_posix()]
    # The row names the folder itself, or gives a path that starts from there.
    named = [posixpath.normpath(path) for path in (row.initial_source.path, *config.source_file_path)]
    is_compiled = row.contract.kernel_contract.language in COMPILED
    return [*named, *(reversed(KERNEL_FILES) if is_compiled else KERNEL_FILES)]

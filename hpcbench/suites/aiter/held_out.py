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
from hpcbench.suites.aiter.config import read_config, spec_of
from hpcbench.suites.common.interface import Adaptation, Draft, ForeignRecord, Skipped, inside, or_skipped
from hpcbench.suites.common.json_files import as_record, parse_json
from hpcbench.suites.common.runner_tasks.drafting import draft_task, read_files

ROWS, CHECKSUMS = "tasks/kernel.jsonl", "checksums.sha256"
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
    where: str


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    root, rows = adaptation.path, {}
    checksums, broken = _read_checksums(root)
    for number, line in enumerate(_lines(root, ROWS), 1):
        if line.strip():
            where = f"{shown(root / ROWS)}:{number}"
            name, row = _read_row(line, where)
            if name in rows:
                name, row = "", f'{where}: the task_id "{name}" is used by an earlier row.'
            rows[name or f"line {number}"] = (row, where)
    if not rows:
        raise UserError(f"{shown(root / ROWS)} has no rows. Download it again.")
    yield from broken
    yield from _check_the_rest(root, checksums)
    for name in adaptation.choose(list(rows)):
        row, where = rows[name]
        if isinstance(row, str):
            yield Skipped(task=name, reason=row)
        else:
            yield or_skipped(name, _draft, root, row, where, checksums)


def folder_sha256(files: Mapping[str, bytes]) -> str:
    parts = (name.encode(errors="replace") + b"\0" + hashlib.sha256(files[name]).digest() for name in sorted(files))
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _lines(root: Path, name: str) -> list[str]:
    try:
        return read_text(inside(root, name), MOST_BYTES).split("\n")
    except ValueError as error:
        raise UserError(f"{shown(root)}: {error}. Download the set with its files, and not links to a cache.") from None


def _read_row(line: str, where: str) -> tuple[str, HeldOutRow | str]:
    """Its task's name if it has one, and the row or what is wrong with it."""
    name = ""
    try:
        value = parse_json(line, where)
        task_id = value.get("task_id") if isinstance(value, dict) else None
        name = task_id[:200] if isinstance(task_id, str) and task_id.isprintable() else ""
        return name, as_record(HeldOutRow, value, where)
    except UserError as error:
        return name, str(error)


def _read_checksums(root: Path) -> tuple[dict[str, Checksum], list[Skipped]]:
    checksums, broken = {}, []
    for number, line in enumerate(_lines(root, CHECKSUMS), 1):
        where = f"{shown(root / CHECKSUMS)}:{number}"
        try:
            if entry := CHECKSUM.fullmatch(line.strip()):
                inside(root, entry[2])
                checksums[posixpath.normpath(entry[2])] = Checksum(entry[1].lower(), where)
            elif line.strip() and not line.startswith("#"):
                raise ValueError("expected a SHA-256, two spaces and a path")
        except ValueError as error:
            broken.append(Skipped(task=f"{CHECKSUMS} line {number}", reason=f"{where}: {error}."))
    return checksums, broken


def _check_the_rest(root: Path, checksums: Mapping[str, Checksum]) -> Iterator[Skipped]:
    """The files of no task. A mended row must not cost the other tasks, so these are only reported."""
    for name, checksum in checksums.items():
        if not name.startswith("artifacts/kernel/") and name != CHECKSUMS:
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
    prefix, contract = f"artifacts/kernel/{row.task_id}/initial", row.contract.kernel_contract
    try:
        folder, source = inside(root, prefix), inside(root, row.initial_source.path)
    except ValueError as error:
        raise UserError(f"{where}: {error}.") from None
    if not folder.is_dir():
        raise UserError(f"{where}: there is no folder {prefix}.")
    files = read_files(folder)
    for name in (name for name in checksums if name.startswith(f"{prefix}/")):
        _verify(root, name, checksums[name])
    if unlisted := [name for name in files if f"{prefix}/{name}" not in checksums]:
        raise UserError(f"{where}: {prefix}/{unlisted[0]} is not in {CHECKSUMS}. Remove it, or add its line.")
    config, document = read_config(folder)
    if source.is_relative_to(folder) and source != folder:
        names = [source.relative_to(folder).as_posix()]
    else:  # the row names the folder, or a file within it
        preferred = KERNEL_FILES[::-1] if contract.language in COMPILED else KERNEL_FILES
        names = [*map(posixpath.normpath, (row.initial_source.path, *config.source_file_path)), *preferred]
    if (kernel := next((name for name in names if name in files), None)) is None:
        raise UserError(f"{where}: initial_source.path: {prefix} holds no such kernel file.")
    if row.initial_source.sha256.lower() not in (hashlib.sha256(files[kernel]).hexdigest(), folder_sha256(files)):
        raise UserError(f"{where}: initial_source.sha256 is the checksum of neither {kernel} nor its folder.")
    statement = config.instructions or f"The operator is {contract.operator}."
    return draft_task(
        row.task_id,
        folder,
        files,
        spec_of(config, document, kernel, files),
        contract.language,
        statement=statement,
        operator=contract.operator,
        eval_only=row.eval_only,
    )

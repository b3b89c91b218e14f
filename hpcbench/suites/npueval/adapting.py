"""Turning the lines of npueval.jsonl into kernels."""

import re
from collections.abc import Iterator
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_lines, shown
from hpcbench.core.terms import SuiteProtocol, Track
from hpcbench.judge.backends.aie.row import ROW_FILE, NpuEvalRow
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped, inside
from hpcbench.suites.common.json_files import as_record, parse_json

PLACES = ("dataset/npueval.jsonl", "npueval.jsonl")
MOST_BYTES = 64 * 2**20
NAME = re.compile(rb'"kernel_name"\s*:\s*"(\w{1,63})"')  # so that even a row that cannot be parsed has one


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    """Adapt the chosen rows. A broken row keeps its place, so that a slice means what it does in NPUEval."""
    file = _find_dataset(adaptation.path)
    if not file.is_file() or file.stat().st_size > MOST_BYTES:
        raise UserError(f"{shown(file)} must be a plain file of at most {MOST_BYTES:,} bytes.")
    lines = dict(read_lines(file, MOST_BYTES))
    if not lines:
        raise UserError(f"{shown(file)} is empty. Give NPUEval's folder, or its npueval.jsonl.")
    tasks = {number: _task_of(line, number) for number, line in lines.items()}
    chosen = set(adaptation.choose(list(tasks.values())))
    first_lines: dict[str, int] = {}
    for number, task in tasks.items():
        if task not in chosen:
            continue
        where = f"{shown(file)}:{number}"
        try:
            row = as_record(NpuEvalRow, parse_json(lines[number], where), where)
        except UserError as error:
            yield Skipped(task=task, reason=str(error))
            continue
        if row.kernel_name in first_lines:
            yield Skipped(task=task, reason=f"{where}: line {first_lines[row.kernel_name]} has this kernel_name too.")
        else:
            first_lines[row.kernel_name] = number
            yield _draft(row)


def _task_of(line: bytes, number: int) -> str:
    name = NAME.search(line)
    return name[1].decode() if name else f"line {number}"


def _find_dataset(path: Path) -> Path:
    if not path.is_dir():
        return path
    for place in PLACES:
        if (path / place).exists():
            try:
                return inside(path, place)
            except ValueError as error:
                raise UserError(f"{shown(path)}: {error}. Give that file itself.") from None
    raise UserError(f"{shown(path)} has no {PLACES[0]}. Give NPUEval's folder, or a JSONL file in its format.")


def _draft(row: NpuEvalRow) -> Draft:
    manifest = {
        "level": 1,
        "summary": f"Write the AI Engine kernel {row.kernel_name}, as the comment in its file describes.",
        "operator": re.sub(r"_(b?float|u?int)\d+$", "", row.kernel_name),
        "languages": ["aie"],
        "devices": ["cpu"],
    }
    files = {ROW_FILE: row.model_dump_json() + "\n"}
    return Draft(
        task=row.kernel_name, track=Track.MACHINE_LEARNING, manifest=manifest, files=files, protocol=SuiteProtocol.FIXED
    )

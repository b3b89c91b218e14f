"""Whether a suite's sources are in a model's training data."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_lines, read_text, shown
from hpcbench.core.record import Record
from hpcbench.judge.backends.runner.spec import SPEC, read_spec, task_folder
from hpcbench.kernels.manifest import Kernel
from hpcbench.suites.common.json_files import parse_json

LONGEST_ROW = 64 * 2**20  # characters
MOST_UNREADABLE = 1000  # then it is no JSONL file
SHA256 = re.compile(r"\b[0-9a-fA-F]{64}\b")
# A string is matched so that a comment's mark within it stays. One that is never closed ends with its line or text.
STRING = r"""(?P<kept>"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?)"""
PYTHON = re.compile(rf"""(?s:"{{3}}.*?(?:"{{3}}|\Z)|'{{3}}.*?(?:'{{3}}|\Z))|{STRING}|#[^\n]*""")
C = re.compile(rf"{STRING}|//[^\n]*|(?s:/\*.*?(?:\*/|\Z))")
By = Literal["sha256", "normalized"]


class OverlapMatch(Record):
    kernel: str
    by: By
    where: str  # the first row that matches so
    rows: int


class Overlap(Record):
    kernels: int
    rows: int
    matches: tuple[OverlapMatch, ...]
    unreadable: tuple[str, ...]


class SourceIndex:
    """The kernels' initial sources, by their hashes and by their normalized text."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self._exact: dict[str, set[str]] = {}
        self._bare: dict[re.Pattern[str], dict[str, set[str]]] = {}
        for kernel in kernels:
            file = _source(kernel)
            self._exact.setdefault(hashlib.sha256(file.read_bytes()).hexdigest(), set()).add(kernel.id)
            syntax = PYTHON if file.suffix == ".py" else C
            if bare := _normalized(read_text(file), syntax):
                self._bare.setdefault(syntax, {}).setdefault(bare, set()).add(kernel.id)

    def find(self, row: object) -> dict[str, By]:
        found: dict[str, By] = {}
        for text in _texts(row):
            for syntax, known in self._bare.items():
                for kernel in known.get(_normalized(text, syntax), ()):
                    found.setdefault(kernel, "normalized")
            for sha256 in (hashlib.sha256(text.encode(errors="replace")).hexdigest(), *SHA256.findall(text)):
                found |= dict.fromkeys(self._exact.get(sha256.lower(), ()), "sha256")
        return found


def find_overlap(kernels: Sequence[Kernel], files: Sequence[Path]) -> Overlap:
    sources, rows = SourceIndex(kernels), 0
    matches: dict[str, OverlapMatch] = {}
    unreadable: list[str] = []
    for file in files:
        for number, line in read_lines(file, LONGEST_ROW):
            where = f"{shown(file)}:{number}"
            try:
                found = sources.find(parse_json(line, where))
            except (UserError, RecursionError) as error:
                unreadable.append(str(error) if isinstance(error, UserError) else f"{where}: it is nested too deeply.")
                if len(unreadable) >= MOST_UNREADABLE:
                    raise UserError(f"{unreadable[0]} Nor are many more rows. Give one JSON value a line.") from None
                continue
            rows += 1
            for kernel, by in found.items():
                old = matches.get(kernel, OverlapMatch(kernel=kernel, by=by, where=where, rows=0))
                closer = {"by": by, "where": where} if (old.by, by) == ("normalized", "sha256") else {}
                matches[kernel] = old.model_copy(update={"rows": old.rows + 1, **closer})
    if not rows and not unreadable:
        raise UserError(f"{shown(files[0])} has no rows, so it shows nothing. Give the training data.")
    ordered = tuple(matches[kernel.id] for kernel in kernels if kernel.id in matches)
    return Overlap(kernels=len(kernels), rows=rows, matches=ordered, unreadable=tuple(unreadable))


def _source(kernel: Kernel) -> Path:
    if not (kernel.folder / SPEC).exists():
        raise UserError(f"{kernel.id} was rewritten when it was added. overlap is for the formats aiter and geak.")
    return task_folder(kernel) / read_spec(kernel).kernel


def _normalized(text: str, syntax: re.Pattern[str]) -> str:
    """Docstrings count as comments."""
    return "".join(syntax.sub(lambda found: found["kept"] or "", text).split())


def _texts(value: object) -> Iterator[str]:
    """Every string, its fenced code blocks, and the strings of JSON that it holds, as prompts and tool calls do."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str):
        yield value
        yield from (block.partition("\n")[2] for block in value.split("```")[1::2])
        for part in dict.fromkeys((value, *value.split("\n"))):
            if part.lstrip().startswith(('{"', "{\n", '["', "[{")):
                with suppress(ValueError):
                    yield from _texts(json.loads(part))

"""`suite overlap`: finding out whether a suite's sources are in a model's training data."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_lines, read_text, shown
from hpcbench.core.paths import Workspace
from hpcbench.core.record import Record
from hpcbench.judge.backends.runner.spec import SPEC, read_spec, task_folder
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.selectors import Catalog
from hpcbench.suites.common.json_files import parse_json

LONGEST_ROW = 64 * 2**20  # characters
MOST_UNREADABLE = 1000  # then it is no JSONL file
SHA256 = re.compile(r"\b[0-9a-fA-F]{64}\b")
# The comments of each language. A string is matched too, and kept, so that a comment's mark within it stays.
# A string that is never closed ends with its line or with the text.
STRING = r"""(?P<kept>"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?)"""
PYTHON_COMMENTS = re.compile(rf"""(?s:"{{3}}.*?(?:"{{3}}|\Z)|'{{3}}.*?(?:'{{3}}|\Z))|{STRING}|#[^\n]*""")
C_COMMENTS = re.compile(rf"{STRING}|//[^\n]*|(?s:/\*.*?(?:\*/|\Z))")
JSON_STARTS = ('{"', "{\n", '["', "[{")

MatchKind = Literal["sha256", "normalized"]


class OverlapMatch(Record):
    kernel: str
    by: MatchKind  # the closest that any row has
    where: str  # the first row that matches in that way
    rows: int


class Overlap(Record):
    kernels: int
    rows: int
    matches: tuple[OverlapMatch, ...]
    unreadable: tuple[str, ...]


class SourceIndex:
    """The kernels' initial sources, by their hashes and by their normalized text."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self._by_hash: dict[str, set[str]] = {}
        self._by_text: dict[re.Pattern[str], dict[str, set[str]]] = {}  # apart for each language's comments
        for kernel in kernels:
            file = _initial_source(kernel)
            self._by_hash.setdefault(hashlib.sha256(file.read_bytes()).hexdigest(), set()).add(kernel.id)
            comments = PYTHON_COMMENTS if file.suffix == ".py" else C_COMMENTS
            normalized = _normalized(read_text(file), comments)
            if normalized:
                self._by_text.setdefault(comments, {}).setdefault(normalized, set()).add(kernel.id)

    def find(self, row: object) -> dict[str, MatchKind]:
        """Return the kernels whose source, or its hash, is anywhere in this row."""
        found: dict[str, MatchKind] = {}
        for text in _texts(row):
            for comments, kernels in self._by_text.items():
                for kernel in kernels.get(_normalized(text, comments), ()):
                    found.setdefault(kernel, "normalized")
            own_hash = hashlib.sha256(text.encode(errors="replace")).hexdigest()
            for sha256 in (own_hash, *SHA256.findall(text)):
                for kernel in self._by_hash.get(sha256.lower(), ()):
                    found[kernel] = "sha256"
        return found


def overlap_of_suite(workspace: Workspace, name: str, files: Sequence[Path]) -> Overlap:
    suite = workspace.find_suite(name)
    return find_overlap(Catalog(workspace).tag(suite.name), files)


def find_overlap(kernels: Sequence[Kernel], files: Sequence[Path]) -> Overlap:
    """Look for these kernels' sources in JSONL files."""
    sources = SourceIndex(kernels)
    rows = 0
    matches: dict[str, OverlapMatch] = {}
    unreadable: list[str] = []
    for file in files:
        for number, line in read_lines(file, LONGEST_ROW):
            where = f"{shown(file)}:{number}"
            try:
                found = sources.find(parse_json(line, where))
            except UserError as error:
                unreadable.append(str(error))
            except RecursionError:
                unreadable.append(f"{where}: it is nested too deeply.")
            else:
                rows += 1
                for kernel, by in found.items():
                    match = OverlapMatch(kernel=kernel, by=by, where=where, rows=1)
                    matches[kernel] = _merged(matches[kernel], match) if kernel in matches else match
            if len(unreadable) >= MOST_UNREADABLE:
                raise UserError(f"{unreadable[0]} Nor are many more rows. Give one JSON value a line.")
    if not rows and not unreadable:
        raise UserError(f"{shown(files[0])} has no rows, so it shows nothing. Give the training data.")
    ordered = tuple(matches[kernel.id] for kernel in kernels if kernel.id in matches)
    return Overlap(kernels=len(kernels), rows=rows, matches=ordered, unreadable=tuple(unreadable))


def _merged(earlier: OverlapMatch, later: OverlapMatch) -> OverlapMatch:
    is_closer = earlier.by == "normalized" and later.by == "sha256"
    closest = later if is_closer else earlier
    return closest.model_copy(update={"rows": earlier.rows + later.rows})


def _initial_source(kernel: Kernel) -> Path:
    if not (kernel.folder / SPEC).exists():
        raise UserError(f"{kernel.id} was rewritten when it was added. overlap is for the formats aiter and geak.")
    return task_folder(kernel) / read_spec(kernel).kernel


def _normalized(text: str, comments: re.Pattern[str]) -> str:
    """Return the text without comments, docstrings and white space."""
    code = comments.sub(lambda found: found["kept"] or "", text)
    return "".join(code.split())


def _texts(value: object) -> Iterator[str]:
    """Yield every string within a JSON value, with its fenced code blocks and the strings of any JSON that it holds.

    Prompts and tool calls hold JSON within a string.
    """
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, str):
        yield value
        for block in value.split("```")[1::2]:
            yield block.partition("\n")[2]  # the first line names its language
        for part in dict.fromkeys((value, *value.split("\n"))):
            if part.lstrip().startswith(JSON_STARTS):
                with suppress(ValueError):
                    yield from _texts(json.loads(part))

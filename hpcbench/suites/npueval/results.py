"""NPUEval's result files: what an NPU made of a run's sources."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from hpcbench.analysis.tables.answers import PLANNED
from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.terms import Outcome, SuiteProtocol
from hpcbench.judge.backends.aie.backend import BASELINE
from hpcbench.judge.backends.aie.row import NpuEvalRow
from hpcbench.suites.common.interface import ForeignRecord
from hpcbench.suites.common.json_files import as_record, parse_json
from hpcbench.suites.npueval.solutions import Solution

MAIN = re.compile(r"int\s+main\s*\([^)]*\)\s*\{")
LAST_WORDS = '// extern "C"'  # NPUEval drops a solution's main, and then everything from these on
STOPS_CLOCK = re.compile(r"\bevent1\b")  # NPUEval counts cycles up to the first call, whoever makes it
KEPT = (*(column for column in PLANNED if column != "device"), "tokens", "source_sha256")
COUNTS = ("tokens", "total_cycles", "vector_cycles", "canonical_cycles")


def _traced(cycles: Any) -> Any:
    """A trace that lacks its two events gives an infinity."""
    return None if cycles == math.inf else cycles


class Npu(ForeignRecord):
    device: str
    compiler_version: dict[str, Any] = {}


class Evaluation(ForeignRecord):
    """<kernel_name>_wrapper.json"""

    result: Literal["Pass", "Fail"]
    total_cycles: Annotated[Annotated[int, Field(gt=0, lt=10**11)] | None, BeforeValidator(_traced)] = None
    vector_cycles: int | None = Field(None, ge=0, lt=10**11)
    xdna_info: Npu | None = None  # None if it did not compile

    @model_validator(mode="before")
    @classmethod
    def _failure_has_no_cycles(cls, given: Any) -> Any:
        """So that a broken trace cannot get a failure left out."""
        failed = isinstance(given, dict) and given.get("result") == "Fail"
        return given | {"total_cycles": None, "vector_cycles": None} if failed else given


@dataclass(frozen=True)
class ResultFile:
    file: Path
    source: str  # as it was compiled, with the wrapper
    evaluation: Evaluation


@dataclass(frozen=True)
class ImportedResults:
    table: pd.DataFrame  # a bare table, with a row for each slot
    platform: str | None
    problems: list[str]


def import_results(solutions: Sequence[Solution], folders: Sequence[Path]) -> ImportedResults:
    """A result counts for the slots whose source it was measured on, whatever folder it is in."""
    problems: list[str] = []
    by_name: dict[str, list[ResultFile]] = {}
    for each in _read(folders, problems):
        by_name.setdefault(each.file.stem, []).append(each)
    used: dict[Path, ResultFile] = {}

    def measured(row: NpuEvalRow, code: str | None) -> ResultFile | None:
        forms = _as_compiled(code) if code else set()
        same = [each for each in by_name.get(row.wrapper, ()) if _without_wrapper(each.source, row) in forms]
        used.update((each.file, each) for each in same)
        return _agreed(same, problems)

    rows = []
    for slot in solutions:
        own, canonical = measured(slot.row, slot.code), measured(slot.row, slot.row.canonical)
        if canonical and canonical.evaluation.result == "Fail":  # then the row or the machine is at fault
            name, own = slot.row.kernel_name, None
            problems.append(f"{shown(canonical.file)}: the canonical solution of {name} failed, so no result counts.")
        rows.append(_slot(slot, own, canonical))
    strays = (each.file for found in by_name.values() for each in found if each.file not in used)
    problems += (f"{shown(file)}: it was measured on a source that no slot of this run has." for file in strays)
    if not used:
        places = ", ".join(map(shown, folders))
        fix = f"{places}: no result is of this run's sources. Give the results_path of run_functional_tests."
        raise UserError("\n".join([*problems[:10], fix]))
    platform = _one_platform(list(used.values()))
    table = pd.DataFrame(rows).astype(dict.fromkeys(COUNTS, "Int64") | {"vector_score": "float", "speedup": "float"})
    common = {"protocol": SuiteProtocol.RUNNER.value, "platform": platform, "baseline": BASELINE}
    return ImportedResults(table.assign(**common), platform, list(dict.fromkeys(problems)))


def _read(folders: Sequence[Path], problems: list[str]) -> Iterator[ResultFile]:
    for folder in (each for each in folders if not each.is_dir()):
        raise UserError(f"{shown(folder)} is not a folder. Give the results_path of run_functional_tests.")
    for file in sorted({file.absolute() for folder in folders for file in folder.rglob("*_wrapper.json")}):
        where, source = shown(file), file.with_suffix(".cc")
        try:
            if not (file.is_file() and source.is_file()):
                raise UserError(f"{where}: {source.name} is not beside it, so what it measured is unknown.")
            evaluation = as_record(Evaluation, parse_json(read_text(file), where), where)
            if evaluation.result == "Pass" and not evaluation.xdna_info:
                raise UserError(f"{where}: it passed, and has no xdna_info to say on which NPU.")
            yield ResultFile(file, read_text(source), evaluation)
        except UserError as error:
            problems.append(str(error))


def _as_compiled(code: str) -> set[str]:
    code = re.sub(r"\r\n?", "\n", code)
    return {each.partition(LAST_WORDS)[0].strip() for each in (code, _without_main(code))}


def _without_main(code: str) -> str:
    if main := MAIN.search(code):
        depth = 1
        for index in range(main.end(), len(code)):
            if not (depth := depth + (code[index] == "{") - (code[index] == "}")):
                return code[: main.start()] + code[index + 1 :]
    return code


def _without_wrapper(source: str, row: NpuEvalRow) -> str:
    return source.strip().removesuffix(row.program_code.strip()).strip()


def _agreed(same: Sequence[ResultFile], problems: list[str]) -> ResultFile | None:
    """Of several results for one source, the median by cycles. None counts if their verdicts differ."""
    if len({each.evaluation.result for each in same}) > 1:
        problems.append(f"{', '.join(shown(each.file) for each in same)}: one source both passed and failed.")
        return None
    traced = [each for each in same if each.evaluation.total_cycles] or same
    return sorted(traced, key=lambda each: each.evaluation.total_cycles or 0)[len(traced) // 2] if same else None


def _one_platform(found: Sequence[ResultFile]) -> str | None:
    npus = {repr(npu): (npu, each.file) for each in found if (npu := each.evaluation.xdna_info)}
    if len(npus) > 1:
        first, second, *_ = (f"{shown(file)} ({npu.device})" for npu, file in npus.values())
        raise UserError(f"{first} and {second} differ in their NPU or its compiler. Import them apart, with --out.")
    return next(("-".join(re.findall(r"[a-z0-9]+", npu.device.lower())) for npu, _ in npus.values()), None)


def _slot(solution: Solution, own: ResultFile | None, canonical: ResultFile | None) -> dict[str, object]:
    """The host's verdict decides nothing here: a source with no result is missing."""
    answer, cycles, baseline = solution.answer, _cycles(own), _cycles(canonical)
    if own:
        outcome = Outcome.SOLVED if own.evaluation.result == "Pass" else Outcome.FAILED
    else:
        outcome = Outcome.UNCHECKED if solution.code else Outcome(answer["outcome"])
    vector = own.evaluation.vector_cycles if own and cycles else None
    return {column: answer[column] for column in KEPT} | {
        "host_status": answer["status"],
        "outcome": outcome.value,
        "correct": outcome is Outcome.SOLVED,
        "timed": bool(baseline and (cycles or outcome is not Outcome.SOLVED)),
        "suspect": bool(cycles and STOPS_CLOCK.search(solution.code or "")),
        "speedup": baseline / cycles if baseline and cycles else None,
        "total_cycles": cycles,
        "vector_cycles": vector,
        "vector_score": vector / cycles if vector is not None and cycles else None,
        "canonical_cycles": baseline,
        "result_file": own and str(own.file),
    }


def _cycles(found: ResultFile | None) -> int | None:
    return found.evaluation.total_cycles if found else None

"""Reading NPUEval's result files, which say what an NPU made of a run's sources."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from hpcbench.analysis.tables.answers import PLANNED
from hpcbench.analysis.tables.export import write_csv
from hpcbench.analysis.tables.selection import Results
from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.terms import Outcome, SuiteProtocol
from hpcbench.judge.backends.aie.backend import BASELINE
from hpcbench.judge.backends.aie.row import NpuEvalRow
from hpcbench.suites.common.interface import ForeignRecord
from hpcbench.suites.common.json_files import as_record, parse_json
from hpcbench.suites.npueval.solutions import Solution, read_solutions

# Before it compiles a solution, NPUEval drops the main that this pattern finds, and everything from the comment on.
MAIN = re.compile(r"int\s+main\s*\([^)]*\)\s*\{")
CUT_FROM = '// extern "C"'
STOPS_CLOCK = re.compile(r"\bevent1\b")  # NPUEval counts cycles up to the first call, whoever makes it
KEPT = (*(column for column in PLANNED if column != "device"), "tokens", "source_sha256")  # of the run's answers
COUNTS = ("tokens", "total_cycles", "vector_cycles", "canonical_cycles")


def _finite_or_none(cycles: Any) -> Any:
    """Drop the infinity that NPUEval writes for a trace that lacks its two events."""
    return None if cycles == math.inf else cycles


class Npu(ForeignRecord):
    device: str
    compiler_version: dict[str, Any] = {}


class Evaluation(ForeignRecord):
    """The content of <kernel_name>_wrapper.json."""

    result: Literal["Pass", "Fail"]
    total_cycles: Annotated[Annotated[int, Field(gt=0, lt=10**11)] | None, BeforeValidator(_finite_or_none)] = None
    vector_cycles: int | None = Field(None, ge=0, lt=10**11)
    xdna_info: Npu | None = None  # None if it did not compile

    @model_validator(mode="before")
    @classmethod
    def _failure_has_no_cycles(cls, given: Any) -> Any:
        """Ignore a failure's cycles, so that a broken trace cannot get that failure left out."""
        if isinstance(given, dict) and given.get("result") == "Fail":
            return given | {"total_cycles": None, "vector_cycles": None}
        return given


@dataclass(frozen=True)
class ResultFile:
    file: Path
    source: str  # as it was compiled, with the wrapper
    evaluation: Evaluation


@dataclass(frozen=True)
class SetupTotals:
    setup: str
    passed: int
    failed: int
    missing: int
    mean_vector_score: float | None


@dataclass(frozen=True)
class ImportedResults:
    table: pd.DataFrame  # a bare table, with a row for each slot
    platform: str | None
    problems: list[str]  # why results were left out

    @property
    def records(self) -> list[dict[Any, Any]]:
        return self.table.astype(object).where(self.table.notna(), None).to_dict("records")

    @property
    def kernels_without_baseline(self) -> int:
        """Count the kernels that have no speedup, since their canonical solution has no cycles."""
        return int(self.table.loc[self.table["canonical_cycles"].isna(), "kernel"].nunique())

    def totals(self) -> Iterator[SetupTotals]:
        for setup, slots in self.table.groupby("setup", sort=False):
            passed = int((slots["outcome"] == Outcome.SOLVED).sum())
            failed = int((slots["outcome"] == Outcome.FAILED).sum())
            scores = slots["vector_score"].dropna()
            mean_score = scores.mean() if len(scores) else None
            yield SetupTotals(str(setup), passed, failed, len(slots) - passed - failed, mean_score)


def import_to_csv(results: Results, folders: Sequence[Path], file: Path) -> ImportedResults:
    """Match these folders' results with a run's slots, and write the table."""
    imported = import_results(read_solutions(results), folders)
    write_csv([imported.table], file)
    return imported


def import_results(solutions: Sequence[Solution], folders: Sequence[Path]) -> ImportedResults:
    """Give each slot the result that was measured on its source, whatever folder that result is in."""
    problems: list[str] = []
    by_wrapper: dict[str, list[ResultFile]] = {}
    for result in _read_results(folders, problems):
        by_wrapper.setdefault(result.file.stem, []).append(result)
    used: dict[Path, ResultFile] = {}

    def result_for(row: NpuEvalRow, code: str | None) -> ResultFile | None:
        forms = _as_compiled(code) if code else set()
        matching = [each for each in by_wrapper.get(row.wrapper, ()) if _without_wrapper(each.source, row) in forms]
        used.update((result.file, result) for result in matching)
        return _median_result(matching, problems)

    rows = []
    for solution in solutions:
        own = result_for(solution.row, solution.code)
        canonical = result_for(solution.row, solution.row.canonical)
        if canonical and canonical.evaluation.result == "Fail":  # then the row or the machine is at fault
            name = solution.row.kernel_name
            problems.append(f"{shown(canonical.file)}: the canonical solution of {name} failed, so no result counts.")
            own = None
        rows.append(_slot_row(solution, own, canonical))

    for result in chain.from_iterable(by_wrapper.values()):
        if result.file not in used:
            problems.append(f"{shown(result.file)}: it was measured on a source that no slot of this run has.")
    if not used:
        places = ", ".join(map(shown, folders))
        fix = f"{places}: no result is of this run's sources. Give the results_path of run_functional_tests."
        raise UserError("\n".join([*problems[:10], fix]))

    platform = _one_platform(list(used.values()))
    table = pd.DataFrame(rows).astype(dict.fromkeys(COUNTS, "Int64") | {"vector_score": "float", "speedup": "float"})
    table = table.assign(protocol=SuiteProtocol.RUNNER.value, platform=platform, baseline=BASELINE)
    return ImportedResults(table, platform, list(dict.fromkeys(problems)))


def _read_results(folders: Sequence[Path], problems: list[str]) -> Iterator[ResultFile]:
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{shown(folder)} is not a folder. Give the results_path of run_functional_tests.")
    for file in sorted({file.absolute() for folder in folders for file in folder.rglob("*_wrapper.json")}):
        try:
            yield _read_result(file)
        except UserError as error:
            problems.append(str(error))


def _read_result(file: Path) -> ResultFile:
    where = shown(file)
    source = file.with_suffix(".cc")
    if not (file.is_file() and source.is_file()):
        raise UserError(f"{where}: {source.name} is not beside it, so what it measured is unknown.")
    evaluation = as_record(Evaluation, parse_json(read_text(file), where), where)
    if evaluation.result == "Pass" and not evaluation.xdna_info:
        raise UserError(f"{where}: it passed, and has no xdna_info to say on which NPU.")
    return ResultFile(file, read_text(source), evaluation)


def _as_compiled(code: str) -> set[str]:
    """Return the texts that NPUEval may have made of this source."""
    code = re.sub(r"\r\n?", "\n", code)
    return {text.partition(CUT_FROM)[0].strip() for text in (code, _without_main(code))}


def _without_main(code: str) -> str:
    """Drop main as NPUEval does, by counting braces. A real parser would disagree with it at times."""
    main = MAIN.search(code)
    if not main:
        return code
    depth = 1
    for index in range(main.end(), len(code)):
        if code[index] == "{":
            depth += 1
        elif code[index] == "}":
            depth -= 1
        if depth == 0:
            return code[: main.start()] + code[index + 1 :]
    return code


def _without_wrapper(source: str, row: NpuEvalRow) -> str:
    return source.strip().removesuffix(row.program_code.strip()).strip()


def _median_result(results: Sequence[ResultFile], problems: list[str]) -> ResultFile | None:
    """Return the median by cycles of one source's results. If their verdicts differ, none of them counts."""
    if not results:
        return None
    if len({result.evaluation.result for result in results}) > 1:
        problems.append(f"{', '.join(shown(result.file) for result in results)}: one source both passed and failed.")
        return None
    traced = [result for result in results if _cycles(result)] or results
    return sorted(traced, key=lambda result: _cycles(result) or 0)[len(traced) // 2]


def _one_platform(results: Sequence[ResultFile]) -> str | None:
    """Return the platform of the NPU that these results are from. Raise UserError if there are several."""
    npus = {}  # each kind, with a file that names it
    for result in results:
        npu = result.evaluation.xdna_info
        if npu:
            npus[repr(npu)] = npu.device, result.file
    if not npus:
        return None
    if len(npus) > 1:
        first, second, *_ = (f"{shown(file)} ({device})" for device, file in npus.values())
        raise UserError(f"{first} and {second} differ in their NPU or its compiler. Import them apart, with --out.")
    device, _ = next(iter(npus.values()))
    return "-".join(re.findall(r"[a-z0-9]+", device.lower()))


def _slot_row(solution: Solution, own: ResultFile | None, canonical: ResultFile | None) -> dict[str, object]:
    """Return a slot's row. The host's verdict decides nothing here: a source with no result is missing."""
    answer = solution.answer
    cycles = _cycles(own)
    baseline = _cycles(canonical)
    if own:
        outcome = Outcome.SOLVED if own.evaluation.result == "Pass" else Outcome.FAILED
    elif solution.code:
        outcome = Outcome.UNCHECKED
    else:
        outcome = Outcome(answer["outcome"])
    vector_cycles = own.evaluation.vector_cycles if own and cycles else None
    return {column: answer[column] for column in KEPT} | {
        "host_status": answer["status"],
        "outcome": outcome.value,
        "correct": outcome is Outcome.SOLVED,
        "timed": bool(baseline and (cycles or outcome is not Outcome.SOLVED)),
        "suspect": bool(cycles and STOPS_CLOCK.search(solution.code or "")),
        "speedup": baseline / cycles if baseline and cycles else None,
        "total_cycles": cycles,
        "vector_cycles": vector_cycles,
        "vector_score": vector_cycles / cycles if vector_cycles is not None and cycles else None,
        "canonical_cycles": baseline,
        "result_file": str(own.file) if own else None,
    }


def _cycles(result: ResultFile | None) -> int | None:
    return result.evaluation.total_cycles if result else None

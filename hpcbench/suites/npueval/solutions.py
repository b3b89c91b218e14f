"""Writing a run's sources as NPUEval's solution files, for a machine that has an NPU."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hpcbench.analysis.tables.selection import Results
from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, shown
from hpcbench.core.terms import Language
from hpcbench.judge.backends.aie.backend import BASELINE
from hpcbench.judge.backends.aie.row import NpuEvalRow, read_row
from hpcbench.kernels.loading import load_kernel
from hpcbench.store.history import read_sources
from hpcbench.store.plan import read_plan


@dataclass(frozen=True)
class Solution:
    """One slot's source, with the task that it answers."""

    answer: dict[Any, Any]  # its row of the answers
    row: NpuEvalRow
    code: str | None  # whatever the host made of it; None if it ended with no source, or has not ended


def read_solutions(results: Results) -> list[Solution]:
    (run,) = results.runs
    answers = results.answers.rows
    answers = answers[answers["language"] == Language.AIE]
    if answers.empty:
        raise UserError(f"{run.name} has no setup in aie. Name a run over an npueval suite.")
    kernels = set(answers["kernel"])
    planned = (each for each in read_plan(run).kernels if each.kernel in kernels)
    rows = {each.kernel: read_row(load_kernel(each.folder(run))) for each in planned}
    shards = (shard for job in run.jobs() for shard in job.shards())
    sources = read_sources(shards, answers["id"].dropna())
    return [
        Solution(answer, rows[answer["kernel"]], sources[answer["id"]].source if answer["id"] else None)
        for answer in answers.astype(object).where(pd.notna, None).to_dict("records")
    ]


def export_solutions(results: Results, out: Path) -> dict[Path, int]:
    """Write a folder for each setup and slot, and one of canonical solutions. Return how many files each holds."""
    solutions = read_solutions(results)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{shown(out)} exists, and old solutions would mix with these. Name a new folder with --out.")
    folders: dict[Path, dict[str, str | None]] = {}
    kernels: dict[str, str] = {}  # by NPUEval's name
    for solution in solutions:
        answer = solution.answer
        name = solution.row.kernel_name
        first = kernels.setdefault(name, answer["kernel"])
        if first != answer["kernel"]:
            raise UserError(f"{first} and {answer['kernel']} would both be {name}.json. Keep one suite with --where.")
        folders.setdefault(out / BASELINE, {})[name] = solution.row.canonical
        if solution.code is not None or not answer["missing"]:
            folders.setdefault(out / answer["setup"] / f"slot-{answer['slot']}", {})[name] = solution.code
    for folder, codes in folders.items():
        for name, code in codes.items():
            publish(folder / f"{name}.json", json.dumps({"code": code}, indent=1) + "\n")
    return {folder: len(codes) for folder, codes in folders.items()}

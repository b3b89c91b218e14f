"""A run's answers as the held-out set's receipts: results.json and summary.json for each setup."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import pandas as pd

from hpcbench.analysis.tables.selection import Results
from hpcbench.core.errors import UserError
from hpcbench.core.files import publish
from hpcbench.core.paths import RunPaths
from hpcbench.core.record import Record
from hpcbench.core.terms import Status, SuiteProtocol
from hpcbench.kernels.loading import load_kernel
from hpcbench.store.plan import read_plan
from hpcbench.store.transcript import read_transcript

FAST = {"fast09": 0.9, "fast10": 1.0, "fast11": 1.1, "fast15": 1.5}
PAST_COMPILING = re.compile(r"(In the|The) (correctness|performance) step|The runner")  # how a detail then starts


class Receipt(Record):
    """One task's row of results.json. As in the format, what was not measured is 0."""

    task_id: str
    language: str
    compiled: bool
    correct: bool
    best_speedup: float
    best_candidate_ms: float
    turns_used: int
    tool_calls: int
    elapsed_s: float


class ReceiptCounts(Record):
    total: int
    compiled: int
    correct: int
    fast09: int
    fast10: int
    fast11: int
    fast15: int
    speedup_geomean: float  # over the correct ones


class ReceiptSummary(ReceiptCounts):
    label: str
    model: str | None
    by_language: dict[str, ReceiptCounts]
    # The format has no place for the rest.
    missing: tuple[str, ...]  # tasks that have no verdict, and so no row
    platforms: tuple[str, ...]  # the set is for gfx950, and its Triton tasks also run elsewhere
    protocol: str = SuiteProtocol.RUNNER
    notes: tuple[str, ...]


def write_receipts(results: Results, out: Path) -> dict[Path, ReceiptSummary]:
    """Write a folder for each setup, or for each slot if the run has repeats. Return their summaries."""
    (run,) = results.runs
    tasks = _tasks_by_kernel(run)
    episodes = {episode["episode_id"]: episode for episode in results.tables.read("episodes").to_pylist()}
    rows = results.answers.rows
    rows = rows[rows["kernel"].isin(tasks)]
    written = {}
    for (setup, slot), group in rows.groupby(["setup", "slot"], sort=False):
        answers = group.astype(object).where(pd.notna, None).to_dict("records")
        receipts = [_receipt(run, tasks[each["kernel"]], each, episodes) for each in answers if not each["missing"]]
        by_language: dict[str, list[Receipt]] = {}
        for receipt in receipts:
            by_language.setdefault(receipt.language, []).append(receipt)
        summary = ReceiptSummary(
            **dict(_counts(receipts)),
            label=f"{setup}-slot{slot}" if rows["slot"].max() > 1 else str(setup),
            model=answers[0]["model"],
            by_language={language: _counts(same) for language, same in by_language.items()},
            missing=tuple(tasks[answer["kernel"]] for answer in answers if answer["missing"]),
            platforms=tuple(sorted({answer["platform"] for answer in answers if answer["platform"]})),
            notes=results.answers.notes,
        )
        folder = out / f"geak-flow-{summary.label}"
        publish(folder / "results.json", json.dumps([receipt.model_dump() for receipt in receipts], indent=1) + "\n")
        publish(folder / "summary.json", summary)
        written[folder] = summary
    return written


def _tasks_by_kernel(run: RunPaths) -> dict[str, str]:
    """Return the suite's own name for each of the run's kernels that has a runner."""
    tasks = {}
    for planned in read_plan(run).kernels:
        if not planned.suite:
            continue
        folder = planned.folder(run)
        if not folder.exists():
            raise UserError(f"{run.name} was packed without {planned.kernel}. Write receipts from the original run.")
        origin = load_kernel(folder).manifest.origin
        if origin and origin.protocol is SuiteProtocol.RUNNER:
            tasks[planned.kernel] = origin.task
    if not tasks:
        raise UserError(f"{run.name} has no kernel of a suite in the format aiter or geak. Name another run.")
    return tasks


def _receipt(run: RunPaths, task: str, answer: Mapping[Any, Any], episodes: Mapping[str, Any]) -> Receipt:
    episode = episodes[answer["episode_id"]]
    solved = bool(answer["solved"])
    transcript = read_transcript(run.job(episode["job"]).transcript(episode["episode_id"]))
    ran = answer["status"] in (Status.OK, Status.WRONG, Status.CRASH)
    end_ms = episode["end_ts_ms"] or episode["ts_ms"]
    return Receipt(
        task_id=task,
        language=answer["language"],
        compiled=ran or bool(PAST_COMPILING.match(answer["detail"] or "")),
        correct=solved,
        best_speedup=best_speedup(answer["speedup"], answer["ratio"]) if solved else 0,
        best_candidate_ms=answer["candidate_ns"] / 1e6 if solved else 0,
        turns_used=episode["turns"] or 0,
        tool_calls=sum(len(entry.tool_calls or ()) for entry in transcript),
        elapsed_s=(end_ms - episode["ts_ms"]) / 1000,
    )


def best_speedup(speedup: float, ratio: float) -> float:
    """Return a loss at its measured ratio.

    A grade's speedup is 1 where a loss is within the noise, and the format's thresholds would count that as fast.
    """
    return min(speedup, ratio) if ratio < 1 else speedup


def _counts(receipts: Sequence[Receipt]) -> ReceiptCounts:
    speedups = [each.best_speedup for each in receipts if each.correct]
    return ReceiptCounts(
        total=len(receipts),
        compiled=sum(each.compiled for each in receipts),
        correct=len(speedups),
        **{name: sum(speedup >= least for speedup in speedups) for name, least in FAST.items()},
        speedup_geomean=geometric_mean(speedups) if speedups else 0,
    )

"""What is not published of `eval_only` kernels: whatever could hold their text, or an answer's."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from hpcbench.analysis.tables.database import sql
from hpcbench.core.files import publish
from hpcbench.core.paths import RunPaths
from hpcbench.store.history import read_history
from hpcbench.store.jobs import Job, read_jobs
from hpcbench.store.plan import read_plan

WITHHELD = "[withheld: the kernel is eval_only]"


def eval_only_kernels(runs: Iterable[RunPaths]) -> frozenset[str]:
    """Also those that were eval_only in an earlier job."""
    lists = ([read_plan(run).kernels, *(job.spec.kernels for job in read_jobs(run))] for run in runs)
    return frozenset(each.kernel for of_run in lists for kernels in of_run for each in kernels if each.eval_only)


def _frozen(run: RunPaths, kernels: Collection[str]) -> list[Path]:
    """The frozen kernels, and the scripted replies and imported files that answer them."""
    plan = read_plan(run)
    setups = [each for each in (*plan.setups, *plan.superseded) if not set(each.kernels).isdisjoint(kernels)]
    inputs = [pair for setup in setups for pair in setup.inputs.items()]
    replies = [run.frozen(sha256) for name, sha256 in inputs if name.startswith(("replies", "implementation "))]
    answers = (each for setup in setups for each in setup.imported or () if each.kernel in kernels)
    imported = [run.frozen(each.source_sha256) for each in answers]
    return [*replies, *imported, *(folder for kernel in kernels for folder in run.root.glob(f"frozen/*/*/{kernel}"))]


def withhold(copy: RunPaths, kernels: Collection[str]) -> None:
    """From a copy of a run. Every number stays, so the copy gives the same tables."""
    jobs = read_jobs(copy)
    for path in _frozen(copy, kernels):
        for file in (each for each in (path, *path.rglob("*")) if each.is_file()):
            file.unlink()
    shards = [shard for job in jobs for shard in job.paths.shards()]
    # An episode that no shard names could be of any kernel.
    public = [id_ for id_, episode in read_history(shards).episodes.items() if episode.kernel not in kernels]
    for shard in shards:
        _clear_shard(shard, kernels, public)
    for job in jobs:
        for transcript in job.paths.transcripts():
            if transcript.stem not in public:
                transcript.unlink()
        _clear_settlement(job, kernels)


def _clear_shard(shard: Path, kernels: Collection[str], public: Sequence[str]) -> None:
    values = {"kernels": json.dumps(sorted(kernels)), "public": json.dumps(public), "withheld": WITHHELD}
    with closing(sqlite3.connect(shard, isolation_level=None)) as connection:
        for statement in filter(str.strip, sql("withhold").split(";")):
            connection.execute(statement, values)


def _clear_settlement(job: Job, kernels: Collection[str]) -> None:
    """Its reasons may quote a runner's output."""
    if (whole := job.settlement) and any(each.kernel in kernels for each in job.spec.kernels):
        debts = tuple(each.model_copy(update={"detail": each.detail and WITHHELD}) for each in whole.debts)
        changes = {"debts": debts, "detail": whole.detail and WITHHELD, "paused": whole.paused and WITHHELD}
        publish(job.paths.settlement, whole.model_copy(update=changes).model_dump_json(indent=1))  # no spare

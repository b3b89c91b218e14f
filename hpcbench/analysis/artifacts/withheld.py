"""What is not published of `eval_only` kernels: whatever could hold their text, or an answer's."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from hpcbench.core.files import publish
from hpcbench.core.paths import RunPaths
from hpcbench.store.history import read_history
from hpcbench.store.jobs import Job, read_jobs
from hpcbench.store.plan import PlannedKernel, read_plan
from hpcbench.store.slots.settling import current_jobs

WITHHELD = "[withheld: the kernel is eval_only]"


def eval_only_kernels(runs: Iterable[RunPaths]) -> frozenset[str]:
    """Return the kernels that are eval_only in any of these runs, or were so in one of their jobs."""
    kernels: list[PlannedKernel] = []
    for run in runs:
        kernels += read_plan(run).kernels
        for job in read_jobs(run):
            kernels += job.spec.kernels
    return frozenset(kernel.kernel for kernel in kernels if kernel.eval_only)


def _frozen_paths(run: RunPaths, kernels: Collection[str]) -> list[Path]:
    """Return the frozen copies of the kernels, and of the scripted replies and imported files that answer them."""
    plan = read_plan(run)
    paths = [folder for kernel in kernels for folder in run.root.glob(f"frozen/*/*/{kernel}")]
    for setup in (*plan.setups, *plan.superseded):
        if set(setup.kernels).isdisjoint(kernels):
            continue
        for name, sha256 in setup.inputs.items():
            if name.startswith(("replies", "implementation ")):
                paths.append(run.frozen(sha256))
        for answer in setup.imported or ():
            if answer.kernel in kernels:
                paths.append(run.frozen(answer.source_sha256))
    return paths


def withhold(copy: RunPaths, kernels: Collection[str]) -> None:
    """Remove these kernels' texts from a copy of a run. Every number stays, so the copy gives the same tables."""
    # What a restored shard brings back is settled now. A settlement that 1.0.0 wrote says only in its `detail` that
    # a shard was damaged, and once that is withheld, no reader would know to look at the shard again.
    jobs = current_jobs(copy)
    for path in _frozen_paths(copy, kernels):
        for file in (path, *path.rglob("*")):
            if file.is_file():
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
    statements = Path(__file__).with_name("withhold.sql").read_text().split(";")
    with closing(sqlite3.connect(shard, isolation_level=None)) as connection:
        for statement in statements:
            if statement.strip():
                connection.execute(statement, values)


def _clear_settlement(job: Job, kernels: Collection[str]) -> None:
    """Withhold the reasons in a settlement, which may quote a runner's output."""
    settlement = job.settlement
    if not settlement or not any(kernel.kernel in kernels for kernel in job.spec.kernels):
        return
    changes = {
        "debts": tuple(owed.model_copy(update={"detail": _withheld(owed.detail)}) for owed in settlement.debts),
        "detail": _withheld(settlement.detail),
        "paused": _withheld(settlement.paused),
    }
    # It is published as text, so that the artifact gets no spare copy.
    publish(job.paths.settlement, settlement.model_copy(update=changes).model_dump_json(indent=1))


def _withheld(text: str | None) -> str | None:
    return WITHHELD if text else text

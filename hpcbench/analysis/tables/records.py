"""From a run's plan, jobs and shards to its observations, episodes and answers."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow as pa
import pyarrow.compute as compute
import pyarrow.dataset as dataset
import pyarrow.parquet as parquet

from hpcbench.analysis.tables.database import connect, sql
from hpcbench.analysis.tables.export import publishing
from hpcbench.analysis.tables.shards import read_shards
from hpcbench.core.errors import UserError, unknown
from hpcbench.core.files import read_record, shown
from hpcbench.core.paths import AnalysisPaths, RunPaths
from hpcbench.core.terms import CLOSING_PASS, LIVE_PASS, Outcome
from hpcbench.store.jobs import Job, Settlement
from hpcbench.store.plan import Plan, read_plan
from hpcbench.store.slots.ledger import pass_grades, slot_states
from hpcbench.store.slots.settling import current_jobs

TABLES = ("observations", "episodes", "answers")
ROW_GROUP = 50_000
DISTINCT = ("id", "source_sha256")  # a dictionary of their values would only cost time

Row = dict[str, Any]


@dataclass(frozen=True)
class RunRecords:
    """A run's records at one moment. They are read before its shards, which then hold every grade that they name."""

    plan: Plan
    jobs: Sequence[Job]

    @classmethod
    def of(cls, run: RunPaths) -> Self:
        jobs = current_jobs(run)
        return cls(read_plan(run), jobs)

    def write_tables(self, folder: AnalysisPaths, version: str) -> tuple[str, ...]:
        """Gives a message for each shard that could not be read."""
        shards = read_shards(self.jobs, folder)
        tables = {f"shard_{name}": rows for name, rows in (shards.tables | {"grades": shards.grades}).items()}
        slots = list(_slots(self.plan, self.jobs, CLOSING_PASS))
        with self._connect(tables, slots) as connection:
            write_table(connection, sql("episodes"), folder.table("episodes"), version)
            counted = write_table(connection, sql("observations"), folder.table("observations"), version, _ids(slots))
            connection.register("observations", counted)
            connection.register("episodes", open_table(folder.table("episodes")))
            write_table(connection, sql("answers"), folder.table("answers"), version)
        return (*shards.damage, *_lost_waves(self.jobs), *_damaged_settlements(self.jobs))

    def answers(self, folder: AnalysisPaths, pass_: str) -> pa.Table:
        """The answers under another pass, from the tables in `folder`."""
        passes = {LIVE_PASS, CLOSING_PASS} | {job.spec.pass_ for job in self.jobs if job.spec.pass_}
        if pass_ not in passes:
            raise unknown("pass", pass_, passes, self.plan.run)
        slots = list(_slots(self.plan, self.jobs, pass_))
        counted = dataset.field("id").isin(_ids(slots))
        grades = open_table(folder.table("observations")).to_table(filter=counted, batch_readahead=1)
        tables = {"observations": grades, "episodes": open_table(folder.table("episodes"))}
        with self._connect(tables, slots) as connection:
            return pa.table(connection.sql(sql("answers")))

    def _connect(self, tables: Mapping[str, object], slots: Sequence[Row]) -> duckdb.DuckDBPyConnection:
        """A database with `tables` and those of sql/inputs.sql."""
        setups = (*self.plan.setups, *self.plan.superseded)
        inputs = {
            "setups": [each.identity.model_dump() | {"engine": each.conditions.engine} for each in setups],
            "kernels": [kernel.model_dump(exclude={"sha256", "eval_only"}) for kernel in self.plan.kernels],
            "jobs": list({job.spec.job: _job_row(job) for job in self.jobs}.values()),  # a folder may be there twice
            "imported": [
                {"setup": each.setup, "revision": each.revision} | answer.model_dump(exclude={"source_sha256"})
                for each in setups
                for answer in each.imported or ()
            ],
            "slots": slots,
        }
        connection = connect(tables)
        connection.execute(sql("inputs"))
        for name in ("study", "experiment", "run"):
            connection.execute(f"SET VARIABLE {name} = ?", [getattr(self.plan, name)])
        # DuckDB takes a stream for one row, and would hold all of it in memory as the small side of a join.
        connection.execute("SET disabled_optimizers = 'join_order, build_side_probe_side'")
        for name, rows in inputs.items():
            if rows:
                connection.register("rows", pa.Table.from_pylist(rows))
                connection.execute(f"INSERT INTO {name} BY NAME FROM rows")
        return connection


def write_table(
    connection: duckdb.DuckDBPyConnection, query: str, path: Path, version: str, keep: pa.Array | None = None
) -> pa.Table:
    """Returns the rows whose id is in `keep`, which saves reading the file again.

    The file says which version of its run it was made from, so that racing writers cannot mislabel it.
    """
    rows = connection.sql(query).to_arrow_reader(ROW_GROUP)
    repeating = [each.name for each in rows.schema if pa.types.is_string(each.type) and each.name not in DISTINCT]
    schema, options = rows.schema.with_metadata({"version": version}), {"write_statistics": False}
    kept = []
    with (
        publishing(path) as draft,
        draft.open("wb") as file,
        parquet.ParquetWriter(file, schema, use_dictionary=repeating, **options) as writer,
        ThreadPoolExecutor(1) as pool,
    ):
        coming = pool.submit(next, rows, None)  # made while the one before it is written
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, rows, None)
            writer.write_batch(batch)
            if keep is not None:
                kept.append(batch.filter(compute.is_in(batch["id"], keep)))
    return pa.Table.from_batches(kept, rows.schema)


def table_version(path: Path) -> str | None:
    try:
        return (parquet.read_metadata(path).metadata or {}).get(b"version", b"").decode() or None
    except (OSError, pa.ArrowException):
        return None


def open_table(*paths: Path) -> dataset.Dataset:
    """Files that are read as they are needed. Given to DuckDB by name, their paths would be taken for patterns."""
    with reading_parquet(paths[0]):
        return dataset.dataset([str(path.absolute()) for path in paths], format="parquet")


@contextmanager
def reading_parquet(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{shown(path)}: cannot read it as Parquet ({error}). Write it again.") from None


def _slots(plan: Plan, jobs: Sequence[Job], pass_: str) -> Iterator[Row]:
    """A slot counts its grade in the pass if it has one there, and its live grade if not."""
    slots = slot_states(plan.setups, jobs)
    retimed = pass_grades(pass_, slots, jobs)
    job_of_grade = {fill.grade: job.spec.job for job in jobs if job.settlement for fill in job.settlement.fills}
    for position, each in enumerate(slots):
        fill, timed_in = each.fill, LIVE_PASS
        if fill and fill.episode_id in retimed:
            fill, timed_in = retimed[fill.episode_id], pass_
        outcome = fill.outcome if fill else each.outcome
        yield {
            "position": position,
            **{key: getattr(each, key) for key in ("setup", "revision", "kernel", "slot")},
            "job": job_of_grade[fill.grade] if fill and fill.grade else each.job,
            "outcome": outcome,
            "episode_id": fill.episode_id if fill else None,
            "grade": fill.grade if fill else None,
            "live_grade": each.fill.grade if each.fill else None,
            "pass": timed_in if fill and fill.grade else None,
            "provisional": each.timed and outcome is Outcome.SOLVED and timed_in != pass_,
            "cause": each.debt.cause if each.debt else None,
            "detail": each.debt.detail if each.debt else None,
        }


def _ids(slots: Sequence[Row]) -> pa.Array:
    return pa.array([slot[column] for slot in slots for column in ("grade", "live_grade")], pa.string())


def _lost_waves(jobs: Sequence[Job]) -> Iterator[str]:
    """A deleted job folder raises no error by itself, but a pass remembers its episodes."""
    fills = [(job, {fill.episode_id for fill in job.settlement.fills}) for job in jobs if job.settlement]
    known = {episode_id for job, episodes in fills if not job.spec.pass_ for episode_id in episodes}
    for job, episodes in fills:
        if not job.void and (lost := episodes - known):
            yield (
                f"{job.spec.job} re-timed {len(lost)} episode(s) of a job whose folder is gone."
                " Restore that folder, or void this pass's job."
            )


def _damaged_settlements(jobs: Sequence[Job]) -> Iterator[str]:
    """Such a job reads as one that has not ended, whose slots would look owed."""
    for job in jobs:
        file = job.paths.settlement
        if not job.settlement and file.exists() and not read_record(file, Settlement):
            yield f"{shown(file)} is damaged. Submit again, which writes it anew from the job's shards."


def _job_row(job: Job) -> Row:
    return {
        "job": job.spec.job,
        "job_id": job.ticket.job_id if job.ticket else None,
        "setup": job.spec.setup.setup,
        "wave": job.spec.wave,
        "void": job.void is not None,
    }

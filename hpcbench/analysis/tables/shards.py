"""A run's shards as Arrow tables. DuckDB's own SQLite reader is a download, which an offline node cannot make.

Each shard is read once for each version of it, into a cache. Grades stay there, and are streamed when they are needed.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import adbc_driver_manager as adbc
import adbc_driver_sqlite as adbc_sqlite
import pyarrow as pa

from hpcbench.analysis.tables.database import threads
from hpcbench.analysis.tables.export import publishing
from hpcbench.core.errors import UserError
from hpcbench.core.paths import AnalysisPaths
from hpcbench.store.jobs import Job
from hpcbench.store.snapshot import damaged, file_version, snapshot

Tables = dict[str, pa.Table]

SHARD_TABLES = ("grades", "episodes", "episode_ends")  # in a cache file, whose grades are also read alone
LATER_GRADE_COLUMNS = ("flaw", "baseline_host_ns", "candidate_host_ns")  # a shard that lacks any other is damaged
STREAMED_ROWS = 30_000  # in one batch


@dataclass(frozen=True)
class ShardRows:
    tables: Tables  # episodes, episode_ends and grade_ids
    grades: pa.RecordBatchReader  # can be read once. Its column `shard` numbers the shards, as in grade_ids
    damage: tuple[str, ...]  # one message for each shard that could not be read


def read_shards(jobs: Iterable[Job], folder: AnalysisPaths) -> ShardRows:
    """A shard gives all of its rows or none. Damage in a void job is no loss, since nothing there counts."""
    cache = ShardCache(folder)
    shards = [(job, shard) for job in jobs for shard in job.paths.shards()]
    parts = [_outline({name: schema.empty_table() for name, schema in cache.schemas.items()}, "", 0)]
    readable, damage = {}, []

    def outline(number: int, job: Job, shard: Path) -> Tables:
        return _outline(cache.read(shard), job.spec.job, number)

    with ThreadPoolExecutor(2 * threads()) as pool:  # each often waits, for a file or for the interpreter
        readings = [pool.submit(outline, number, *each) for number, each in enumerate(shards)]
        for number, (job, shard) in enumerate(shards):
            try:
                parts.append(readings[number].result())
                readable[number] = shard
            except UserError as error:
                if not job.void:
                    damage.append(str(error))
    schema = cache.schemas["grades"].append(pa.field("shard", pa.int64()))
    return ShardRows(
        {name: pa.concat_tables(part[name] for part in parts).combine_chunks() for name in parts[0]},
        pa.RecordBatchReader.from_batches(schema, cache.stream_grades(readable)),
        tuple(damage),
    )


def _outline(tables: Tables, job: str, number: int) -> Tables:
    ids = {name: pa.concat_arrays([tables["grades"][name].combine_chunks()]) for name in ("id", "ts_ms")}
    return {
        "episodes": _with(tables["episodes"], "job", job),
        "episode_ends": tables["episode_ends"],
        "grade_ids": _with(pa.table(ids), "shard", number),  # copies: the driver frees its columns only together
    }


def _with(rows: pa.Table, column: str, value: object) -> pa.Table:
    return rows.append_column(column, pa.repeat(value, len(rows)))


class ShardCache:
    """One file for each shard: an Arrow stream for each table, labelled with the version that it was read from."""

    def __init__(self, folder: AnalysisPaths) -> None:
        self.folder = folder
        self.schemas = _schemas()

    def read(self, shard: Path) -> Tables:
        label = {b"version": file_version(shard).encode()}
        with suppress(OSError, pa.ArrowException):
            tables = dict(zip(self.schemas, self._cached(shard), strict=True))
            if all(rows.schema.metadata == label and rows.schema == self.schemas[n] for n, rows in tables.items()):
                return tables
        tables = _read_shard(shard, self.schemas)
        sink = pa.BufferOutputStream()
        for rows in tables.values():
            with pa.ipc.new_stream(sink, rows.schema.with_metadata(label)) as stream:
                stream.write_table(rows)
        with publishing(self._file(shard)) as draft:
            draft.write_bytes(pa.compress(sink.getvalue(), "lz4"))  # whole: column by column takes twice as long
        return tables

    def stream_grades(self, shards: dict[int, Path]) -> Iterator[pa.RecordBatch]:
        waiting: list[pa.Table] = []
        for count, (number, shard) in enumerate(shards.items(), 1):
            waiting.append(_with(next(self._cached(shard)), "shard", number))
            if count == len(shards) or sum(map(len, waiting)) >= STREAMED_ROWS:
                yield from pa.concat_tables(waiting).combine_chunks().to_batches()
                waiting = []

    def _cached(self, shard: Path) -> Iterator[pa.Table]:
        source = pa.input_stream(pa.py_buffer(self._file(shard).read_bytes()), compression="lz4")
        return (pa.ipc.open_stream(source).read_all() for _ in self.schemas)

    def _file(self, shard: Path) -> Path:
        return self.folder.cached_shard(hashlib.sha256(repr(shard.parts[-5:]).encode()).hexdigest()[:32])


def _read_shard(shard: Path, schemas: dict[str, pa.Schema]) -> Tables:
    with snapshot(shard) as copy, adbc_sqlite.connect(f"{copy.as_uri()}?immutable=1") as database:
        try:
            with adbc.AdbcConnection(database) as connection:
                counts = " + ".join(f"(SELECT count(*) FROM {table})" for table in schemas)
                rows = _select(connection, f"SELECT {counts}", 1)[0][0].as_py()
                return {
                    name: _conformed(_select(connection, f"SELECT * FROM {name}", rows), schemas[name])
                    for name in schemas
                }
        except (adbc.Error, pa.ArrowException, OSError, KeyError) as error:
            raise damaged(shard, str(error).splitlines()[0]) from None


def _select(connection: adbc.AdbcConnection, query: str, most_rows: int) -> pa.Table:
    """In one batch: the driver takes a column's type from the first, where it may hold only NULLs."""
    with adbc.AdbcStatement(connection) as statement:
        statement.set_options(**{"adbc.sqlite.query.batch_rows": str(most_rows + 1)})
        statement.set_sql_query(query)
        return pa.RecordBatchReader.from_stream(statement.execute_query()[0]).read_all()


def _conformed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """A shard that was written before a column was added has NULL there."""
    found = dict(zip(rows.schema.names, rows.columns, strict=True))
    optional = schema.names if "stop" in found else LATER_GRADE_COLUMNS
    found = dict.fromkeys(optional, pa.nulls(len(rows))) | found
    conformed = pa.Table.from_arrays([found[name] for name in schema.names], schema=schema)
    conformed.validate(full=True)
    return conformed


def _schemas() -> dict[str, pa.Schema]:
    """The types that the store declares, so that a run with no rows has the same columns as any other."""
    types = {"TEXT": pa.string(), "INTEGER": pa.int64(), "REAL": pa.float64()}
    query = "SELECT name, type FROM pragma_table_info(?)"
    with closing(sqlite3.connect(":memory:")) as empty:
        empty.executescript(resources.files("hpcbench.store").joinpath("schema.sql").read_text())
        return {
            table: pa.schema([(name, types[declared]) for name, declared in empty.execute(query, [table])])
            for table in SHARD_TABLES
        }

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
STREAMED_ROWS = 30_000  # in one batch


@dataclass(frozen=True)
class ShardRows:
    """The rows of all of a run's shards that could be read."""

    tables: Tables  # episodes, episode_ends and grade_ids
    grades: pa.RecordBatchReader  # can be read once. Its column `shard` numbers the shards, as in grade_ids
    damage: tuple[str, ...]  # one message for each shard that could not be read


def read_shards(jobs: Iterable[Job], folder: AnalysisPaths) -> ShardRows:
    """Read the shards of these jobs, through the cache in `folder`.

    A shard gives all of its rows or none. Damage in a void job is no loss, since nothing there counts.
    """
    cache = ShardCache(folder)
    shards = [(job, shard) for job in jobs for shard in job.paths.shards()]
    empty = {name: schema.empty_table() for name, schema in cache.schemas.items()}
    parts = [_small_tables(empty, "", 0)]  # so that a run with no shard has the same columns
    readable = {}
    damage = []

    def read(number: int, job: Job, shard: Path) -> Tables:
        return _small_tables(cache.read(shard), job.spec.job, number)

    with ThreadPoolExecutor(2 * threads()) as pool:  # each often waits, for a file or for the interpreter
        futures = [pool.submit(read, number, job, shard) for number, (job, shard) in enumerate(shards)]
        for number, (job, shard) in enumerate(shards):
            try:
                parts.append(futures[number].result())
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


def _small_tables(tables: Tables, job: str, number: int) -> Tables:
    """Return what is kept in memory of one shard: its episodes, and of its grades only the ids and times."""
    # These are copies, because the driver frees a table's columns only all together.
    ids = {name: pa.concat_arrays([tables["grades"][name].combine_chunks()]) for name in ("id", "ts_ms")}
    return {
        "episodes": _with_column(tables["episodes"], "job", job),
        "episode_ends": tables["episode_ends"],
        "grade_ids": _with_column(pa.table(ids), "shard", number),
    }


def _with_column(rows: pa.Table, column: str, value: object) -> pa.Table:
    return rows.append_column(column, pa.repeat(value, len(rows)))


class ShardCache:
    """One file for each shard: an Arrow stream for each table, labelled with the version that it was read from."""

    def __init__(self, folder: AnalysisPaths) -> None:
        self.folder = folder
        self.schemas = _schemas()

    def read(self, shard: Path) -> Tables:
        """Return a shard's tables, and leave them in the cache."""
        # The version is taken before the rows, which may then be newer than their label but never older.
        label = {b"version": file_version(shard).encode()}
        with suppress(OSError, pa.ArrowException):
            tables = dict(zip(self.schemas, self._cached(shard), strict=True))
            schemas = {name: rows.schema for name, rows in tables.items()}
            if schemas == self.schemas and all(schema.metadata == label for schema in schemas.values()):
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
        """Yield the grades of shards that have been `read`, each with its shard's number."""
        waiting: list[pa.Table] = []
        for count, (number, shard) in enumerate(shards.items(), 1):
            grades = next(self._cached(shard))
            waiting.append(_with_column(grades, "shard", number))
            if count == len(shards) or sum(map(len, waiting)) >= STREAMED_ROWS:
                yield from pa.concat_tables(waiting).combine_chunks().to_batches()
                waiting = []

    def _cached(self, shard: Path) -> Iterator[pa.Table]:
        """Yield the cached tables, in the order of SHARD_TABLES."""
        source = pa.input_stream(pa.py_buffer(self._file(shard).read_bytes()), compression="lz4")
        return (pa.ipc.open_stream(source).read_all() for _ in self.schemas)

    def _file(self, shard: Path) -> Path:
        from_run_down = shard.parts[-5:]  # <run>/<job>/judge/<rank>/<file>
        return self.folder.cached_shard(hashlib.sha256(repr(from_run_down).encode()).hexdigest()[:32])


def _read_shard(shard: Path, schemas: dict[str, pa.Schema]) -> Tables:
    with snapshot(shard) as copy, adbc_sqlite.connect(f"{copy.as_uri()}?immutable=1") as database:
        try:
            with adbc.AdbcConnection(database) as connection:
                counts = " + ".join(f"(SELECT count(*) FROM {table})" for table in schemas)
                most_rows = _select(connection, f"SELECT {counts}", 1)[0][0].as_py()
                return {
                    name: _conformed(_select(connection, f"SELECT * FROM {name}", most_rows), schema)
                    for name, schema in schemas.items()
                }
        except (adbc.Error, pa.ArrowException, OSError, ValueError) as error:
            raise damaged(shard, str(error).splitlines()[0]) from None


def _select(connection: adbc.AdbcConnection, query: str, most_rows: int) -> pa.Table:
    """Read a result in one batch, since the driver takes a column's type from the first, which may hold only NULLs."""
    with adbc.AdbcStatement(connection) as statement:
        statement.set_options(**{"adbc.sqlite.query.batch_rows": str(most_rows + 1)})
        statement.set_sql_query(query)
        return pa.RecordBatchReader.from_stream(statement.execute_query()[0]).read_all()


def _conformed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return the rows of any release's shard with this release's columns. Raises ValueError.

    Columns are only ever added to the store, and each added one may be NULL. So an older shard gets NULL in those
    that it lacks, and a newer one has more, which are skipped. One that lacks a NOT NULL column is damaged.
    """
    found = dict(zip(rows.schema.names, rows.columns, strict=True))
    for column in schema:
        if column.name not in found:
            if not column.nullable:
                raise ValueError(f"it has no column {column.name}")
            found[column.name] = pa.nulls(len(rows))
    conformed = pa.Table.from_arrays([found[name] for name in schema.names], schema=schema)
    conformed.validate(full=True)
    return conformed


def _schemas() -> dict[str, pa.Schema]:
    """Return the columns that the store declares, so that a run with no rows has the same ones as any other."""
    types = {"TEXT": pa.string(), "INTEGER": pa.int64(), "REAL": pa.float64()}
    query = 'SELECT name, type, "notnull" OR pk FROM pragma_table_info(?)'
    schemas = {}
    with closing(sqlite3.connect(":memory:")) as empty:
        empty.executescript(resources.files("hpcbench.store").joinpath("schema.sql").read_text())
        for table in SHARD_TABLES:
            columns = empty.execute(query, [table])
            schemas[table] = pa.schema(
                pa.field(name, types[declared], nullable=not required) for name, declared, required in columns
            )
    return schemas

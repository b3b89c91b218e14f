"""Publishing the tables of a run or a study as an analysis folder, and reading such a folder back."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as dataset

from hpcbench.analysis.tables.contents import Contents, RunFacts
from hpcbench.analysis.tables.database import connect
from hpcbench.analysis.tables.export import publishing, to_frame, write_csv
from hpcbench.analysis.tables.records import TABLES, RunRecords, open_table, reading_parquet, table_version, write_table
from hpcbench.core.errors import UserError
from hpcbench.core.files import digest, read_record, shown
from hpcbench.core.paths import PACKAGE, AnalysisPaths, RunPaths
from hpcbench.store.snapshot import file_version


@dataclass(frozen=True)
class Extraction:
    """An analysis folder. Its answers are those of the closing pass."""

    folder: AnalysisPaths
    contents: Contents

    def open(self, table: str) -> dataset.Dataset:
        return open_table(self.folder.table(table))

    def read(self, table: str) -> pa.Table:
        with reading_parquet(self.folder.table(table)):
            rows = self.open(table).to_table()
        return rows.sort_by([("ts_ms", "ascending"), ("id", "ascending")]) if table == "observations" else rows

    def write_csv(self, tables: Iterable[str] = TABLES) -> None:
        for table in tables:
            rows = self.open(table)
            write_csv(map(to_frame, _with_header(rows)), self.folder.table(table, "csv"))


def extract(run: RunPaths, out: Path | None = None) -> Extraction:
    """Writes the tables. If a shard is damaged, writes what the others hold and then raises a UserError."""
    extraction = extract_run(run, out)
    refuse_damage(extraction.contents.damage)
    return extraction


def extract_run(run: RunPaths, out: Path | None = None) -> Extraction:
    """`extract`, for callers that show what could be read before the error about what could not."""
    folder, version = AnalysisPaths(out or run.analysis), _run_version(run)
    if fresh := _fresh(folder, version):
        return fresh
    reading = RunRecords.of(run)
    damage = reading.write_tables(folder, version) + lost_grades(open_table(folder.table("answers")))
    plan = reading.plan
    runs = {plan.run: RunFacts.of(plan)}
    return _finish(
        folder, Contents(name=plan.run, study=plan.study, title=plan.title, version=version, runs=runs, damage=damage)
    )


def combine(parts: Sequence[Extraction], folder: AnalysisPaths) -> Extraction:
    """The tables of a study, from those of its runs."""
    version = _hashed(["study", *(part.contents.version for part in parts)])
    damage = tuple(message for part in parts for message in part.contents.damage)
    if not damage and (fresh := _fresh(folder, version)):
        return fresh
    for table in TABLES:
        with connect({"parts": open_table(*(part.folder.table(table) for part in parts))}) as connection:
            write_table(connection, "FROM parts", folder.table(table), version)
    study, title = parts[-1].contents.study, parts[-1].contents.title
    runs = {run: facts for part in parts for run, facts in part.contents.runs.items()}
    return _finish(folder, Contents(name=study, study=study, title=title, version=version, runs=runs, damage=damage))


def reopen(folder: AnalysisPaths) -> Extraction:
    """What an earlier `extract` wrote."""
    if (contents := read_record(folder.contents, Contents)) is None:
        raise UserError(
            f"{shown(folder.root)} is not an analysis folder: it has no {folder.contents.name}."
            " Make one with: hpcbench extract RUN --out DIR"
        )
    return Extraction(folder, contents)


def lost_grades(answers: dataset.Dataset) -> tuple[str, ...]:
    """A shard that has been deleted raises no error by itself."""
    jobs = answers.to_table(["job"], filter=dataset.field("cause") == "unreadable")["job"].to_pylist()
    return tuple(
        f"{job}: the grades of {jobs.count(job)} slot(s) cannot be read, so they count as missing."
        " Restore the job's shards, or void it."
        for job in dict.fromkeys(jobs)
    )


def refuse_damage(damage: Iterable[str]) -> None:
    if message := "\n".join(dict.fromkeys(damage)):
        raise UserError(message)


def _run_version(run: RunPaths) -> str:
    """Changes with any file that the tables are made from, and with the code that makes them."""
    files = [run.plan]
    for job in run.jobs():
        files += [job.spec, job.ticket, job.settlement, job.void, *job.shards()]
    code = [digest(PACKAGE / layer) for layer in ("analysis", "store")]
    return _hashed([*code, *(f"{file} {file_version(file)}" for file in files)])


def _hashed(lines: Sequence[str]) -> str:
    return hashlib.sha256(ascii(lines).encode()).hexdigest()


def _fresh(folder: AnalysisPaths, version: str) -> Extraction | None:
    """The folder as it is, if nothing is new. Damage may have been passing, so it is always looked at again."""
    with suppress(UserError, OSError):
        found = reopen(folder)
        versions = {found.contents.version, *(table_version(folder.table(table)) for table in TABLES)}
        if versions == {version} and not found.contents.damage:
            return found
    return None


def _finish(folder: AnalysisPaths, contents: Contents) -> Extraction:
    extraction = Extraction(folder, contents)
    extraction.write_csv(table for table in TABLES if folder.table(table, "csv").exists())  # or it would go stale
    with publishing(folder.contents) as draft:
        draft.write_text(contents.model_dump_json(indent=1), encoding="utf-8")
    return extraction


def _with_header(rows: dataset.Dataset) -> Iterable[pa.Table]:
    yield rows.schema.empty_table()
    yield from rows.to_batches(batch_readahead=1)

"""What a job's shards say about its episodes and grades, without the analysis libraries."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from hpcbench.core.grade import Grade, Phases, Source
from hpcbench.core.open_terms import STORED
from hpcbench.core.record import Record
from hpcbench.core.terms import Kind, Language, Status
from hpcbench.store.rows import EndRow, EpisodeRow
from hpcbench.store.snapshot import query_copy

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class GradeRow:
    """The part of a grade that decisions rest on."""

    id: str
    episode_id: str | None
    kernel: str
    kind: Kind
    status: Status
    speedup: float | None
    ts_ms: int
    shard: Path
    total_ns: int = 0


Row = TypeVar("Row", EpisodeRow, EndRow, GradeRow)


@dataclass(frozen=True)
class History:
    """The episodes, ends and grades of some shards, each by id. Of an id in several shards, the earliest row stands."""

    episodes: dict[str, EpisodeRow] = field(default_factory=dict)
    ends: dict[str, EndRow] = field(default_factory=dict)
    grades: dict[str, GradeRow] = field(default_factory=dict)

    def until(self, ts_ms: int) -> "History":
        """Return the rows that had been written by then."""
        return History(
            {id_: row for id_, row in self.episodes.items() if row.ts_ms <= ts_ms},
            {id_: row for id_, row in self.ends.items() if row.ts_ms <= ts_ms},
            {id_: row for id_, row in self.grades.items() if row.ts_ms <= ts_ms},
        )


def read_history(shards: Iterable[Path]) -> History:
    """Return the rows of all these shards, which may still be growing. Raises DamagedShardError."""
    return merge_history([query_copy(shard, partial(query_history, shard=shard)) for shard in shards])


def query_history(connection: sqlite3.Connection, shard: Path, episode_id: str | None = None) -> History:
    """Return one shard's rows: all of them, or one episode's."""
    where = "WHERE episode_id = ?" if episode_id else ""
    values = [episode_id] if episode_id else []
    history = History()
    for row in _select(connection, f"SELECT * FROM episodes {where}", values):
        history.episodes[row["episode_id"]] = _parse(EpisodeRow, dict(row))
    for row in _select(connection, f"SELECT * FROM episode_ends {where}", values):
        history.ends[row["episode_id"]] = _parse(EndRow, dict(row))
    query = f"SELECT id, episode_id, kernel, kind, status, speedup, ts_ms, total_ns FROM grades {where} ORDER BY rowid"
    for id_, episode, kernel, kind, status, speedup, ts_ms, total_ns in connection.execute(query, values):
        if not (isinstance(ts_ms, int) and isinstance(total_ns, int)):
            raise ValueError(f"the times of grade {id_} are not numbers")
        history.grades[id_] = GradeRow(
            id_, episode, kernel, Kind(kind), Status(status), speedup, ts_ms, shard, total_ns
        )
    return history


def query_episode_ends(connection: sqlite3.Connection, count: int) -> list[EndRow]:
    """Return the last `count` ends that were added to a shard, the newest first."""
    rows = _select(connection, "SELECT * FROM episode_ends ORDER BY rowid DESC LIMIT ?", [count])
    return [_parse(EndRow, dict(row)) for row in rows]


def merge_history(parts: Sequence[History]) -> History:
    """Join the histories of several shards into one, whose rows are in the order of their times."""
    return History(
        episodes=_earliest_rows([part.episodes for part in parts]),
        ends=_earliest_rows([part.ends for part in parts]),
        grades=_earliest_rows([part.grades for part in parts]),
    )


def _earliest_rows(parts: Sequence[dict[str, Row]]) -> dict[str, Row]:
    items = [item for part in parts for item in part.items()]
    earliest: dict[str, Row] = {}
    for id_, row in sorted(items, key=lambda item: item[1].ts_ms):
        earliest.setdefault(id_, row)
    return earliest


def read_sources(shards: Iterable[Path], grades: Iterable[str]) -> dict[str, Source]:
    """Return the source of each of these grades, by grade id. An id that none of the shards holds is left out."""
    wanted = list(grades)
    found: dict[str, Source] = {}
    for shard in shards:
        found |= query_copy(shard, partial(query_sources, grades=wanted))
    return found


def query_sources(connection: sqlite3.Connection, grades: Sequence[str]) -> dict[str, Source]:
    query = (
        "SELECT id, language, source, flags, libraries FROM grades JOIN sources USING (source_sha256)"
        " WHERE id IN (SELECT value FROM json_each(?))"
    )
    return {
        id_: Source(language=Language(language), source=text, flags=json.loads(flags), libraries=json.loads(libraries))
        for id_, language, text, flags, libraries in connection.execute(query, [json.dumps(grades)])
    }


def read_grades(shards: Iterable[Path], episode_id: str) -> list[Grade]:
    """Return an episode's grades in full, shard by shard."""
    grades: list[Grade] = []
    for shard in shards:
        found = query_copy(shard, partial(query_grades, column="episode_id", value=episode_id))
        grades += (grade for grade, _ in found)
    return grades


def query_grades(
    connection: sqlite3.Connection, column: Literal["id", "episode_id"], value: str
) -> list[tuple[Grade, str | None]]:
    """Return the grades that have this value in the column, each with the id of its episode."""
    found = []
    for row in _select(connection, f"SELECT * FROM grades WHERE {column} = ? ORDER BY rowid", [value]):
        fields = dict(row)
        fields["phases_ns"] = {phase: fields[f"{phase}_ns"] for phase in Phases.model_fields}
        found.append((_parse(Grade, fields), fields["episode_id"]))
    return found


def _select(connection: sqlite3.Connection, query: str, values: Sequence[object]) -> Iterable[sqlite3.Row]:
    """Return a query's rows, whose cells can be read by name."""
    cursor = connection.cursor()
    cursor.row_factory = sqlite3.Row
    return cursor.execute(query, values)


def _parse(record: type[R], row: dict[str, Any]) -> R:
    """Validate a row of any release's shard: an unknown column is skipped, and a missing one takes its default."""
    return record.model_validate(row, extra="ignore", context=STORED)

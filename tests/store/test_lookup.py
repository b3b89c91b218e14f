"""Reading a few rows of another judge's shard."""

import os
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from hpcbench.core.errors import UserError
from hpcbench.store.history import query_history
from hpcbench.store.lookup import read_episode, read_few_sources, read_last_ends
from hpcbench.store.rows import EndRow, EpisodeRow, GradeOwner
from hpcbench.store.shard import Shard
from hpcbench.store.snapshot import query_in_place
from tests.store.runs import SOURCE, add_grade


def shard_of(path, episodes, first=0):
    """Each episode has ten grades, and ends at the millisecond of its number."""
    shard = Shard(path)
    shard._connection.execute("PRAGMA synchronous = off")
    for number in range(first, first + episodes):
        shard.add_episode(EpisodeRow(episode_id=f"e{number}", kernel="k0", slot=1))
        grades = [add_grade(shard, owner=GradeOwner(episode_id=f"e{number}"), detail="x" * 2000) for _ in range(10)]
        shard.add_end(EndRow(episode_id=f"e{number}", stop="finished", grade=grades[-1].id, ts_ms=number))
    return closing(shard)


def test_the_bytes_read_for_an_episodes_end_do_not_grow_with_the_shard(tmp_path):
    def bytes_read(path):
        before = psutil.Process().io_counters().read_chars
        grades = list(read_episode([path], "e1").grades)
        assert list(read_few_sources([path], grades).values()) == [SOURCE] * 10
        assert len(read_last_ends([path], 2).grades) == 20
        return psutil.Process().io_counters().read_chars - before

    with shard_of(tmp_path / "small.db", 3) as small, shard_of(tmp_path / "large.db", 60) as large:
        bytes_read(small.path)  # imports are reads too
        assert bytes_read(large.path) < 1.5 * bytes_read(small.path)


def test_the_last_ends_are_those_of_all_shards(tmp_path):
    with shard_of(tmp_path / "a.db", 3, first=2) as later, shard_of(tmp_path / "b.db", 2) as earlier:
        shards = [later.path, earlier.path]
        assert list(read_last_ends(shards, 4).ends) == ["e1", "e2", "e3", "e4"]
        assert read_last_ends(shards, 0).ends == {}


def test_a_reading_during_which_the_writer_committed_is_made_again(tmp_path):
    def query(connection):
        found = len(query_history(connection, shard.path, "e0").grades)
        if found == 10:
            add_grade(shard, owner=GradeOwner(episode_id="e0"))
        return found

    with shard_of(tmp_path / "a.db", 1) as shard:
        assert query_in_place(shard.path, query) == 11


def test_rows_that_were_written_and_not_committed_are_not_read(tmp_path):
    with shard_of(tmp_path / "a.db", 3) as shard:
        shard._connection.execute("PRAGMA cache_size = 1")  # so they reach the file itself
        shard._connection.execute("UPDATE grades SET speedup = 99")
        assert Path(f"{shard.path}-journal").exists()
        assert {grade.speedup for grade in read_episode([shard.path], "e0").grades.values()} == {2.0}


@pytest.mark.parametrize("size", [0, 9000])
def test_a_shard_that_was_cut_short_is_named(tmp_path, size):
    with shard_of(tmp_path / "a.db", 3) as shard:
        os.truncate(shard.path, size)
        with pytest.raises(UserError, match=r"a\.db is .*Restore it, or void its job"):
            read_episode([shard.path], "e0")

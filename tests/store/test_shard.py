"""Writing shards, and reading them back through history."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hpcbench.core.grade import Timing
from hpcbench.store.history import read_history, read_sources
from hpcbench.store.rows import EndRow, EpisodeRow, GradeLocation, GradeOwner
from hpcbench.store.shard import Shard
from tests.store.runs import SOURCE, add_grade


@pytest.fixture
def shard(tmp_path):
    with closing(Shard(tmp_path / "it's 100% déjà vu?" / "shard.db")) as shard:
        yield shard


def test_rows_can_be_read_as_soon_as_they_are_added(shard):
    episode, end = EpisodeRow(episode_id="e", kernel="dot"), EndRow(episode_id="e", stop="tokens", detail="'); --")
    shard.add_episode(episode)
    shard.add_end(end)
    grade = add_grade(shard, "dot", 2.5, owner=GradeOwner(episode_id="e"))
    history = read_history([shard.path])
    assert (history.episodes, history.ends) == ({"e": episode}, {"e": end})
    assert [(row.id, row.episode_id, row.speedup) for row in history.grades.values()] == [(grade.id, "e", 2.5)]
    assert read_sources([shard.path], [grade.id, "absent"]) == {grade.id: SOURCE}


def test_a_retry_never_rewrites_a_row(shard):
    add_grade(shard, speedup=2.0, id="same")
    add_grade(shard, speedup=9.0, id="same")
    assert [row.speedup for row in read_history([shard.path]).grades.values()] == [2.0]


def test_a_grade_and_its_timings_are_saved_together_or_not_at_all(shard):
    grade = add_grade(shard).model_copy(update={"id": "second"})
    timing = Timing(input=0, round=0, sizes={"N": 1}, baseline_ns=2**70, candidate_ns=1, candidate_first=True)
    with pytest.raises(OverflowError):
        shard.add_grade(grade, SOURCE, [timing], GradeOwner(), GradeLocation(node="node", platform="epyc"))
    add_grade(shard, id="third")
    assert {"second", "third"} & read_history([shard.path]).grades.keys() == {"third"}


def test_a_shard_refuses_a_second_writer(shard):
    with pytest.raises(FileExistsError):
        Shard(shard.path)


def test_threads_share_a_shard_that_has_a_rollback_journal(shard):
    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda index: add_grade(shard, id=str(index)).id, range(20)))
    assert read_history([shard.path]).grades.keys() == ids
    with closing(sqlite3.connect(shard.path)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_the_earliest_row_stands_among_several_shards(shard, tmp_path):
    shard.add_end(EndRow(episode_id="e", stop="judge", ts_ms=2))
    add_grade(shard)
    with closing(Shard(tmp_path / "other.db")) as other:
        other.add_end(EndRow(episode_id="e", stop="finished", ts_ms=1))
    history = read_history([shard.path, shutil.copy(shard.path, tmp_path / "copy.db"), other.path])
    assert history.ends["e"].stop == "finished"
    assert len(history.grades) == 1

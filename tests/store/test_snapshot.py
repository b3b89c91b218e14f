"""Reading shards whose writer is alive, was killed, or was not hpcbench."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.format import FORMAT_VERSION
from hpcbench.store.history import read_history
from hpcbench.store.shard import Shard
from hpcbench.store.snapshot import snapshot
from tests.store.runs import add_grade
from tests.support import ROOT

PRELUDE = """
import sys, time
from pathlib import Path
from hpcbench.store.shard import Shard
from tests.store.runs import add_grade
shard = Shard(Path(sys.argv[1]))
"""
BUSY = """
for index in range(20_000):
    add_grade(shard, id=str(index), detail="x" * 2000)
    print(index, flush=True)
    time.sleep(0.001)
"""
# A cache of one page makes SQLite write uncommitted pages into the file itself, as a commit does.
HALFWAY = """
for index in range(30):
    add_grade(shard, id=str(index), detail="x" * 2000)
shard._connection.execute("PRAGMA cache_size = 1")
shard._connection.execute("UPDATE grades SET speedup = 99")
print("written", flush=True)
time.sleep(60)
"""


@contextmanager
def writer(path, script):
    command = [sys.executable, "-c", PRELUDE + script, path]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_copies_of_a_live_shard_are_whole_and_hold_every_acknowledged_grade(tmp_path):
    path = tmp_path / "shard.db"
    with writer(path, BUSY) as process:
        for _ in range(40):
            acknowledged = int(process.stdout.readline())
            ids = list(read_history([path]).grades)
            assert ids == [str(index) for index in range(len(ids))]
            assert len(ids) > acknowledged
        process.kill()
        last = max(map(int, [acknowledged, *process.stdout.read().split()]))
    assert str(last) in read_history([path]).grades


def test_a_writer_killed_within_a_transaction_leaves_exactly_its_committed_rows(tmp_path):
    path = tmp_path / "shard.db"
    with writer(path, HALFWAY) as process:
        process.kill()
        assert process.wait() == -signal.SIGKILL
    files = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as without_journal:
        assert without_journal.execute("SELECT max(speedup) FROM grades").fetchone() == (99,)
    assert [row.speedup for row in read_history([path]).grades.values()] == [2.0] * 30
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == files


@pytest.fixture
def path(tmp_path):
    with closing(Shard(tmp_path / "shard.db")) as shard:
        for _ in range(10):
            add_grade(shard, detail="x" * 6000)
    return shard.path


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[: len(data) // 2], "is damaged"),
        (lambda data: data[:-100], "is damaged"),
        (lambda data: data[:4096] + bytes(4096) + data[8192:], "is damaged"),
        (lambda data: b"text " * 1000, "is damaged"),
        (lambda data: b"", "is not an hpcbench shard"),
    ],
    ids=["halved", "last page cut", "page zeroed", "text", "empty"],
)
def test_a_damaged_shard_is_named(path, spoil, message):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(UserError, match=f"shard.db {message}"), snapshot(path):
        pass


@pytest.mark.parametrize(
    ("pragma", "message"),
    [(f"user_version = {FORMAT_VERSION + 1}", "Upgrade"), ("application_id = 0", "not an hpcbench")],
)
def test_a_newer_or_foreign_database_is_refused(path, pragma, message):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA {pragma}")
    with pytest.raises(UserError, match=f"shard.db .*{message}"), snapshot(path):
        pass


def test_a_shard_that_cannot_be_opened_is_named(tmp_path):
    (tmp_path / "shard.db").symlink_to("gone")
    with pytest.raises(UserError, match=r"shard\.db: cannot copy"), snapshot(tmp_path / "shard.db"):
        pass

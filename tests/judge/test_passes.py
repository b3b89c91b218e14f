import json

from hpcbench.core.grade import Grading, Source
from hpcbench.judge.config import JudgeConfig
from hpcbench.judge.passes import PassEntry, run_pass
from hpcbench.store.rows import GradeOwner
from tests.judge.support import IDENTITY, SECRET, changed_kernel, kernel, reference, rows, wrong


def entry(name, source, number, **settings):
    owner = GradeOwner(episode_id=f"{name}{number}", setup=IDENTITY.setup, revision=1, slot=number)
    return PassEntry(kernel(name), source, Grading(**settings), owner)


def run(tmp_path, batches):
    judge_config = JudgeConfig(secret=SECRET, scratch=tmp_path / "scratch", shard=tmp_path / "shard.db", exclusive=True)
    run_pass(judge_config, "closing", [IDENTITY], batches)
    return rows(judge_config.shard, "grades")


def test_a_pass_grades_each_batch_on_one_lane_in_random_order(tmp_path):
    python = Source(language="python", source=kernel("relu").reference_py.read_text())
    first = [entry("axpy", reference() if number else wrong(), number) for number in range(12)]
    grades = run(tmp_path, [first, [entry("relu", python, 1, threads=1, preset="S")]])
    assert {(row["kind"], row["pass"], row["exclusive"]) for row in grades} == {("final", "closing", True)}
    axpy = [row for row in grades if row["kernel"] == "axpy"]
    assert {row["slot"]: row["status"] for row in axpy} == {0: "wrong"} | dict.fromkeys(range(1, 12), "ok")
    assert [row["slot"] for row in axpy] != list(range(12))
    assert len({row["cores"] for row in axpy}) == 1
    (relu,) = (row for row in grades if row["kernel"] == "relu")
    assert (relu["status"], relu["preset"], len(json.loads(relu["cores"]))) == ("ok", "S", 1)
    assert rows(tmp_path / "shard.db", "setups")[0]["setup"] == IDENTITY.setup


def test_a_batch_is_taken_only_when_a_lane_is_free(tmp_path):
    finished = []

    def batches():
        for number in range(12):
            finished.append(len(rows(tmp_path / "shard.db", "grades")))
            yield [entry("axpy", reference(), number, preset="S")]

    lanes = len({row["cores"] for row in run(tmp_path, batches())})
    assert all(done > taken - lanes for taken, done in enumerate(finished))


def test_a_fault_is_retried_once(tmp_path):
    def flaky(folder, failures):
        count = tmp_path / f"{folder}.count"
        code = f"with open({str(count)!r}, 'a') as file:\n    assert file.write('x') and file.tell() > {failures}\ndef"
        chosen = changed_kernel(tmp_path / folder, "axpy", reference_py=("def", code))
        return [PassEntry(chosen, reference(), Grading(), GradeOwner(episode_id=folder))]

    grades = run(tmp_path, [flaky("once", 1), flaky("twice", 2)])
    assert sorted((row["episode_id"], row["status"]) for row in grades) == [("once", "ok"), ("twice", "judge_fault")]

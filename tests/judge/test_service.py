"""The judge over HTTP, in its own process."""

import os
import resource
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grade, Grading, Source
from hpcbench.core.wire import TOKENS_HEADER, BaselineTime, Description
from hpcbench.judge.service.server import serve
from tests.judge.support import HERE, Client, reference, rows, running_judge, service_config, wrong
from tests.processes import alive, descendants
from tests.support import wait_for

TIMES = ("speedup", "ratio", "ci_low", "ci_high", "p_value", "confirmed", "baseline_ns", "candidate_ns", "phases_ns")


def faulty(name):
    return Source(language="c", source=(HERE / "faulty" / name).read_text())


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    with running_judge(service_config(tmp_path_factory.mktemp("a judge é"))) as client:
        yield client


def test_a_submission_is_saved_with_its_raw_times(job):
    grade = Grade(**job.grade("/submit", reference()))
    assert (grade.status, grade.kind, grade.protocol, grade.exclusive) == ("ok", "submit", "mw4x5", False)
    assert grade.phases_ns.total > grade.phases_ns.kernels > 0
    assert Grade(**job.get(f"/grades/{grade.id}").json()) == grade
    timings = rows(job.shard, "timings", grade=grade.id)
    assert [(row["input"], row["round"]) for row in timings] == [(i, r) for i in range(4) for r in range(5)]
    assert rows(job.shard, "sources", source_sha256=grade.source_sha256)[0]["source"] == reference().source


def test_hidden_sizes_are_the_same_for_every_grade_and_the_order_is_not(job):
    timings = [rows(job.shard, "timings", grade=job.grade("/submit", reference())["id"]) for _ in range(3)]
    assert len({tuple(row["sizes"] for row in each) for each in timings}) == 1
    assert len({tuple(row["candidate_first"] for row in each) for each in timings}) > 1


def test_an_episode_sees_times_of_scores_and_not_of_submissions(job):
    agent = job.episode("times")
    assert agent.grade("/score", reference())["speedup"] > 0
    answer = agent.grade("/submit", reference(), headers={TOKENS_HEADER: "1234"})
    for grade in (answer, agent.get(f"/grades/{answer['id']}").json()):
        assert grade["correct"]
        assert [grade[key] for key in TIMES] == [None] * len(TIMES)
    saved = [(row["pass"], row["tokens"], row["speedup"] > 0) for row in rows(job.shard, "grades", episode_id="times")]
    assert saved == [(None, None, True), ("live", 1234, True)]


def test_a_token_is_good_for_its_own_kernel_and_grades_alone(job):
    agent, neighbour = job.episode("mine"), job.episode("theirs")
    assert agent.send_source("/score", reference("relu"), kernel="relu").status_code == 403
    assert agent.get("/kernels/relu").status_code == 403
    assert agent.get(f"/grades/{neighbour.grade('/score', reference())['id']}").status_code == 404
    assert agent.post("/episodes", json={"episode_id": "new", "kernel": "axpy"}).status_code == 403
    assert agent.post("/episodes/theirs/end", json={"stop": "finished"}).status_code == 403
    forged = neighbour.token.partition(".")[0] + "." + agent.token.partition(".")[2]
    assert Client(job.base_url, forged).get("/kernels/axpy").status_code == 401


def test_opening_an_episode_twice_gives_one_row_and_one_token(job):
    assert job.episode("twice").token == job.episode("twice").token
    assert len(rows(job.shard, "episodes", episode_id="twice")) == 1
    assert job.post("/episodes", json={"episode_id": "twice", "kernel": "relu"}).status_code == 409


def test_a_retried_request_is_graded_once(job):
    agent = job.episode("retries")
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: agent.grade("/score", reference(), request_id="r")["id"], range(8)))
    assert ids == {agent.grade("/score", reference(), request_id="r")["id"]}
    assert len(rows(job.shard, "grades", episode_id="retries")) == 1
    assert agent.grade("/score", wrong(), request_id="r")["status"] == "wrong"


def test_an_endless_loop_is_polled_and_holds_up_no_other_grade(job):
    answer = job.episode("loops").send_source("/submit", faulty("never_returns.c"), wait=False)
    route = f"/grades/{answer.json()['id']}"
    assert answer.status_code == job.get(route).status_code == job.get(f"{route}?wait=0.05").status_code == 202
    assert job.episode("bystander").grade("/score", reference())["correct"]
    assert job.get(f"{route}?wait=60").json()["status"] == "timeout"


def test_a_kernel_is_described_without_its_c_reference(job):
    answer = job.get("/kernels/axpy?language=c")
    description = Description(**answer.json())
    assert description.signature == "void axpy(double a, const double *x, double *y, int64_t N)"
    assert description.sizes == {"N": 20000}
    assert "restrict" not in answer.text
    assert BaselineTime(**job.get("/baseline/axpy").json()).baseline_ns > 0
    assert "vectorized" in job.grade("/profile", reference())["detail"]


@pytest.mark.parametrize(
    ("route", "body", "code", "cause"),
    [
        ("/score", b'{"kernel": ', 400, "Invalid JSON"),
        ("/score", b"\xff\xfe", 400, "Invalid JSON"),
        ("/score", b"[" * 100_000, 400, "Invalid JSON"),
        ("/score", b'{"kernel": "axpy", "language": "c", "source": "\\ud800"}', 400, "Invalid JSON"),
        ("/score", b"[]", 422, "object"),
        ("/score", b"x" * 8_000_000, 413, "1,048,576 bytes"),
        ("/submit", {"source": "x" * (2**20 + 1)}, 413, "1,048,576 bytes"),
        ("/submit", {"kernel": "axpi"}, 404, 'Did you mean "axpy"'),
        ("/submit", {"language": "cobol"}, 422, "language"),
        ("/submit", {"language": "aie"}, 422, "aie"),
        ("/submit", {"source": None}, 422, "source"),
        ("/submit", {"sauce": ""}, 422, "sauce"),
        ("/episodes/nobody/end", b'{"stop": "finished"}', 404, "episode"),
        ("/nowhere", b"", 404, "/nowhere"),
        ("/kernels/axpy?language=cobol", None, 422, "cobol"),
        ("/grades/x?wait=nan", None, 422, "seconds"),
        ("/grades/x?wait=-1", None, 422, "seconds"),
        ("/grades/x?wait=soon", None, 422, "seconds"),
        ("/grades/x", None, 404, "no such grade"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_is_told_its_cause(job, route, body, code, cause):
    if isinstance(body, dict):
        answer = job.post(route, json={"kernel": "axpy", "language": "c", "source": ""} | body)
    else:
        answer = job.get(route) if body is None else job.post(route, content=body)
    assert answer.status_code == code
    assert cause in answer.json()["detail"]


@pytest.mark.parametrize("count", ["", "-1", "1.5", "many", "9" * 19])
def test_a_bad_count_of_tokens_is_refused(job, count):
    answer = job.send_source("/score", reference(), headers={TOKENS_HEADER: count})
    assert (answer.status_code, answer.json()["detail"]) == (422, f"{TOKENS_HEADER} must be a whole number.")


@pytest.mark.parametrize("token", [b"", b"Bearer wrong", b"Bearer \xe9.\xff", b"the-job-token"])
def test_a_wrong_token_is_refused(job, token):
    answer = job.post("/score", content=b"{", headers={"Authorization": token})
    assert answer.status_code == 401
    assert "token" in answer.json()["detail"]


def test_many_clients_lose_no_grade_and_leave_nothing_open(job):
    judge = psutil.Process(job.process.pid)

    def ask(number):
        with Client(job.base_url) as opener, opener.episode(f"crowd{number}") as agent:
            grades = [agent.grade(route, source) for route, source in (("/score", wrong()), ("/submit", reference()))]
        return {grade["id"]: grade["status"] for grade in grades}

    before = judge.num_fds()
    with ThreadPoolExecutor(16) as pool:
        answered = {id_: status for each in pool.map(ask, range(16)) for id_, status in each.items()}
    assert sorted(answered.values()) == ["ok"] * 16 + ["wrong"] * 16
    assert answered.items() <= {row["id"]: row["status"] for row in rows(job.shard, "grades")}.items()
    wait_for(lambda: judge.num_fds() <= before)
    assert not judge.children()


def test_a_shard_that_cannot_grow_gives_a_fault_that_leaves_the_slot_owed(tmp_path):
    with running_judge(service_config(tmp_path)) as job:
        agent, unlimited = job.episode("e"), resource.prlimit(job.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(job.process.pid, resource.RLIMIT_FSIZE, (100, unlimited[1]))
        fault = agent.grade("/submit", reference())
        assert (fault["status"], agent.get(f"/grades/{fault['id']}").json()["status"]) == ("judge_fault",) * 2
        resource.prlimit(job.process.pid, resource.RLIMIT_FSIZE, unlimited)
        assert job.end("e", workspace=reference())["grade"] == fault["id"]
    with closing(sqlite3.connect(job.shard)) as shard:
        assert shard.execute("SELECT id, status FROM grades").fetchall() == [(fault["id"], "judge_fault")]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_no_worker_or_compiler_outlives_the_judge(tmp_path, number):
    def started():
        children = descendants(job.process.pid)
        names = [child.info["name"] for child in children]
        return "worker" in names and any(name.endswith("as") for name in names) and children

    with running_judge(service_config(tmp_path, grading=Grading(call_timeout=100))) as job:
        for name in ("never_returns.c", "never_finishes_building.c"):
            job.grade("/submit", faulty(name), wait=False)
        children = wait_for(started)
        os.kill(job.process.pid, number)
        job.process.join(30)
        assert job.process.exitcode == (-number if number == signal.SIGKILL else 0)
    wait_for(lambda: not alive(children), 30)
    assert rows(job.shard, "grades") == []


def test_a_machine_problem_is_reported_before_the_judge_is_ready(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, cause in [
            ({"grading": Grading(threads=10_000)}, "threads is 10000"),
            ({"grading": Grading(preset="XL")}, 'no preset "XL"'),
            ({"grading": Grading(libraries=["nonesuch"])}, "libnonesuch.so"),
            ({"port": taken.getsockname()[1]}, "cannot listen"),
        ]:
            with pytest.raises(UserError, match=cause):
                serve(service_config(tmp_path, **options), pytest.fail)

"""Submission modes, and which grade fills a slot, on one judge and across the judges of a job."""

import os
import signal
import uuid

import pytest

from hpcbench.core.grade import Grading, Source
from hpcbench.core.paths import JobPaths
from hpcbench.core.terms import SubmissionMode
from hpcbench.judge.host.lanes import hold
from tests.judge.support import IDENTITY, Client, reference, rows, running_judge, service_config, wrong
from tests.processes import descendants
from tests.support import wait_for

SLOW = Source(language="c", source="#include <unistd.h>\n" + reference().source.replace("{", "{ usleep(5000);"))
WRONG_WHEN_HIDDEN = Source(
    language="c", source=reference().source.replace("{", "{ if (N > 2000 && N != 20000) return;")
)
ENDLESS = Source(language="c", source="void axpy(void) { for (;;) {} }")


def judge_of(folder, mode):
    job = JobPaths(folder / "runs" / "run" / "job")
    judge_config = {"job": job, "shard": job.shard(0, uuid.uuid4().hex)}
    options = {"submission_mode": SubmissionMode(mode), "setup": IDENTITY, "grading": Grading(call_timeout=60)}
    return running_judge(service_config(folder / "scratch", judge=judge_config, **options))


@pytest.fixture(scope="module")
def judges(tmp_path_factory):
    folders = {mode: tmp_path_factory.mktemp(mode) for mode in SubmissionMode}
    with (
        judge_of(folders["multi"], "multi") as multi,
        judge_of(folders["single"], "single") as single,
        judge_of(folders["blind"], "blind") as blind,
    ):
        yield {"multi": multi, "single": single, "blind": blind}


def slot_row(job, result):
    assert rows(job.shard, "episode_ends", episode_id=result["episode_id"])[0]["grade"] == result["grade"]
    return rows(job.shard, "grades", id=result["grade"])[0] if result["grade"] else None


def interrupt_a_grade(job, agent):
    """Kills the submission's worker, as a machine that runs out of memory would."""

    def spinning():
        workers = descendants(job.process.pid, "worker")
        return next((each for each in workers if each.info["cpu_times"].user > 0.1), None)

    id_ = agent.grade("/submit", ENDLESS, wait=False)["id"]
    os.kill(wait_for(spinning).pid, signal.SIGKILL)
    assert agent.get(f"/grades/{id_}?wait=60").json()["status"] == "judge_fault"
    return id_


@pytest.mark.parametrize(
    ("mode", "scores", "submissions", "stop", "workspace", "expected"),
    [
        ("multi", [reference()], [reference(), SLOW, wrong()], "finished", reference(), ("submit", "ok", SLOW)),
        ("multi", [SLOW, reference(), SLOW, wrong()], [wrong()], "tokens", SLOW, ("promoted", "ok", reference())),
        ("multi", [wrong()], [], "time", reference(), ("harvested", "ok", reference())),
        ("multi", [], [], "finished", wrong(), ("harvested", "wrong", wrong())),
        ("multi", [WRONG_WHEN_HIDDEN], [], "turns", SLOW, ("promoted", "wrong", WRONG_WHEN_HIDDEN)),
        ("multi", [WRONG_WHEN_HIDDEN, SLOW], [WRONG_WHEN_HIDDEN], "turns", None, ("promoted", "ok", SLOW)),
        ("multi", [], [wrong()], "finished", None, ("submit", "wrong", wrong())),
        ("multi", [wrong()], [], "finished", None, None),
        ("multi", [reference()], [], "server", reference(), None),
        ("multi", [reference()], [], "unsupported", reference(), None),
        ("single", [reference()], [wrong()], "finished", reference(), ("submit", "wrong", wrong())),
        ("single", [reference()], [], "finished", SLOW, ("promoted", "ok", reference())),
        ("blind", [], [], "finished", reference(), ("harvested", "ok", reference())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_slots_source(judges, mode, scores, submissions, stop, workspace, expected):
    job, episode_id = judges[mode], uuid.uuid4().hex
    agent = job.episode(episode_id)
    for route, sources in (("/score", scores), ("/submit", submissions)):
        for source in sources:
            agent.grade(route, source, wait=False)  # so the ending has to wait for them
    result = job.end(episode_id, stop, workspace)
    row = slot_row(job, result)
    if expected:
        kind, status, source = expected
        assert (row["kind"], row["status"], row["source_sha256"]) == (kind, status, source.source_sha256)
        assert (row["pass"], row["protocol"], row["setup"], row["slot"]) == ("live", "mw4x5", IDENTITY.setup, 1)
    else:
        assert row is None
    assert agent.send_source("/submit", reference()).status_code == 409
    assert job.end(episode_id, "finished", SLOW) == result
    assert result["grades"] == len(rows(job.shard, "grades", episode_id=episode_id))


def test_single_takes_one_submission(judges):
    agent = judges["single"].episode("one")
    first = agent.grade("/submit", wrong(), request_id="a")
    assert agent.grade("/submit", wrong(), request_id="a") == first
    for request_id in ("a", "b", None):
        assert agent.send_source("/submit", reference(), request_id=request_id).status_code == 409
    assert agent.grade("/score", reference())["correct"]


def test_blind_gives_a_receipt_and_no_preview(judges):
    agent = judges["blind"].episode("blind")
    assert [agent.send_source(route, reference()).status_code for route in ("/score", "/profile")] == [403, 403]
    receipt = agent.grade("/submit", wrong())
    assert receipt == agent.get(f"/grades/{receipt['id']}").json() == {"id": receipt["id"], "received": True}
    assert agent.send_source("/submit", reference()).status_code == 409


def test_an_episode_may_send_only_its_setups_language(judges):
    answer = judges["multi"].episode("python").send_source("/score", Source(language="python", source=""))
    assert answer.status_code == 403


@pytest.mark.parametrize("mode", ["single", "blind"])
def test_a_fault_does_not_use_up_the_submission(judges, mode):
    job = judges[mode]
    agent = job.episode("again")
    interrupt_a_grade(job, agent)
    second = agent.grade("/submit", reference())["id"]
    assert job.end("again")["grade"] == second


def test_a_last_submission_that_faulted_leaves_the_slot_owed(judges):
    job = judges["multi"]
    agent = job.episode("owed")
    agent.grade("/submit", reference())
    fault = interrupt_a_grade(job, agent)
    assert job.end("owed", workspace=reference())["grade"] == fault


def test_another_judge_of_the_job_takes_over(tmp_path):
    with judge_of(tmp_path, "single") as first, judge_of(tmp_path, "single") as second:
        scorer, repeater, vanisher, ended = (
            first.episode(name) for name in ("scorer", "repeater", "vanisher", "ended")
        )
        scorer.grade("/score", reference())
        ending = first.end("ended")
        with hold(os.sched_getaffinity(0), alone=True):  # so that it dies before it has graded them
            for agent in (repeater, vanisher):
                agent.grade("/submit", SLOW, request_id="r", wait=False)
            first.process.kill()
            first.process.join()

        repeater, ended = (Client(second.base_url, agent.token) for agent in (repeater, ended))
        assert repeater.send_source("/submit", reference(), request_id="other").status_code == 409
        assert repeater.grade("/submit", SLOW, request_id="r")["correct"]
        assert [row["episode_id"] for row in rows(second.shard, "episodes")] == ["repeater"]
        assert ended.send_source("/score", reference()).status_code == 409
        assert second.end("ended", workspace=reference()) == ending
        promoted, rescued = (slot_row(second, second.end(name)) for name in ("scorer", "vanisher"))
        assert (promoted["kind"], promoted["status"], promoted["job"]) == ("promoted", "ok", "job")
        assert (rescued["kind"], rescued["source_sha256"]) == ("submit", SLOW.source_sha256)

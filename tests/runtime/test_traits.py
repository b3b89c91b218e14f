"""What a run and `doctor` do with a server's traits. The server is a mock on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record
from hpcbench.core.paths import RunPaths
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.settings import Conditions, Operations
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Role
from hpcbench.runtime.serving.records import record_traits
from hpcbench.runtime.state import Facts, RoleContext
from hpcbench.store.jobs import JobSpec, Placement, Settlement, Void
from tests.runtime.model_server import ModelServer, ollama


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.model(httpx.Request(self.command, f"http://mock{self.path}", content=body))
        self.send_response(answer.status_code)
        self.send_header("Content-Length", str(len(answer.content)))
        self.end_headers()
        self.wfile.write(answer.content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def model(lab):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.model = ModelServer(ollama(4096), reads=("max_tokens",))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        lab.write(
            "layers/model-m.env", f"ENGINE=endpoint\nMODEL_ID=m\nBASE_URL=http://127.0.0.1:{server.server_port}/v1"
        )
        yield server.model
        server.shutdown()


@pytest.mark.full
def test_ollamas_default_window_costs_no_slot_and_a_wider_one_is_recorded(lab, model):
    lab.experiment(models="m", closing=False, max_turns=1, max_reply_tokens=50, pause_after=0)

    assert "OLLAMA_CONTEXT_LENGTH=32768" in lab.submit("KERNELS=times2", code=1)
    assert list(lab.answers().outcome) == ["owed"]
    assert "Kernel:" not in str(model.completions)

    model.routes = ollama(32768)
    found = lab.json("doctor", "--model", "m")["m"]
    assert (found["facts"]["window"], found["facts"]["truncates"], found["problems"]) == ("32768", "yes", [])
    lab.submit("KERNELS=times2")
    recorded = read_record(lab.run.job("x-m-c.wave2").start(0).rank_file(Role.INFERENCE, 0, "facts"), Facts)
    assert recorded.traits.model_dump() == found["traits"]
    assert [body.get("max_tokens") for body in model.completions if "Kernel:" in str(body)] == [50]


def start(run, job, window, rank=0, revision=1, **conditions):
    """An inference rank of this job finds this window."""
    identity = {"model": "m", "language": "c", "packet": "none", "harness": None, "optimizer": "o", "device": "cpu"}
    settings = {"conditions": Conditions(**conditions), "operations": Operations(), "revision": revision}
    setup = Setup(setup=job.partition(".")[0], variant="default", kernels=(), repeats=0, **identity, **settings)
    placement, paths = Placement(role=Role.INFERENCE, rank=rank, node=0), run.job(job)
    publish(paths.spec, JobSpec(job=job, purpose="episodes", wave=1, setup=setup, seats=(placement,)))
    context = RoleContext.model_construct(folder=paths.root, start=0, placement=placement)
    record_traits(context, setup, ServerTraits(window=window))
    return paths


def end(job, episodes):
    for number in range(episodes):
        publish(job.transcript(str(number)), "")
    publish(job.settlement, Settlement(state="COMPLETED"))


def test_a_run_keeps_to_one_window_for_one_server(tmp_path):
    run = RunPaths(tmp_path)
    end(start(run, "a.wave1", 2000), episodes=0)  # no episode had this window
    second = start(run, "a.wave2", 8000)
    for job, rank in [("a.wave2", 1), ("a.wave2", 0), ("b.wave1", 0)]:  # a replica, a restart, another setup
        with pytest.raises(UserError, match=r"4,000 tokens here, and 8,000 in a.wave2.*CONTEXT_LENGTH=4000"):
            start(run, job, 4000, rank)
    start(run, "a.wave2", 8000, rank=1)
    start(run, "c.wave1", 4000, model_id="another")
    end(second, episodes=1)
    with pytest.raises(UserError, match="8,000"):
        start(run, "a.wave3", 4000)

    publish(second.void, Void(reason="r", user="u"))
    end(start(run, "a.wave3", 4000), episodes=1)
    start(run, "a.wave4", 16_000, revision=2)

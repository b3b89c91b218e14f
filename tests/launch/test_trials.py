"""What `submit` tries before it freezes a run. The endpoint is a scripted server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hpcbench.core.errors import UserError
from hpcbench.launch.control import commands
from hpcbench.launch.plan.proposal import LaunchRequest, propose
from hpcbench.launch.plan.trials import try_out
from tests.lab import source

TIMES2 = "benchmarks/loop_level_reasoning/times2"


def proposed(lab, kernel="times2", **settings):
    return propose(lab.workspace, LaunchRequest("x", system="local", kernels=[kernel], settings=settings))


def test_a_kernel_whose_references_disagree_stops_the_launch_before_a_run_exists(lab):
    lab.experiment(compilers="gcc")
    lab.write("layers/common.env", "")
    lab.write(f"{TIMES2}/reference.c", source("times2", factor=7))

    with pytest.raises(UserError, match=r"kernel times2 is refused:\n  references agree: no"):
        commands.submit(lab.workspace, proposed(lab))
    assert lab.run is None
    try_out(proposed(lab, check_kernels="0"), None)


def test_a_kernel_is_checked_when_it_is_new_or_changed_and_a_shortcut_refuses_it(lab):
    lab.experiment(compilers="gcc", check_kernels=True)
    sound = proposed(lab)
    try_out(sound, None)
    lab.write(f"{TIMES2}/reference.py", "def times2(x, y):\n    y[:] = 0\n")
    lab.write(f"{TIMES2}/reference.c", source("times2", factor="0.0"))
    vacuous = proposed(lab)

    with pytest.raises(UserError, match="zeros fails: no"):
        try_out(vacuous, sound.plan)
    try_out(vacuous, vacuous.plan)


class OneModel(BaseHTTPRequestHandler):
    """Lists `coder:7b`, also answers to `alias`, and is overloaded for `busy`."""

    def do_GET(self):
        self.answer(200, {"data": [{"id": "coder:7b"}]})

    def do_POST(self):
        model = json.loads(self.rfile.read(int(self.headers["content-length"])))["model"]
        self.server.asked.append(model)
        reply = {"choices": [{"message": {"content": "42"}, "finish_reason": "stop"}]}
        self.answer(*{"alias": (200, reply), "busy": (503, {})}.get(model, (404, {"error": "no such model"})))

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def test_an_endpoint_that_refuses_the_model_stops_the_launch_and_an_outage_does_not(lab):
    with HTTPServer(("127.0.0.1", 0), OneModel) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        lab.experiment(models="endpoint", base_url=f"http://127.0.0.1:{server.server_port}/v1")
        for model in ("coder:7b", "alias", "busy"):
            try_out(proposed(lab, model_id=model), None)
        with pytest.raises(UserError, match=r'no such model.*\nCheck MODEL_ID.*Did you mean "coder:7b"'):
            try_out(proposed(lab, model_id="coder"), None)
        server.shutdown()
    assert set(server.asked) == {"alias", "busy", "coder"}  # a model that is listed is asked nothing


def test_a_key_given_in_place_of_its_variable_is_not_repeated(lab):
    lab.experiment(models="endpoint", model_id="m")
    with pytest.raises(UserError, match="the name of the variable that holds the key") as error:
        proposed(lab, api_key_env="sk-dummy-123")
    assert "sk-dummy" not in str(error.value)

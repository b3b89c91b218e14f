"""The job's key in front of every route of a server, and the watchdog's view of a busy one."""

import __future__

import ast
import asyncio
import hashlib
import importlib
import inspect
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from types import SimpleNamespace

import httpx
import pytest
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.routing import Mount

from hpcbench.core.files import publish
from hpcbench.core.settings import Serving
from hpcbench.runtime.serving.engine.commands import Replica, sglang, vllm
from hpcbench.runtime.serving.engine.guard import Guard
from hpcbench.runtime.serving.engine.running import _free_ports, _private_socket
from hpcbench.runtime.serving.watchdog import Watchdog
from tests.small_model import CACHE

KEY = "the-key-of-the-job"
KEYED = {"Authorization": f"Bearer {KEY}"}
STREAMS = 128
VLLM = CACHE / "tools/vllm-0.27.1"


class OpenEngine(BaseHTTPRequestHandler):
    """Answers anyone. /together sends half a reply, and the rest once all streams are open."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.path)
        self.send_response(500 if self.path == "/broken" else 200)
        self.send_header("Content-Length", str(2 * len(body)))
        self.end_headers()
        self.wfile.write(body)
        if self.path == "/together":
            self.server.all_open.wait(60)
        if self.path == "/endless":
            self.rfile.read(1)
            self.server.hung_up.set()
            self.close_connection = True
        else:
            self.wfile.write(body)

    do_GET = do_OPTIONS = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def guarded(tmp_path):
    with _private_socket(tmp_path) as path, ThreadingUnixStreamServer(str(path), OpenEngine) as engine:
        engine.daemon_threads, engine.seen = True, []
        engine.all_open, engine.hung_up = threading.Barrier(STREAMS), threading.Event()
        threading.Thread(target=engine.serve_forever, args=(0.01,), daemon=True).start()
        with closing(Guard("127.0.0.1", path, KEY)) as guard:
            options = {"trust_env": False, "verify": False, "timeout": 60, "limits": httpx.Limits()}
            with httpx.Client(base_url=f"http://127.0.0.1:{guard.port}", **options) as http:
                yield guard, engine, http
        engine.shutdown()


def test_no_request_without_the_key_reaches_the_engine_even_on_a_connection_that_had_it(guarded):
    _, engine, http = guarded
    wrong = [{}, {"Authorization": "Bearer"}, {"Authorization": f"Bearer {KEY}x"}, {"x-api-key": b"\xff"}]
    for method, route in [("POST", "/invocations"), ("GET", "/health"), ("GET", "/"), ("OPTIONS", "/v1/models")]:
        for headers in wrong:
            assert http.post("/keyed", content=b"ab", headers=KEYED).content == b"abab"
            assert http.request(method, route, content=b"x" * 300_000, headers=headers).status_code == 401
    assert http.post("/keyed", headers={"x-api-key": KEY}).status_code == 200
    assert set(engine.seen) == {"/keyed"}


def test_a_request_that_cannot_be_read_costs_only_its_connection(guarded):
    guard, engine, http = guarded
    for junk in (b"\0" * 200_000, b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 500 + b"\r\n"):
        with socket.create_connection(("127.0.0.1", guard.port), timeout=20) as raw, suppress(ConnectionError):
            raw.sendall(junk)
            assert raw.recv(100) == b""
    assert http.post("/chunked", content=iter([b"a"]), headers=KEYED).status_code == 411
    assert http.post("/keyed", content=b"a", headers=KEYED).content == b"aa"
    assert engine.seen == ["/keyed"]


def test_128_streams_are_open_at_once_and_each_gets_its_own_bytes(guarded):
    _, _, http = guarded
    bodies = [f"{number:04}".encode() * 20_000 for number in range(STREAMS)]
    with ThreadPoolExecutor(STREAMS) as pool:
        answers = pool.map(lambda body: http.post("/together", content=body, headers=KEYED).content, bodies)
        assert list(answers) == [2 * body for body in bodies]


def test_a_reply_flows_as_it_comes_and_hanging_up_reaches_the_engine(guarded):
    guard, engine, http = guarded
    http.get("/metrics", headers=KEYED)
    http.post("/broken", content=b"a", headers=KEYED)
    assert guard.reply_bytes == 0
    with http.stream("POST", "/endless", content=b"token", headers=KEYED) as answer:
        assert next(answer.iter_raw()) == b"token"
    assert engine.hung_up.wait(20)
    assert guard.reply_bytes > 0


def test_a_socket_is_private_and_short_whatever_scratch_is(tmp_path):
    deep = tmp_path / ("d" * 120)
    deep.mkdir()
    with _private_socket(deep) as path, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        assert path.parent.stat().st_mode & 0o077 == 0
    assert not path.parent.exists()


LAUNCH_SERVER = """
import sys, uvicorn
from starlette.responses import PlainTextResponse
if __name__ == "__main__":
    host, port = (sys.argv[sys.argv.index(name) + 1] for name in ("--host", "--port"))
    uvicorn.run(PlainTextResponse(sys.argv[1]), host=host, port=int(port), lifespan="off", log_level="error")
"""


def test_sglang_is_started_so_that_its_own_port_asks_for_the_key(tmp_path):
    """With a module of SGLang's name that serves everything to anyone, through uvicorn as SGLang does."""
    publish(tmp_path / "site/sglang/launch_server.py", LAUNCH_SERVER)
    port, internal = _free_ports(2)
    places = {"weights": Path("w"), "scratch": tmp_path, "bind": "127.0.0.1", "port": port, "internal_port": internal}
    server = sglang(Replica(serving=Serving(), python=sys.executable, key=KEY, **places))
    for path, text in server.secret_files.items():
        publish(path, text)
    variables = os.environ | server.secret_variables | {"PYTHONPATH": str(tmp_path / "site")}
    with (
        subprocess.Popen(server.command, env=variables) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False) as http,
    ):
        try:
            answer = None
            while answer is None and process.poll() is None:
                time.sleep(0.05)
                with suppress(httpx.ConnectError):
                    answer = http.get("/health_generate", headers=KEYED)
            assert answer.text == "--config"
            assert [http.request(method, "/health_generate").status_code for method in ("GET", "OPTIONS")] == [401, 401]
        finally:
            process.kill()


def from_vllms_wheel(file, start, **names):
    """Runs the statements of one of its files that start so. The rest of the file needs a GPU build."""
    tree = ast.parse((VLLM / "vllm/entrypoints" / file).read_text())
    kinds = (ast.Assign, ast.ClassDef, ast.For)
    chosen = [node for node in ast.walk(tree) if isinstance(node, kinds) and ast.unparse(node).startswith(start)]
    assert chosen
    code = compile(ast.Module(chosen, []), file, "exec", flags=__future__.annotations.compiler_flag)
    exec(code, names)
    return names


def test_our_middleware_closes_the_routes_that_vllms_own_leaves_open(tmp_path, monkeypatch):
    if not (VLLM / "complete").exists():
        pytest.skip("vLLM's Python files are not installed. Run .ci/install")
    places = {"weights": Path("w"), "scratch": tmp_path, "bind": "127.0.0.1", "port": 1, "internal_port": 2}
    server = vllm(Replica(serving=Serving(), python=sys.executable, key=KEY, **places))
    for path, text in server.secret_files.items():
        publish(path, text)
    for name, value in server.secret_variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(server.python_path)
    needs = {"hashlib": hashlib, "secrets": secrets, "Headers": Headers, "JSONResponse": JSONResponse}
    own = from_vllms_wheel("serve/utils/server_utils.py", ("GUARDED_PREFIX", "class Authentication"), **needs)
    requests = [("POST", "/invocations"), ("GET", "/metrics"), ("OPTIONS", "/v1/models"), ("GET", "/v1/models")]

    async def statuses(middleware, headers):
        app = Starlette(routes=[Mount("/", JSONResponse("an answer"))])
        app.add_middleware(own["AuthenticationMiddleware"], tokens=[os.environ["VLLM_API_KEY"]])
        loader = {"args": SimpleNamespace(middleware=middleware), "importlib": importlib, "inspect": inspect}
        from_vllms_wheel("openai/api_server.py", "for middleware in args.middleware", app=app, **loader)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://engine") as http:
            return [(await http.request(*each, headers=headers)).status_code for each in requests]

    ours = [server.command[server.command.index("--middleware") + 1]]
    assert asyncio.run(statuses([], {})) == [200, 200, 200, 401]
    assert asyncio.run(statuses(ours, {})) == [401] * 4
    assert asyncio.run(statuses(ours, KEYED)) == [200] * 4


@pytest.mark.parametrize(
    ("counters", "sent", "probe", "verdict", "probes"),
    [
        ([5, 9], [0, 0], "late", None, 0),  # it has worked since the last look
        ([5, 5, 9], [0, 0, 0], "late", None, 1),  # the probe waits behind a long reply that is not streamed
        ([5, 5, 5], [0, 7, 9], "late", "late", 1),  # its streams only keep alive
        ([5, None, None], [0, 0, 0], "late", "late", 1),
        ([5, 5, 6], [0, 0, 1], None, None, 1),  # idle
        ([None] * 3, [1, 1, 4], "late", None, 1),  # an engine without counters
        ([None] * 3, [1, 1, 1], "late", "late", 1),
    ],
)
def test_only_a_server_that_makes_no_tokens_is_hung(counters, sent, probe, verdict, probes):
    asked = []
    watchdog = Watchdog(iter(counters).__next__, iter(sent).__next__, lambda: asked.append(1) or probe)
    assert watchdog.why_hung() is None
    assert (watchdog.why_hung(), len(asked)) == (verdict, probes)

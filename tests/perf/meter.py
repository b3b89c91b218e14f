"""What the meter and a server's guard add to a request, beside its targets: python -m tests.perf.meter"""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from multiprocessing import get_context
from pathlib import Path
from statistics import median

from tests.perf.report import exit_code, show, sized

STREAMS, REQUESTS = sized((128, 300), (4, 3))
UNGUARDED = 1  # the episode that reaches the server directly, as it would an endpoint
KEY = "sk-0123456789abcdef0123456789abcdef"  # a mere word would not be looked for in replies
SCRIPT = {
    "conversations": [
        {"when": "slow", "replies": [{"say": "word " * 200, "after": sized("5s", "0.1s"), "usage": [1, 1, 1]}]},
        {"replies": [{"say": "word " * 200, "usage": [1, 1, 1]}] * 11},
    ]
}
# Ten earlier turns, about 40 kB.
CONVERSATION = [{"role": role, "content": "text " * 400} for role in ["user", "assistant"] * 10 + ["user"]]


def ask(connection, token, body):
    connection.request("POST", "/v1/chat/completions", json.dumps(body), {"Authorization": f"Bearer {token}"})
    answer = connection.getresponse()
    assert answer.status == 200, answer.read()
    return answer


def added_ms(direct, indirect, stream):
    """Runs in a process of its own, as an outside harness does. The two ways, each a port and a token, take turns."""
    times = {direct: [], indirect: []}
    connections = {port: http.client.HTTPConnection("127.0.0.1", port) for port, _ in times}
    for _ in range(REQUESTS):
        for port, token in times:
            start = time.perf_counter()
            ask(connections[port], token, {"messages": CONVERSATION, "stream": stream}).read()
            times[port, token].append(1000 * (time.perf_counter() - start))
    return median(times[indirect]) - median(times[direct])


def most_open(port):
    """The most streams that had begun and not yet ended at one moment."""
    lock, counts = threading.Lock(), [0]

    def stream(number):
        body = {"messages": [{"role": "user", "content": "slow"}], "stream": True}
        answer = ask(http.client.HTTPConnection("127.0.0.1", port), number, body)
        for change, read in ((1, answer.readline), (-1, answer.read)):
            assert read()
            with lock:
                counts.append(counts[-1] + change)

    with ThreadPoolExecutor(STREAMS) as pool:
        list(pool.map(stream, range(STREAMS)))
    return max(counts)


def guard(port):
    """Runs in a process of its own, as the inference role does, and lasts as long as that."""
    from hpcbench.runtime.serving.engine.guard import Guard

    return Guard("127.0.0.1", port, KEY).port


def main():
    from hpcbench.core.settings import Conditions
    from hpcbench.core.terms import Stop
    from hpcbench.optimizers.gateway.server import Gateway, OpenEpisode
    from hpcbench.optimizers.meter.relay import Meter
    from hpcbench.optimizers.task.budget import Budget
    from hpcbench.optimizers.task.failover import Failover
    from hpcbench.store.transcript import Transcript

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "script").write_text(json.dumps(SCRIPT))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [
            sys.executable,
            "-m",
            "hpcbench.runtime.serving.scripted.server",
            folder / "script",
            "127.0.0.1",
            str(port),
        ]
        server = stack.enter_context(subprocess.Popen(command, env=os.environ | {"SCRIPTED_API_KEY": KEY}))
        stack.callback(server.terminate)
        guard_port = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))).submit(guard, port).result()
        gateway, conditions, budgets = stack.enter_context(closing(Gateway())), Conditions(max_turns=9999), []
        for number in range(STREAMS):
            budgets.append(budget := Budget(conditions))
            url = f"http://127.0.0.1:{port if number == UNGUARDED else guard_port}/v1"
            servers = Failover(lambda url=url: [url], 30, Stop.SERVER, budget)
            meter = Meter(
                conditions, budget, servers, Transcript(folder / str(number)), gateway.client(hosted=False), KEY
            )
            stack.enter_context(gateway.admit(str(number), OpenEpisode(meter, {}, None)))
        client = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
        held = client.submit(most_open, gateway.port).result()
        assert [budget.usage.tokens for budget in budgets] == [3] * STREAMS
        show("streams held at once, each counted", held, STREAMS, at_least=True)
        ways = {
            "the meter": (gateway.port, str(UNGUARDED)),
            "the guard": (guard_port, KEY),
            "both": (gateway.port, "0"),
        }
        for stream in (False, True):
            request = f"a {'streamed' if stream else 'plain'} 40 kB request, median (ms)"
            for what, way in ways.items():
                show(f"added by {what} to {request}", client.submit(added_ms, (port, KEY), way, stream).result(), 5)
    return exit_code()


if __name__ == "__main__":
    sys.exit(main())

"""Episodes in this process, against a real judge and real sockets. Only the model's replies are scripted."""

import threading
from contextlib import closing

import pytest

from hpcbench.optimizers.gateway.server import Gateway
from tests.lab import Lab
from tests.optimizers.local_job import KEY, LocalJob, RecordingServer


@pytest.fixture(scope="session")
def gateway():
    with closing(Gateway()) as gateway:
        yield gateway


@pytest.fixture
def server():
    with RecordingServer(KEY) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    local_job = LocalJob(Lab(tmp_path_factory.mktemp("agents") / "my étude"))
    yield local_job
    local_job.close()


@pytest.fixture
def local_job(_shared, gateway, server):
    _shared.gateway, _shared.server = gateway, server
    return _shared

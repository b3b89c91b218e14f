import resource
import signal

import psutil
import pytest

from hpcbench.launch.plan import proposal
from tests.inputs.kinds import write_workspace


@pytest.fixture(scope="session")
def _samples(tmp_path_factory):
    return write_workspace(tmp_path_factory.mktemp("l'étude [1] $(x)"))


@pytest.fixture
def root(_samples, monkeypatch):
    """A workspace with a sample of every kind of file. Tests share it, so they put back what they change."""
    monkeypatch.chdir(_samples)
    monkeypatch.setenv("HPCBENCH_MY_KEY", "no key")  # a setting with a wrong name, unless the model's layer is read
    monkeypatch.setattr(proposal, "code_digest", lambda: "0")  # nine tenths of a small plan's time
    return _samples


@pytest.fixture
def bounded():
    """Fails a test that takes over 5 s of CPU time or 1 GiB more memory."""

    def too_slow(*_):
        pytest.fail("it took over 5 s of CPU time")

    limits, handler = resource.getrlimit(resource.RLIMIT_DATA), signal.signal(signal.SIGPROF, too_slow)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**30, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, 5)
    yield
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, handler)
    resource.setrlimit(resource.RLIMIT_DATA, limits)

"""Real torch.distributed ranks, on gloo."""

from dataclasses import replace

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Kind
from hpcbench.judge.backends.distributed import checks, node
from hpcbench.judge.host.gpus import NO_GPU, NVIDIA
from tests.ranks.support import LONG_S, TWO_NODES, dist

pytestmark = [pytest.mark.full, pytest.mark.alone]


@pytest.fixture(autouse=True)
def no_gpus(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(checks, "find_gpus", tuple)


def test_a_final_grade_on_two_nodes_says_that_it_ran_on_gloo(grade):
    no_socket = "import socket, contextlib\n    with contextlib.suppress(PermissionError): socket.socket(); u += 1"
    result = grade(dist(no_socket, "halo_diffusion"), "halo_diffusion", Kind.FINAL, **TWO_NODES)
    assert (result.status, result.protocol, result.baseline) == ("ok", "mw4x5-dist-gloo", "torch"), result.detail
    assert (result.rank_network, result.roofline) == ("sealed", None)


def test_the_rank_that_raised_is_blamed_and_not_the_one_that_lost_it(grade):
    result = grade(dist("assert dist.get_rank() == 0, 'the cause'"), call_timeout=LONG_S, **TWO_NODES)
    assert (result.status, result.protocol) == ("crash", "mw1x5-dist-gloo")
    assert "Rank 1: " in result.detail and "AssertionError: the cause" in result.detail


def test_arguments_travel_through_a_gpus_memory_and_back(grade, monkeypatch):
    """Main memory stands in for two GPUs. The source is wrong only in the last round, so all before it passed."""
    for module in (checks, node):
        monkeypatch.setattr(module, "find_gpus", lambda: (NO_GPU, NO_GPU))
    late = (
        "all_reduce.calls = getattr(all_reduce, 'calls', 0) + 1; mean[0] += dist.get_rank() * (all_reduce.calls == 13)"
    )
    result = grade(dist(late))
    assert (result.status, result.detail[:10], result.protocol) == ("wrong", "mean[1, 0]", "mw1x5-dist-gloo")


def test_ranks_on_gpus_are_refused_until_the_network_is_opened(grade, monkeypatch):
    monkeypatch.setattr(checks, "find_gpus", lambda: (replace(NO_GPU, vendor=NVIDIA),))
    monkeypatch.setattr(checks, "check_torch", lambda gpu: None)
    with pytest.raises(UserError, match="rank_network: open"):
        grade(dist())

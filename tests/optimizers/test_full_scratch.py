"""An episode that meets a full scratch disk is interrupted, whatever it scored."""

import pytest

from hpcbench.core.terms import Stop
from tests.lab import write
from tests.optimizers.local_job import shell


@pytest.mark.parametrize("factor", [2, 7], ids=["right", "wrong"])
def test_a_disk_that_was_full_after_one_command_interrupts_the_episode(local_job, monkeypatch, factor):
    def why_full(scratch):
        return "No space left on device" if any(scratch.glob("*/work/filler")) else None

    monkeypatch.setattr("hpcbench.optimizers.task.workspace.why_full", why_full)
    submits = (write("times2", factor), {"call": "submit"}, {"say": "done"})
    local_job.server.play(shell("touch filler"), shell("rm filler"), *submits)
    end = local_job.episode().end

    assert (end.stop, end.detail) == (Stop.AGENT_ROLE, "the agents' scratch disk was full: No space left on device")

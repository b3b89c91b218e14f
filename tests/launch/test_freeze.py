"""A run's frozen copy holds what was planned, links and all."""

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.files import digest
from hpcbench.core.paths import RunPaths
from hpcbench.launch.control.freeze import freeze_inputs


@pytest.fixture
def packet(tmp_path):
    for folder in ("packet", "tools"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "file").write_text(folder)
    return tmp_path / "packet"


def test_a_linked_folder_is_frozen_and_a_dead_link_is_left_out(packet, tmp_path):
    (packet / "tools").symlink_to("../tools")
    (packet / "gone").symlink_to("nowhere")
    run, sha256 = RunPaths(tmp_path / "run"), digest(packet)
    freeze_inputs(run, {sha256: packet})
    (tmp_path / "tools/file").write_text("edited")
    assert (run.frozen(sha256) / "tools/file").read_text() == "tools"
    assert digest(packet) != sha256


def test_a_link_that_leads_in_a_circle_is_refused(packet):
    (packet / "up").symlink_to("..")
    with pytest.raises(UserError, match="up links to a folder that holds it"):
        digest(packet)

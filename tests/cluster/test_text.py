"""What sbatch itself makes of awkward settings and paths. It reads #SBATCH lines by rules of its own."""

import pytest

from tests.cluster.cluster import SYSTEMS
from tests.lab import AWKWARD, AWKWARD_FOLDER, Lab

pytestmark = pytest.mark.full


def test_a_run_in_an_awkward_folder_hands_slurm_its_settings_whole(tmp_path, cluster):
    lab, comment = Lab(tmp_path / AWKWARD_FOLDER, cluster.env), " ".join(AWKWARD)
    lab.write("systems.yaml", SYSTEMS)
    lab.experiment(compilers="gcc", closing=False, packed=True, sbatch_options=[f"--comment={comment}"])
    cluster.hold()
    lab.submit("KERNELS=times2")
    assert set(cluster.slurm("squeue", "--noheader", "--format=%k").splitlines()) == {comment}

    cluster.release()
    cluster.drain()
    lab.assert_complete(1, closing=False)
    assert [*tmp_path.iterdir()] == [lab.root] and not [*lab.root.rglob("made")]

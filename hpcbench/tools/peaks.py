"""`hpcbench peaks`: the most that a GPU can move and compute, as envs/peaks.yaml gives it or as measured here."""

from importlib.util import find_spec

from hpcbench.core.errors import UserError
from hpcbench.core.paths import Workspace
from hpcbench.core.peaks import Peaks, read_peaks
from hpcbench.judge.backends.gpu.profiling.peaks import measure_peaks
from hpcbench.judge.host.gpus import Gpu, find_gpus, hold_gpu


def known_peaks(workspace: Workspace) -> dict[str, Peaks]:
    """Return the workspace's peaks by platform."""
    known = read_peaks(workspace)
    if not known:
        raise UserError(f"{workspace.peaks} gives no peaks. On a GPU, add what this prints: hpcbench peaks --measure")
    return known


def measure_this_gpu() -> tuple[dict[str, Peaks], dict[str, str]]:
    """Return the first GPU's peaks under its platform, and why each dtype that is missing from them was left out."""
    gpu = need_gpu("measured", "`hpcbench peaks` shows the known ones")
    with hold_gpu(gpu):
        reached = measure_peaks(gpu.name)
    return {gpu.platform: reached.peaks}, reached.left_out


def need_gpu(verb: str, instead: str) -> Gpu:
    """Return the first GPU. Without one, or without torch, the error says that nothing was `verb`."""
    gpus = find_gpus()
    if not gpus:
        raise UserError(f"this machine has no GPU, so nothing was {verb}. Run this on one; {instead}.")
    if not find_spec("torch"):
        raise UserError(f"torch is not installed, so nothing was {verb}. Install this GPU's build of it.")
    return gpus[0]

"""The part of admission that needs ranks: each baseline of a split kernel must agree with NumPy."""

from collections.abc import Iterator, Sequence

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Device
from hpcbench.judge.backends.distributed.backend import DistributedBackend
from hpcbench.judge.backends.distributed.checks import check_software, on_gpus
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.gpus import find_gpus
from hpcbench.judge.local import LocalJudge
from hpcbench.judge.protocol.baseline import default_baseline_source
from hpcbench.judge.protocol.edges import EdgeCase
from hpcbench.kernels.manifest import Kernel

# Each device's baseline, and how many ranks it is tried on. Three ranks have a middle one, and unequal parts.
# Each of torch's takes seconds to start.
TRIED = {Device.CPU_MULTINODE: ("reference.c", 3), Device.GPU_MULTINODE: ("reference_torch.py", 2)}


def check_baselines(judge: LocalJudge, kernel: Kernel, cases: Sequence[EdgeCase]) -> Iterator[tuple[str, str]]:
    """Yield each baseline's file, with why it was not checked, or with "" if it passed.

    Raises JudgeError for one that is wrong.
    """
    for device, (file, ranks) in TRIED.items():
        if kernel.manifest.devices and device not in kernel.manifest.devices:
            continue
        default_baseline_source(kernel, device)  # it raises for a missing file, on any machine
        if on_gpus(device):
            ranks = min(ranks, len(find_gpus()))
        grading = judge.grading.model_copy(update={"ranks": ranks, "rank_nodes": 1})
        try:
            check_software(device, grading)
        except UserError as error:
            yield file, str(error)
            continue
        context = judge.grader.context(grading, judge.lane)
        try:
            judge.grader.backend(DistributedBackend).check_baseline(kernel, device, cases, context)
        except (JudgeError, SubmissionError) as error:
            raise JudgeError(f"{file}, on {ranks} ranks: {error}") from None
        yield file, ""

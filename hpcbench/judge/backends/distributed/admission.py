"""The part of admission that needs ranks: each baseline of a split kernel must agree with NumPy."""

from collections.abc import Iterator, Sequence

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Device
from hpcbench.judge.backends.distributed.backend import baseline_source
from hpcbench.judge.backends.distributed.checks import check_software, on_gpus
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.gpus import find_gpus
from hpcbench.judge.local import LocalJudge
from hpcbench.judge.protocol.edges import Edge
from hpcbench.kernels.manifest import Kernel

# Three ranks have a middle one, and unequal parts. Each of torch's takes seconds to start.
TRIED = {Device.CPU_MULTINODE: ("reference.c", 3), Device.GPU_MULTINODE: ("reference_torch.py", 2)}


def check_baselines(judge: LocalJudge, kernel: Kernel, cases: Sequence[Edge]) -> Iterator[tuple[str, str]]:
    """Each baseline's file, and why it was not checked, if it was not. Raises JudgeError for one that is wrong."""
    for device, (file, ranks) in TRIED.items():
        if device not in (kernel.manifest.devices or Device):
            continue
        baseline_source(kernel, device)  # a missing file is refused on any machine
        ranks = min(ranks, len(find_gpus())) if on_gpus(device) else ranks
        grading = judge.grading.model_copy(update={"ranks": ranks, "rank_nodes": 1})
        try:
            check_software(device, grading)
        except UserError as error:
            yield file, str(error)
            continue
        try:
            judge.grader.ranks.backends[device].check_baseline(kernel, cases, judge.grader.context(grading, judge.lane))
        except (JudgeError, SubmissionError) as error:
            raise JudgeError(f"{file}, on {ranks} ranks: {error}") from None
        yield file, ""

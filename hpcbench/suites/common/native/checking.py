"""Checking many kernels at once, each on a lane of its own."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue

from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.terms import Device, Language
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.lanes import Lane, lanes_for
from hpcbench.judge.host.packages import is_installed
from hpcbench.judge.local import LocalJudge, local_judge
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.sizes import argument_bytes
from hpcbench.sandbox.process import SandboxError
from hpcbench.suites.common.interface import CheckRequest, KernelCheck
from hpcbench.suites.common.native.trial import NoVerdictError, check_on_device, check_on_host, verdict

MOST_AT_ONCE = 8
BATCH_BYTES = 2**26  # of arguments. A judge keeps seven edge cases a kernel, so it is replaced after this many


def check(kernels: Sequence[Kernel], request: CheckRequest) -> Iterator[KernelCheck]:
    device = request.device or Device.CPU
    for kernel in kernels:
        if not any(kernel.allows(language, device) for language in Language):
            raise UserError(f"{kernel.id} does not run on device {device}. Pass another --device.")
    grading = request.grading.model_copy(update={"threads": request.grading.threads or 1})
    one_at_a_time = device.is_gpu or any("torch" in kernel.manifest.packages for kernel in kernels)
    lanes = lanes_for(device, grading.threads, MOST_AT_ONCE)[: 1 if one_at_a_time else MOST_AT_ONCE]
    free_lanes: SimpleQueue[Lane] = SimpleQueue()
    for lane in lanes:
        free_lanes.put(lane)

    def on_a_free_lane(kernel: Kernel) -> KernelCheck:
        own = grading.model_copy(update={"preset": request.preset_of(kernel), "libraries": kernel.manifest.packages})
        lane = free_lanes.get()
        try:
            return _check_kernel(replace(judge, grading=own, lane=lane), kernel)
        finally:
            free_lanes.put(lane)

    for batch in _batches(kernels, request, lanes[0]):
        with ThreadPoolExecutor(len(lanes)) as pool, local_judge([], grading, device, request.workspace.root) as judge:
            yield from pool.map(on_a_free_lane, batch)


def _batches(kernels: Sequence[Kernel], request: CheckRequest, lane: Lane) -> Iterator[list[Kernel]]:
    """Split the kernels into groups for one judge each, in order."""
    batch = []
    batch_bytes = 0
    for kernel in kernels:
        batch.append(kernel)
        sizes = kernel.manifest.sizes.get(request.preset_of(kernel))  # if it lacks that, it is refused in its turn
        if sizes is not None and not _is_on_device(kernel, lane):
            batch_bytes += sum(argument_bytes(kernel, sizes).values())
        if batch_bytes >= BATCH_BYTES:
            yield batch
            batch = []
            batch_bytes = 0
    if batch:
        yield batch


def _is_on_device(kernel: Kernel, lane: Lane) -> bool:
    """Say whether this is a torch suite's task on a GPU, of which the host keeps and computes nothing."""
    return kernel.manifest.form is not None and lane.gpu is not None


def _check_kernel(judge: LocalJudge, kernel: Kernel) -> KernelCheck:
    needed = list(kernel.manifest.packages)
    if judge.device.is_gpu:
        needed.append("torch")
    for package in needed:
        if not is_installed(package):
            return verdict(kernel, "unchecked", f"It needs {package}. Install that with pip.")
    try:
        if _is_on_device(kernel, judge.lane):
            return check_on_device(judge, kernel)
        return check_on_host(judge, kernel)
    except (UserError, JudgeError, SubmissionError, SandboxError) as error:
        detail = str(error).replace(f"{shown(kernel.folder)}/", "")
        if isinstance(error, SandboxError | NoVerdictError):
            return verdict(kernel, "unchecked", detail)
        return verdict(kernel, "refused", detail)

"""Checking many kernels at once, each on a lane of its own."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue

from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.terms import Device, Language, SuiteProtocol
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.lanes import Lane, lanes_for
from hpcbench.judge.host.packages import is_installed
from hpcbench.judge.local import LocalJudge, local_judge
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.sizes import argument_bytes
from hpcbench.sandbox.process import SandboxError
from hpcbench.suites.common.interface import CheckRequest, KernelCheck
from hpcbench.suites.common.native.trial import NoVerdictError, examine, examine_on_device

MOST_AT_ONCE = 8
BATCH_BYTES = 2**26  # of arguments. A judge keeps seven edge cases a kernel, so it is replaced after this many


def check(kernels: Sequence[Kernel], checking: CheckRequest) -> Iterator[KernelCheck]:
    device, waiting = checking.device or Device.CPU, list(reversed(kernels))
    for kernel in (each for each in kernels if not any(each.allows(language, device) for language in Language)):
        raise UserError(f"{kernel.id} does not run on device {device}. Pass another --device.")
    grading = checking.grading.model_copy(update={"threads": checking.grading.threads or 1})
    alone = device.is_gpu or any("torch" in kernel.manifest.packages for kernel in kernels)
    lanes: SimpleQueue[Lane] = SimpleQueue()
    planned = lanes_for(device, grading.threads, MOST_AT_ONCE)[: 1 if alone else MOST_AT_ONCE]
    for lane in planned:
        lanes.put(lane)

    def on_a_free_lane(kernel: Kernel) -> KernelCheck:
        asked = grading.model_copy(update={"preset": checking.preset_of(kernel), "libraries": kernel.manifest.packages})
        lane = lanes.get()
        try:
            return _check_kernel(replace(judge, grading=asked, lane=lane), kernel)
        finally:
            lanes.put(lane)

    while waiting:
        batch, room = [], BATCH_BYTES
        while waiting and room > 0:
            batch.append(kernel := waiting.pop())
            sizes = kernel.manifest.sizes.get(checking.preset_of(kernel))  # if it lacks that, it is refused in its turn
            if sizes is not None and not _is_on_device(kernel, planned[0]):
                room -= sum(argument_bytes(kernel, sizes).values())
        with (
            ThreadPoolExecutor(lanes.qsize()) as pool,
            local_judge([], grading, device, checking.workspace.root) as judge,
        ):
            yield from pool.map(on_a_free_lane, batch)


def _is_on_device(kernel: Kernel, lane: Lane) -> bool:
    return kernel.manifest.form is not None and lane.gpu is not None


def _check_kernel(judge: LocalJudge, kernel: Kernel) -> KernelCheck:
    fixed = kernel.manifest.origin and kernel.manifest.origin.protocol is SuiteProtocol.FIXED
    checked = KernelCheck(kernel=kernel.id, status="unchecked", inputs="fixed" if fixed else "seeded")
    if missing := [
        name for name in (*kernel.manifest.packages, *["torch"] * judge.device.is_gpu) if not is_installed(name)
    ]:
        return checked.model_copy(update={"detail": f"It needs {missing[0]}. Install that with pip."})
    try:
        on_device = _is_on_device(kernel, judge.lane)
        found = examine_on_device(judge, kernel) if on_device else examine(judge, kernel, seeded=not fixed)
        return checked.model_copy(update={"status": "ok", **found})
    except (UserError, JudgeError, SubmissionError, SandboxError) as error:
        status = "unchecked" if isinstance(error, SandboxError | NoVerdictError) else "refused"
        return checked.model_copy(
            update={"status": status, "detail": str(error).replace(f"{shown(kernel.folder)}/", "")}
        )

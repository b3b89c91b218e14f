"""Building a source's torch extensions on spare cores, by running inside/build_ahead.py in a sandbox with no GPU."""

import json
import os
import re
import shutil
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from hpcbench.core.terms import Flaw, Status
from hpcbench.judge.backends.gpu.extensions.slots import build_slot
from hpcbench.judge.backends.gpu.inside.build_ahead import FATAL, BuildSettings
from hpcbench.judge.backends.gpu.inside.calls import DescribedArray, DescribedScalar
from hpcbench.judge.backends.gpu.inside.prebuilt import BUILT, COMPILING, ERROR
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory, stack_for
from hpcbench.judge.build.compiling import KILLED_FROM_OUTSIDE, check_disk
from hpcbench.judge.build.gpu_sandbox.torch_extensions import BUILD_S, capability
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.errors import SubmissionError, within_limits
from hpcbench.judge.host.context import SLICE_S, GradeContext, run_untimed
from hpcbench.judge.host.gpus import Gpu
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.kernels.expression import evaluate
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.sandbox.policy import MIB
from hpcbench.sandbox.process import SHOWN_BYTES, Event, Process

START = (
    "import sys; sys.path[:0] = sys.argv[1:3];"
    " from hpcbench.judge.backends.gpu.inside.build_ahead import main; main(sys.argv[3])"
)
OWN_CODE_S = 90  # for the source's Python, which may never end without a GPU
MOST_TIMED = 8  # extensions of one source that each add to its time limit
MOST_BYTES = 256 * MIB  # of one source's libraries
OLDER_TORCH = re.compile(r"error: .*DeprecatedTypeProperties.*ScalarType")
MACHINE_FAILED = re.compile(
    f"{KILLED_FROM_OUTSIDE.pattern}|No space left|Disk quota exceeded|[Cc]annot fork|(?m:^Killed)"
)


class BuildOutcome(Enum):
    FINISHED = auto()
    CUT_SHORT = auto()  # the source's own code crashed or ran out of time, so it may have had more to build
    DISTURBED = auto()  # a compiler says that the machine failed it


def build_extensions(
    order: GradeOrder, gpu: Gpu, workers: WorkerFactory, context: GradeContext, into: Path
) -> BuildOutcome:
    """Write what the source builds to the folder `into`."""
    stack = stack_for(order.source)
    toolkit = context.toolkit
    kernel = order.kernel
    interpreter, links, _ = toolkit.interpreter(stack.packages)
    with build_slot(context.lane.build_cores), toolkit.sandbox.folder() as folder:
        file = folder / LANGUAGES[order.source.language].filename
        file.write_bytes(order.source.source.encode())
        settings: BuildSettings = {
            "file": str(file),
            "function": kernel.id,
            "arguments": _arguments(kernel, kernel.sizes(context.grading.preset)),
            "gpu": gpu.name,
            "architecture": gpu.architecture,
            "capability": capability(gpu),
            "memory_bytes": gpu.memory_bytes,
        }
        command = [*interpreter, "-c", START, str(workers.code), str(links), json.dumps(settings)]
        policy = replace(workers.policy(stack, context, folder), cores=context.lane.build_cores, devices=())
        with (
            toolkit.sandbox.start(command, policy, context.isolation) as process,
            within_limits("The build", Status.BUILD_ERROR),
        ):
            finished = _run(process, context)
        check_disk(folder)
        _collect(folder, into)
    if any(MACHINE_FAILED.search(message) for message in errors_in(into)):
        return BuildOutcome.DISTURBED
    return BuildOutcome.FINISHED if finished else BuildOutcome.CUT_SHORT


def errors_in(built: Path) -> list[str]:
    """Return the compiler's message for each of a source's extensions that failed."""
    return [file.read_text(errors="replace") for file in sorted(built.glob(f"*/*/{ERROR}"))]


def check_built(built: Path) -> None:
    """Refuse a source that a compiler's error ended. One that catches the error goes on without its extension."""
    if (built / FATAL).exists():
        message = (built / FATAL).read_text(errors="replace").replace("\0", "").strip()
        shown = message if len(message) <= SHOWN_BYTES else f"{message[:SHOWN_BYTES]} [...]"
        if OLDER_TORCH.search(message):
            advice = "It needs an older torch. Give AT_DISPATCH a tensor's scalar_type(), and not its type()."
            raise SubmissionError(Status.BUILD_ERROR, f"{advice}\n{shown}", flaw=Flaw.PORTABILITY)
        raise SubmissionError(Status.BUILD_ERROR, shown)


def place_build(prebuilt: Path, worker_folder: Path) -> None:
    """Copy a source's finished extensions into a new worker's folder, where loading the source will find them."""
    shutil.copytree(prebuilt, worker_folder / BUILT, dirs_exist_ok=True)


def _arguments(kernel: Kernel, sizes: Sizes) -> list[DescribedArray | DescribedScalar]:
    arguments: list[DescribedArray | DescribedScalar] = []
    for arg in kernel.manifest.args.values():
        if arg.shape:
            arguments.append({"dtype": arg.dtype, "shape": arg.dimensions(sizes)})
        else:
            arguments.append({"dtype": arg.dtype, "value": evaluate(arg.value or "1", sizes)})
    return arguments


def _run(process: Process, context: GradeContext) -> bool:
    """Run the sandbox, and return whether it ran to its end.

    Only the compilers' time can earn a timeout, since the source's own code may be slow just for lack of a GPU.
    """
    folder = process.policy.folder
    each_s = BUILD_S + context.grading.build_timeout
    compiling_s = own_s = 0.0
    while own_s < min(OWN_CODE_S, context.grading.build_timeout):
        turn = run_untimed(process, SLICE_S)
        context.phases.build += turn.ns
        if turn.event is not Event.PAUSED:
            return turn.event is Event.EXITED
        if not os.path.lexists(folder / COMPILING):
            own_s += turn.ns / 1e9
            continue
        compiling_s += turn.ns / 1e9
        if compiling_s > each_s * min(MOST_TIMED, 1 + len(_entries(folder / BUILT))):
            raise SubmissionError(Status.TIMEOUT, f"Building an extension took longer than its limit of {each_s:g} s.")
    return False


def _entries(folder: Path) -> list[Path]:
    """List a folder. The source could write here, so no link is followed."""
    if folder.is_symlink() or not folder.is_dir():
        return []
    return [entry for entry in folder.iterdir() if not entry.is_symlink()]


def _collect(folder: Path, into: Path) -> None:
    """Copy the libraries and the errors out of a sandbox that has ended. Only plain files are copied."""
    built = folder / BUILT
    files = {}  # each file, and where its copy goes
    for request in _entries(built):
        for name in _entries(request):
            for file in filter(Path.is_file, _entries(name)):
                files[file] = into / file.relative_to(built)
    if folder / FATAL in _entries(folder) and (folder / FATAL).is_file():
        files[folder / FATAL] = into / FATAL
    if sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise SubmissionError(Status.BUILD_ERROR, f"Its extensions take more than {MOST_BYTES // MIB} MiB.")
    for file, copy in files.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)

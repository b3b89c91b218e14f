"""A kernel's baseline on a GPU: its torch reference, as it is or compiled."""

from collections.abc import Callable

from hpcbench.core.files import read_text
from hpcbench.core.grade import Source
from hpcbench.core.templates import fill
from hpcbench.core.terms import Baseline, Language
from hpcbench.kernels.manifest import Kernel


def task_baseline_source(kernel: Kernel, baseline: Baseline, program: Callable[[Kernel, str], str]) -> Source:
    """Return a torch suite's solution with its generator, and with the functions that task_checker.py calls.

    `program` is Rig.program.
    """
    text = program(kernel, read_text(kernel.folder / "own.py") + read_text(kernel.folder / "adapter.py"))
    text += fill(__file__, "trusted.py", kernel=kernel.id, compiled=baseline is Baseline.TORCH_COMPILE)
    return Source(language=Language.PYTHON, source=text, libraries=kernel.manifest.packages)

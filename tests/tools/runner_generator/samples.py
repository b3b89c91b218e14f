"""Small kernels for each build, the flags that each needs, and an edit that makes it wrong."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from hpcbench.tools.runner_generator.new import new_runner
from hpcbench.tools.runner_generator.request import RunnerRequest


@dataclass(frozen=True)
class Sample:
    kernel: str
    right: str
    wrong: str
    args: tuple[str, ...] = ()
    reference: str | None = None

    def copy(self, folder):
        shutil.copytree((Path(__file__).parent / "kernels" / self.kernel).parent, folder, dirs_exist_ok=True)
        return folder / Path(self.kernel).name

    def write_runner(self, folder, **flags):
        reference = self.reference and str(folder / self.reference)
        kernel = folder / Path(self.kernel).name
        kernel = kernel if kernel.exists() else self.copy(folder)
        return new_runner(RunnerRequest(kernel=kernel, **{"args": self.args, "reference": reference} | flags))[1]

    def spoil(self, folder):
        kernel = folder / Path(self.kernel).name
        assert self.right in kernel.read_text()
        kernel.write_text(kernel.read_text().replace(self.right, self.wrong))


SAMPLES = {
    "bare": Sample("bare/saxpy.hip", "if (i < n)", "if (i < n - 1)", ("a=2.5",)),
    "launcher": Sample(
        "launcher/row_sums.cu", "col = 0", "col = 1", ("x=[rows,cols]", "out=[rows]"), "reference.py:row_sums"
    ),
    "make": Sample("make/square.hip", "x[i] * x[i]", "x[i] + x[i]"),
    "extension": Sample("extension/gate.hip", "-g[i]", "g[i]"),
    "pybind": Sample("pybind/negate.cu", "-x[i]", "x[i]", ("x=float32[n]",)),
    "triton": Sample("triton/softmax.py", "weights / tl.sum(weights, axis=0)", "weights * 0"),
}

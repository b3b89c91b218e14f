"""What the judge asks of the format npueval."""

from pathlib import Path
from string import Template

from hpcbench.core.wire import Description
from hpcbench.judge.backends.aie.backend import BASELINE, AieBackend
from hpcbench.judge.backends.aie.row import read_row
from hpcbench.judge.build.aie_compilers import find_llvm_aie
from hpcbench.judge.protocol.backend import Backend
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Kernel

__all__ = ["BASELINE", "backend", "describe"]


def backend(seeds: Seeds) -> Backend:
    return AieBackend()


def describe(kernel: Kernel, plain: Description) -> Description:
    row, llvm_aie = read_row(kernel), find_llvm_aie()
    rules = Template(Path(__file__).with_name("rules.md.template").read_text()).substitute(
        name=row.kernel_name,
        atol=f"{row.tolerances.atol:g}",
        rtol=f"{row.tolerances.rtol:g}",
        vector_code=f"compiled for {llvm_aie.target}, and not run." if llvm_aie else "taken as it is, with no check.",
    )
    own = {"function": row.kernel_name, "filename": f"{row.kernel_name}.cc", "start": row.prompt, "rules": rules}
    return plain.model_copy(update=own)

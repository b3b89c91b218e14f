"""What an optimizer is told about ranks, besides the kernel's own statement."""

import re

from hpcbench.core.grade import Grading
from hpcbench.core.terms import Language
from hpcbench.kernels.manifest import Kernel

IN_MPI = (
    "MPI has been started: use MPI_COMM_WORLD, from one thread at a time, and do not call MPI_Init or MPI_Finalize."
)
IN_TORCH = (
    "Arrays are torch tensors, and torch.distributed has been started: use its default group, and make no other."
    " Put new tensors on the arguments' device."
)
COPIES = "Where a verdict names an element of an output that is not split, its first index is the rank. "
IMPORTS = {  # the stub's own, and the one that follows it
    Language.C: ("#include <stdint.h>\n", "#include <mpi.h>\n"),
    Language.CPP: ("#include <cstdint>\n", "#include <mpi.h>\n"),
    Language.FORTRAN: ("  use iso_c_binding\n", "  use mpi\n"),
    Language.PYTHON: ("import torch\n", "import torch.distributed as dist\n"),
}


def ranks_statement(kernel: Kernel, language: Language, grading: Grading) -> str:
    arrays = {name: arg for name, arg in kernel.manifest.args.items() if arg.shape}
    split = ", ".join(f"{name} along {arg.split}" for name, arg in arrays.items() if arg.split)
    whole = ", ".join(name for name, arg in arrays.items() if not arg.split)
    copied = any(not arrays[name].split for name in kernel.outputs)
    return (
        f"Your function is called on P = {grading.ranks} ranks at once, on {grading.rank_nodes} node(s). The ranks"
        " of a node share its cores equally. The time runs until the last rank returns. The reference solves the whole"
        f" problem, and size symbols are the whole problem's. These arrays are split: {split}. Of an axis of length n,"
        " rank r holds the indexes from floor(r*n/P) up to floor((r+1)*n/P), which is never none, in a contiguous array"
        f" of its own. {f'Every rank has the whole of: {whole}. ' * bool(whole)}{COPIES * copied}"
        f"{IN_TORCH if language is Language.PYTHON else IN_MPI}"
    )


def for_ranks(stub: str, kernel: Kernel, language: Language) -> str:
    """A stub or a signature, with the runtime's import. Fortran cannot declare the shape of a part."""
    if language is Language.FORTRAN:
        names = "|".join(name for name, arg in kernel.manifest.args.items() if arg.split)
        stub = re.sub(rf"(?m)(:: ({names})_*)\(.*\)$", r"\1(*)", stub)
    anchor, line = IMPORTS.get(language, ("", ""))
    return stub if line in stub else stub.replace(anchor, anchor + line, 1)

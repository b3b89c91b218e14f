"""What an optimizer is told about ranks, besides the kernel's own statement."""

import re

from hpcbench.core.grade import Grading
from hpcbench.core.terms import Language
from hpcbench.core.wire import Description
from hpcbench.kernels.manifest import Kernel

IN_MPI = (
    "MPI has been started: use MPI_COMM_WORLD, from one thread at a time, and do not call MPI_Init or MPI_Finalize."
)
IN_TORCH = (
    "Arrays are torch tensors, and torch.distributed has been started: use its default group, and make no other."
    " Put new tensors on the arguments' device."
)
COPIES = "Where a verdict names an element of an output that is not split, its first index is the rank."
IMPORTS = {  # a line that each stub has, and the runtime's import, which is put after it
    Language.C: ("#include <stdint.h>\n", "#include <mpi.h>\n"),
    Language.CPP: ("#include <cstdint>\n", "#include <mpi.h>\n"),
    Language.FORTRAN: ("  use iso_c_binding\n", "  use mpi\n"),
    Language.PYTHON: ("import torch\n", "import torch.distributed as dist\n"),
}


def describe_ranks(kernel: Kernel, plain: Description, grading: Grading) -> Description:
    """Return the description of a kernel as one process would solve it, changed for ranks."""
    language = plain.language
    changes = {
        "architecture": plain.architecture if plain.card else None,  # with no GPU, ranks compile for none
        "statement": f"{kernel.statement}\n\n{ranks_statement(kernel, language, grading)}",
        "signature": for_ranks(plain.signature, kernel, language),
        "start": for_ranks(plain.start, kernel, language),
    }
    return plain.model_copy(update=changes)


def ranks_statement(kernel: Kernel, language: Language, grading: Grading) -> str:
    """Return the paragraph that says how the kernel's arguments are split, and how its ranks are started."""
    arrays = {name: arg for name, arg in kernel.manifest.args.items() if arg.shape}
    split = ", ".join(f"{name} along {arg.split}" for name, arg in arrays.items() if arg.split)
    whole = ", ".join(name for name, arg in arrays.items() if not arg.split)
    sentences = [
        f"Your function is called on P = {grading.ranks} ranks at once, on {grading.rank_nodes} node(s). The ranks"
        " of a node share its cores equally. The time runs until the last rank returns. The reference solves the whole"
        f" problem, and size symbols are the whole problem's. These arrays are split: {split}. Of an axis of length n,"
        " rank r holds the indexes from floor(r*n/P) up to floor((r+1)*n/P), which is never none, in a contiguous array"
        " of its own."
    ]
    if whole:
        sentences.append(f"Every rank has the whole of: {whole}.")
    if any(not arrays[name].split for name in kernel.outputs):
        sentences.append(COPIES)
    sentences.append(IN_TORCH if language is Language.PYTHON else IN_MPI)
    return " ".join(sentences)


def for_ranks(code: str, kernel: Kernel, language: Language) -> str:
    """Return a stub or a signature with the runtime's import."""
    if language is Language.FORTRAN:  # it cannot declare the shape of a part, so a split array gets an assumed size
        names = "|".join(name for name, arg in kernel.manifest.args.items() if arg.split)
        code = re.sub(rf"(?m)(:: ({names})_*)\(.*\)$", r"\1(*)", code)
    anchor, runtime_import = IMPORTS.get(language, ("", ""))
    if runtime_import in code:
        return code
    return code.replace(anchor, anchor + runtime_import, 1)

"""All of the optimizers that a compiler in contrib/ may import.

Compiler, Program and Task are the ones that `hpcbench.extend` gives to any extension. The rest are helpers.
"""

from hpcbench.optimizers.compilers.base import Compiler, Package, Program
from hpcbench.optimizers.compilers.lowering import Lowered, fixed_sizes, import_reference, may_refuse, symbolic
from hpcbench.optimizers.compilers.running import submit_text, translate, unsupported
from hpcbench.optimizers.task.task import Task

__all__ = [
    "Compiler",
    "Lowered",
    "Package",
    "Program",
    "Task",
    "fixed_sizes",
    "import_reference",
    "may_refuse",
    "submit_text",
    "symbolic",
    "translate",
    "unsupported",
]

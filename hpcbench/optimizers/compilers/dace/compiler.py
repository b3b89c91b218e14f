"""The `dace` setup. This module must import without DaCe installed."""

from hpcbench.core.terms import Language
from hpcbench.optimizers.compilers.base import Compiler, Package
from hpcbench.optimizers.compilers.lowering import Lowered

DACE = Compiler(
    Lowered("dace", "hpcbench.optimizers.compilers.dace.lower"),
    languages=(Language.CPP,),
    needs=(Package("dace>=2.0.0b2,<3", "dace"), Package("opt-einsum", "dace")),
)

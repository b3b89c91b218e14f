"""The `tvm` setup. This module must import without TVM installed."""

from hpcbench.optimizers.compilers.interface import Compiler, Lowered, Package

TVM = Compiler(Lowered("tvm", "hpcbench.contrib.tvm.lower"), needs=(Package("apache-tvm>=0.27,<0.28", "tvm"),))

"""Lowering one kernel: trace its reference.py, schedule the result, compile that, and wrap it in C."""

import re

import tvm
from tvm import te, tirx

from hpcbench.contrib.assembly import as_c
from hpcbench.contrib.tvm.entry import entry_function
from hpcbench.contrib.tvm.schedule import fits_in_place, scheduled
from hpcbench.contrib.tvm.tracing import trace, traceable
from hpcbench.kernels.manifest import Kernel
from hpcbench.optimizers.compilers.interface import fixed_sizes, may_refuse

FRONT_END = "hpcbench's front end for tvm"  # TVM reads no NumPy, so the tracing and the schedule are ours
DEBUG_LINES = re.compile(r"(?ms)^\t\.(file|loc)\t[^\n]*\n|^\t\.section\t\.debug_.*?(?=^\t\.section\t|\Z)")


def lower(kernel: Kernel, signature: str) -> str:
    """Return a C file that defines the kernel's function, which has this signature."""
    fixed = fixed_sizes(kernel)
    sizes = {symbol: te.var(symbol, "int64") for symbol in kernel.size_symbols if symbol not in fixed}
    function = traceable(kernel)
    with may_refuse(FRONT_END):
        inputs, results = trace(kernel, function, sizes)
    with may_refuse("tvm"):
        whole = te.create_prim_func([*sizes.values(), *inputs.values(), *results.values()])
    with may_refuse(FRONT_END):
        schedule = scheduled(whole.with_attr("global_symbol", "lowered"))
    with may_refuse("tvm"):
        target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
        assembly = tirx.build(schedule.mod, target).inspect_source("asm")
    copied = [name for name in results if name in inputs and not fits_in_place(schedule, name)]
    return entry_function(kernel, signature, [*sizes, *inputs], copied) + as_c(DEBUG_LINES.sub("", assembly))

"""reference.py as tensor expressions, compiled by TVM for this CPU, in one C file."""

import ast
import contextlib
import re
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np
import tvm
from tvm import s_tir, te, tirx

from hpcbench.contrib.tvm.tvm_numpy.array import Array, as_array, integer, scalar, wide
from hpcbench.contrib.tvm.tvm_numpy.functions import MAKERS
from hpcbench.core.templates import fill
from hpcbench.kernels.dtypes import is_real
from hpcbench.kernels.manifest import Intent, Kernel
from hpcbench.optimizers.compilers.lowering import fixed_sizes, import_reference, may_refuse, symbolic
from hpcbench.optimizers.compilers.running import as_c

FRONT_END = "hpcbench's front end for tvm"  # TVM reads no NumPy, so the tracing and the schedule are ours
MOST_STAGES = 200  # Python's loops are unrolled, and scheduling is quadratic in the stages
C_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "/", ast.Mod: "%"}
DEBUG_LINES = re.compile(r"(?ms)^\t\.(file|loc)\t[^\n]*\n|^\t\.section\t\.debug_.*?(?=^\t\.section\t|\Z)")


def lower(kernel: Kernel, signature: str) -> str:
    sizes = {symbol: te.var(symbol, "int64") for symbol in kernel.size_symbols if symbol not in fixed_sizes(kernel)}
    function = _traceable(kernel)
    with may_refuse(FRONT_END):
        given, results = _trace(kernel, function, sizes)
    with may_refuse("tvm"):
        whole = te.create_prim_func([*sizes.values(), *given.values(), *results.values()])
    with may_refuse(FRONT_END):
        schedule = _scheduled(whole.with_attr("global_symbol", "lowered"))
    with may_refuse("tvm"):
        target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
        assembly = tirx.build(schedule.mod, target).inspect_source("asm")
    copied = [name for name in results if name in given and not _fits_in_place(schedule, name)]
    return _entry(kernel, signature, [*sizes, *given], copied) + as_c(DEBUG_LINES.sub("", assembly))


def _traceable(kernel: Kernel) -> Any:
    """Python's len() must return a number, and np.zeros() does not ask its arguments what to do."""
    numpy = ModuleType("numpy")
    vars(numpy).update(vars(np) | MAKERS)
    module = import_reference(kernel)
    vars(module).update({name: numpy for name, value in vars(module).items() if value is np})
    vars(module)["len"] = lambda each: each.shape[0] if isinstance(each, Array) else len(each)
    return getattr(module, kernel.id)


def _trace(kernel: Kernel, function: Any, sizes: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """TVM's parameter for each input, and its tensor for each output."""
    names = sizes | fixed_sizes(kernel) | {"min": lambda *both: tirx.Min(*map(wide, both))}
    names["max"] = lambda *both: tirx.Max(*map(wide, both))
    given, arrays = {}, {}
    for name, arg in kernel.manifest.args.items():
        shape = [wide(integer(symbolic(entry, names))) for entry in arg.shape or ()]
        if not shape:
            given[name] = te.var(name, "float64" if is_real(arg.dtype) else "int64")
            arrays[name] = scalar(given[name], "float64" if is_real(arg.dtype) else "int64")
        elif arg.intent is Intent.OUT:
            arrays[name] = Array(shape, arg.dtype, as_array(0).spread(shape, arg.dtype))
        else:
            given[name] = te.placeholder(shape, arg.dtype, f"given_{name}")
            arrays[name] = Array(shape, arg.dtype, given[name])
    function(*arrays.values())
    outputs = {name: arrays[name] for name in kernel.outputs}
    return given, {n: te.compute(list(map(wide, a.axes)), a.read(), f"result_{n}") for n, a in outputs.items()}


def _stages(schedule: Any) -> list[Any]:
    return list(schedule.get_child_blocks(schedule.get_sblock("root")))


def _scheduled(function: Any) -> Any:
    """TVM has no default schedule for a CPU. This one fuses maps into their only reader, and uses all threads."""
    schedule = s_tir.Schedule(function)
    if len(stages := _stages(schedule)) > MOST_STAGES:
        raise NotImplementedError(f"{len(stages)} stages, once its Python loops are unrolled")
    for stage in reversed(stages):
        block, readers = schedule.get(stage), schedule.get_consumers(stage)
        if block.init is None and len(readers) == 1 and _depth(schedule, readers[0]) <= _depth(schedule, stage):
            with contextlib.suppress(s_tir.ScheduleError):  # then it keeps its own array
                schedule.compute_inline(stage)
    for stage in _stages(schedule):
        kinds = [axis.iter_type for axis in schedule.get(stage).iter_vars]
        loops = zip(schedule.get_loops(stage), kinds, strict=False)
        free = [loop for loop, kind in loops if kind == tirx.IterVar.DataPar]
        if long := [loop for loop in free if not isinstance(schedule.get(loop).extent, tirx.IntImm)]:
            schedule.parallel(long[0])
    return schedule


def _depth(schedule: Any, stage: Any) -> int:
    return len(schedule.get_loops(stage))


def _fits_in_place(schedule: Any, name: str) -> bool:
    """Whether each old value of an inout array is read only before its new one is written, or to compute it."""
    blocks = [schedule.get(stage) for stage in _stages(schedule)]
    at = [block.name_hint for block in blocks].index(f"result_{name}")
    late = [(block, read) for block in blocks[at:] for read in block.reads if read.source.name == f"given_{name}"]
    written = str(blocks[at].writes[0]).partition("[")[2]
    return all(block.same_as(blocks[at]) and str(read).partition("[")[2] == written for block, read in late)


def _entry(kernel: Kernel, signature: str, given: list[str], copied: list[str]) -> str:
    """The kernel's function. It describes its arguments as TVM's calling convention asks."""
    args = kernel.manifest.args

    def shape(name: str) -> list[str]:
        return [_in_c(ast.parse(entry.strip(), mode="eval").body) for entry in args[name].shape or ()]

    def described(name: str, data: str) -> str:
        if name not in args or not args[name].shape:
            real = name in args and is_real(args[name].dtype)
            return f"{{TVM_REAL, .real = {name}}}" if real else f"{{TVM_INTEGER, .integer = {name}}}"
        code = {"i": 0, "u": 1, "f": 2}[args[name].dtype[0]]  # as DLPack numbers them
        fields = f"{data}, TVM_CPU, 0, {len(shape(name))}, {code}, {args[name].bits}, 1"
        return f"{{TVM_TENSOR, .pointer = &(struct tvm_tensor){{{fields}, (int64_t[]){{{', '.join(shape(name))}}}}}}}"

    passed = [described(name, f"tvm_old_{name}" if name in copied else name) for name in given]
    before = [f"void *tvm_old_{n} = tvm_copy({n}, sizeof *{n} * {' * '.join(shape(n))});" for n in copied]
    return fill(
        __file__,
        "tvm_entry.c",
        signature=signature,
        before=" ".join(before),
        args=",\n        ".join([*passed, *(described(name, name) for name in kernel.outputs)]),
        after=" ".join(f"free(tvm_old_{name});" for name in copied),
    )


def _in_c(node: ast.expr) -> str:
    """A manifest's expression for a length."""
    match node:
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            return f"(int64_t)__builtin_pow({_in_c(left)}, {_in_c(right)})"
        case ast.BinOp(left=left, op=op, right=right):
            return f"({_in_c(left)} {C_OPERATORS[type(op)]} {_in_c(right)})"
        case ast.Call(func=function, args=args):
            return reduce(
                lambda a, b: f"({a} {'<' if _in_c(function) == 'min' else '>'} {b} ? {a} : {b})", map(_in_c, args)
            )
    return ast.unparse(node)

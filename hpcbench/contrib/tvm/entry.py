"""The C function that the judge calls. It describes its arguments as TVM's calling convention asks, and calls TVM's."""

import ast

import tvm

from hpcbench.core.templates import fill
from hpcbench.kernels.dtypes import is_real
from hpcbench.kernels.manifest import Kernel

C_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "/", ast.Mod: "%"}


def entry_function(kernel: Kernel, signature: str, inputs: list[str], copied: list[str]) -> str:
    """Return the function's source. `copied` are the inout arrays whose old values must be kept in a copy."""
    described = [_described(kernel, name, f"tvm_old_{name}" if name in copied else name) for name in inputs]
    described += [_described(kernel, name, name) for name in kernel.outputs]
    copies = []
    for name in copied:
        count = " * ".join(_lengths(kernel, name))
        copies.append(f"void *tvm_old_{name} = tvm_copy({name}, sizeof *{name} * {count});")
    return fill(
        __file__,
        "tvm_entry.c",
        signature=signature,
        before=" ".join(copies),
        args=",\n        ".join(described),
        after=" ".join(f"free(tvm_old_{name});" for name in copied),
    )


def _described(kernel: Kernel, name: str, pointer: str) -> str:
    """Return the initializer that describes a size, a scalar, or an array whose data is at `pointer`."""
    arg = kernel.manifest.args.get(name)
    if arg and arg.shape:
        lengths = _lengths(kernel, name)
        type_code = int(tvm.DataType(arg.dtype).type_code)  # as DLPack numbers them
        fields = f"{pointer}, TVM_CPU, 0, {len(lengths)}, {type_code}, {arg.bits}, 1"
        shape = "(int64_t[]){" + ", ".join(lengths) + "}"
        return f"{{TVM_TENSOR, .pointer = &(struct tvm_tensor){{{fields}, {shape}}}}}"
    if arg and is_real(arg.dtype):
        return f"{{TVM_REAL, .real = {name}}}"
    return f"{{TVM_INTEGER, .integer = {name}}}"


def _lengths(kernel: Kernel, name: str) -> list[str]:
    shape = kernel.manifest.args[name].shape or ()
    return [_in_c(ast.parse(length.strip(), mode="eval").body) for length in shape]


def _in_c(node: ast.expr) -> str:
    """Translate a manifest's expression for a length into C."""
    match node:
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            return f"(int64_t)__builtin_pow({_in_c(left)}, {_in_c(right)})"
        case ast.BinOp(left=left, op=op, right=right):
            return f"({_in_c(left)} {C_OPERATORS[type(op)]} {_in_c(right)})"
        case ast.Call(func=function, args=args):
            comparison = "<" if _in_c(function) == "min" else ">"
            result = _in_c(args[0])
            for other in map(_in_c, args[1:]):
                result = f"({result} {comparison} {other} ? {result} : {other})"
            return result
    return ast.unparse(node)

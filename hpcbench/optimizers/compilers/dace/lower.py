"""reference.py through DaCe's NumPy front end and auto_optimize, as one C++ file."""

import inspect
import re
from pathlib import Path

import dace
import sympy
from dace.transformation.auto import auto_optimize

from hpcbench.core.templates import fill
from hpcbench.kernels.manifest import Kernel
from hpcbench.optimizers.compilers.lowering import fixed_sizes, import_reference, may_refuse, symbolic

HEADERS = Path(dace.__file__).parent / "runtime" / "include"
FOR_GPUS = re.compile(r"\.cuh\Z|/cub/")


def lower(kernel: Kernel, signature: str) -> str:
    function = getattr(import_reference(kernel), kernel.id)
    symbols = {symbol: dace.symbol(symbol, dace.int64, positive=True) for symbol in kernel.size_symbols}
    names = symbols | fixed_sizes(kernel) | {"min": sympy.Min, "max": sympy.Max}
    # DaCe would link whichever BLAS it finds on this node. Like an agent, it gets none.
    auto_optimize.find_fast_library = lambda device: ["pure"]
    args = dict(zip(inspect.signature(function).parameters, kernel.manifest.args, strict=True))
    with may_refuse("dace"):
        for parameter, name in args.items():
            arg = kernel.manifest.args[name]
            shape, type_ = tuple(symbolic(entry, names) for entry in arg.shape or ()), getattr(dace, arg.dtype)
            function.__annotations__[parameter] = type_[shape] if shape else type_
        graph = dace.program(function).to_sdfg(simplify=True)
        graph.name = "lowered"
        auto_optimize.auto_optimize(graph, dace.DeviceType.CPU)
        files = [each.clean_code for each in graph.generate_code() if each.linkable]
    with may_refuse("hpcbench's adapter for dace"):
        (code,) = files
        at_start, at_call = (_passed(code, name, args) for name in ("__dace_init_lowered", "__program_lowered"))
        if unknown := {*at_start, *at_call[1:]} - {*kernel.manifest.args, *symbols}:
            raise ValueError(f"DaCe's code needs values that are no arguments: {', '.join(sorted(unknown))}")
    return _with_headers(code, HEADERS, set()) + fill(
        __file__,
        "dace_entry.cpp",
        signature=signature,
        at_start=", ".join(at_start),
        at_call=", ".join(f"writable({name})" for name in at_call[1:]),
    )


def _passed(code: str, function: str, args: dict[str, str]) -> list[str]:
    """The kernel's name for each parameter of a generated function."""
    (parameters,) = re.findall(rf"DACE_EXPORTED .*\b{function}\((.*)\)", code)
    if callbacks := re.findall(r"\(\*(\w+)\)", parameters):
        raise NotImplementedError(f"DaCe would call back into Python for {', '.join(callbacks)}")
    return [args.get(name, name) for name in re.findall(r"(\w+)\s*(?:,|$)", parameters)]


def _with_headers(code: str, folder: Path, seen: set[Path]) -> str:
    """DaCe's runtime is headers only, which the judge cannot see. So each is pasted where it is first included."""

    def paste(include: re.Match[str]) -> str:
        quoted, name = include[1] == '"', include[2]
        header = ((folder if quoted else HEADERS) / name).resolve()
        if name.endswith("include/hash.h") or header in seen:
            return ""
        if FOR_GPUS.search(name) or not header.is_file():
            return include[0]
        seen.add(header)
        return _with_headers(header.read_text(encoding="utf-8"), header.parent, seen)

    return re.sub(r'(?m)^[ \t]*#\s*include\s*([<"])(.*?)[>"].*', paste, code.replace("#pragma once", ""))

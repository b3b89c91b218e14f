"""Lowering reference.py through DaCe's NumPy front end and auto_optimize, to one C++ file."""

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
    """Return a C++ file that defines the kernel's function, which has this signature."""
    function = getattr(import_reference(kernel), kernel.id)
    symbols = {symbol: dace.symbol(symbol, dace.int64, positive=True) for symbol in kernel.size_symbols}
    names = symbols | fixed_sizes(kernel) | {"min": sympy.Min, "max": sympy.Max}
    # DaCe would link whichever BLAS it finds on this node. Like an agent, it gets none.
    auto_optimize.find_fast_library = lambda device: ["pure"]
    # reference.py need not name its parameters as the manifest does.
    arg_of_parameter = dict(zip(inspect.signature(function).parameters, kernel.manifest.args, strict=True))

    with may_refuse("dace"):
        for parameter, name in arg_of_parameter.items():
            arg = kernel.manifest.args[name]
            shape = tuple(symbolic(length, names) for length in arg.shape or ())
            element_type = getattr(dace, arg.dtype)
            function.__annotations__[parameter] = element_type[shape] if shape else element_type
        graph = dace.program(function).to_sdfg(simplify=True)
        graph.name = "lowered"
        auto_optimize.auto_optimize(graph, dace.DeviceType.CPU)
        files = [each.clean_code for each in graph.generate_code() if each.linkable]

    with may_refuse("hpcbench's adapter for dace"):
        (code,) = files
        at_start = _passed(code, "__dace_init_lowered", arg_of_parameter)
        at_call = _passed(code, "__program_lowered", arg_of_parameter)[1:]  # the first is DaCe's own state
        unknown = {*at_start, *at_call} - {*kernel.manifest.args, *symbols}
        if unknown:
            raise ValueError(f"DaCe's code needs values that are no arguments: {', '.join(sorted(unknown))}")

    return _with_headers(code, HEADERS, set()) + fill(
        __file__,
        "dace_entry.cpp",
        signature=signature,
        at_start=", ".join(at_start),
        at_call=", ".join(f"writable({name})" for name in at_call),
    )


def _passed(code: str, function: str, args: dict[str, str]) -> list[str]:
    """Return the kernel's name for each parameter of a generated function."""
    (parameters,) = re.findall(rf"DACE_EXPORTED .*\b{function}\((.*)\)", code)
    if callbacks := re.findall(r"\(\*(\w+)\)", parameters):
        raise NotImplementedError(f"DaCe would call back into Python for {', '.join(callbacks)}")
    return [args.get(name, name) for name in re.findall(r"(\w+)\s*(?:,|$)", parameters)]


def _with_headers(code: str, folder: Path, seen: set[Path]) -> str:
    """Paste each of DaCe's headers where it is first included. They are its whole runtime, and the judge lacks them."""

    def paste(include: re.Match[str]) -> str:
        opening, name = include.groups()
        start = folder if opening == '"' else HEADERS
        header = (start / name).resolve()
        if name.endswith("include/hash.h") or header in seen:
            return ""
        if FOR_GPUS.search(name) or not header.is_file():
            return include[0]
        seen.add(header)
        return _with_headers(header.read_text(encoding="utf-8"), header.parent, seen)

    return re.sub(r'(?m)^[ \t]*#\s*include\s*([<"])(.*?)[>"].*', paste, code.replace("#pragma once", ""))

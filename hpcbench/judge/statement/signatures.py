"""A kernel's signature and stub in each language."""

import re
from pathlib import Path
from string import Template
from textwrap import indent

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text
from hpcbench.core.terms import Device, Language, StartFrom
from hpcbench.judge.build.added_language import Function, Parameter
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.kernels.dtypes import is_narrow
from hpcbench.kernels.manifest import Arg, Intent, Kernel

REALS = {"float64": "double", "float32": "float"}
HEADERS = {"float16": "fp16", "bfloat16": "bf16", "float8_e4m3fn": "fp8", "float8_e5m2": "fp8"}
GPU_REALS = {
    "float16": "__half",
    "bfloat16": "__{}_bfloat16",
    "float8_e4m3fn": "__{}_fp8_e4m3",
    "float8_e5m2": "__{}_fp8_e5m2",
}
MAKERS = {Language.CUDA: "nv", Language.HIP: "hip"}  # OPUS has types of its own, and takes these as bits


def signature(kernel: Kernel, language: Language) -> str:
    if LANGUAGES[language].compiler is None:
        return f"def {kernel.id}({', '.join(kernel.manifest.args)})"
    if language is Language.FORTRAN:
        return _fortran(kernel)
    parameters = [_c_parameter(name, arg, language) for name, arg in kernel.manifest.args.items()]
    parameters += [f"int64_t {symbol}" for symbol in kernel.size_symbols]
    linkage = "" if language is Language.C or language.is_extension else 'extern "C" '
    return f"{linkage}void {kernel.id}({', '.join(parameters)})"


def stub(kernel: Kernel, language: Language, device: Device = Device.CPU) -> str:
    """A source that builds, and computes nothing."""
    if added := LANGUAGES[language].added:
        return added.stub(_function(kernel))
    name = "torch" if language is Language.PYTHON and device.is_gpu else language
    template = Template((Path(__file__).with_name("templates") / f"{name}.stub").read_text())
    arrays = (
        f"{name}[{', '.join(arg.shape)}] {arg.dtype} {arg.intent}"
        for name, arg in kernel.manifest.args.items()
        if arg.shape
    )
    headers = dict.fromkeys(HEADERS[arg.dtype] for arg in kernel.manifest.args.values() if arg.dtype in HEADERS)
    folder = "cuda" if language is Language.CUDA else "hip/hip"
    includes = "".join(f"#include <{folder}_{header}.h>\n" for header in headers)
    head = signature(kernel, language)
    return template.substitute(kernel=kernel.id, signature=head, arrays="; ".join(arrays), includes=includes)


def starting_point(kernel: Kernel, language: Language, device: Device, start_from: StartFrom) -> str:
    """Under `reference`, a language that has none of its own gets the baseline's as a comment below its stub."""
    if start_from is StartFrom.STUB:
        return stub(kernel, language, device)
    if language is Language.PYTHON and device.is_gpu:
        return read_text(kernel.torch_source())
    if language is Language.PYTHON:
        return read_text(kernel.reference_py)
    if device.is_gpu:
        mark = "// " if LANGUAGES[language].compiler else "# "
        return f"{stub(kernel, language)}\n{indent(read_text(kernel.torch_source()), mark)}"
    if kernel.reference_c is None:
        raise UserError(f"The kernel {kernel.id} has no reference.c to start from. Set `start_from: stub`.")
    text, mark = read_text(kernel.reference_c), "! " if language is Language.FORTRAN else "// "
    if added := LANGUAGES[language].added:
        mark = added.comment
    return text if language is Language.C else f"{stub(kernel, language)}\n{indent(text, mark)}"


def _function(kernel: Kernel) -> Function:
    args = (
        Parameter(name, arg.dtype, bool(arg.shape), arg.intent is not Intent.IN)
        for name, arg in kernel.manifest.args.items()
    )
    sizes = (Parameter(symbol, "int64", False, False) for symbol in kernel.size_symbols)
    return Function(kernel.id, (*args, *sizes), signature(kernel, Language.C))


def _storage(arg: Arg) -> str:
    """A narrow real is passed as its bits."""
    return f"uint{arg.bits}" if is_narrow(arg.dtype) else arg.dtype


def _c_parameter(name: str, arg: Arg, language: Language) -> str:
    type_ = REALS.get(arg.dtype, f"{_storage(arg)}_t")
    if language in MAKERS and arg.dtype in GPU_REALS:
        type_ = GPU_REALS[arg.dtype].format(MAKERS[language])
    if not arg.shape:
        return f"{type_} {name}"
    return f"{'const ' if arg.intent is Intent.IN else ''}{type_} *{name}"


def _fortran(kernel: Kernel) -> str:
    names: dict[str, str] = {}
    for name in (kernel.id, *kernel.size_symbols, *kernel.manifest.args):
        unique = name
        while unique.lower() in map(str.lower, names.values()):  # Fortran ignores case
            unique += "_"
        names[name] = unique
    parameters = ", ".join(names[name] for name in (*kernel.manifest.args, *kernel.size_symbols))
    lines = [f'subroutine {kernel.id}({parameters}) bind(C, name="{kernel.id}")', "use iso_c_binding", "implicit none"]
    lines += [f"integer(c_int64_t), value :: {names[symbol]}" for symbol in kernel.size_symbols]
    for name, arg in kernel.manifest.args.items():
        type_ = f"real(c_{REALS[arg.dtype]})" if arg.dtype in REALS else f"integer(c_{_storage(arg).lstrip('u')}_t)"
        if not arg.shape:
            lines.append(f"{type_}, value :: {names[name]}")
            continue
        axes = re.sub(r"[A-Za-z]\w*", lambda word: names.get(word[0], word[0]), ", ".join(reversed(arg.shape)))
        if re.search(r"%|(?<!/)/(?!/)|\.|\b(min|max)\(", axes):  # Fortran reads these otherwise
            axes = "*"
        intent = Intent.INOUT if arg.intent is Intent.SCRATCH else arg.intent
        lines.append(f"{type_}, intent({intent}) :: {names[name]}({axes.replace('//', '/')})")
    return "\n  ".join(lines)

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

TEMPLATES = Path(__file__).with_name("templates")
REALS = {"float64": "double", "float32": "float"}
# For the narrow reals on a GPU: how each one's header ends, and its type, with a place for the vendor's prefix.
HEADERS = {"float16": "fp16", "bfloat16": "bf16", "float8_e4m3fn": "fp8", "float8_e5m2": "fp8"}
GPU_REALS = {
    "float16": "__half",
    "bfloat16": "__{}_bfloat16",
    "float8_e4m3fn": "__{}_fp8_e4m3",
    "float8_e5m2": "__{}_fp8_e5m2",
}
VENDOR_PREFIXES = {Language.CUDA: "nv", Language.HIP: "hip"}  # OPUS has types of its own, and takes these as bits


def signature(kernel: Kernel, language: Language) -> str:
    """Return the head of the function that a source must define. An added language is shown the one in C."""
    if LANGUAGES[language].compiler is None:
        return f"def {kernel.id}({', '.join(kernel.manifest.args)})"
    if language is Language.FORTRAN:
        return _fortran_signature(kernel)
    parameters = [_c_parameter(name, arg, language) for name, arg in kernel.manifest.args.items()]
    parameters += [f"int64_t {symbol}" for symbol in kernel.size_symbols]
    linkage = "" if language is Language.C or language.is_extension else 'extern "C" '
    return f"{linkage}void {kernel.id}({', '.join(parameters)})"


def stub(kernel: Kernel, language: Language, device: Device = Device.CPU) -> str:
    """Return a source that builds, and computes nothing."""
    added = LANGUAGES[language].added
    if added:
        return added.stub(_function(kernel))
    template = "torch" if language is Language.PYTHON and device.is_gpu else language
    arrays = [
        f"{name}[{', '.join(arg.shape)}] {arg.dtype} {arg.intent}"
        for name, arg in kernel.manifest.args.items()
        if arg.shape
    ]
    return Template((TEMPLATES / f"{template}.stub").read_text()).substitute(
        kernel=kernel.id,
        signature=signature(kernel, language),
        arrays="; ".join(arrays),
        includes=_narrow_type_includes(kernel, language),
    )


def starting_point(kernel: Kernel, language: Language, device: Device, start_from: StartFrom) -> str:
    """Return the source that an optimizer starts from.

    Under `reference`, a language that has no reference of its own gets the baseline's, as a comment below its stub.
    """
    if start_from is StartFrom.STUB:
        return stub(kernel, language, device)
    if device.is_gpu:
        reference = kernel.torch_source()
    elif language is Language.PYTHON:
        reference = kernel.reference_py
    elif kernel.reference_c:
        reference = kernel.reference_c
    else:
        raise UserError(f"The kernel {kernel.id} has no reference.c to start from. Set `start_from: stub`.")
    text = read_text(reference)
    if language is Language.PYTHON or (language is Language.C and not device.is_gpu):
        return text
    return f"{stub(kernel, language)}\n{indent(text, _comment_mark(language))}"


def _comment_mark(language: Language) -> str:
    toolchain = LANGUAGES[language]
    if toolchain.added:
        return toolchain.added.comment
    if toolchain.compiler is None:
        return "# "
    return "! " if language is Language.FORTRAN else "// "


def _narrow_type_includes(kernel: Kernel, language: Language) -> str:
    """Return the #include lines that a GPU language needs for the kernel's narrow reals."""
    headers = dict.fromkeys(HEADERS[arg.dtype] for arg in kernel.manifest.args.values() if arg.dtype in HEADERS)
    prefix = "cuda" if language is Language.CUDA else "hip/hip"
    return "".join(f"#include <{prefix}_{header}.h>\n" for header in headers)


def _function(kernel: Kernel) -> Function:
    """Return the kernel's function, as an extension's stub is told of it."""
    args = [
        Parameter(name, arg.dtype, is_array=bool(arg.shape), is_output=arg.intent is not Intent.IN)
        for name, arg in kernel.manifest.args.items()
    ]
    sizes = [Parameter(symbol, "int64", is_array=False, is_output=False) for symbol in kernel.size_symbols]
    return Function(kernel.id, (*args, *sizes), signature(kernel, Language.C))


def _storage(arg: Arg) -> str:
    """Return the dtype as which an arg is passed. A narrow real is passed as its bits."""
    return f"uint{arg.bits}" if is_narrow(arg.dtype) else arg.dtype


def _c_parameter(name: str, arg: Arg, language: Language) -> str:
    type_ = REALS.get(arg.dtype, f"{_storage(arg)}_t")
    if language in VENDOR_PREFIXES and arg.dtype in GPU_REALS:
        type_ = GPU_REALS[arg.dtype].format(VENDOR_PREFIXES[language])
    if not arg.shape:
        return f"{type_} {name}"
    if arg.intent is Intent.IN:
        return f"const {type_} *{name}"
    return f"{type_} *{name}"


def _fortran_signature(kernel: Kernel) -> str:
    names = _fortran_names(kernel)
    parameters = ", ".join(names[name] for name in (*kernel.manifest.args, *kernel.size_symbols))
    lines = [f'subroutine {kernel.id}({parameters}) bind(C, name="{kernel.id}")', "use iso_c_binding", "implicit none"]
    lines += [f"integer(c_int64_t), value :: {names[symbol]}" for symbol in kernel.size_symbols]
    for name, arg in kernel.manifest.args.items():
        if arg.shape:
            intent = Intent.INOUT if arg.intent is Intent.SCRATCH else arg.intent
            lines.append(f"{_fortran_type(arg)}, intent({intent}) :: {names[name]}({_fortran_axes(arg.shape, names)})")
        else:
            lines.append(f"{_fortran_type(arg)}, value :: {names[name]}")
    return "\n  ".join(lines)


def _fortran_names(kernel: Kernel) -> dict[str, str]:
    """Return each name's spelling in Fortran. That ignores case, so a name that clashes gets underscores."""
    names: dict[str, str] = {}
    for name in (kernel.id, *kernel.size_symbols, *kernel.manifest.args):
        taken = {other.lower() for other in names.values()}
        unique = name
        while unique.lower() in taken:
            unique += "_"
        names[name] = unique
    return names


def _fortran_type(arg: Arg) -> str:
    if arg.dtype in REALS:
        return f"real(c_{REALS[arg.dtype]})"
    return f"integer(c_{_storage(arg).removeprefix('u')}_t)"  # Fortran has no unsigned integers


def _fortran_axes(shape: tuple[str, ...], names: dict[str, str]) -> str:
    """Return an array's axes in reverse, as Fortran is column-major, or `*` if it would misread an expression."""
    axes = re.sub(r"[A-Za-z]\w*", lambda word: names.get(word[0], word[0]), ", ".join(reversed(shape)))
    if re.search(r"%|(?<!/)/(?!/)|\.|\b(min|max)\(", axes):
        return "*"
    return axes.replace("//", "/")

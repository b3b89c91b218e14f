"""Answers in a suite's own form, such as KernelBench's ModelNew. A kernel's adapter.py makes one native."""

import re
import symtable

from hpcbench.core.files import read_text
from hpcbench.core.grade import Source
from hpcbench.core.templates import fill
from hpcbench.core.terms import Language
from hpcbench.core.wire import Description
from hpcbench.kernels.manifest import Form, Kernel

KERNELBENCH_SIGNATURE = "class ModelNew"
TRITON_IMPORTS = "import triton\nimport triton.language as tl\n"


class AdaptedSource(Source):
    """An answer with its kernel's adapter. Only the judge makes one, so no request can set `torch_computes`."""

    torch_computes: bool  # whether the answer may compute with torch's own operations


def adapted(kernel: Kernel, source: Source) -> Source:
    """Return the source as a back end runs it. The adapter comes last, so that the answer keeps its line numbers."""
    form = kernel.manifest.form
    if form is None:
        return source
    adapter = read_text(kernel.folder / "adapter.py")
    return AdaptedSource(
        language=source.language,
        source=f"{_problem_first(kernel, source.source)}{source.source}\n{adapter}",
        flags=source.flags,
        libraries=(*source.libraries, *kernel.manifest.packages),
        torch_computes=form.torch_computes,
    )


def returning(text: str) -> str:
    """Return a text that ends in an adapter, changed to leave its results in `_hpcbench_results` and copy nothing."""
    return text + fill(__file__, "returning.py")


def copies_an_input(kernel: Kernel) -> bool:
    """Say whether the wrapper around a suite's task passes it a copy of an input, as those of release 1.0.0 do."""
    if kernel.manifest.origin is None:
        return False
    bodies = re.findall(rf"^def {kernel.id}\(.*\):\n((?:    .*\n)+)", read_text(kernel.reference_py), re.MULTILINE)
    wrapper = bodies[-1] if bodies else ""
    return ".clone()" in wrapper or ".copy()" in wrapper


def form_start(kernel: Kernel, language: Language) -> str:
    """Return what an optimizer starts from: the suite's own solution in torch, which an answer is also held to."""
    start = read_text(kernel.folder / "start.py")
    return TRITON_IMPORTS + start if language is Language.TRITON else start


def describe_form(kernel: Kernel, form: Form, plain: Description) -> Description:
    """Return the description with the form's signature, starting point and rules."""
    changes = {
        "start": form_start(kernel, plain.language),
        "rules": read_text(kernel.folder / "rules.md"),
        "signature": form.signature,
        "function": form.signature.rpartition(" ")[2],
        "allowed_libraries": tuple(dict.fromkeys((*plain.allowed_libraries, *kernel.manifest.packages))),
    }
    return plain.model_copy(update=changes)


def _problem_first(kernel: Kernel, answer: str) -> str:
    """Return a line that defines the problem's names, if the answer needs any. KernelBench runs it among them."""
    if kernel.manifest.form is None or kernel.manifest.form.signature != KERNELBENCH_SIGNATURE:
        return ""
    start = read_text(kernel.folder / "start.py")
    try:
        problem_symbols = symtable.symtable(start, "answer", "exec")
        answer_symbols = symtable.symtable(answer, "answer", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the worker will say so
        return ""
    only_in_problem = _bound_names(problem_symbols) - _bound_names(answer_symbols)
    if _read_names(answer_symbols) & only_in_problem and "__future__" not in answer:  # that import must come first
        return f"exec({start!r}); del ModelNew\n"
    return ""


def _bound_names(table: symtable.SymbolTable) -> set[str]:
    return {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported()}


def _read_names(table: symtable.SymbolTable) -> set[str]:
    """Return the global names that are read while a module loads. The adapter supplies those that functions read."""
    names = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_referenced() and symbol.is_global()}
    for child in table.get_children():
        if child.get_type() == "class":
            names |= _read_names(child)
    return names

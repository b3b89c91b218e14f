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
    """Only the judge makes one, so no request can ask for this."""

    torch_computes: bool


def adapted(kernel: Kernel, source: Source) -> Source:
    """The adapter comes last, so that the answer keeps its line numbers."""
    if (form := kernel.manifest.form) is None:
        return source
    return AdaptedSource(
        language=source.language,
        source=f"{_problem_first(kernel, source.source)}{source.source}\n{read_text(kernel.folder / 'adapter.py')}",
        flags=source.flags,
        libraries=(*source.libraries, *kernel.manifest.packages),
        torch_computes=form.torch_computes,
    )


def returning(text: str) -> str:
    """Return a text that ends in an adapter, changed to leave its results in `_hpcbench_results` and copy nothing."""
    return text + fill(__file__, "returning.py")


def copies_an_input(kernel: Kernel) -> bool:
    """Whether the wrapper around a suite's task passes it a copy of an input. Release 1.0.0 wrote such wrappers."""
    if kernel.manifest.origin is None:
        return False
    bodies = re.findall(rf"^def {kernel.id}\(.*\):\n((?:    .*\n)+)", read_text(kernel.reference_py), re.MULTILINE)
    return any(".clone()" in body or ".copy()" in body for body in bodies[-1:])


def form_start(kernel: Kernel, language: Language) -> str:
    """The suite's own solution in torch, which is also what an answer is held to."""
    return TRITON_IMPORTS * (language is Language.TRITON) + read_text(kernel.folder / "start.py")


def describe_form(kernel: Kernel, form: Form, plain: Description) -> Description:
    texts = {"start": form_start(kernel, plain.language), "rules": read_text(kernel.folder / "rules.md")}
    libraries = tuple(dict.fromkeys((*plain.allowed_libraries, *kernel.manifest.packages)))
    entry = {"signature": form.signature, "function": form.signature.rpartition(" ")[2]}
    return plain.model_copy(update={**texts, **entry, "allowed_libraries": libraries})


def _problem_first(kernel: Kernel, answer: str) -> str:
    """KernelBench runs an answer among its problem's names. Return a line that defines them, if it needs any."""
    if kernel.manifest.form is None or kernel.manifest.form.signature != KERNELBENCH_SIGNATURE:
        return ""
    start = read_text(kernel.folder / "start.py")
    try:
        theirs, own = (symtable.symtable(text, "answer", "exec") for text in (start, answer))
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the worker will say so
        return ""
    if _read_names(own) & (_bound_names(theirs) - _bound_names(own)) and "__future__" not in answer:
        return f"exec({start!r}); del ModelNew\n"
    return ""


def _bound_names(table: symtable.SymbolTable) -> set[str]:
    return {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported()}


def _read_names(table: symtable.SymbolTable) -> set[str]:
    """Return the global names that are read while a module loads. The adapter supplies those that functions read."""
    names = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_referenced() and symbol.is_global()}
    return names.union(*(_read_names(child) for child in table.get_children() if child.get_type() == "class"))

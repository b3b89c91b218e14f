"""Joining a task's modules into one text that stands alone."""

import ast
from textwrap import indent

from hpcbench.core.templates import fill
from hpcbench.suites.common.numerical.task import Initialiser, NumpyTask, SourceModule
from hpcbench.suites.common.python_files import packages_in

KNOWN_PACKAGES = ("scipy", "numba", "sympy", "networkx")  # a suite cannot ask to see any other


def packages(task: NumpyTask) -> list[str]:
    imported = {name for module in task.modules for name in packages_in(ast.parse(module.source))}
    return sorted(imported.intersection(KNOWN_PACKAGES))


def function_source(task: NumpyTask) -> str:
    """Return the function's module as it was written, comments included, since an agent reads it."""
    lines: list[str] = task.module.source.split("\n")
    for node in reversed(ast.parse(task.module.source).body):
        replacement = _inlined_import(task, node)
        if replacement is not None:
            lines[node.lineno - 1 : node.end_lineno] = replacement.splitlines()
    return "\n".join(lines).strip() + "\n"


def initialiser_source(task: NumpyTask) -> str:
    """Return the source of `_initialize(rng, values)`.

    The initialiser's module becomes the body of that function, so that its names hide none of the task's function's.
    """
    initialiser = task.initialiser
    if initialiser is None:
        return fill(__file__, "initialize.py", body="", gives=(), call="()")
    body = "" if initialiser.module == task.module else _as_function_body(task, initialiser.module)
    gives = tuple(initialiser.gives)
    return fill(__file__, "initialize.py", body=body, gives=gives, call=initialiser_call(initialiser))


def _as_function_body(task: NumpyTask, module: SourceModule) -> str:
    body = ""
    for node in ast.parse(module.source).body:
        text = ast.unparse(node)
        # A function needs no docstring of the module's, cannot import from __future__, and already has NumPy.
        if text.startswith(("'", '"', "from __future__")) or text == "import numpy as np":
            continue
        replacement = _inlined_import(task, node)
        if replacement is not None:
            text = replacement
        if text:
            body += f"{text}\n"
    return indent(body, "    ")


def initialiser_call(initialiser: Initialiser, prefix: str = "") -> str:
    """Return the source of a call that gives a sequence of the initialiser's values. `prefix` names its module."""
    arguments = [f"values[{name!r}]" for name in initialiser.args]
    arguments += initialiser.extras
    call = f"{prefix}{initialiser.function}({', '.join(arguments)})"
    return f"[{call}]" if len(initialiser.gives) == 1 else call


def _inlined_import(task: NumpyTask, node: ast.stmt) -> str | None:
    """Return what replaces an import from the function's own module or from a stub. Any other statement gives None."""
    if not isinstance(node, ast.ImportFrom):
        return None
    known: dict[str | None, SourceModule] = {module.name: module for module in (task.module, *task.stubs)}
    module = known.get(node.module)
    if module is None:
        return None
    aliases = "".join(f"{each.asname} = {each.name}\n" for each in node.names if each.asname not in (None, each.name))
    return aliases if module == task.module else module.source + aliases

"""A task's modules as one text that stands alone."""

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
    """Its own text, comments included, since an agent reads it."""
    lines: list[str] = task.module.source.split("\n")
    for node in reversed(ast.parse(task.module.source).body):
        if (standing := _instead(task, node)) is not None:
            lines[node.lineno - 1 : node.end_lineno] = standing.splitlines()
    return "\n".join(lines).strip() + "\n"


def initialiser_source(task: NumpyTask) -> str:
    """`_initialize(rng, values)`. The module becomes its body, so that its names hide none of the function's."""
    if (initialiser := task.initialiser) is None:
        return fill(__file__, "initialize.py", body="", gives=(), call="()")
    statements = []
    for node in ast.parse(initialiser.module.source).body if initialiser.module != task.module else ():
        text, standing = ast.unparse(node), _instead(task, node)
        if not text.startswith(("'", '"', "from __future__")) and text != "import numpy as np":
            statements.append(text if standing is None else standing)
    body = indent("".join(f"{each}\n" for each in statements if each), "    ")
    return fill(
        __file__, "initialize.py", body=body, gives=tuple(initialiser.gives), call=initialiser_call(initialiser)
    )


def initialiser_call(initialiser: Initialiser, owner: str = "") -> str:
    """Source for the sequence that it gives."""
    arguments = ", ".join([*(f"values[{name!r}]" for name in initialiser.args), *initialiser.extras])
    call = f"{owner}{initialiser.function}({arguments})"
    return f"[{call}]" if len(initialiser.gives) == 1 else call


def _instead(task: NumpyTask, node: ast.stmt) -> str | None:
    """What replaces an import from the function's own module, or from a stand-in."""
    if not isinstance(node, ast.ImportFrom):
        return None
    known: dict[str | None, SourceModule] = {module.name: module for module in (task.module, *task.stand_ins)}
    if (module := known.get(node.module)) is None:
        return None
    aliases = "".join(f"{each.asname} = {each.name}\n" for each in node.names if each.asname not in (None, each.name))
    return aliases if module == task.module else module.source + aliases

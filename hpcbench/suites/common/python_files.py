"""Reading a suite's Python without running it."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.suites.common.interface import inside


def parse_python(source: str, where: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None) or 1
        raise UserError(f"{where}:{line}: not valid Python: {getattr(error, 'msg', error)}.") from None


def read_python(root: Path, file: str | Path) -> tuple[str, ast.Module]:
    """Return the text and the syntax tree of a file within the suite's folder."""
    path = inside(root, file)
    source = read_text(path)
    return source, parse_python(source, shown(path))


def imported(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, int]]:
    """Yield each module that these nodes import, with its line. `from a import b` gives a.b, which may be a module."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from ((f"{node.module}.{alias.name}", node.lineno) for alias in node.names)


def packages_in(tree: ast.Module) -> set[str]:
    """Return the top-level packages that a module imports anywhere, within its functions too."""
    return {module.partition(".")[0] for module, _ in imported(ast.walk(tree))}

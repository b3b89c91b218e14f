"""Where a suite's NumPy code is defined.

NumPy goes on where C cannot follow it: a negative index counts from the end, and a NaN can be masked later. A strict
version of the code raises instead, so the judge never asks an answer for such a case.
"""

import ast
import re

from hpcbench.core.templates import fill

MAKES_INDICES = re.compile(r"\b(u?int(p|8|16|32|64)?\(|astype\(|searchsorted\(|digitize\()")
TAKES_INDICES = ("at", "take", "put", "take_along_axis", "put_along_axis")  # as their second argument
OPEN_ORDER = re.compile(r"^(?!.*stable).*\b(argsort|argpartition|topk|kthvalue|torch\.sort)\(", re.MULTILINE)


def strict_versions(source: str) -> list[str]:
    """Return versions of a reference, from the strictest to the source itself.

    Code that relies on a negative index or a masked NaN even for its usual values needs a later one.
    """
    trapping = fill(__file__, "trapping.py")
    if not MAKES_INDICES.search(source):
        return [source + trapping, source]
    watched = ast.unparse(_WatchIndices().visit(ast.parse(source)))
    watched = _after_future_imports(watched, fill(__file__, "watching.py"))
    return [watched + trapping, watched, source + trapping, source]


def leaves_order_of_ties_open(source: str) -> bool:
    """Say whether the source calls a sort that may put equal values in any order."""
    return OPEN_ORDER.search(source) is not None


def _after_future_imports(source: str, text: str) -> str:
    imports = list(re.finditer(r"^from __future__ import .*$", source, re.MULTILINE))
    end = imports[-1].end() if imports else 0
    return f"{source[:end]}\n{text}\n{source[end:]}"


class _WatchIndices(ast.NodeTransformer):
    """Passes each computed index through `_hpcbench_index`, which raises if it is negative."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.slice, ast.Tuple):
            node.slice.elts = [_watched(index) for index in node.slice.elts]
        else:
            node.slice = _watched(node.slice)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr in TAKES_INDICES and len(node.args) > 1:
            node.args[1] = _watched(node.args[1])
        return node


def _watched(index: ast.expr) -> ast.expr:
    """Return the index inside that call. One that is written with a minus is meant to count from the end."""
    if isinstance(index, ast.Constant | ast.UnaryOp | ast.Slice | ast.Starred):
        return index
    return ast.Call(ast.Name("_hpcbench_index"), [index], [])

"""A problem's file, read without running it."""

import ast
import symtable
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from hpcbench.kernels.expression import extent


@dataclass(frozen=True)
class AssignedNumber:
    name: str  # such as `height`, `input_shape[1]` or `height = width`
    node: ast.expr
    value: int


@dataclass(frozen=True)
class Problem:
    file: str
    text: str
    tree: ast.Module

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Return the whole numbers that the file assigns at the top level, by name."""
        return {name: number.value for name, number in self._assigned.items()}

    @property
    def summary(self) -> str:
        """Return the first line of Model's docstring."""
        for node in self.tree.body:
            if isinstance(node, ast.ClassDef) and node.name == "Model" and (docstring := ast.get_docstring(node)):
                return docstring.partition("\n")[0]
        return ""

    def with_numbers(self, numbers: Mapping[str, int]) -> "Problem":
        """Return the problem with these numbers written in, and its text otherwise unchanged."""
        lines = self.text.encode().split(b"\n")  # columns count bytes
        changed = [self._assigned[name] for name, value in numbers.items() if value != self.numbers[name]]
        # From right to left, so that a replacement moves no column that is still needed.
        for number in sorted(changed, key=lambda each: each.node.col_offset, reverse=True):
            node = number.node
            line = lines[node.lineno - 1]
            lines[node.lineno - 1] = (
                line[: node.col_offset] + b"%d" % numbers[number.name] + line[node.end_col_offset :]
            )
        text = b"\n".join(lines).decode()
        return Problem(self.file, text, ast.parse(text))

    def numbers_of_inputs_alone(self) -> list[str]:
        """Return the numbers that only get_inputs() reads. The model is the same whatever they are."""
        top = symtable.symtable(self.text, self.file, "exec")
        read_for_inputs: set[str] = set()
        read_elsewhere = {symbol.get_name() for symbol in top.get_symbols() if symbol.is_referenced()}
        for scope in top.get_children():
            if scope.get_name() == "get_inputs":
                read_for_inputs.update(_globals_read(scope))
            else:
                read_elsewhere.update(_globals_read(scope))
        return [name for name in self.numbers if name in read_for_inputs - read_elsewhere]

    @cached_property
    def _assigned(self) -> dict[str, AssignedNumber]:
        assignments = (node for node in self.tree.body if isinstance(node, ast.Assign))
        return {number.name: number for node in assignments for number in _numbers_in(node.targets, node.value)}


def _globals_read(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
    for child in scope.get_children():
        yield from _globals_read(child)


def _numbers_in(targets: list[ast.expr], node: ast.expr, subscripts: str = "") -> Iterator[AssignedNumber]:
    """Yield the whole numbers of `targets = node`. Within a list, `subscripts` leads to the node."""
    if isinstance(node, ast.Tuple | ast.List):
        names = targets[0].elts if isinstance(targets[0], ast.Tuple) and not subscripts else []
        for place, element in enumerate(node.elts):
            if len(names) == len(node.elts):  # as in `a, b = 1, 2`
                yield from _numbers_in([names[place]], element)
            else:
                yield from _numbers_in(targets, element, f"{subscripts}[{place}]")
    elif isinstance(node, ast.BinOp) and isinstance(node.left, ast.List):  # widths, times a depth that stays
        yield from _numbers_in(targets, node.left, subscripts)
    elif node.lineno == node.end_lineno and _has_only_integers(node):
        try:
            value = extent(ast.unparse(node), {})
        except ValueError:
            return
        yield AssignedNumber(" = ".join(map(ast.unparse, targets)) + subscripts, node, value)


def _has_only_integers(node: ast.expr) -> bool:
    return all(type(each.value) is int for each in ast.walk(node) if isinstance(each, ast.Constant))

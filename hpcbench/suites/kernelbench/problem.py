"""A problem's file, read without running it."""

import ast
import symtable
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from hpcbench.kernels.expression import extent


@dataclass(frozen=True)
class Problem:
    file: str
    text: str
    tree: ast.Module

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The whole numbers that it assigns at the top level, by names such as `height` and `input_shape[1]`."""
        return {name: value for name, (_, value) in self._constants.items()}

    @property
    def summary(self) -> str:
        """The first line of Model's docstring."""
        models = (node for node in self.tree.body if isinstance(node, ast.ClassDef) and node.name == "Model")
        return next((text.partition("\n")[0] for node in models if (text := ast.get_docstring(node))), "")

    def with_numbers(self, numbers: Mapping[str, int]) -> "Problem":
        """The same lines, but for these."""
        lines = self.text.encode().split(b"\n")  # columns count bytes
        changed = [(self._constants[name][0], value) for name, value in numbers.items() if value != self.numbers[name]]
        for node, value in sorted(changed, key=lambda each: -each[0].col_offset):
            line = lines[node.lineno - 1]
            lines[node.lineno - 1] = line[: node.col_offset] + b"%d" % value + line[node.end_col_offset :]
        text = b"\n".join(lines).decode()
        return Problem(self.file, text, ast.parse(text))

    def of_inputs_alone(self) -> list[str]:
        """The numbers that only get_inputs() reads. The model is the same whatever they are."""
        top = symtable.symtable(self.text, self.file, "exec")
        inputs = {name for table in top.get_children() if table.get_name() == "get_inputs" for name in _read(table)}
        others = {name for table in top.get_children() if table.get_name() != "get_inputs" for name in _read(table)}
        others |= {symbol.get_name() for symbol in top.get_symbols() if symbol.is_referenced()}
        return [name for name in self.numbers if name in inputs - others]

    @cached_property
    def _constants(self) -> dict[str, tuple[ast.expr, int]]:
        assigned = (node for node in self.tree.body if isinstance(node, ast.Assign))
        return {name: found for node in assigned for name, found in _constants(node.targets, node.value)}


def _read(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global())
    for child in table.get_children():
        yield from _read(child)


def _constants(targets: list[ast.expr], node: ast.expr, index: str = "") -> Iterator[tuple[str, tuple[ast.expr, int]]]:
    if isinstance(node, ast.Tuple | ast.List):
        names = targets[0].elts if isinstance(targets[0], ast.Tuple) and not index else []
        for place, each in enumerate(node.elts):
            unpacked = len(names) == len(node.elts)
            yield from _constants([names[place]], each) if unpacked else _constants(targets, each, f"{index}[{place}]")
    elif isinstance(node, ast.BinOp) and isinstance(node.left, ast.List):  # widths, times a depth that stays
        yield from _constants(targets, node.left, index)
    elif node.lineno == node.end_lineno and _is_whole(node):
        try:
            yield " = ".join(map(ast.unparse, targets)) + index, (node, extent(ast.unparse(node), {}))
        except ValueError:
            return


def _is_whole(node: ast.expr) -> bool:
    return all(type(each.value) is int for each in ast.walk(node) if isinstance(each, ast.Constant))

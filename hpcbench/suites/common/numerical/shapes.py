"""Finding the expression of size symbols that gives an axis its length."""

import ast
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import combinations, permutations

from hpcbench.kernels.expression import extent
from hpcbench.suites.common.numerical.task import Values

Sample = tuple[Values, int]  # parameters, and the length that they gave
NEUTRAL_ON_THE_RIGHT = {ast.Add: 0, ast.Sub: 0, ast.Mult: 1, ast.FloorDiv: 1}


def declared_axes(shape: str) -> list[str]:
    """Return the axes of a text such as `(N, M + 1)`. Raise ValueError if it is no expression."""
    try:
        tree = ast.parse(shape.strip(), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f'"{shape[:100]}" is not a shape such as (N, M + 1)') from None
    axes = tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree]
    return [ast.unparse(axis) for axis in axes]


def names_in(expression: str) -> set[str]:
    """Return the expression's variables, without the functions that it calls."""
    nodes = list(ast.walk(ast.parse(expression)))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in functions}


def substituted(expression: str, values: Values) -> str:
    """Replace these names with numbers or with other names, and do the arithmetic that this allows."""

    def walk(node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name) and node.id in values:
            value = values[node.id]
            return ast.Name(value) if isinstance(value, str) else ast.Constant(value)
        if isinstance(node, ast.Call):
            return ast.Call(node.func, [walk(argument) for argument in node.args], node.keywords)
        if isinstance(node, ast.BinOp):
            return _simplified(walk(node.left), node.op, walk(node.right))
        return node

    return ast.unparse(walk(ast.parse(expression, mode="eval").body))


def _simplified(left: ast.expr, operator: ast.operator, right: ast.expr) -> ast.expr:
    whole = ast.BinOp(left, operator, right)
    if isinstance(left, ast.Constant) and isinstance(right, ast.Constant):
        with suppress(ValueError, TypeError):
            return ast.Constant(extent(ast.unparse(whole), {}))
    if isinstance(right, ast.Constant) and right.value == NEUTRAL_ON_THE_RIGHT.get(type(operator)):
        return left
    if isinstance(left, ast.Constant) and left.value == 1 and isinstance(operator, ast.Mult):
        return right
    return whole


def fit(samples: Sequence[Sample], symbols: Collection[str], declared: str | None) -> str | None:
    """Return the first expression that gives every sample's length. The declared one is tried first."""
    for expression in _candidates(samples, symbols, declared):
        with suppress(ValueError, TypeError):
            if not names_in(expression) <= set(symbols):
                continue
            if all(extent(expression, values) == length for values, length in samples):
                return expression
    return None


def influences(samples: Sequence[Sample], symbols: Collection[str]) -> list[str]:
    """Return the symbols that change the first sample's length on their own."""
    base, base_length = samples[0]
    found = set()
    for values, length in samples:
        differing = [name for name in symbols if values[name] != base[name]]
        if length != base_length and len(differing) == 1:
            found.add(differing[0])
    return [name for name in symbols if name in found]


def _candidates(samples: Sequence[Sample], symbols: Collection[str], declared: str | None) -> Iterator[str]:
    """Yield guesses, the simplest first. Each form gets the offset that makes it right for the first sample."""
    if declared:
        yield declared
    base, length = samples[0]
    moving = influences(samples, symbols)
    if not moving:
        yield str(length)
        for first, second in combinations(symbols, 2):
            yield f"min({first}, {second})"
    for form in _forms(moving):
        try:
            offset = length - extent(form, base)
        except ValueError:
            continue
        if offset > 0:
            yield f"{form} + {offset}"
        elif offset < 0:
            yield f"{form} - {-offset}"
        else:
            yield form


def _forms(symbols: Sequence[str]) -> Iterator[str]:
    yield from symbols
    for name in symbols:
        for factor in range(2, 9):
            yield f"{factor} * {name}"
            yield f"{name} // {factor}"
    yield from (f"{name} ** {power}" for name in symbols for power in (2, 3))
    yield from (f"{radix} ** {name}" for name in symbols for radix in (2, 4))
    for first, second in permutations(symbols, 2):
        yield from (f"{first} {operator} {second}" for operator in ("+", "-", "*", "**"))
    yield " * ".join(symbols) or "0"

"""Finding the expression of size symbols that gives an axis its length."""

import ast
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import combinations, permutations

from hpcbench.kernels.expression import extent
from hpcbench.suites.common.numerical.task import Values

Sample = tuple[Values, int]  # parameters, and the length that they gave


def declared_axes(shape: str) -> list[str]:
    """Of a text such as `(N, M + 1)`. ValueError if it is no expression."""
    try:
        tree = ast.parse(shape.strip(), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f'"{shape[:100]}" is not a shape such as (N, M + 1)') from None
    return [ast.unparse(axis) for axis in (tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree])]


def names_in(expression: str) -> set[str]:
    nodes = list(ast.walk(ast.parse(expression)))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in functions}


def substituted(expression: str, values: Values) -> str:
    """With these names replaced by numbers or by other names, and the arithmetic that this allows done."""

    def walk(node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name) and node.id in values:
            value = values[node.id]
            return ast.Name(value) if isinstance(value, str) else ast.Constant(value)
        if isinstance(node, ast.Call):
            return ast.Call(node.func, list(map(walk, node.args)), node.keywords)
        if not isinstance(node, ast.BinOp):
            return node
        node = ast.BinOp(left := walk(node.left), node.op, right := walk(node.right))
        if isinstance(left, ast.Constant) and isinstance(right, ast.Constant):
            with suppress(ValueError, TypeError):
                return ast.Constant(extent(ast.unparse(node), {}))
        neutral = {ast.Add: 0, ast.Sub: 0, ast.Mult: 1, ast.FloorDiv: 1}.get(type(node.op))
        if isinstance(right, ast.Constant) and right.value == neutral:
            return left
        return right if isinstance(left, ast.Constant) and left.value == 1 and isinstance(node.op, ast.Mult) else node

    return ast.unparse(walk(ast.parse(expression, mode="eval").body))


def fit(samples: Sequence[Sample], symbols: Collection[str], declared: str | None) -> str | None:
    """The first expression that gives every sample's length."""
    for expression in _candidates(samples, symbols, declared):
        with suppress(ValueError, TypeError):
            if names_in(expression) <= set(symbols) and all(extent(expression, at) == n for at, n in samples):
                return expression
    return None


def influences(samples: Sequence[Sample], symbols: Collection[str]) -> list[str]:
    """The symbols that change the first sample's length on their own."""
    base, length = samples[0]
    changes = [[name for name in symbols if at[name] != base[name]] for at, n in samples if n != length]
    return [name for name in symbols if [name] in changes]


def _candidates(samples: Sequence[Sample], symbols: Collection[str], declared: str | None) -> Iterator[str]:
    if declared:
        yield declared
    (base, length), moving = samples[0], influences(samples, symbols)
    forms = list(moving)
    forms += [form for name in moving for k in range(2, 9) for form in (f"{k} * {name}", f"{name} // {k}")]
    forms += [f"{name} ** {k}" for name in moving for k in (2, 3)] + [
        f"{k} ** {name}" for name in moving for k in (2, 4)
    ]
    forms += [f"{a} {operator} {b}" for a, b in permutations(moving, 2) for operator in ("+", "-", "*", "**")]
    if not moving:
        yield str(length)
        yield from (f"min({a}, {b})" for a, b in combinations(symbols, 2))
    for form in (*forms, " * ".join(moving) or "0"):
        with suppress(ValueError):
            rest = length - extent(form, base)
            yield f"{form} {'+' if rest > 0 else '-'} {abs(rest)}" if rest else form

"""The sizes of a runner's cases, from the first source in GEAK's order that gives them all."""

import ast
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.kernels.expression import extent
from hpcbench.suites.common.python_files import parse_python
from hpcbench.tools.runner_generator.inference.signatures import split_commas, without_comments

Sizes = dict[str, int]
Axis = list[Sizes]  # values that some symbols take together
MOST_CASES = 1000
HEADING = "USER TASK CONTEXT"
FROM_USER = "user_task:production"
NUMBER = r"\d[\w.^]*(?:[ \t]*(?:\*\*|<<|[*+])[ \t]*\d[\w.]*)*"
# What would make the number before it only a part of what was meant: 1,024 or 64-128 or 4 million.
MORE = r" ?(?:[,/x×–-]|to|or|and)? ?\d\w*| (?:[kKMG]i?|million|thousand)\b(?![ \t]*(?:[=:∈]|in\b))"


def size_of(text: str, known: Mapping[str, int]) -> int:
    """Raises ValueError unless it is a whole number or arithmetic, in C or in Python."""
    text = re.sub(r"(?<=\d)[uUlL]+\b", "", text.strip())
    text = re.sub(r"(?<!/)/(?!/)", "//", text)
    return extent(re.sub(r"(?:^|(?<=\())(\w+) *<< *(\w+)(?=$|\))", r"\1 * 2**\2", text), known)


def task_block(text: str) -> str | None:
    """From the heading to the line of = that closes the block. Such a line right below the heading is its frame."""
    if (found := re.search(rf"^[\s#=*]{{0,200}}(?i:{HEADING}).*\n?(?:\s*={{3,}}[ \t]*\n)?", text, re.M)) is None:
        return None
    rest, end = text[found.end() :], r"^#{1,2} " if found[0].lstrip().startswith("#") else r"(?!)"
    return re.split(rf"^[ \t]*={{3,}}|{end}", rest, maxsplit=1, flags=re.MULTILINE)[0]


def sizes_from_text(text: str, symbols: Sequence[str], where: str) -> list[Sizes]:
    """`M=1, N=2` for each case, with lists such as `M=[1, 2]`; or `(M, N)` and then tuples."""
    spelled = _speller(symbols)
    try:
        for header in re.finditer(r"\(([A-Za-z_]\w*(?:\s*,\s*[A-Za-z_]\w*)+)\)", text):
            names = [spelled(name) for name in split_commas(header[1])]
            rows = [split_commas(row) for row in re.findall(r"[(\[]\s*(\d[^()\[\]]*)[)\]]", text[header.end() :])]
            if set(symbols) <= set(names) and rows:
                if odd := [row for row in rows if len(row) != len(names)]:
                    raise ValueError(f"({', '.join(odd[0])}) does not fit {header[0]}")
                cases = [dict(zip(names, row, strict=True)) for row in rows]
                return product([[{name: size_of(case[name], {}) for name in symbols} for case in cases]], where)
        groups: list[dict[str, Axis]] = [{}]
        pattern = rf"(\w+)[\"'`*]*[ \t]*(?:=|:|∈|\bin\b)[ \t]*(?:[\[{{]([^\[\]{{}}]*)[\]}}]|({NUMBER})({MORE})?)"
        for word, listed, single, more in re.findall(pattern, text):
            if (name := spelled(word)) not in symbols:
                continue
            if more:
                raise ValueError(f'"{single}{more}" is not plainly one number')
            groups += [{}] if name in groups[-1] else []
            groups[-1][name] = [{name: size_of(each, {})} for each in split_commas(listed or single.rstrip("."))]
        if missing := [name for name in symbols if not all(group.get(name) for group in groups)]:
            raise ValueError(f"a case has no {', '.join(missing)}")
    except ValueError as error:
        example = ", ".join(f"{name}=1024" for name in symbols)
        raise UserError(
            f"{where}: {error}. Write each case as {example}, and several sizes as [1024, 2048]."
            " An argument that is not a size takes --arg NAME=VALUE."
        ) from None
    return product([[case for group in groups for case in product(list(group.values()), where)]], where)


def sizes_from_file(path: Path, symbols: Sequence[str]) -> list[Sizes]:
    """Empty unless it gives every symbol. In Python, each function adds its own cases."""
    if path.suffix == ".py":
        tree = parse_python(read_text(path), shown(path))
        top = ast.Module([node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef)], [])
        names: dict[str, Any] = {}
        shared = list(_python_axes(top, names))
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        scopes = [[*own, *shared] for node in functions if (own := list(_python_axes(node, dict(names))))]
        scopes.append(shared)
    else:
        scopes = [list(_native_axes(without_comments(read_text(path))))]
    spelled = _speller(symbols)
    cases: list[Sizes] = []
    for axes in scopes:
        if cases and axes is scopes[-1]:  # the functions have used the module's values already
            break
        chosen, left = [], set(symbols)
        for axis in axes:
            if rows := [
                row for each in axis if (row := {spelled(k): v for k, v in each.items() if spelled(k) in left})
            ]:
                chosen.append(rows)
                left -= set.intersection(*map(set, rows))
        cases += [] if left else product(chosen, shown(path))
    return product([[{name: case[name] for name in symbols} for case in cases]], shown(path))


def _speller(symbols: Sequence[str]) -> Callable[[str], str]:
    """A name means the symbol that is spelled the same, else the only one that differs just in case."""

    def spelled(name: str) -> str:
        near = [symbol for symbol in symbols if symbol.lower() == name.lower()]
        return near[0] if len(near) == 1 else name

    return spelled


def product(axes: Sequence[Axis], where: str) -> list[Sizes]:
    """Each combination once, in order."""
    if math.prod(map(len, axes)) > MOST_CASES:
        raise UserError(f"{where}: more than {MOST_CASES:,} cases. Choose some with --shape.")
    cases = ({name: size for part in parts for name, size in part.items()} for parts in itertools.product(*axes))
    return list({tuple(sorted(case.items())): case for case in cases}.values())


def native_definitions(source: str) -> Iterator[tuple[str, str]]:
    """Each macro and initialised variable, with its text. A command-line argument counts as its default."""
    yield from re.findall(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(\S.*)", source, re.MULTILINE)
    declaration = (
        r"(?:^|[;{}])\s*(?:(?:static|const|constexpr)\s+)*(?:(?:unsigned|long|int|size_t|u?int\d+_t|dim3|auto)\s+)+"
    )
    for listed in re.findall(rf"{declaration}(?=([^;]{{1,1000}});)", source, re.MULTILINE):
        for each in split_commas(listed):
            if found := re.fullmatch(r"(\w+)\s*(?:=\s*(?:.*\bargc\b.*\?.*:)?(.+)|([({].*[)}]))", each, re.DOTALL):
                yield found[1], " ".join((found[2] or found[3]).split())


def _native_axes(source: str) -> Iterator[Axis]:
    for name, listed in re.findall(r"\bfor\s*\([\w ]+ (\w+)\s*:\s*\{([^{}]+)\}", source):
        with suppress(ValueError):
            yield [{name: size_of(each, {})} for each in split_commas(listed)]
    known: Sizes = {}
    for name, text in native_definitions(source):
        with suppress(ValueError):
            known[name] = size_of(text, known)
            yield [{name: known[name]}]


def _literal(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """None for whatever is not plain data."""
    match node:
        case ast.Name(id=name):
            return names.get(name)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item, names) for item in items]
        case ast.Constant(value=str() as text):
            return text
        case ast.Dict(keys=keys, values=values):
            return {
                k.value: _literal(v, names) for k, v in zip(keys, values, strict=True) if isinstance(k, ast.Constant)
            }
    with suppress(ValueError):
        return size_of(ast.unparse(node), {name: value for name, value in names.items() if isinstance(value, int)})
    return None


def _python_axes(scope: ast.AST, names: dict[str, Any]) -> Iterator[Axis]:
    """Loops and parametrised tests come before single values. Adds the scope's constants to `names`."""
    tables: list[tuple[Any, Any]] = []
    singles: list[tuple[Any, Any]] = []
    for node in sorted(ast.walk(scope), key=lambda each: getattr(each, "lineno", 0)):
        match node:
            case (
                ast.Assign(targets=[target, *_], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                data = names[ast.unparse(target)] = _literal(value, names)
                if isinstance(data, list) and data and all(isinstance(each, dict) for each in data):
                    tables.append((",".join(map(str, data[0])), [[each.get(key) for key in data[0]] for each in data]))
                singles.append((ast.unparse(target), [data]))
            case ast.For(target=target, iter=value):
                tables.append((ast.unparse(target), _literal(value, names)))
            case ast.Call(func=ast.Attribute(attr="parametrize"), args=[target, value, *_]):
                tables.append((_literal(target, names), _literal(value, names)))
            case ast.Call(keywords=keywords):
                given = {each.arg: each.value for each in keywords}
                if "x_names" in given and "x_vals" in given:  # triton.testing.Benchmark
                    tables.append((_literal(given["x_names"], names), _literal(given["x_vals"], names)))
    for header, rows in (*tables, *singles):
        columns = re.findall(r"\w+", str(header))
        if isinstance(rows, list) and rows:
            rows = [row if isinstance(row, list) and len(row) == len(columns) else [row] * len(columns) for row in rows]
            whole = [index for index in range(len(columns)) if all(isinstance(row[index], int) for row in rows)]
            yield [{columns[index]: row[index] for index in whole} for row in rows]

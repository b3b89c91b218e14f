"""Reading the sizes of a runner's cases: from the user's words, from Python, or from C++."""

import ast
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpcbench.core.cpp import without_comments
from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.kernels.expression import extent
from hpcbench.suites.common.python_files import parse_python
from hpcbench.tools.runner_generator.inference.brackets import split_commas

Sizes = dict[str, int]
Axis = list[Sizes]  # values that some symbols take together
MOST_CASES = 1000
HEADING = "USER TASK CONTEXT"
FROM_USER = "user_task:production"
HEADING_LINES = re.compile(rf"^[\s#=*]{{0,200}}(?i:{HEADING}).*\n?(?:\s*={{3,}}[ \t]*\n)?", re.MULTILINE)
NUMBER = r"\d[\w.^]*(?:[ \t]*(?:\*\*|<<|[*+])[ \t]*\d[\w.]*)*"
# What would make the number before it only a part of what was meant: 1,024 or 64-128 or 4 million.
MORE = r" ?(?:[,/x×–-]|to|or|and)? ?\d\w*| (?:[kKMG]i?|million|thousand)\b(?![ \t]*(?:[=:∈]|in\b))"
# As in `M=64`, `**m**: [1, 3]` or `N in {2, 4}`. The groups are the name, a list, a number, and MORE after that.
ASSIGNMENT = re.compile(rf"(\w+)[\"'`*]*[ \t]*(?:=|:|∈|\bin\b)[ \t]*(?:[\[{{]([^\[\]{{}}]*)[\]}}]|({NUMBER})({MORE})?)")
TABLE_HEADER = re.compile(r"\(([A-Za-z_]\w*(?:\s*,\s*[A-Za-z_]\w*)+)\)")  # as in (M, N)
TABLE_ROW = re.compile(r"[(\[]\s*(\d[^()\[\]]*)[)\]]")

MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(\S.*)", re.MULTILINE)
# Its group has all that one statement declares.
INTEGER_DECLARATION = re.compile(
    r"(?:^|[;{}])\s*(?:(?:static|const|constexpr)\s+)*(?:(?:unsigned|long|int|size_t|u?int\d+_t|dim3|auto)\s+)+"
    r"(?=([^;]{1,1000});)",
    re.MULTILINE,
)
# As in `n = 4`, `n = argc > 1 ? atoi(argv[1]) : 4` or `grid(2, 2)`.
INITIALISED = re.compile(
    r"(?P<name>\w+)\s*(?:=\s*(?:.*\bargc\b.*\?.*:)?(?P<value>.+)|(?P<arguments>[({].*[)}]))", re.DOTALL
)
RANGE_FOR = re.compile(r"\bfor\s*\([\w ]+ (\w+)\s*:\s*\{([^{}]+)\}")


def size_of(text: str, known: Mapping[str, int]) -> int:
    """Evaluate a whole number or arithmetic, in C or in Python. Raise ValueError for anything else."""
    text = re.sub(r"(?<=\d)[uUlL]+\b", "", text.strip())  # 1024UL
    text = re.sub(r"(?<!/)/(?!/)", "//", text)
    text = re.sub(r"(?:^|(?<=\())(\w+) *<< *(\w+)(?=$|\))", r"\1 * 2**\2", text)  # a shift that stands alone
    return extent(text, known)


def combine(axes: Sequence[Axis], where: str) -> list[Sizes]:
    """Return each combination of one entry from each axis, once, in order."""
    if math.prod(map(len, axes)) > MOST_CASES:
        raise UserError(f"{where}: more than {MOST_CASES:,} cases. Choose some with --shape.")
    cases = {}
    for parts in itertools.product(*axes):
        case = {name: size for part in parts for name, size in part.items()}
        cases[frozenset(case.items())] = case
    return list(cases.values())


def distinct(cases: list[Sizes], where: str) -> list[Sizes]:
    return combine([cases], where)


def _symbol_of(name: str, symbols: Sequence[str]) -> str:
    """Return the only symbol that differs from this name just in case. Failing that, the name stays as it is."""
    near = [symbol for symbol in symbols if symbol.lower() == name.lower()]
    return near[0] if len(near) == 1 else name


def task_block(text: str) -> str | None:
    """Return a task file's text from HEADING to the line of = that closes the block, or None if it has no HEADING.

    Such a line right below the heading is only its frame. Under a Markdown heading, the next one also ends the block.
    """
    heading = HEADING_LINES.search(text)
    if heading is None:
        return None
    end = r"^[ \t]*={3,}"
    if heading[0].lstrip().startswith("#"):
        end += r"|^#{1,2} "
    return re.split(end, text[heading.end() :], maxsplit=1, flags=re.MULTILINE)[0]


def sizes_from_text(text: str, symbols: Sequence[str], where: str) -> list[Sizes]:
    """Read cases as people write them: `(M, N)` and then tuples, or `M=1, N=2` for each, with lists like `M=[1, 2]`."""
    try:
        cases = _cases_of_table(text, symbols) or _cases_of_assignments(text, symbols, where)
    except ValueError as error:
        example = ", ".join(f"{name}=1024" for name in symbols)
        raise UserError(
            f"{where}: {error}. Write each case as {example}, and several sizes as [1024, 2048]."
            " An argument that is not a size takes --arg NAME=VALUE."
        ) from None
    return distinct(cases, where)


def _cases_of_table(text: str, symbols: Sequence[str]) -> list[Sizes]:
    for header in TABLE_HEADER.finditer(text):
        columns = [_symbol_of(name, symbols) for name in split_commas(header[1])]
        rows = [split_commas(row) for row in TABLE_ROW.findall(text[header.end() :])]
        if not rows or not set(symbols) <= set(columns):
            continue
        for row in rows:
            if len(row) != len(columns):
                raise ValueError(f"({', '.join(row)}) does not fit {header[0]}")
        cells = [dict(zip(columns, row, strict=True)) for row in rows]
        return [{name: size_of(row[name], {}) for name in symbols} for row in cells]
    return []


def _cases_of_assignments(text: str, symbols: Sequence[str], where: str) -> list[Sizes]:
    groups: list[dict[str, Axis]] = [{}]  # a symbol that comes again starts the next group
    for word, listed, single, more in ASSIGNMENT.findall(text):
        name = _symbol_of(word, symbols)
        if name not in symbols:
            continue
        if more:
            raise ValueError(f'"{single}{more}" is not plainly one number')
        if name in groups[-1]:
            groups.append({})
        values = split_commas(listed or single.rstrip("."))
        groups[-1][name] = [{name: size_of(value, {})} for value in values]
    missing = [name for name in symbols if not all(group.get(name) for group in groups)]
    if missing:
        raise ValueError(f"a case has no {', '.join(missing)}")
    return [case for group in groups for case in combine(list(group.values()), where)]


def sizes_from_file(path: Path, symbols: Sequence[str]) -> list[Sizes]:
    """Return the cases that a source's constants and loops give, or none unless they give every symbol."""
    where = shown(path)
    if path.suffix == ".py":
        cases = _cases_of_python(parse_python(read_text(path), where), symbols, where)
    else:
        cases = _cases_of_axes(list(_native_axes(without_comments(read_text(path)))), symbols, where)
    return distinct([{name: case[name] for name in symbols} for case in cases], where)


def _cases_of_python(tree: ast.Module, symbols: Sequence[str], where: str) -> list[Sizes]:
    """Let each function add its own cases, with the module's values for the rest. If none does, use the module's."""
    top_level = ast.Module([node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef)], [])
    constants: dict[str, Any] = {}
    module_axes = _python_axes(top_level, constants)
    cases = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            own_axes = _python_axes(node, dict(constants))
            if own_axes:
                cases += _cases_of_axes([*own_axes, *module_axes], symbols, where)
    return cases or _cases_of_axes(module_axes, symbols, where)


def _cases_of_axes(axes: Sequence[Axis], symbols: Sequence[str], where: str) -> list[Sizes]:
    """Take each symbol from the first axis that gives it, and combine those axes. Return none if a symbol has none."""
    chosen = []
    wanted = set(symbols)
    for axis in axes:
        rows = []
        for entry in axis:
            named = ((_symbol_of(name, symbols), size) for name, size in entry.items())
            row = {symbol: size for symbol, size in named if symbol in wanted}
            if row:
                rows.append(row)
        if rows:
            chosen.append(rows)
            wanted -= set.intersection(*map(set, rows))
    return [] if wanted else combine(chosen, where)


def native_definitions(source: str) -> Iterator[tuple[str, str]]:
    """Yield each macro and initialised integer with its text. A command-line argument counts as its default."""
    yield from MACRO.findall(source)
    for declarators in INTEGER_DECLARATION.findall(source):
        for declarator in split_commas(declarators):
            found = INITIALISED.fullmatch(declarator)
            if found:
                yield found["name"], " ".join((found["value"] or found["arguments"]).split())


def _native_axes(source: str) -> Iterator[Axis]:
    """Yield the loops over a list of numbers, and then the single values."""
    for name, listed in RANGE_FOR.findall(source):
        with suppress(ValueError):
            yield [{name: size_of(value, {})} for value in split_commas(listed)]
    known: Sizes = {}
    for name, text in native_definitions(source):
        with suppress(ValueError):
            known[name] = size_of(text, known)
            yield [{name: known[name]}]


def _literal(node: ast.expr, constants: Mapping[str, Any]) -> Any:
    """Return the value of plain data, or None for anything else."""
    match node:
        case ast.Name(id=name):
            return constants.get(name)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item, constants) for item in items]
        case ast.Constant(value=str() as text):
            return text
        case ast.Dict(keys=keys, values=values):
            entries = zip(keys, values, strict=True)
            return {key.value: _literal(value, constants) for key, value in entries if isinstance(key, ast.Constant)}
    try:
        return size_of(ast.unparse(node), {name: value for name, value in constants.items() if isinstance(value, int)})
    except ValueError:
        return None


def _python_axes(scope: ast.AST, constants: dict[str, Any]) -> list[Axis]:
    """Return the axes of loops and parametrised tests, then those of single values. Add the scope's `constants`."""
    tables: list[tuple[Any, Any]] = []  # each has something that spells its columns' names, and its rows
    singles: list[tuple[Any, Any]] = []
    for node in sorted(ast.walk(scope), key=lambda each: getattr(each, "lineno", 0)):
        match node:
            case (
                ast.Assign(targets=[target, *_], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                data = _literal(value, constants)
                constants[ast.unparse(target)] = data
                if isinstance(data, list) and data and all(isinstance(entry, dict) for entry in data):
                    keys = list(data[0])
                    tables.append((",".join(map(str, keys)), [[entry.get(key) for key in keys] for entry in data]))
                singles.append((ast.unparse(target), [data]))
            case ast.For(target=target, iter=value):
                tables.append((ast.unparse(target), _literal(value, constants)))
            case ast.Call(func=ast.Attribute(attr="parametrize"), args=[target, value, *_]):
                tables.append((_literal(target, constants), _literal(value, constants)))
            case ast.Call(keywords=keywords):
                given = {keyword.arg: keyword.value for keyword in keywords}
                if "x_names" in given and "x_vals" in given:  # triton.testing.Benchmark
                    tables.append((_literal(given["x_names"], constants), _literal(given["x_vals"], constants)))
    return [_axis_of(header, rows) for header, rows in (*tables, *singles) if isinstance(rows, list) and rows]


def _axis_of(header: object, rows: list[Any]) -> Axis:
    """Return a table's columns of whole numbers. A row that is a single value holds for every column."""
    columns = re.findall(r"\w+", str(header))
    rows = [row if isinstance(row, list) and len(row) == len(columns) else [row for _ in columns] for row in rows]
    whole = [index for index in range(len(columns)) if all(isinstance(row[index], int) for row in rows)]
    return [{columns[index]: row[index] for index in whole} for row in rows]

"""What can be read of a kernel's functions without compiling or running it."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from hpcbench.core.errors import UserError, unknown

INTEGER = re.compile(r"(unsigned|signed|short|long|int|char|bool|size_t|ptrdiff_t|u?int(\d+|ptr)_t| )+")
REAL = ("float", "double")
DTYPES = {
    **{"float": "float32", "double": "float64", "bool": "bool", "int": "int32", "short": "int16", "long": "int64"},
    **{"long long": "int64", "unsigned": "uint32", "unsigned int": "uint32", "unsigned char": "uint8"},
    **{f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **dict.fromkeys(("half", "__half", "_Float16"), "float16"),
    **dict.fromkeys(("__nv_bfloat16", "nv_bfloat16", "__hip_bfloat16", "hip_bfloat16"), "bfloat16"),
}
LEXEME = re.compile(r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL)
LAUNCH = re.compile(r"<<<|\bhipLaunchKernelGGL\b")


class ParameterKind(StrEnum):
    ARRAY = auto()
    INTEGER = auto()
    REAL = auto()
    STREAM = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class ParsedParameter:
    name: str
    kind: ParameterKind
    spelling: str = ""  # its C++ type
    dtype: str | None = None
    read_only: bool = False
    optional: bool = False


@dataclass(frozen=True)
class ParsedFunction:
    name: str
    parameters: tuple[ParsedParameter, ...]
    on_device: bool  # a __global__ or a triton.jit, which needs a grid
    launches: bool = False
    body: str = ""
    generics: tuple[str, ...] = ()  # its template's parameters


def without_comments(source: str, *, strings: bool = True) -> str:
    return LEXEME.sub(lambda found: " " if found[0][0] == "/" else found[0] if strings else '""', source)


def closing(text: str, start: int) -> int:
    """The index of the bracket that closes the one at `start`, or the end of the text."""
    depth = 0
    for found in re.compile(r"[(){}]").finditer(text, start):
        depth += 1 if found[0] in "({" else -1
        if depth == 0:
            return found.start()
    return len(text)


def split_commas(text: str, brackets: str = "([{") -> list[str]:
    parts, depth = [""], 0
    for character in text:
        depth += (character in brackets) - (character in brackets.translate(str.maketrans("([{<", ")]}>")))
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def native_functions(source: str) -> list[ParsedFunction]:
    """Those that it defines outside any class, by their names within their namespaces."""
    text = re.sub(r"^[ \t]*#(?:.*\\\n)*.*", "", without_comments(source, strings=False), flags=re.MULTILINE)
    text = re.sub(r"\b(?:__launch_bounds__|__attribute__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)", " ", text)
    aliases = dict(re.findall(r"\busing\s+(\w+)\s*=\s*([\w ]+);", text))
    aliases |= {name: meaning for meaning, name in re.findall(r"\btypedef\s+([\w ]+) (\w+)\s*;", text)}
    return list(_definitions(text, "", aliases))


def _definitions(text: str, scope: str, aliases: dict[str, str]) -> Iterator[ParsedFunction]:
    position = 0
    while (opening := text.find("{", position)) >= 0:
        end = closing(text, opening)
        head, body, position = text[position:opening].rpartition(";")[2].strip(), text[opening + 1 : end], end + 1
        if (space := re.fullmatch(r'namespace\s*([\w:]*)|extern\s*""', head)) and scope.count("::") < 20:
            yield from _definitions(body, f"{scope}{space[1]}::" if space[1] else scope, aliases)
        elif (found := re.fullmatch(r"([^(]*[\s*&>])(\w+)\s*\((.*)\)", head, re.DOTALL)) and "__device__" not in head:
            generics = re.match(r"template\s*<([^<>]*)>", found[1])
            names = [each.partition("=")[0].split()[-1] for each in split_commas(generics[1])] if generics else []
            listed = [each for each in split_commas(found[3], "([{<") if each != "void"]
            parameters = tuple(_parameter(each, aliases) for each in listed)
            on_device, launches = "__global__" in found[1], bool(LAUNCH.search(body))
            yield ParsedFunction(scope + found[2], parameters, on_device, launches, body, tuple(names))


def _parameter(text: str, aliases: dict[str, str]) -> ParsedParameter:
    text = re.sub(r"\b__restrict(__)?\b", " ", text.partition("=")[0]).strip()
    text = re.sub(r"(\w+)\s*\[\w*\]$", r"* \1", text)
    name = re.findall(r"\w*$", text)[0]
    words = (aliases.get(word, word) for word in re.findall(r"[\w:<>,]+|\S", text.removesuffix(name)))
    spelling = " ".join(words)
    base = " ".join(word for word in spelling.split() if word not in ("const", "*", "&")).removeprefix("std::")
    if "*" in spelling or re.fullmatch(r"((c10::)?optional<)?((torch|at)::)?Tensor>?", base):
        kind = ParameterKind.ARRAY if spelling.count("*") < 2 else ParameterKind.UNKNOWN
        return ParsedParameter(name, kind, spelling, DTYPES.get(base), read_only="const" in spelling.partition("*")[0])
    kinds = {
        ParameterKind.STREAM: base.endswith("Stream_t"),
        ParameterKind.REAL: base in REAL,
        ParameterKind.INTEGER: INTEGER.fullmatch(base),
    }
    return ParsedParameter(name, next((kind for kind, fits in kinds.items() if fits), ParameterKind.UNKNOWN), base)


def python_functions(tree: ast.Module) -> list[ParsedFunction]:
    defined = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    jitted = {node.name for node in defined if any(re.search(r"\bjit\b", ast.unparse(d)) for d in node.decorator_list)}
    functions = []
    for node in defined:
        body = "\n".join(map(ast.unparse, node.body))
        launches = any(re.search(rf"\b{name}\[", body) for name in jitted)
        parameters = tuple(_python_parameters(node, tree))
        functions.append(ParsedFunction(node.name, parameters, node.name in jitted, launches, body))
    return functions


def _python_parameters(node: ast.FunctionDef, tree: ast.Module) -> Iterator[ParsedParameter]:
    ordered, named = node.args.args, node.args.kwonlyargs
    optional = {each.arg for each in ordered[len(ordered) - len(node.args.defaults) :]}
    optional |= {each.arg for each, default in zip(named, node.args.kw_defaults, strict=True) if default}
    if len(node.decorator_list) > 1:  # an autotuner or a heuristic supplies these
        keys = (key for each in ast.walk(tree) if isinstance(each, ast.Dict) for key in each.keys)
        optional |= {str(key.value) for key in keys if isinstance(key, ast.Constant)}
    kinds = {
        "int": ParameterKind.INTEGER,
        "constexpr": ParameterKind.INTEGER,
        "float": ParameterKind.REAL,
        "Tensor": ParameterKind.ARRAY,
    }
    for each in (*ordered, *named):
        annotation = ast.unparse(each.annotation).rpartition(".")[2] if each.annotation else ""
        yield ParsedParameter(each.arg, kinds.get(annotation, ParameterKind.UNKNOWN), optional=each.arg in optional)


def choose(functions: Sequence[ParsedFunction], asked: str | None, where: str) -> ParsedFunction:
    """The host function that launches, since an answer may then change the launch too, else the device function."""
    name, _, listed = (asked or "").removesuffix(">").partition("<")
    if asked:
        fitting = [each for each in functions if name in (each.name, each.name.rpartition("::")[2])]
        if not fitting:
            raise unknown("function", name, [each.name for each in functions], where)
    else:
        hosts = [each for each in functions if each.launches and each.parameters and not _is_driver(each)]
        plain = [each for each in functions if not _is_driver(each)]
        fitting = hosts or [each for each in functions if each.on_device] or plain
    if len(fitting) != 1:
        names = ", ".join(each.name for each in fitting) or "none"
        raise UserError(f"{where}: cannot tell which function to run (found: {names}). Pass --function NAME.")
    return _instantiate(fitting[0], split_commas(listed), where)


def _is_driver(function: ParsedFunction) -> bool:
    """It brings its own data, so its arguments are not the kernel's."""
    return bool(re.match(r"main$|test|bench", function.name)) or "HostToDevice" in function.body


def _instantiate(function: ParsedFunction, values: list[str], where: str) -> ParsedFunction:
    if len(values) != len(function.generics) or not all(re.fullmatch(r"[\w: ]+", each) for each in values):
        wanted = f"{function.name}<{', '.join(function.generics)}>" if function.generics else function.name
        raise UserError(f"{where}: give each template parameter a value, as in --function '{wanted}'.")
    if not values:
        return function
    meanings = dict(zip(function.generics, values, strict=True))
    parameters = tuple(_parameter(f"{each.spelling} {each.name}", meanings) for each in function.parameters)
    return replace(function, name=f"{function.name}<{', '.join(values)}>", parameters=parameters)

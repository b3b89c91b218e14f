"""Reading a kernel's functions, in C++ or in Python, and choosing the one to run."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from hpcbench.core.cpp import COMMENT_OR_LITERAL, CppFunction, find_functions, find_type_aliases
from hpcbench.core.errors import UserError, unknown
from hpcbench.tools.runner_generator.inference.brackets import split_commas

INTEGER = re.compile(r"(unsigned|signed|short|long|int|char|bool|size_t|ptrdiff_t|u?int(\d+|ptr)_t| )+")
REAL = ("float", "double")
TENSOR = re.compile(r"((c10::)?optional<)?((torch|at)::)?Tensor>?")
DTYPES = {
    "float": "float32",
    "double": "float64",
    "bool": "bool",
    "int": "int32",
    "short": "int16",
    "long": "int64",
    "long long": "int64",
    "unsigned": "uint32",
    "unsigned int": "uint32",
    "unsigned char": "uint8",
    **{f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **dict.fromkeys(("half", "__half", "_Float16"), "float16"),
    **dict.fromkeys(("__nv_bfloat16", "nv_bfloat16", "__hip_bfloat16", "hip_bfloat16"), "bfloat16"),
}
LAUNCH = re.compile(r"<<<|\bhipLaunchKernelGGL\b")


class ParameterKind(StrEnum):
    ARRAY = auto()
    INTEGER = auto()
    REAL = auto()
    STREAM = auto()
    UNKNOWN = auto()


ANNOTATIONS = {  # of a Python parameter, without any module
    "int": ParameterKind.INTEGER,
    "constexpr": ParameterKind.INTEGER,
    "float": ParameterKind.REAL,
    "Tensor": ParameterKind.ARRAY,
}


@dataclass(frozen=True)
class ParsedParameter:
    name: str
    kind: ParameterKind
    spelling: str = ""  # its C++ type
    dtype: str | None = None  # of an array's elements
    read_only: bool = False
    optional: bool = False


@dataclass(frozen=True)
class ParsedFunction:
    name: str  # with its namespaces
    parameters: tuple[ParsedParameter, ...]
    on_device: bool  # a __global__ or a triton.jit, which needs a grid
    launches: bool = False  # it launches a device function
    body: str = ""
    template_parameters: tuple[str, ...] = ()


def unqualified(name: str) -> str:
    """Return a function's name without its namespaces and its template arguments."""
    return name.partition("<")[0].rpartition("::")[2]


def native_functions(source: str) -> list[ParsedFunction]:
    """Return the functions outside any class that the host can call or launch."""
    # An alias of a pointer or of a template is not followed: its parameter is then refused as unknown.
    aliases = {name: meaning for name, meaning in find_type_aliases(source).items() if re.fullmatch(r"[\w ]+", meaning)}
    functions = (function for function in find_functions(source) if "__device__" not in function.specifiers)
    return [_native_function(function, aliases) for function in functions]


def _native_function(function: CppFunction, aliases: Mapping[str, str]) -> ParsedFunction:
    body = COMMENT_OR_LITERAL.sub('""', function.body)  # a name within a string is no use of it
    parameters = [
        _native_parameter(parameter.name or f"arg{position}", parameter.type, aliases)
        for position, parameter in enumerate(function.parameters)
    ]
    return ParsedFunction(
        name=function.qualified_name,
        parameters=tuple(parameters),
        on_device="__global__" in function.specifiers,
        launches=bool(LAUNCH.search(body)),
        body=body,
        template_parameters=function.template_parameters or (),
    )


def _native_parameter(name: str, cpp_type: str, aliases: Mapping[str, str]) -> ParsedParameter:
    cpp_type = re.sub(r"\b__restrict(__)?\b", " ", cpp_type)
    cpp_type = re.sub(r"^([^\[]*)\[\w*\]$", r"\1 *", cpp_type)  # an array of one axis is a pointer
    spelling = " ".join(aliases.get(word, word) for word in re.findall(r"[\w:<>,]+|\S", cpp_type))
    base = " ".join(word for word in spelling.split() if word not in ("const", "*", "&")).removeprefix("std::")
    if "*" in spelling or TENSOR.fullmatch(base):
        is_plain = spelling.count("*") < 2 and "(" not in spelling  # not a pointer to pointers, rows or a function
        kind = ParameterKind.ARRAY if is_plain else ParameterKind.UNKNOWN
        read_only = "const" in spelling.partition("*")[0]
        return ParsedParameter(name, kind, spelling, DTYPES.get(base), read_only=read_only)
    if base.endswith("Stream_t"):
        return ParsedParameter(name, ParameterKind.STREAM, base)
    if base in REAL:
        return ParsedParameter(name, ParameterKind.REAL, base)
    if INTEGER.fullmatch(base):
        return ParsedParameter(name, ParameterKind.INTEGER, base)
    return ParsedParameter(name, ParameterKind.UNKNOWN, base)


def python_functions(tree: ast.Module) -> list[ParsedFunction]:
    """Return a module's top-level functions."""
    defined = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    jitted = {node.name for node in defined if _is_jitted(node)}
    functions = []
    for node in defined:
        body = "\n".join(map(ast.unparse, node.body))
        launches = any(re.search(rf"\b{name}\[", body) for name in jitted)
        parameters = tuple(_python_parameters(node, tree))
        functions.append(ParsedFunction(node.name, parameters, node.name in jitted, launches, body))
    return functions


def _is_jitted(function: ast.FunctionDef) -> bool:
    return any(re.search(r"\bjit\b", ast.unparse(decorator)) for decorator in function.decorator_list)


def _python_parameters(function: ast.FunctionDef, tree: ast.Module) -> Iterator[ParsedParameter]:
    signature = function.args
    first_default = len(signature.args) - len(signature.defaults)
    optional = {each.arg for each in signature.args[first_default:]}
    optional |= {each.arg for each, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if default}
    if len(function.decorator_list) > 1:  # an autotuner or a heuristic supplies those that a dict of the file names
        keys = (key for node in ast.walk(tree) if isinstance(node, ast.Dict) for key in node.keys)
        optional |= {str(key.value) for key in keys if isinstance(key, ast.Constant)}
    for each in (*signature.args, *signature.kwonlyargs):
        annotation = ast.unparse(each.annotation).rpartition(".")[2] if each.annotation else ""
        kind = ANNOTATIONS.get(annotation, ParameterKind.UNKNOWN)
        yield ParsedParameter(each.arg, kind, optional=each.arg in optional)


def choose_function(functions: Sequence[ParsedFunction], asked: str | None, where: str) -> ParsedFunction:
    """Return the function that --function names, as in `f<float>`, or else the only one that could be meant."""
    name, _, template_arguments = (asked or "").removesuffix(">").partition("<")
    if asked:
        candidates = [function for function in functions if name in (function.name, unqualified(function.name))]
        if not candidates:
            raise unknown("function", name, [function.name for function in functions], where)
    else:
        candidates = _likely_entry_points(functions)
    if len(candidates) != 1:
        names = ", ".join(function.name for function in candidates) or "none"
        raise UserError(f"{where}: cannot tell which function to run (found: {names}). Pass --function NAME.")
    return _instantiate(candidates[0], split_commas(template_arguments), where)


def _likely_entry_points(functions: Sequence[ParsedFunction]) -> list[ParsedFunction]:
    """Prefer host functions that launch, since an answer may then change the launch too, and next device functions."""
    callable_ = [function for function in functions if not _is_driver(function)]
    launchers = [function for function in callable_ if function.launches and function.parameters]
    on_device = [function for function in functions if function.on_device]
    return launchers or on_device or callable_


def _is_driver(function: ParsedFunction) -> bool:
    """Say whether a function brings its own data, so that its arguments are not the kernel's."""
    return bool(re.match(r"main$|test|bench", function.name)) or "HostToDevice" in function.body


def _instantiate(function: ParsedFunction, values: list[str], where: str) -> ParsedFunction:
    names = function.template_parameters
    if len(values) != len(names) or not all(re.fullmatch(r"[\w: ]+", value) for value in values):
        wanted = f"{function.name}<{', '.join(names)}>" if names else function.name
        raise UserError(f"{where}: give each template parameter a value, as in --function '{wanted}'.")
    if not values:
        return function
    meanings = dict(zip(names, values, strict=True))
    parameters = tuple(_native_parameter(each.name, each.spelling, meanings) for each in function.parameters)
    return replace(function, name=f"{function.name}<{', '.join(values)}>", parameters=parameters)

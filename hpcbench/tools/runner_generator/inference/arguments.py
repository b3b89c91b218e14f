"""Deciding what to pass for each parameter: from --arg, the signature, a call in a test, or the kernel's indexing."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcbench.core.errors import UserError, unknown
from hpcbench.core.files import read_text, shown
from hpcbench.kernels.expression import evaluate, extent
from hpcbench.suites.common.python_files import parse_python
from hpcbench.tools.runner_generator.inference.brackets import split_commas
from hpcbench.tools.runner_generator.inference.signatures import DTYPES, ParameterKind, ParsedFunction, ParsedParameter
from hpcbench.tools.runner_generator.request import ArrayArgument

SHORT_DTYPES = {"fp16": "float16", "half": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
KNOWN_DTYPES = {*DTYPES.values(), "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"}
ARRAY = re.compile(r"(?P<dtype>\w*)\[(?P<shape>.*)\](?::(?P<low>.+)\.\.(?P<high>.+))?")
VARIABLE = re.compile(r"(?<![\w.])[A-Za-z_]\w*\b(?!\s*\()")
RANGES = {"rand": ("0", "1"), "randn": (), "empty": (), "zeros": ("0", "0"), "ones": ("1", "1")}  # by torch's function
BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class Argument:
    """A scalar's value, or an array's description. Its texts are expressions over size symbols."""

    value: str = ""  # of a scalar
    dtype: str = ""
    shape: tuple[str, ...] | None = None  # None for a scalar
    range: tuple[str, ...] = ()

    @property
    def is_array(self) -> bool:
        return self.shape is not None

    @property
    def expressions(self) -> tuple[str, ...]:
        return (*(self.shape or ()), *self.range, self.value)


def symbols_in(expressions: Iterable[str]) -> list[str]:
    """Return the size symbols that these expressions use, each once, in order."""
    names = dict.fromkeys(name for expression in expressions for name in VARIABLE.findall(expression))
    return [name for name in names if name.lower() not in BOOLEANS]


def parse_flags(flags: Sequence[str], function: ParsedFunction) -> dict[str, Argument]:
    """Read each --arg, such as `x,y=float16[M,N]:0..1`."""
    known = [parameter.name for parameter in function.parameters]
    given = {}
    for flag in flags:
        listed, _, text = (part.strip() for part in flag.partition("="))
        names = split_commas(listed)
        array = ARRAY.fullmatch(text)
        if not names or not text or ("[" in text and not array):
            raise UserError(f"--arg {flag}: write NAME=VALUE, NAME=DTYPE[SHAPE] or NAME=DTYPE[SHAPE]:LOW..HIGH.")
        argument = _array_of_flag(array, flag) if array else Argument(text)
        for name in names:
            if name not in known:
                raise unknown("parameter", name, known, f"--arg {flag}: {function.name}")
            given[name] = argument
    return given


def _array_of_flag(array: re.Match[str], flag: str) -> Argument:
    dtype = SHORT_DTYPES.get(array["dtype"], array["dtype"])
    if dtype and dtype not in KNOWN_DTYPES:
        raise unknown("dtype", dtype, KNOWN_DTYPES, f"--arg {flag}")
    bounds = (array["low"], array["high"]) if array["low"] else ()
    return Argument(dtype=dtype, shape=tuple(split_commas(array["shape"])), range=bounds)


def arguments_of_call(path: Path, name: str, function: ParsedFunction) -> dict[str, Argument]:
    """Return what the first call of `name` in a Python file passes, where that is a constant or a new tensor."""
    tree = parse_python(read_text(path), shown(path))
    variables: dict[str, Argument | None] = {}
    for node in sorted(ast.walk(tree), key=lambda each: getattr(each, "lineno", 0)):
        if isinstance(node, ast.Assign):
            variables[ast.unparse(node.targets[0])] = _argument_of(node.value, variables)
        elif isinstance(node, ast.Call) and re.fullmatch(rf"([\w.]+\.)?{name}(\[.*\])?", ast.unparse(node.func)):
            passed = dict(zip((parameter.name for parameter in function.parameters), node.args, strict=False))
            passed |= {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
            arguments = {key: _argument_of(value, variables) for key, value in passed.items()}
            return {key: argument for key, argument in arguments.items() if argument}
    return {}


def _argument_of(node: ast.expr, variables: Mapping[str, Argument | None]) -> Argument | None:
    """Return what an expression makes, or None if that cannot be told."""
    match node:
        case ast.Constant(value=int() | float()) | ast.UnaryOp(operand=ast.Constant()):
            return Argument(ast.unparse(node))
        case ast.Name(id=name):
            known = variables.get(name)
            if name not in variables or (known and known.value.isdigit()):
                return Argument(name)  # a whole number may be a size, which the source of the shapes decides
            return known
        case ast.Call(func=ast.Attribute(attr="cuda" | "contiguous", value=tensor)):
            return _argument_of(tensor, variables)
        case ast.Call(func=ast.Attribute(attr=maker, value=ast.Name(id="torch")), args=[_, *_]):
            return _new_tensor(maker, node, variables)
    return None


def _new_tensor(maker: str, call: ast.Call, variables: Mapping[str, Argument | None]) -> Argument | None:
    """Read a call such as `torch.randn(M, N, dtype=torch.half)` or `torch.empty_like(x)`."""
    first = call.args[0]
    if maker.endswith("_like"):
        model = _argument_of(first, variables)
        if model is None:
            return None
        shape = model.shape
        dtype = model.dtype
    else:
        axes = first.elts if isinstance(first, ast.Tuple | ast.List) else call.args
        shape = tuple(map(ast.unparse, axes))
        dtype = "float32"
    for keyword in call.keywords:
        if keyword.arg == "dtype":
            dtype = ast.unparse(keyword.value).removeprefix("torch.")
    dtype = SHORT_DTYPES.get(dtype, dtype)
    bounds = RANGES.get(maker.removesuffix("_like"))
    if bounds is None or not shape or re.search(r"^\*|\.", "".join(shape)):  # such as *sizes or x.shape
        return None
    return Argument(dtype=dtype if dtype in KNOWN_DTYPES else "", shape=shape, range=bounds)


def arguments_by_indexing(function: ParsedFunction, kernels: Sequence[ParsedFunction]) -> dict[str, Argument]:
    """Give an array the shape [n] if the only kernel uses it just as a[i], and guards i by its parameter n."""
    if len(kernels) != 1:
        return {}
    kernel = kernels[0]
    same_names = r"\s*,\s*".join(parameter.name for parameter in kernel.parameters)
    if not function.on_device and not re.search(rf"[(,]\s*{same_names}\s*\)\s*;", function.body):
        return {}  # the host function does not pass its parameters on under their names
    integers = {parameter.name for parameter in kernel.parameters if parameter.kind is ParameterKind.INTEGER}
    arguments = {}
    for parameter in kernel.parameters:
        if parameter.kind is ParameterKind.ARRAY:
            bound = _only_bound(parameter.name, kernel.body)
            if bound and bound in integers:
                arguments[parameter.name] = Argument(shape=(bound,))
    return arguments


def _only_bound(array: str, body: str) -> str | None:
    """Return what the array's only index is compared with, if that is always the same."""
    indices = set(re.findall(rf"(?<![\w.]){array}\b(?:\s*\[\s*(\w+)\s*\])?", body))  # any other use gives ""
    if len(indices) != 1:
        return None
    bounds: set[str] = set(re.findall(rf"[(;]\s*{indices.pop()}\s*(?:<|>=)\s*([^;)]+?)\s*[;)]", body))
    return bounds.pop() if len(bounds) == 1 else None


def resolve_arguments(
    function: ParsedFunction, given: Mapping[str, Argument], inferred: Mapping[str, Argument]
) -> dict[str, Argument]:
    """Return an argument for each parameter that needs one, or raise UserError with the flags that are missing.

    The user's flags come before what was inferred. An integer that has neither is a size symbol of its own name.
    """
    resolved = {}
    needed_flags = []
    for parameter in function.parameters:
        name = parameter.name
        argument = given.get(name) or inferred.get(name)
        if parameter.kind is ParameterKind.STREAM or (parameter.optional and not argument):
            continue
        if parameter.kind is ParameterKind.UNKNOWN and parameter.spelling:
            raise UserError(
                f"{function.name} takes {name} as {parameter.spelling}, which a runner cannot make. Add a host function"
                " that takes arrays and numbers, and pass it as --function."
            )
        if argument is None and parameter.kind is ParameterKind.INTEGER:
            argument = Argument(name)
        if argument and argument.is_array and parameter.dtype:
            if argument.dtype not in ("", parameter.dtype):
                raise UserError(f"{name} is {parameter.dtype} in the source, not {argument.dtype}. Correct its --arg.")
            argument = replace(argument, dtype=parameter.dtype)
        needed = _needed_form(parameter, argument)
        if needed:
            needed_flags.append(f"--arg '{name}={needed}'")
        elif argument:
            resolved[name] = argument
    if needed_flags:
        raise UserError(
            f"the sources do not say what to pass to {function.name}. Add {' '.join(needed_flags)}. A SHAPE is like"
            " M,N; a VALUE is a number or arithmetic on sizes; whole numbers are drawn from LOW and below HIGH."
        )
    return resolved


def _needed_form(parameter: ParsedParameter, argument: Argument | None) -> str:
    """Return the form of the --arg that this parameter still needs, or nothing if its argument will do."""
    dtype = (argument and argument.dtype) or parameter.dtype or ""
    needs_range = "int" in dtype  # whole numbers are often indices, so no default is safe
    array_form = f"{dtype or 'DTYPE'}[SHAPE]"
    if needs_range:
        array_form += ":LOW..HIGH"

    if argument and not argument.is_array:
        return array_form if parameter.kind is ParameterKind.ARRAY else ""
    if parameter.kind is ParameterKind.REAL:
        return "VALUE"
    if argument is None:
        return array_form if parameter.kind is ParameterKind.ARRAY else f"{array_form} or VALUE"
    if not dtype or (needs_range and not argument.range):
        return array_form
    return ""


def argument_at(
    parameter: ParsedParameter, argument: Argument, sizes: Mapping[str, int]
) -> ArrayArgument | bool | int | float:
    """Evaluate an argument at one case's sizes."""
    try:
        if argument.is_array:
            return _array_at(argument, sizes)
        return _scalar_at(parameter, argument.value, sizes)
    except ValueError as error:
        raise UserError(f"{parameter.name}: {error}. Pass another --arg {parameter.name}=...") from None


def _array_at(argument: Argument, sizes: Mapping[str, int]) -> ArrayArgument:
    if argument.range:
        low, high = (evaluate(bound, sizes) for bound in argument.range)
    else:
        low, high = (0, 2) if argument.dtype == "bool" else (-1, 1)
    shape = tuple(extent(axis, sizes) for axis in argument.shape or ())
    if low > high or 0 in shape:
        raise ValueError(f"its shape or its range is empty at {dict(sizes)}")
    _check_fits(argument.dtype, low)
    _check_fits(argument.dtype, high if low == high else high - 1)
    return ArrayArgument(dtype=argument.dtype, shape=shape, range=(low, high))


def _scalar_at(parameter: ParsedParameter, expression: str, sizes: Mapping[str, int]) -> bool | int | float:
    if expression.lower() in BOOLEANS and parameter.kind is not ParameterKind.REAL:
        return BOOLEANS[expression.lower()]
    value = evaluate(expression, sizes)
    if parameter.kind is ParameterKind.INTEGER and value != int(value):
        raise ValueError(f"it is an integer, and {expression} is {value}")
    _check_fits(DTYPES.get(parameter.spelling, ""), value)
    if parameter.kind is ParameterKind.REAL:
        return float(value)
    if parameter.kind is ParameterKind.INTEGER:
        return int(value)
    return value


def _check_fits(dtype: str, value: float) -> None:
    """Raise ValueError for what an integer dtype cannot hold. A cast would change it, and say nothing."""
    if "int" in dtype and (value % 1 or not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max):
        raise ValueError(f"{dtype} cannot hold {value}")

"""What to pass for each parameter: from --arg, the signature, a call in a test, or how the kernel indexes it."""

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
from hpcbench.tools.runner_generator.inference.signatures import (
    DTYPES,
    ParameterKind,
    ParsedFunction,
    ParsedParameter,
    split_commas,
)
from hpcbench.tools.runner_generator.request import ArrayArgument

SHORT = {"fp16": "float16", "half": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
KNOWN = {
    *DTYPES.values(),
    *(f"float8_{kind}{end}" for kind in ("e4m3fn", "e5m2") for end in ("", "uz" if "fn" in kind else "fnuz")),
}
ARRAY = re.compile(r"(\w*)\[(.*)\](?::(.+)\.\.(.+))?")
RANGES = {"rand": ("0", "1"), "randn": (), "empty": (), "zeros": ("0", "0"), "ones": ("1", "1")}  # by torch's function
BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class Argument:
    """Its expressions are over size symbols."""

    value: str = ""  # of a scalar
    dtype: str = ""
    shape: tuple[str, ...] | None = None
    range: tuple[str, ...] = ()

    @property
    def expressions(self) -> tuple[str, ...]:
        return (*(self.shape or ()), *self.range, self.value)


def symbols_in(expressions: Iterable[str]) -> list[str]:
    names = (name for each in expressions for name in re.findall(r"(?<![\w.])[A-Za-z_]\w*\b(?!\s*\()", each))
    return [name for name in dict.fromkeys(names) if name.lower() not in BOOLEANS]


def parse_flags(flags: Sequence[str], function: ParsedFunction) -> dict[str, Argument]:
    given = {}
    for flag in flags:
        names, _, text = (part.strip() for part in flag.partition("="))
        if not split_commas(names) or not text or ("[" in text and not ARRAY.fullmatch(text)):
            raise UserError(f"--arg {flag}: write NAME=VALUE, NAME=DTYPE[SHAPE] or NAME=DTYPE[SHAPE]:LOW..HIGH.")
        argument = Argument(text)
        if found := ARRAY.fullmatch(text):
            if (dtype := SHORT.get(found[1], found[1])) and dtype not in KNOWN:
                raise unknown("dtype", dtype, KNOWN, f"--arg {flag}")
            argument = Argument("", dtype, tuple(split_commas(found[2])), found.group(3, 4) if found[3] else ())
        for name in split_commas(names):
            if name not in (known := [each.name for each in function.parameters]):
                raise unknown("parameter", name, known, f"--arg {flag}: {function.name}")
            given[name] = argument
    return given


def lent_by_call(path: Path, name: str, function: ParsedFunction) -> dict[str, Argument]:
    """What the first call in a Python file passes, where that is a constant or a new tensor of floats."""
    tree = parse_python(read_text(path), shown(path))
    made: dict[str, Argument | None] = {}
    for node in sorted(ast.walk(tree), key=lambda each: getattr(each, "lineno", 0)):
        if isinstance(node, ast.Assign):
            made[ast.unparse(node.targets[0])] = _argument_of(node.value, made)
        elif isinstance(node, ast.Call) and re.fullmatch(rf"([\w.]+\.)?{name}(\[.*\])?", ast.unparse(node.func)):
            passed = dict(zip((each.name for each in function.parameters), node.args, strict=False))
            passed |= {each.arg: each.value for each in node.keywords if each.arg}
            return {key: found for key, value in passed.items() if (found := _argument_of(value, made))}
    return {}


def _argument_of(node: ast.expr, made: Mapping[str, Argument | None]) -> Argument | None:
    match node:
        case ast.Constant(value=int() | float()) | ast.UnaryOp(operand=ast.Constant()):
            return Argument(ast.unparse(node))
        case ast.Name(id=name):  # a whole number may be a size, which the shapes' source decides
            known = made.get(name)
            return Argument(name) if name not in made or (known and known.value.isdigit()) else known
        case ast.Call(func=ast.Attribute(attr="cuda" | "contiguous", value=inner)):
            return _argument_of(inner, made)
        case ast.Call(func=ast.Attribute(attr=maker, value=ast.Name(id="torch")), args=[first, *_] as args):
            like = _argument_of(first, made) if maker.endswith("_like") else None
            named = next((ast.unparse(each.value) for each in node.keywords if each.arg == "dtype"), "")
            dtype = named.removeprefix("torch.") or (like.dtype if like else "float32")
            axes = first.elts if isinstance(first, ast.Tuple | ast.List) else args
            shape = (like and like.shape) if maker.endswith("_like") else tuple(map(ast.unparse, axes))
            dtype = SHORT.get(dtype, dtype)
            span = RANGES.get(maker.removesuffix("_like"))
            if span is not None and shape and not re.search(r"^\*|\.", "".join(shape)):
                return Argument("", dtype if dtype in KNOWN else "", shape, span)
    return None


def lent_by_indexing(function: ParsedFunction, kernels: Sequence[ParsedFunction]) -> dict[str, Argument]:
    """An array has shape [n] if the kernel uses it only as a[i], and guards i by its parameter n."""
    if len(kernels) != 1:
        return {}
    kernel = kernels[0]
    passed = r"\s*,\s*".join(each.name for each in kernel.parameters)
    if not function.on_device and not re.search(rf"[(,]\s*{passed}\s*\)\s*;", function.body):
        return {}
    sizes, lent = "|".join(each.name for each in kernel.parameters if each.kind is ParameterKind.INTEGER), {}
    for name in (each.name for each in kernel.parameters if each.kind is ParameterKind.ARRAY):
        uses = set(re.findall(rf"(?<![\w.]){name}\b(?:\s*\[\s*(\w+)\s*\])?", kernel.body))
        guards = re.findall(rf"[(;]\s*{min(uses)}\s*(?:<|>=)\s*([^;)]+?)\s*[;)]", kernel.body) if len(uses) == 1 else []
        if len(set(guards)) == 1 and sizes and re.fullmatch(sizes, guards[0]):
            lent[name] = Argument(shape=(guards[0],))
    return lent


def settle(
    function: ParsedFunction, given: Mapping[str, Argument], lent: Mapping[str, Argument]
) -> dict[str, Argument]:
    """A parameter that is an integer and has no value is a size symbol. Anything else unknown is refused."""
    settled, needed = {}, []
    for each in function.parameters:
        argument = given.get(each.name) or lent.get(each.name)
        if each.kind is ParameterKind.STREAM or (each.optional and not argument):
            continue
        if each.kind is ParameterKind.UNKNOWN and each.spelling:
            raise UserError(
                f"{function.name} takes {each.name} as {each.spelling}, which a runner cannot make. Add a host function"
                " that takes arrays and numbers, and pass it as --function."
            )
        if argument is None and each.kind is ParameterKind.INTEGER:
            argument = Argument(each.name)
        if argument and argument.shape is not None:
            if each.dtype and argument.dtype not in ("", each.dtype):
                raise UserError(f"{each.name} is {each.dtype} in the source, not {argument.dtype}. Correct its --arg.")
            argument = replace(argument, dtype=each.dtype or argument.dtype)
        if missing := _missing(each, argument):
            needed.append(f"--arg '{each.name}={missing}'")
        elif argument:
            settled[each.name] = argument
    if needed:
        raise UserError(
            f"the sources do not say what to pass to {function.name}. Add {' '.join(needed)}. A SHAPE is like M,N;"
            " a VALUE is a number or arithmetic on sizes; whole numbers are drawn from LOW and below HIGH."
        )
    return settled


def _missing(parameter: ParsedParameter, argument: Argument | None) -> str:
    """The form of the flag that is still needed, if any."""
    is_array = argument is not None and argument.shape is not None
    dtype = (argument and argument.dtype) or parameter.dtype or ""
    whole = "int" in dtype
    form = f"{dtype or 'DTYPE'}[SHAPE]{':LOW..HIGH' if whole else ''}"
    if argument is None:
        return {ParameterKind.ARRAY: form, ParameterKind.REAL: "VALUE"}.get(parameter.kind, f"{form} or VALUE")
    if is_array:
        return (
            "VALUE"
            if parameter.kind is ParameterKind.REAL
            else form
            if not dtype or (whole and not argument.range)
            else ""
        )
    return form if parameter.kind is ParameterKind.ARRAY else ""


def concrete(
    parameter: ParsedParameter, argument: Argument, sizes: Mapping[str, int]
) -> ArrayArgument | bool | int | float:
    try:
        if argument.shape is not None:
            default = (0, 2) if argument.dtype == "bool" else (-1, 1)
            low, high = (evaluate(each, sizes) for each in argument.range) if argument.range else default
            shape = tuple(extent(each, sizes) for each in argument.shape)
            if low > high or 0 in shape:
                raise ValueError(f"its shape or its range is empty at {dict(sizes)}")
            _check_fit(argument.dtype, low, high if low == high else high - 1)
            return ArrayArgument(dtype=argument.dtype, shape=shape, range=(low, high))
        word = argument.value.lower()
        if word in BOOLEANS and parameter.kind is not ParameterKind.REAL:
            return BOOLEANS[word]
        value = evaluate(argument.value, sizes)
        if parameter.kind is ParameterKind.INTEGER and value != int(value):
            raise ValueError(f"it is an integer, and {argument.value} is {value}")
        _check_fit(DTYPES.get(parameter.spelling, ""), value)
    except ValueError as error:
        raise UserError(f"{parameter.name}: {error}. Pass another --arg {parameter.name}=...") from None
    return (
        float(value)
        if parameter.kind is ParameterKind.REAL
        else int(value)
        if parameter.kind is ParameterKind.INTEGER
        else value
    )


def _check_fit(dtype: str, *values: float) -> None:
    """A cast would change an integer that does not fit, and say nothing."""
    for value in values if "int" in dtype else ():
        if value % 1 or not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            raise ValueError(f"{dtype} cannot hold {value}")

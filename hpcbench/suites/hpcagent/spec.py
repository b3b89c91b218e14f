"""The fields of an HPCAgent-Bench task's YAML file that hpcbench uses."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from hpcbench.suites.common.interface import ForeignRecord
from hpcbench.suites.common.numerical.shapes import declared_axes
from hpcbench.suites.common.numerical.task import Variable

NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
BOOLEANS = {"true": True, "false": False}


def _typed(value: Any) -> Any:
    """Convert the numbers and the booleans within a value. A document's scalars are all text."""
    if isinstance(value, dict):
        return {key: _typed(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_typed(each) for each in value]
    if isinstance(value, str) and NUMBER.fullmatch(value):
        return float(value) if re.search("[.eE]", value) else int(value)
    return BOOLEANS.get(str(value).lower(), value)


def _first_configuration(config: Any) -> Any:
    """Take the first choice of `config`, which lists whole configurations or gives each knob a value or a domain."""
    if isinstance(config, list):
        return config[0] if config else {}
    if isinstance(config, dict):
        return {name: _first_value(knob) for name, knob in config.items()}
    return config or {}


def _first_value(knob: Any) -> Any:
    if not isinstance(knob, dict):
        return knob
    if "value" in knob:
        return knob["value"]
    return next(iter(knob.get("domain") or ()), None)


def _axes(shape: Any) -> list[str] | None:
    return declared_axes(shape) if isinstance(shape, str) else None


def _array_or_its_shape(array: Any) -> Any:
    return {"shape": array} if isinstance(array, str) else array


TypedValues = Annotated[dict[Variable, Any], AfterValidator(_typed)]


class ArraySpec(ForeignRecord):
    shape: Annotated[list[str], BeforeValidator(_axes)]
    dtype: Variable | None = None
    dist: str = "uniform"
    domain: tuple[float, float] | None = None
    index_array: bool = False


class InitSpec(ForeignRecord):
    """It names an initialiser, or else declares the arrays and the scalars for the suite's runner to draw."""

    func_name: Variable | None = None
    input_args: tuple[Variable, ...] = ()
    output_args: tuple[Variable, ...] = ()
    arrays: dict[Variable, Annotated[ArraySpec, BeforeValidator(_array_or_its_shape)]] = {}
    scalars: TypedValues = {}
    dtypes: dict[Variable, Variable] = {}


class Taxonomy(ForeignRecord):
    dwarf: str = ""


class Fuzz(ForeignRecord):
    constraints: tuple[str, ...] = ()


class TaskSpec(ForeignRecord):
    name: str = ""
    short_name: str = ""
    level: int = Field(1, ge=1, le=3)
    module_name: Variable | None = None
    func_name: Variable | None = None
    parameters: dict[str, TypedValues]
    config: Annotated[TypedValues, BeforeValidator(_first_configuration)] = {}
    init: InitSpec
    input_args: tuple[Variable, ...] = ()
    array_args: tuple[Variable, ...] | None = None
    output_args: tuple[Variable, ...]
    constraints: tuple[str, ...] = ()
    fuzz: Fuzz = Fuzz()
    variants: TypedValues = {}
    sparse_layouts: dict[str, Any] = {}
    configurations: dict[str, Any] = {}
    taxonomy: Taxonomy = Taxonomy()

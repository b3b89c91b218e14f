"""HPCAgent-Bench: <task>.yaml describes a function beside it, and either its initialiser or its arrays."""

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from hpcbench.core.document import Document, read_yaml
from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.templates import fill
from hpcbench.core.terms import Preset, Track
from hpcbench.kernels.convention import Convention, ConventionParameter
from hpcbench.suites.common.interface import Adaptation, Draft, ForeignRecord, Skipped, inside, operator_name
from hpcbench.suites.common.numerical.adapting import adapt_files
from hpcbench.suites.common.numerical.shapes import declared_axes, names_in
from hpcbench.suites.common.numerical.task import Initialiser, NumpyTask, SourceModule, Values, Variable, read_presets

BENCHMARKS = "hpcagent_bench/benchmarks"
DRAWS = {"uniform": "uniform(-1000, 1000, {})", "normal": "normal(0, 1, {})", "lognormal": "lognormal(0, 0.5, {})"}
BY_NAME = {"datatype": "np.float64", "rng": "rng", "dist": "'uniform'"}  # what its judge gives an initialiser
REALS: dict[str, Literal["float32", "float64"]] = {"float32": "float32", "float64": "float64"}
FRAMEWORK = SourceModule(
    "hpcagent_bench/frameworks/framework.py", "from numpy import complex128 as np_complex, float64 as np_float\n"
)


def _typed(value: Any) -> Any:
    """A document's scalars are all text."""
    if isinstance(value, dict):
        return {key: _typed(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_typed(each) for each in value]
    if isinstance(value, str) and re.fullmatch(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?", value):
        return float(value) if re.search("[.eE]", value) else int(value)
    return {"true": True, "false": False}.get(str(value).lower(), value)


def _first_choice(config: Any) -> Any:
    """It lists whole configurations, or gives each knob a value or a domain."""
    if isinstance(config, list):
        return config[0] if config else {}
    if not isinstance(config, dict):
        return config or {}
    knobs = {name: knob if isinstance(knob, dict) else {"value": knob} for name, knob in config.items()}
    return {name: knob.get("value", next(iter(knob.get("domain") or [None]))) for name, knob in knobs.items()}


Typed = Annotated[dict[Variable, Any], AfterValidator(_typed)]


class ArraySpec(ForeignRecord):
    shape: Annotated[list[str], BeforeValidator(lambda shape: declared_axes(shape) if isinstance(shape, str) else None)]
    dtype: Variable | None = None
    dist: str = "uniform"
    domain: tuple[float, float] | None = None
    index_array: bool = False


class InitSpec(ForeignRecord):
    func_name: Variable | None = None
    input_args: tuple[Variable, ...] = ()
    output_args: tuple[Variable, ...] = ()
    arrays: dict[
        Variable, Annotated[ArraySpec, BeforeValidator(lambda it: {"shape": it} if isinstance(it, str) else it)]
    ] = {}
    scalars: Typed = {}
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
    parameters: dict[str, Typed]
    config: Annotated[Typed, BeforeValidator(_first_choice)] = {}
    init: InitSpec
    input_args: tuple[Variable, ...] = ()
    array_args: tuple[Variable, ...] | None = None
    output_args: tuple[Variable, ...]
    constraints: tuple[str, ...] = ()
    fuzz: Fuzz = Fuzz()
    variants: Typed = {}
    sparse_layouts: dict[str, Any] = {}
    configurations: dict[str, Any] = {}
    taxonomy: Taxonomy = Taxonomy()


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    files: dict[str, Path] = {}
    for file in sorted((adaptation.path / BENCHMARKS).rglob("*.yaml")):
        whole = file.relative_to(adaptation.path / BENCHMARKS).with_suffix("").as_posix()
        files[whole if file.stem in files else file.stem] = file
    if not files:
        raise UserError(
            f"{shown(adaptation.path)} has no task under {BENCHMARKS}/. Give the top folder of HPCAgent-Bench."
        )
    return adapt_files(adaptation, files, _read)


def _read(root: Path, name: str, file: Path) -> NumpyTask:
    if (track := file.relative_to(root / BENCHMARKS).parts[0]) not in list(Track):
        raise UserError(f"{shown(file)}: it is in no track. Move its folder under one of {', '.join(Track)}.")
    document = read_yaml(inside(root, file))
    spec = document.parse(TaskSpec)
    if spec.sparse_layouts:
        raise UserError(
            f"{document.where('sparse_layouts')}: it takes a SciPy matrix, and a kernel's arrays are dense."
        )
    stem = spec.module_name or file.stem
    own, plain = file.with_name(f"{stem}_numpy.py"), file.with_name(f"{stem}.py")
    module = SourceModule.read(root, own if own.exists() or not plain.exists() else plain)
    function = spec.func_name or (next(iter(module.functions)) if len(module.functions) == 1 else stem)
    if function not in module.functions:
        raise UserError(f'{document.where("func_name")}: {module.path} has no function "{function}".')
    presets = read_presets(spec.parameters, {each.value: each for each in Preset}, document.where("parameters"))
    sizes = list(next(iter(presets.values())))
    presets = {preset: {**spec.init.scalars, **values, **spec.config} for preset, values in presets.items()}
    values = next(iter(presets.values()))
    if spec.init.func_name:
        initialiser = _initialiser(
            spec, SourceModule.read(root, plain) if plain.exists() else module, spec.init.func_name
        )
    else:
        initialiser = _declared(spec, document, module, values)
    signature = module.functions[function]
    args = list(spec.input_args or (each.arg for each in signature.args))
    convention = _convention(spec, document, (spec.short_name or file.stem, file.stem, stem), args)
    while len(args) > len(signature.args) - len(signature.defaults) and args[-1] not in (*values, *initialiser.gives):
        args.pop()
    return NumpyTask(
        name=name,
        track=Track(track),
        level=spec.level,
        summary=spec.name or file.stem,
        operator=operator_name(spec.taxonomy.dwarf),
        presets=presets,
        sizes=sizes,
        module=module,
        function=function,
        args=args,
        outputs=spec.output_args,
        returns_outputs=True,
        initialiser=initialiser,
        stand_ins=[FRAMEWORK] * (FRAMEWORK.name in module.source + initialiser.module.source),
        shapes={name: array.shape for name, array in spec.init.arrays.items()},
        dtypes=spec.init.dtypes | {name: array.dtype for name, array in spec.init.arrays.items() if array.dtype},
        constraints=(*spec.constraints, *spec.fuzz.constraints),
        convention=convention,
    ).checked(document.where("init"))


def _convention(spec: TaskSpec, document: Document, stems: Sequence[str], args: Sequence[str]) -> Convention:
    """Its C ABI passes the arrays sorted by name, then the scalars and sizes sorted by name."""
    arrays = spec.init.arrays
    pointers = {*spec.output_args, *(spec.array_args or (name for name in args if name in arrays))}
    presets = [{**values, **spec.config} for name, values in spec.parameters.items() if name != "fuzzed"]
    in_shapes = {name for array in arrays.values() for axis in array.shape for name in names_in(axis)}
    symbols = {name for values in presets for name in values if name in in_shapes or not in_shapes}
    knobs = document.data.get("config")
    pinned = [name for name in spec.config if isinstance(knobs, dict) and "domain" not in knobs[name]]
    parameters = [
        ConventionParameter(name=name, index_array=name in arrays and arrays[name].index_array)
        for name in sorted(pointers)
    ]
    for name in sorted({*args, *symbols} - pointers):
        values = [each[name] for each in presets if name in each] or [spec.init.scalars.get(name, 0.0)]
        is_real = any(isinstance(value, float) for value in values)
        dtype = spec.init.dtypes.get(name, "float64" if is_real else "int64")
        parameters.append(ConventionParameter(name=name, dtype=REALS.get(dtype, "int64"), pinned=name in pinned))
    ending = f"_{next(iter(spec.configurations))}_fp64" if spec.configurations else "_fp64"
    functions = tuple(dict.fromkeys(f"{stem}{ending}".lower() for stem in stems))
    return Convention(functions=functions, parameters=tuple(parameters))


def _initialiser(spec: TaskSpec, module: SourceModule, function: str) -> Initialiser:
    signature = module.functions.get(function) or ast.arguments([], [], None, [], [], None, [])
    takes = [each.arg for each in (*signature.args, *signature.kwonlyargs)]
    offered = BY_NAME | ({"variant_spec": repr(next(iter(spec.variants.values())))} if spec.variants else {})
    extras = [f"{name}={value}" for name, value in offered.items() if name in takes or signature.kwarg]
    following = [each.arg for each in signature.args[len(spec.init.input_args) :]][:1]
    if following and following[0] not in (*BY_NAME, "variant_spec") and "datatype" not in takes and not signature.kwarg:
        extras.insert(0, BY_NAME["datatype"])  # an older initialiser takes it by position
    gives = spec.init.output_args or (*spec.init.arrays, *spec.init.scalars)
    return Initialiser(module=module, function=function, args=spec.init.input_args, gives=gives, extras=extras)


def _declared(spec: TaskSpec, document: Document, module: SourceModule, values: Values) -> Initialiser:
    """An initialiser that draws as the suite's runner does. A declared scalar hides a parameter of its name."""
    arrays = {name: array for name, array in spec.init.arrays.items() if name not in spec.init.scalars}
    entries = {
        name: repr(value)
        for name, value in spec.init.scalars.items()
        if value != values[name] or name in spec.parameters.get("S", ())
    }
    for name, array in arrays.items():
        shape = f"({', '.join(array.shape)}{',' * (len(array.shape) == 1)})"
        dtype = array.dtype or spec.init.dtypes.get(name, "float64")
        if array.dist not in DRAWS:
            raise UserError(f"{document.where('init', 'arrays', name, 'dist')}: not one of {', '.join(DRAWS)}.")
        if not ("float" in dtype or ("int" in dtype and not array.domain)):
            raise UserError(
                f"{document.where('init', 'arrays', name)}: only reals, and indices with no domain, are drawn."
            )
        if "int" not in dtype:
            entries[name] = (
                f"rng.{(f'uniform(*{array.domain}, {{}})' if array.domain else DRAWS[array.dist]).format(shape)}"
            )
        elif len(array.shape) == 1:
            entries[name] = f"rng.permutation({array.shape[0]}).astype({dtype!r})"
        else:
            entries[name] = f"rng.integers(0, max(2, min({shape})), {shape}, {dtype!r})"
    named = {name for array in arrays.values() for axis in array.shape for name in names_in(axis)}
    args = [name for name in values if name in named]
    source = fill(
        __file__,
        "declared.py",
        parameters=", ".join((*args, "rng")),
        entries="\n".join(f"        {entry}," for entry in entries.values()),
        single="[0]" * (len(entries) == 1),
    )
    drawn = SourceModule(f"{module.path.removesuffix('.py')}_inputs.py", source)
    return Initialiser(
        module=drawn, function="initialize", args=args, gives=list(entries), extras=["rng"], generated=True
    )

"""Reading an HPCAgent-Bench task from its YAML file and the Python files beside it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from hpcbench.core.document import Document, read_yaml
from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.terms import Preset, Track
from hpcbench.kernels.convention import Convention, ConventionParameter
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped, inside, operator_name
from hpcbench.suites.common.numerical.adapting import adapt_files
from hpcbench.suites.common.numerical.shapes import names_in
from hpcbench.suites.common.numerical.task import NumpyTask, SourceModule, read_presets
from hpcbench.suites.hpcagent.initialisers import declared_initialiser, own_initialiser
from hpcbench.suites.hpcagent.spec import TaskSpec

BENCHMARKS = "hpcagent_bench/benchmarks"
REALS: dict[str, Literal["float32", "float64"]] = {"float32": "float32", "float64": "float64"}
# The suite's files import their dtypes from its runner. This stub has what they need of it.
FRAMEWORK = SourceModule(
    "hpcagent_bench/frameworks/framework.py", "from numpy import complex128 as np_complex, float64 as np_float\n"
)


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    """Name a task by its file's stem, or by its whole path if an earlier task has that stem."""
    benchmarks = adaptation.path / BENCHMARKS
    files: dict[str, Path] = {}
    for file in sorted(benchmarks.rglob("*.yaml")):
        name = file.stem
        if name in files:
            name = file.relative_to(benchmarks).with_suffix("").as_posix()
        files[name] = file
    if not files:
        raise UserError(
            f"{shown(adaptation.path)} has no task under {BENCHMARKS}/. Give the top folder of HPCAgent-Bench."
        )
    return adapt_files(adaptation, files, _read)


def _read(root: Path, name: str, file: Path) -> NumpyTask:
    track = file.relative_to(root / BENCHMARKS).parts[0]
    if track not in list(Track):
        raise UserError(f"{shown(file)}: it is in no track. Move its folder under one of {', '.join(Track)}.")
    document = read_yaml(inside(root, file))
    spec = document.parse(TaskSpec)
    if spec.sparse_layouts:
        where = document.where("sparse_layouts")
        raise UserError(f"{where}: it takes a SciPy matrix, and a kernel's arrays are dense.")

    # The function is in STEM_numpy.py and the initialiser in STEM.py. Either file alone may hold both.
    stem = spec.module_name or file.stem
    numpy_file = file.with_name(f"{stem}_numpy.py")
    plain_file = file.with_name(f"{stem}.py")
    module = SourceModule.read(root, plain_file if plain_file.exists() and not numpy_file.exists() else numpy_file)
    function = spec.func_name
    if not function:
        function = next(iter(module.functions)) if len(module.functions) == 1 else stem
    if function not in module.functions:
        raise UserError(f'{document.where("func_name")}: {module.path} has no function "{function}".')

    presets = read_presets(spec.parameters, {preset.value: preset for preset in Preset}, document.where("parameters"))
    sizes = list(next(iter(presets.values())))
    presets = {preset: {**spec.init.scalars, **values, **spec.config} for preset, values in presets.items()}
    smallest = next(iter(presets.values()))
    if spec.init.func_name:
        initialiser_module = SourceModule.read(root, plain_file) if plain_file.exists() else module
        initialiser = own_initialiser(spec, initialiser_module, spec.init.func_name)
    else:
        initialiser = declared_initialiser(spec, document, module, smallest)

    signature = module.functions[function]
    args = list(spec.input_args or (each.arg for each in signature.args))
    convention = _convention(spec, document, (spec.short_name or file.stem, file.stem, stem), args)
    # The last arguments keep their defaults if nothing gives them a value.
    required = len(signature.args) - len(signature.defaults)
    while len(args) > required and args[-1] not in (*smallest, *initialiser.gives):
        args.pop()

    imports_framework = FRAMEWORK.name in module.source + initialiser.module.source
    arrays = spec.init.arrays
    task = NumpyTask(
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
        stubs=[FRAMEWORK] if imports_framework else [],
        shapes={name: array.shape for name, array in arrays.items()},
        dtypes=spec.init.dtypes | {name: array.dtype for name, array in arrays.items() if array.dtype},
        constraints=(*spec.constraints, *spec.fuzz.constraints),
        convention=convention,
    )
    return task.checked(document.where("init"))


def _convention(spec: TaskSpec, document: Document, stems: Sequence[str], args: Sequence[str]) -> Convention:
    """Return the suite's C ABI, which passes the arrays sorted by name, then the scalars and sizes sorted by name."""
    arrays = spec.init.arrays
    array_args = spec.array_args or [name for name in args if name in arrays]
    pointers = {*spec.output_args, *array_args}
    presets = [{**values, **spec.config} for name, values in spec.parameters.items() if name != "fuzzed"]
    in_shapes = {name for array in arrays.values() for axis in array.shape for name in names_in(axis)}
    symbols = {name for values in presets for name in values if name in in_shapes or not in_shapes}
    knobs = document.data.get("config")
    pinned = [name for name in spec.config if isinstance(knobs, dict) and "domain" not in knobs[name]]

    parameters = []
    for name in sorted(pointers):
        parameters.append(ConventionParameter(name=name, index_array=name in arrays and arrays[name].index_array))
    for name in sorted({*args, *symbols} - pointers):
        values = [preset[name] for preset in presets if name in preset] or [spec.init.scalars.get(name, 0.0)]
        is_real = any(isinstance(value, float) for value in values)
        dtype = spec.init.dtypes.get(name, "float64" if is_real else "int64")
        parameters.append(ConventionParameter(name=name, dtype=REALS.get(dtype, "int64"), pinned=name in pinned))

    ending = f"_{next(iter(spec.configurations))}_fp64" if spec.configurations else "_fp64"
    functions = tuple(dict.fromkeys(f"{stem}{ending}".lower() for stem in stems))
    return Convention(functions=functions, parameters=tuple(parameters))

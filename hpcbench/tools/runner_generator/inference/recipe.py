"""From a kernel's sources and the user's flags to everything that its runner must know."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpcbench.core.errors import UserError, unknown
from hpcbench.core.files import read_text, shown
from hpcbench.suites.common.python_files import parse_python
from hpcbench.suites.geak.task import DEVICE_CODE, SUPPORT
from hpcbench.tools.runner_generator.inference import arguments, shapes
from hpcbench.tools.runner_generator.inference.bench_program import read_bench
from hpcbench.tools.runner_generator.inference.geometry import find_geometry
from hpcbench.tools.runner_generator.inference.signatures import (
    ParameterKind,
    ParsedFunction,
    choose,
    native_functions,
    python_functions,
)
from hpcbench.tools.runner_generator.project import BINDING, Project, name_within
from hpcbench.tools.runner_generator.request import (
    LOOSEST_TOLERANCE,
    BuildKind,
    RecipeCase,
    RunnerRecipe,
    RunnerRequest,
)

TASK_FILES = ("task.md", "task.txt")
EXPORT = re.compile(
    r'\.(?:def|impl)\s*\(\s*"(\w+)[^"]*"\s*,\s*(?:torch::\w+\s*,\s*)?(?:TORCH_FN\(|&)?\s*([\w:]+)\s*[,)]'
)
FOR_MAKE = ("bench_args", "time_label", "result")
FOR_CALLS = ("function", "args", "grid", "block", "shared", "outputs", "flags")


def infer(request: RunnerRequest, project: Project) -> tuple[RunnerRecipe, ParsedFunction | None]:
    build, is_python = request.build or project.detect(), project.kernel.endswith(".py")
    if build is not BuildKind.EXTENSION and is_python != (build is BuildKind.TRITON):
        raise UserError(f"--build {build} does not fit {project.kernel}. Leave the flag out.")
    if unused := [name for name in (FOR_CALLS if build is BuildKind.MAKE else FOR_MAKE) if getattr(request, name)]:
        flag = unused[0].replace("_", "-") if unused[0] == "bench_args" else unused[0].replace("_", "-").rstrip("s")
        raise UserError(f"--{flag} does not apply to the build `{build}`. Drop it, or pass another --build.")
    for path in (each for each in (request.task, request.benchmark_file, request.test_file) if each):
        read_text(path)  # refused now, since another source of shapes could make it go unread
    if request.flags and is_python:
        raise UserError(f"--flag is for a compiler, and {project.kernel} is Python. Drop it.")
    if request.tolerance is not None and not 0 < request.tolerance <= LOOSEST_TOLERANCE:
        raise UserError(f"--tolerance must be above 0 and at most {LOOSEST_TOLERANCE}, which is GEAK's limit.")
    recipe = RunnerRecipe(
        build=build,
        language=project.language,
        kernel=project.kernel,
        tolerance=request.tolerance,
        flags=request.flags,
        sources=tuple(project.frozen(build)),
    )
    if build is BuildKind.MAKE:
        return _for_make(request, project, recipe), None
    code, where = project.code(project.kernel), shown(project.folder / project.kernel)
    defined = python_functions(parse_python(code, where)) if is_python else native_functions(code)
    if build is BuildKind.EXTENSION and not is_python:
        function, recipe = _exported(request, project, recipe, defined)
    else:
        function = choose(defined, request.function, where)
        recipe = recipe.model_copy(
            update={"function": function.name, "units": (f"{SUPPORT}/launch.cu",) * (not is_python)}
        )
    return _for_calls(request, project, recipe, function, defined), function


def _for_make(request: RunnerRequest, project: Project, recipe: RunnerRecipe) -> RunnerRecipe:
    if not project.makes_bench():
        raise UserError(f"{shown(project.folder)} has no Makefile with a target `bench`. Add one, or pass --folder.")
    bench = read_bench(request, "\n".join(map(project.code, project.native)))
    mains = [project.folder / name for name in project.native if re.search(r"\bmain\s*\(", project.code(name))]
    source, sizes = _find_shapes(request, project, bench.symbols, [*_lenders(request, project, "bench"), *mains])
    cases = tuple(
        RecipeCase(
            sizes=each, words=tuple(re.sub(r"\{(\w+)\}", lambda m: str(each.get(m[1], m[0])), w) for w in bench.words)
        )
        for each in sizes
    )
    return recipe.model_copy(
        update={"time": bench.time, "result": bench.result, "shapes_source": source, "cases": cases}
    )


def _exported(
    request: RunnerRequest, project: Project, recipe: RunnerRecipe, defined: list[ParsedFunction]
) -> tuple[ParsedFunction, RunnerRecipe]:
    if (binding := project.binding()) is None:
        raise UserError(f"no PYBIND11_MODULE or TORCH_LIBRARY binds {project.kernel}. Add one, or pass --build bare.")
    code = project.code(binding)
    by_name = {each.name.rpartition("::")[2]: each for each in (*defined, *native_functions(code))}
    exports = {name: by_name.get(target.rpartition("::")[2]) for name, target in EXPORT.findall(code)}
    listed = [replace(each, name=name, launches=False) for name, each in exports.items() if each]
    if not listed:
        raise UserError(f'{binding} exports no function that can be read. Bind a named one: m.def("run", &run).')
    function = choose(listed, request.function, shown(project.folder / binding))
    macro, name = BINDING.findall(code)[0]
    units = [f"{SUPPORT}/unit.cu"]
    if binding != project.kernel:
        if DEVICE_CODE.search(code) and not binding.endswith(".cu"):
            raise UserError(f"{binding} has device code too. Move that into {project.kernel}.")
        included = re.search(rf'#\s*include\s*"[^"]*\b{re.escape(Path(project.kernel).name)}"', code)
        units = [f"./{binding}"] if included else [*units, f"./{binding}"]
    module = name if macro == "PYBIND11_MODULE" and name != "TORCH_EXTENSION_NAME" else "runner_kernel"
    names = {"function": function.name, "module": module, "namespace": "" if macro == "PYBIND11_MODULE" else name}
    return function, recipe.model_copy(update=names | {"units": tuple(units)})


def _for_calls(
    request: RunnerRequest,
    project: Project,
    recipe: RunnerRecipe,
    function: ParsedFunction,
    defined: list[ParsedFunction],
) -> RunnerRecipe:
    native, name = not project.kernel.endswith(".py"), re.findall(r"\w+(?=<|$)", function.name)[0]
    lenders = _lenders(request, project, name)
    lent = arguments.lent_by_indexing(function, [each for each in defined if each.on_device]) if native else {}
    callers = [path for path in (*lenders, project.folder / project.kernel) if path.suffix == ".py"]
    lent |= next(filter(None, (arguments.lent_by_call(path, name, function) for path in callers)), {})
    settled = arguments.settle(function, arguments.parse_flags(request.args, function), lent)
    parameters = {each.name: each for each in function.parameters}
    arrays = [key for key, each in settled.items() if each.shape is not None]
    addresses = tuple(key for key in arrays if parameters[key].kind is ParameterKind.INTEGER)
    if addresses and recipe.build is not BuildKind.EXTENSION:
        raise UserError(f"{addresses[0]} is an integer, not an array. Pass --arg {addresses[0]}=VALUE.")
    geometry = find_geometry(request, function, project.code(project.kernel), native)
    used = [text for each in settled.values() for text in each.expressions]
    scalars = {key: each for key, each in settled.items() if each.shape is None}
    launch_only = [each for each in arguments.symbols_in(geometry.expressions) if each not in scalars]
    symbols = arguments.symbols_in((*used, *launch_only))
    source, sizes = _find_shapes(request, project, symbols, lenders, {settled[key].dtype for key in arrays})
    cases = []
    for each in sizes:
        values = {key: arguments.concrete(parameters[key], argument, each) for key, argument in settled.items()}
        grid, block, shared = geometry.at({key: v for key, v in values.items() if isinstance(v, int)} | each)
        cases.append(RecipeCase(sizes=each, arguments=values, grid=grid, block=block, shared=shared))
    found = {"addresses": addresses, "shapes_source": source, "cases": tuple(cases)}
    return recipe.model_copy(update=found | _reference(request, project, function, list(settled), arrays))


def _reference(
    request: RunnerRequest, project: Project, function: ParsedFunction, passed: list[str], arrays: list[str]
) -> dict[str, object]:
    """A Python function, which takes any of the kernel's arguments by name."""
    if odd := [name for name in request.outputs if name not in arrays]:
        raise unknown("array", odd[0], arrays, "--output")
    writable = [each.name for each in function.parameters if each.name in arrays and not each.read_only]
    scratch = {"scratch": tuple(name for name in writable if request.outputs and name not in request.outputs)}
    if not request.reference:
        return {**scratch}
    file, _, name = request.reference.rpartition(":")
    if not file.endswith(".py"):
        raise UserError(f"--reference {request.reference}: name a Python function, as in reference.py:softmax.")
    defined = {each.name: each for each in python_functions(parse_python(read_text(Path(file)), file))}
    if name not in defined:
        raise unknown("function", name, defined, file)
    taken = [each.name for each in defined[name].parameters if not each.optional or each.name in passed]
    if odd := [each for each in taken if each not in passed]:
        raise UserError(f"{file}: {name} takes {odd[0]}. Name its parameters as the kernel's: {', '.join(passed)}.")
    outputs = request.outputs or [each for each in writable if each not in taken] or writable
    return {"reference": (name_within(project.folder, Path(file)), name), "outputs": tuple(outputs), **scratch}


def _lenders(request: RunnerRequest, project: Project, function: str) -> list[Path]:
    """Benchmark files, then test files."""
    words = [function, Path(project.kernel).name]
    benchmarks = [request.benchmark_file] if request.benchmark_file else project.mentioning("bench", words)
    return [*benchmarks, *([request.test_file] if request.test_file else project.mentioning("test", words))]


def _find_shapes(
    request: RunnerRequest,
    project: Project,
    symbols: Sequence[str],
    files: Sequence[Path],
    dtypes: set[str] | None = None,
) -> tuple[str, list[shapes.Sizes]]:
    """The user's own words are never passed over for a file's."""
    if request.shapes:
        if not symbols:
            raise UserError("--shape: the kernel takes no size. Name its sizes in --arg or --bench-args.")
        named = {name.lower() for each in request.shapes for name in re.findall(r"(\w+)\s*=", each)}
        if odd := named - {name.lower() for name in symbols}:
            raise unknown("size", min(odd), symbols, "--shape")
        found = [case for each in request.shapes for case in shapes.sizes_from_text(each, symbols, f"--shape {each}")]
        return shapes.FROM_USER, shapes.product([found], "--shape")
    for task in (
        [request.task] if request.task else [project.folder / n for n in project.files if n.lower() in TASK_FILES]
    ):
        if (block := shapes.task_block(read_text(task))) is not None:
            stated = {arguments.SHORT.get(word, word) for word in re.findall(r"\w+", block.lower())} & arguments.KNOWN
            if dtypes and stated and not stated & dtypes:
                ours = f"the arrays are {', '.join(sorted(dtypes))}. Pass --arg NAME={min(stated)}[SHAPE] for each."
                raise UserError(f"{shown(task)} asks for {', '.join(sorted(stated))}, and {ours}")
            if not symbols:
                raise UserError(
                    f"{shown(task)} gives the shapes, and the kernel takes no size. Use them in --arg or --bench-args."
                )
            return shapes.FROM_USER, shapes.sizes_from_text(block, symbols, f"{shown(task)}: {shapes.HEADING}")
        if request.task:
            raise UserError(f"{shown(task)} has no {shapes.HEADING} block. Add one between lines of =, or drop --task.")
    tried = list(dict.fromkeys((*files, project.folder / project.kernel)))
    for path in tried:
        if cases := shapes.sizes_from_file(path, symbols):
            absolute = path.resolve()
            return str(
                absolute.relative_to(project.folder) if absolute.is_relative_to(project.folder) else absolute
            ), cases
        if path in (request.benchmark_file, request.test_file):
            tried = [path]
            break
    raise UserError(
        f"found no values for all of {', '.join(symbols)} in {', '.join(map(shown, tried))}. Pass"
        f" --shape {','.join(f'{name}=SIZE' for name in symbols)} for each case."
        " An argument that is not a size takes --arg NAME=VALUE."
    )

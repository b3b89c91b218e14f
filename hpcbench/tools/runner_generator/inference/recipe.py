"""Putting together a runner's recipe: its build, its function, its cases and its reference."""

import re
from dataclasses import replace
from pathlib import Path

from hpcbench.core.errors import UserError, unknown
from hpcbench.core.files import read_text, shown
from hpcbench.suites.common.python_files import parse_python
from hpcbench.suites.geak.task import DEVICE_CODE, SUPPORT
from hpcbench.tools.runner_generator.inference import arguments
from hpcbench.tools.runner_generator.inference.arguments import Argument
from hpcbench.tools.runner_generator.inference.bench_program import read_bench
from hpcbench.tools.runner_generator.inference.cases import example_files, find_sizes
from hpcbench.tools.runner_generator.inference.geometry import find_geometry
from hpcbench.tools.runner_generator.inference.signatures import (
    ParameterKind,
    ParsedFunction,
    choose_function,
    native_functions,
    python_functions,
    unqualified,
)
from hpcbench.tools.runner_generator.project import BINDING, Project, name_within
from hpcbench.tools.runner_generator.request import (
    LOOSEST_TOLERANCE,
    BuildKind,
    RecipeCase,
    RunnerRecipe,
    RunnerRequest,
)

# As in m.def("run", &run). The groups are the exported name and the function.
EXPORT = re.compile(
    r'\.(?:def|impl)\s*\(\s*"(\w+)[^"]*"\s*,\s*(?:torch::\w+\s*,\s*)?(?:TORCH_FN\(|&)?\s*([\w:]+)\s*[,)]'
)
# The flags that apply to only some builds, by their fields of RunnerRequest.
FLAGS_FOR_MAKE = {"bench_args": "--bench-args", "time_label": "--time-label", "result": "--result"}
FLAGS_FOR_CALLS = {
    "function": "--function",
    "args": "--arg",
    "grid": "--grid",
    "block": "--block",
    "shared": "--shared",
    "outputs": "--output",
    "flags": "--flag",
}


def infer_recipe(request: RunnerRequest, project: Project) -> tuple[RunnerRecipe, ParsedFunction | None]:
    """Return the recipe, and the function that the runner calls. There is none if it runs a ./bench."""
    build = request.build or project.detect_build()
    _check_flags(request, project, build)
    recipe = RunnerRecipe(
        build=build,
        language=project.language,
        kernel=project.kernel,
        tolerance=request.tolerance,
        flags=request.flags,
        sources=tuple(project.files_to_freeze(build)),
    )
    if build is BuildKind.MAKE:
        return _with_bench(request, project, recipe), None

    code = project.code(project.kernel)
    where = shown(project.folder / project.kernel)
    defined = python_functions(parse_python(code, where)) if project.is_python else native_functions(code)
    if build is BuildKind.EXTENSION and not project.is_python:
        function, recipe = _with_extension(request, project, recipe, defined)
    else:
        function = choose_function(defined, request.function, where)
        units = () if project.is_python else (f"{SUPPORT}/launch.cu",)
        recipe = recipe.model_copy(update={"function": function.name, "units": units})
    return _with_calls(request, project, recipe, function, defined), function


def _check_flags(request: RunnerRequest, project: Project, build: BuildKind) -> None:
    if build is not BuildKind.EXTENSION and project.is_python != (build is BuildKind.TRITON):
        raise UserError(f"--build {build} does not fit {project.kernel}. Leave the flag out.")
    foreign_flags = FLAGS_FOR_CALLS if build is BuildKind.MAKE else FLAGS_FOR_MAKE
    for field, flag in foreign_flags.items():
        if getattr(request, field):
            raise UserError(f"{flag} does not apply to the build `{build}`. Drop it, or pass another --build.")
    for path in (request.task, request.benchmark_file, request.test_file):
        if path:
            read_text(path)  # refused now, since another source of shapes could make it go unread
    if request.flags and project.is_python:
        raise UserError(f"--flag is for a compiler, and {project.kernel} is Python. Drop it.")
    if request.tolerance is not None and not 0 < request.tolerance <= LOOSEST_TOLERANCE:
        raise UserError(f"--tolerance must be above 0 and at most {LOOSEST_TOLERANCE}, which is GEAK's limit.")


def _with_bench(request: RunnerRequest, project: Project, recipe: RunnerRecipe) -> RunnerRecipe:
    """Add how to run ./bench, and its cases."""
    if not project.makes_bench():
        raise UserError(f"{shown(project.folder)} has no Makefile with a target `bench`. Add one, or pass --folder.")
    sources = {name: project.code(name) for name in project.native_files}
    bench = read_bench(request, "\n".join(sources.values()))
    mains = [project.folder / name for name, code in sources.items() if re.search(r"\bmain\s*\(", code)]
    files = [*example_files(request, project, "bench"), *mains]
    source, all_sizes = find_sizes(request, project, bench.symbols, files)
    cases = tuple(RecipeCase(sizes=sizes, words=bench.words_at(sizes)) for sizes in all_sizes)
    return recipe.model_copy(
        update={"time": bench.time, "result": bench.result, "shapes_source": source, "cases": cases}
    )


def _with_extension(
    request: RunnerRequest, project: Project, recipe: RunnerRecipe, defined: list[ParsedFunction]
) -> tuple[ParsedFunction, RunnerRecipe]:
    """Choose among the functions that a torch extension exports, and add how to build and load it."""
    binding = project.find_binding()
    if binding is None:
        raise UserError(f"no PYBIND11_MODULE or TORCH_LIBRARY binds {project.kernel}. Add one, or pass --build bare.")
    code = project.code(binding)
    by_name = {unqualified(function.name): function for function in (*defined, *native_functions(code))}
    targets = {name: unqualified(target) for name, target in EXPORT.findall(code)}
    exported = [
        replace(by_name[target], name=name, launches=False) for name, target in targets.items() if target in by_name
    ]
    if not exported:
        raise UserError(f'{binding} exports no function that can be read. Bind a named one: m.def("run", &run).')
    function = choose_function(exported, request.function, shown(project.folder / binding))

    macro, name = BINDING.findall(code)[0]
    is_pybind = macro == "PYBIND11_MODULE"
    update = {
        "function": function.name,
        "module": name if is_pybind and name != "TORCH_EXTENSION_NAME" else "runner_kernel",
        "namespace": "" if is_pybind else name,
        "units": _extension_units(project, binding, code),
    }
    return function, recipe.model_copy(update=update)


def _extension_units(project: Project, binding: str, binding_code: str) -> tuple[str, ...]:
    """Return the files to compile, so that the kernel is compiled exactly once. unit.cu includes it."""
    kernel_unit = f"{SUPPORT}/unit.cu"
    if binding == project.kernel:
        return (kernel_unit,)
    if DEVICE_CODE.search(binding_code) and not binding.endswith(".cu"):
        raise UserError(f"{binding} has device code too. Move that into {project.kernel}.")
    if re.search(rf'#\s*include\s*"[^"]*\b{re.escape(Path(project.kernel).name)}"', binding_code):
        return (f"./{binding}",)
    return (kernel_unit, f"./{binding}")


def _with_calls(
    request: RunnerRequest,
    project: Project,
    recipe: RunnerRecipe,
    function: ParsedFunction,
    defined: list[ParsedFunction],
) -> RunnerRecipe:
    """Add the cases, each with its arguments and its launch, and what their results are compared with."""
    examples = example_files(request, project, unqualified(function.name))
    inferred = _inferred_arguments(project, function, defined, examples)
    resolved = arguments.resolve_arguments(function, arguments.parse_flags(request.args, function), inferred)
    parameters = {parameter.name: parameter for parameter in function.parameters}
    arrays = [name for name, argument in resolved.items() if argument.is_array]
    addresses = tuple(name for name in arrays if parameters[name].kind is ParameterKind.INTEGER)
    if addresses and recipe.build is not BuildKind.EXTENSION:
        raise UserError(f"{addresses[0]} is an integer, not an array. Pass --arg {addresses[0]}=VALUE.")

    geometry = find_geometry(request, function, project.code(project.kernel), native=not project.is_python)
    expressions = [expression for argument in resolved.values() for expression in argument.expressions]
    # A launch may name a scalar argument. Any other name in it is one more size.
    scalars = resolved.keys() - arrays
    expressions += [name for name in arguments.symbols_in(geometry.expressions) if name not in scalars]
    dtypes = {resolved[name].dtype for name in arrays}
    source, all_sizes = find_sizes(request, project, arguments.symbols_in(expressions), examples, dtypes)

    cases = []
    for sizes in all_sizes:
        values = {name: arguments.argument_at(parameters[name], each, sizes) for name, each in resolved.items()}
        integers = {name: value for name, value in values.items() if isinstance(value, int)}
        grid, block, shared = geometry.at(integers | sizes)
        cases.append(RecipeCase(sizes=sizes, arguments=values, grid=grid, block=block, shared=shared))
    recipe = recipe.model_copy(update={"addresses": addresses, "shapes_source": source, "cases": tuple(cases)})
    return _with_reference(request, project, recipe, function, list(resolved), arrays)


def _inferred_arguments(
    project: Project, function: ParsedFunction, defined: list[ParsedFunction], examples: list[Path]
) -> dict[str, Argument]:
    """Return what the kernel's indexing shows, overridden by the first Python file that has a readable call."""
    inferred = {}
    if not project.is_python:
        inferred = arguments.arguments_by_indexing(function, [each for each in defined if each.on_device])
    for path in (*examples, project.folder / project.kernel):
        if path.suffix == ".py":
            passed = arguments.arguments_of_call(path, unqualified(function.name), function)
            if passed:
                return inferred | passed
    return inferred


def _with_reference(
    request: RunnerRequest,
    project: Project,
    recipe: RunnerRecipe,
    function: ParsedFunction,
    passed: list[str],
    arrays: list[str],
) -> RunnerRecipe:
    """Add which arrays are compared, and any --reference: a Python function that takes kernel arguments by name."""
    for name in request.outputs:
        if name not in arrays:
            raise unknown("array", name, arrays, "--output")
    writable = [each.name for each in function.parameters if each.name in arrays and not each.read_only]
    if request.outputs:
        recipe = recipe.model_copy(update={"scratch": tuple(name for name in writable if name not in request.outputs)})
    if not request.reference:
        return recipe

    file, _, reference = request.reference.rpartition(":")
    if not file.endswith(".py"):
        raise UserError(f"--reference {request.reference}: name a Python function, as in reference.py:softmax.")
    defined = {each.name: each for each in python_functions(parse_python(read_text(Path(file)), file))}
    if reference not in defined:
        raise unknown("function", reference, defined, file)
    taken = [each.name for each in defined[reference].parameters if not each.optional or each.name in passed]
    for name in taken:
        if name not in passed:
            raise UserError(
                f"{file}: {reference} takes {name}. Name its parameters as the kernel's: {', '.join(passed)}."
            )
    outputs = request.outputs or [name for name in writable if name not in taken] or writable
    update = {"reference": (name_within(project.folder, Path(file)), reference), "outputs": tuple(outputs)}
    return recipe.model_copy(update=update)

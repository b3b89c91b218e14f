"""`runner new`: making a kernel's folder a GEAK task."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.terms import Language
from hpcbench.judge.build.gpu.recipes import INCLUDE
from hpcbench.suites.geak.task import COMMANDMENT, SHAPES_SOURCE, SUPPORT
from hpcbench.tools.runner_generator.inference.recipe import infer_recipe
from hpcbench.tools.runner_generator.inference.signatures import ParameterKind, ParsedFunction
from hpcbench.tools.runner_generator.project import WRITTEN, Project, name_within
from hpcbench.tools.runner_generator.request import BuildKind, RunnerRecipe, RunnerRequest

HERE = Path(__file__).parent
ORIGINAL = f"{SUPPORT}/original"
CELL_MEMBERS = {ParameterKind.ARRAY: "address", ParameterKind.INTEGER: "integer", ParameterKind.REAL: "real"}


def new_runner(request: RunnerRequest) -> tuple[Path, RunnerRecipe]:
    """Write a runner, and return its folder and its recipe. Nothing is written unless everything can be."""
    project = Project.around(request)
    existing = [name for name in WRITTEN if os.path.lexists(project.folder / name)]
    if existing and not request.force:
        raise UserError(
            f"{shown(project.folder)} already has {', '.join(existing)}. Pass --force to replace them, which also makes"
            " today's kernel the frozen original."
        )
    recipe, function = infer_recipe(request, project)
    files = _files(request, project, recipe, function)
    with tempfile.TemporaryDirectory(dir=project.folder, prefix=".runner-") as scratch:
        draft = Path(scratch)
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(content, draft / name)
            else:
                (draft / name).write_text(content, encoding="utf-8")
        (draft / "run.sh").chmod(0o755)
        for name in WRITTEN:
            if name in existing:
                (project.folder / name).rename(draft / f"old-{name}")
            (draft / name).rename(project.folder / name)
    return project.folder, recipe


def _files(
    request: RunnerRequest, project: Project, recipe: RunnerRecipe, function: ParsedFunction | None
) -> dict[str, str | Path]:
    """Return each file to write: its text, or the file that it is a copy of."""
    originals, compared_with = _originals(request, project, recipe)
    rule = _rule_for_answers(recipe, function)
    files: dict[str, str | Path] = {
        COMMANDMENT: _render(COMMANDMENT, kernel=project.kernel, rule=rule, against=compared_with),
        "runner.py": HERE / "templates/runner.py.template",
        "run.sh": _render("run.sh", kernel_folder=shlex.quote(str(Path(project.kernel).parent))),
        SHAPES_SOURCE: f"{recipe.shapes_source}\n",
        f"{SUPPORT}/task.json": recipe.model_dump_json(indent=1) + "\n",
    }
    modes = ("calling", "loading") if function else ("program",)
    for module in ("__init__", "building", *modes):
        files[f"{SUPPORT}/{module}.py"] = HERE / SUPPORT / f"{module}.py"
    for name, path in originals.items():
        files[f"{ORIGINAL}/{name}"] = path

    if function and recipe.build is BuildKind.BARE:
        files[f"{SUPPORT}/launch.cu"] = _render(
            "launch.cu",
            kernel=project.kernel,
            runtime=recipe.language.value,
            function=function.name,
            on_device=function.on_device,
            arguments=_launch_arguments(function),
        )
    elif recipe.units:
        files[f"{SUPPORT}/unit.cu"] = _render("unit.cu", kernel=project.kernel, runtime=recipe.language.value)
    if recipe.language is Language.HIP:  # so that it also builds for an NVIDIA GPU
        for header in (INCLUDE / "nvidia/hip").glob("*.h"):
            files[f"{SUPPORT}/include/hip/{header.name}"] = header
        if recipe.build is BuildKind.MAKE:
            files[f"{SUPPORT}/bin/hipcc"] = HERE / "templates/hipcc.template"
    return files


def _originals(request: RunnerRequest, project: Project, recipe: RunnerRecipe) -> tuple[dict[str, Path], str]:
    """Return the files to freeze, by their names in the task, and a phrase for what results are compared with."""
    originals = {name: project.folder / name for name in recipe.sources}
    if recipe.reference:
        file, function = recipe.reference
        originals[file] = project.folder / file
        return originals, f"a frozen copy of `{file}:{function}`"
    if request.reference:  # ./bench is built a second time, around another kernel
        reference = Path(request.reference)
        if not reference.is_file() or request.reference.endswith(".py"):
            raise UserError(f"--reference {request.reference}: for a Makefile, name a source to build as the kernel.")
        originals[project.kernel] = reference
        return originals, f"./bench built on a frozen copy of `{name_within(project.folder, reference)}`"
    return originals, "a frozen copy of the original kernel"


def _rule_for_answers(recipe: RunnerRecipe, function: ParsedFunction | None) -> str:
    if function is None:
        return "Keep what ./bench takes and prints."
    rule = f"Keep the name and parameters of `{recipe.function}`."
    if function.on_device:
        rule += f" Its launch is fixed by the cases in {SUPPORT}/task.json."
    return rule


def _launch_arguments(function: ParsedFunction) -> list[str]:
    """Return the expression by which launch.cu takes each argument out of its cell."""
    expressions = []
    cell = 0
    for parameter in function.parameters:
        if parameter.kind is ParameterKind.STREAM:
            expressions.append("0")  # the default stream, which has no cell
        else:
            expressions.append(f"({parameter.spelling})cells[{cell}].{CELL_MEMBERS[parameter.kind]}")
            cell += 1
    return expressions


def _render(name: str, **values: object) -> str:
    jinja = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return jinja.from_string(read_text(HERE / f"templates/{name}.template")).render(values)

"""`runner new`: making a kernel's folder a GEAK task."""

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
from hpcbench.tools.runner_generator.inference.recipe import infer
from hpcbench.tools.runner_generator.inference.signatures import ParameterKind, ParsedFunction
from hpcbench.tools.runner_generator.project import WRITTEN, Project, name_within
from hpcbench.tools.runner_generator.request import BuildKind, RunnerRecipe, RunnerRequest

HERE = Path(__file__).parent
ORIGINAL = f"{SUPPORT}/original"
CELLS = {ParameterKind.ARRAY: "address", ParameterKind.INTEGER: "integer", ParameterKind.REAL: "real"}


def new_runner(request: RunnerRequest) -> tuple[Path, RunnerRecipe]:
    """Nothing is written unless everything can be."""
    project = Project.around(request)
    taken = [name for name in WRITTEN if (path := project.folder / name).exists() or path.is_symlink()]
    if taken and not request.force:
        raise UserError(
            f"{shown(project.folder)} already has {', '.join(taken)}. Pass --force to replace them, which also makes"
            " today's kernel the frozen original."
        )
    recipe, function = infer(request, project)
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
            if name in taken:
                (project.folder / name).rename(draft / f"old-{name}")
            (draft / name).rename(project.folder / name)
    return project.folder, recipe


def _files(
    request: RunnerRequest, project: Project, recipe: RunnerRecipe, function: ParsedFunction | None
) -> dict[str, str | Path]:
    """Each one's text, or the file that it is a copy of."""
    frozen = {name: project.folder / name for name in (*recipe.sources, *(recipe.reference or ())[:1])}
    against = "a frozen copy of the original kernel"
    if recipe.reference:
        against = f"a frozen copy of `{':'.join(recipe.reference)}`"
    elif request.reference:  # ./bench is built a second time, around another kernel
        if not Path(request.reference).is_file() or request.reference.endswith(".py"):
            raise UserError(f"--reference {request.reference}: for a Makefile, name a source to build as the kernel.")
        frozen[project.kernel] = Path(request.reference)
        against = f"./bench built on a frozen copy of `{name_within(project.folder, Path(request.reference))}`"
    rule = (
        f"Keep the name and parameters of `{recipe.function}`." if function else "Keep what ./bench takes and prints."
    )
    if function and function.on_device:
        rule += f" Its launch is fixed by the cases in {SUPPORT}/task.json."
    modules = ("calling", "loading") if function else ("program",)
    native = {"kernel": project.kernel, "runtime": recipe.language.value}
    files: dict[str, str | Path] = {
        COMMANDMENT: _render(COMMANDMENT, kernel=project.kernel, rule=rule, against=against),
        "runner.py": HERE / "templates/runner.py.template",
        "run.sh": _render("run.sh", kernel_folder=shlex.quote(str(Path(project.kernel).parent))),
        SHAPES_SOURCE: f"{recipe.shapes_source}\n",
        f"{SUPPORT}/task.json": recipe.model_dump_json(indent=1) + "\n",
        **{f"{SUPPORT}/{name}.py": HERE / SUPPORT / f"{name}.py" for name in ("__init__", "building", *modules)},
        **{f"{ORIGINAL}/{name}": path for name, path in frozen.items()},
    }
    if function and recipe.build is BuildKind.BARE:
        call = {"function": function.name, "on_device": function.on_device, "arguments": _cells(function)}
        files[f"{SUPPORT}/launch.cu"] = _render("launch.cu", **native, **call)
    elif recipe.units:
        files[f"{SUPPORT}/unit.cu"] = _render("unit.cu", **native)
    if recipe.language is Language.HIP:
        files |= {f"{SUPPORT}/include/hip/{path.name}": path for path in (INCLUDE / "nvidia/hip").glob("*.h")}
        files |= {f"{SUPPORT}/bin/hipcc": HERE / "templates/hipcc.template"} if recipe.build is BuildKind.MAKE else {}
    return files


def _cells(function: ParsedFunction) -> list[str]:
    """Each argument, as launch.cu takes it out of its cell. A stream is the default one."""
    passed = [each for each in function.parameters if each.kind is not ParameterKind.STREAM]
    return [
        f"({each.spelling})cells[{passed.index(each)}].{CELLS[each.kind]}" if each in passed else "0"
        for each in function.parameters
    ]


def _render(name: str, **values: object) -> str:
    jinja = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return jinja.from_string(read_text(HERE / f"templates/{name}.template")).render(values)

"""Reading an NPBench task's JSON file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from hpcbench.core.document import Keys, validate
from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.terms import Preset, Track
from hpcbench.suites.common.interface import Adaptation, Draft, ForeignRecord, Skipped, inside, operator_name
from hpcbench.suites.common.json_files import parse_json
from hpcbench.suites.common.numerical.adapting import adapt_files
from hpcbench.suites.common.numerical.task import Initialiser, NumpyTask, SourceModule, Variable, read_presets

PRESETS = {"S": Preset.S, "M": Preset.M, "L": Preset.L, "paper": Preset.XL}
RELATIVE = 1e-5  # NPBench's default tolerance


class InitInfo(ForeignRecord):
    func_name: Variable
    input_args: tuple[Variable, ...]
    output_args: tuple[Variable, ...]


class Benchmark(ForeignRecord):
    name: str = ""
    relative_path: str
    module_name: Variable
    func_name: Variable
    kind: str = ""
    dwarf: str = ""
    parameters: dict[str, dict[Variable, Any]]
    init: InitInfo | None = None
    input_args: tuple[Variable, ...]
    output_args: tuple[Variable, ...] = ()
    rtol: float | None = Field(None, gt=0, lt=1)


class BenchInfo(ForeignRecord):
    benchmark: Benchmark


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    files = {file.stem: file for file in adaptation.path.glob("bench_info/*.json")}
    if not files:
        raise UserError(f"{shown(adaptation.path)} has no bench_info/*.json. Give the top folder of NPBench.")
    return adapt_files(adaptation, files, _read)


def _read(root: Path, name: str, file: Path) -> NumpyTask:
    text = read_text(inside(root, file))

    def where(keys: Keys) -> str:
        """Name the file, the first line that has the last of these keys, and the keys."""
        if not keys:
            return f"{shown(file)}:1"
        found = re.search(rf'"{re.escape(str(keys[-1]))}"\s*:', text)
        line = text.count("\n", 0, found.start()) + 1 if found else 1
        return f"{shown(file)}:{line}: {'.'.join(map(str, keys))}"

    info = validate(BenchInfo, parse_json(text, shown(file)), where).benchmark
    try:
        folder = inside(root, Path("npbench/benchmarks", info.relative_path))
    except ValueError as error:
        raise UserError(f"{where(('benchmark', 'relative_path'))}: {error}.") from None
    presets = read_presets(info.parameters, PRESETS, where(("benchmark", "parameters")))
    initialiser = None
    if info.init:
        initialiser = Initialiser(
            module=SourceModule.read(root, folder / f"{info.module_name}.py"),
            function=info.init.func_name,
            args=info.init.input_args,
            gives=info.init.output_args,
        )
    is_deep_learning = "deep_learning" in folder.parts[len(root.parts) :]
    task = NumpyTask(
        name=name,
        track=Track.MACHINE_LEARNING if is_deep_learning else Track.SCIENTIFIC_COMPUTING,
        level=2 if info.kind == "microapp" else 1,
        summary=info.name or file.stem,
        operator=operator_name(info.dwarf),
        presets=presets,
        sizes=list(next(iter(presets.values()))),
        module=SourceModule.read(root, folder / f"{info.module_name}_numpy.py"),
        function=info.func_name,
        args=info.input_args,
        outputs=info.output_args,
        returns_outputs=False,
        initialiser=initialiser,
        tolerance=info.rtol,
        suite_tolerance=RELATIVE,
    )
    return task.checked(where(("benchmark", "input_args")))

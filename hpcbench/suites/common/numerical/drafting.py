"""A task's kernel: its manifest, its reference.py, and the suite's own code to check that against."""

from collections.abc import Mapping, Sequence
from textwrap import indent
from typing import Any

from hpcbench.core.templates import fill
from hpcbench.core.terms import Preset, SuiteProtocol
from hpcbench.kernels.loading import MOST_PARAMETERS
from hpcbench.kernels.manifest import Intent
from hpcbench.suites.common.interface import Adaptation, Draft
from hpcbench.suites.common.native.cases import OWN
from hpcbench.suites.common.numerical.arguments import KernelArg, NameChooser, choose_args
from hpcbench.suites.common.numerical.convention import convention_entry
from hpcbench.suites.common.numerical.presets import PresetSizes, choose_presets
from hpcbench.suites.common.numerical.probing import Key, NumpyProber
from hpcbench.suites.common.numerical.seeding import choose_seeding
from hpcbench.suites.common.numerical.shapes import substituted
from hpcbench.suites.common.numerical.sizing import Sizing
from hpcbench.suites.common.numerical.sources import function_source, initialiser_call, packages
from hpcbench.suites.common.numerical.task import NumpyTask

RESERVED = ("np", "rng", "returned")  # in the generated functions
COMPLEX = "The last axis of {} holds the real and the imaginary part of complex numbers."


def draft(probes: NumpyProber, adaptation: Adaptation) -> Draft:
    task, kernel, sizing = probes.task, adaptation.kernel_of(probes.task.name), Sizing(probes)
    if (arrays := sum(name in task.shapes for name in task.args)) > MOST_PARAMETERS:
        raise ValueError(f"It takes {arrays} arrays, and a kernel has at most {MOST_PARAMETERS} args and symbols.")
    notes: list[str] = []
    sizing.learn(adaptation.max_bytes)
    presets = choose_presets(sizing, adaptation.max_bytes, notes)
    names = NameChooser((kernel, task.function, *RESERVED))
    symbols = {name: names.new(name) for name in sizing.symbols}
    sizes = {preset: {symbols[name]: each.values[name] for name in symbols} for preset, each in presets.items()}
    shapes = _shapes(sizing, presets, sizes, names)
    values = _values(sizing, presets, symbols, sizes, names)
    args = choose_args(sizing, {key: _renamed(shape, symbols) for key, shape in shapes.items()}, names, notes)
    seeding = choose_seeding(probes, args, sizing.base, next(iter(presets.values())).values, notes)
    rules = {symbols[name]: rule.model_dump(exclude_defaults=True) for name, rule in sizing.free.items()}
    every = list(next(iter(sizes.values())))
    complexes = ", ".join(each.name for each in args if each.is_complex)
    manifest: dict[str, Any] = {
        "level": task.level,
        "summary": task.summary,
        "statement": COMPLEX.format(complexes) if complexes else None,
        "operator": task.operator,
        "sizes": {preset.value: each for preset, each in sizes.items()},
        "args": {each.name: each.entry for each in args},
        "symbols": {symbol: rules.get(symbol, {"fixed": True}) for symbol in every},
        "convention": convention_entry(sizing, args, symbols, notes),
        "devices": ["cpu"],
        "packages": packages(task),
        "tolerance": seeding.tolerance and {"relative": seeding.tolerance, "reason": "the suite's own"},
    }
    files = {f"suite/{module.path}": module.source for module in task.modules}
    files["reference.py"] = fill(
        __file__,
        "reference.py",
        function=function_source(task),
        kernel=kernel,
        parameters=", ".join(each.name for each in args),
        body=indent(_body(sizing, args, symbols), "    "),
        symbols=", ".join(("rng", *every)),
        draw=seeding.drawing,
        values=values,
        entries="\n".join(
            f'        "{each.name}": {each.stored(f"data[{each.key!r}]")},'
            for each in args
            if each.intent is not Intent.OUT
        ),
        drawing="\n\nimport numpy as np\n" * bool(complexes) + seeding.drawing.source(task).rstrip(),
    )
    files[OWN] = _own(task, args, len(sizing.first.results), every, values)
    return Draft(
        task=task.name,
        track=task.track,
        manifest={key: value for key, value in manifest.items() if value},
        files=files,
        protocol=None if seeding.seeded else SuiteProtocol.FIXED,
        note=" ".join(notes),
    )


def _renamed(shape: Sequence[str], symbols: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(substituted(axis, symbols) for axis in shape)


def _shapes(
    sizing: Sizing,
    presets: Mapping[Preset, PresetSizes],
    sizes: dict[Preset, dict[str, int]],
    names: NameChooser,
) -> dict[Key, list[str]]:
    """A measured length that differs between presets becomes a size symbol, and is added to `sizes`."""
    shapes: dict[Key, list[str]] = {key: [] for key in sizing.first.everything}
    added: dict[tuple[int, ...], str] = {}
    for axis, expression in sizing.axes.items():
        column = () if expression else tuple(each.lengths[axis] for each in presets.values())
        if len(set(column)) > 1 and column not in added:
            added[column] = names.new(f"{axis[0] if isinstance(axis[0], str) else 'result'}_length")
            for preset, length in zip(presets, column, strict=True):
                sizes[preset][added[column]] = length
        shapes[axis[0]].append(expression or added.get(column) or str(column[0]))
    return shapes


def _values(
    sizing: Sizing,
    presets: Mapping[Preset, PresetSizes],
    symbols: Mapping[str, str],
    sizes: dict[Preset, dict[str, int]],
    names: NameChooser,
) -> str:
    """Source for the suite's parameters. One that varies and is no count is looked up by the preset's number."""
    task, entries, number = sizing.probes.task, [], ""
    used = {*task.args, *(task.initialiser.args if task.initialiser else ())}
    for name in (name for name in sizing.base if name in used):
        source = symbols.get(name) or repr(sizing.base[name])
        if name not in symbols and name not in sizing.constants:
            number = number or names.new("preset")
            source = f"{[each.values[name] for each in presets.values()]!r}[{number} - 1]"
        entries.append(f"{name!r}: {source}")
    for index, preset in enumerate(presets if number else ()):
        sizes[preset][number] = index + 1
    return f"{{{', '.join(entries)}}}"


def _body(sizing: Sizing, args: Sequence[KernelArg], symbols: Mapping[str, str]) -> str:
    task, passed = sizing.probes.task, {each.key: each for each in args}

    def argument(name: str) -> str:
        if name in passed:
            return passed[name].view
        if name not in symbols:
            return repr(sizing.constants[name])
        array = next(each for each in args if symbols[name] in each.shape)
        return f"{array.name}.shape[{array.shape.index(symbols[name])}]"

    call = f"{task.function}({', '.join(map(argument, task.args))})"
    results = [each for each in args if each.intent is Intent.OUT]
    if not results:
        return call
    if len(sizing.first.results) == 1:
        return f"{results[0].view}[...] = {call}"
    return "\n".join([f"returned = {call}", *(f"{each.view}[...] = returned[{each.key}]" for each in results)])


def _own(task: NumpyTask, args: Sequence[KernelArg], results: int, symbols: Sequence[str], values: str) -> str:
    initialiser = task.initialiser
    owner = f"importlib.import_module({initialiser.module.name!r})." if initialiser else ""
    return fill(
        __file__,
        "own.py",
        symbols=", ".join(symbols),
        values=values,
        gives=tuple(initialiser.gives) if initialiser else (),
        call=initialiser_call(initialiser, owner) if initialiser else "()",
        module=repr(task.module.name),
        function=task.function,
        args=tuple(task.args),
        results=tuple(range(results)),
        inputs={each.name: each.key for each in args if each.intent is not Intent.OUT},
        outputs={each.name: each.key for each in args if each.is_output},
    )

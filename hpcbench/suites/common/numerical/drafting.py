"""Making a task's kernel: its manifest, its reference.py, and the suite's own code to check that against."""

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
from hpcbench.suites.common.numerical.seeding import Seeding, choose_seeding
from hpcbench.suites.common.numerical.shapes import substituted
from hpcbench.suites.common.numerical.sizing import Sizing
from hpcbench.suites.common.numerical.sources import function_source, initialiser_call, packages
from hpcbench.suites.common.numerical.task import NumpyTask

RESERVED = ("np", "rng", "returned")  # in the generated functions
COMPLEX = "The last axis of {} holds the real and the imaginary part of complex numbers."

SizeTable = dict[Preset, dict[str, int]]  # the manifest's `sizes`


def draft(prober: NumpyProber, adaptation: Adaptation) -> Draft:
    """Probe a task and return its kernel. Raise ValueError, with the reason, if it cannot be one."""
    task = prober.task
    kernel = adaptation.kernel_of(task.name)
    arrays = sum(name in task.shapes for name in task.args)
    if arrays > MOST_PARAMETERS:
        raise ValueError(f"It takes {arrays} arrays, and a kernel has at most {MOST_PARAMETERS} args and symbols.")

    notes: list[str] = []
    sizing = Sizing(prober)
    sizing.learn(adaptation.max_bytes)
    presets = choose_presets(sizing, adaptation.max_bytes, notes)

    names = NameChooser((kernel, task.function, *RESERVED))
    symbols = {name: names.new(name) for name in sizing.symbols}  # from the suite's name to the kernel's
    sizes: SizeTable = {}
    for preset, chosen in presets.items():
        sizes[preset] = {symbol: chosen.values[name] for name, symbol in symbols.items()}
    shapes = _shapes(sizing, presets, sizes, names)
    values_source = _values_source(sizing, presets, symbols, sizes, names)
    all_symbols = list(next(iter(sizes.values())))

    renamed = {key: _renamed(shape, symbols) for key, shape in shapes.items()}
    args = choose_args(sizing, renamed, names, notes)
    smallest = next(iter(presets.values()))
    seeding = choose_seeding(prober, args, sizing.base, smallest.values, notes)

    rules = {symbols[name]: rule.model_dump(exclude_defaults=True) for name, rule in sizing.free.items()}
    complex_args = ", ".join(arg.name for arg in args if arg.is_complex)
    manifest: dict[str, Any] = {
        "level": task.level,
        "summary": task.summary,
        "statement": COMPLEX.format(complex_args) if complex_args else None,
        "operator": task.operator,
        "sizes": {preset.value: row for preset, row in sizes.items()},
        "args": {arg.name: arg.manifest_entry for arg in args},
        "symbols": {symbol: rules.get(symbol, {"fixed": True}) for symbol in all_symbols},
        "convention": convention_entry(sizing, args, symbols, notes),
        "devices": ["cpu"],
        "packages": packages(task),
    }
    if seeding.tolerance:
        manifest["tolerance"] = {"relative": seeding.tolerance, "reason": "the suite's own"}

    files = {f"suite/{module.path}": module.source for module in task.modules}
    body = _kernel_body(sizing, args, symbols)
    files["reference.py"] = _reference_source(task, kernel, args, body, seeding, all_symbols, values_source)
    files[OWN] = _own_source(task, args, len(sizing.at_base.results), all_symbols, values_source)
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
    sizing: Sizing, presets: Mapping[Preset, PresetSizes], sizes: SizeTable, names: NameChooser
) -> dict[Key, list[str]]:
    """Return each value's shape. A measured length that differs between presets becomes a new symbol in `sizes`."""
    shapes: dict[Key, list[str]] = {key: [] for key in sizing.at_base.by_key}
    added: dict[tuple[int, ...], str] = {}  # the new symbols, by their values over the presets
    for axis, expression in sizing.axes.items():
        key, _ = axis
        if expression:
            shapes[key].append(expression)
            continue
        lengths = tuple(preset.lengths[axis] for preset in presets.values())
        if len(set(lengths)) == 1:
            shapes[key].append(str(lengths[0]))
            continue
        if lengths not in added:
            owner = key if isinstance(key, str) else "result"
            added[lengths] = names.new(f"{owner}_length")
            for preset, length in zip(presets, lengths, strict=True):
                sizes[preset][added[lengths]] = length
        shapes[key].append(added[lengths])
    return shapes


def _values_source(
    sizing: Sizing,
    presets: Mapping[Preset, PresetSizes],
    symbols: Mapping[str, str],
    sizes: SizeTable,
    names: NameChooser,
) -> str:
    """Return the source of a dict of the suite's parameters, in terms of the kernel's size symbols.

    A parameter that differs between presets and is no count cannot be a symbol. It is looked up by the preset's number,
    which becomes a new symbol in `sizes`.
    """
    task = sizing.task
    used = set(task.args)
    if task.initialiser:
        used.update(task.initialiser.args)
    entries = []
    preset_symbol = ""
    for name, value in sizing.base.items():
        if name not in used:
            continue
        if name in symbols:
            source = symbols[name]
        elif name in sizing.constants:
            source = repr(value)
        else:
            preset_symbol = preset_symbol or names.new("preset")
            by_preset = [preset.values[name] for preset in presets.values()]
            source = f"{by_preset!r}[{preset_symbol} - 1]"
        entries.append(f"{name!r}: {source}")
    if preset_symbol:
        for number, preset in enumerate(presets, 1):
            sizes[preset][preset_symbol] = number
    return "{" + ", ".join(entries) + "}"


def _kernel_body(sizing: Sizing, args: Sequence[KernelArg], symbols: Mapping[str, str]) -> str:
    """Return the source that calls the suite's function, and stores what it returns in the `out` args."""
    by_key = {arg.key: arg for arg in args}

    def argument(name: str) -> str:
        if name in by_key:
            return by_key[name].as_suite_value
        if name not in symbols:
            return repr(sizing.constants[name])
        array = next(arg for arg in args if symbols[name] in arg.shape)
        return f"{array.name}.shape[{array.shape.index(symbols[name])}]"

    call = f"{sizing.task.function}({', '.join(map(argument, sizing.task.args))})"
    results = [arg for arg in args if arg.intent is Intent.OUT]
    if not results:
        return call
    if len(sizing.at_base.results) == 1:
        return f"{results[0].as_suite_value}[...] = {call}"
    stores = [f"{result.as_suite_value}[...] = returned[{result.key}]" for result in results]
    return "\n".join([f"returned = {call}", *stores])


def _reference_source(
    task: NumpyTask,
    kernel: str,
    args: Sequence[KernelArg],
    body: str,
    seeding: Seeding,
    symbols: Sequence[str],
    values_source: str,
) -> str:
    entries = []
    for arg in args:
        if arg.intent is not Intent.OUT:
            value = arg.as_kernel_value(f"data[{arg.key!r}]")
            entries.append(f'        "{arg.name}": {value},')
    generator = seeding.generator.source(task).rstrip()
    if any(arg.is_complex for arg in args):
        generator = "\n\nimport numpy as np\n" + generator
    return fill(
        __file__,
        "reference.py",
        function=function_source(task),
        kernel=kernel,
        parameters=", ".join(arg.name for arg in args),
        body=indent(body, "    "),
        symbols=", ".join(("rng", *symbols)),
        draw=seeding.generator,
        values=values_source,
        entries="\n".join(entries),
        drawing=generator,
    )


def _own_source(
    task: NumpyTask, args: Sequence[KernelArg], result_count: int, symbols: Sequence[str], values_source: str
) -> str:
    """Return own.py, which calls the suite's files as its runner would."""
    gives: tuple[str, ...] = ()
    call = "()"
    if task.initialiser:
        gives = tuple(task.initialiser.gives)
        call = initialiser_call(task.initialiser, f"importlib.import_module({task.initialiser.module.name!r}).")
    return fill(
        __file__,
        "own.py",
        symbols=", ".join(symbols),
        values=values_source,
        gives=gives,
        call=call,
        module=repr(task.module.name),
        function=task.function,
        args=tuple(task.args),
        results=tuple(range(result_count)),
        inputs={arg.name: arg.key for arg in args if arg.intent is not Intent.OUT},
        outputs={arg.name: arg.key for arg in args if arg.is_output},
    )

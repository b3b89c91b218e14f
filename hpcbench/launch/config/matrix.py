"""Expanding an experiment's matrix into setups and pairs."""

import itertools
import math
from collections.abc import Iterator, Sequence

from hpcbench.core.errors import UserError, unknown
from hpcbench.core.setup import Identity
from hpcbench.core.terms import DEFAULT_HARNESS, DEFAULT_VARIANT, NO_PACKET, Device, Language
from hpcbench.launch.config.experiments import Axis, Experiment, PairRule
from hpcbench.launch.config.site import concerns_compilers
from hpcbench.optimizers.registry import compilers, harnesses
from hpcbench.store.plan import Pair

MAX_SETUPS = 10_000
MAX_NAME = 200
TASK_AXES: tuple[Axis, ...] = ("language", "device", "variant")
WRITER_AXES: tuple[Axis, ...] = ("model", "compiler", "packet", "harness")


def expand(experiment: Experiment) -> list[Identity]:
    matrix = experiment.matrix
    axes = (matrix.languages, matrix.packets, matrix.harnesses, matrix.devices or [None], matrix.variants)
    writers = len(matrix.models) + len(matrix.compilers) + len(matrix.imports)
    if writers * math.prod(map(len, axes)) > MAX_SETUPS:
        raise UserError(f"{experiment.document.where(experiment.name)}: over {MAX_SETUPS:,} setups. Split it up.")
    setups = [*_agent_setups(experiment), *_compiler_setups(experiment), *_import_setups(experiment)]
    kept = _without_excluded(experiment, setups)
    seen: dict[str, Identity] = {}
    for setup in kept:
        if (first := seen.setdefault(setup.setup, setup)) is not setup:
            why = "a value is listed twice" if first == setup else f"{_parts(first)} and {_parts(setup)}"
            where = experiment.document.where(experiment.name)
            raise UserError(f'{where}: two setups have the name "{setup.setup}": {why}. Rename or remove one.')
        if len(setup.setup) > MAX_NAME:
            raise UserError(f'the name "{setup.setup}" is over {MAX_NAME} characters. Shorten its parts.')
    return kept


def _agent_setups(experiment: Experiment) -> Iterator[Identity]:
    matrix, known = experiment.matrix, harnesses()
    for index, harness in enumerate(matrix.harnesses):
        if harness not in known:
            raise unknown("harness", harness, known, experiment.where("harnesses", index))
    axes = itertools.product(matrix.models, matrix.languages, matrix.packets, matrix.harnesses)
    for model, language, packet, harness in axes:
        for device, variant in itertools.product(matrix.devices or [language.device], matrix.variants):
            yield _identity(experiment.name, model, language, packet, harness, device, variant)


def _variants_without_model(experiment: Experiment) -> list[str]:
    """A variant that changes only a model's settings makes no further setup of a compiler or an import."""
    variants = [name for name, layer in experiment.variants.items() if any(concerns_compilers(a.key) for a in layer)]
    if len(variants) < len(experiment.variants) and DEFAULT_VARIANT not in variants:
        variants.insert(0, DEFAULT_VARIANT)
    return variants


def _import_setups(experiment: Experiment) -> Iterator[Identity]:
    matrix, variants = experiment.matrix, _variants_without_model(experiment)
    for name, language in itertools.product(matrix.imports, matrix.languages):
        if name in compilers():
            raise UserError(f"{experiment.where('imports', name)}: {name} is a compiler. Give the import another name.")
        for device, variant in itertools.product(matrix.devices or [language.device], variants):
            yield _identity(experiment.name, name, language, NO_PACKET, None, device, variant)


def _compiler_setups(experiment: Experiment) -> Iterator[Identity]:
    matrix, known, variants = experiment.matrix, compilers(), _variants_without_model(experiment)
    for index, compiler in enumerate(matrix.compilers):
        where = experiment.where("compilers", index)
        if compiler not in known:
            raise unknown("compiler", compiler, known, where)
        writes = known[compiler].languages
        if not set(writes) & set(matrix.languages):
            raise UserError(f"{where}: {compiler} writes {', '.join(writes)}. Add that to `languages`.")
        runs_on = known[compiler].devices
        if not (devices := [device for device in matrix.devices or runs_on[:1] if device in runs_on]):
            raise UserError(f"{where}: {compiler} runs on {', '.join(runs_on)}. Add that to `devices`.")
        for language in (language for language in matrix.languages if language in writes):
            for device, variant in itertools.product(devices, variants):
                yield _identity(experiment.name, compiler, language, NO_PACKET, None, device, variant)


def _identity(
    experiment: str, writer: str, language: Language, packet: str, harness: str | None, device: Device, variant: str
) -> Identity:
    optional = ((packet, NO_PACKET), (harness, DEFAULT_HARNESS), (device, language.device), (variant, DEFAULT_VARIANT))
    parts = [experiment, writer, language, *(part for part, usual in optional if part and part != usual)]
    return Identity(
        setup="-".join(parts),
        model=writer if harness else None,
        language=language,
        packet=packet,
        harness=harness,
        optimizer=f"{harness}:{writer}" if harness else writer,
        device=device,
        variant=variant,
    )


def _parts(setup: Identity) -> str:
    return f"({setup.optimizer}, {setup.language}, packet {setup.packet}, variant {setup.variant})"


def _on(setup: Identity, axis: Axis) -> str | None:
    if axis == "compiler":
        return setup.optimizer if setup.optimizer in compilers() else None
    value: str | None = getattr(setup, axis)
    return value


def _without_excluded(experiment: Experiment, setups: list[Identity]) -> list[Identity]:
    for index, rule in enumerate(experiment.matrix.exclude):
        if not rule:
            raise UserError(f"{experiment.where('exclude', index)}: an empty rule. Name an axis: {{language: c}}.")
        for axis, values in rule.items():
            known = {value for setup in setups if (value := _on(setup, axis))}
            if not experiment.overridden and (stray := set(values) - known):
                raise unknown(axis, min(stray), known, experiment.where("exclude", index, axis))
    rules = experiment.matrix.exclude
    kept = [s for s in setups if not any(all(_on(s, axis) in rule[axis] for axis in rule) for rule in rules)]
    if not kept:
        raise UserError(f"{experiment.where('exclude')}: this excludes every setup.")
    return kept


def declared_pairs(experiment: Experiment, setups: Sequence[Identity], *, strict: bool) -> list[Pair]:
    """The pairs among these setups. If `strict`, a rule that gives none is an error."""
    pairs: dict[tuple[str, str], Pair] = {}
    for index, rule in enumerate(experiment.matrix.pairs):
        where = experiment.where("pairs", index)
        if (rule.vary is None) == (rule.treatment is None) or rule.treatment == rule.control:
            raise UserError(f"{where}: write {{vary: AXIS, control: VALUE}} or {{treatment: SETUP, control: OTHER}}.")
        found = _pairs_of(rule, setups)
        if strict and not found:
            raise _why_no_pair(rule, setups, where)
        for pair in found:
            pairs.setdefault((pair.treatment, pair.control), pair)
    return list(pairs.values())


def _pairs_of(rule: PairRule, setups: Sequence[Identity]) -> list[Pair]:
    if rule.vary is None:
        both = {rule.treatment, rule.control} <= {setup.setup for setup in setups}
        return [Pair(treatment=str(rule.treatment), control=rule.control)] if both else []
    by_writer = rule.vary in ("optimizer", "compiler")
    same = [axis for axis in (*TASK_AXES, *(() if by_writer else WRITER_AXES)) if axis != rule.vary]
    groups: dict[tuple[str | None, ...], list[Identity]] = {}
    for setup in setups:
        if _on(setup, rule.vary) is not None:
            groups.setdefault(tuple(_on(setup, axis) for axis in same), []).append(setup)
    return [
        Pair(treatment=treatment.setup, control=control.setup, vary=rule.vary)
        for group in groups.values()
        for control in group
        if _on(control, rule.vary) == rule.control
        for treatment in group
        if _on(treatment, rule.vary) != rule.control
        if not by_writer or treatment.packet == control.packet or not (treatment.model and control.model)
    ]  # a compiler takes no packet, so it pairs with each


def _why_no_pair(rule: PairRule, setups: Sequence[Identity], where: str) -> UserError:
    if rule.vary is None:
        names = [setup.setup for setup in setups]
        return unknown("setup", str(rule.control if rule.treatment in names else rule.treatment), names, where)
    values = {value for setup in setups if (value := _on(setup, rule.vary))}
    if rule.control not in values:
        return unknown(rule.vary, rule.control, values, where)
    return UserError(f'{where}: no two setups differ in {rule.vary} alone, so nothing pairs with "{rule.control}".')

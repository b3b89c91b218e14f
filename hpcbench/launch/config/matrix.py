"""Expanding an experiment's matrix into setups and pairs."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from hpcbench.core.errors import UserError, unknown
from hpcbench.core.pairing import AxisValues, axis_values, no_pairs_error, pairs_along
from hpcbench.core.setup import Identity
from hpcbench.core.terms import DEFAULT_HARNESS, DEFAULT_VARIANT, NO_PACKET, Device, Language
from hpcbench.launch.config.experiments import Experiment, PairRule
from hpcbench.launch.config.site import concerns_compilers
from hpcbench.optimizers.registry import compilers, harnesses
from hpcbench.store.plan import Pair

MAX_SETUPS = 10_000
MAX_NAME = 200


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


def _axes(setup: Identity) -> AxisValues:
    is_compiler = setup.model is None and setup.optimizer in compilers()
    return axis_values(vars(setup), is_compiler=is_compiler)


def _without_excluded(experiment: Experiment, setups: list[Identity]) -> list[Identity]:
    axes = [_axes(setup) for setup in setups]
    for index, rule in enumerate(experiment.matrix.exclude):
        if not rule:
            raise UserError(f"{experiment.where('exclude', index)}: an empty rule. Name an axis: {{language: c}}.")
        for axis, values in rule.items():
            known = {value for own in axes if (value := own[axis])}
            if not experiment.overridden and (stray := set(values) - known):
                raise unknown(axis, min(stray), known, experiment.where("exclude", index, axis))
    rules = experiment.matrix.exclude
    kept = []
    for setup, own in zip(setups, axes, strict=True):
        is_excluded = any(all(own[axis] in rule[axis] for axis in rule) for rule in rules)
        if not is_excluded:
            kept.append(setup)
    if not kept:
        raise UserError(f"{experiment.where('exclude')}: this excludes every setup.")
    return kept


def declared_pairs(experiment: Experiment, setups: Sequence[Identity], *, strict: bool) -> list[Pair]:
    """The pairs among these setups. If `strict`, a rule that gives none is an error."""
    axes = {setup.setup: _axes(setup) for setup in setups}
    pairs: dict[tuple[str, str], Pair] = {}
    for index, rule in enumerate(experiment.matrix.pairs):
        where = experiment.where("pairs", index)
        if (rule.vary is None) == (rule.treatment is None) or rule.treatment == rule.control:
            raise UserError(f"{where}: write {{vary: AXIS, control: VALUE}} or {{treatment: SETUP, control: OTHER}}.")
        found = _pairs_of(rule, axes)
        if strict and not found:
            raise _why_no_pair(rule, axes, where)
        for pair in found:
            pairs.setdefault((pair.treatment, pair.control), pair)
    return list(pairs.values())


def _pairs_of(rule: PairRule, setups: Mapping[str, AxisValues]) -> list[Pair]:
    if rule.vary is not None:
        names = pairs_along(rule.vary, rule.control, setups)
        return [Pair(treatment=treatment, control=control, vary=rule.vary) for treatment, control in names]
    if rule.treatment in setups and rule.control in setups:
        return [Pair(treatment=str(rule.treatment), control=rule.control)]
    return []


def _why_no_pair(rule: PairRule, setups: Mapping[str, AxisValues], where: str) -> UserError:
    if rule.vary is not None:
        return no_pairs_error(rule.vary, rule.control, setups, where)
    absent = rule.control if rule.treatment in setups else rule.treatment
    return unknown("setup", str(absent), setups, where)

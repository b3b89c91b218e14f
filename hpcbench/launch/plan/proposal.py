"""From a workspace and the command line to the plan that they describe. Nothing is written here."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import hpcbench
from hpcbench.analysis.study import Study
from hpcbench.core.document import Document, read_yaml
from hpcbench.core.errors import UserError, matching
from hpcbench.core.extensions import Extension
from hpcbench.core.files import digest
from hpcbench.core.paths import PACKAGE, Workspace
from hpcbench.core.peaks import read_peaks
from hpcbench.core.settings import Conditions
from hpcbench.judge.backends.gpu.timing.clock_check import CHECK_KERNEL
from hpcbench.kernels.manifest import Kernel, check_own_size
from hpcbench.kernels.selectors import Catalog
from hpcbench.launch.config.experiments import Experiment, read_experiment, read_study
from hpcbench.launch.config.extensions import extensions_of
from hpcbench.launch.config.layers import ResolvedSettings, flatten
from hpcbench.launch.config.matrix import declared_pairs, expand
from hpcbench.launch.config.site import Site
from hpcbench.launch.plan.imports import ImportPlanner
from hpcbench.launch.plan.setups import SetupBuilder, left_out_notes
from hpcbench.store.plan import CostCard, Plan, PlannedKernel

MAX_SLOTS = 2_000_000


@dataclass(frozen=True)
class LaunchRequest:
    """What the user asked for."""

    experiment: str
    system: str | None = None
    matrix: Mapping[str, Any] = field(default_factory=dict)  # replaces keys of the experiment's matrix
    settings: Mapping[str, Any] = field(default_factory=dict)
    setups: Sequence[str] = ()  # names or patterns; none means all
    kernels: Sequence[str] = ()  # selectors; none means the study's tag
    document: Document | None = None  # stands in for setups.yaml; its study is then just the given kernels


@dataclass(frozen=True)
class Proposal:
    plan: Plan  # without a run's name yet
    experiment: Experiment
    settings: dict[str, ResolvedSettings]  # by setup
    kernels: dict[str, Kernel]
    inputs: dict[str, Path]  # what to freeze, by SHA-256
    extensions: tuple[Extension, ...] = ()
    sources: Mapping[str, str] = field(default_factory=dict)  # the imports' answers to freeze, by SHA-256
    notes: Sequence[str] = ()  # what to know of the imports and the kernels before anything starts


def propose(workspace: Workspace, request: LaunchRequest) -> Proposal:
    document = request.document or read_yaml(workspace.setups)
    as_written = read_experiment(document, request.experiment, {})
    declared_pairs(as_written, expand(as_written.with_gpu_languages()), strict=True)
    experiment = read_experiment(document, request.experiment, request.matrix) if request.matrix else as_written
    site = Site(workspace, request.system, request.settings)
    if experiment.matrix.gpu_languages and _judges_get_gpus(site, experiment):
        as_written, experiment = as_written.with_gpu_languages(), experiment.with_gpu_languages()
    declared = expand(as_written)
    identities = expand(experiment) if request.matrix else declared
    chosen = matching("setup", request.setups or ["*"], [each.setup for each in identities], "command line: setups")
    identities = [each for each in identities if each.setup in chosen]

    study, where = (Study(), "") if request.document else read_study(workspace, experiment)
    catalog = Catalog(workspace)
    tag = [] if request.document else catalog.tag(study.tag or experiment.matrix.study, where)
    kernels = catalog.select(request.kernels, "command line: kernels") if request.kernels else tag
    if len(identities) * len(kernels) * experiment.matrix.repeats > MAX_SLOTS:
        raise UserError(f"{document.where(experiment.name)}: over {MAX_SLOTS:,} slots. Split the experiment up.")

    builder = SetupBuilder(site)
    settings = {each.setup: builder.settings(experiment, each) for each in identities}
    for each in settings.values():
        check_own_size([*tag, *kernels], each.conditions.sizes, each.origin("sizes"))
    imports = ImportPlanner(workspace, experiment, [*tag, *kernels], (s.language for s in (*declared, *identities)))
    setups = tuple(
        imports.filled(builder.setup(experiment, each, settings[each.setup], kernels)) for each in identities
    )
    plan = Plan(
        run="",
        experiment=experiment.name,
        study=experiment.matrix.study,
        title=study.title or experiment.matrix.study,
        system=builder.site.system,
        code_sha256=code_digest(),
        release=hpcbench.__version__,
        known_conditions=tuple(flatten(Conditions())),
        knows_imports=True,
        operations=setups[0].operations,
        setups=setups,
        kernels=tuple(map(_planned, kernels)),
        pairs=tuple(declared_pairs(experiment, identities, strict=False)),
        cost_cards=_cost_cards(workspace),
        peaks=read_peaks(workspace) if any(each.device.is_gpu for each in declared) else {},
        declared_setups=tuple(each.setup for each in declared),
        declared_kernels=tuple(each.id for each in tag),
    )
    by_id, extensions = {each.id: each for each in kernels}, extensions_of(setups)
    notes = [*imports.notes, *left_out_notes(setups, kernels)]
    return Proposal(plan, experiment, settings, by_id, builder.inputs, extensions, imports.sources, notes)


def _judges_get_gpus(site: Site, experiment: Experiment) -> bool:
    operations = site.settings(None, experiment.layer).operations
    return operations.gpus_per_node > 0 and operations.judge_gpus != 0


def _planned(kernel: Kernel) -> PlannedKernel:
    origin = kernel.manifest.origin
    return PlannedKernel(
        kernel=kernel.id,
        track=kernel.track,
        level=kernel.manifest.level,
        suite=origin and origin.suite,
        operator=kernel.manifest.operator,
        eval_only=bool(origin and origin.eval_only),
        sha256=digest(kernel.folder),
    )


def _cost_cards(workspace: Workspace) -> dict[str, CostCard]:
    if not workspace.cost_cards.exists():
        return {}
    document = read_yaml(workspace.cost_cards)
    return {name: document.parse(CostCard, name) for name in document.data}


def code_folders() -> list[Path]:
    """What a job needs of the package. Kernels and packets are frozen one by one, but for the GPU check's kernel."""
    data = ("benchmarks", "packets", "defaults", "__pycache__")
    return [*(entry for entry in sorted(PACKAGE.iterdir()) if entry.name not in data), CHECK_KERNEL]


def code_digest() -> str:
    return hashlib.sha256("".join(map(digest, code_folders())).encode()).hexdigest()

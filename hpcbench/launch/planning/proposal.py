"""From a workspace and the command line to the plan that they describe. Nothing is written here."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from hpcbench.agents.optimizers import why_not
from hpcbench.agents.packets import find_packets
from hpcbench.agents.prompts import PROMPTS
from hpcbench.analysis.study import Study
from hpcbench.core.document import Document, read_yaml
from hpcbench.core.errors import UserError, unknown
from hpcbench.core.files import digest, shown
from hpcbench.core.paths import PACKAGE, Workspace
from hpcbench.core.peaks import read_peaks
from hpcbench.core.setup import Identity, Setup
from hpcbench.core.terms import Device, Engine, Language, StartFrom
from hpcbench.judge.gpu.compilers import ONLY_ON
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.selectors import Catalog
from hpcbench.kernels.sizes import check_enough_to_split
from hpcbench.launch.planning.experiments import Experiment, read_experiment, read_study
from hpcbench.launch.planning.layers import Resolved
from hpcbench.launch.planning.matrix import declared_pairs, expand
from hpcbench.launch.planning.shape import check_shape
from hpcbench.launch.planning.site import Site
from hpcbench.launch.prepare import installs
from hpcbench.launch.serving.script import find_implementations
from hpcbench.store.plan import CostCard, Plan, PlannedKernel

MAX_SLOTS = 2_000_000


@dataclass(frozen=True)
class Request:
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
    settings: dict[str, Resolved]  # by setup
    kernels: dict[str, Kernel]
    inputs: dict[str, Path]  # what to freeze, by SHA-256


def propose(workspace: Workspace, request: Request) -> Proposal:
    document = request.document or read_yaml(workspace.setups)
    as_written = read_experiment(document, request.experiment, {})
    declared = expand(as_written)
    declared_pairs(as_written, declared, strict=True)
    experiment = read_experiment(document, request.experiment, request.matrix) if request.matrix else as_written
    identities = _chosen(expand(experiment) if request.matrix else declared, request.setups)

    study, where = (Study(), "") if request.document else read_study(workspace, experiment)
    catalog = Catalog(workspace)
    tag = [] if request.document else catalog.tag(study.tag or experiment.matrix.study, where)
    kernels = catalog.select(request.kernels, "command line: kernels") if request.kernels else tag
    if len(identities) * len(kernels) * experiment.matrix.repeats > MAX_SLOTS:
        raise UserError(f"{document.where(experiment.name)}: over {MAX_SLOTS:,} slots. Split the experiment up.")

    builder = SetupBuilder(Site(workspace, request.system, request.settings))
    settings = {each.setup: builder.settings(experiment, each) for each in identities}
    setups = tuple(builder.setup(experiment, each, settings[each.setup], kernels) for each in identities)
    plan = Plan(
        run="",
        experiment=experiment.name,
        study=experiment.matrix.study,
        title=study.title or experiment.matrix.study,
        system=builder.site.system,
        code_sha256=code_digest(),
        operations=setups[0].operations,
        setups=setups,
        kernels=tuple(map(_planned, kernels)),
        pairs=tuple(declared_pairs(experiment, identities, strict=False)),
        cost_cards=_cost_cards(workspace),
        peaks=read_peaks(workspace) if any(each.device.is_gpu for each in declared) else {},
        declared_setups=tuple(each.setup for each in declared),
        declared_kernels=tuple(each.id for each in tag),
    )
    return Proposal(plan, experiment, settings, {each.id: each for each in kernels}, builder.inputs)


class SetupBuilder:
    """Many setups share their settings, kernels and inputs, so each of those is worked out once."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.inputs: dict[str, Path] = {}
        self._digests: dict[Path, str] = {}
        self._settings: dict[tuple[str | None, str], Resolved] = {}
        self._kernels: dict[tuple[object, ...], tuple[str, ...]] = {}
        self._files: dict[tuple[str, ...], dict[str, Path]] = {}

    def settings(self, experiment: Experiment, identity: Identity) -> Resolved:
        key = identity.model, identity.variant
        if key not in self._settings:
            models = experiment.matrix.models
            where = experiment.where("models", models.index(identity.model)) if identity.model else ""
            layers = experiment.layer, experiment.variants.get(identity.variant, [])
            self._settings[key] = self.site.settings(identity.model, *layers, where=where)
            check_shape(identity.model, self._settings[key])
        return self._settings[key]

    def setup(self, experiment: Experiment, identity: Identity, settings: Resolved, kernels: list[Kernel]) -> Setup:
        key = identity.language, identity.device, identity.model, identity.variant
        if key not in self._kernels:
            self._kernels[key] = _kernels_for(experiment, identity, settings, kernels)
        files = self.replies(settings)
        if identity.harness:
            if problem := why_not(identity.harness, settings.conditions):
                raise UserError(f"{settings.origin(problem[0])}: {problem[1]}. Exclude {identity.setup}.")
            files |= self._agent_files(experiment, identity, identity.harness)
        return Setup(
            **dict(identity),
            kernels=self._kernels[key],
            repeats=experiment.matrix.repeats,
            conditions=settings.conditions,
            operations=settings.operations.model_copy(update={"cache": self.cache(settings)}),
            inputs=self.note_inputs(files),
        )

    def _agent_files(self, experiment: Experiment, identity: Identity, harness: str) -> dict[str, Path]:
        if (key := (identity.packet, identity.language, harness)) not in self._files:
            where = experiment.where("packets", experiment.matrix.packets.index(identity.packet))
            packets = find_packets(self.site.workspace, identity.packet, identity.language, where)
            self._files[key] = {"prompts": PROMPTS} | {f"packet {each.name}": each.folder for each in packets}
            if requirements := installs.find_requirements(self.site.workspace, harness):
                self._files[key][installs.INPUT] = requirements
        return self._files[key]

    def cache(self, settings: Resolved) -> str:
        workspace = self.site.workspace
        return str(workspace.home / Path(settings.operations.cache or workspace.cache).expanduser())

    def replies(self, settings: Resolved) -> dict[str, Path]:
        if settings.conditions.engine is not Engine.SCRIPTED:
            return {}
        file = self.site.workspace.root / Path(str(settings.conditions.replies)).expanduser()
        if (key := (str(file),)) not in self._files:
            self._files[key] = {"replies": file} | find_implementations(file, Catalog(self.site.workspace))
        return dict(self._files[key])

    def note_inputs(self, files: Mapping[str, Path]) -> dict[str, str]:
        for path in set(files.values()) - self._digests.keys():
            self._digests[path] = digest(path)
            self.inputs[self._digests[path]] = path
        return {name: self._digests[path] for name, path in files.items()}


def _kernels_for(experiment: Experiment, setup: Identity, settings: Resolved, kernels: list[Kernel]) -> tuple[str, ...]:
    if setup.language is Language.AIE and settings.conditions.start_from is StartFrom.REFERENCE:
        raise UserError(f"{settings.origin('start_from')}: aie starts from NPUEval's prompt. Exclude {setup.setup}.")
    if not setup.language.runs_on(setup.device):
        raise UserError(
            f"{experiment.where('devices')}: {setup.language} does not run on {setup.device}. Exclude {setup.setup}."
        )
    operations = settings.operations
    on_gpus = setup.device is Device.GPU and operations.gpus_per_node > 0 and operations.judge_gpus != 0
    if (
        on_gpus
        and ONLY_ON.get(setup.language, operations.gpu_vendor) != operations.gpu_vendor
        and operations.gpu_vendor
    ):
        raise UserError(
            f"{settings.origin('gpu_vendor')}: these GPUs cannot run {setup.language}. Exclude {setup.setup},"
            " or set `judge_gpus: 0` to have its sources only compiled."
        )
    allowed = [kernel for kernel in kernels if kernel.allows(setup.language, setup.device)]
    if not allowed:
        raise UserError(f"{setup.setup}: none of the kernels allows {setup.language} on {setup.device}. Exclude it.")
    if not setup.model and not (allowed := [kernel for kernel in allowed if kernel.is_native]):
        raise UserError(f"{setup.setup}: these kernels have no reference for a compiler to start from. Exclude it.")
    by_protocol = {kernel.manifest.origin and kernel.manifest.origin.protocol: kernel.id for kernel in allowed}
    if len(by_protocol) > 1:
        raise UserError(
            f"{experiment.where('study')}: {' and '.join(by_protocol.values())} have different protocols, which are"
            " never pooled. Give each protocol an experiment: such a suite has the tags NAME-seeded and NAME-fixed."
        )
    for kernel in allowed:
        kernel.sizes(settings.conditions.preset)
        kernel.check_baseline(settings.conditions.baseline, setup.device)
        if not kernel.is_native:
            continue
        if on_gpus:
            kernel.torch_source()
        check_enough_to_split(kernel, settings.conditions.preset, settings.conditions.ranks)
        if (
            setup.model
            and settings.conditions.start_from is StartFrom.REFERENCE
            and not (kernel.reference_c or setup.language is Language.PYTHON)
        ):
            raise UserError(
                f"{settings.origin('start_from')}: {shown(kernel.folder)} has no reference.c to start from."
            )
    return tuple(kernel.id for kernel in allowed)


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


def _chosen(setups: list[Identity], patterns: Sequence[str]) -> list[Identity]:
    names = [each.setup for each in setups]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise unknown("setup", pattern, names, "command line: setups")
    return [each for each in setups if not patterns or any(fnmatchcase(each.setup, one) for one in patterns)]


def _cost_cards(workspace: Workspace) -> dict[str, CostCard]:
    if not workspace.cost_cards.exists():
        return {}
    document = read_yaml(workspace.cost_cards)
    return {name: document.parse(CostCard, name) for name in document.data}


def code_folders() -> list[Path]:
    """What a job needs of the package. Kernels and packets are frozen one by one."""
    data = ("benchmarks", "packets", "defaults", "__pycache__")
    return [entry for entry in sorted(PACKAGE.iterdir()) if entry.name not in data]


def code_digest() -> str:
    return hashlib.sha256("".join(map(digest, code_folders())).encode()).hexdigest()

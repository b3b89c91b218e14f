"""Giving each setup of a matrix its settings, its kernels and the files that are frozen for it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import digest, shown
from hpcbench.core.setup import Identity, Setup
from hpcbench.core.terms import Device, Engine, Language, StartFrom
from hpcbench.core.text import user_path
from hpcbench.judge.build.gpu.compilers import ONLY_ON
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.selectors import Catalog
from hpcbench.kernels.sizes import check_enough_to_split
from hpcbench.launch.config.experiments import Experiment
from hpcbench.launch.config.layers import ResolvedSettings
from hpcbench.launch.config.prompts import check_folder, check_rendering
from hpcbench.launch.config.site import Site
from hpcbench.launch.plan.shape import check_shape
from hpcbench.launch.prepare import installs
from hpcbench.optimizers.compatibility import why_not
from hpcbench.optimizers.packets import find_packets
from hpcbench.optimizers.prompts import OWN_PROMPTS, PROMPTS
from hpcbench.runtime.environment.cache import REQUIREMENTS_INPUT
from hpcbench.runtime.serving.scripted.replies import find_implementations


class SetupBuilder:
    """Many setups share their settings, kernels and inputs, so each of those is worked out once."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.inputs: dict[str, Path] = {}
        self._digests: dict[Path, str] = {}
        self._settings: dict[tuple[str | None, str, bool], ResolvedSettings] = {}
        self._kernels: dict[tuple[object, ...], tuple[str, ...]] = {}
        self._rendered: set[tuple[object, ...]] = set()
        self._files: dict[tuple[str, ...], dict[str, Path]] = {}

    def settings(self, experiment: Experiment, identity: Identity) -> ResolvedSettings:
        imported = experiment.is_import(identity)
        key = identity.model, identity.variant, imported
        if key not in self._settings:
            models = experiment.matrix.models
            where = experiment.where("models", models.index(identity.model)) if identity.model else ""
            layers = experiment.layer, experiment.variants.get(identity.variant, [])
            self._settings[key] = self.site.settings(identity.model, *layers, where=where, imported=imported)
            check_shape(identity.model, self._settings[key])
        return self._settings[key]

    def setup(
        self, experiment: Experiment, identity: Identity, settings: ResolvedSettings, kernels: list[Kernel]
    ) -> Setup:
        key = identity.language, identity.device, identity.model, identity.variant, experiment.is_import(identity)
        if key not in self._kernels:
            self._kernels[key] = _kernels_for(experiment, identity, settings, kernels)
        files = self.replies(settings)
        if identity.harness:
            if problem := why_not(identity.harness, settings.conditions):
                raise UserError(f"{settings.origin(problem[0])}: {problem[1]}. Change it, or exclude {identity.setup}.")
            files |= self._agent_files(experiment, identity, identity.harness) | self._own_prompts(settings)
        setup = Setup(
            **dict(identity),
            kernels=self._kernels[key],
            repeats=experiment.matrix.repeats,
            conditions=settings.conditions,
            operations=settings.operations.model_copy(update={"cache": self.cache(settings)}),
            inputs=self.note_inputs(files),
        )
        if OWN_PROMPTS in files and (*key, identity.packet) not in self._rendered:
            check_rendering(setup, (kernel for kernel in kernels if kernel.id in setup.kernels), self.inputs)
            self._rendered.add((*key, identity.packet))
        return setup

    def _own_prompts(self, settings: ResolvedSettings) -> dict[str, Path]:
        if settings.conditions.prompts is None:
            return {}
        folder = self.site.workspace.root / user_path(settings.conditions.prompts)
        if folder not in self._digests:
            check_folder(folder, settings.origin("prompts"))
        return {OWN_PROMPTS: folder}

    def _agent_files(self, experiment: Experiment, identity: Identity, harness: str) -> dict[str, Path]:
        if (key := (identity.packet, identity.language, harness)) not in self._files:
            where = experiment.where("packets", experiment.matrix.packets.index(identity.packet))
            packets = find_packets(self.site.workspace, identity.packet, identity.language, where)
            self._files[key] = {"prompts": PROMPTS} | {f"packet {each.name}": each.folder for each in packets}
            if requirements := installs.find_requirements(self.site.workspace, harness):
                self._files[key][REQUIREMENTS_INPUT] = requirements
        return self._files[key]

    def cache(self, settings: ResolvedSettings) -> str:
        workspace = self.site.workspace
        return str(workspace.home / user_path(settings.operations.cache or workspace.cache))

    def replies(self, settings: ResolvedSettings) -> dict[str, Path]:
        if settings.conditions.engine is not Engine.SCRIPTED:
            return {}
        file = self.site.workspace.root / user_path(str(settings.conditions.replies))
        if (key := (str(file),)) not in self._files:
            self._files[key] = {"replies": file} | find_implementations(file, Catalog(self.site.workspace))
        return dict(self._files[key])

    def note_inputs(self, files: Mapping[str, Path]) -> dict[str, str]:
        for path in set(files.values()) - self._digests.keys():
            self._digests[path] = digest(path)
            self.inputs[self._digests[path]] = path
        return {name: self._digests[path] for name, path in files.items()}


def left_out_notes(setups: Sequence[Setup], kernels: Sequence[Kernel]) -> Iterator[str]:
    """Name the kernels that each setup gets no slot for, and why. Setups that lack the same ones share a note."""
    lacking: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for setup in setups:
        if len(setup.kernels) == len(kernels):
            continue
        own = set(setup.kernels)
        by_reason: dict[str, list[str]] = {}
        for kernel in (each for each in kernels if each.id not in own):
            if kernel.allows(setup.language, setup.device):
                reason = "have no reference for a compiler to start from"
            else:
                reason = f"do not allow {setup.language} on {setup.device}"
            by_reason.setdefault(reason, []).append(kernel.id)
        for reason, ids in by_reason.items():
            lacking.setdefault((reason, tuple(ids)), []).append(setup.setup)
    for (reason, missing), names in lacking.items():
        who = names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more setup(s)"
        yield f"{len(missing)} kernel(s) {reason}, and are left out of {who}: {' '.join(missing)}"


def _kernels_for(
    experiment: Experiment, setup: Identity, settings: ResolvedSettings, kernels: list[Kernel]
) -> tuple[str, ...]:
    if setup.language is Language.AIE and settings.conditions.start_from is StartFrom.REFERENCE:
        raise UserError(f"{settings.origin('start_from')}: aie starts from NPUEval's prompt. Exclude {setup.setup}.")
    if not setup.language.runs_on(setup.device):
        raise UserError(
            f"{experiment.where('devices')}: {setup.language} does not run on {setup.device}."
            f" Set `languages`, or exclude {setup.setup}."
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
    is_compiler = not setup.model and not experiment.is_import(setup)
    if is_compiler and not (allowed := [kernel for kernel in allowed if kernel.is_native]):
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

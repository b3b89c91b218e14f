"""The Python side of `grade`, `episode`, `plan` and `kernels list`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcbench.core.document import validate
from hpcbench.core.errors import unknown
from hpcbench.core.files import read_text
from hpcbench.core.grade import MAX_SOURCE_BYTES, Grade, Source, grading_of
from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Device, Kind, Language
from hpcbench.judge.build.languages import language_of
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.selectors import Catalog

if TYPE_CHECKING:
    from hpcbench.launch.control.views.conversations import EpisodeReport


def find_kernels(*selectors: str | Path, workspace: str | Path | None = None) -> list[Kernel]:
    """Return kernels by id, track, tag, `@lvlN` or folder. With no selector, return all of them."""
    return Catalog(Workspace.find(workspace)).select(map(str, selectors or ["all"]))


def grade(
    kernel: str | Path,
    source: str | Path,
    *,
    language: str | None = None,
    device: str | None = None,
    kind: str = "final",
    flags: Sequence[str] = (),
    workspace: str | Path | None = None,
    **grading: Any,
) -> Grade:
    """Grade source text (C unless `language` says otherwise), or the file at a Path.

    `grading` takes the judge's settings, such as `preset="S"` or `threads=1`. They override HPCBENCH_* variables.
    """
    from hpcbench.judge.local import grade_source

    if kind not in (Kind.SCORE, Kind.FINAL):
        raise unknown("kind", kind, (Kind.SCORE, Kind.FINAL))
    if device and device not in list(Device):
        raise unknown("device", device, Device)
    chosen = Catalog(Workspace.find(workspace)).one(str(kernel))
    language = language or chosen.language
    if isinstance(source, Path):
        language = language or language_of(source)
        source = read_text(source, MAX_SOURCE_BYTES)
    settings = grading_of(grading)
    libraries = settings.libraries if "libraries" in grading else ()  # the variable only allows them
    fields = {"language": language or Language.C, "source": source, "flags": flags, "libraries": libraries}
    checked = validate(Source, fields, lambda keys: str(keys[0]))
    return grade_source(chosen, checked, settings, Kind(kind), Device(device) if device else None, workspace)


def episode(
    kernel: str | Path,
    model: str,
    *,
    base_url: str | None = None,
    language: str = "c",
    harness: str = "openai",
    packet: str = "none",
    workspace: str | Path | None = None,
    **settings: Any,
) -> "EpisodeReport":
    """Run one episode on this machine. The result has its `source`, `conversation` and `grade`.

    With `base_url`, `model` is that server's name for it. `settings` are any others, such as `max_turns=5`.
    """
    from hpcbench.launch.single import run_single

    matrix = {"languages": language, "harnesses": harness, "packets": packet}
    return run_single(Workspace.find(workspace), str(kernel), model, base_url, matrix, settings)


def plan(
    experiment: str, *, system: str | None = None, workspace: str | Path | None = None, **settings: Any
) -> dict[str, Any]:
    """Return what `hpcbench plan --json` prints. `settings` are its knobs, such as `preset="L"` or `models=["a", "b"]`.

    Its key `refusals` lists why `submit` would refuse, and is empty if it would not.
    """
    from hpcbench.launch.control.frozen_release import delegate_plan
    from hpcbench.launch.control.preview import preview
    from hpcbench.launch.plan.knobs import Knobs

    keywords = {**settings, "experiment": experiment, "system": system, "workspace": workspace}
    knobs = Knobs.of(keywords.items())
    return delegate_plan(knobs.run_to_continue(), keywords) or preview(knobs)

"""A study's entry in studies.yaml, with the figures that it keeps. For `plan` too, so with no numerical library."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from hpcbench.analysis.terms import FigureKind, ScoringPolicy
from hpcbench.core.document import read_yaml
from hpcbench.core.errors import UserError
from hpcbench.core.files import read_record, shown
from hpcbench.core.paths import RunPaths, Workspace
from hpcbench.core.record import Record
from hpcbench.core.units import Line, Many, Name

WIDTHS = {"column": 3.4, "page": 7.0}  # inches


def _inches(width: Any) -> Any:
    return WIDTHS.get(width, width) if isinstance(width, str) else width


class FigureSpec(Record):
    kind: FigureKind
    name: Name | None = None  # of its files. Default: the kind
    title: Line | None = None
    where: str | None = None
    by: str | None = None
    policy: ScoringPolicy = ScoringPolicy.SERVED
    order: Many[str] = ()  # setups and kernels that come first
    labels: dict[str, Line] = {}  # by setup or kernel
    width: Annotated[float, BeforeValidator(_inches), Field(ge=3, le=20)] = WIDTHS["page"]

    @property
    def stem(self) -> str:
        return self.name or self.kind


class Study(Record):
    title: str | None = None
    tag: str | None = None
    figures: Many[FigureSpec] = ()

    @model_validator(mode="after")
    def _files_are_distinct(self) -> Self:
        stems = [figure.stem for figure in self.figures]
        if twice := [stem for stem in stems if stems.count(stem) > 1]:
            raise ValueError(f'two figures would be written as "{twice[0]}". Give one a `name`')
        return self


def kept_figures(workspace: Workspace, study: str, runs: list[RunPaths]) -> tuple[Study, str]:
    """The study's entry and where it is. Runs from an artifact bring their own, so that they are drawn as published."""
    if packed := {run.packed_figures: kept for run in runs if (kept := read_record(run.packed_figures, Study))}:
        (file, first), *others = packed.items()
        if any(other != first for _, other in others):
            raise UserError(f"{', '.join(map(shown, packed))} list different figures. Keep one of them.")
        return first, shown(file)
    if workspace.studies.exists() and study in (document := read_yaml(workspace.studies)).data:
        return document.parse(Study, study), document.where(study, "figures")
    return Study(), ""

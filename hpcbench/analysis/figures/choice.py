"""Which figures are drawn: those that the user asks for, else those that the study keeps, else one of each kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hpcbench.analysis.figures.canvas import NothingToDrawError
from hpcbench.analysis.figures.rendering import Picture, Renderer
from hpcbench.analysis.study import FigureSpec, Study, kept_figures
from hpcbench.analysis.tables.selection import Results
from hpcbench.analysis.tables.slices import NoSlotsError
from hpcbench.analysis.terms import FigureKind
from hpcbench.core.document import validate
from hpcbench.core.errors import UserError, unknown
from hpcbench.core.paths import Workspace


@dataclass(frozen=True)
class Drawn:
    pictures: list[Picture]
    skipped: dict[str, str]  # why, by name
    origin: str  # the file that lists the figures, if one does


def draw_figures(results: Results, gallery: Renderer, names: Sequence[str], options: Mapping[str, Any]) -> Drawn:
    """A figure with nothing to show is an error if it was asked for, or if a study is drawn that keeps it."""
    study, origin = Study(), ""
    if results.extraction:
        workspace = Workspace.find(results.selection.workspace)
        study, origin = kept_figures(workspace, results.extraction.contents.study, results.runs)
    kept = {spec.stem: spec for spec in study.figures}
    known = {str(kind): FigureSpec(kind=kind) for kind in FigureKind} | kept
    if stray := [name for name in names if name not in known]:
        raise unknown("figure", stray[0], known)
    whole = results.selection.study is not None and results.selection.where is None
    given = {key: option for key, option in options.items() if option is not None}
    drawn = Drawn([], {}, origin if kept else "")
    for name in dict.fromkeys(names or kept or known):
        spec = validate(FigureSpec, dict(known[name]) | given, lambda keys: f"--{keys[0]}")
        place = f"{origin}: {name}" if name in kept else name
        try:
            if whole:
                _check_names(spec, gallery)
            drawn.pictures.extend(gallery.pictures(spec))
        except UserError as error:
            if not isinstance(error, NothingToDrawError | NoSlotsError) or names or (whole and name in kept):
                raise UserError(f"{place}: {error}") from None
            drawn.skipped[name] = str(error)
    return drawn


def _check_names(spec: FigureSpec, gallery: Renderer) -> None:
    names = {*gallery.answers.setups, *gallery.answers.rows["kernel"]}
    if stray := [name for name in (*spec.order, *spec.labels) if name not in names]:
        raise unknown("setup or kernel", stray[0], names)

"""From answers to pictures. With the same matplotlib, the same answers give the same bytes."""

import hashlib
import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import matplotlib.style
import pandas as pd
import pyarrow as pa

from hpcbench.analysis.figures import curves, forest, kernels, setups
from hpcbench.analysis.figures.canvas import STYLE, Drawing, FigureData, NothingToDrawError
from hpcbench.analysis.statistics.paired import NoPairsError, compare
from hpcbench.analysis.study import FigureSpec
from hpcbench.analysis.tables.answers import Answers
from hpcbench.analysis.tables.export import publishing, write_csv
from hpcbench.analysis.tables.slices import slices, where
from hpcbench.analysis.terms import FigureKind
from hpcbench.core.paths import AnalysisPaths
from hpcbench.store.plan import Pair

DRAWERS: dict[FigureKind, Callable[[FigureData], Drawing]] = {
    FigureKind.FOREST: forest.forest,
    FigureKind.SPEEDUPS: kernels.speedups,
    FigureKind.FAST_P: curves.fast_p_curves,
    FigureKind.TOKENS: curves.token_curves,
    FigureKind.FAILURES: setups.failures,
    FigureKind.REPEATS: setups.repeats,
}
DPI = 300
MAX_PIXELS = 20_000  # in height; a taller PNG gets fewer dots to the inch


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    width: float  # inches
    images: dict[str, bytes]  # by suffix
    data: pd.DataFrame

    def write(self, folder: AnalysisPaths) -> list[Path]:
        for suffix, image in self.images.items():
            with publishing(folder.figure(self.name, suffix)) as draft:
                draft.write_bytes(image)
        write_csv([self.data], folder.figure(self.name, "csv"))
        return [folder.figure(self.name, suffix) for suffix in (*self.images, "csv")]


@dataclass(frozen=True)
class Renderer:
    """What figures are drawn from."""

    answers: Answers
    steps: Callable[[], pa.Table | None]  # read only if a figure needs them
    pairs: Sequence[Pair] = ()
    allow: Collection[str] = ()
    suffixes: Sequence[str] = ("png", "pdf")
    dpi: int = DPI

    def scenes(self, spec: FigureSpec) -> list[FigureData]:
        answers = where(self.answers, spec.where)
        if spec.kind not in (FigureKind.FOREST, FigureKind.FAILURES):
            answers = _timed(answers)
        if spec.kind is not FigureKind.FOREST:
            return [FigureData(part, spec, self.steps) for part in slices(answers, spec.by)]
        try:
            comparisons = compare(answers, self.pairs, [spec.policy], by=spec.by, allow=self.allow)
        except NoPairsError as error:
            raise NothingToDrawError(str(error)) from None
        return [FigureData(answers, spec, self.steps, comparisons)]

    def pictures(self, spec: FigureSpec) -> list[Picture]:
        """One for each slice that has something to draw. The user's matplotlibrc is ignored."""
        with matplotlib.style.context(["default", STYLE]):
            return [picture_of(*each, self.suffixes, self.dpi) for each in _drawings(self.scenes(spec))]


def _timed(answers: Answers) -> Answers:
    if not answers.untimed:
        return answers
    if not len(rows := answers.rows[answers.rows["timed"]]):
        raise NothingToDrawError("it shows speedups, and these slots were not timed.")
    return replace(answers, rows=rows, remarks=(*answers.remarks, f"Left out: {answers.untimed} untimed slot(s)."))


def _drawings(scenes: Sequence[FigureData]) -> Iterator[tuple[FigureData, Drawing]]:
    reasons = []
    for scene in scenes:
        try:
            yield scene, DRAWERS[scene.spec.kind](scene)
        except NothingToDrawError as reason:
            reasons.append(reason)
    if len(reasons) == len(scenes):
        raise reasons[0]


def picture_of(scene: FigureData, drawing: Drawing, suffixes: Sequence[str], dpi: int) -> Picture:
    figure, images = drawing.finished(scene), {}
    for suffix in suffixes:
        buffer, metadata = io.BytesIO(), {"CreationDate": None} if suffix == "pdf" else {}
        figure.savefig(buffer, format=suffix, dpi=min(dpi, MAX_PIXELS // figure.get_figheight()), metadata=metadata)
        images[suffix] = buffer.getvalue()
    data = drawing.data.assign(notes=" ".join(scene.notes))
    return Picture(_name(scene), drawing.heading(scene), scene.spec.width, images, data)


def _name(scene: FigureData) -> str:
    if (part := scene.answers.slice) is None:
        return scene.spec.stem
    if not re.fullmatch(r"[\w=.+-]{1,100}", part):
        plain = re.sub(r"[^\w=.+-]", "_", part)[:60]
        part = f"{plain}-{hashlib.sha256(part.encode()).hexdigest()[:6]}"
    return f"{scene.spec.stem}.{part}"

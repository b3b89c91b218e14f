"""Which grade stands for a slot when its episode ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hpcbench.core.grade import Source
from hpcbench.core.terms import Kind, Status, Stop, SubmissionMode
from hpcbench.core.wire import EpisodeEnd
from hpcbench.store.history import GradeRow


@dataclass(frozen=True)
class UngradedSource:
    """A source that still needs its final grade."""

    kind: Kind
    source: Source


def slot_grade(
    grades: Sequence[GradeRow],
    sources: Mapping[str, Source],
    end: EpisodeEnd,
    mode: SubmissionMode,
    claimed: Source | None = None,
) -> str | UngradedSource | None:
    """Return the id of the slot's grade, or a source to grade for it, or None if the episode left nothing.

    `grades` are the episode's, oldest first, and `sources` are by their ids. `claimed` is the one submission that a
    judge accepted under `single` or `blind`. The first rule that applies decides.
    """
    submissions = [grade for grade in grades if grade.kind is Kind.SUBMIT]
    judged = [grade for grade in submissions if grade.status is not Status.JUDGE_FAULT]
    if claimed and not judged and not end.stop.cause:
        return UngradedSource(Kind.SUBMIT, claimed)  # the judge that accepted it died
    if mode is not SubmissionMode.MULTI and judged:
        return judged[0].id  # any other is the same request, repeated on another judge
    if submissions and submissions[-1].status is Status.JUDGE_FAULT:
        return submissions[-1].id  # the slot stays owed
    accepted = [grade for grade in judged if grade.status is Status.OK]
    if accepted:
        return accepted[-1].id
    last_failure = judged[-1].id if judged else None
    if end.stop.cause or end.stop is Stop.UNSUPPORTED:  # the episode did not run its course
        return last_failure
    refused = {sources[grade.id] for grade in judged}
    return _never_submitted(grades, sources, end.workspace, refused) or last_failure


def _never_submitted(
    grades: Sequence[GradeRow], sources: Mapping[str, Source], workspace: Source | None, refused: set[Source]
) -> str | UngradedSource | None:
    """Promote the episode's fastest correct preview, or else harvest the source that it left in its workspace.

    The `refused` sources have had their final grade, and get no second one.
    """
    for grade in grades:
        if grade.kind in (Kind.PROMOTED, Kind.HARVESTED) and grade.status is not Status.JUDGE_FAULT:
            return grade.id  # from an earlier try at ending the episode
    previews = [
        grade
        for grade in grades
        if grade.kind is Kind.SCORE and grade.status is Status.OK and sources[grade.id] not in refused
    ]
    if previews:
        fastest = max(reversed(previews), key=lambda grade: grade.speedup or 0)  # the latest wins a tie
        return UngradedSource(Kind.PROMOTED, sources[fastest.id])
    if workspace and workspace not in refused:
        return UngradedSource(Kind.HARVESTED, workspace)
    return None

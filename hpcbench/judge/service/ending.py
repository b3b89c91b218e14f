"""Which grade or source fills a slot when its episode ends."""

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
    grades: Sequence[GradeRow], sources: Mapping[str, Source], end: EpisodeEnd, mode: SubmissionMode
) -> str | UngradedSource | None:
    """The id of the slot's grade, or what to grade for it. `grades` are the episode's, oldest first."""
    submissions = [grade for grade in grades if grade.kind is Kind.SUBMIT]
    judged = [grade for grade in submissions if grade.status is not Status.JUDGE_FAULT]
    if mode is not SubmissionMode.MULTI and judged:
        return judged[0].id  # any other is the same request, repeated on another judge
    if submissions and submissions[-1].status is Status.JUDGE_FAULT:
        return submissions[-1].id  # the slot stays owed
    if accepted := [grade for grade in judged if grade.status is Status.OK]:
        return accepted[-1].id
    failed = judged[-1].id if judged else None
    if end.stop.cause or end.stop is Stop.UNSUPPORTED:
        return failed
    for grade in grades:  # from an earlier try at ending it
        if grade.kind in (Kind.PROMOTED, Kind.HARVESTED) and grade.status is not Status.JUDGE_FAULT:
            return grade.id
    refused = {sources[grade.id] for grade in judged}  # these have had their final grade, and get no second draw
    candidates = [
        each
        for each in grades
        if each.kind is Kind.SCORE and each.status is Status.OK and sources[each.id] not in refused
    ]
    if candidates:
        return UngradedSource(
            Kind.PROMOTED, sources[max(reversed(candidates), key=lambda grade: grade.speedup or 0).id]
        )
    if end.workspace and end.workspace not in refused:
        return UngradedSource(Kind.HARVESTED, end.workspace)
    return failed

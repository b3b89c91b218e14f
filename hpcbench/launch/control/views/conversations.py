"""Episodes as they are read afterwards: the conversation, the grades and the slot's source."""

from collections.abc import Iterator

from hpcbench.core.grade import Grade
from hpcbench.core.paths import RunPaths
from hpcbench.core.record import Record
from hpcbench.core.terms import Engine
from hpcbench.store.history import read_grades, read_history, read_sources
from hpcbench.store.jobs import Job, read_jobs
from hpcbench.store.rows import EndRow, EpisodeRow
from hpcbench.store.transcript import TranscriptEntry, read_transcript


class EpisodeReport(Record):
    """One episode. `source` is that of `grade`, or without one of the last of `grades`."""

    run: str
    job: str
    setup: str
    kernel: str
    slot: int
    episode_id: str
    scripted: bool  # the replies came from a file, and not from a language model
    end: EndRow | None  # None if it was cut off, or still runs
    source: str | None
    grade: Grade | None  # the one that counts for the slot
    grades: list[Grade]
    conversation: list[TranscriptEntry]


def episode_reports(
    run: RunPaths, *, episode_id: str = "", setup: str | None = None, kernel: str | None = None, job: str | None = None
) -> Iterator[EpisodeReport]:
    """Yield the run's episodes that match every filter that is given. `episode_id` may be the start of an id."""
    for candidate in read_jobs(run):
        if setup not in (None, candidate.spec.setup.setup) or not candidate.is_called(job):
            continue
        history = read_history(candidate.paths.shards())
        for row in history.episodes.values():
            if row.episode_id.startswith(episode_id) and kernel in (None, row.kernel):
                yield _report(candidate, row, history.ends.get(row.episode_id))


def _report(job: Job, row: EpisodeRow, end: EndRow | None) -> EpisodeReport:
    shards = job.paths.shards()
    grades = read_grades(shards, row.episode_id)
    grade = next((each for each in grades if end and each.id == end.grade), None)
    source = None
    if grades:
        with_source = grade or grades[-1]
        source = read_sources(shards, [with_source.id])[with_source.id].source
    return EpisodeReport(
        run=job.paths.run.name,
        job=job.spec.job,
        setup=job.spec.setup.setup,
        kernel=row.kernel,
        slot=row.slot,
        episode_id=row.episode_id,
        scripted=job.spec.setup.conditions.engine is Engine.SCRIPTED,
        end=end,
        source=source,
        grade=grade,
        grades=grades,
        conversation=read_transcript(job.paths.transcript(row.episode_id)),
    )

"""What a job achieved and what it left owed, from its shards and the way it ended. All pure.

Nothing here looks at a speedup, and a verdict only tells a result from a fault of the judge.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from hpcbench.core.terms import Cause, Outcome, Status, Stop
from hpcbench.store.history import GradeRow, History
from hpcbench.store.jobs import FilledSlot, JobSpec, NodeHours, OwedSlot, Purpose, Retiming, Settlement
from hpcbench.store.rows import EndRow

MS_PER_HOUR = 3_600_000


@dataclass(frozen=True)
class JobEnding:
    """How a job ended. `cause` is None if its roles ended by themselves."""

    state: str
    cause: Cause | None = None
    detail: str = ""
    paused: str | None = None
    spans: Sequence[tuple[int, int]] = ()  # when each start began and ended, in Unix milliseconds
    bad_nodes: Sequence[str] = ()  # those whose scratch was full, or could not be used


def interruption(end: EndRow, history: History) -> tuple[Cause, str] | None:
    if end.stop.cause:
        return end.stop.cause, end.detail
    if end.grade is not None:
        grade = history.grades.get(end.grade)
        if grade is None or grade.status is Status.JUDGE_FAULT:
            return Cause.JUDGE, "the judge could not grade the episode's source"
    return None


def filled(spec: JobSpec, history: History) -> list[FilledSlot]:
    """For each of the job's slots, the first episode that ended uninterrupted. A second one is only observed."""
    fills: dict[tuple[str, int], FilledSlot] = {}
    planned = {(each.kernel, each.slot) for each in spec.slots}
    for end in history.ends.values():
        episode = history.episodes.get(end.episode_id)
        if episode and (episode.kernel, episode.slot) in planned and not interruption(end, history):
            grade = history.grades[end.grade] if end.grade else None
            outcome = Outcome.of(grade.status if grade else None, timed=spec.setup.language.is_timed)
            if outcome is Outcome.FAILED and end.stop is Stop.UNSUPPORTED:
                outcome = Outcome.UNSUPPORTED
            fill = FilledSlot(
                kernel=episode.kernel,
                slot=episode.slot,
                episode_id=end.episode_id,
                grade=end.grade,
                outcome=outcome,
                grade_s=grade.total_ns / 1e9 if grade else None,
            )
            fills.setdefault((episode.kernel, episode.slot), fill)
    return list(fills.values())


def retimed(spec: JobSpec, history: History) -> list[FilledSlot]:
    """A pass's grades, for each kernel whose sources were all graded by one judge process."""
    by_shard: dict[object, dict[str | None, GradeRow]] = {}
    for grade in history.grades.values():
        if grade.status is not Status.JUDGE_FAULT:
            by_shard.setdefault(grade.shard, {}).setdefault(grade.episode_id, grade)
    batches: dict[str, list[Retiming]] = {}
    for each in spec.retimings:
        batches.setdefault(each.kernel, []).append(each)
    fills = []
    for batch in batches.values():
        if grades := next((found for found in by_shard.values() if all(e.episode_id in found for e in batch)), None):
            for each in batch:
                grade = grades[each.episode_id]
                outcome = Outcome.of(grade.status, timed=True)  # a pass takes only timed slots
                fills.append(
                    FilledSlot(
                        kernel=each.kernel, slot=each.slot, episode_id=each.episode_id, grade=grade.id, outcome=outcome
                    )
                )
    return fills


def why_pause(spec: JobSpec, history: History) -> str | None:
    """Says why, if the setup's first episodes have ended and none has sent the judge anything."""
    ends = [end for end in history.ends.values() if end.stop is not Stop.UNSUPPORTED]
    if spec.setup.imported is not None:  # a slot with no file has nothing to send
        ends = [end for end in ends if end.stop.cause]
    first = min(spec.setup.operations.pause_after, len(spec.slots))
    if not spec.may_pause or history.grades or not 0 < first <= len(ends):
        return None
    last = f"{ends[-1].stop}: {ends[-1].detail}" if ends[-1].detail else f"{ends[-1].stop}, with no file written"
    why = f"its first {len(ends)} episode(s) never reached the judge (the last ended as {last})"
    if spec.setup.conditions.reply == "tools" and ends[-1].stop is Stop.FINISHED:
        why += ". If the model cannot call tools, set `reply` to code_block"
    if ends[-1].stop.cause:
        return why
    return f"{why}. If that is the model's own doing, PAUSE_AFTER=0 counts them as failed"


def why_failing(spec: JobSpec, history: History) -> str | None:
    """Says why, if the job's last `pause_after` episodes were all interrupted, and for one cause."""
    count = spec.setup.operations.pause_after
    ends = sorted(history.ends.values(), key=lambda end: end.ts_ms)
    last = [found for end in ends[-count:] if (found := interruption(end, history))]
    if not count or len(last) < count or len({cause for cause, _ in last}) > 1:
        return None
    cause, detail = last[-1]
    return (
        f"its last {count} episode(s) were cut off (the last by {cause}: {detail}). "
        "Mend that and submit again. With PAUSE_AFTER=0 it goes on past such failures"
    )


def _gave_up(history: History, ending: JobEnding) -> bool:
    """Whether the job ended over its episodes' failures. After a lost node or server, a new wave may do better."""
    return ending.cause is None or any(
        (end.stop.cause, end.detail) == (ending.cause, ending.detail) for end in history.ends.values()
    )


def settle(spec: JobSpec, history: History, ending: JobEnding) -> Settlement:
    # Episodes that failed on a bad node say nothing about the setup.
    paused = ending.paused or (None if ending.bad_nodes else why_pause(spec, history))
    if spec.purpose is Purpose.PASS:
        fills, debts = retimed(spec, history), []
    else:
        if not paused and not ending.bad_nodes and _gave_up(history, ending):
            paused = why_failing(spec, history)
        fills = [] if why_pause(spec, history) else filled(spec, history)
        debts = _debts(spec, history, fills, ending, paused)
    return Settlement(
        state=ending.state,
        cause=ending.cause,
        detail=ending.detail,
        paused=paused if debts or spec.purpose is Purpose.PASS else None,
        reached_judge=bool(history.grades),
        fills=tuple(fills),
        debts=tuple(debts),
        node_hours=node_hours(spec, history, ending.spans),
        spans=tuple(ending.spans),
        bad_nodes=tuple(ending.bad_nodes),
    )


def _debts(
    spec: JobSpec, history: History, fills: list[FilledSlot], ending: JobEnding, paused: str | None
) -> list[OwedSlot]:
    """A debt counts if the slot's episode was cut off, or if the wave did nothing at all, so that waves must end.

    A wave that found a bad node did something: the next one avoids it, and too many of them pause the setup.
    """
    was_futile = not history.episodes and not ending.bad_nodes
    of_job = (ending.cause, ending.detail) if ending.cause else (Cause.AGENT_ROLE, "an agent process died")
    begun = {
        (episode.kernel, episode.slot): (end := history.ends.get(episode.episode_id)) and interruption(end, history)
        for episode in history.episodes.values()
    }
    done = {(fill.kernel, fill.slot) for fill in fills}
    debts = []
    for slot in spec.slots:
        if (key := (slot.kernel, slot.slot)) not in done:
            cause, detail = (Cause.PAUSED, paused) if paused else begun.get(key) or of_job
            counted = cause not in (Cause.PAUSED, Cause.CANCELLED) and (key in begun or was_futile)
            debts.append(OwedSlot(kernel=slot.kernel, slot=slot.slot, cause=cause, counted=counted, detail=detail))
    return debts


def node_hours(spec: JobSpec, history: History, spans: Sequence[tuple[int, int]]) -> NodeHours:
    """Loading lasts until a start's first episode. Working is any time with an episode open. The rest is idle."""
    loading = working = total = 0
    for began, ended in spans:
        total += ended - began
        episodes = [each for each in history.episodes.values() if began <= each.ts_ms <= ended]
        if spec.purpose is not Purpose.EPISODES:
            working += ended - began
            continue
        reached = episodes[0].ts_ms if episodes else ended
        loading += reached - began
        for episode in episodes:
            end = history.ends.get(episode.episode_id)
            until = min(end.ts_ms, ended) if end else ended
            working += max(0, until - max(reached, episode.ts_ms))
            reached = max(reached, until)
    scale = spec.nodes / MS_PER_HOUR
    return NodeHours(loading=loading * scale, working=working * scale, idle=(total - loading - working) * scale)

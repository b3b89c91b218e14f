"""A judge's shard, and the rule that a source is saved before it is graded and a grade before it is answered."""

import logging
import sqlite3
import uuid
from collections.abc import Iterable

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grade, Source
from hpcbench.core.setup import Identity
from hpcbench.core.terms import Status
from hpcbench.judge.errors import JudgeClosingError, JudgeError
from hpcbench.judge.grader import Grader, GradeResult
from hpcbench.judge.host.health import LaneHealth
from hpcbench.judge.host.lanes import Lane
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.store.history import History, merge_history
from hpcbench.store.lookup import read_episode, read_few_sources
from hpcbench.store.rows import GradeLocation, GradeOwner
from hpcbench.store.shard import Shard

log = logging.getLogger(__name__)

MOST_UNSAVED = 256


class GradeRecorder:
    def __init__(self, grader: Grader, setups: Iterable[Identity]) -> None:
        self._grader, self._job = grader, grader.config.job
        self.shard = Shard(grader.config.shard or grader.config.scratch / f"{uuid.uuid4().hex}.db", setups)
        self.health = LaneHealth()
        self._unsaved: dict[str, tuple[Grade, Source, GradeOwner, GradeLocation]] = {}

    def grade(self, order: GradeOrder, lane: Lane, owner: GradeOwner, *, retry: bool = False) -> Grade:
        """Grades and saves. With `retry`, a judge_fault is logged, and only the second try is saved."""
        self.shard.add_source(order.source)
        result = self._attempt(order, lane)
        if retry and result.grade.status is Status.JUDGE_FAULT:
            result = self._attempt(order, lane)
        self.shard.add_grade(result.grade, order.source, result.timings, owner, self._grader.place(lane))
        return result.grade

    def grade_or_fault(self, order: GradeOrder, lane: Lane, owner: GradeOwner) -> Grade:
        """If the shard cannot be written, the grade is a judge_fault, which is saved as soon as it can be."""
        try:
            self.save_faults()
            return self.grade(order, lane, owner)
        except (OSError, sqlite3.Error) as error:
            log.error("grade %s could not be saved: %s", order.id, error)
            grade = self._grader.verdict(order, lane, Status.JUDGE_FAULT, f"The grade could not be saved: {error}.")
        if len(self._unsaved) >= MOST_UNSAVED:
            raise JudgeError("its shard cannot be written.")
        self._unsaved[order.id] = (grade, order.source, owner, self._grader.place(lane))
        return grade

    def save_faults(self) -> None:
        for grade, source, owner, place in list(self._unsaved.values()):
            self.shard.add_source(source)
            self.shard.add_grade(grade, source, [], owner, place)
            self._unsaved.pop(grade.id, None)

    def find(self, id_: str) -> tuple[Grade, str | None] | None:
        """A finished grade, and its episode."""
        unsaved = self._unsaved.get(id_)
        return (unsaved[0], unsaved[2].episode_id) if unsaved else self.shard.read_grade(id_)

    def history(self, episode_id: str) -> History:
        """One episode's rows, from every shard of the job."""
        others = [path for path in (self._job.shards() if self._job else []) if not path.samefile(self.shard.path)]
        try:
            return merge_history([self.shard.history(episode_id), read_episode(others, episode_id)])
        except UserError as error:  # not this client's mistake
            raise JudgeError(str(error)) from None

    def sources(self, history: History) -> dict[str, Source]:
        others, grades = {grade.shard for grade in history.grades.values()} - {self.shard.path}, list(history.grades)
        return self.shard.read_sources(grades) | read_few_sources(others, grades)

    def _attempt(self, order: GradeOrder, lane: Lane) -> GradeResult:
        result = self._grader.grade(order, lane)
        if self._grader.closed and not result.grade.correct:
            raise JudgeClosingError
        self.health.note(lane, fault=result.grade.status is Status.JUDGE_FAULT)
        if result.grade.status is Status.JUDGE_FAULT:
            log.warning("judge_fault in grade %s of %s: %s", order.id, order.kernel.id, result.grade.detail)
        return result

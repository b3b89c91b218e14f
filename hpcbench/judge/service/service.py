"""The service's rules, apart from HTTP: who may ask for what, and what happens when an episode ends."""

import hashlib
import threading
import uuid
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from hpcbench.core.errors import unknown
from hpcbench.core.files import publish, publish_once, read_record
from hpcbench.core.grade import Grade, Source
from hpcbench.core.paths import JobPaths
from hpcbench.core.record import Record
from hpcbench.core.terms import LIVE_PASS, Device, Kind, Language, Status, SubmissionMode
from hpcbench.core.wire import BaselineTime, Description, Episode, EpisodeEnd, EpisodeResult, GradeRequest
from hpcbench.judge.build.compilers import check_compiler
from hpcbench.judge.build.gpu_sandbox import torch_extensions as extensions
from hpcbench.judge.config import ServiceConfig
from hpcbench.judge.grader import Grader
from hpcbench.judge.host.lanes import Lane
from hpcbench.judge.host.waiting import counting_waits
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.judge.records import GradeRecorder
from hpcbench.judge.service.ending import UngradedSource, slot_grade
from hpcbench.judge.service.queue import FairQueue
from hpcbench.judge.statement.describe import describe
from hpcbench.kernels.manifest import Kernel
from hpcbench.store.rows import EndRow, EpisodeRow, GradeOwner

MOST_WAITING = 64  # requests of one episode
MOST_WAITING_FOR_JOB = 4096
WAITS_KEPT = 4096  # a client asks for its grade's wait as soon as the grade is done


class RequestDeniedError(Exception):
    def __init__(self, status: HTTPStatus, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Claim(Record):
    """An episode's one submission, under `single` and `blind`."""

    request_id: str | None
    source: Source


@dataclass(frozen=True)
class PendingGrade:
    """A grade that has been asked for."""

    id: str
    episode_id: str | None
    grade: Future[Grade]


class JudgeService:
    """`episode` is the caller, and None for the job's own token. Finished grades are read from the shard."""

    def __init__(self, config: ServiceConfig, grader: Grader, lanes: list[Lane]) -> None:
        self.config, self._grader = config, grader
        self._kernels = {kernel.id: kernel for kernel in config.kernels}
        self._records = GradeRecorder(grader, [config.setup] if config.setup else [])
        self._job = config.judge.job or JobPaths(config.judge.scratch / uuid.uuid4().hex)
        self._queue = FairQueue(lanes, self._records.health)
        self._salt = uuid.uuid4().hex  # a request that is repeated on another judge is another grade
        self._lock = threading.Lock()
        self._pending: dict[str, PendingGrade] = {}
        self._waited: OrderedDict[str, int] = OrderedDict()

    def close(self) -> None:
        self._queue.close()
        self._grader.close()

    def describe(self, episode: Episode | None, name: str, language: Language | None, threads: int) -> Description:
        config, kernel = self.config, self._kernel(episode, name)
        language = language or (config.setup.language if config.setup else kernel.language or Language.C)
        self._check_language(episode, kernel, language)
        device = self._device(language)
        return describe(kernel, language, device, config.grading, config.start_from, config.submission_mode, threads)

    def time_baseline(self, episode: Episode | None, name: str) -> Future[BaselineTime]:
        kernel, grading, device = self._kernel(episode, name), self.config.grading, self._device(Language.PYTHON)
        if not kernel.is_native:
            device = kernel.device(kernel.language or Language.PYTHON)
        self._admit(episode)

        def work(lane: Lane) -> BaselineTime:
            context = self._grader.context(grading, lane)
            baseline = self._grader.prepare(kernel, device, context)
            ns = self._grader.time_baseline(kernel, device, context)
            return BaselineTime(kernel=name, baseline=baseline, sizes=kernel.sizes(grading.preset), baseline_ns=ns)

        return self._queue.put(episode and episode.episode_id, work, gpu=device.is_gpu)

    def open(self, episode: Episode) -> None:
        self._kernel(None, episode.kernel)
        known = self._records.shard.history(episode.episode_id).episodes.get(episode.episode_id)
        if known is None:
            self._records.shard.add_episode(EpisodeRow(**dict(episode), **self._setup()))
        elif (known.kernel, known.slot) != (episode.kernel, episode.slot):
            raise RequestDeniedError(
                HTTPStatus.CONFLICT, f"Episode {episode.episode_id} is for another kernel or slot."
            )

    def request(self, episode: Episode | None, route: str, request: GradeRequest, tokens: int | None) -> PendingGrade:
        """Queues a grade, unless this request has been made before."""
        kernel, mode = self._kernel(episode, request.kernel), self.config.submission_mode
        self._check_language(episode, kernel, request.language)
        if episode and mode is SubmissionMode.BLIND and route != "submit":
            raise RequestDeniedError(HTTPStatus.FORBIDDEN, f"/{route} is closed in blind mode: you have one /submit.")
        source = Source(**{key: getattr(request, key) for key in Source.model_fields})
        episode_id = episode.episode_id if episode else None
        identity = (self._salt, episode_id, route, kernel.id, request.request_id or uuid.uuid4(), source)
        id_ = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        kind = Kind.SUBMIT if route == "submit" else Kind.SCORE
        device = self._device(source.language)
        order = GradeOrder(kernel, source, self.config.grading, kind, id_, profile=route == "profile", on=device)
        with self._lock:
            if ticket := self._find(id_):
                return ticket
            self._admit(episode)
            if episode:
                self.open(episode)
                if kind is Kind.SUBMIT and mode is not SubmissionMode.MULTI:
                    self._claim(episode, Claim(request_id=request.request_id or None, source=source))
            builds = device is Device.GPU and extensions.MODULE in source.source
            future = self._queue.put(
                episode_id, lambda lane: self._grade(order, lane, episode, tokens), gpu=device.is_gpu, builds=builds
            )
            ticket = self._pending[id_] = PendingGrade(id_, episode_id, future)
        future.add_done_callback(lambda _: self._pending.pop(id_))
        return ticket

    def ticket(self, episode: Episode | None, id_: str) -> PendingGrade:
        ticket = self._find(id_)
        if ticket is None or (episode and ticket.episode_id != episode.episode_id):
            raise RequestDeniedError(HTTPStatus.NOT_FOUND, "This judge has no such grade for this token.")
        return ticket

    def waited_ns(self, id_: str) -> int | None:
        """The part of a recent grade's total time that was not its source's doing."""
        return self._waited.get(id_)

    def end(self, episode_id: str, end: EpisodeEnd) -> Future[EpisodeResult]:
        """The ending is queued as the episode's last task, and so waits for its grades."""
        shard = self._records.shard
        episodes = shard.history(episode_id).episodes or self._records.history(episode_id).episodes
        if episode_id not in episodes:
            raise RequestDeniedError(HTTPStatus.NOT_FOUND, "No judge of this job has opened this episode.")
        episode = Episode(**{key: getattr(episodes[episode_id], key) for key in Episode.model_fields})
        if end.workspace:
            self._check_language(episode, self._kernel(None, episode.kernel), end.workspace.language)
        with self._lock:
            self.open(episode)
            publish(self._job.episode_closed(episode_id), "")
            gpu = self._device(Language.PYTHON).is_gpu
            return self._queue.put(episode_id, lambda lane: self._end(episode, end, lane), gpu=gpu)

    def _end(self, episode: Episode, end: EpisodeEnd, lane: Lane) -> EpisodeResult:
        self._records.save_faults()
        episode_id, history = episode.episode_id, self._records.history(episode.episode_id)
        if earlier := history.ends.get(episode_id):
            return EpisodeResult(episode_id=episode_id, grade=earlier.grade, grades=len(history.grades))
        grades = list(history.grades.values())
        choice = slot_grade(grades, self._records.sources(history), end, self.config.submission_mode)
        claim = read_record(self._job.only_submission(episode_id), Claim)
        judged = any(each.kind is Kind.SUBMIT and each.status is not Status.JUDGE_FAULT for each in grades)
        if claim and not judged and not end.stop.cause:  # the judge that took it died
            choice = UngradedSource(Kind.SUBMIT, claim.source)
        count = len(grades)
        if isinstance(choice, UngradedSource):
            device = self._device(choice.source.language)
            order = GradeOrder(
                self._kernels[episode.kernel], choice.source, self.config.grading, choice.kind, on=device
            )
            lane = self._queue.lane_like(lane, gpu=device.is_gpu)
            choice = self._records.grade(order, lane, self._owner(episode, order, end.tokens), retry=True).id
            count += 1
        row = EndRow(episode_id=episode_id, grade=choice, **end.model_dump(exclude={"workspace"}))
        self._records.shard.add_end(row)
        return EpisodeResult(episode_id=episode_id, grade=choice, grades=count)

    def _grade(self, order: GradeOrder, lane: Lane, episode: Episode | None, tokens: int | None) -> Grade:
        with counting_waits() as waited:
            grade = self._records.grade_or_fault(order, lane, self._owner(episode, order, tokens))
        with self._lock:
            self._waited[grade.id] = waited.ns
            if len(self._waited) > WAITS_KEPT:
                self._waited.popitem(last=False)
        if episode and order.kind is Kind.SUBMIT and grade.status is Status.JUDGE_FAULT:
            self._job.only_submission(episode.episode_id).unlink(missing_ok=True)
        return grade

    def _find(self, id_: str) -> PendingGrade | None:
        if ticket := self._pending.get(id_):
            return ticket
        if (found := self._records.find(id_)) is None:
            return None
        ticket = PendingGrade(id_, found[1], Future())
        ticket.grade.set_result(found[0])
        return ticket

    def _admit(self, episode: Episode | None) -> None:
        if episode and self._job.episode_closed(episode.episode_id).exists():
            raise RequestDeniedError(HTTPStatus.CONFLICT, "This episode has ended.")
        most = MOST_WAITING if episode else MOST_WAITING_FOR_JOB
        if self._queue.waiting(episode and episode.episode_id) >= most:
            raise RequestDeniedError(HTTPStatus.TOO_MANY_REQUESTS, f"{most} of your requests are waiting already.")

    def _claim(self, episode: Episode, claim: Claim) -> None:
        path = self._job.only_submission(episode.episode_id)
        if not publish_once(path, claim) and not (claim.request_id and read_record(path, Claim) == claim):
            raise RequestDeniedError(HTTPStatus.CONFLICT, "You have used your one submission.")

    def _kernel(self, episode: Episode | None, name: str) -> Kernel:
        if name not in self._kernels:
            known = [episode.kernel] if episode else self._kernels
            raise RequestDeniedError(HTTPStatus.NOT_FOUND, str(unknown("kernel", name[:100], known)))
        if episode and name != episode.kernel:
            raise RequestDeniedError(HTTPStatus.FORBIDDEN, f"This token is for the kernel {episode.kernel} alone.")
        return self._kernels[name]

    def _check_language(self, episode: Episode | None, kernel: Kernel, language: Language) -> None:
        setup = self.config.setup
        if episode and setup and language is not setup.language:
            raise RequestDeniedError(HTTPStatus.FORBIDDEN, f"This episode's language is {setup.language}.")
        if not kernel.allows(language, self._device(language)):
            raise RequestDeniedError(
                HTTPStatus.UNPROCESSABLE_ENTITY, f"The kernel {kernel.id} does not take {language}."
            )
        if kernel.is_native:
            check_compiler(language, self.config.grading)

    def _device(self, language: Language) -> Device:
        """The judge's own, if it has one that the language runs on."""
        own = self.config.device
        return own if own and language.runs_on(own) else language.device

    def _setup(self) -> dict[str, Any]:
        setup = self.config.setup
        return {"setup": setup.setup, "revision": setup.revision} if setup else {}

    def _owner(self, episode: Episode | None, order: GradeOrder, tokens: int | None) -> GradeOwner:
        pass_ = None if order.kind is Kind.SCORE else LIVE_PASS
        if episode is None:
            return GradeOwner(pass_=pass_, tokens=tokens)
        return GradeOwner(episode_id=episode.episode_id, slot=episode.slot, pass_=pass_, tokens=tokens, **self._setup())

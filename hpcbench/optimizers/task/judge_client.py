"""An episode's calls to the job's judges."""

import time
import uuid
from functools import partial
from typing import Any

import httpx

from hpcbench.core.grade import Grade, Source
from hpcbench.core.terms import Language, Status, Stop
from hpcbench.core.wire import (
    TOKENS_HEADER,
    WAITED_HEADER,
    Description,
    Episode,
    EpisodeEnd,
    EpisodeResult,
    GradeRequest,
)
from hpcbench.optimizers.task.budget import EpisodeStoppedError
from hpcbench.optimizers.task.failover import Failover, UnavailableError

POLL_S = 20
ANSWER_S = 60  # a judge that takes longer over anything but grading is hung
END_S = 3600  # ending an episode may queue a final grade
FAULT_TRIES = 3


class RequestRefusedError(Exception):
    """The judge turned a request down, for a reason that the optimizer can act on."""


class JudgeClient:
    """Makes one episode's requests. Any judge can serve any of them, so each fails over."""

    def __init__(self, http: httpx.Client, judges: Failover, job_token: str, episode: Episode) -> None:
        self._http = http
        self._judges = judges
        self._job_token = job_token
        self._episode = episode
        self._token = ""  # the episode's own, once it is open

    def open(self) -> None:
        """Record the episode's start. This comes before any other call."""
        self._token = self._required("POST", "/episodes", self._job_token, json=self._episode.model_dump())["token"]

    def describe(self, language: Language) -> Description:
        path = f"/kernels/{self._episode.kernel}"
        return Description(**self._required("GET", path, self._token, params={"language": str(language)}))

    def grade(self, route: str, source: Source) -> Grade | None:
        """Return the grade, or None for a blind submission. The judge's own faults are retried, never returned."""
        for _ in range(FAULT_TRIES):
            request = GradeRequest(**dict(source), kernel=self._episode.kernel, request_id=uuid.uuid4().hex, wait=False)
            answer = self._judges.call(partial(self._request_grade, route, request))
            if "status" not in answer:  # it is only a receipt
                return None
            grade = Grade(**answer)
            if grade.status is not Status.JUDGE_FAULT:
                return grade
        raise EpisodeStoppedError(Stop.JUDGE, grade.detail)

    def end(self, end: EpisodeEnd) -> EpisodeResult:
        """Record the episode's end. If nothing was submitted, the judge may first grade what was left."""
        path = f"/episodes/{self._episode.episode_id}/end"
        return EpisodeResult(**self._required("POST", path, self._job_token, json=end.model_dump(), timeout=END_S))

    def _request_grade(self, route: str, request: GradeRequest, url: str) -> dict[str, Any]:
        """Ask one judge for a grade and wait for it. The time that it spent in the judge's queue is not charged."""
        budget = self._judges.budget
        began = time.monotonic()
        headers = {} if budget.usage.tokens is None else {TOKENS_HEADER: str(budget.usage.tokens)}
        response = self._send("POST", url + route, self._token, headers, json=request.model_dump())
        if response.is_error:
            raise RequestRefusedError(_detail(response))
        poll = f"{url}/grades/{response.json()['id']}"
        while response.status_code == httpx.codes.ACCEPTED:
            response = self._send("GET", poll, self._token, params={"wait": POLL_S})

        # Only the job's token is shown how long a submission's grade worked. The optimizer never sees this response.
        unredacted = self._send("GET", poll, self._job_token)
        if response.is_error or unredacted.is_error:
            raise UnavailableError(_detail(unredacted if unredacted.is_error else response))
        charged = _seconds_worked(unredacted)
        budget.queued += max(0, time.monotonic() - began - charged)
        return dict(response.json())

    def _required(self, method: str, path: str, token: str, **options: Any) -> dict[str, Any]:
        """Make a request without which the episode cannot go on, and return its JSON."""
        response = self._judges.call(lambda url: self._send(method, url + path, token, **options))
        if response.is_error:
            raise EpisodeStoppedError(Stop.JUDGE, _detail(response))
        return dict(response.json())

    def _send(
        self, method: str, url: str, token: str, headers: dict[str, str] | None = None, **options: Any
    ) -> httpx.Response:
        """Send one request. Raises UnavailableError for a failure that another judge or try may not have."""
        headers = {"Authorization": f"Bearer {token}", **(headers or {})}
        try:
            response = self._http.request(method, url, headers=headers, **{"timeout": ANSWER_S, **options})
        except httpx.TransportError as error:
            raise UnavailableError(f"the judge did not answer: {error!r}") from None
        if response.is_server_error or response.status_code in (401, 429):
            raise UnavailableError(_detail(response))
        return response


def _seconds_worked(response: httpx.Response) -> float:
    """Return how long the judge worked on a grade, less its waits for other grades. Its own faults count as none."""
    grade = Grade(**response.json())
    if not grade.phases_ns or grade.status is Status.JUDGE_FAULT:
        return 0
    waited_ns = int(response.headers.get(WAITED_HEADER, 0))
    return max(0, grade.phases_ns.total - waited_ns) / 1e9


def _detail(response: httpx.Response) -> str:
    try:
        return str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        return f"HTTP {response.status_code}: {response.text[:300]}"

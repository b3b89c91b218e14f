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
    def __init__(self, http: httpx.Client, judges: Failover, job_token: str, episode: Episode) -> None:
        self._http, self._judges, self._job_token, self._episode = http, judges, job_token, episode
        self._token = ""

    def open(self) -> None:
        self._token = self._required("POST", "/episodes", self._job_token, json=self._episode.model_dump())["token"]

    def describe(self, language: Language) -> Description:
        path = f"/kernels/{self._episode.kernel}"
        return Description(**self._required("GET", path, self._token, params={"language": str(language)}))

    def grade(self, route: str, source: Source) -> Grade | None:
        """The grade, or None for a blind submission's receipt. The judge's own faults are retried, never returned."""
        for _ in range(FAULT_TRIES):
            request = GradeRequest(**dict(source), kernel=self._episode.kernel, request_id=uuid.uuid4().hex, wait=False)
            answer = self._judges.call(partial(self._await, route, request))
            if "status" not in answer:
                return None
            if (grade := Grade(**answer)).status is not Status.JUDGE_FAULT:
                return grade
        raise EpisodeStoppedError(Stop.JUDGE, grade.detail)

    def end(self, end: EpisodeEnd) -> EpisodeResult:
        path = f"/episodes/{self._episode.episode_id}/end"
        return EpisodeResult(**self._required("POST", path, self._job_token, json=end.model_dump(), timeout=END_S))

    def _await(self, route: str, request: GradeRequest, url: str) -> dict[str, Any]:
        budget, began = self._judges.budget, time.monotonic()
        headers = {} if budget.usage.tokens is None else {TOKENS_HEADER: str(budget.usage.tokens)}
        response = self._send("POST", url + route, self._token, headers, json=request.model_dump())
        if response.is_error:
            raise RequestRefusedError(_detail(response))
        poll = f"{url}/grades/{response.json()['id']}"
        while response.status_code == httpx.codes.ACCEPTED:
            response = self._send("GET", poll, self._token, params={"wait": POLL_S})
        # Only the job's token is shown how long a submission's grade worked. The rest of the time was the queue.
        whole = self._send("GET", poll, self._job_token)
        if response.is_error or whole.is_error:
            raise UnavailableError(_detail(whole if whole.is_error else response))
        grade = Grade(**whole.json())
        total = grade.phases_ns.total if grade.phases_ns and grade.status is not Status.JUDGE_FAULT else 0
        charged = max(0, total - int(whole.headers.get(WAITED_HEADER, 0))) / 1e9
        budget.queued += max(0, time.monotonic() - began - charged)
        return dict(response.json())

    def _required(self, method: str, path: str, token: str, **options: Any) -> dict[str, Any]:
        response = self._judges.call(lambda url: self._send(method, url + path, token, **options))
        if response.is_error:
            raise EpisodeStoppedError(Stop.JUDGE, _detail(response))
        return dict(response.json())

    def _send(
        self, method: str, url: str, token: str, headers: dict[str, str] | None = None, **options: Any
    ) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}", **(headers or {})}
        try:
            response = self._http.request(method, url, headers=headers, **{"timeout": ANSWER_S, **options})
        except httpx.TransportError as error:
            raise UnavailableError(f"the judge did not answer: {error!r}") from None
        if response.is_server_error or response.status_code in (401, 429):
            raise UnavailableError(_detail(response))
        return response


def _detail(response: httpx.Response) -> str:
    try:
        return str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        return f"HTTP {response.status_code}: {response.text[:300]}"

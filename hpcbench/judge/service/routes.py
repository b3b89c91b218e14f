"""The judge's HTTP interface."""

import asyncio
import logging
import sqlite3
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from http import HTTPStatus
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from hpcbench.core.errors import UserError
from hpcbench.core.grade import MAX_SOURCE_BYTES, Grade
from hpcbench.core.terms import Kind, Language, Status, SubmissionMode
from hpcbench.core.wire import TOKENS_HEADER, WAITED_HEADER, Episode, EpisodeEnd, EpisodeToken, GradeRequest
from hpcbench.judge.errors import JudgeClosingError, JudgeError
from hpcbench.judge.service.service import JudgeService, PendingGrade, RequestDeniedError
from hpcbench.judge.service.tokens import issue_token, read_token, same_token
from hpcbench.sandbox.process import SandboxError

log = logging.getLogger(__name__)
M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

MAX_BODY_BYTES = 6 * MAX_SOURCE_BYTES + 2**16  # JSON may spell a byte with six
MAX_POLL_S = 600
TIMES = (
    *("speedup", "ratio", "ci_low", "ci_high", "p_value", "confirmed", "suspect", "roofline"),
    *("baseline_ns", "candidate_ns", "baseline_host_ns", "candidate_host_ns"),
)


class Routes:
    def __init__(self, desk: JudgeService, threads: int) -> None:
        self._desk, self._threads, self._token = desk, threads, desk.config.token
        self._waiters: set[asyncio.Future[None]] = set()
        self._closing = False

    def app(self) -> Starlette:
        table: list[tuple[str, str, Callable[[Request], Awaitable[Response]]]] = [
            ("GET", "/health", self.health),
            ("GET", "/kernels/{kernel}", self.describe),
            ("GET", "/baseline/{kernel}", self.baseline),
            *(("POST", path, self.grade) for path in ("/score", "/submit", "/profile")),
            ("GET", "/grades/{id}", self.poll),
            ("POST", "/episodes", self.open),
            ("POST", "/episodes/{id}/end", self.end),
        ]
        errors = (
            RequestDeniedError,
            UserError,
            HTTPException,
            ClientDisconnect,
            JudgeClosingError,
            JudgeError,
            SandboxError,
            OSError,
            sqlite3.Error,
        )
        routes = [Route(path, handler, methods=[method]) for method, path, handler in table]
        return Starlette(routes=routes, exception_handlers=dict.fromkeys(errors, _explain))

    def close(self) -> None:
        """Answers those who are waiting, so that they can turn to another judge."""
        self._closing = True
        for waiter in self._waiters:
            _wake(waiter)

    async def health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def describe(self, request: Request) -> Response:
        episode, language = self._caller(request), request.query_params.get("language")
        asked = Language.parse(language) if language else None
        name = request.path_params["kernel"]
        return _json(await run_in_threadpool(self._desk.describe, episode, name, asked, self._threads))

    async def baseline(self, request: Request) -> Response:
        future = await run_in_threadpool(self._desk.time_baseline, self._caller(request), request.path_params["kernel"])
        await self._wait(future, None)
        return _json(future.result())

    async def grade(self, request: Request) -> Response:
        episode, tokens = self._caller(request), request.headers.get(TOKENS_HEADER)
        if tokens is not None and not (tokens.isascii() and tokens.isdigit() and len(tokens) < 19):
            raise UserError(f"{TOKENS_HEADER} must be a whole number.")
        body = await _read(request, GradeRequest)
        if len(body.source.encode()) > MAX_SOURCE_BYTES:
            raise _too_large()
        route, spent = request.url.path.lstrip("/"), int(tokens) if tokens else None
        ticket = await run_in_threadpool(self._desk.request, episode, route, body, spent)
        if not body.wait:
            return JSONResponse({"id": ticket.id}, HTTPStatus.ACCEPTED)
        return await self._answer(episode, ticket, None)

    async def poll(self, request: Request) -> Response:
        episode = self._caller(request)
        try:
            seconds = float(request.query_params.get("wait", 0))
        except ValueError:
            seconds = -1
        if not seconds >= 0:
            raise UserError("wait must be a number of seconds.")
        ticket = await run_in_threadpool(self._desk.ticket, episode, request.path_params["id"])
        return await self._answer(episode, ticket, min(seconds, MAX_POLL_S))

    async def open(self, request: Request) -> Response:
        self._require_job(request)
        episode = await _read(request, Episode)
        await run_in_threadpool(self._desk.open, episode)
        return _json(EpisodeToken(episode_id=episode.episode_id, token=issue_token(episode, self._token)))

    async def end(self, request: Request) -> Response:
        self._require_job(request)
        future = await run_in_threadpool(self._desk.end, request.path_params["id"], await _read(request, EpisodeEnd))
        await self._wait(future, None)
        return _json(future.result())

    def _caller(self, request: Request) -> Episode | None:
        """None for the job's own token."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and token:
            if same_token(token, self._token):
                return None
            if episode := read_token(token, self._token):
                return episode
        raise RequestDeniedError(
            HTTPStatus.UNAUTHORIZED, "The token is missing or wrong: send `Authorization: Bearer TOKEN`."
        )

    def _require_job(self, request: Request) -> None:
        if self._caller(request):
            raise RequestDeniedError(HTTPStatus.FORBIDDEN, "Only the job's token can open or end an episode.")

    async def _answer(self, episode: Episode | None, ticket: PendingGrade, seconds: float | None) -> Response:
        await self._wait(ticket.grade, seconds)
        if not ticket.grade.done():
            return JSONResponse({"id": ticket.id}, HTTPStatus.ACCEPTED)
        grade: Grade = ticket.grade.result()
        if episode is None:
            waited = self._desk.waited_ns(grade.id)
            return _json(grade, {} if waited is None else {WAITED_HEADER: str(waited)})
        if grade.kind is Kind.SCORE:
            return _json(grade)
        if self._desk.config.submission_mode is SubmissionMode.BLIND and grade.status is not Status.JUDGE_FAULT:
            return JSONResponse({"id": grade.id, "received": True})
        return _json(grade.model_copy(update=dict.fromkeys((*TIMES, "phases_ns"))))  # nobody resubmits until lucky

    async def _wait(self, future: Future[T], seconds: float | None) -> None:
        if not future.done() and seconds != 0 and not self._closing:
            loop = asyncio.get_running_loop()
            waiter = loop.create_future()
            self._waiters.add(waiter)
            future.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(_wake, waiter))
            await asyncio.wait([waiter], timeout=seconds)
            self._waiters.discard(waiter)
        if self._closing and not future.done():
            raise JudgeClosingError


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def _json(record: BaseModel, headers: dict[str, str] | None = None) -> Response:
    return Response(record.model_dump_json(), headers=headers, media_type="application/json")


def _too_large() -> RequestDeniedError:
    return RequestDeniedError(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A source may have at most {MAX_SOURCE_BYTES:,} bytes."
    )


async def _read(request: Request, model: type[M]) -> M:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise _too_large()
    try:
        return model.model_validate_json(body)
    except ValidationError as failure:
        error = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
    if error["type"] == "json_invalid":
        raise RequestDeniedError(HTTPStatus.BAD_REQUEST, f"{error['msg']}.")
    raise UserError(f"{'.'.join(map(str, error['loc']))[:100] or 'The body'}: {error['msg']}.")


async def _explain(request: Request, error: Exception) -> Response:
    status: int
    match error:
        case RequestDeniedError():
            status, detail = error.status, str(error)
        case HTTPException():
            status, detail = error.status_code, f"{error.detail}: {request.method} {request.url.path[:100]}."
        case UserError() | ClientDisconnect():
            status, detail = HTTPStatus.UNPROCESSABLE_ENTITY, str(error)
        case JudgeClosingError():
            status, detail = HTTPStatus.SERVICE_UNAVAILABLE, "The judge is shutting down."
        case _:
            log.error("%s %s failed: %s", request.method, request.url.path, error)
            status, detail = HTTPStatus.SERVICE_UNAVAILABLE, f"The judge failed: {error}"
    return JSONResponse({"detail": detail}, status)

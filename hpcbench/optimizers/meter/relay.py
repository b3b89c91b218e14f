"""Carrying one episode's requests to its model: judged, retried, counted, limited and written down."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import httpx

from hpcbench.core.errors import UserError
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.settings import Conditions
from hpcbench.core.terms import Stop
from hpcbench.optimizers.meter.apis import Api, Json
from hpcbench.optimizers.meter.blame.delays import find_drip
from hpcbench.optimizers.meter.blame.evidence import Action, BlameDecision
from hpcbench.optimizers.meter.downstream import Downstream, Send
from hpcbench.optimizers.meter.history import RequestHistory, RequestPrompt
from hpcbench.optimizers.meter.request.reasoning import ReasoningMemory
from hpcbench.optimizers.meter.request.shaper import Shaper
from hpcbench.optimizers.meter.request.shaping import with_limit
from hpcbench.optimizers.meter.sampling import SampledReply, Sampler
from hpcbench.optimizers.meter.sizes import estimate_tokens
from hpcbench.optimizers.meter.upstream.admission import Admission
from hpcbench.optimizers.meter.upstream.redaction import Redactor
from hpcbench.optimizers.task.budget import Budget, EpisodeStoppedError
from hpcbench.optimizers.task.failover import Failover, UnavailableError
from hpcbench.store.transcript import Transcript, TranscriptEntry

PASSED_ON = ("anthropic-beta", "anthropic-version")
MOST_RESAMPLES = 2


@dataclass
class Meter:
    conditions: Conditions
    budget: Budget
    servers: Failover
    transcript: Transcript
    http: httpx.AsyncClient
    key: str = field(repr=False)
    traits: ServerTraits = field(default_factory=ServerTraits)
    admission: Admission = field(default_factory=Admission)
    memory: RequestHistory = field(default_factory=RequestHistory)
    slot: str = ""  # its kernel and number, from which seeds are derived
    reasoning: ReasoningMemory = field(default_factory=ReasoningMemory)

    async def exchange(self, api: Api, request: Json, headers: Mapping[str, str], send: Send) -> None:
        """One turn. It runs to its end even if the harness hangs up, so that the tokens are counted."""
        harness = Downstream(send)
        try:
            turn = _Turn(self, api, request, {name: headers[name] for name in PASSED_ON if name in headers}, harness)
        except (LookupError, TypeError, AttributeError, ValueError):
            name = api.conversation_field
            return harness.refuse(f"The request needs a list in `{name}`, of messages with a `role` and `content`.")
        except UserError as error:
            self.budget.server_error = str(error)
            return harness.refuse(str(error))
        try:
            with self.budget.call(turn=True):
                self.transcript.add(*self.memory.unrecorded(turn.prompt))
                await turn.run()
        except EpisodeStoppedError as stopped:
            harness.refuse(str(stopped))


class _Turn:
    """Asks until the harness can be given an answer, and carries out the verdict on each try."""

    def __init__(self, meter: Meter, api: Api, request: Json, headers: dict[str, str], harness: Downstream) -> None:
        self._meter, self._api, self._request, self._harness = meter, api, request, harness
        self._shaper = Shaper(meter.conditions, meter.traits, meter.slot, meter.reasoning)
        shaped = self._shaper.body(api, request, draw=())  # now, so that a malformed request is refused
        self.prompt = RequestPrompt.of(api, request, shaped)
        self._redactor = Redactor(meter.key)
        self._sampler = Sampler(
            api=api,
            http=meter.http,
            key=meter.key,
            headers=headers,
            conditions=meter.conditions,
            traits=meter.traits,
            budget=meter.budget,
            memory=meter.memory,
            patience=meter.servers.patience,
            forward=harness.stream,
            hide_usage=shaped.get("stream_options") != request.get("stream_options"),
        )
        self._reply_limit: int | None = None  # if the setup's had to be lowered

    async def run(self) -> None:
        meter, is_done = self._meter, False
        while not is_done:
            began = time.monotonic()
            try:
                url = meter.servers.url()
                async with meter.admission.slot(url, meter.traits.slots, meter.budget):
                    body = await self._body(url)
                    sample = await self._sampler.sample(url, self.prompt, body)
                began = time.monotonic() - sample.answer.seconds  # the waits around it are already booked
                is_done = self._carry_out(sample, body)
            except UnavailableError as error:
                self._note_trouble(str(error))
                pause = meter.servers.failed(error, began)
                await asyncio.sleep(pause)
                is_done = self._harness.begun
                if is_done:
                    self._harness.refuse(str(error))

    async def _body(self, url: str) -> Json:
        meter, api = self._meter, self._api
        body = self._shaper.body(api, self._request, draw=(meter.budget.turns, meter.memory.resamples))
        if self._reply_limit:
            return with_limit(api, body, self._reply_limit, meter.traits)
        began = time.monotonic()
        body = await self._shaper.fitted(api, body, meter.http, url, api.headers(url, meter.key))
        meter.budget.queued += time.monotonic() - began  # the server may have been asked to count the prompt
        return body

    def _carry_out(self, sample: SampledReply, body: Json) -> bool:
        """Return whether the harness has had its answer. Raises Unavailable for another try after a pause."""
        meter, verdict, exchange = self._meter, sample.verdict, sample.exchange
        if verdict.blames_model:
            meter.servers.worked()
            meter.memory.clear_trouble(self.prompt)
            meter.budget.server_error = meter.memory.trouble
        match verdict.action:
            case Action.ACCEPT:
                self._accept(sample, body)
                return True
            case Action.CHARGE_TURN:
                self._count(
                    sample, TranscriptEntry(role="assistant", content=f"[unreadable tool call] {verdict.detail}")
                )
                meter.budget.check(turn=True)
                if self._harness.begun:
                    self._harness.refuse(verdict.detail)
                return self._harness.begun
            case Action.LOWER_LIMIT if not self._harness.begun:
                meter.budget.outage += sample.answer.seconds
                self._reply_limit = verdict.reply_limit
                return False
            case Action.PASS_ON if exchange.status != httpx.codes.OK:
                self._note_trouble(verdict.detail)
                self._harness.whole(exchange.status, bytes(exchange.unsent))
                return True
            case Action.END:
                if verdict.stop is Stop.CONTEXT and sample.answer.finish:
                    self._count(sample, self._entry(sample))
                raise EpisodeStoppedError(verdict.stop, verdict.detail, permanent=verdict.permanent)
        raise self._next_try(verdict, sample.answer.failure.retry_after if sample.answer.failure else 0)

    def _next_try(self, verdict: BlameDecision, retry_after: float) -> Exception:
        memory = self._meter.memory
        if verdict.action is not Action.RETRY:
            memory.resamples += 1
        if memory.resamples > MOST_RESAMPLES:
            return EpisodeStoppedError(Stop.SERVER, verdict.detail)
        return UnavailableError(verdict.detail, retry_after)

    def _accept(self, sample: SampledReply, body: Json) -> None:
        meter, exchange = self._meter, sample.exchange
        self._count(sample, self._entry(sample))
        self._shaper.remember(self._api, self._request, exchange.reply)
        meter.memory.add_answer(self.prompt, body, sample.answer)
        meter.budget.server_delay = find_drip(meter.memory.answers, meter.conditions.budget_time)
        if exchange.streamed:
            self._harness.stream(bytes(exchange.unsent))
        else:
            self._harness.whole(200, bytes(exchange.unsent))

    def _entry(self, sample: SampledReply) -> TranscriptEntry:
        """A key that was split over a stream's events is whole again in the reply."""
        entry = sample.exchange.reply.entry(sample.answer.usage)
        text = entry.model_dump_json()
        clean = self._redactor.reply(text)
        return entry if clean == text else TranscriptEntry.model_validate_json(clean)

    def _count(self, sample: SampledReply, entry: TranscriptEntry) -> None:
        answer = sample.answer
        self._meter.budget.count_turn(answer.usage, sample.prompt.likely + estimate_tokens(answer.characters))
        self._meter.transcript.add(entry)

    def _note_trouble(self, detail: str) -> None:
        self._meter.memory.add_trouble(self.prompt, detail)
        self._meter.budget.server_error = self._meter.memory.trouble

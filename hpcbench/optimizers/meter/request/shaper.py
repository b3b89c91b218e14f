"""The part of shaping a request that depends on the episode: its seeds, its earlier replies and its length."""

import asyncio
import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import httpx

from hpcbench.core.errors import UserError
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.settings import Conditions
from hpcbench.optimizers.compatibility import why_not_on_api
from hpcbench.optimizers.meter.apis import Api, Json, ReplyBuilder, join_url
from hpcbench.optimizers.meter.request.reasoning import ReasoningMemory
from hpcbench.optimizers.meter.request.shaping import limit_of, window_of, with_conditions, with_limit
from hpcbench.optimizers.meter.upstream.reading import read_start

COUNT_PATH = "/messages/count_tokens"
COUNTED_FIELDS = ("model", "messages", "system", "tools", "tool_choice", "chat_template_kwargs")
COUNT_S = 10
COUNT_BYTES = 500


@dataclass(frozen=True)
class Shaper:
    """Shapes one episode's requests."""

    conditions: Conditions
    traits: ServerTraits
    slot: str = ""  # such as saxpy/2. It names no setup, so the two sides of a pair draw the same seeds.
    reasoning: ReasoningMemory = field(default_factory=ReasoningMemory)

    def body(self, api: Api, request: Json, draw: tuple[int, ...]) -> Json:
        """Return what to send. `draw` tells the episode's samples apart. Raises UserError if a condition is lost."""
        if problem := why_not_on_api(api.name, self.conditions):  # an extension's API is known only now
            raise UserError(": ".join(problem))
        if api.name == "chat":
            request = self.reasoning.restored(request)
        return with_conditions(api, request, self.conditions, self.traits, f"{self.slot} {draw}")

    def remember(self, api: Api, request: Json, reply: ReplyBuilder) -> None:
        """Keep a reply's reasoning on the chat API. The others define how it goes back, and harnesses follow that."""
        if api.name == "chat":
            self.reasoning.remember(request, reply)

    async def fitted(
        self, api: Api, body: Json, http: httpx.AsyncClient, base_url: str, headers: Mapping[str, str]
    ) -> Json:
        """Lower a limit that the API demands to the room that the prompt leaves, where the server insists on that.

        If the server does not count the prompt, or it leaves no room, the body stays as it is.
        """
        window = window_of(self.conditions, self.traits)
        limit = limit_of(api, body)
        if not (api.needs_limit and self.traits.limit_shares_window and window and limit):
            return body
        prompt = {key: value for key, value in body.items() if key in COUNTED_FIELDS}
        url = join_url(base_url, COUNT_PATH)
        headers = {**headers, "Accept-Encoding": "identity"}
        with contextlib.suppress(httpx.HTTPError, TimeoutError, ValueError, LookupError, TypeError):
            async with asyncio.timeout(COUNT_S), http.stream("POST", url, json=prompt, headers=headers) as answer:
                start = await read_start(answer.raise_for_status(), COUNT_BYTES)
            room = window - json.loads(start[:COUNT_BYTES])["input_tokens"]
            if isinstance(room, int) and 0 < room < limit:
                return with_limit(api, body, room, self.traits)
        return body

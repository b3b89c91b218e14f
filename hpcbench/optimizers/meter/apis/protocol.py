"""What the rest of hpcbench may ask of a model API."""

from collections.abc import Iterator
from typing import Protocol

from hpcbench.core.wire import Usage
from hpcbench.optimizers.meter.apis.reply import Json, ReplyBuilder
from hpcbench.store.transcript import TranscriptEntry


class Api(Protocol):
    """One wire format. A method that reads JSON of another shape raises LookupError, TypeError or AttributeError."""

    name: str  # its value of the setting `api`
    path: str  # its route below /v1
    conversation_field: str  # the request field that holds the messages
    limit_fields: tuple[str, ...]  # the request fields that can limit a reply's length, the usual one first
    needs_limit: bool  # whether a request without a limit is refused

    def url(self, base_url: str) -> str:
        """Return the address to post a request to. The base URL's query is kept."""

    def headers(self, base_url: str, key: str) -> dict[str, str]:
        """Return the headers that carry the key to this server."""

    def question(self, text: str) -> Json:
        """Return a request of one user message. It has no model yet, and no limit."""

    def tool(self, schema: Json) -> Json:
        """Return an item of a request's `tools`, from a schema with `name`, `description` and `parameters`."""

    def reasoning(self, effort: str) -> Json:
        """Return the request fields that usually set this `reasoning_effort`."""

    def prepared(self, request: Json) -> Json:
        """Return the request with what every harness needs on this API, such as usage in a stream, or cache marks."""

    def entries(self, request: Json) -> Iterator[TranscriptEntry | None]:
        """Yield a request's messages. None stands for an earlier reply, which was recorded when it came."""

    def read(self, piece: Json, reply: ReplyBuilder) -> None:
        """Add a whole answer, or one event of a stream, to the reply."""

    def usage(self, counts: Json) -> Usage:
        """Convert `Reply.counts`. This never raises: counts that are negative or no numbers are unknown."""

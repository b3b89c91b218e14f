"""The answer that a harness gets to one request."""

import json
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Head:
    """Comes before the first bytes of an answer."""

    status: int
    stream: bool = False


Send = Callable[[Head | bytes], None]


@dataclass
class Downstream:
    """Sends the harness its response: whole, as a stream, or as an error."""

    send: Send
    begun: bool = False  # the harness has the start of a stream, so nothing can be tried again unseen

    def whole(self, status: int, body: bytes) -> None:
        self.send(Head(status))
        self.send(body)

    def stream(self, events: bytes) -> None:
        if not self.begun:
            self.begun = True
            self.send(Head(200, stream=True))
        self.send(events)

    def refuse(self, message: str) -> None:
        """Send an error in a form that the clients of all three APIs read."""
        kind = "api_error" if self.begun else "invalid_request_error"
        error = json.dumps({"type": "error", "error": {"type": kind, "message": message}})
        if self.begun:
            self.send(f"event: error\ndata: {error}\n\n".encode())
        else:
            self.whole(400, error.encode())

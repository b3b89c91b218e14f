"""What a model server was found to do, before the first episode of a job."""

from pydantic import JsonValue

from hpcbench.core.record import Record


class ServerTraits(Record):
    """How a model server behaves. None is unknown.

    The inference role learns these, and the meter shapes and judges each request by them.
    """

    server: str | None = None  # such as vllm or ollama
    window: int | None = None  # the tokens that one conversation may hold, its reply included
    server_window: int | None = None  # what the server would allow. Where `window` is less, the meter enforces that.
    limit_field: str | None = None  # the request field that limits a reply's length here; None: the API's usual one
    limit_shares_window: bool = False  # the server refuses a request whose prompt and reply limit exceed the window
    truncates: bool | None = None  # it drops messages that do not fit, and answers as if it had read them
    counts_usage: bool | None = None
    gives_finish: bool | None = None  # it says how a reply ended
    slots: int | None = None  # the requests that it works on at once; further ones wait in its queue
    tools: str | None = None  # accepted, or called: the model called one, and the server parsed the call
    reasoning_fields: dict[str, JsonValue] | None = None  # what sets `reasoning_effort`; None: the API's usual way

"""Reading a server's answer in bounded memory and linear time, whatever it holds."""

import asyncio
import json
import re
import zlib
from collections.abc import AsyncIterator
from typing import Any

import httpx

from hpcbench.optimizers.meter.apis import Json

MAX_DOCUMENT_BYTES = 4 * 2**20  # a whole answer, or one event: about a million tokens
MAX_ERROR_BYTES = 64 * 2**10
MAX_STREAM_BYTES = 128 * 2**20  # each token comes wrapped in some 300 bytes
MAX_VALUES = 200_000  # in one document. Each takes time, during which no other episode is served.
MAX_KEPT_VALUES = 3_000_000  # in the events that a reply holds on to
MAX_CALLS = 10_000
MAX_EVENTS = 1_000_000
EVENTS_AT_A_TIME = 64  # then the other episodes get the loop
UNPACKED_BYTES = 2**16  # at a time
EVENT_END = re.compile(rb"\r?\n\r?\n")
NO_TOKENS = dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens", "input_tokens", "output_tokens"), 0)


class OversizedError(Exception):
    """The answer is larger than any reply of a model."""


async def read_chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    """Yield the body. A compressed one is unpacked here, since httpx would unpack a chunk whatever its size."""
    is_packed = response.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate")
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # which takes either header
    async for chunk in response.aiter_raw():
        if not is_packed:
            yield chunk
        elif unpacker.eof:
            return
        else:
            try:
                unpacked = unpacker.decompress(chunk, UNPACKED_BYTES)
                while unpacked:
                    yield unpacked
                    await asyncio.sleep(0)
                    unpacked = unpacker.decompress(unpacker.unconsumed_tail, UNPACKED_BYTES)
            except zlib.error as error:
                raise httpx.DecodingError(str(error)) from None


async def read_start(response: httpx.Response, limit: int) -> bytes:
    """Return the body, or a start of it that is longer than `limit`."""
    body = bytearray()
    async for chunk in read_chunks(response):
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)


async def read_events(response: httpx.Response) -> AsyncIterator[list[str]]:
    """Yield the server-sent events that came together.

    They are split as bytes, since a model's text may hold Unicode's other line ends.
    """
    rest = bytearray()
    count = size = 0
    async for chunk in read_chunks(response):
        unsearched = max(0, len(rest) - 3)
        rest += chunk
        size += len(chunk)
        if EVENT_END.search(rest, unsearched):
            *events, last = EVENT_END.split(rest)
            rest = bytearray(last)
            count += len(events)
            for start in range(0, len(events), EVENTS_AT_A_TIME):
                if start:
                    await asyncio.sleep(0)
                yield [event.decode(errors="replace") for event in events[start : start + EVENTS_AT_A_TIME]]
        if len(rest) > MAX_DOCUMENT_BYTES or count > MAX_EVENTS or size > MAX_STREAM_BYTES:
            raise OversizedError
    if rest.strip():
        yield [rest.decode(errors="replace")]


def data_of(event: str) -> str:
    """Return the data of a server-sent event."""
    return "".join([line[5:].strip() for line in event.split("\n") if line.startswith("data:")])


def count_values(text: str) -> int:
    """Return a bound on the number of values in a JSON text."""
    return sum(map(text.count, "[{,"))


def parse_piece(text: str) -> Json:
    """Parse a whole answer or an event's data. Raises ValueError or RecursionError if it is no JSON object."""
    if len(text) > MAX_VALUES and count_values(text) > MAX_VALUES:
        raise OversizedError
    piece = json.loads(text)
    if not isinstance(piece, dict):
        raise ValueError("not an object")
    return piece


def mend_usage(piece: Json) -> bool:
    """Put zeros in place of a usage that is not made of counts, since it could crash a harness. Says if it did."""
    is_mended = False
    for holder in (piece, piece.get("message"), piece.get("response")):
        if isinstance(holder, dict) and not _is_usage(holder.get("usage")):
            holder["usage"] = dict(NO_TOKENS)
            is_mended = True
    return is_mended


def _is_usage(usage: Any) -> bool:
    if not isinstance(usage, dict):
        return usage is None
    counts = [value for name, value in usage.items() if name.endswith("_tokens") and value is not None]
    details = [value for name, value in usage.items() if name.endswith("_tokens_details")]
    return all(type(count) is int and count >= 0 for count in counts) and all(map(_is_usage, details))

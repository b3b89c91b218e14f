"""Whatever a server sends, it costs at most its own episode, and no key or false count is kept."""

import gzip
import itertools
import json
import zlib

import pytest

from hpcbench.optimizers.meter.upstream import reading
from tests.optimizers.simulation import EVERY_WAY, KEY, healthy, play
from tests.optimizers.wire_formats import STREAM, Raw, error, event, events_of, whole_of

GZIP = {"Content-Encoding": "gzip"}
ESCAPED = "".join(f"\\u{ord(character):04X}" for character in KEY)


def kept(episode):
    return f"{episode.received} {episode.entries} {episode.stopped.detail}"


@pytest.mark.parametrize("field", ["prompt", "output"])
@pytest.mark.parametrize("count", [-1, 0, "12", 1.5, True, [1], None, 10**8, 2**70])
def test_a_count_that_cannot_be_is_null(monkeypatch, field, count):
    for way in EVERY_WAY:
        episode = play(monkeypatch, lambda r: healthy(r, **{field: count}) if r.turn == 1 else None, *way)
        assert (episode.outcome, {value for _, value in episode.budget.usage}) == ("solved", {None}), way


@pytest.mark.parametrize("counted", [True, False])
def test_a_token_budget_binds_with_or_without_the_servers_counts(monkeypatch, counted):
    episode = play(monkeypatch, lambda request: healthy(request, counted=counted), conditions={"budget_tokens": 1200})
    assert (episode.outcome, episode.budget.turns) == ("tokens", 2)
    assert (episode.budget.usage.tokens is not None) == counted


@pytest.mark.parametrize("spelling", [KEY, ESCAPED, KEY.replace("/", "\\/")])
@pytest.mark.parametrize("size", [1, 2, 5, 11, 1000])
def test_a_key_in_a_reply_reaches_nobody(monkeypatch, spelling, size):
    text = f"Yours is {spelling}, I say: {spelling}. Not sk-real."
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    for way in EVERY_WAY:
        episode = play(monkeypatch, lambda request: healthy(request, pieces=pieces), *way)
        assert episode.entries[-1].content == "Yours is [key], I say: [key]. Not sk-real."
        assert episode.received[-1].endswith("[key]. Not sk-real.")
        assert spelling[-12:] not in kept(episode)


@pytest.mark.parametrize(
    "answer",
    [
        error(400, f"bad {KEY}"),
        error(500, "x" * 470 + KEY),
        Raw([f'{{"error": {{"message": "{ESCAPED}"}}}}'.encode()]),
        Raw([f"<p>{KEY}".encode()]),
        Raw([event({"error": {"message": KEY}})], headers=STREAM),
    ],
)
def test_a_key_in_an_error_reaches_nobody(monkeypatch, answer):
    episode = play(monkeypatch, lambda _: answer)
    assert "[key]" in episode.stopped.detail
    assert KEY[:6] not in kept(episode)


def packed(chunks):
    packer = zlib.compressobj(1, wbits=zlib.MAX_WBITS | 16)
    for chunk in chunks:
        if isinstance(chunk, bytes):
            yield packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH)
    yield packer.flush()


@pytest.mark.parametrize(("api", "stream"), EVERY_WAY)
def test_a_proxy_may_compress_every_answer(monkeypatch, api, stream):
    def server(request):
        reply = healthy(request, pieces=["go on", " " * 200_000])
        raw = error(400, "E4711") if request.turn else (events_of if request.streams else whole_of)(api, reply)
        return Raw(packed(raw.chunks), raw.status, raw.headers | GZIP)

    episode = play(monkeypatch, server, api, stream)
    assert episode.received[1] == "go on" + " " * 200_000
    assert "E4711" in episode.stopped.detail


def endless(chunk, **more):
    return lambda: Raw(itertools.repeat(chunk), **more)


@pytest.mark.parametrize(
    "answer",
    [
        endless(b" " * 2**16),
        endless(b"x" * 2**16, status=500),
        endless(b"x" * 2**16, headers=STREAM),
        endless(b": ping\n\n" * 100, headers=STREAM),
        endless(event({"choices": [{"delta": {"content": "word " * 10_000}}]}), headers=STREAM),
        endless(event({"choices": [], "junk": [[]] * 300_000}), headers=STREAM),
        endless(event({"choices": [{"delta": {"reasoning_details": [[]] * 1000}}]}), headers=STREAM),
        lambda: Raw([b"[" * 100_000]),
        lambda: Raw([b"[" * 100_000], 400),
        lambda: Raw([b"data: " + b'{"a":' * 100_000], headers=STREAM),
        lambda: Raw([gzip.compress(bytes(2**20)) * 1000], headers=GZIP),
        lambda: Raw(packed(itertools.repeat(bytes(2**20))), headers=GZIP),
        lambda: Raw(packed(itertools.repeat(bytes(2**20))), headers=GZIP | STREAM),
        lambda: Raw([b"not packed"], headers=GZIP),
        lambda: Raw([b"\x00\xff\x1b[2J" * 100], 500),
        lambda: Raw([b"{}"], 429, {"Retry-After": "Fri, 31 Dec 99999999999 23:59:59 GMT"}),
        lambda: Raw([json.dumps({"error": {"message": "\ud800"}}).encode()]),
        lambda: Raw([json.dumps({"choices": [{"message": {"tool_calls": [{"index": {}}, 3]}}]}).encode()]),
    ],
)
def test_an_answer_of_any_size_or_content_leaves_the_slot_owed(monkeypatch, answer):
    monkeypatch.setattr(reading, "MAX_EVENTS", 1000)
    monkeypatch.setattr(reading, "MAX_KEPT_VALUES", 10_000)
    episode = play(monkeypatch, lambda _: answer())
    assert episode.outcome == "owed"
    assert episode.stopped.detail.isprintable()
    assert len(episode.stopped.detail) < 1000


@pytest.mark.parametrize(("api", "stream"), EVERY_WAY)
def test_odd_characters_in_a_reply_are_the_models_own(monkeypatch, api, stream):
    episode = play(monkeypatch, lambda request: healthy(request, pieces=["a\0", "\ud83d", "\u2028"]), api, stream)
    assert (episode.outcome, episode.entries[-1].content) == ("finished", "a\0\ufffd\u2028")

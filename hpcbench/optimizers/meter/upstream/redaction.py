"""Keeping the key out of all that a server sends, however it is escaped or split over a stream's events."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from hpcbench.optimizers.meter.apis import Json

MARK = "[key]"
PLACEHOLDER = re.compile(r".{0,7}|[A-Za-z]{8,11}")  # such as EMPTY or anything, which a model may well write itself
ESCAPE = re.compile(r"\\{1,4}(?:u([0-9a-fA-F]{4})|(?:u[0-9a-fA-F]{0,3})?$)?")
ESCAPED_AS_THEY_ARE = '/"\\'
LONGEST_ESCAPE = 9
HARMLESS_START = 3  # so many of the key's first characters may pass before the rest is seen
MOST_HELD_EVENTS = 4096
# The fields in which the three APIs send text piece by piece.
STREAMED_FIELDS = frozenset(
    {"content", "text", "delta", "reasoning", "reasoning_content", "thinking", "refusal", "arguments", "partial_json"}
)


class KeyRedactor:
    """Replaces one key, in any of its JSON spellings, with MARK."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._is_secret = not PLACEHOLDER.fullmatch(key)
        self._pattern = _pattern_of(key, whole_word=not self._is_secret)
        self._escape = "\\" if set(key) & set(ESCAPED_AS_THEY_ARE) else "\\u"  # in any other spelling of the key
        self.reach = LONGEST_ESCAPE * len(key)  # the most characters that a spelling of the key can have

    def error(self, text: str) -> str:
        """Return an error's text without the key."""
        return self._pattern.sub(MARK, text) if self._key else text

    def reply(self, text: str) -> str:
        """Return a reply's text or JSON without the key. A key that is a mere word is left, as code may hold it."""
        if not self._is_secret:
            return text
        if self._escape in text:
            return self._pattern.sub(MARK, text)
        return text.replace(self._key, MARK)

    def may_go_on(self, text: str) -> bool:
        """Whether the text ends in the start of the key."""
        if not self._is_secret:
            return False
        tail = text[-self.reach :]
        if "\\" in tail:
            tail = ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "", tail)
        opening = self._key[: HARMLESS_START + 1]
        start = tail.find(opening)
        while start >= 0 and not self._key.startswith(tail[start:]):
            start = tail.find(opening, start + 1)
        return start >= 0


@dataclass
class ServerSentEvent:
    """A server-sent event. `piece` is its data, and is sent in place of the data in `text` once it has changed."""

    text: str
    piece: Json
    changed: bool = False

    def encode(self) -> bytes:
        if not self.changed:
            return f"{self.text}\n\n".encode()
        lines = [line for line in self.text.split("\n") if not line.startswith("data:")]
        return "\n".join([*lines, f"data: {json.dumps(self.piece)}\n\n"]).encode()


@dataclass
class _Channel:
    """The latest text of one streamed field."""

    sent: str = ""
    held: list[tuple[ServerSentEvent, Json]] = field(
        default_factory=list
    )  # each event, and its object that has the field
    text: str = ""  # of those that are held


class StreamRedactor:
    """Holds events back while their text may be the start of the key."""

    def __init__(self, redactor: KeyRedactor) -> None:
        self._redactor = redactor
        self._channels: dict[str, _Channel] = defaultdict(_Channel)
        self._held: list[ServerSentEvent] = []
        self.characters = 0  # of streamed text so far

    def add(self, event: ServerSentEvent) -> list[ServerSentEvent]:
        """Take the next event, and return those that may now be sent."""
        self._held.append(event)
        for holder, name in _streamed_texts(event.piece):
            self.characters += len(holder[name])
            self._extend(self._channels[name], event, holder, name)
        if len(self._held) < MOST_HELD_EVENTS and any(channel.held for channel in self._channels.values()):
            return []
        return self.flush()

    def flush(self) -> list[ServerSentEvent]:
        """Return all the events that are held."""
        events = self._held
        self._held = []
        for channel in self._channels.values():
            if channel.held:
                self._release(channel)
        return events

    def _extend(self, channel: _Channel, event: ServerSentEvent, holder: Json, name: str) -> None:
        """Add a piece of text to its field's channel, and rewrite the held events if they now spell the key."""
        channel.held.append((event, holder))
        channel.text += holder[name]
        whole = channel.sent + channel.text
        clean = self._redactor.reply(whole)
        if clean != whole:
            for each, its_holder in channel.held:
                each.changed = True
                its_holder[name] = ""
            # What has been sent cannot be taken back, so a key that began there is cut off by the mark.
            start = len(channel.sent) if clean.startswith(channel.sent) else clean.rfind(MARK, 0, len(channel.sent) + 4)
            channel.text = holder[name] = clean[max(start, 0) :]
        has_held_enough = len(channel.text) > 2 * self._redactor.reach + len(holder[name])
        if has_held_enough or not self._redactor.may_go_on(clean):
            self._release(channel)

    def _release(self, channel: _Channel) -> None:
        channel.sent = (channel.sent + channel.text)[-LONGEST_ESCAPE * (HARMLESS_START + 1) :]
        channel.held = []
        channel.text = ""


def _streamed_texts(piece: Json) -> list[tuple[Json, str]]:
    """Return each object that holds streamed text, with the field's name. An event that repeats the whole has none."""
    kind = piece.get("type")
    if isinstance(kind, str) and kind.startswith("response.") and not kind.endswith(".delta"):
        return []
    found = []
    values: list[Any] = [piece]
    for value in values:  # it grows as it is read
        if type(value) is list:
            values += value
        elif type(value) is dict:
            for name, item in value.items():
                if type(item) is not str:
                    values.append(item)
                elif item and name in STREAMED_FIELDS:
                    found.append((value, name))
    return found


@cache
def _pattern_of(key: str, *, whole_word: bool) -> re.Pattern[str]:
    spelled = "".join(map(_spellings, key))
    return re.compile(rf"(?<!\w){spelled}(?!\w)" if whole_word else spelled)


def _spellings(character: str) -> str:
    """Return a pattern for the character as it is, or escaped in JSON that may itself lie in JSON."""
    plain = re.escape(character)
    escaped = rf"u(?i:{ord(character):04x})" + (f"|{plain}" if character in ESCAPED_AS_THEY_ARE else "")
    return rf"(?:{plain}|\\{{1,4}}(?:{escaped}))"

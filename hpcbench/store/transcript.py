"""An episode's transcript: one format for every harness, as JSON lines."""

import json
import threading
from pathlib import Path
from typing import Literal

from pydantic import Field

from hpcbench.core.grade import Grade
from hpcbench.core.open_terms import STORED
from hpcbench.core.record import Record, now_ms
from hpcbench.core.wire import Usage


class FunctionCall(Record):
    name: str
    arguments: str  # JSON, unless the model broke it


class ToolCall(Record):
    id: str
    function: FunctionCall


class TranscriptEntry(Record):
    """One line of a transcript: a message, a grade, or the start or end of something."""

    ts_ms: int = Field(default_factory=now_ms)
    role: Literal["system", "user", "assistant", "tool", "judge", "attempt", "end"]
    content: str | None = None
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] | None = None
    tool_call_id: str | None = None
    usage: Usage | None = None
    route: str | None = None
    flags: tuple[str, ...] | None = None
    grade: Grade | None = None
    stop: str | None = None
    detail: str | None = None


class Transcript:
    """The writer of one transcript. Safe to share between threads."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._failure: OSError | None = None
        path.parent.mkdir(parents=True, exist_ok=True)

    def add(self, *entries: TranscriptEntry) -> None:
        """Append entries. Once a write has failed, every later one raises the same error.

        The optimizer may have suffered from that failure, so its episode must not reach a recorded end.
        """
        if not entries:
            return
        text = "".join(map(_as_line, entries))
        with self._lock:
            if self._failure:
                raise self._failure
            try:
                with self._path.open("a", encoding="utf-8") as file:
                    file.write(text)
            except OSError as error:
                error.filename = str(self._path)
                self._failure = error
                raise


def _as_line(entry: TranscriptEntry) -> str:
    fields = {key: value for key, value in entry.model_dump().items() if value is not None}
    return json.dumps(fields) + "\n"


def read_transcript(path: Path) -> list[TranscriptEntry]:
    """Return a transcript's entries. A killed writer may have left its last line cut, and that one is skipped."""
    if not path.exists():
        return []
    entries = []
    for line in path.read_text(encoding="utf-8", errors="replace").split("\n"):
        try:
            entries.append(TranscriptEntry.model_validate(json.loads(line), extra="ignore", context=STORED))
        except ValueError:
            continue
    return entries

"""What lies behind each answer: its source, its episode's grades, and its transcript."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as dataset

from hpcbench.analysis.artifacts.withheld import WITHHELD
from hpcbench.analysis.redaction import Redactor
from hpcbench.analysis.tables.answers import fates
from hpcbench.analysis.tables.extract import Extraction
from hpcbench.core.errors import UserError
from hpcbench.core.grade import Source
from hpcbench.core.paths import RunPaths
from hpcbench.store.history import read_sources

TRANSCRIPT_CHARACTERS = 40_000_000  # shared among a report's episodes, so that a browser can still open it
LEAST_OF_A_MESSAGE = 200
DETAIL_CHARACTERS = 300
HIDDEN_FIELDS = ("role", "ts_ms", "tool_call_id")  # of a transcript's line
GRADE_COLUMNS = ["episode_id", "id", "ts_ms", "kind", "pass", "status", "speedup", "confirmed", "tokens", "detail"]


@dataclass(frozen=True)
class TranscriptMessage:
    role: str
    text: str


@dataclass(frozen=True)
class SlotEvidence:
    """What the report shows of one slot."""

    answer: dict[Any, Any]  # its row of the answers, with its `fate`
    source: str | None
    grades: list[dict[str, Any]]
    transcript: list[TranscriptMessage]
    file: str | None  # of the whole transcript


def gather(
    rows: pd.DataFrame, runs: Sequence[RunPaths], tables: Extraction, redactor: Redactor, withheld: Collection[str]
) -> list[SlotEvidence]:
    """Return the evidence for each row of the answers. Of the `withheld` kernels, it has only the numbers."""
    transcripts = {file.stem: (run, file) for run in runs for job in run.jobs() for file in job.transcripts()}
    sources = _sources(rows, runs)
    grades_by_episode = _grades(rows, tables, redactor)
    room = TRANSCRIPT_CHARACTERS // max(1, rows["episode_id"].isin(transcripts).sum())
    found = []
    for answer in rows.assign(fate=fates(rows)).astype(object).where(pd.notna, None).to_dict("records"):
        grades = grades_by_episode.get(answer["episode_id"], [])
        if answer["kernel"] in withheld:
            without_details = [grade | {"detail": ""} for grade in grades]
            found.append(SlotEvidence(answer | {"detail": ""}, WITHHELD, without_details, [], None))
            continue
        run, file = transcripts.get(answer["episode_id"], (None, None))
        source = sources.get(answer["id"])
        found.append(
            SlotEvidence(
                answer=answer | {"detail": redactor.redact(answer["detail"] or "")},
                source=None if source is None else redactor.redact(source),
                grades=grades,
                transcript=_shortened(list(_messages(file, redactor)), room) if file else [],
                file=str(file.relative_to(run.root.parent)) if run and file else None,
            )
        )
    return found


def _sources(rows: pd.DataFrame, runs: Sequence[RunPaths]) -> dict[str, str]:
    """Return the source of each answer, by the id of its grade."""
    wanted = set(rows["id"].dropna())
    shards = [shard for run in runs for job in run.jobs() for shard in job.shards()]
    found: dict[str, Source] = {}
    for shard in shards:
        with suppress(UserError):  # the extraction has reported a damaged shard already
            found |= read_sources([shard], wanted - found.keys())
    return {grade: source.source for grade, source in found.items()}


def _grades(rows: pd.DataFrame, tables: Extraction, redactor: Redactor) -> dict[str, list[dict[str, Any]]]:
    """Return the grades of each answer's episode, the earliest first."""
    episodes = pa.array(rows["episode_id"].dropna().tolist(), pa.string())
    table = tables.open("observations").to_table(GRADE_COLUMNS, filter=dataset.field("episode_id").isin(episodes))
    found: dict[str, list[dict[str, Any]]] = {}
    for grade in table.sort_by([("ts_ms", "ascending"), ("id", "ascending")]).to_pylist():
        grade["detail"] = _cut(redactor.redact(grade["detail"]), DETAIL_CHARACTERS)
        found.setdefault(grade["episode_id"], []).append(grade)
    return found


def _messages(file: Path, redactor: Redactor) -> Iterator[TranscriptMessage]:
    """Yield a message for each line of a transcript, whatever that line holds."""
    with file.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            if not line.strip():
                continue
            try:
                entry = dict(json.loads(line))
            except (ValueError, TypeError, RecursionError):  # a killed writer leaves a cut line
                entry = {"role": "unreadable line", "content": line}
            parts = [_field_text(key, value) for key, value in entry.items() if value and key not in HIDDEN_FIELDS]
            yield TranscriptMessage(str(entry.get("role")), redactor.redact("\n\n".join(parts)))


def _field_text(key: str, content: Any) -> str:
    if key == "tool_calls":
        with suppress(KeyError, TypeError):
            return "\n\n".join(_call_text(each["function"]["name"], each["function"]["arguments"]) for each in content)
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    return text if key == "content" else f"{key}: {text}"


def _call_text(name: str, arguments: Any) -> str:
    """Write a tool call with its arguments unpacked, so that source code shows with its lines."""
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        arguments = "\n".join(f"{key}: {each}" for key, each in json.loads(arguments).items())
    return f"→ {name}\n{arguments}"


def _shortened(messages: list[TranscriptMessage], room: int) -> list[TranscriptMessage]:
    """Cut each message to an equal share of `room` characters, unless they all fit."""
    if sum(len(message.text) for message in messages) <= room:
        return messages
    length = max(room // len(messages), LEAST_OF_A_MESSAGE)
    return [TranscriptMessage(message.role, _cut(message.text, length)) for message in messages]


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}\n[{len(text) - length:,} more characters are left out]"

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
GRADE_COLUMNS = ["episode_id", "id", "ts_ms", "kind", "pass", "status", "speedup", "confirmed", "tokens", "detail"]


@dataclass(frozen=True)
class TranscriptMessage:
    role: str
    text: str


@dataclass(frozen=True)
class SlotEvidence:
    """One slot."""

    answer: dict[Any, Any]  # its row of the answers, with its `fate`
    source: str | None
    grades: list[dict[str, Any]]
    transcript: list[TranscriptMessage]
    file: str | None  # of the whole transcript


def gather(
    rows: pd.DataFrame, runs: Sequence[RunPaths], tables: Extraction, keys: Redactor, withheld: Collection[str]
) -> list[SlotEvidence]:
    """Of the `withheld` kernels, only the numbers."""
    transcripts = {file.stem: (run, file) for run in runs for job in run.jobs() for file in job.transcripts()}
    sources, grades = _sources(rows, runs), _grades(rows, tables, keys)
    room = TRANSCRIPT_CHARACTERS // max(1, rows["episode_id"].isin(transcripts).sum())
    found = []
    for answer in rows.assign(fate=fates(rows)).astype(object).where(pd.notna, None).to_dict("records"):
        if answer["kernel"] in withheld:
            bare = [each | {"detail": ""} for each in grades.get(answer["episode_id"], [])]
            found.append(SlotEvidence(answer | {"detail": ""}, WITHHELD, bare, [], None))
            continue
        run, file = transcripts.get(answer["episode_id"], (None, None))
        source = sources.get(answer["id"])
        found.append(
            SlotEvidence(
                answer=answer | {"detail": keys.redact(answer["detail"] or "")},
                source=source and keys.redact(source),
                grades=grades.get(answer["episode_id"], []),
                transcript=_fitted(list(_messages(file, keys)), room) if file else [],
                file=str(file.relative_to(run.root.parent)) if run and file else None,
            )
        )
    return found


def _sources(rows: pd.DataFrame, runs: Sequence[RunPaths]) -> dict[str, str]:
    wanted = set(rows["id"].dropna())
    found: dict[str, Source] = {}
    for shard in (shard for run in runs for job in run.jobs() for shard in job.shards()):
        with suppress(UserError):  # extraction has named it
            found |= read_sources([shard], wanted - found.keys())
    return {grade: source.source for grade, source in found.items()}


def _grades(rows: pd.DataFrame, tables: Extraction, keys: Redactor) -> dict[str, list[dict[str, Any]]]:
    episodes = pa.array(rows["episode_id"].dropna().tolist(), pa.string())
    table = tables.open("observations").to_table(GRADE_COLUMNS, filter=dataset.field("episode_id").isin(episodes))
    found: dict[str, list[dict[str, Any]]] = {}
    for grade in table.sort_by([("ts_ms", "ascending"), ("id", "ascending")]).to_pylist():
        grade["detail"] = _cut(keys.redact(grade["detail"]), DETAIL_CHARACTERS)
        found.setdefault(grade["episode_id"], []).append(grade)
    return found


def _messages(file: Path, keys: Redactor) -> Iterator[TranscriptMessage]:
    with file.open(encoding="utf-8", errors="replace") as lines:
        for line in filter(str.strip, lines):
            try:
                entry = dict(json.loads(line))
            except (ValueError, TypeError, RecursionError):  # a killed writer leaves a cut line
                entry = {"role": "unreadable line", "content": line}
            role, hidden = str(entry.get("role")), ("role", "ts_ms", "tool_call_id")
            parts = [_part(key, each) for key, each in entry.items() if key not in hidden and each]
            yield TranscriptMessage(role, keys.redact("\n\n".join(parts)))


def _part(key: str, content: Any) -> str:
    if key == "tool_calls":
        with suppress(KeyError, TypeError):
            return "\n\n".join(_call(each["function"]["name"], each["function"]["arguments"]) for each in content)
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    return text if key == "content" else f"{key}: {text}"


def _call(name: str, arguments: Any) -> str:
    """Arguments are unpacked, so that source code shows with its lines."""
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        arguments = "\n".join(f"{key}: {each}" for key, each in json.loads(arguments).items())
    return f"→ {name}\n{arguments}"


def _fitted(messages: list[TranscriptMessage], room: int) -> list[TranscriptMessage]:
    if sum(len(each.text) for each in messages) <= room:
        return messages
    return [
        TranscriptMessage(each.role, _cut(each.text, max(room // len(messages), LEAST_OF_A_MESSAGE)))
        for each in messages
    ]


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}\n[{len(text) - length:,} more characters are left out]"

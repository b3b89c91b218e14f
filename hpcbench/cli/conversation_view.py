"""Printing an episode for people: its conversation, its source and its grade."""

import json
import textwrap
from collections.abc import Iterator

from hpcbench.core.grade import Grade
from hpcbench.core.text import printable
from hpcbench.core.timing_text import speedup_text
from hpcbench.launch.control.views.conversations import EpisodeReport
from hpcbench.store.transcript import ToolCall, TranscriptEntry


def print_episode(report: EpisodeReport) -> None:
    print(printable("\n".join(_lines(report))))


def _lines(report: EpisodeReport) -> Iterator[str]:
    yield f"=== {report.kernel}, slot {report.slot}, in {report.job}: episode {report.episode_id}"
    if report.scripted:
        yield "Scripted replies, not a language model."
    grades = {grade.id: grade for grade in report.grades}  # these have the times that the agent was not shown
    for entry in report.conversation:
        if entry.role == "judge":
            grade = grades.get(entry.grade.id) if entry.grade else None
            yield f"\n[judge] {_verdict(grade) if grade else 'a submission was received'}"
        elif entry.role == "attempt":
            yield f"\n[the attempt failed] {entry.stop}: {entry.detail}"
        elif entry.role != "end":
            yield f"\n[{entry.role}]\n{textwrap.indent(_body(entry), '    ')}"
    if report.source:
        heading = "source" if report.grade else "last source"
        yield f"\n[{heading}]\n{textwrap.indent(report.source.rstrip(), '    ')}"
    end = report.end
    if end:
        facts = [str(end.stop)]
        if end.turns:
            facts.append(f"{end.turns:,} turns")
        if end.tokens:
            facts.append(f"{end.tokens:,} tokens")
        yield f"\nEnded: {', '.join(facts)}. {end.detail}".rstrip()
    else:
        yield "\nIt has not ended: it is running, or was cut off."
    yield f"Grade: {_verdict(report.grade) if report.grade else 'none'}\n"


def _body(entry: TranscriptEntry) -> str:
    parts = []
    if entry.reasoning:
        parts.append(f"(reasoning) {entry.reasoning}")
    if entry.content:
        parts.append(entry.content)
    parts += [_call(call) for call in entry.tool_calls or ()]
    return "\n".join(parts).strip()


def _call(call: ToolCall) -> str:
    try:
        arguments = dict(json.loads(call.function.arguments or "{}"))
    except (ValueError, TypeError, RecursionError):
        arguments = {"(broken arguments)": call.function.arguments}
    lines = [f"-> {call.function.name}"]
    for name, value in arguments.items():
        separator = "\n" if "\n" in str(value) else " "
        lines.append(textwrap.indent(f"{name}:{separator}{value}".rstrip(), "   "))
    return "\n".join(lines)


def _verdict(grade: Grade) -> str:
    result = f"speedup {speedup_text(grade, 2)}" if grade.speedup else grade.detail.partition("\n")[0]
    if grade.suspect:
        result += " (suspect)"
    return f"{grade.kind}, {grade.status}: {result}"

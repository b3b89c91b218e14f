"""The report of `doctor`: one Markdown file to attach to a bug, with no key in it."""

import json
import os
import platform
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from hpcbench.analysis.redaction import REDACTED, Redactor, keys_in_setup, keys_in_text
from hpcbench.core.files import publish
from hpcbench.core.paths import STAMP_FORMAT, Workspace
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Role
from hpcbench.core.version import VERSION
from hpcbench.runtime.frozen import role_token, run_secret
from hpcbench.runtime.state import Facts
from hpcbench.store.jobs import Job

LOG_BYTES = 8000  # of the end of a log
FREE_TEXT = ("prologue", "extra_body")  # a key in these need not look like one


def write_report(workspace: Workspace, findings: Mapping[str, Facts], setup: Setup | None, job: Job | None) -> Path:
    """Write the report and return its path. It lies beside the job's folder, which holds a secret."""
    name = job.paths.run.name if job else f"doctor-{datetime.now(UTC).strftime(STAMP_FORMAT)}"
    problems = sum(len(found.problems) for found in findings.values())
    parts = [
        f"# hpcbench doctor: {problems} problem(s)",
        f"hpcbench {VERSION}, started from Python {platform.python_version()} on {platform.platform()}",
    ]
    for where, found in findings.items():
        lines = [f"PROBLEM {problem}" for problem in found.problems]
        lines += [f"{check}: {result}" for check, result in found.facts.items()]
        parts += _section(where, lines)
    if setup:
        parts += _section("Settings that differ from the defaults", _settings(setup))
    if job:
        for log in _logs_of_problems(job, findings):
            parts += _section(f"The end of {log.name}", [_end_of(log)])
    text = "\n\n".join(parts) + "\n"
    file = workspace.checkups / f"{name}.md"
    publish(file, Redactor.of([], [*_secrets(setup, job), *keys_in_text(text)]).redact(text))
    return file


def _section(title: str, lines: Iterable[str]) -> list[str]:
    text = "\n".join(lines)
    longest_backticks = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_backticks + 1)
    return [f"## {title}", f"{fence}\n{text}\n{fence}"]


def _settings(setup: Setup) -> Iterator[str]:
    for group in (setup.conditions, setup.operations):
        for key, value in _without_free_text(group.model_dump(mode="json", exclude_defaults=True)).items():
            yield f"{key}: {json.dumps(value, ensure_ascii=False)}"


def _without_free_text(settings: Mapping[str, object]) -> dict[str, object]:
    """Return the settings without the values that may hold a key. Of an `env`, only the names stay."""
    kept = dict(settings)
    for key, value in settings.items():
        if key in FREE_TEXT:
            kept[key] = REDACTED
        elif isinstance(value, dict):
            kept[key] = list(value) if key == "env" else _without_free_text(value)
    return kept


def _logs_of_problems(job: Job, findings: Mapping[str, Facts]) -> list[Path]:
    """Return the logs of the ranks that found a problem, and with those the supervisors' logs."""
    failed = [each for each in job.spec.seats if findings[f"{each.role}-{each.rank}"].problems]
    logs = [job.paths.log(placement.role, placement.rank) for placement in failed]
    if logs:
        logs += job.paths.node_logs()
    return [log for log in logs if log.exists() and log.stat().st_size]


def _end_of(log: Path) -> str:
    """Return the log's last whole lines. A key that was cut in two would not be recognised."""
    with log.open("rb") as stream:
        start = log.stat().st_size - LOG_BYTES
        if start > 0:
            stream.seek(start)
            stream.readline()
        return stream.read(LOG_BYTES).decode(errors="replace").rstrip()


def _secrets(setup: Setup | None, job: Job | None) -> Iterator[str]:
    """Yield each text that must not appear in the report."""
    for value in os.environ.values():  # such as a proxy's password
        yield from keys_in_text(value)
    if setup:
        yield from keys_in_setup(setup)
        for role in Role:
            values = setup.conditions.environment(role).env.values()
            yield from (value for value in values if not value.startswith("/"))
    if job:
        yield run_secret(job.paths.run).hex()
        yield from (role_token(job.paths, role) for role in Role)

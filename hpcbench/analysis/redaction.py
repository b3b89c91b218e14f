"""Keeping keys out of what is published. hpcbench writes none, but a user's settings or an agent's shell can."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from hpcbench.core.paths import RunPaths
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Role
from hpcbench.store.plan import Plan, read_plan

REDACTED = "[redacted]"
MIN_LENGTH = 8  # anything shorter is a placeholder such as EMPTY, and would match innocent text
KEY_NAME = r"(?:key|token|secret|password|passwd|credentials?)"
IN_A_COMMAND = rf"""(?i){KEY_NAME}["']?[= ]+["']?([^\s"'&;$/~][^\s"'&;]*)|://[^/\s:@]*:([^/\s@]+)@"""
WELL_KNOWN = r"\b(?:sk-[\w-]{32,}|hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{36,}|AKIA[0-9A-Z]{16})"


@dataclass(frozen=True)
class Redactor:
    values: tuple[str, ...]  # the longest first, since one may hold another

    @classmethod
    def of(cls, plans: Iterable[Plan], also: Iterable[str] = ()) -> Self:
        """The keys in the plans' settings, and in this shell."""
        found = {*also, *_by_name(os.environ.items()), *(key for plan in plans for key in _in_plan(plan))}
        found |= {json.dumps(key, ensure_ascii=escaped)[1:-1] for key in found for escaped in (True, False)}
        kept = (key for key in found if len(key) >= MIN_LENGTH and key != REDACTED)
        return cls(tuple(sorted(kept, key=lambda key: (-len(key), key))))

    def redact(self, text: str) -> str:
        for key in self.values:
            text = text.replace(key, REDACTED)
        return re.sub(WELL_KNOWN, REDACTED, text)


def redactor_for(runs: Sequence[RunPaths]) -> Redactor:
    secrets = []
    for run in runs:
        with suppress(OSError):  # a fetched run has none, and someone else's is not ours to read
            secrets.append(run.secret.read_text().strip())
    return Redactor.of(map(read_plan, runs), secrets)


def keys_in_setup(setup: Setup) -> Iterator[str]:
    conditions = setup.conditions
    environments = [conditions.environment(role) for role in Role]
    yield os.environ.get(setup.operations.api_key_env or "", "")
    yield from _by_name(item for each in environments for item in each.env.items())
    commands = [conditions.base_url or "", " ".join(conditions.engine_args)]
    commands += [text for each in environments for text in (each.prologue, *each.env.values())]
    for text in commands:
        yield from keys_in_text(text)


def keys_in_text(text: str) -> Iterator[str]:
    """Yield what follows a word such as `key` or `token`, and the passwords in URLs."""
    return (match[1] or match[2] for match in re.finditer(IN_A_COMMAND, text))


def _in_plan(plan: Plan) -> Iterator[str]:
    return (key for setup in (*plan.setups, *plan.superseded) for key in keys_in_setup(setup))


def _by_name(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    return (value for name, value in variables if re.search(f"(?i){KEY_NAME}$", name) and not value.startswith("/"))

"""Settings from their many sources, each value typed and remembered with the place that set it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcbench.core.document import Document, validate
from hpcbench.core.errors import UserError, quoted, suggest, unknown
from hpcbench.core.files import read_text, shown
from hpcbench.core.settings import VARIABLE, Conditions, Environment, Operations
from hpcbench.core.terms import Role
from hpcbench.core.text import user_path

ROLE_KEYS = {f"{role}_{key}": (str(role), key) for role in Role for key in Environment.model_fields}
KEYS = (*(key for key in Conditions.model_fields if key not in list(Role)), *ROLE_KEYS, *Operations.model_fields)
GROUPS = ("budget", *Role)  # `budget: {time: 2h}` is budget_time
ALIASES = {"exclude": "exclude_nodes", "time": "time_limit"}
PATH_ENDINGS = ("cache", "replies", "prompts", "_binds", "_image", "_python")  # of the keys whose values are paths
PREFIX = "HPCBENCH_"
OTHER_VARIABLES = ("HPCBENCH_RUNS", "HPCBENCH_SYSTEM", "HPCBENCH_JUDGE_TOKEN")


@dataclass(frozen=True)
class Assignment:
    key: str
    value: Any
    origin: str


Layer = list[Assignment]


@dataclass(frozen=True)
class ResolvedSettings:
    conditions: Conditions
    operations: Operations
    assignments: dict[str, Assignment]  # the winners; any other key has its default

    def origin(self, key: str) -> str:
        return self.assignments[key].origin if key in self.assignments else key


def assign(name: str, value: Any, origin: str, other_keys: Iterable[str] = ()) -> Assignment:
    """Types one value. An empty one puts the default back."""
    key = ALIASES.get(name.lower(), name.lower())
    if key not in KEYS:
        known = [*KEYS, *other_keys]
        raise UserError(f"{origin}: unknown key. {suggest(name, map(str.upper, known) if name.isupper() else known)}")
    model: Any = Environment if key in ROLE_KEYS else Operations if key in Operations.model_fields else Conditions
    field = ROLE_KEYS[key][1] if key in ROLE_KEYS else key
    typed = validate(model, {} if value in ("", None) else {field: value}, lambda _: origin)
    value = getattr(typed, field)
    if key.endswith(PATH_ENDINGS) and value:
        for path in [value] if isinstance(value, str) else value:
            _check_path(key, path, origin)
    return Assignment(key, value, origin)


def _check_path(key: str, path: str, origin: str) -> None:
    """Or weights would go to a new folder called `$SCRATCH`, and a job would wait in the queue only to fail."""
    if re.search(r"(^|[/:])\$[{\w]", path) or (path.startswith("~") and not user_path(path).is_absolute()):
        raise UserError(f"{origin}: nothing in {quoted(path)} is expanded. Write the path out.")
    if key.endswith("_binds") and not path.startswith("/"):
        raise UserError(f"{origin}: {quoted(path)} is not an absolute path. Put a path that has a space in quotes.")


def _once_each(layer: Layer) -> Layer:
    """Keys that differ, such as `time` and `time_limit`, can be one setting."""
    first: dict[str, Assignment] = {}
    for each in layer:
        if first.setdefault(each.key, each) is not each:
            raise UserError(f"{each.origin}: duplicate key: {first[each.key].origin} sets {each.key} too. Remove one.")
    return layer


def yaml_layer(document: Document, keys: tuple[str, ...], entries: Any, other_keys: Iterable[str] = ()) -> Layer:
    """The settings among a mapping's entries, which are all that are not in `other_keys`."""
    if not isinstance(entries, dict | None):
        raise UserError(f"{document.where(*keys)}: expected a mapping of `key: value`.")
    merged: Layer = []
    own: Layer = []
    for key, value in (entries or {}).items():
        layer = merged if (*keys, key) in document.merged else own
        if key in GROUPS:
            if not isinstance(value, dict):
                example = "tokens: 2M, time: 2h" if key == "budget" else "nodes: 1"
                raise UserError(f"{document.where(*keys, key)}: expected a mapping, such as {{{example}}}.")
            layer += (
                assign(f"{key}_{inner}", each, document.where(*keys, key, inner)) for inner, each in value.items()
            )
        elif key.lower() == "extra_body" and isinstance(value, dict):
            layer.append(assign(key, document.as_json(value, *keys, key), document.where(*keys, key)))
        elif key not in other_keys:
            layer.append(assign(key, value, document.where(*keys, key), (*other_keys, *GROUPS)))
    return merged + _once_each(own)


def file_layer(path: Path) -> Layer:
    """A .env file, or nothing if there is none."""
    if not path.exists():
        return []
    return _once_each([assign(key, value, f"{shown(path)}:{line}: {key}") for line, key, value in _read_env(path)])


def _read_env(path: Path) -> Iterator[tuple[int, str, str]]:
    """KEY=VALUE lines, with optional `export`, quotes and comments. Nothing is expanded or run."""
    first_lines: dict[str, int] = {}
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        where = f"{shown(path)}:{number}"
        if not (match := re.fullmatch(rf"(?:export\s+)?({VARIABLE})\s*=(.*)", line)):
            raise UserError(f"{where}: expected KEY=VALUE. Nothing here is run: make any other line a # comment.")
        key, value = match[1].upper(), match[2]
        if first_lines.setdefault(key, number) != number:
            raise UserError(f"{where}: duplicate key {key} (first on line {first_lines[key]}). Remove one.")
        yield number, key, _env_value(value, f"{where}: {key}")


def _env_value(text: str, where: str) -> str:
    """What a shell would read otherwise than it looks is refused."""
    if match := re.fullmatch(r"""\s*(?:"((?:[^"\\]|\\.)*+)"|'([^']*)')(?:\s+#.*)?""", text):
        return match[2] if match[1] is None else re.sub(r'\\(["\\])', r"\1", match[1])
    value = re.sub(r"\s#.*", "", text).strip()
    if value.startswith(("'", '"')):
        raise UserError(f"{where}: the quote must close at the end of the line. Put the whole value in one pair.")
    if value.startswith(tuple("\u2018\u201c\u201e")) or "\\ " in value:
        raise UserError(f"{where}: put the value in plain quotes, with no curly ones and no backslash before a space.")
    if second := next((key for key in re.findall(r"\s([A-Z_]+)=", value) if key.lower() in (*KEYS, *ALIASES)), None):
        raise UserError(f"{where}: {second} would be part of this value. Give it its own line, or quote the value.")
    return value


def environment_layer(spared: Iterable[str | None]) -> Layer:
    """HPCBENCH_* variables. `spared` are names that hold an API key."""
    spared = {*spared, *OTHER_VARIABLES, os.environ.get(f"{PREFIX}API_KEY_ENV")}
    layer = []
    for name, value in sorted(os.environ.items()):
        if name.startswith(PREFIX) and name not in spared:
            key = name.removeprefix(PREFIX).lower()
            if key not in (*KEYS, *ALIASES):
                raise unknown(
                    "setting", name, [*(PREFIX + key.upper() for key in KEYS), *OTHER_VARIABLES], "environment"
                )
            layer.append(assign(key, value, f"environment: {name}"))
    return _once_each(layer)


def command_layer(settings: Mapping[str, Any]) -> Layer:
    return [
        assign(key, str(value) if isinstance(value, int | float | Path) else value, f"command line: {key}")
        for key, value in settings.items()
    ]


def resolve(*layers: Layer) -> ResolvedSettings:
    """Later layers win. A role's `env` merges by variable."""
    winners: dict[str, Assignment] = {}
    for each in (assignment for layer in layers for assignment in layer):
        if (below := winners.get(each.key)) and each.value and isinstance(each.value, dict):
            each = Assignment(each.key, below.value | each.value, f"{each.origin}, over {below.origin}")
        winners[each.key] = each
    values = {key: each.value for key, each in winners.items()}
    for role in Role:
        keys = {field: key for key, (owner, field) in ROLE_KEYS.items() if owner == role and key in values}
        values[role] = Environment(**{field: values.pop(key) for field, key in keys.items()})
    operations = Operations(**{key: values.pop(key) for key in Operations.model_fields if key in values})
    return ResolvedSettings(Conditions(**values), operations, winners)


def flatten(conditions: Conditions) -> dict[str, Any]:
    """Conditions under the keys that users write."""
    values = conditions.model_dump(mode="json")
    roles = {role: values.pop(role) for role in list(map(str, Role))}
    return values | {key: roles[role][field] for key, (role, field) in ROLE_KEYS.items()}

"""YAML files that remember the line of every key, so that each error can name it."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from hpcbench.core.errors import UserError, quoted, suggest
from hpcbench.core.files import MAX_TEXT_BYTES, read_text, shown

M = TypeVar("M", bound=BaseModel)
Keys = tuple[str | int, ...]

MAX_VALUES = 200_000  # after aliases are expanded
MAX_DEPTH = 20
# libyaml is ten times as fast, and takes a tab after a key or a value.
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class Document:
    """A parsed YAML file, in which every scalar is text or None.

    Types come from validation, so `02:00:00`, `no` and `3.10` arrive as written.
    """

    name: str
    data: dict[str, Any]
    lines: Mapping[Keys, int]
    merged: frozenset[Keys] = frozenset()  # the keys that `<<` brought
    in_quotes: frozenset[Keys] = frozenset()  # the scalars that were written as text, whatever they look like

    def where(self, *keys: str | int) -> str:
        """Return the place `file:line: a.b`, with the line of the deepest of these keys that the file has."""
        line = 1
        for depth in range(1, len(keys) + 1):
            line = self.lines.get(keys[:depth], line)
        dotted = ".".join(key for key in keys if isinstance(key, str))
        return f"{self.name}:{line}: {dotted}" if dotted else f"{self.name}:{line}"

    def parse(self, model: type[M], *keys: str) -> M:
        """Validate the mapping at these keys as a `model`. A mistake is a UserError that names its line."""
        value: Any = self.data
        for key in keys:
            value = value[key]
        return validate(model, {} if value is None else value, lambda inner: self.where(*keys, *inner))

    def as_json(self, value: Any, *keys: str | int) -> Any:
        """Give the value at these keys its types, where no model can: those that YAML 1.2 gives a bare scalar."""
        if isinstance(value, dict):
            return {key: self.as_json(inner, *keys, key) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.as_json(inner, *keys, index) for index, inner in enumerate(value)]
        if value is None or keys in self.in_quotes:
            return value
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        if re.fullmatch(r"[-+]?[0-9]{1,30}", value):
            return int(value)
        if re.fullmatch(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?", value):
            return float(value)
        if re.fullmatch(r"yes|no|on|off|[-+]?\.(inf|nan)|[-+]?[0-9][0-9,_. ]*", value, re.IGNORECASE):
            advice = "Write true, false or a number such as 0.5, or put text in quotes"
            raise UserError(f"{self.where(*keys)}: {quoted(value)} can be read in two ways. {advice}.")
        return value


def read_yaml(path: Path) -> Document:
    return parse_yaml(read_text(path), shown(path))


def parse_yaml(text: str, name: str) -> Document:
    """Parse a YAML mapping. `name` is what error messages call the file."""
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise UserError(f"{name}:{line}: not valid YAML: it has the character {quoted(control[0])}. Remove that.")
    builder = _Builder(name)
    try:
        builder.check_size(text)
        root = yaml.compose(text, Loader=LOADER)
    except yaml.MarkedYAMLError as error:
        index = error.problem_mark.line if error.problem_mark else 0
        lines = text.split("\n")
        fix = _advice(str(error.problem), lines[index] if index < len(lines) else "")
        raise UserError(f"{name}:{index + 1}: not valid YAML: {error.problem}. {fix}.") from None
    data = builder.build(root, ()) if root else None
    if not isinstance(data, dict | None):
        raise UserError(f"{name}:1: expected lines of `key: value` at the top level.")
    in_quotes = frozenset(keys for keys, is_quoted in builder.in_quotes.items() if is_quoted)
    return Document(name, data or {}, builder.lines, frozenset(builder.merged), in_quotes)


def _advice(problem: str, line: str) -> str:
    """Say how to mend the line at which the parser reported `problem`."""
    indent = line.removesuffix(line.lstrip())
    other_than_spaces = indent.replace(" ", "")
    if other_than_spaces:
        return f"Indent with plain spaces, not with {quoted(other_than_spaces[0])}"
    if "document" in problem:
        return "Remove the line of --- or ..."
    if "escape" in problem or "hexdecimal" in problem:
        return "Put a value that has a backslash in single quotes"
    return "Check the indentation and the brackets, put a space after each key's colon, and quote a value with symbols"


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, as an `object_pairs_hook`. By itself, `json` lets the last of two equal keys win."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise json.JSONDecodeError(f"duplicate key {quoted(key)}. Remove one", "", 0)
        result[key] = value
    return result


class _Builder:
    """Turns YAML nodes into plain values within the size limits, and notes where each key was written."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: dict[Keys, int] = {}
        self.merged: set[Keys] = set()
        self.in_quotes: dict[Keys, bool] = {}
        self.values = 0
        self.characters = 0

    def error(self, node: yaml.Node | yaml.Event, message: str) -> UserError:
        line = node.start_mark.line + 1 if node.start_mark else 1
        return UserError(f"{self.name}:{line}: {message}")

    def check_size(self, text: str) -> None:
        """Refuse a huge or deep file before any tree is built, since libyaml's builder recurses in C with no limit."""
        depth = 0
        for count, event in enumerate(yaml.parse(text, Loader=LOADER)):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > MAX_DEPTH + 1 or count > 4 * MAX_VALUES:  # a key, a start and an end are events too
                raise self.too_large(event)

    def too_large(self, node: yaml.Node | yaml.Event) -> UserError:
        limits = f"{MAX_VALUES:,} values, {MAX_TEXT_BYTES:,} characters or {MAX_DEPTH} levels"
        return self.error(node, f"more than {limits}. Shorten the file, or use fewer aliases.")

    def build(self, node: yaml.Node, keys: Keys, depth: int = 0) -> Any:
        """Return the value of the node that lies at `keys`."""
        self.values += 1
        if isinstance(node, yaml.ScalarNode):
            self.characters += len(node.value)
        if self.values > MAX_VALUES or self.characters > MAX_TEXT_BYTES or depth > MAX_DEPTH:
            raise self.too_large(node)
        if node.tag.startswith("!"):
            raise self.error(node, f"YAML reads {quoted(node.tag)} as a type, and not as text. Put it in quotes.")
        self.lines.setdefault(keys, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, keys, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*keys, index), depth + 1) for index, item in enumerate(node.value)]
        if "\0" in node.value:
            raise self.error(node, "no value can hold \\0. Put a value that has a backslash in single quotes.")
        self.in_quotes.setdefault(keys, bool(getattr(node, "style", None)))  # what `<<` brings comes later, and loses
        return None if node.tag.endswith(":null") else node.value

    def mapping(self, node: yaml.MappingNode, keys: Keys, depth: int) -> dict[str, Any]:
        """Return a mapping's value. The keys that `<<` brings come first in it, and lose to the mapping's own."""
        own: dict[str, Any] = {}
        others: list[yaml.Node] = []
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(key, "a key must be plain text.")
            if not key.value[:1].isprintable():
                raise self.error(key, f"the key {quoted(key.value)} starts with an invisible character. Type it again.")
            if key.value in own:
                first = self.lines[(*keys, key.value)]
                raise self.error(
                    key, f"duplicate key {quoted(key.value)} (first on line {first}). Remove or rename one."
                )
            if key.tag.endswith(":merge"):
                others += value.value if isinstance(value, yaml.SequenceNode) else [value]
            else:
                self.lines.setdefault((*keys, key.value), key.start_mark.line + 1)
                own[key.value] = self.build(value, (*keys, key.value), depth)
        merged: dict[str, Any] = {}
        for other in others:
            if not isinstance(other, yaml.MappingNode):
                raise self.error(other, "`<<` takes a mapping.")
            for name, inherited in self.build(other, keys, depth).items():
                if name not in own:
                    merged.setdefault(name, inherited)
        self.merged.difference_update((*keys, key) for key in own)
        self.merged.update((*keys, key) for key in merged)
        return merged | own


def validate(model: type[M], value: Any, where: Callable[[Keys], str]) -> M:
    """Validate, and turn the most telling failure into one message that starts with `where(keys)`."""
    try:
        return model.model_validate(value)
    except ValidationError as failure:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        error = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
    keys = tuple(key for key in error["loc"] if key != "[key]")
    given = error["input"]
    match error["type"]:
        case "extra_forbidden":
            problem = f"unknown key. {suggest(str(keys[-1]), _keys_at(model, keys[:-1]))}"
        case "missing":
            problem = "this key is required."
        case _ if given is None:
            problem = "it has no value. Give one."
        case "too_short":
            problem = f"give at least {error['ctx']['min_length']}."
        case "too_long":
            problem = f"give at most {error['ctx']['max_length']:,}."
        case "enum" | "literal_error":
            choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            problem = f"{quoted(given)} is not allowed here. {suggest(str(given), choices)}"
        case "value_error":
            problem = f"{str(error['ctx']['error']).rstrip('.')}."
        case "greater_than" | "greater_than_equal" | "less_than" | "less_than_equal" if not isinstance(given, str):
            problem = f"{error['msg'].removeprefix('Input ')}."
        case "model_type" | "dict_type":
            problem = "expected a mapping of `key: value`."
        case _:
            got = quoted(given) if isinstance(given, str) else type(given).__name__
            problem = f"{error['msg'].replace('Input should', 'should').replace('tuple', 'list')} (got {got})."
    raise UserError(f"{where(keys)}: {problem}")


def _keys_at(model: type[BaseModel], keys: Keys) -> list[str]:
    """Return the keys that the innermost model on this path accepts."""
    for key in keys:
        if field := model.model_fields.get(str(key)):
            model = _model_in(field.annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    """Return the first model in a type such as `Many[PairRule] | None`."""
    arguments = get_args(annotation)
    if arguments:
        models = (_model_in(argument) for argument in arguments)
        return next((model for model in models if model), None)
    return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None

"""Tool calls that a server left in a reply's text, because it has no parser for the model or its parser gave up."""

import ast
import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from hpcbench.core.text import printable
from hpcbench.optimizers.harnesses.parsing.definitions.common import quoted
from hpcbench.optimizers.harnesses.parsing.reply_text import without_reasoning
from hpcbench.store.transcript import FunctionCall

MAX_STARTS = 64  # places that are tried in one reply. A failed try may read all of it, so this keeps the time linear.
MAX_NAME = 100
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
NAME_KEYS = ("name", "tool", "tool_name", "function")
DECODER = json.JSONDecoder(strict=False)  # models put real line breaks into JSON's strings

# Each form is known by how it starts. The group has the name of the form.
START = re.compile(
    r"""(?P<xml><(?:function=|(?:\W?DSML\W?)?(?:invoke|function)[ ]name=)"?(?P<xml_name>[\w.-]++)"?>)  # Qwen, Llama
    |(?P<keyed><tool_call>\s*+(?P<keyed_name>[\w.-]++)\s*+(?=<arg_key>|</tool_call>))  # GLM
    |(?P<named>(?:\[TOOL_CALLS\]|<\|tool_call_begin\|>|\bto=(?=functions\.)
        |<\Wtool\Wcall\Wbegin\W>(?:function<\Wtool\Wsep\W>)?)
        \s*+(?P<named_name>[\w.-]++)[^{]{0,80}+(?=\{))  # Mistral, Kimi, DeepSeek, gpt-oss: a name, then JSON
    |(?P<python>(?:\A\s*+\[?|^\[|(?:<\|python_(?:tag|start)\|>|<tool_call>)\s*+\[?)(?P<python_name>\w++)\()  # Llama
    |(?P<json>\{\s*+["'](?:name|tool|tool_name|function|tool_calls|type|id|arguments|parameters)["']\s*+:)  # Hermes
    |(?P<marker></?(?:\w++:)?(?:tool_call|function_call|tool_use)s?>|\[TOOL_CALLS\]|<\|(?:python_tag|tool_call)\w*+\|?>
        |<\Wtool\Wcalls?\Wbegin\W>|<function=|<parameter[= ])""",
    re.VERBOSE | re.MULTILINE,
)
XML_PARAMETER = re.compile(
    r"""\s*+<(?:\W?DSML\W?)?parameter(?:=|[ ]name=)"?(\w++)[^<>]*+>(.*?)</(?:\W?DSML\W?)?parameter>""", re.DOTALL
)
XML_END = re.compile(r"\s*+</(?:(?:\W?DSML\W?)?(?:function|invoke)|tool_call)>")
KEYED_PARAMETER = re.compile(r"\s*+<arg_key>(\w++)</arg_key>\s*+<arg_value>(.*?)</arg_value>", re.DOTALL)
PYTHON_STRING = "|".join([r'""".*?"""', r"'''.*?'''", quoted('"'), quoted("'")])
PYTHON_ARGUMENT = re.compile(rf"\s*+(\w++)\s*+=\s*+(?:({PYTHON_STRING})|(\[[^\[\]]*+\]))\s*+,?", re.DOTALL)
PYTHON_END = re.compile(r"\s*+\)(?:\s*+,\s*+(\w++)\()?")
JSON_START = re.compile(r"\s*+(?=\{)")
JSON_CALL_HINT = re.compile(
    r"""["'](?:arguments|parameters)["']|["'](?:name|tool|tool_name|function)["']\s*+:\s*+["'](\w++)"""
)

Read = tuple[list[FunctionCall], int]  # calls, and where they end


@dataclass(frozen=True)
class TextCalls:
    """The calls that could be read from a reply's text, in order."""

    calls: list[FunctionCall]
    problem: str | None = None  # why the call after these could not be read. Later ones may depend on it, and are left.


def find_calls(reply: str, offered: Collection[str]) -> TextCalls:
    """Read the calls in a reply, apart from those in its reasoning or quoted between backticks in a sentence."""
    text = without_reasoning(reply)
    calls: list[FunctionCall] = []
    position = 0
    is_announced = False  # a marker has promised a call, and none has been read since
    for _ in range(MAX_STARTS):
        start = START.search(text, position)
        if not start:
            return TextCalls(calls, "it is not in a form that is known here" if is_announced else None)
        position = start.end()
        if _is_quoted(text, start.start()):
            position = max(position, text.find("`", position))
        elif start["marker"]:
            closes_a_call = bool(calls) and start[0].startswith("</")
            is_announced = is_announced or not closes_a_call
        else:
            try:
                found, position = READERS[str(start.lastgroup)](text, start, offered)
            except (ValueError, SyntaxError, RecursionError) as error:
                return TextCalls(calls, str(error))
            calls += found
            is_announced = is_announced and not found
        if len(calls) > MAX_STARTS:
            break
    return TextCalls(calls[:MAX_STARTS], "one reply holds too many" if calls or is_announced else None)


def _is_quoted(text: str, position: int) -> bool:
    """Whether what starts here follows a backtick inside a sentence."""
    before = text[max(0, position - 2) : position]
    return len(before) == 2 and before[1] == "`" and before[0] in " ("


def _call(name: str, arguments: Any) -> FunctionCall:
    name = printable(name[:MAX_NAME])  # it is said back, and JSON's escapes can spell text that has no UTF-8
    return FunctionCall(name=name.removeprefix("functions."), arguments=json.dumps(arguments))


def _read_xml(text: str, start: re.Match[str], offered: Collection[str]) -> Read:
    if brace := JSON_START.match(text, start.end()):
        arguments, end = DECODER.raw_decode(text, brace.end())
        return [_call(start["xml_name"], arguments)], end
    return _read_parameters(text, start["xml_name"], start.end(), XML_PARAMETER)


def _read_keyed(text: str, start: re.Match[str], offered: Collection[str]) -> Read:
    return _read_parameters(text, start["keyed_name"], start.end(), KEYED_PARAMETER)


def _read_parameters(text: str, name: str, position: int, pattern: re.Pattern[str]) -> Read:
    arguments = {}
    while parameter := pattern.match(text, position):
        arguments[parameter[1]] = parameter[2].removeprefix("\n")
        position = parameter.end()
    end = XML_END.match(text, position)
    if not end:
        raise ValueError("one of its tags is not closed")
    return [_call(name, arguments)], end.end()


def _read_named(text: str, start: re.Match[str], offered: Collection[str]) -> Read:
    arguments, end = DECODER.raw_decode(text, start.end())
    return [_call(start["named_name"], arguments)], end


def _read_python(text: str, start: re.Match[str], offered: Collection[str]) -> Read:
    """Read `[write(source="..."), submit()]`. A list is passed on as its text, which the tools take."""
    calls: list[FunctionCall] = []
    name = start["python_name"]
    position = start.end()
    if name not in offered and not start[0].startswith("<"):
        return [], position
    while name:
        arguments = {}
        while argument := PYTHON_ARGUMENT.match(text, position):
            arguments[argument[1]] = argument[3] or ast.literal_eval(argument[2])
            position = argument.end()
        end = PYTHON_END.match(text, position)
        if not end:
            raise ValueError("each argument must be a name, `=` and a string or a list")
        calls.append(_call(name, arguments))
        name = end[1]  # of the next call, if one follows
        position = end.end()
    return calls, position


def _read_json(text: str, start: re.Match[str], offered: Collection[str]) -> Read:
    """Read calls written as JSON. A reply may hold other JSON, so broken JSON counts only if it looks like a call."""
    try:
        document, end = DECODER.raw_decode(text, start.start())
    except ValueError:
        hints = JSON_CALL_HINT.findall(text, start.start())
        if any(not name or name in offered for name in hints):
            raise
        return [], start.end()
    entries = document["tool_calls"] if isinstance(document.get("tool_calls"), list) else [document]
    calls = (_json_call(entry, offered) for entry in entries if isinstance(entry, dict))
    return [call for call in calls if call], end


def _json_call(entry: dict[str, Any], offered: Collection[str]) -> FunctionCall | None:
    if isinstance(entry.get("function"), dict):  # as the chat API writes a call
        entry = entry["function"]
    name_key = next((key for key in NAME_KEYS if isinstance(entry.get(key), str)), None)
    if name_key is None or "description" in entry:  # the latter is a tool's schema, said back
        return None
    for key in ARGUMENT_KEYS:
        if key in entry:
            return _call(entry[name_key], entry[key])
    beside = {key: value for key, value in entry.items() if key not in (name_key, "type", "id")}
    return _call(entry[name_key], beside) if entry[name_key] in offered else None


READERS: dict[str, Callable[[str, re.Match[str], Collection[str]], Read]] = {
    "xml": _read_xml,
    "keyed": _read_keyed,
    "named": _read_named,
    "python": _read_python,
    "json": _read_json,
}

"""Tool calls in a reply's text, arguments in the shapes that models give them, and replies of any content."""

import json
from types import SimpleNamespace

import pytest

from hpcbench.optimizers.harnesses.built_in.optimas import instruction_in
from hpcbench.optimizers.harnesses.parsing.code_block import extract_code
from hpcbench.optimizers.harnesses.parsing.text_calls import MAX_STARTS, TextCalls, find_calls
from hpcbench.optimizers.task.tools import REFUSED, Submit, call_tool

OFFERED = ("write", "score", "submit")
SOURCE = 'void k() {\n    puts("{\\"name\\": \\"submit\\"}");\n}'
ARGUMENTS = json.dumps({"source": SOURCE})
CALL = f'{{"name": "write", "arguments": {ARGUMENTS}}}'
SUBMIT = '{"name": "submit", "arguments": {}}'
FORMS = {
    "hermes": f"I will write it.\n<tool_call>\n{CALL}\n</tool_call>",
    "hermes, with real line breaks": "<tool_call>" + CALL.replace("\\n", "\n"),
    "bare": CALL,
    "fenced": f"Now:\n```json\n{CALL}\n```",
    "arguments first": f'{{"arguments": {ARGUMENTS}, "name": "write"}}',
    "arguments beside the name": json.dumps({"tool": "write", "source": SOURCE}),
    "chat": f'{{"tool_calls": [{{"id": "1", "type": "function", "function": {CALL}}}]}}',
    "qwen": f"<tool_call>\n<function=write>\n<parameter=source>\n{SOURCE}</parameter>\n</function>\n</tool_call>",
    "glm": f"<tool_call>write\n<arg_key>source</arg_key>\n<arg_value>{SOURCE}</arg_value>\n</tool_call>",
    "minimax": f'<minimax:tool_call><invoke name="write"><parameter name="source">{SOURCE}</parameter></invoke>',
    "mistral": f"[TOOL_CALLS][{CALL}]",
    "devstral": f"[TOOL_CALLS]write[ARGS]{ARGUMENTS}",
    "llama": f'<|python_tag|>{{"type": "function", "name": "write", "parameters": {ARGUMENTS}}}',
    "llama's tags": f"<function=write>{ARGUMENTS}</function>",
    "llama's python": f"[write(source={SOURCE!r})]",
    "kimi": f"<|tool_calls_section_begin|><|tool_call_begin|>functions.write:0<|tool_call_argument_begin|>{ARGUMENTS}",
    "deepseek": "<|tool_calls_begin|><|tool_call_begin|>write<|tool_sep|>".translate({124: 0xFF5C, 95: 0x2581})
    + ARGUMENTS,
    "gpt-oss": f"<|channel|>commentary to=functions.write <|constrain|>json<|message|>{ARGUMENTS}",
}


def read(reply):
    found = find_calls(reply, OFFERED)
    return [(call.name, json.loads(call.arguments)) for call in found.calls], found.problem


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_read_but_not_in_reasoning_and_not_in_half(form):
    reply = FORMS[form]
    assert read(reply) == ([("write", {"source": SOURCE})], None)
    assert read(f"<think>{SUBMIT}</think>{reply}") == read(reply)
    for thought in (f"<think>{reply}</think>Done.", f"{reply}</think>Done.", f"<think>{reply}"):
        assert read(thought) == ([], None)
    calls, problem = read(reply[: reply.index("puts")])
    assert not calls
    assert problem


def test_a_name_can_be_sent_back():
    assert read('{"name": "a\\ud800", "arguments": {}}') == ([("a?", {})], None)


def test_calls_keep_their_order_and_stop_at_one_that_is_broken():
    assert [name for name, _ in read(f"[{CALL}, {SUBMIT}]")[0]] == ["write", "submit"]
    assert read("[score(flags=['-O2']), submit()]") == ([("score", {"flags": "['-O2']"}), ("submit", {})], None)
    calls, problem = read(f'{CALL}\n{{"name": "write", "arguments": {{"source": "a "b" c"}}}}\n{SUBMIT}')
    assert [name for name, _ in calls] == ["write"]
    assert "delimiter" in problem
    calls, problem = read(SUBMIT * 1000)
    assert (len(calls), problem) == (MAX_STARTS, "one reply holds too many")


@pytest.mark.parametrize(
    "reply",
    [
        "<tool_call>\nwrite the file\n</tool_call>",
        "source: a\n</tool_call>",
        "[TOOL_CALLS] please",
        "{'name': 'submit', 'arguments': {}}",
        '<tool_call>{"call": "submit"}</tool_call>',
        "<function=write>\n<parameter=source>\nvoid k() {}\n</function>",
        '{"name": "write", "arguments": ' + "[" * 100_000,
    ],
    ids=range(7),
)
def test_what_is_meant_as_a_call_is_never_taken_for_prose(reply):
    calls, problem = read(reply)
    assert not calls
    assert problem


@pytest.mark.parametrize(
    "reply",
    [
        "I called submit() and it passed.",
        f"I could send `{SUBMIT}`, in a `<tool_call>` tag.",
        'The result: {"name": "saxpy", "speedup": 2} and {"type": broken',
        '{"name": "submit", "description": "Hand it in.", "parameters": {}}',
        "```c\nwrite(1, text, 2);\n```",
    ],
)
def test_prose_holds_no_call(reply):
    assert find_calls(reply, OFFERED) == TextCalls([])


@pytest.mark.parametrize(
    ("arguments", "flags"),
    [
        ('{"flags": "[\\"-O2\\", \\"-g\\"]", "libraries": "[]"}', ["-O2", "-g"]),
        ("""{"flags": "['-O2']\\n", "libraries": "null"}""", ["-O2"]),
        ('{"flags": "-O2 -g", "libraries": ""}', ["-O2", "-g"]),
        (json.dumps('{"flags": ["-O2"], "libraries": null}'), ["-O2"]),
        (json.dumps({"arguments": '{"flags": ["-O2"]}'}).encode(), ["-O2"]),
        (json.dumps({"flags": '["\\ud800"]'}), ["?"]),
        *((empty, []) for empty in ("", " ", "null", '""', '"{}"')),
        *((broken, None) for broken in ('{"flags": "[-O2"}', '{"flags": 3}', "[1]", '{"flags": ["\\ud800"]}', b"\xff")),
        pytest.param("[" * 100_000, None, id="deep"),
        pytest.param(json.dumps({"flags": "[" * 100_000}), None, id="a deep list"),
    ],
)
def test_arguments_as_json_text_are_read(arguments, flags):
    class Echo(Submit):
        def run(self, task):
            return SimpleNamespace(code=0, flags=self.flags, libraries=self.libraries)

    answer = call_tool(None, {"submit": Echo}, "submit", arguments)
    if flags is None:
        assert answer.code == REFUSED
    else:
        assert (answer.flags, answer.libraries) == (flags, [])


@pytest.mark.parametrize(
    "reply",
    [
        "Try: <instruction>Tile it.</instruction> Good luck.",
        "<instruction>A draft.</instruction><instruction>\nTile it.",
        "<think><instruction>A draft.</instruction></think>Tile it.",
    ],
)
def test_optimas_reads_the_last_instruction(reply):
    assert instruction_in(reply) == "Tile it."


RUNS = [
    " ",
    "`",
    "~",
    "(",
    "a",
    "<think>",
    "</think>",
    "<instruction>",
    "k(",
    "k() ",
    "/*",
    '"\\',
    "=[",
    "a,",
    "def k(",
]
RUNS += ['{"name":', "<function=a><parameter=a>", "<tool_call> ", "[TOOL_CALLS]a", "subroutine k ", "#define k \\\n"]


@pytest.mark.full
@pytest.mark.timeout(60)
@pytest.mark.parametrize("run", RUNS)
def test_reading_takes_linear_time(run):
    """At a million characters, a reader that is quadratic takes minutes or hours, and so meets the test's timeout."""
    filler = run * (10**6 // len(run))
    for reply in (f"{filler}.", f"```\nint {filler}.\n```"):
        assert extract_code(reply, "absent") is None
        assert find_calls(reply, OFFERED).calls == []
        assert len(instruction_in(reply)) <= len(reply)

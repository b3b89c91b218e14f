"""The built-in loop, for a model that calls tools and for one that answers in code blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from hpcbench.agents.harnesses.code_block import extract_code
from hpcbench.agents.judge_client import Refused
from hpcbench.agents.task import AgentTask
from hpcbench.agents.tools import EDITING, Tools, call_tool, judge_tools, schemas, verdict, workspace_source
from hpcbench.core.grade import Grade
from hpcbench.core.terms import Status, SubmissionMode
from hpcbench.store.transcript import ToolCall

FAULTLESS = (Status.OK, Status.COMPILED, Status.UNSUPPORTED)  # with the last two, the judge can tell no more


@dataclass(frozen=True)
class Said:
    text: str
    calls: Sequence[ToolCall]
    cut_off: bool


class Chat(Protocol):
    """One conversation, in one API's terms."""

    def ask(self, text: str) -> Said: ...

    def answer(self, results: Sequence[tuple[ToolCall, str]]) -> Said: ...


NewChat = Callable[[str, list[dict[str, Any]]], Chat]  # from the system prompt and the tools' schemas


def run_loop(task: AgentTask, new_chat: NewChat) -> None:
    if task.conditions.reply == "code_block":
        _code_blocks(task, new_chat(task.prompt("system"), []))
        return
    tools = {**EDITING, **judge_tools(task.description.submission_mode)}
    chat = new_chat(task.prompt("system"), schemas(tools))
    use_tools(task, chat, tools, task.prompt("task"))
    if not task.submissions:
        use_tools(task, chat, tools, task.prompt("reminder"))


def use_tools(task: AgentTask, chat: Chat, tools: Tools, text: str, until_turn: int | None = None) -> None:
    """Returns when the model calls no tool. The meter refuses a turn beyond the budget, which raises."""
    said = chat.ask(text)
    while said.calls:
        results = [(c, call_tool(task, tools, c.function.name, c.function.arguments).text) for c in said.calls]
        if until_turn and task.budget.turns >= until_turn:
            return
        said = chat.answer(results)


def _code_blocks(task: AgentTask, chat: Chat) -> None:
    """Submits the first code with no known fault. A blind episode has no /score, so there it is the first code."""
    text = task.prompt("task")
    while True:
        said, problem = chat.ask(text), None
        if code := extract_code(said.text, task.description.function or task.description.kernel, cut_off=said.cut_off):
            try:
                problem = _hand_in(task, code)
            except Refused as refusal:
                problem = str(refusal)
            if problem is None:
                return
        text = task.prompt("retry", problem=problem, cut_off=said.cut_off)


def _hand_in(task: AgentTask, code: str) -> str | None:
    """What is wrong with the code, or None if it was accepted."""
    task.workbench.write(code)
    source = workspace_source(task)
    grade = None if task.description.submission_mode is SubmissionMode.BLIND else task.score(source)
    if grade is None or _is_faultless(grade):
        grade = task.submit(source)
    return None if grade is None or _is_faultless(grade) else verdict(grade).text


def _is_faultless(grade: Grade) -> bool:
    """A source that is not portable is `unsupported` too, and its author can mend that."""
    return grade.status in FAULTLESS and grade.flaw is None

"""The `optimas` harness: a search over the agent's instruction, after OPRO (Yang et al., 2023).

A control round has no instruction. Before each later round the model sees the instructions so far with their rewards,
and proposes another. Each round starts afresh, and all of them share the episode's budget.
"""

from hpcbench.optimizers.harnesses.built_in.loop import NewChat, use_tools
from hpcbench.optimizers.harnesses.built_in.openai_loop import chats
from hpcbench.optimizers.harnesses.parsing.reply_text import without_reasoning
from hpcbench.optimizers.task.task import AgentTask
from hpcbench.optimizers.task.tools import EDITING, judge_tools, schemas


def run(task: AgentTask) -> None:
    proposals = task.conditions.optimas_rounds
    turns = max(1, (task.budget.turns_left - proposals) // (proposals + 1))
    tried: list[tuple[str, float]] = []
    with chats(task) as new_chat:
        while len(tried) <= proposals and task.budget.turns_left >= turns + bool(tried):
            instruction = _propose(task, new_chat, tried) if tried else ""
            tried.append((instruction, _round(task, new_chat, instruction, turns)))
    correct = [(source, grade.speedup or 0) for source, grade in task.candidates if grade.correct]
    for source in dict.fromkeys(source for source, _ in sorted(correct, key=lambda each: -each[1])):
        if (grade := task.submit(source)) is None or grade.correct:
            return


def _propose(task: AgentTask, new_chat: NewChat, tried: list[tuple[str, float]]) -> str:
    text = new_chat("", []).ask(task.prompt("propose", tried=sorted(tried, key=lambda each: each[1]))).text
    return instruction_in(text)


def instruction_in(reply: str) -> str:
    """Return what follows the last <instruction>, up to its closing tag, or else the reply. Reasoning is left out."""
    return without_reasoning(reply).rpartition("<instruction>")[2].partition("</instruction>")[0].strip()


def _round(task: AgentTask, new_chat: NewChat, instruction: str, turns: int) -> float:
    """The reward: the round's best correct speedup, which is 1 where nothing is timed."""
    offered = {**EDITING, **judge_tools(task.description.submission_mode)}
    tools = {name: tool for name, tool in offered.items() if name != "submit"}
    task.workspace.write(task.description.start)
    first, text = len(task.candidates), task.prompt("round", instruction=instruction, turns=turns)
    chat = new_chat(task.prompt("system"), schemas(tools))
    use_tools(task, chat, tools, f"{task.prompt('task')}\n\n{text}", until_turn=task.budget.turns + turns)
    return max((grade.speedup or float(grade.correct) for _, grade in task.candidates[first:]), default=0)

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
    """Run the control round and then each proposal's, while the turns last, and submit the best source."""
    proposals = task.conditions.optimas_rounds
    turns = max(1, (task.budget.turns_left - proposals) // (proposals + 1))  # of each round
    tried: list[tuple[str, float]] = []  # each instruction, with its reward
    with chats(task) as new_chat:
        for number in range(proposals + 1):
            is_control = number == 0
            needed = turns if is_control else turns + 1  # a proposal takes a turn too
            if task.budget.turns_left < needed:
                break
            instruction = "" if is_control else _propose(task, new_chat, tried)
            tried.append((instruction, _round(task, new_chat, instruction, turns)))
    _submit_best(task)


def _submit_best(task: AgentTask) -> None:
    """Submit the correct candidates, the fastest first, until one passes on the hidden inputs too."""
    correct = [(source, grade.speedup or 0) for source, grade in task.candidates if grade.correct]
    fastest_first = [source for source, _ in sorted(correct, key=lambda each: -each[1])]
    for source in dict.fromkeys(fastest_first):
        grade = task.submit(source)
        if grade is None or grade.correct:
            return


def _propose(task: AgentTask, new_chat: NewChat, tried: list[tuple[str, float]]) -> str:
    text = new_chat("", []).ask(task.prompt("propose", tried=sorted(tried, key=lambda each: each[1]))).text
    return instruction_in(text)


def instruction_in(reply: str) -> str:
    """Return what follows the last <instruction>, up to its closing tag, or else the reply. Reasoning is left out."""
    return without_reasoning(reply).rpartition("<instruction>")[2].partition("</instruction>")[0].strip()


def _round(task: AgentTask, new_chat: NewChat, instruction: str, turns: int) -> float:
    """Let the model work under an instruction. Return its reward: the best correct speedup, or 1 if none is timed."""
    offered = {**EDITING, **judge_tools(task.description.submission_mode)}
    tools = {name: tool for name, tool in offered.items() if name != "submit"}
    task.workspace.write(task.description.start)
    first = len(task.candidates)
    text = task.prompt("round", instruction=instruction, turns=turns)
    chat = new_chat(task.prompt("system"), schemas(tools))
    use_tools(task, chat, tools, f"{task.prompt('task')}\n\n{text}", until_turn=task.budget.turns + turns)
    return max((grade.speedup or float(grade.correct) for _, grade in task.candidates[first:]), default=0)

"""Runs in OpenHands' own environment, inside the sandbox, and takes its order as JSON on standard input."""

import json
import sys
from pathlib import Path


def main() -> int:
    from openhands.sdk import LLM, Agent, Conversation, Tool
    from openhands.tools.file_editor import FileEditorTool
    from openhands.tools.terminal import TerminalTool

    order = json.load(sys.stdin)
    model = LLM(
        model="openai/model",
        base_url=f"{order['url']}/v1",
        api_key=order["token"],
        num_retries=1,
        timeout=order["timeout"],
    )
    tools = [Tool(name=TerminalTool.name, params={"terminal_type": "subprocess"}), Tool(name=FileEditorTool.name)]
    agent = Agent(llm=model, tools=tools, mcp_config={"judge": order["mcp"]})
    conversation = Conversation(
        agent=agent, workspace=str(Path.cwd()), max_iteration_per_run=10**6, stuck_detection=False, visualizer=None
    )
    conversation.send_message(order["task"])
    conversation.run()
    return int(conversation.state.execution_status.value == "error")  # it raises for some errors only


if __name__ == "__main__":
    sys.exit(main())

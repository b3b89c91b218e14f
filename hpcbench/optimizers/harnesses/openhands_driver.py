"""Runs in OpenHands' own environment, inside the sandbox, and takes an OpenHandsRequest as JSON on standard input."""

import json
import sys
from pathlib import Path
from typing import TypedDict


class OpenHandsRequest(TypedDict):
    task: str  # the prompt
    url: str  # the gateway's
    token: str
    mcp: dict[str, object]  # how to reach the judge's tools
    timeout: int  # of one request to the model, in seconds


def main() -> int:
    from openhands.sdk import LLM, Agent, Conversation, Tool
    from openhands.tools.file_editor import FileEditorTool
    from openhands.tools.terminal import TerminalTool

    request: OpenHandsRequest = json.load(sys.stdin)
    model = LLM(
        model="openai/model",
        base_url=f"{request['url']}/v1",
        api_key=request["token"],
        num_retries=1,
        timeout=request["timeout"],
    )
    tools = [Tool(name=TerminalTool.name, params={"terminal_type": "subprocess"}), Tool(name=FileEditorTool.name)]
    agent = Agent(llm=model, tools=tools, mcp_config={"judge": request["mcp"]})
    conversation = Conversation(
        agent=agent, workspace=str(Path.cwd()), max_iteration_per_run=10**6, stuck_detection=False, visualizer=None
    )
    conversation.send_message(request["task"])
    conversation.run()
    return int(conversation.state.execution_status.value == "error")  # it raises for some errors only


if __name__ == "__main__":
    sys.exit(main())

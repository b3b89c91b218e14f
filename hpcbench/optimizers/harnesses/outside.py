"""Harnesses that are other people's programs. Each runs whole inside the sandbox, from its own pinned environment.

Their own limits are switched off, since the meter holds all of them to the same ones.
"""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from hpcbench.optimizers.harnesses import openhands_driver
from hpcbench.optimizers.task.task import SHELL_S, AgentTask, Crashed
from hpcbench.optimizers.task.workspace import python_paths

OFFLINE_LITELLM = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
MODEL = "model"  # the meter puts the real one in
DAY_S = 86_400
BEYOND_ANY_WINDOW = 100_000_000  # tokens


def miniswe(task: AgentTask) -> None:
    """Run mini-swe-agent. It has only a shell, so it reaches the judge through the `judge` command."""
    config = {
        "run": {"task": _prompt(task)},
        "agent": {"step_limit": 0, "cost_limit": 0, "max_consecutive_format_errors": 0},
        "environment": {"timeout": SHELL_S},  # its 30 s are less than many grades take
        "model": {"model_kwargs": {"api_base": f"{task.url}/v1", "timeout": DAY_S}},
    }
    variables = {
        "OPENAI_API_KEY": task.token,
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "2",
    }
    file = _new_file(task, "mini.yaml", json.dumps(config, ensure_ascii=False))
    options = ["-m", f"openai/{MODEL}", "-y", "--exit-immediately", "-c", "mini.yaml", "-c", file]
    _run(task, [_python(task), "-P", "-m", "minisweagent.run.mini", *options], variables | OFFLINE_LITELLM)


def openhands(task: AgentTask) -> None:
    """Run OpenHands' agent, through a small program on its SDK."""
    driver = _new_file(task, "driver.py", Path(openhands_driver.__file__).read_text())
    request = openhands_driver.OpenHandsRequest(
        task=_prompt(task), url=task.url, token=task.token, mcp=_mcp_server(task), timeout=DAY_S
    )
    quiet = {
        "ANONYMIZED_TELEMETRY": "false",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "OTEL_SDK_DISABLED": "true",
        "OPENHANDS_SUPPRESS_BANNER": "1",
    }
    _run(task, [_python(task), "-P", driver], quiet | OFFLINE_LITELLM, stdin=json.dumps(request), terminals=True)


def claude(task: AgentTask) -> None:
    """Run Claude Code, as the Agent SDK bundles it."""
    (program,) = _installed(task).glob("lib/python*/site-packages/claude_agent_sdk/_bundled/claude")
    variables = {
        "ANTHROPIC_BASE_URL": task.url,
        "ANTHROPIC_API_KEY": task.token,
        "CLAUDE_CONFIG_DIR": str(task.workspace.home / "claude"),
        "CLAUDE_CODE_TMPDIR": task.workspace.jail_spec.environment["TMPDIR"],
        # Told the true window, it would summarize the conversation, and then give up, well before that is full.
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(BEYOND_ANY_WINDOW),
        "DISABLE_COMPACT": "1",
        "BASH_DEFAULT_TIMEOUT_MS": str(1000 * SHELL_S),
        "MCP_TOOL_TIMEOUT": str(1000 * DAY_S),
        "API_TIMEOUT_MS": str(1000 * DAY_S),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
    judge = {"type": "http", **_mcp_server(task)}
    mcp_config = _new_file(task, "mcp.json", json.dumps({"mcpServers": {"judge": judge}}))
    options = [
        *("--bare", "-p", "--model", task.conditions.model_id or MODEL, "--output-format", "json"),
        *("--permission-mode", "dontAsk", "--allowedTools", "Bash,Read,Edit,Write,mcp__judge"),
        *("--mcp-config", mcp_config, "--strict-mcp-config"),
    ]
    _run(task, [str(program), *options], variables, stdin=_prompt(task))


def _prompt(task: AgentTask) -> str:
    return f"{task.prompt('system')}\n\n{task.prompt('task')}"


def _mcp_server(task: AgentTask) -> dict[str, object]:
    return {"url": f"{task.url}/mcp", "headers": {"Authorization": f"Bearer {task.token}"}}


def _installed(task: AgentTask) -> Path:
    if task.installed is None:
        raise FileNotFoundError("the harness has no environment")
    return task.installed


def _python(task: AgentTask) -> str:
    return str(_installed(task) / "bin" / "python")


def _new_file(task: AgentTask, name: str, text: str) -> str:
    """Write a file and return its path. Its folder is new, since an earlier attempt may have left links elsewhere."""
    file = Path(tempfile.mkdtemp(dir=task.workspace.jail_spec.folder), f"hpcbench-{name}")
    file.write_text(text, encoding="utf-8")
    return str(file)


def _run(
    task: AgentTask, program: list[str], variables: Mapping[str, str], *, stdin: str = "", terminals: bool = False
) -> None:
    """Run a harness's program in the sandbox until it or the episode ends. Raises Crashed if it failed."""
    readable = (_installed(task), *python_paths(Path(_python(task))))
    done = task.workspace.run(
        program, task.budget.is_over, stdin=stdin, variables=variables, readable=readable, terminals=terminals
    )
    if done.code or task.budget.server_error:  # some exit 0 after an API error
        raise Crashed(f"exit code {done.code}: {done.output.strip()[-1500:]}".replace(task.token, "[token]"))

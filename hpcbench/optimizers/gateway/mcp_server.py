"""The judge's tools as an MCP server over streamable HTTP. It keeps no session, so each request gets its own."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp, Receive, Scope, Send

from hpcbench.optimizers.task.tools import REFUSED, ToolResult, Tools, schemas


def mcp_app(tools: Tools, call: Callable[[str, str], Awaitable[ToolResult]]) -> ASGIApp:
    async def list_tools(*_: Any) -> types.ListToolsResult:
        listed = (
            types.Tool(name=each["name"], description=each["description"], input_schema=each["parameters"])
            for each in schemas(tools)
        )
        return types.ListToolsResult(tools=list(listed))

    async def call_tool(_: Any, request: types.CallToolRequestParams) -> types.CallToolResult:
        answer = await call(request.name, json.dumps(request.arguments or {}))
        return types.CallToolResult(content=[types.TextContent(text=answer.text)], is_error=answer.code == REFUSED)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        server = Server("judge", on_list_tools=list_tools, on_call_tool=call_tool)
        manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    return app

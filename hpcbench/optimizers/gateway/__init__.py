"""The one port that a harness can reach. server.py routes its requests, and mcp_server.py offers the tools over MCP."""

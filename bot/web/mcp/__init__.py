"""The `/mcp` endpoint and the MCP server behind it."""

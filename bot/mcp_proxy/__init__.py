"""`larkwatch mcp`: relays MCP between a client on stdio and the home folder's one server.

A client waits for it to start, so it imports aiohttp and nothing else that is heavy.
"""

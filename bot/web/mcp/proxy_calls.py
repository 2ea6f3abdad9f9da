"""Answers an MCP proxy's tool calls without the MCP library's transport, which starts a server for each request.

That costs more than the call itself. Whatever is not a plain, valid tool call still goes to the library.
"""

import json
from typing import Any

from mcp.shared.exceptions import MCPError
from mcp_types import CallToolRequest, JSONRPCRequest
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError

from bot.protocol import PROXY_HEADER
from bot.web.calls import OperationRunner
from bot.web.mcp.asgi import AsgiExchange
from bot.web.mcp.tool_calls import STILL_WAITING, McpRequest, ToolCall, call_tool

EVENT_STREAM = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache, no-transform")]


def plain_tool_call(visit: McpRequest, body: bytes) -> ToolCall | None:
    request = visit.request
    if not (
        request.method == "POST"
        and PROXY_HEADER in request.headers
        and request.headers.get("MCP-Protocol-Version") in HANDSHAKE_PROTOCOL_VERSIONS
    ):
        return None
    try:
        message = JSONRPCRequest.model_validate_json(body)
        params = CallToolRequest.model_validate({"method": message.method, "params": message.params}).params
    except ValidationError:
        return None
    return ToolCall(
        message.id, params.name, params.arguments or {}, (params.meta or {}).get("progress_token")
    )


async def answer(calls: OperationRunner, visit: McpRequest, asked: ToolCall, exchange: AsgiExchange) -> None:
    """Runs a tool call and responds: with JSON if it is quick, else with a stream, so that no HTTP proxy cuts it."""

    async def stream(event: bytes, *, more: bool) -> None:
        if not exchange.response.prepared:
            await exchange.send({"type": "http.response.start", "status": 200, "headers": EVENT_STREAM})
        await exchange.send({"type": "http.response.body", "body": event + b"\n\n", "more_body": more})

    async def report(waited: float) -> None:
        params = {"progressToken": asked.progress_token, "progress": waited, "message": STILL_WAITING}
        progress = b"data: " + _encoded(method="notifications/progress", params=params)
        await stream(b": waiting" if asked.progress_token is None else progress, more=True)

    try:
        body = _encoded(id=asked.request_id, result=await call_tool(calls, visit, asked, report))
    except MCPError as error:
        body = _encoded(id=asked.request_id, error={"code": error.code, "message": error.message})
    if exchange.response.prepared:
        await stream(b"data: " + body, more=False)
        return
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await exchange.send({"type": "http.response.start", "status": 200, "headers": headers})
    await exchange.send({"type": "http.response.body", "body": body})


def _encoded(**message: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode()

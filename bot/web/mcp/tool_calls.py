"""Runs a tool call that came to `/mcp`, reports its progress, and returns its result in MCP's format."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from aiohttp import web
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS

from bot.protocol import (
    CLIENT_HEADER,
    CURSOR_HEADER,
    IN_DOUBT_KEY,
    LIMIT_HEADER,
    PROXY_HEADER,
    WAITED_HEADER,
    call_time_limit,
    waits_for_feishu,
)
from bot.web.api import call_key, connection_of, header, named_client, workspace_of
from bot.web.auth import SCOPE
from bot.web.calls import OperationCall, OperationRunner, UnknownOperation, session_caller
from core.caller import Caller, Client, ClientIdentity, Role, hosted_client
from core.clock import Clock
from core.errors import Refusal
from core.indirect_calls import CALL_TOOL, direct_call
from storage.db.errors import StorageUnavailable

SESSION_HEADER = "Mcp-Session-Id"
PROGRESS_EVERY_SECONDS = 10
STILL_WAITING = "Waiting for Feishu"

ReportProgress = Callable[[float], Awaitable[None]]


@dataclass(eq=False)
class McpRequest:
    """The state of one HTTP request to `/mcp`, which the route and the tool handler share."""

    request: web.Request
    role: Role
    gone: asyncio.Event = field(default_factory=asyncio.Event)
    call: OperationCall | None = None
    request_id: object = None
    leases: bool = False
    """Whether the result may lease mailbox items to the client: the call is a watch, or waits for a card's answer."""
    has_result: bool = False
    returned: bool = False
    cancelled: bool = False
    """Whether the client has cancelled the call. It will then drop the result, even one that is already being sent."""


@dataclass(frozen=True)
class ToolCall:
    request_id: object
    tool: str
    arguments: Mapping[str, Any]
    progress_token: object = None
    client_name: str | None = None


def client_of(request: web.Request, role: Role, name: str | None = None) -> Client:
    name = header(request, CLIENT_HEADER) or (name or "unnamed")[:100]
    if scope := request.get(SCOPE):
        return hosted_client(scope.session_id, name)
    if proxy_id := header(request, PROXY_HEADER):
        return Client(f"shim:{proxy_id}", name, ClientIdentity.PROXY)
    if session := header(request, SESSION_HEADER):
        return Client(f"session:{session}", name, ClientIdentity.SESSION)
    return named_client(role, name)


async def call_tool(
    calls: OperationRunner, visit: McpRequest, asked: ToolCall, report: ReportProgress
) -> dict[str, Any]:
    """The result of a call, also of one that failed. Raises `MCPError` if there is no such tool."""
    if visit.gone.is_set():
        return _failure("The connection closed before the call began.")
    if is_indirect := visit.role == Role.SESSION and asked.tool == CALL_TOOL:
        try:
            tool, arguments = direct_call(asked.tool, asked.arguments)
        except Refusal as refusal:
            return _failure(str(refusal))
        asked = replace(asked, tool=tool, arguments=arguments)
    clock, waited = calls.services.clock, _seconds(visit.request, WAITED_HEADER) or 0
    visit.call = call = calls.start(
        asked.tool, _caller(visit, asked, clock, waited), asked.arguments, tools_only=True
    )
    visit.request_id = asked.request_id
    visit.leases = waits_for_feishu(asked.tool, asked.arguments)
    try:
        await _wait_with_progress(call, clock, report, waited)
    except asyncio.CancelledError:
        calls.end(call, returned=False)
        raise
    if call.task.cancelled():
        return _failure("The call was cancelled, because its connection closed.")
    try:
        result = call.task.result()
    except UnknownOperation as refusal:
        if is_indirect:  # The tool that the client called does exist.
            return _failure(str(refusal))
        raise MCPError(INVALID_PARAMS, str(refusal)) from None
    except StorageUnavailable as refusal:
        return _failure(str(refusal)) | {"_meta": {IN_DOUBT_KEY: True}}
    except Refusal as refusal:
        return _failure(str(refusal))
    visit.has_result = True
    text = json.dumps(result, ensure_ascii=False)
    return {"content": [{"type": "text", "text": text}], "structuredContent": result, "isError": False}


async def _wait_with_progress(
    call: OperationCall, clock: Clock, report: ReportProgress, already_waited: float
) -> None:
    began, woken = clock.now(), asyncio.Event()
    call.task.add_done_callback(lambda _: woken.set())
    while True:
        await clock.wait(woken, until=clock.after(PROGRESS_EVERY_SECONDS))
        woken.clear()
        if call.task.done():
            return
        await report(round(already_waited + (clock.now() - began).total_seconds(), 1))


def _caller(visit: McpRequest, asked: ToolCall, clock: Clock, waited: float) -> Caller:
    request = visit.request
    client = client_of(request, visit.role, asked.client_name)
    patience = call_time_limit(
        client.name,
        hears_progress=asked.progress_token is not None,
        configured_limit=_seconds(request, LIMIT_HEADER),
    )
    remaining, key = max(patience - waited, 0), call_key(request, client, asked.tool)
    if scope := request.get(SCOPE):
        return session_caller(scope, clock, patience=remaining, key=key)
    cursor = (header(request, CURSOR_HEADER) or "") if client.identity == ClientIdentity.PROXY else None
    return Caller(
        visit.role,
        client,
        expires_at=clock.after(remaining),
        key=key,
        cursor=cursor,
        connection=connection_of(request),
        workspace=workspace_of(request),
    )


def _failure(sentence: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": sentence}], "isError": True}


def _seconds(request: web.Request, name: str) -> float | None:
    try:
        seconds = float(request.headers.get(name, ""))
    except ValueError:
        return None
    return min(seconds, 7 * 86400) if seconds > 0 else None

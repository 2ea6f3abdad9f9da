"""`/mcp`: hands requests to the MCP library, and detects clients that have gone, which the library does not report."""

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Self

from aiohttp import web
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from bot.protocol import PROXY_HEADER, profile_of
from bot.web.auth import refuse
from bot.web.calls import OperationRunner
from bot.web.mcp import proxy_calls
from bot.web.mcp.asgi import AsgiExchange
from bot.web.mcp.server import REQUEST_KEY, ToolServer
from bot.web.mcp.tool_calls import McpRequest, client_of
from core.caller import Client, ClientIdentity, Role
from handlers.base.services import Services
from storage.cluster.roster import NODES

PRESENCE_REFRESH_SECONDS = 600
CANCEL_RACE_WINDOW = timedelta(seconds=5)
"""A cancellation that comes within this time after a result is taken to have been sent before that result was read."""


@dataclass(frozen=True)
class _Returned:
    client: Client
    request_id: object
    at: datetime


class McpEndpoint:
    def __init__(self, services: Services, calls: OperationRunner) -> None:
        self._services = services
        self._presence = services.sessions.presence
        self._calls = calls
        tools = ToolServer(calls)
        # An MCP proxy outlives our process, so it cannot depend on a session in our memory.
        self._managers = {
            (is_hosted, is_proxy): StreamableHTTPSessionManager(server, stateless=is_proxy)
            for is_hosted, server in ((False, tools.for_attached), (True, tools.for_hosted))
            for is_proxy in (False, True)
        }
        self._recent_results: list[_Returned] = []
        self._visits: set[McpRequest] = set()
        self._closing = asyncio.Event()

    async def __aenter__(self) -> Self:
        ready = asyncio.Event()
        self._running = asyncio.create_task(self._run_managers(ready))
        await ready.wait()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._closing.set()
        await self._running

    async def handle(self, request: web.Request, role: Role) -> web.StreamResponse:
        body, client, visit = await request.read(), client_of(request, role), McpRequest(request, role)
        if b"notifications/cancelled" in body:
            await self._note_cancellation(client, body)
        if request.method == "GET":
            await self._presence.saw(client)
        exchange = AsgiExchange(request, body, lambda chunk: self._note_written(visit, chunk))
        serving = self._calls.in_background(self._serve(visit, body, exchange))
        self._visits.add(visit)
        try:
            await asyncio.shield(serving)
        finally:
            self._visits.remove(visit)
            # On a session, the library lets a handler run on after its connection has closed.
            visit.gone.set()
            exchange.disconnected.set()
            if visit.call and not visit.returned:
                self._calls.end(visit.call, returned=False)
            if (
                client.identity == ClientIdentity.SESSION
                and exchange.response.status == 200
                and not self._calls.closing
            ):
                self._note_end_of(request.method, client)
        return exchange.response

    async def _serve(self, visit: McpRequest, body: bytes, exchange: AsgiExchange) -> None:
        if asked := proxy_calls.plain_tool_call(visit, body):
            await proxy_calls.answer(self._calls, visit, asked, exchange)
        else:
            manager = self._managers[visit.role == Role.SESSION, PROXY_HEADER in visit.request.headers]
            await manager.handle_request(
                {**exchange.scope(), REQUEST_KEY: visit}, exchange.receive, exchange.send
            )

    async def hold_presence(self, request: web.Request, role: Role) -> web.StreamResponse:
        client = client_of(request, role)
        if PROXY_HEADER not in request.headers:
            return refuse(400, f"This route is for `larkwatch mcp`, which sends {PROXY_HEADER}.")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            await response.prepare(request)
            await response.write(b": present\n\n")
            await self._services.database.run_worker(NODES, partial(self._vouch_for, client))
        except (asyncio.CancelledError, ConnectionError):
            if client.identity == ClientIdentity.PROXY and not self._calls.closing:
                self._calls.in_background(self._presence.leave(client.id))
            raise
        return response

    async def _vouch_for(self, client: Client) -> datetime:
        """Records that the client is still present, and returns when to do so again.

        It also runs on a `NODES` signal: a client that watched on a lost node has only moments to show itself.
        """
        await self._presence.saw(client)
        return self._services.clock.after(PRESENCE_REFRESH_SECONDS)

    async def _run_managers(self, ready: asyncio.Event) -> None:
        # In a task of their own: their task groups would wrap the server's errors in exception groups.
        async with AsyncExitStack() as stack:
            for manager in self._managers.values():
                await stack.enter_async_context(manager.run())
            ready.set()
            await self._closing.wait()

    def _note_written(self, visit: McpRequest, chunk: bytes) -> None:
        if not (visit.call and visit.has_result and b'"structuredContent"' in chunk) or visit.returned:
            return
        visit.returned = True
        self._calls.end(visit.call, returned=not visit.cancelled)
        client, now = visit.call.caller.client, self._services.clock.now()
        if visit.leases and client.identity in (ClientIdentity.SESSION, ClientIdentity.PROXY):
            recent = [one for one in self._recent_results if now - one.at <= CANCEL_RACE_WINDOW]
            others = [one for one in recent if one.client.id != client.id]
            self._recent_results = [*others, _Returned(client, visit.request_id, now)]

    async def _note_cancellation(self, client: Client, body: bytes) -> None:
        try:
            message = json.loads(body)
            cancelled = (
                message["params"]["requestId"] if message["method"] == "notifications/cancelled" else None
            )
        except (ValueError, LookupError, TypeError, RecursionError):
            return  # The library answers what is malformed.
        for visit in self._visits:
            if visit.call and (visit.call.caller.client.id, visit.request_id) == (client.id, cancelled):
                visit.cancelled = True
        for result in self._recent_results:
            crossed = self._services.clock.now() - result.at <= CANCEL_RACE_WINDOW
            meant_it = not profile_of(result.client.name).cancels_finished_calls
            if (result.client.id, result.request_id) == (client.id, cancelled) and crossed and meant_it:
                await self._services.sessions.watch.doubt_last_result(result.client)

    def _note_end_of(self, method: str, client: Client) -> None:
        if method == "DELETE":
            self._calls.in_background(self._presence.leave(client.id))
        elif method == "GET":
            # A live client opens its event stream again within seconds.
            self._calls.in_background(self._presence.mark_disconnected(client.id))

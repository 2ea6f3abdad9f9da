"""Lets aiohttp serve one request with an ASGI app, which is what the MCP library offers."""

import asyncio
from collections.abc import Callable, MutableMapping
from typing import Any

from aiohttp import web

Message = MutableMapping[str, Any]


class AsgiExchange:
    """Supplies ASGI's `scope`, `receive` and `send`. Calls `on_written` with each chunk written to the socket."""

    def __init__(self, request: web.Request, body: bytes, on_written: Callable[[bytes], None]) -> None:
        self._request = request
        self._unread: bytes | None = body
        self._on_written = on_written
        self.response = web.StreamResponse()
        self.disconnected = asyncio.Event()

    def scope(self) -> Message:
        request = self._request
        return {
            "type": "http",
            "asgi": {"version": "3.0"},
            "http_version": "1.1",
            "method": request.method,
            "scheme": request.scheme,
            "path": request.path,
            "query_string": request.rel_url.raw_query_string.encode(),
            "headers": [(name.lower(), value) for name, value in request.raw_headers],
        }

    async def receive(self) -> Message:
        if self._unread is not None:
            body, self._unread = self._unread, None
            return {"type": "http.request", "body": body, "more_body": False}
        await self.disconnected.wait()
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        if self.disconnected.is_set():
            return
        try:
            if message["type"] == "http.response.start":
                await self._start(message)
            else:
                await self._write(message)
        except ConnectionError:
            self.disconnected.set()

    async def _start(self, message: Message) -> None:
        self.response.set_status(message["status"])
        for name, value in message.get("headers", ()):
            self.response.headers.add(name.decode("latin-1"), value.decode("latin-1"))
        await self.response.prepare(self._request)

    async def _write(self, message: Message) -> None:
        if chunk := message.get("body"):
            await self.response.write(chunk)
            self._on_written(chunk)
        if not message.get("more_body"):
            await self.response.write_eof()

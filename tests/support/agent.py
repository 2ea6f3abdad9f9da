"""An attached agent: the official MCP client over HTTP, on the fake clock."""

import asyncio
import json

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import Implementation

from tests.support.idle import idle


class ToolError(Exception):
    pass


class Agent:
    """`mode="legacy"` holds an MCP session; "auto" uses the protocol that has none."""

    def __init__(self, bot, name, *, mode="auto", headers=None):
        self.bot, self.name, self.mode = bot, name, mode
        self.headers = {"Authorization": f"Bearer {bot.home.agent_token()}"} | (headers or {})
        self.client = None
        self._leaving = asyncio.Event()
        self._calls = []
        self._last_call = None

    async def connect(self):
        self._connection = asyncio.create_task(self._hold_connection())
        await idle()
        if self._connection.done():
            self._connection.result()

    async def disconnect(self):
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        self._leaving.set()
        await asyncio.gather(self._connection, return_exceptions=True)
        await idle()

    async def begin(self, tool, /, *, on_progress=None, **arguments):
        """Start a call, and return its task once it is waiting or done."""
        self._calls.append(asyncio.create_task(self._call(tool, arguments, on_progress)))
        await idle()
        return self._calls[-1]

    async def call(self, tool, /, **arguments):
        """Make a call, letting as much time pass as it takes."""
        return await self.bot.clock.run(await self.begin(tool, **arguments), within=7 * 3600)

    async def begin_watch(self, **arguments):
        return await self.begin("feishu_im_watch", **arguments)

    async def watch(self, timeout=0.1, **arguments):
        await idle()  # A message that was just acknowledged may not be in its mailbox yet.
        return await self.call("feishu_im_watch", timeout=timeout, **arguments)

    async def batches(self):
        """Each batch that is waiting, in turn."""
        found = []
        while not (result := await self.watch())["timed_out"]:
            found.append(result)
        return found

    async def reply(self, to, text):
        return await self.call("feishu_im_send", reply_to=to["reply_to"], text=text)

    async def send(self, **arguments):
        return await self.call("feishu_im_send", **arguments)

    async def cancel(self, call):
        call.cancel()
        await asyncio.wait([call])
        await idle()

    async def cancel_finished_call(self):
        """On a session: the cancellation that a client sends when the result is already on its way."""
        request = self._last_call
        cancelled = {"requestId": json.loads(request.content)["id"]}
        headers = {name: value for name, value in request.headers.items() if name != "content-length"}
        notification = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": cancelled}
        assert (await self.bot.request("POST", "/mcp", headers=headers, json=notification)).status == 202

    async def _note_request(self, request):
        if b'"tools/call"' in request.content:
            self._last_call = request

    async def _call(self, tool, arguments, on_progress):
        result = await self.client.call_tool(tool, arguments, progress_callback=on_progress)
        if result.is_error:
            raise ToolError(result.content[0].text)
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def _hold_connection(self):
        # Without a certificate store to load, a client takes microseconds instead of a tenth of a second.
        http = httpx2.AsyncClient(headers=self.headers, timeout=None, trust_env=False, verify=False)
        http.event_hooks["request"].append(self._note_request)
        transport = streamable_http_client(f"{self.bot.url}/mcp", http_client=http)
        identity = Implementation(name=self.name, version="1")
        async with http, Client(transport, client_info=identity, mode=self.mode) as self.client:
            await self._leaving.wait()


def texts(result):
    return [text for group in result["messages"] for text in group["texts"]]


def redelivered(result):
    return [text for group in result["messages"] if group.get("redelivered") for text in group["texts"]]


def actions(result):
    return [callback["action"] for callback in result.get("card_callbacks", ())]

"""An expert's further MCP servers, as tools."""

import asyncio
import base64
import json
import logging
import os
import tempfile
from contextlib import AsyncExitStack
from typing import IO, TextIO, cast

import mcp_types
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic_ai.messages import BinaryContent

from core.errors import Refusal
from core.experts import McpServer
from sessions.confinement.mechanisms import confine
from sessions.runtimes.contract import LaunchSpec, PermissionRequest
from sessions.runtimes.environment import agent_environment
from sessions.runtimes.model.endpoint import client_for
from sessions.runtimes.model.tools import Call, Output, Tool

logger = logging.getLogger(__name__)

CONNECT_SECONDS = 60
CALL_SECONDS = 600
STDERR_TAIL_BYTES = 1000


class McpConnection:
    """A connection to one MCP server. It has its own task, because one task must both enter and leave the SDK."""

    def __init__(self, name: str, server: McpServer, launch: LaunchSpec) -> None:
        self.name, self._server, self._launch = name, server, launch
        self.tools: list[Tool] = []
        self.is_available = False
        self.was_lost = False
        self.refusal = ""
        """Why it could not be confined, as text to append to its name. Otherwise empty."""
        self._settled = asyncio.Event()
        self._task = asyncio.create_task(self._stay_connected(), name=f"MCP server {name}")

    async def settle(self) -> None:
        """Return once it is known whether the server is available."""
        clock = self._launch.clock
        await clock.wait(self._settled, until=clock.after(CONNECT_SECONDS))
        if not self.is_available and not self._task.done():
            logger.warning("The MCP server %s did not answer within %d s", self.name, CONNECT_SECONDS)
            self._task.cancel()

    async def close(self) -> None:
        if not self._task.cancelling():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _stay_connected(self) -> None:
        stderr = None
        try:
            if self._server.command:
                stderr = await asyncio.to_thread(tempfile.TemporaryFile, "w+")
            async with AsyncExitStack() as stack:
                client = await self._connect(stack, stderr)
                self.tools = [self._offered(client, tool) for tool in await _list_tools(client)]
                self.is_available = True
                self._settled.set()
                await asyncio.Event().wait()
        except Exception as error:
            self.was_lost = self.is_available
            self.refusal = f": {error}" if isinstance(error, Refusal) else ""
            last_words = await asyncio.to_thread(_tail, stderr) if stderr else ""
            cause = self._without_secrets(f"{_root_of(error)!r} {last_words}")
            logger.warning("The MCP server %s is unavailable: %s", self.name, cause)
        finally:
            self._settled.set()
            if stderr:
                stderr.close()

    async def _connect(self, stack: AsyncExitStack, stderr: IO[str] | None) -> Client:
        server, launch = self._server, self._launch
        if server.url:
            http = await stack.enter_async_context(client_for(server.url, server.headers))
            transport = streamable_http_client(server.url, http_client=http)
        else:
            environment = agent_environment(marker=launch.marker, extra=server.env)
            confined = await asyncio.to_thread(confine, server.command, environment, launch.confinement)
            program, *arguments = confined.arguments
            process = StdioServerParameters(
                command=program, args=arguments, env=confined.environment, cwd=launch.workspace
            )
            transport = stdio_client(process, errlog=cast(TextIO, stderr))
        return await stack.enter_async_context(Client(transport, validate_tool_results=False))

    def _offered(self, client: Client, tool: mcp_types.Tool) -> Tool:
        title = f"{self.name}.{tool.name}"

        async def run(call: Call) -> Output:
            await call.require(PermissionRequest("tool", title, detail=call.shown, subject=title))
            try:
                async with self._launch.clock.timeout(CALL_SECONDS):
                    return _output_of(await client.call_tool(tool.name, call.arguments))
            except TimeoutError:
                raise Refusal(
                    f"{title} gave no answer in {CALL_SECONDS} s. It may still take effect."
                ) from None
            except MCPError as error:
                self.was_lost |= error.code == mcp_types.CONNECTION_CLOSED
                raise Refusal(f"{title} failed: {self._without_secrets(error.message)}") from error

        return Tool(title, tool.description or "", {"properties": {}} | tool.input_schema, run)

    def _without_secrets(self, text: str) -> str:
        for value in (*self._server.env.values(), *self._server.headers.values(), self._server.url or ""):
            if len(value) >= 8:
                text = text.replace(value, "[hidden]")
        return text.strip()


async def _list_tools(client: Client) -> list[mcp_types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _output_of(result: mcp_types.CallToolResult) -> Output:
    texts, images = [], []
    for block in result.content:
        match block:
            case mcp_types.TextContent(text=text):
                texts.append(text)
            case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents(text=text)):
                texts.append(text)
            case mcp_types.ResourceLink():
                texts.append(f"{block.name}: {block.uri}")
            case mcp_types.ImageContent():
                images.append(BinaryContent(base64.b64decode(block.data), media_type=block.mime_type))
            case _:
                texts.append(f"[Content of type {block.type}, which cannot be shown.]")
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    if result.is_error:
        raise Refusal("\n".join(texts) or "The tool failed without saying why.")
    return Output("\n".join(texts) or "Done.", images)


def _root_of(error: BaseException) -> BaseException:
    return _root_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _tail(file: IO[str]) -> str:
    start = max(0, os.fstat(file.fileno()).st_size - STDERR_TAIL_BYTES)
    return os.pread(file.fileno(), STDERR_TAIL_BYTES, start).decode(errors="replace")

"""Reads the client's messages from stdio, runs its calls concurrently, and honours its cancellations."""

import asyncio
import json
import logging
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from bot.mcp_proxy.call import (
    INVALID_REQUEST,
    PARSE_ERROR,
    ClientCall,
    Message,
    RequestId,
    error_message,
)
from bot.mcp_proxy.launcher import ServerLauncher
from bot.mcp_proxy.upstream import Upstream
from bot.protocol import ToolSet, profile_of
from core.errors import Refusal
from core.home import Home
from core.lenient_json import json_at
from sessions.runtimes.environment import MARKER_VARIABLE


class Stdio:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._writer = ThreadPoolExecutor(max_workers=1)
        threading.Thread(target=self._read, daemon=True).start()

    async def receive(self) -> bytes:
        """The next line from the client, or empty bytes once the client has gone."""
        return await self._lines.get()

    async def send(self, message: dict[str, Any]) -> None:
        """Writes a message to stdout as one line. Lines go out whole, in the order of the calls."""
        line = json.dumps(message, separators=(",", ":")).encode() + b"\n"
        try:
            await self._loop.run_in_executor(self._writer, _write, line)
        except (BrokenPipeError, ConnectionResetError):
            self._lines.put_nowait(b"")

    def _read(self) -> None:
        # The loop may have closed first, and a client on a socket may reset it: both mean the end.
        with suppress(RuntimeError):
            # Not sys.stdin: the interpreter cannot exit while a thread is blocked on that one's lock.
            with suppress(ConnectionResetError), open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
                for line in stdin:
                    self._loop.call_soon_threadsafe(self._lines.put_nowait, line)
            self._loop.call_soon_threadsafe(self._lines.put_nowait, b"")


def _write(line: bytes) -> None:
    rest = memoryview(line)
    while rest:
        rest = rest[os.write(sys.stdout.fileno(), rest) :]


logger = logging.getLogger(__name__)

# After stdin closes, short calls get this long, so that requests can be piped in.
DRAIN_SECONDS = 10.0
FIRST_VERSION_WITHOUT_PING = "2026-07-28"
METHOD_NOT_FOUND = -32601


def run_proxy(home: Home, *, time_limit: float | None, tools: ToolSet) -> None:
    """Relay until stdin closes."""
    if MARKER_VARIABLE in os.environ:
        # A hosted agent also starts the MCP servers in its own configuration. This proxy would not be limited to
        # its session's scope.
        raise Refusal(
            "larkwatch started this agent and gave it the session's tools, so it cannot also attach."
        )
    log_to_stderr()
    workspace = Path().resolve() if Path().stat().st_nlink else None  # Its folder may have been removed.
    asyncio.run(_run(home, home.agent_token(), time_limit, workspace, tools))


def log_to_stderr() -> None:
    logging.basicConfig(stream=sys.stderr, format="larkwatch: %(message)s")


def client_session() -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=10)
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=timeout)


async def _run(
    home: Home, token: str, time_limit: float | None, workspace: Path | None, tools: ToolSet
) -> None:
    keeper = ServerLauncher(home)
    async with client_session() as http:
        starting = asyncio.create_task(_start_early(keeper))
        upstream = Upstream(http, keeper, token, time_limit=time_limit, workspace=workspace, tools=tools)
        await Relay(Stdio(), upstream).run()
        await asyncio.wait([starting], timeout=DRAIN_SECONDS)
        if starting.done() and not starting.result() and not await keeper.is_running():
            raise SystemExit(1)


async def _start_early(keeper: ServerLauncher) -> bool:
    """Finds or starts the server before any request, so that a person who runs the command by hand sees errors."""
    try:
        await keeper.url()
    except Refusal as refusal:
        logger.error("%s", refusal)
        return False
    return True


@dataclass(frozen=True)
class _Pending:
    call: ClientCall
    task: asyncio.Task[None]


class Relay:
    def __init__(self, stdio: Stdio, upstream: Upstream) -> None:
        self._stdio, self._upstream = stdio, upstream
        self._tasks = asyncio.TaskGroup()
        self._pending: dict[RequestId, _Pending] = {}
        self._last_blocking: RequestId | None = None
        self._presence: asyncio.Task[None] | None = None

    async def run(self) -> None:
        async with self._tasks:
            while line := await self._stdio.receive():
                if line.strip():
                    await self._take(line)
            await self._wind_down()

    async def _take(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            await self._stdio.send(error_message(None, PARSE_ERROR, "Send one JSON object per line."))
            return
        match message:
            case {"id": str() | int() as request_id, "method": str(method)}:
                self._begin(ClientCall(request_id, method, message.get("params"), line))
            case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as request_id}}:
                await self._cancel(request_id, line)
            case {"method": str()} if "id" not in message:
                pass  # The server keeps no session for an MCP proxy, so it has no use for notifications.
            case {"result": _} | {"error": _}:
                pass  # The server sends the client no requests, so it expects no responses.
            case _:
                text = "Send one JSON-RPC request or notification per line, not a batch."
                await self._stdio.send(error_message(json_at(message, "id"), INVALID_REQUEST, text))

    def _begin(self, call: ClientCall) -> None:
        if call.client_name:
            self._upstream.client_name = call.client_name
        # Only now is the client's name known.
        if self._presence is None:
            self._presence = self._tasks.create_task(self._upstream.stay_present())
        self._pending[call.id] = _Pending(call, self._tasks.create_task(self._relay(call)))

    async def _cancel(self, request_id: RequestId, line: bytes) -> None:
        if pending := self._pending.pop(request_id, None):
            pending.task.cancel()
        elif not profile_of(self._upstream.client_name).cancels_finished_calls:
            self._upstream.cursor.dropped(request_id, now=time.monotonic())
            if request_id == self._last_blocking:
                # Sent before the client's next call, which the server would take as proof that the answer was read.
                await self._upstream.pass_on(line)

    async def _relay(self, call: ClientCall) -> None:
        answer = await self._answer(call)
        # All of this comes before the write, because the client may react before we hear that it is done.
        self._pending.pop(call.id, None)
        if call.method == "initialize":
            self._upstream.agreed_version = json_at(answer, "result", "protocolVersion")
        if call.is_watch:
            self._upstream.cursor.delivered(call.id, answer, now=time.monotonic())
        elif call.waits_for_feishu:
            self._last_blocking = call.id
        await self._stdio.send(answer)

    async def _answer(self, call: ClientCall) -> Message:
        if call.method == "ping":
            if call.own_version and call.own_version >= FIRST_VERSION_WITHOUT_PING:
                return error_message(call.id, METHOD_NOT_FOUND, f"MCP {call.own_version[:20]} has no ping.")
            # A client that gets no answer while the server is away would give up on the MCP proxy.
            return call.result({})
        try:
            return await self._upstream.answer(call, self._stdio.send)
        except Refusal as refusal:
            return call.failure(str(refusal))

    async def _wind_down(self) -> None:
        for pending in self._pending.values():
            if pending.call.is_open_ended:
                pending.task.cancel()
        if tasks := [pending.task for pending in self._pending.values()]:
            await asyncio.wait(tasks, timeout=DRAIN_SECONDS)
        for task in filter(None, [*tasks, self._presence]):
            task.cancel()

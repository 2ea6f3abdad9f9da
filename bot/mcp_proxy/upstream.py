"""The HTTP client of the server: gets each call answered through restarts, and tracks what was delivered."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

import aiohttp

from bot.mcp_proxy.call import ClientCall, IdempotencyKeys, Message, RequestId
from bot.protocol import (
    CLIENT_HEADER,
    CURSOR_HEADER,
    IN_DOUBT_KEY,
    LIMIT_HEADER,
    MCP_PATH,
    PRESENCE_PATH,
    PROXY_HEADER,
    TOOLS_HEADER,
    WORKSPACE_HEADER,
    ToolSet,
)
from core.errors import Refusal
from core.lenient_json import json_at


async def event_data(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Parses a stream of server-sent events, and yields the data of each complete event that has any."""
    unfinished = bytearray()
    data: list[bytes] = []
    async for chunk in chunks:
        unfinished += chunk
        if b"\n" not in chunk:
            continue
        *lines, unfinished = unfinished.split(b"\n")
        for line in (bytes(line).removesuffix(b"\r") for line in lines):
            if line.startswith(b"data:"):
                data.append(line.removeprefix(b"data:").removeprefix(b" "))
            elif not line:
                if any(data):
                    yield b"\n".join(data)
                data = []


# A cancellation that comes within this time after a result is taken to have been sent before that result was read.
CANCEL_RACE_SECONDS = 5.0
EVENT_LISTS = ("messages", "card_callbacks", "fired_schedules", "events")


@dataclass(frozen=True)
class _Delivery:
    request_id: RequestId
    at: float
    cursor_before: str | None


class DeliveredCursor:
    def __init__(self) -> None:
        self.value: str | None = None
        self._last: _Delivery | None = None

    def delivered(self, request_id: RequestId, answer: Message, *, now: float) -> None:
        batch = _batch_in(answer)
        if isinstance(cursor := json_at(batch, "cursor"), str) and any(batch.get(key) for key in EVENT_LISTS):
            self._last = _Delivery(request_id, now, self.value)
            self.value = cursor

    def dropped(self, request_id: RequestId, *, now: float) -> None:
        """Moves the cursor back when the client cancels a call that we had just answered, as it drops the answer."""
        if self._last and self._last.request_id == request_id and now - self._last.at <= CANCEL_RACE_SECONDS:
            self.value, self._last = self._last.cursor_before, None


def _batch_in(answer: Message) -> Any:
    if structured := json_at(answer, "result", "structuredContent"):
        return structured
    # The oldest protocol versions have only the text.
    match answer:
        case {"result": {"content": [{"text": str(text)}, *_]} as result} if not result.get("isError"):
            return json.loads(text)
    return None


logger = logging.getLogger(__name__)

RETRY_SECONDS = 0.1
PROGRESS_SECONDS = 2.0
# A call fails once its attempts have kept failing for MAX_RETRY_SECONDS.
# An attempt that lasted over HEALTHY_ATTEMPT_SECONDS starts that time again.
MAX_RETRY_SECONDS, HEALTHY_ATTEMPT_SECONDS = 90.0, 30.0
IDLE_POLL_SECONDS = 1.0
# A server that is killed in the middle of its headers leaves a response that cannot be parsed.
CONNECTION_ERRORS = (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, aiohttp.ClientResponseError)

Notify = Callable[[Message], Awaitable[None]]


class ServerLocator(Protocol):
    """Knows where the server is."""

    async def url(self) -> str: ...

    def lost(self) -> None: ...

    async def is_running(self) -> bool: ...


class Upstream:
    def __init__(
        self,
        http: aiohttp.ClientSession,
        keeper: ServerLocator,
        token: str,
        *,
        time_limit: float | None,
        workspace: Path | None = None,
        tools: ToolSet = ToolSet.ALL,
    ) -> None:
        self._http, self._keeper = http, keeper
        self._constant_headers = {"Authorization": f"Bearer {token}", PROXY_HEADER: secrets.token_hex(8)}
        if time_limit is not None:
            self._constant_headers[LIMIT_HEADER] = f"{time_limit:.10g}"
        if workspace:
            self._constant_headers[WORKSPACE_HEADER] = quote(bytes(workspace))
        if tools is not ToolSet.ALL:
            self._constant_headers[TOOLS_HEADER] = tools
        self.client_name = "unknown"
        self.agreed_version: str | None = None
        self.cursor = DeliveredCursor()
        self._doubts = IdempotencyKeys()

    async def answer(self, call: ClientCall, notify: Notify) -> Message:
        call.key = self._doubts.key_for(call, now=time.monotonic())
        try:
            answer = await self._keep_trying(call, notify)
        except Refusal:
            self._doubts.note(call, now=time.monotonic())
            raise
        if json_at(answer, "result", "_meta", IN_DOUBT_KEY):
            self._doubts.note(call, now=time.monotonic())
        return answer

    async def _keep_trying(self, call: ClientCall, notify: Notify) -> Message:
        """Retries a call until it is answered. Every attempt has the same idempotency key, so it takes effect once."""
        failing_since = None
        while True:
            url = await self._reach(call, notify)
            tried_at = time.monotonic()
            try:
                if answer := await self._try(url, call, notify):
                    return answer
            except CONNECTION_ERRORS as error:
                logger.debug("%s broke off: %r", call.method, error)
            self._keeper.lost()
            now = time.monotonic()
            if failing_since is None or now - tried_at > HEALTHY_ATTEMPT_SECONDS:
                failing_since = now
            if now - failing_since > MAX_RETRY_SECONDS:
                raise Refusal(f"The larkwatch server at {url} keeps breaking off: see `larkwatch logs`.")
            await asyncio.sleep(RETRY_SECONDS)

    async def pass_on(self, notification: bytes) -> None:
        """Forwards a notification without retrying, since a server that has restarted has no use for it."""
        accepted = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        try:
            async with asyncio.timeout(PROGRESS_SECONDS):
                url, headers = await self._keeper.url() + MCP_PATH, self._headers() | accepted
                async with self._http.post(url, data=notification, headers=headers) as response:
                    await response.read()
        except (*CONNECTION_ERRORS, Refusal, TimeoutError) as error:
            logger.warning("A cancellation did not reach the server: %r", error)

    async def stay_present(self) -> None:
        """Hold a stream open for the MCP proxy's whole life. This also restarts a crashed server between calls."""
        while True:
            try:
                await self._hold_presence(await self._keeper.url())
            except CONNECTION_ERRORS as error:
                logger.debug("The presence stream broke off: %r", error)
            except Refusal as refusal:
                logger.warning("%s", refusal)
                await self._until_running()
            self._keeper.lost()
            await asyncio.sleep(RETRY_SECONDS)

    async def _hold_presence(self, url: str) -> None:
        async with self._http.get(url + PRESENCE_PATH, headers=self._headers()) as response:
            if response.status != 200:
                # It is shutting down, or refuses our token, which each call reports.
                await asyncio.sleep(IDLE_POLL_SECONDS)
            while await response.content.readany():
                pass

    async def _until_running(self) -> None:
        """Waits until the next call or the user starts the server. Starting it from here would only fail again."""
        while True:
            await asyncio.sleep(IDLE_POLL_SECONDS)
            if await self._keeper.is_running():
                return

    async def _reach(self, call: ClientCall, notify: Notify) -> str:
        """Wait for a server, with enough progress that the client does not give up meanwhile."""
        while True:
            try:
                async with asyncio.timeout(PROGRESS_SECONDS):
                    return await self._keeper.url()
            except TimeoutError:
                if progress := call.progress(call.waited, "Waiting for the larkwatch server"):
                    await notify(progress)

    async def _try(self, url: str, call: ClientCall, notify: Notify) -> Message | None:
        """The answer, or None if the server went away without giving one."""
        version = None if call.method == "initialize" else self.agreed_version
        headers = self._headers() | call.headers(version)
        async with self._http.post(url + MCP_PATH, data=call.body, headers=headers) as response:
            if response.status == 503:
                return None
            if response.content_type != "text/event-stream":
                return _whole_answer(call, response.status, await response.read())
            async for data in event_data(response.content.iter_any()):
                message: Message = json.loads(data)
                if "method" not in message:
                    return message
                if message["method"] != "notifications/progress":
                    await notify(message)
                elif progress := call.progress(
                    json_at(message, "params", "progress"), json_at(message, "params", "message")
                ):
                    await notify(progress)
        return None

    def _headers(self) -> dict[str, str]:
        cursor = {CURSOR_HEADER: self.cursor.value} if self.cursor.value else {}
        return self._constant_headers | cursor | {CLIENT_HEADER: quote(self.client_name, errors="replace")}


def _whole_answer(call: ClientCall, status: int, body: bytes) -> Message:
    try:
        message = json.loads(body)
    except ValueError:
        message = {"error": body[:200].decode(errors="replace").strip()}
    if isinstance(message, dict) and "jsonrpc" in message:
        # An error about the request's envelope comes without the request's id.
        return message | {"id": call.id}
    raise Refusal(
        f"The larkwatch server answered HTTP {status}: {json_at(message, 'error') or 'no reason given.'}"
    )

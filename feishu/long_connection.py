"""The long connection (WebSocket). It always reconnects, and acknowledges an event when its handler says so.

Each event continues in `Receiver.receive` (`handlers/base/receiver.py`), which `bot/server.py` passes as `on_event`.
"""

import asyncio
import json
import logging
import random
import socket
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

import aiohttp
from yarl import URL

from core.clock import Clock
from core.lenient_json import JsonObject, as_int, as_object, as_text, object_in
from feishu import frames
from feishu.client import FeishuClient
from feishu.errors import BadCredentials, FeishuError
from feishu.events import Acknowledge, Envelope, MalformedEvent, parse_envelope
from feishu.frames import Frame, MalformedFrame, Reassembler
from feishu.transport import CALL_SECONDS, unreachable

log = logging.getLogger(__name__)

# Feishu suggests 120 s, and clicks that are sent into a dead socket meanwhile are never resent.
PING_SECONDS = 30
PONG_SECONDS = 10
CLOSE_SECONDS = 2
MAX_FRAME_BYTES = 16 << 20
CONNECTION_LIMIT = 1000040350


class EventSocket:
    def __init__(self, websocket: aiohttp.ClientWebSocketResponse, *, service: int, clock: Clock) -> None:
        self._websocket, self._clock = websocket, clock
        self._ping = frames.ping(service)
        self._ping_seconds = PING_SECONDS
        self._suggested_ping_seconds: int | None = None
        self._pong_carries_config: bool | None = None
        self._heard = asyncio.Event()
        self._ending = "Feishu closed the long connection, or the network dropped it."

    def configure(self, client_config: JsonObject) -> None:
        if (seconds := as_int(client_config.get("PingInterval"))) and seconds > 0:
            self._suggested_ping_seconds, self._ping_seconds = seconds, min(seconds, PING_SECONDS)

    def describe(self, last: Frame, size: int) -> JsonObject:
        """How a payload of this size came, given its last frame, and what Feishu has said about pings."""
        return {name: last.headers.get(name) for name in ("type", "sum", "seq")} | {
            "last_size": len(last.payload),
            "size": size,
            "ping_interval": self._suggested_ping_seconds,
            "pong_carries_config": self._pong_carries_config,
        }

    async def serve(self, on_payload: Callable[["EventSocket", Frame, bytes], None]) -> str:
        """Calls `on_payload` with each whole payload and its last frame. Returns why the socket ended."""
        reassembler = Reassembler()
        heartbeat = asyncio.create_task(self._keep_alive(), name="feishu heartbeat")
        try:
            async for message in self._websocket:
                self._heard.set()
                if message.type is aiohttp.WSMsgType.ERROR:
                    return f"The long connection broke ({type(message.data).__name__})."
                try:
                    frame = _frame_in(message)
                    if frame.method == frames.CONTROL and frame.headers.get("type") == "pong":
                        client_config = object_in(frame.payload or None) or {}
                        self._pong_carries_config = bool(client_config)
                        self.configure(client_config)
                    if frame.method != frames.DATA:
                        continue
                    payload = reassembler.add(frame, self._clock.now())
                except MalformedFrame as error:
                    log.warning("Skipped a frame from Feishu: %s", error)
                    continue
                if payload is not None:
                    on_payload(self, frame, payload)
        except OSError:  # aiohttp answers WebSocket pings while it reads
            log.debug("The long connection dropped during a write")
        finally:
            heartbeat.cancel()
        return self._ending

    async def send(self, data: bytes) -> None:
        """Sends one frame. Raises `ConnectionError` if the socket is closed or broken."""
        if self._websocket.closed:
            raise ConnectionResetError("The long connection is closed.")
        await self._websocket.send_bytes(data)

    async def close(self) -> None:
        try:
            async with self._clock.timeout(CLOSE_SECONDS):
                await self._websocket.close()
        except TimeoutError:
            log.debug("Feishu did not answer our closing of the long connection")

    async def _keep_alive(self) -> None:
        try:
            while True:
                # Any frame is a sign of life: the pong may be queued behind a burst of events.
                self._heard.clear()
                async with self._clock.timeout(PONG_SECONDS):
                    await self.send(self._ping)
                    await self._heard.wait()
                await self._clock.sleep(self._ping_seconds)
        except TimeoutError:
            self._ending = f"The long connection went mute: no answer to a ping in {PONG_SECONDS} s."
        except ConnectionError:
            log.debug("The long connection dropped before a ping")
        # A polite close would wait on a dead peer. This wakes the reader, and any writer with a full buffer.
        if raw := self._websocket.get_extra_info("socket"):
            with suppress(OSError):  # it is closed already
                raw.shutdown(socket.SHUT_RDWR)


def _frame_in(message: aiohttp.WSMessage) -> Frame:
    if message.type is not aiohttp.WSMsgType.BINARY:
        raise MalformedFrame("it is not binary")
    return frames.decode(message.data)


async def open_socket(client: FeishuClient, clock: Clock) -> EventSocket:
    """Opens the WebSocket. Raises `FeishuError`, never chained to aiohttp's errors, which hold the secret URL."""
    endpoint = await _endpoint(client)
    try:
        url = URL(as_text(endpoint.get("URL")), encoded=True)
        usable = bool(url.host and url.port)
    except ValueError:
        usable = False
    if not usable:
        raise FeishuError("Feishu gave no usable address for the long connection.", retryable=True)
    try:
        async with clock.timeout(CALL_SECONDS):
            websocket = await client.transport.session_for(url).ws_connect(
                url,
                max_msg_size=MAX_FRAME_BYTES,
                timeout=aiohttp.ClientWSTimeout(ws_close=None),
            )
    except aiohttp.WSServerHandshakeError as error:
        raise _refusal(error) from None
    except (aiohttp.ClientError, OSError) as error:
        raise unreachable(url, error) from None
    link = EventSocket(websocket, service=as_int(url.query.get("service_id")) or 0, clock=clock)
    link.configure(as_object(endpoint.get("ClientConfig")))
    return link


async def _endpoint(client: FeishuClient) -> JsonObject:
    try:
        return await client.connection_endpoint()
    except FeishuError as error:
        if not error.retryable and not isinstance(error, BadCredentials):
            # This API's code for a wrong secret is undocumented; the token API's is not.
            await client.check_credentials()
        raise


def _refusal(error: aiohttp.WSServerHandshakeError) -> FeishuError:
    headers: Mapping[str, str] = error.headers or {}
    code = as_int(headers.get("handshake-autherrcode"))
    if code == CONNECTION_LIMIT:
        return FeishuError(
            "The app already has all the long connections that Feishu allows; stop its other clients.",
            code=code,
        )
    status = as_int(headers.get("handshake-status")) or error.status
    source = f"status {status}, code {code}" if code else f"status {status}"
    fix = "; check that the app is enabled and self-built" if status == 403 else ""
    return FeishuError(
        f"Feishu refused the long connection ({source}){fix}.", code=code, retryable=status != 403
    )


FIRST_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 60.0
# A socket that drops sooner than this counts as a failure, or a flapping one would reconnect in a tight loop.
MIN_STABLE_TIME = timedelta(seconds=10)
# If storage stalls, Feishu's retries hold the backlog rather than our memory.
MAX_IN_FLIGHT = 10_000

_MILLISECOND = timedelta(milliseconds=1)


class LongConnection:
    def __init__(
        self,
        client: FeishuClient,
        *,
        clock: Clock,
        on_event: Callable[[Envelope, Acknowledge], Awaitable[None]],
        on_state: Callable[[bool], None] | None = None,
    ) -> None:
        self._client, self._clock, self._on_event, self._on_state = client, clock, on_event, on_state
        self.connected = False
        self.problem: str | None = None
        """Why the connection is down. None while it is up, and until the first attempt has ended."""
        self._in_flight: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Receive until cancelled. Raises `BadCredentials` only if it has never connected."""
        try:
            await self._stay_connected()
        finally:
            # Feishu resends the events that these tasks have not acknowledged.
            for task in self._in_flight:
                task.cancel()
            if self._in_flight:
                await asyncio.wait(self._in_flight)

    async def _stay_connected(self) -> None:
        has_connected, ceiling = False, FIRST_RETRY_SECONDS
        while True:
            try:
                link = await open_socket(self._client, self._clock)
            except FeishuError as error:
                known, self.problem = self.problem, str(error)
                if isinstance(error, BadCredentials) and not has_connected:
                    raise
                log.log(
                    logging.DEBUG if self.problem == known else logging.WARNING, "Not connected: %s", error
                )
            else:
                has_connected, since = True, self._clock.now()
                await self._serve(link)
                if self._clock.now() - since >= MIN_STABLE_TIME:
                    ceiling = FIRST_RETRY_SECONDS
            await self._clock.sleep(random.uniform(ceiling / 2, ceiling))
            ceiling = min(2 * ceiling, MAX_RETRY_SECONDS)

    async def _serve(self, link: EventSocket) -> None:
        try:
            log.info("Connected to Feishu")
            self.problem = None
            self._set_connected(True)
            self.problem = await link.serve(self._start_handling)
            log.warning("Reconnecting: %s", self.problem)
        finally:
            self._set_connected(False)
            await link.close()

    def _set_connected(self, connected: bool) -> None:
        self.connected = connected
        if self._on_state:
            try:
                self._on_state(connected)
            except Exception:
                log.exception("The long connection's observer failed")

    def _start_handling(self, link: EventSocket, frame: Frame, payload: bytes) -> None:
        if len(self._in_flight) >= MAX_IN_FLIGHT:
            log.warning("Left an event for Feishu to resend: %d are being handled", len(self._in_flight))
            return
        receipt, wire = (
            _Acknowledgement(link, frame, self._clock),
            partial(link.describe, frame, len(payload)),
        )
        task = asyncio.create_task(self._handle(receipt, payload, wire))
        self._in_flight.add(task)
        task.add_done_callback(self._in_flight.discard)

    async def _handle(
        self, receipt: "_Acknowledgement", payload: bytes, wire: Callable[[], JsonObject]
    ) -> None:
        try:
            envelope = replace(parse_envelope(payload), wire=wire)
        except MalformedEvent as error:
            log.warning("Refused a payload from Feishu: %s", error)
            await receipt.refuse()
            return
        receipt.wants_data |= envelope.is_callback
        try:
            await self._on_event(envelope, receipt.acknowledge)
        except Exception as error:
            if receipt.undeliverable and isinstance(error, ConnectionError):
                log.info("Event %s lost its connection before it was acknowledged", envelope.event_id)
            else:
                log.exception("Handling event %s (%s) failed", envelope.event_id, envelope.event_type)
        else:
            if not receipt.answered:
                log.error("Event %s (%s) was left unacknowledged", envelope.event_id, envelope.event_type)
        if not receipt.answered:
            await receipt.refuse()


class _Acknowledgement:
    """The one answer that a pushed event gets, on the socket that brought it."""

    __slots__ = ("_clock", "_frame", "_link", "_received_at", "answered", "undeliverable", "wants_data")

    def __init__(self, link: EventSocket, frame: Frame, clock: Clock) -> None:
        self._link, self._frame, self._clock, self._received_at = link, frame, clock, clock.now()
        self.answered = self.undeliverable = False
        # Without `data`, even an empty one, whoever clicked sees an error.
        self.wants_data = frame.headers.get("type") == "card"

    async def acknowledge(self, answer: JsonObject | None = None) -> None:
        if self.answered:
            raise RuntimeError("An event can be acknowledged only once.")
        if self.wants_data or answer:
            data = json.dumps(answer or {}, ensure_ascii=False, separators=(",", ":"))
            await self._send(b'{"code":200,"data":"%b"}' % b64encode(data.encode(errors="replace")))
        else:
            await self._send(b'{"code":200}')

    async def refuse(self) -> None:
        try:
            await self._send(b'{"code":500}')
        except ConnectionError:
            log.debug("Could not refuse an event; to Feishu, silence means the same")

    async def _send(self, payload: bytes) -> None:
        self.answered = True
        milliseconds = max((self._clock.now() - self._received_at) // _MILLISECOND, 0)
        try:
            await self._link.send(self._frame.answer(payload, milliseconds=milliseconds))
        except ConnectionError:
            self.undeliverable = True
            raise

"""Many signed and encrypted events to a webhook, with so little work for each that the app is timed and not we."""

import asyncio
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing

from yarl import URL

from benchmarks.installation import expect
from sandbox.push.webhook import encrypt, signature
from sandbox.wire import Json, encode
from tests.support.process import ENCRYPT_KEY

CONTENT_LENGTH = re.compile(rb"^content-length: (\d+)", re.IGNORECASE | re.MULTILINE)


async def post_all(url: str, envelopes: Iterable[Json], *, in_flight: int) -> tuple[float, float]:
    address = URL(url)
    return await send_all(address, [_request(address, one) for one in envelopes], in_flight=in_flight)


async def send_all(address: URL, requests: list[bytes], *, in_flight: int) -> tuple[float, float]:
    """Returns when the first was sent and the last answer read. Raises unless all were acknowledged."""
    unsent = iter(requests)
    with ExitStack() as stack:
        connections = []
        for _ in range(in_flight):
            reader, writer = await asyncio.open_connection(address.host, address.port)
            connections.append((reader, stack.enter_context(closing(writer))))
        began = time.perf_counter()
        await asyncio.gather(*(_post_in_turn(reader, writer, unsent) for reader, writer in connections))
        return began, time.perf_counter()


async def _post_in_turn(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, unsent: Iterator[bytes]
) -> None:
    for request in unsent:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        expect(head.split(maxsplit=2)[1], b"200", "the webhook's status")
        await reader.readexactly(int(CONTENT_LENGTH.search(head)[1]))


def _request(address: URL, envelope: Json) -> bytes:
    body = encrypt(encode(envelope), ENCRYPT_KEY, secrets.token_bytes(16))
    timestamp, nonce = str(int(time.time())), secrets.token_hex(8)
    return json_request(
        address,
        body,
        f"X-Lark-Request-Timestamp: {timestamp}",
        f"X-Lark-Request-Nonce: {nonce}",
        f"X-Lark-Signature: {signature(timestamp, nonce, ENCRYPT_KEY, body)}",
    )


def json_request(address: URL, body: bytes, *headers: str) -> bytes:
    lines = [
        f"POST {address.path} HTTP/1.1",
        f"Host: {address.authority}",
        "Content-Type: application/json; charset=utf-8",
        f"Content-Length: {len(body)}",
        *headers,
    ]
    return "\r\n".join([*lines, "", ""]).encode() + body

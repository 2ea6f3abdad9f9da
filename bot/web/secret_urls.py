"""What the routes of hooks and monitors share. Their path is the only credential, so nothing here logs it."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from aiohttp import web
from pydantic import JsonValue

from handlers.base.payloads import payload_of

T = TypeVar("T")

MAX_INLINE_PARSE_BYTES = 8 * 2**10
RETRY_SECONDS = 5


def secret_of(request: web.Request) -> str:
    return request.match_info["secret"].rstrip("/")


async def parse_body(request: web.Request, body: bytes, read: Callable[[JsonValue], T]) -> T:
    """Parses a body and passes it to `read`, in a thread unless that is sure to be quick. Raises `Refusal`."""
    content_type, query = request.headers.get("Content-Type", ""), request.query.items()

    def parse() -> T:
        return read(payload_of(body, content_type, query))

    is_quick = len(body) <= MAX_INLINE_PARSE_BYTES and "multipart" not in content_type.lower()
    return parse() if is_quick else await asyncio.to_thread(parse)


def with_retry_after(response: web.Response, seconds: int | None) -> web.Response:
    if seconds:
        response.headers["Retry-After"] = str(seconds)
    return response

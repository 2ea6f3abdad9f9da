"""Reading a request's body within limits of size and time."""

from contextlib import nullcontext

from aiohttp import web

from bot.web.auth import refuse
from core.clock import Clock

READ_SECONDS = 30


class BadBody(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def response(self) -> web.Response:
        response = refuse(self.status, str(self))
        if self.status == 400:  # Where the next request would begin is unknown.
            response.force_close()
        return response


async def read_body(request: web.Request, clock: Clock, *, largest: int, too_large: str) -> bytes:
    """Reads the body, or raises `BadBody`: with the text `too_large` as soon as it is known to exceed `largest`."""
    if (request.content_length or 0) > largest:
        raise BadBody(413, too_large)
    body = bytearray()
    try:
        # Most bodies come with their headers, and a timer would cost more than reading them does.
        async with nullcontext() if request.content.is_eof() else clock.timeout(READ_SECONDS):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > largest:
                    raise BadBody(413, too_large)
    except TimeoutError:
        raise BadBody(408, f"The body did not arrive within {READ_SECONDS} s: send it again.") from None
    except web.RequestPayloadError:
        request.content.feed_eof()  # Or aiohttp would read on after our answer, and log the error as a bug.
        raise BadBody(400, "The body does not match its Content-Encoding or its length.") from None
    return bytes(body)

"""The two routes to which monitors post: our own, and the one that answers as Feishu's custom bots do."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus

from aiohttp import web
from pydantic import JsonValue

from bot.web.bodies import BadBody, read_body
from bot.web.secret_urls import RETRY_SECONDS, parse_body, secret_of, with_retry_after
from core.errors import Refusal
from handlers.base.secret_urls import RateLimited, spend_calls
from handlers.base.services import Services
from handlers.group_watch.monitors.formats import custom_bot
from handlers.group_watch.monitors.formats.recognition import read_post
from handlers.group_watch.monitors.posts import find_monitor, record_refusal, source_of, store_post
from handlers.group_watch.monitors.report import Entry, Source
from storage.db.errors import is_storage_error
from storage.models import Monitor

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 16 * 2**20
MAX_REPORTS_PER_MINUTE = 60_000
TOO_LARGE = f"The body is over {MAX_BODY_BYTES // 2**20} MB: send fewer alerts in one post."
UNKNOWN = "No monitor has this URL: check that it was copied whole."
REMOVED = "This monitor was removed: stop posting to it, or add it again for a new URL."


@dataclass(frozen=True)
class Protocol:
    """How a route reads a post, and the bodies of its answers."""

    read: Callable[[JsonValue, Source], list[Entry]]
    stored: Callable[[list[str]], JsonValue]
    refused: Callable[[int, str], JsonValue]


OWN = Protocol(read_post, lambda keys: {"events": [*keys]}, lambda status, reason: {"error": reason})
CUSTOM_BOT = Protocol(custom_bot.read, lambda keys: custom_bot.SUCCESS, custom_bot.error_body)


class MonitorEndpoint:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._rested_at: dict[int, datetime] = {}
        """Each monitor's allowance on this node. It is not stored, so that a storm's posts are only inserts."""

    async def handle(self, protocol: Protocol, request: web.Request) -> web.Response:
        try:
            if not (monitor := await find_monitor(secret_of(request))):
                return _refusal(protocol, HTTPStatus.NOT_FOUND, UNKNOWN)
            return await self._answer(protocol, monitor, request)
        except Exception as error:
            if not is_storage_error(error):
                raise
            log.warning("Refused a monitor's post with HTTP 503: the database cannot commit")
            response = _refusal(protocol, 503, "The post was not stored: send it again.")
            return with_retry_after(response, RETRY_SECONDS)

    async def _answer(self, protocol: Protocol, monitor: Monitor, request: web.Request) -> web.Response:
        if monitor.removed_at:
            return await self._refuse(protocol, monitor, HTTPStatus.GONE, Refusal(REMOVED))
        clock = self._services.clock
        try:
            body = await read_body(request, clock, largest=MAX_BODY_BYTES, too_large=TOO_LARGE)
            entries = await parse_body(request, body, lambda given: protocol.read(given, source_of(monitor)))
            self._spend(monitor, len(entries))
        except BadBody as bad:
            response = await self._refuse(protocol, monitor, bad.status, Refusal(str(bad)))
            response.force_close()  # The rest of the body was not read.
            return response
        except RateLimited as limited:
            return with_retry_after(await self._refuse(protocol, monitor, 429, limited), limited.seconds)
        except Refusal as unreadable:
            return await self._refuse(protocol, monitor, HTTPStatus.BAD_REQUEST, unreadable)
        return web.json_response(protocol.stored(await store_post(self._services, monitor, entries)))

    def _spend(self, monitor: Monitor, count: int) -> None:
        now = self._services.clock.now()
        self._rested_at[monitor.id] = spend_calls(
            self._rested_at.get(monitor.id, now),
            now=now,
            per_minute=MAX_REPORTS_PER_MINUTE,
            of="monitor",
            count=count,
        )

    async def _refuse(self, protocol: Protocol, monitor: Monitor, status: int, why: Refusal) -> web.Response:
        log.warning("Refused a post to monitor %s with HTTP %d: %s", monitor.id, status, why)
        await record_refusal(self._services.clock, self._services.inbox, monitor, status, why.phrase)
        return _refusal(protocol, status, str(why))


def _refusal(protocol: Protocol, status: int, reason: str) -> web.Response:
    return web.json_response(protocol.refused(status, reason), status=status)

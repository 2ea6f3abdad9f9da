"""`POST /hooks/<secret>`. The path is the only credential, so nothing here logs it."""

import logging

from aiohttp import web

from bot.web.auth import refuse
from bot.web.bodies import BadBody, read_body
from bot.web.secret_urls import RETRY_SECONDS, parse_body, secret_of, with_retry_after
from core.clock import Clock
from core.errors import Refusal
from handlers.automation.hook_calls import HookGone, find_hook, record_refusal, store_call
from handlers.base.secret_urls import RateLimited
from handlers.base.services import Services
from storage.db.errors import is_storage_error
from storage.models import Hook
from storage.repositories.inbox import Inbox

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 256 * 2**10
TOO_LARGE = f"The body is over {MAX_BODY_BYTES // 2**10} KB: send a summary and a link."
# The headers that may hold a call's idempotency key. GitHub and Standard Webhooks each use a name of their own.
KEY_HEADERS = ("Idempotency-Key", "X-GitHub-Delivery", "Webhook-Id")


async def call_hook(services: Services, request: web.Request) -> web.Response:
    try:
        if not (hook := await find_hook(secret_of(request))):
            return refuse(404, "No hook has this URL: check that it was copied whole.")
        return await _answer(services, hook, request)
    except Exception as error:
        if not is_storage_error(error):
            raise
        log.warning("Refused a call to a hook with HTTP 503: the database cannot commit")
        return with_retry_after(refuse(503, "The call was not stored: send it again."), RETRY_SECONDS)


async def _answer(services: Services, hook: Hook, request: web.Request) -> web.Response:
    try:
        return await _take(services, hook, request)
    except HookGone as refusal:
        return await _refused(services.clock, services.inbox, hook, 410, str(refusal))
    except RateLimited as refusal:
        return await _refused(
            services.clock, services.inbox, hook, 429, str(refusal), retry_after=refusal.seconds
        )
    except Refusal as refusal:
        if is_storage_error(refusal):
            raise
        return await _refused(services.clock, services.inbox, hook, 400, str(refusal))


async def _take(services: Services, hook: Hook, request: web.Request) -> web.Response:
    if hook.cancelled_at:
        raise HookGone
    try:
        body = await read_body(request, services.clock, largest=MAX_BODY_BYTES, too_large=TOO_LARGE)
    except BadBody as bad:
        await _refused(services.clock, services.inbox, hook, bad.status, str(bad))
        return bad.response()
    payload = await parse_body(request, body, lambda given: given)
    key = next(filter(None, (request.headers.get(name, "").strip('" ') for name in KEY_HEADERS)), None)
    stored = await store_call(services, hook, payload, key)
    return web.json_response({"event": stored.key, "duplicate": stored.is_duplicate}, status=202)


async def _refused(
    clock: Clock, inbox: Inbox, hook: Hook, status: int, reason: str, *, retry_after: int | None = None
) -> web.Response:
    log.warning("Refused a call to hook %s with HTTP %s: %s", hook.id, status, reason)
    await record_refusal(clock, inbox, hook, status, reason)
    return with_retry_after(refuse(status, reason), retry_after)

"""`POST /hooks/<secret>`. The path is the only credential, so nothing here logs it."""

import asyncio
import hashlib
import logging
from collections.abc import Mapping

from aiohttp import web

from bot.web.auth import refuse
from bot.web.bodies import BadBody, read_body
from bot.web.secret_urls import RETRY_SECONDS, parse_body, secret_of, with_retry_after
from core.clock import Clock
from core.errors import Refusal
from core.secret_store import SecretStore
from handlers.automation.hook_calls import HookCall, HookGone, find_hook, record_refusal, store_call
from handlers.automation.hook_events import event_of, named_event
from handlers.automation.hook_signatures import (
    BadSignature,
    SecretUnavailable,
    check_signature,
    signing_secret,
)
from handlers.base.secret_urls import RateLimited
from handlers.base.services import Services
from storage.db.errors import is_storage_error
from storage.models import Hook
from storage.repositories.inbox import Inbox

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 256 * 2**10
TOO_LARGE = f"The body is over {MAX_BODY_BYTES // 2**10} KB: send a summary and a link."
MAX_EVENT_BYTES = 25 * 2**20
"""For a call that names its event. Nobody can make GitHub or GitLab send less, and this is GitHub's own cap."""
EVENT_TOO_LARGE = f"The body is over {MAX_EVENT_BYTES // 2**20} MB."
IGNORED = {
    "ping": "A ping wakes nobody.",
    "unwanted": "This hook did not ask for this event, so nobody was woken.",
}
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
    except BadSignature as refusal:
        # Unlike other refusals it is not recorded: the sender has not shown who it is.
        _log_refusal(hook, 401, str(refusal))
        return refuse(401, str(refusal))
    except SecretUnavailable as refusal:
        return await _refused(services.clock, services.inbox, hook, 503, str(refusal))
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
    headers = request.headers
    largest, too_large = (
        (MAX_EVENT_BYTES, EVENT_TOO_LARGE) if named_event(headers) else (MAX_BODY_BYTES, TOO_LARGE)
    )
    try:
        body = await read_body(request, services.clock, largest=largest, too_large=too_large)
    except BadBody as bad:
        if hook.secret_env:  # Like a bad signature, it is not recorded.
            _log_refusal(hook, bad.status, str(bad))
        else:
            await _refused(services.clock, services.inbox, hook, bad.status, str(bad))
        return bad.response()
    if hook.secret_env:
        secret = await asyncio.to_thread(signing_secret, SecretStore(services.home), hook.secret_env)
        await asyncio.to_thread(check_signature, secret, headers, body, services.clock.now())
    call, key = await parse_body(
        request,
        body,
        lambda payload: (HookCall.to(hook, event_of(headers, payload), payload), _key_of(headers, body)),
    )
    stored = await store_call(services, hook, call, key)
    ignored = {"ignored": IGNORED[call.ignored]} if call.ignored else {}
    return web.json_response({"event": stored.key, "duplicate": stored.is_duplicate} | ignored, status=202)


def _key_of(headers: Mapping[str, str], body: bytes) -> str | None:
    # A signature covers Webhook-Id, so a replay cannot pass for a new call by adding another key.
    names = ("Webhook-Id", *KEY_HEADERS) if "Webhook-Signature" in headers else KEY_HEADERS
    if key := next(filter(None, (headers.get(name, "").strip('" ') for name in names)), None):
        return key
    # Before 17.4, GitLab sends only this, which an event shares with the events that it causes.
    shared = headers.get("X-Gitlab-Event-UUID")
    return shared and f"{shared}:{hashlib.sha256(body).hexdigest()}"


async def _refused(
    clock: Clock, inbox: Inbox, hook: Hook, status: int, reason: str, *, retry_after: int | None = None
) -> web.Response:
    _log_refusal(hook, status, reason)
    await record_refusal(clock, inbox, hook, status, reason)
    return with_retry_after(refuse(status, reason), retry_after)


def _log_refusal(hook: Hook, status: int, reason: str) -> None:
    log.warning("Refused a call to hook %s with HTTP %s: %s", hook.id, status, reason)

"""What every API call goes through: rate limits, the tenant access token, and for reads a few retries."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar

from core.clock import Clock
from core.lenient_json import JsonObject, as_int, as_text
from feishu.error_codes import RATE_LIMITED, TOKEN_REJECTED
from feishu.errors import CallSkipped, FeishuError
from feishu.rate_limits import PER_API, PER_TARGET, SLOWER_APIS, RateLimiters
from feishu.transport import Request, Transport

log = logging.getLogger(__name__)

# Feishu hands back the same token until under 30 minutes remain, so asking earlier gains nothing.
RENEW_AHEAD_SECONDS = 20 * 60
# A token must outlive the call that carries it.
TOKEN_MARGIN_SECONDS = 60
TOKEN_RETRY_SECONDS = 30


class TenantTokens:
    def __init__(self, transport: Transport, *, app_id: str, clock: Clock) -> None:
        self._transport, self._app_id, self._clock = transport, app_id, clock
        self._token: str | None = None
        self._renew_at = self._usable_until = clock.steady()
        self._renewal: asyncio.Task[str] | None = None

    async def get(self) -> str:
        """The tenant access token. Waits only if none is usable; one that expires soon is renewed in the background."""
        now = self._clock.steady()
        if self._token is None or now >= self._usable_until:
            return await asyncio.shield(self._renewing())
        if now >= self._renew_at:
            self._renew_at = now + timedelta(seconds=TOKEN_RETRY_SECONDS)
            self._renewing()
        return self._token

    def forget(self, rejected: str) -> None:
        """Discards the token only if it is the rejected one: another rejected call may already have renewed it."""
        if self._token == rejected:
            self._token = None

    async def close(self) -> None:
        if renewal := self._renewal:
            renewal.cancel()
            await asyncio.wait([renewal])

    def _renewing(self) -> asyncio.Task[str]:
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew(), name="feishu token")
            self._renewal.add_done_callback(_log_failure)
        return self._renewal

    async def _renew(self) -> str:
        asked_at = self._clock.steady()
        body = {"app_id": self._app_id, "app_secret": self._transport.app_secret}
        request = Request(
            "tenant_token", "POST", "/open-apis/auth/v3/tenant_access_token/internal", body=body
        )
        try:
            answer = await self._transport.fetch(request)
        except FeishuError as error:
            error.maybe_applied = False  # the call that needed the token has not been sent
            raise
        token, lifetime = as_text(answer.get("tenant_access_token")), as_int(answer.get("expire"))
        if not token or lifetime is None:
            raise FeishuError("Feishu's answer held no access token.", retryable=True)
        self._token = token
        self._renew_at = asked_at + timedelta(seconds=max(lifetime - RENEW_AHEAD_SECONDS, lifetime / 2))
        self._usable_until = asked_at + timedelta(seconds=max(lifetime - TOKEN_MARGIN_SECONDS, lifetime / 2))
        return token


def _log_failure(renewal: asyncio.Task[str]) -> None:
    if not renewal.cancelled() and (error := renewal.exception()):
        log.info("No new access token: %s", error)


T = TypeVar("T")
Exchange = Callable[[Request, str], Awaitable[T]]

# Someone is waiting for a read, so it gives up soon.
READ_RETRY_SECONDS = (0.2, 0.8)
MAX_READ_WAIT_SECONDS = 3.0


class ApiCalls:
    def __init__(self, transport: Transport, tokens: TenantTokens, clock: Clock) -> None:
        self._transport, self._tokens, self._clock = transport, tokens, clock
        self._apis = RateLimiters(clock, PER_API, SLOWER_APIS)
        self._targets = RateLimiters(clock, PER_TARGET)

    def share_limits(self, nodes: Callable[[], int]) -> None:
        """Sets how many nodes share the rate limits: with more nodes, dispensable calls are skipped sooner.

        Call it before the first API call.
        """
        self._apis.nodes = nodes

    async def write(
        self, request: Request, *, target: str | None = None, urgent: bool = False, dispensable: bool = False
    ) -> JsonObject:
        """Makes a call that changes something, in one attempt: only the caller knows whether a retry is safe."""
        if dispensable and not urgent and self._apis[request.api].is_crowded:
            raise CallSkipped
        if target is None:
            return await self._attempt(request, self._transport.fetch, urgent=urgent, dispensable=dispensable)
        # Wait for the target's limit first, so that a busy chat holds none of the API's slots while it waits.
        gate = self._targets[target]
        await gate.enter()
        try:
            return await self._attempt(request, self._transport.fetch, urgent=urgent, dispensable=dispensable)
        finally:
            gate.leave()

    async def read(self, request: Request, *, retry: bool = True) -> JsonObject:
        return await self.read_with(request, self._transport.fetch, retry=retry)

    async def read_with(self, request: Request, exchange: Exchange[T], *, retry: bool = True) -> T:
        for pause in READ_RETRY_SECONDS if retry else ():
            try:
                return await self._attempt(request, exchange)
            except FeishuError as error:
                wait = error.retry_after or pause
                if not error.retryable or wait > MAX_READ_WAIT_SECONDS:
                    raise
                log.info("Retrying %s in %.1f s: %s", request.api, wait, error)
            await self._clock.sleep(wait)
        return await self._attempt(request, exchange)

    async def _attempt(
        self,
        request: Request,
        exchange: Exchange[T],
        *,
        urgent: bool = False,
        dispensable: bool = False,
        renew: bool = True,
    ) -> T:
        gate = self._apis[request.api]
        await gate.enter(urgent=urgent, dispensable=dispensable)
        token = None
        try:
            if request.user_token:
                return await exchange(request, request.user_token)
            token = await self._tokens.get()
            return await exchange(request, token)
        except FeishuError as error:
            if error.code == RATE_LIMITED and error.retry_after:
                gate.pause(error.retry_after)
            if token is None or error.code not in TOKEN_REJECTED:
                raise
            self._tokens.forget(token)
            if not renew:
                raise
        finally:
            gate.leave()
        log.info("Feishu rejected the access token; repeating %s with a new one", request.api)
        return await self._attempt(request, exchange, urgent=True, renew=False)

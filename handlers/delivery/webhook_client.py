"""One exchange with an incoming webhook, and what its answer means. The URL is a secret: no error repeats it."""

import asyncio
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import aiohttp
from yarl import URL

from cards.kit.components import Json
from core.clock import Clock
from core.config.connections import Connection
from core.errors import CallFailed
from core.lenient_json import JsonObject, object_in
from core.network import http_session
from core.secret_store import SecretStore
from feishu.transport import CALL_SECONDS, CONNECT_SECONDS, may_have_been_sent, reason_of

MAX_WAIT_SECONDS = 86_400
MAX_RESPONSE_BYTES = 65_536
USER_AGENT = "larkwatch"
NEW_WEBHOOK = "make a new incoming webhook, and put its URL in the settings"


@dataclass(frozen=True)
class WebhookResponse:
    status: int
    headers: Mapping[str, str]
    body: bytes


class WebhookAdapter(ABC):
    """What differs from one service to the next."""

    user_agent: ClassVar[str] = USER_AGENT
    post_query: ClassVar[Mapping[str, str]] = {}
    retryable_statuses: ClassVar[tuple[int, ...]] = (408, 429, 503)
    """The HTTP statuses which mean that nothing was posted, so that it can safely be tried again."""
    advice: ClassVar[Mapping[str, str]] = {}
    """What the owner can do about an error, by `error_name`."""

    @abstractmethod
    def bodies(self, report: str, *, is_markdown: bool) -> list[Json]:
        """The report as one or more posts."""

    @abstractmethod
    def with_heading(self, body: Json, heading: str) -> Json: ...

    @abstractmethod
    def with_label(self, body: Json, line: str) -> Json:
        """The body with a line of ours at its top, such as "possibly sent twice"."""

    @abstractmethod
    def cooldown_seconds(self, answer: WebhookResponse) -> float:
        """How many seconds to wait before the next post, after this response."""

    @abstractmethod
    async def probe(self, connection: Connection, secrets: SecretStore, clock: Clock) -> CallFailed | None:
        """Tests the webhook without posting, and returns the service's refusal, if any. Raises like `post`."""

    async def post(
        self, connection: Connection, secrets: SecretStore, body: JsonObject, clock: Clock
    ) -> float:
        """Posts one body, and returns the seconds to wait before the next. Raises `CallFailed` and `Refusal`."""
        answer = await call_webhook(
            connection, secrets, "POST", clock, body=body, query=self.post_query, user_agent=self.user_agent
        )
        if not 200 <= answer.status < 300:
            raise self.error(connection, answer)
        return self.cooldown_seconds(answer)

    def error(self, connection: Connection, answer: WebhookResponse) -> CallFailed:
        status, cause = answer.status, error_name(answer)
        said = f"{connection.service} answered HTTP {status}{f' ({cause})' if cause else ''}"
        wait = _wait_asked(answer)
        if status in self.retryable_statuses:
            return CallFailed(f"{said}.", code=status, retryable=True, retry_after=wait)
        if status >= 500:
            return CallFailed(f"{said}.", code=status, retryable=True, maybe_applied=True)
        if cause and cause in self.advice:
            return CallFailed(f"{said}: {self.advice[cause]}.", code=status)
        is_gone = status in (401, 403, 404, 410) or status < 400
        return CallFailed(f"{said}: {NEW_WEBHOOK}." if is_gone else f"{said}.", code=status)


async def call_webhook(
    connection: Connection,
    secrets: SecretStore,
    method: str,
    clock: Clock,
    *,
    body: JsonObject | None = None,
    query: Mapping[str, str] | None = None,
    user_agent: str = USER_AGENT,
) -> WebhookResponse:
    url = URL(await asyncio.to_thread(connection.webhook, secrets)).update_query(query or {})
    timeout = aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS)
    try:
        # A new connection each time: a kept one that had gone stale would leave a post in doubt.
        async with (
            clock.timeout(CALL_SECONDS),
            http_session(url, timeout=timeout, headers={"User-Agent": user_agent}) as http,
            http.request(method, url, json=body, allow_redirects=False) as response,
        ):
            return WebhookResponse(
                response.status, response.headers, await response.content.read(MAX_RESPONSE_BYTES)
            )
    except (aiohttp.ClientError, OSError) as error:
        raise CallFailed(
            f"{connection.service} did not answer ({reason_of(error)}); check the network and any proxy.",
            retryable=True,
            maybe_applied=may_have_been_sent(error),
        ) from None


def error_name(answer: WebhookResponse) -> str | None:
    """Slack's error word or Discord's error number. Any other body is ignored, since it could quote the secret URL."""
    if re.fullmatch(rb"[a-z]+(_[a-z]+){1,6}", word := answer.body.strip()):
        return word.decode()
    code = (object_in(answer.body) or {}).get("code")
    return str(code) if isinstance(code, int) and code else None


def _wait_asked(answer: WebhookResponse) -> float | None:
    """The seconds that the service asks us to wait: the smallest of the values in its response.

    Discord's old API gives two of them in milliseconds, and a webhook's URL names no version.
    """
    in_body = (object_in(answer.body) or {}).get("retry_after")
    named = (_seconds(answer.headers.get("Retry-After")), _seconds(in_body), until_refilled(answer))
    return min(filter(None, named), default=None)


def until_refilled(answer: WebhookResponse) -> float | None:
    is_spent = answer.headers.get("X-RateLimit-Remaining") == "0"
    return _seconds(answer.headers.get("X-RateLimit-Reset-After")) if is_spent else None


def _seconds(given: object) -> float | None:
    try:
        seconds = float(str(given))
    except ValueError:
        return None
    return min(seconds, MAX_WAIT_SECONDS) if math.isfinite(seconds) and seconds > 0 else None

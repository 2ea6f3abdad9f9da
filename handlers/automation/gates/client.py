"""The HTTP client for one check: credentials, redirects, retries, rate limits, and errors without secrets."""

import asyncio
import base64
import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
from pydantic import BaseModel
from yarl import URL

from cards.kit.text import clip
from core.clock import Clock
from core.config.queries import Query
from core.errors import Refusal
from core.network import http_session
from core.secret_store import SecretStore
from storage.fields import storable

MAX_TEXT_CHARACTERS = 600
MAX_KEY_CHARACTERS = 200


class CheckFailed(Exception):
    """A gate's check failed. The message is a sentence that gives the cause, and contains no secrets."""


class QueryItem(BaseModel, frozen=True):
    id: str
    updated: str
    """The update time, as the service writes it. It is only compared, never parsed."""
    text: str
    """One line of JSON for the agent, cut short if it is long."""

    @classmethod
    def of(cls, identity: object, updated: object, shown: Any) -> "QueryItem":
        text = clip(json.dumps(shown, ensure_ascii=False), MAX_TEXT_CHARACTERS)
        return cls(id=_key(identity), updated=_key(updated), text=" ".join(storable(text).splitlines()))


@dataclass(frozen=True)
class QueryPage:
    items: list[QueryItem]
    total: int | None = None
    """The number of items on all pages, if the service gives it."""


def _key(value: object) -> str:
    text = storable(str(value))
    return text if len(text) <= MAX_KEY_CHARACTERS else hashlib.sha256(text.encode()).hexdigest()


REQUEST_SECONDS = 30
RETRY_SECONDS = 2
DEFAULT_RATE_LIMIT_SECONDS = 60
"""The wait after a rate limit that gives no time, as GitHub advises. It doubles with each further refusal."""
MAX_WAIT_SECONDS = 65
"""A check waits for a one-minute rate limit, such as that of GitHub's search. A longer limit makes it fail."""
MAX_RATE_LIMIT_SECONDS = 24 * 3600
MAX_ATTEMPTS = 3
MAX_REDIRECTS = 5
MAX_RESPONSE_BYTES = 16 * 2**20
FIXES = {
    401: "Check the query's token.",
    403: "Check what the query's token may read.",
    404: "Check the query's url, and what its token may read.",
}


@dataclass(frozen=True)
class QueryResponse:
    url: URL
    status: int
    headers: Mapping[str, str]
    body: Any
    """The parsed JSON, or None if the body is not JSON."""
    next: URL | None
    """The next page, from the Link header."""


class QueryClient:
    def __init__(
        self, query: Query, store: SecretStore, clock: Clock, not_before: datetime | None = None
    ) -> None:
        self.query, self.clock = query, clock
        self._store = store
        self.not_before = not_before
        """No request is made before this time, because of the service's rate limit."""
        self._home = URL(query.base_url)
        self._headers = {"User-Agent": "larkwatch", "Accept": "application/json"}
        self._secrets: list[str] = []

    async def __aenter__(self) -> "QueryClient":
        self._sign_in(await self._token())
        self._session = http_session(self._home, headers=self._headers, timeout=aiohttp.ClientTimeout())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def get(self, url: URL, headers: Mapping[str, str] | None = None) -> QueryResponse:
        for attempt in range(MAX_ATTEMPTS):
            await self._wait_for_limit()
            try:
                reply = await self._follow(url, headers)
            except TimeoutError:
                raise self.failure(f"did not answer within {REQUEST_SECONDS} seconds.") from None
            except aiohttp.ClientError as error:
                # Show the text only of a connector's error, which is known to reveal nothing but the host.
                cause = (
                    str(error) if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
                )
                failure = self.failure(f"could not be reached ({cause}).")
            else:
                self._note_limit(reply, attempt)
                if reply.status == 200 and reply.body is not None:
                    return reply
                failure = self._failure_of(reply)
                if reply.status < 500 and not _is_limited(reply):
                    break
            if attempt + 1 < MAX_ATTEMPTS:
                await self.clock.sleep(RETRY_SECONDS * 2**attempt)
        raise failure

    def failure(self, complaint: str) -> CheckFailed:
        return CheckFailed(f"{self.query.host} {storable(self.hidden(complaint))}")

    def hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text

    async def _token(self) -> str:
        if self.query.token:
            return self.query.token.get_secret_value()
        if not self.query.token_env:
            return ""
        try:
            return await asyncio.to_thread(self._store.lookup, self.query.token_env) or ""
        except Refusal as refusal:
            raise CheckFailed(str(refusal)) from refusal

    def _sign_in(self, token: str) -> None:
        query = self.query
        if not (token := token.strip()):
            if not query.token_env:
                return
            # A value that does not look like a variable's name may be the token itself, so it is not shown.
            is_name = re.fullmatch(r"[A-Z_][A-Z0-9_]{0,30}", query.token_env)
            variable = query.token_env if is_name else "NAME"
            missing = variable if is_name else "The variable that token_env names"
            raise CheckFailed(
                f"{missing} is not set: store the query's token with `larkwatch secret set {variable}`."
            )
        self._secrets.append(token)
        if query.user:
            encoded = base64.b64encode(f"{query.user}:{token}".encode()).decode()
            self._secrets.append(encoded)
            self._headers["Authorization"] = f"Basic {encoded}"
        elif not (token.isascii() and token.isprintable()):
            raise CheckFailed("The query's token holds a character that no token has: copy it again.")
        elif header := "PRIVATE-TOKEN" if query.kind == "gitlab" else query.token_header:
            self._headers[header] = token
        else:
            self._headers["Authorization"] = f"Bearer {token}"

    async def _follow(self, url: URL, headers: Mapping[str, str] | None) -> QueryResponse:
        for _ in range(MAX_REDIRECTS + 1):
            if (url.scheme, url.host, url.port) != (self._home.scheme, self._home.host, self._home.port):
                raise self.failure(
                    f"pointed to {url.scheme}://{url.host}, which is not followed: check the query's url."
                )
            reply = await self._request(url, headers)
            if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
                return reply
            url = url.join(URL(reply.headers["Location"]))
        raise self.failure("redirects in a circle: check the query's url and token.")

    async def _request(self, url: URL, headers: Mapping[str, str] | None) -> QueryResponse:
        async with (
            self.clock.timeout(REQUEST_SECONDS),
            self._session.get(url, headers=headers, allow_redirects=False) as response,
        ):
            raw = bytearray()
            async for chunk in response.content.iter_any():
                raw += chunk
                if len(raw) > MAX_RESPONSE_BYTES:
                    raise self.failure(
                        f"sent a page of over {MAX_RESPONSE_BYTES >> 20} MB: narrow the query."
                    )
        link = response.links.get("next")
        body = await asyncio.to_thread(_parsed, raw)
        return QueryResponse(url, response.status, response.headers, body, URL(link["url"]) if link else None)

    async def _wait_for_limit(self) -> None:
        if not self.not_before or (seconds := (self.not_before - self.clock.now()).total_seconds()) <= 0:
            return
        if seconds > MAX_WAIT_SECONDS:
            raise self.failure(
                f"is over its rate limit, and is not asked for another {seconds / 60:.0f} min."
            )
        await self.clock.sleep(seconds)

    def _note_limit(self, reply: QueryResponse, attempt: int) -> None:
        now, headers, is_limited = self.clock.now(), reply.headers, _is_limited(reply)
        seconds = seconds_until(headers.get("Retry-After"), now) if reply.status >= 400 else None
        if seconds is None and (_has_no_calls_left(headers) or reply.status == 429):
            seconds = seconds_until(headers.get("X-RateLimit-Reset") or headers.get("RateLimit-Reset"), now)
        if seconds is None and is_limited:
            seconds = DEFAULT_RATE_LIMIT_SECONDS * 2**attempt
        if seconds is not None:
            self.not_before = self.clock.after(min(seconds, MAX_RATE_LIMIT_SECONDS))

    def _failure_of(self, reply: QueryResponse) -> CheckFailed:
        if reply.status == 200:
            return self.failure("did not answer with JSON: check the query's url.")
        said = self.hidden(_error_message(reply.body))
        for value in self._home.query.values():  # The URL may hold a key, and an error may quote it.
            said = said.replace(value, "[hidden]") if len(value) >= 8 else said
        said = clip(" ".join(said.split()), 300).rstrip(".")
        fix = "It is over its rate limit." if _is_limited(reply) else FIXES.get(reply.status, "")
        return self.failure(f"answered {reply.status}{f': {said}' if said else ''}. {fix}".rstrip())


def seconds_until(header: str | None, now: datetime) -> float | None:
    """The wait in a header that holds seconds, a Unix time (GitHub, GitLab), ISO time (Jira Cloud) or an HTTP date."""
    if not header:
        return None
    if re.fullmatch(r"\d{1,12}(\.\d+)?", header):
        return max(float(header) - now.timestamp(), 0) if float(header) > 1e9 else float(header)
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError):
            moment = parse(header)
            return max((moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds(), 0)
    return None


def _has_no_calls_left(headers: Mapping[str, str]) -> bool:
    return "0" in (headers.get("X-RateLimit-Remaining"), headers.get("RateLimit-Remaining"))


def _is_limited(reply: QueryResponse) -> bool:
    """Whether the response is a rate limit. GitHub also uses 403, and may name a secondary limit only in the body."""
    return reply.status == 429 or (
        reply.status == 403
        and (
            _has_no_calls_left(reply.headers)
            or "Retry-After" in reply.headers
            or "rate limit" in _error_message(reply.body).lower()
        )
    )


def _error_message(body: Any) -> str:
    if not isinstance(body, dict):
        return ""
    parts = []
    for key in ("message", "error", "error_description", "errorMessages", "errors"):
        said = body.get(key)
        for one in filter(None, said if isinstance(said, list) else [said]):
            parts.append(str(one.get("message", one) if isinstance(one, dict) else one))
    return "; ".join(parts)


def _parsed(raw: bytearray) -> Any:
    try:
        return json.loads(raw)
    except (ValueError, RecursionError):
        return None

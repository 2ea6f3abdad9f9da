"""Sends single HTTP requests to Feishu over one pooled session. Every failure becomes a `FeishuError`."""

import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import aiohttp
from yarl import URL

from core.clock import Clock
from core.lenient_json import JsonObject, as_int, as_text, object_in
from core.network import http_session
from feishu.error_codes import ErrorResponse
from feishu.errors import FeishuError, Unreachable
from feishu.quota import QuotaMeter, kind_of

Outcome = TypeVar("Outcome", FeishuError, None)

CALL_SECONDS = 15.0
# The only timeout on real time. It is shorter than a call's, and so tells "never sent" from "never answered".
CONNECT_SECONDS = 8.0

_NOT_SENT_ERRORS = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
    aiohttp.NonHttpUrlClientError,
)
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True, slots=True)
class Request:
    api: str
    """Names the endpoint: for Feishu's limit on it, and for metrics."""
    method: str
    path: str
    query: Mapping[str, str] | None = None
    body: JsonObject | None = field(default=None, repr=False)
    form: Callable[[], aiohttp.FormData] | None = None
    """Builds the form body. It is a function because a `FormData` can be sent only once."""
    seconds: float = CALL_SECONDS
    user_token: str | None = field(default=None, repr=False)
    """Makes the call as that person, instead of as the app."""
    host: str | None = None
    """A base URL, where it is not the open platform's."""
    basic: str | None = field(default=None, repr=False)
    """Credentials for HTTP's Basic scheme."""


class Transport:
    def __init__(
        self,
        *,
        base_url: str,
        app_id: str,
        app_secret: str,
        clock: Clock,
        on_call: Callable[[str], None] | None,
    ) -> None:
        self._base_url = URL(base_url)
        self._prefix = str(self._base_url).rstrip("/")
        self._grant_page = f"{self._prefix}/app/{app_id}/auth"
        self.app_secret, self._clock, self._on_call = app_secret, clock, on_call
        self.meter = QuotaMeter(clock)
        self._sessions: dict[tuple[str, str | None], aiohttp.ClientSession] | None = None

    def open(self) -> None:
        self._sessions = {}

    async def close(self) -> None:
        sessions, self._sessions = self._sessions, None
        for session in (sessions or {}).values():
            await session.close()

    def session_for(self, url: URL) -> aiohttp.ClientSession:
        """The API, the accounts and the long connection have a host each, and so perhaps a proxy each."""
        if self._sessions is None:
            raise Unreachable("The Feishu client is not open.")
        if (origin := (url.scheme, url.raw_host)) not in self._sessions:
            timeout = aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS)
            self._sessions[origin] = http_session(url, timeout=timeout, headers={"User-Agent": "larkwatch"})
        return self._sessions[origin]

    async def fetch(self, request: Request, token: str | None = None) -> JsonObject:
        """Sends the request and returns the whole response body, since some APIs put their result outside `data`."""
        try:
            async with self._clock.timeout(request.seconds), await self._send(request, token) as response:
                body = object_in(await response.read())
        except (aiohttp.ClientError, OSError) as error:
            raise unreachable(self._base_url, error) from None
        if body is None or response.status >= 300 or as_int(body.get("code")) != 0:
            raise self._metered(request, self._error(response, body, token))
        self._metered(request, None)
        return body

    async def exchange(self, request: Request, token: str | None) -> tuple[int, JsonObject]:
        """Sends the request and returns the status and the body, whether or not they report success."""
        try:
            async with self._clock.timeout(request.seconds), await self._send(request, token) as response:
                return response.status, object_in(await response.read()) or {}
        except (aiohttp.ClientError, OSError) as error:
            raise unreachable(self._base_url, error) from None

    async def fetch_oauth(self, request: Request) -> JsonObject:
        """Sends an OAuth request and returns its body, which reports success or failure even with a 4xx status."""
        try:
            async with self._clock.timeout(request.seconds), await self._send(request, None) as response:
                body = object_in(await response.read())
        except (aiohttp.ClientError, OSError) as error:
            raise unreachable(URL(request.host or self._prefix), error) from None
        if body is None or response.status >= 500 or response.status == 429:
            raise self._error(response, body, None)
        self._metered(request, None)
        return body

    @asynccontextmanager
    async def stream(self, request: Request, token: str) -> AsyncIterator[aiohttp.ClientResponse]:
        """Sends the request and yields a successful response. Read its body with `next_chunk`."""
        try:
            async with self._clock.timeout(request.seconds):
                response = await self._send(request, token)
                if response.status != 200:
                    async with response:
                        raise self._metered(
                            request, self._error(response, object_in(await response.read()), token)
                        )
        except (aiohttp.ClientError, OSError) as error:
            raise unreachable(self._base_url, error) from None
        self._metered(request, None)
        async with response:
            yield response

    async def next_chunk(self, response: aiohttp.ClientResponse) -> bytes:
        """The body's next chunk, or empty at the end. The timeout is per chunk, so a big file may take any time."""
        try:
            async with self._clock.timeout(CALL_SECONDS):
                return await response.content.readany()
        except (aiohttp.ClientError, OSError) as error:
            raise unreachable(self._base_url, error) from None

    async def _send(self, request: Request, token: str | None) -> aiohttp.ClientResponse:
        self.meter.admit(request.api)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        if request.basic:
            headers["Authorization"] = f"Basic {request.basic}"
        data: bytes | aiohttp.FormData | None = None
        if request.form:
            data = request.form()
        elif request.body is not None:
            data = _to_json(request.body).encode(errors="replace")
            headers["Content-Type"] = "application/json; charset=utf-8"
        if self._on_call:
            self._on_call(request.api)
        url = URL((request.host or self._prefix) + request.path, encoded=True)
        return await self.session_for(url).request(
            request.method,
            url,
            params=request.query,
            data=data,
            headers=headers,
            allow_redirects=data is None,  # a body may hold the app's secret
        )

    def _metered(self, request: Request, error: Outcome) -> Outcome:
        self.meter.answered(request.api, kind_of(request.method, request.path), error)
        return error

    def _error(
        self, response: aiohttp.ClientResponse, body: JsonObject | None, token: str | None
    ) -> FeishuError:
        status, body = response.status, body or {}
        if "code" not in body and status < 500 and status not in (413, 429):
            return Unreachable(
                f"{self._base_url.host} answered HTTP {status}, but not as Feishu does; "
                "check LARK_DOMAIN and any proxy.",
                maybe_applied=status < 300,
            )
        said = as_text(body.get("msg"))
        for secret in filter(None, (self.app_secret, token)):
            said = said.replace(secret, "***")
        failure = ErrorResponse(
            status,
            body | {"msg": said},
            log_id=response.headers.get("x-tt-logid"),
            reset=response.headers.get("x-ogw-ratelimit-reset"),
        )
        return failure.as_error(grant_page=self._grant_page)


def unreachable(url: URL, error: BaseException) -> Unreachable:
    """Converts a network error to `Unreachable`, in our own words: aiohttp's messages quote URLs with secrets."""
    return Unreachable(
        f"Could not reach Feishu at {url.host} ({reason_of(error)}); check the network and any proxy.",
        maybe_applied=may_have_been_sent(error),
    )


def may_have_been_sent(error: BaseException) -> bool:
    return not isinstance(error, _NOT_SENT_ERRORS)


def reason_of(error: BaseException) -> str:
    match error:
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered HTTP {error.status}"
        case aiohttp.ClientProxyConnectionError():
            return "no connection to the proxy"
        case aiohttp.ClientConnectorDNSError():
            return "the name did not resolve"
        case aiohttp.ClientConnectorCertificateError():
            return "its certificate is not trusted"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientConnectorError():
            return "no connection could be made"
        case TimeoutError():
            return "no answer in time"
        case aiohttp.ClientConnectionError() | aiohttp.ClientPayloadError() | OSError():
            return "the connection dropped"
    return type(error).__name__

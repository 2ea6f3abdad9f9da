"""A person's authorisation of the app: the device flow, and refreshing its tokens."""

import base64
from dataclasses import dataclass, field
from functools import partial

import aiohttp

from core.lenient_json import JsonObject, as_int, as_object, as_text
from feishu.calls import ApiCalls
from feishu.errors import FeishuError
from feishu.transport import Request, Transport

TOKEN_PATH = "/open-apis/authen/v2/oauth/token"
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
STAY_SIGNED_IN = "offline_access"
TRY_AGAIN = frozenset({20050, 20072, 99991400})


@dataclass(frozen=True)
class DeviceCode:
    code: str = field(repr=False)
    url: str = field(repr=False)
    user_code: str = field(repr=False)
    seconds: int
    interval: int


@dataclass(frozen=True)
class UserTokens:
    access: str = field(repr=False)
    refresh: str = field(repr=False)
    """Empty unless `offline_access` was granted."""
    seconds: int
    scopes: frozenset[str]


@dataclass(frozen=True)
class User:
    open_id: str
    name: str


class OAuthError(FeishuError):
    def __init__(self, message: str, *, error: str, code: int | None) -> None:
        super().__init__(message, code=code, retryable=code in TRY_AGAIN)
        self.error = error
        """The OAuth error code, such as `authorization_pending`."""


class OAuth:
    def __init__(self, transport: Transport, calls: ApiCalls, *, accounts_url: str, app_id: str) -> None:
        self._transport, self._calls, self._accounts_url = transport, calls, accounts_url
        self._app_id = app_id

    @property
    def _client(self) -> dict[str, str]:
        return {"client_id": self._app_id, "client_secret": self._transport.app_secret}

    async def begin(self, scopes: list[str]) -> DeviceCode:
        form = {"client_id": self._app_id, "scope": " ".join([*scopes, STAY_SIGNED_IN])}
        request = Request(
            "device_authorization",
            "POST",
            "/oauth/v1/device_authorization",
            form=partial(aiohttp.FormData, form),
            host=self._accounts_url,
            basic=base64.b64encode(f"{self._app_id}:{self._transport.app_secret}".encode()).decode(),
        )
        answer = await self._ask(request, "device_code")
        if not (url := as_text(answer.get("verification_uri_complete") or answer.get("verification_uri"))):
            raise FeishuError("Feishu gave no page on which to authorise.")
        return DeviceCode(
            as_text(answer["device_code"]),
            url,
            as_text(answer.get("user_code")),
            seconds=as_int(answer.get("expires_in")) or 240,
            interval=max(as_int(answer.get("interval")) or 5, 1),
        )

    async def collect(self, device_code: str) -> UserTokens:
        """Exchanges the device code for tokens. Raises `OAuthError` until someone has approved."""
        form = self._client | {"grant_type": DEVICE_GRANT, "device_code": device_code}
        request = Request("device_token", "POST", TOKEN_PATH, form=partial(aiohttp.FormData, form))
        return _tokens(await self._ask(request, "access_token", device_code))

    async def refresh(self, refresh_token: str) -> UserTokens:
        """Exchanges the refresh token for new tokens. It never retries, since a refresh token works only once."""
        body = self._client | {"grant_type": "refresh_token", "refresh_token": refresh_token}
        request = Request("refresh_token", "POST", TOKEN_PATH, body=body)
        return _tokens(await self._ask(request, "access_token", refresh_token))

    async def user(self, access_token: str) -> User:
        request = Request("user_info", "GET", "/open-apis/authen/v1/user_info", user_token=access_token)
        user = as_object((await self._calls.read(request)).get("data"))
        return User(as_text(user.get("open_id")), as_text(user.get("name")))

    async def _ask(self, request: Request, wanted: str, *secrets: str) -> JsonObject:
        answer = await self._transport.fetch_oauth(request)
        if as_text(answer.get(wanted)):
            return answer
        error, code = as_text(answer.get("error")), as_int(answer.get("code")) or None
        said = " ".join(as_text(answer.get("error_description") or answer.get("msg")).split())
        for secret in (self._transport.app_secret, *secrets):
            said = said.replace(secret, "***")
        detail = ": ".join(filter(None, (error, f"code {code}" if code else "", said[:300].rstrip("."))))
        raise OAuthError(f"Feishu refused ({detail or 'no reason given'}).", error=error, code=code)


def _tokens(answer: JsonObject) -> UserTokens:
    return UserTokens(
        as_text(answer["access_token"]),
        as_text(answer.get("refresh_token")),
        seconds=as_int(answer.get("expires_in")) or 7200,
        scopes=frozenset(as_text(answer.get("scope")).split()),
    )

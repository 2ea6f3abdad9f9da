"""A person's authorisation: the device flow, refreshing, and who a token belongs to."""

import base64
import secrets
from datetime import timedelta

from sandbox.api.routes import Request, Routes, TopLevel
from sandbox.errors import ApiError, OAuthError
from sandbox.state.tokens import OFFLINE, Consent, DeviceRequest
from sandbox.wire import Json

CONSENT_PAGE = "/oauth/v1/device/verify"
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
SLOW_DOWN_SECONDS = 5

routes = Routes("/")


@routes("device_authorization", "POST oauth/v1/device_authorization", needs_token=False, takes_form=True)
async def device_authorization(request: Request) -> TopLevel:
    tenant, grants = request.tenant, request.tenant.grants
    if not request.is_form or not request.body.get("client_id"):
        raise OAuthError(20001, "invalid_request", "send a form that holds client_id")
    basic = base64.b64encode(f"{tenant.app_id}:{tenant.app_secret}".encode()).decode()
    if request.authorization != f"Basic {basic}" or request.body["client_id"] != tenant.app_id:
        raise OAuthError(20002, "invalid_client", "the Basic credentials or the client_id are wrong")
    scopes = request.body.get("scope", "").split()
    if len(set(scopes)) < len(scopes):
        raise OAuthError(20067, "invalid_scope", "a scope is listed twice")
    if grants.enabled is not None and (missing := sorted(set(scopes) - grants.enabled)):
        raise OAuthError(20027, "invalid_scope", f"the app has not enabled: {' '.join(missing)}")
    device_code, user_code = secrets.token_urlsafe(24), secrets.token_hex(12).upper()
    page = f"http://{request.host}{CONSENT_PAGE}"
    expires_at = tenant.clock.now() + timedelta(seconds=grants.lifetime)
    begun = DeviceRequest(
        user_code, f"{page}?user_code={user_code}", frozenset(scopes), expires_at, grants.interval
    )
    grants.requests[device_code] = begun
    return TopLevel(
        {
            "device_code": device_code,
            "user_code": user_code,
            "verification_uri": page,
            "verification_uri_complete": begun.url,
            "expires_in": grants.lifetime,
            "interval": grants.interval,
        }
    )


@routes("user_token", "POST open-apis/authen/v2/oauth/token", needs_token=False, takes_form=True)
async def user_token(request: Request) -> TopLevel:
    tenant, body = request.tenant, request.body
    if request.authorization.startswith("Basic ") and "client_secret" in body:
        raise OAuthError(20070, "invalid_request", "use client_secret or Basic credentials, not both")
    _require(body, "grant_type", "client_id", "client_secret")
    if body["client_id"] != tenant.app_id:
        raise OAuthError(20048, "invalid_client", "no such app")
    if body["client_secret"] != tenant.app_secret:
        raise OAuthError(20002, "invalid_client", "the client secret is wrong")
    if body["grant_type"] not in (DEVICE_GRANT, "refresh_token"):
        raise OAuthError(20036, "unsupported_grant_type", "no such grant_type")
    if request.is_form != (body["grant_type"] == DEVICE_GRANT):
        raise OAuthError(20063, "invalid_request", "a poll is a form, and a refresh is JSON")
    consent = _poll(request) if request.is_form else _refresh(request)
    token, seconds = tenant.grants.issue_access(consent)
    answer = {"access_token": token, "expires_in": seconds, "token_type": "Bearer"}
    if OFFLINE in consent.scopes:
        token, seconds = tenant.grants.issue_refresh(consent)
        answer |= {"refresh_token": token, "refresh_token_expires_in": seconds}
    return TopLevel(answer | {"scope": " ".join(sorted(consent.scopes))})


@routes("user_info", "GET open-apis/authen/v1/user_info", needs_token=False, error_status=200)
async def user_info(request: Request) -> Json:
    """Unlike other routes, it refuses a token with HTTP 200 and a code of its own."""
    tenant = request.tenant
    scheme, _, sent = request.authorization.partition(" ")
    token = tenant.grants.access_tokens.get(sent) if scheme == "Bearer" else None
    if token is None or token.consent.revoked or tenant.clock.now() >= token.expires_at:
        raise ApiError(20005, "the user access token is invalid")
    user = token.consent.user
    return {"name": user.name, "en_name": user.name, "tenant_key": tenant.key} | tenant.ids_of(user)


def _require(body: Json, *names: str) -> None:
    for name in names:
        if not isinstance(body.get(name), str) or not body[name]:
            raise OAuthError(20001, "invalid_request", f"{name} is missing")


def _poll(request: Request) -> Consent:
    tenant, grants, now = request.tenant, request.tenant.grants, request.tenant.clock.now()
    _require(request.body, "device_code")

    def refusal(error: str, code: int) -> OAuthError:
        # No source gives these codes: a client has to read `error`.
        return OAuthError(code, error, error.replace("_", " "), status=tenant.quirks.device_poll_status)

    begun = grants.requests.get(request.body["device_code"])
    if begun is None or begun.state == "collected":
        raise refusal("invalid_grant", 20090)
    if now >= begun.expires_at:
        raise refusal("expired_token", 20091)
    previous, begun.polled_at = begun.polled_at, now
    hasty = previous is not None and now - previous < timedelta(seconds=begun.interval)
    if hasty or grants.slow_downs:
        grants.slow_downs = max(0, grants.slow_downs - 1)
        begun.interval += SLOW_DOWN_SECONDS
        raise refusal("slow_down", 20092)
    if begun.state == "denied":
        raise refusal("access_denied", 20093)
    if begun.consent is None:
        raise refusal("authorization_pending", 20094)
    begun.state = "collected"
    return begun.consent


def _refresh(request: Request) -> Consent:
    _require(request.body, "refresh_token")
    token = request.tenant.grants.refresh_tokens.get(request.body["refresh_token"])
    if token is None:
        raise OAuthError(20026, "invalid_grant", "no such refresh token")
    if token.consent.revoked:
        raise OAuthError(20064, "invalid_grant", "the refresh token has been revoked")
    if token.used:
        raise OAuthError(20073, "invalid_grant", "the refresh token has been used; it works once")
    if request.tenant.clock.now() >= token.expires_at:
        raise OAuthError(20037, "invalid_grant", "the refresh token has expired")
    token.used = True
    return token.consent

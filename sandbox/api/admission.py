"""Whether a call may go ahead: its token, its scopes and the rate limits."""

import math

from sandbox.api.routes import Route
from sandbox.errors import RATE_LIMITED, ApiError, rate_limit_headers
from sandbox.state.limits import API_PER_MINUTE, API_PER_SECOND
from sandbox.state.members import Member
from sandbox.state.tenant import Tenant
from sandbox.state.tokens import Consent


def admit(tenant: Tenant, route: Route, authorization: str) -> Member | None:
    """The person in whose name the call is made; None for the app itself."""
    if not route.needs_token:
        return None
    scheme, _, token = authorization.partition(" ")
    if scheme != "Bearer" or not token:
        raise ApiError(99991661, "no access token was sent")
    user = None
    if token.startswith("t-") or (route.tokens == "tenant" and not token.startswith("u-")):
        _admit_app(tenant, route, token)
    else:
        user = _admit_user(tenant, route, token).user
    _count(tenant, route)
    return user


def _admit_app(tenant: Tenant, route: Route, token: str) -> None:
    if not tenant.tokens.valid(token):
        raise ApiError(99991663, "the tenant access token is invalid or has expired")
    if route.tokens == "user":
        raise ApiError(99991663, "this API takes only a user access token")
    if route.scopes and tenant.scopes.isdisjoint(route.scopes):
        raise _missing(tenant, 99991672, "the app lacks a required scope", route.scopes)


def _admit_user(tenant: Tenant, route: Route, sent: str) -> Consent:
    token, status = tenant.grants.access_tokens.get(sent), tenant.quirks.bad_user_token_status
    if route.tokens == "tenant":
        raise ApiError(99991668, "this API does not take a user access token")
    if token is None or token.consent.revoked:
        raise ApiError(99991668, "the user access token is invalid", status=status)
    if tenant.clock.now() >= token.expires_at:
        raise ApiError(99991677, "the user access token has expired", status=status)
    enabled = tenant.grants.enabled
    if route.scopes and enabled is not None and enabled.isdisjoint(route.scopes):
        raise _missing(tenant, 99991672, "the app lacks a required scope", route.scopes)
    if route.scopes and token.consent.scopes.isdisjoint(route.scopes):
        raise _missing(tenant, 99991679, "the user has not granted a required scope", route.scopes)
    return token.consent


def _missing(tenant: Tenant, code: int, msg: str, any_of: tuple[str, ...]) -> ApiError:
    if tenant.quirks.scope_violation_key == "subject":
        kind = "action_scope_required" if code == 99991672 else "action_privilege_required"
        violations = [{"subject": scope, "type": kind} for scope in any_of]
    else:
        page = f"https://open.feishu.cn/app/{tenant.app_id}/auth"
        violations = [{"scope": scope, "url": f"{page}?q={scope}"} for scope in any_of]
    return ApiError(code, msg, detail={"permission_violations": violations})


def _count(tenant: Tenant, route: Route) -> None:
    api = f"{route.method} {route.path}"
    limits = dict.fromkeys([API_PER_MINUTE, API_PER_SECOND, *([route.limit] if route.limit else [])])
    for limit in limits:
        if wait := tenant.limits.wait(limit, api):
            headers = rate_limit_headers(limit.calls, math.ceil(wait))
            raise ApiError(
                RATE_LIMITED, "too many calls", status=tenant.quirks.rate_limit_status, headers=headers
            )
    for limit in limits:
        tenant.limits.count(limit, api)

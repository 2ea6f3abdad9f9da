"""Credentials, and what the app may learn about itself."""

from sandbox import scopes
from sandbox.api.routes import Request, Routes, TopLevel
from sandbox.errors import ApiError
from sandbox.wire import Json

routes = Routes("/")


@routes("token", "POST open-apis/auth/v3/tenant_access_token/internal", needs_token=False)
async def tenant_token(request: Request) -> TopLevel:
    tenant = request.tenant
    if request.body.get("app_id") != tenant.app_id or not request.body.get("app_secret"):
        raise ApiError(10003, "invalid app_id or app_secret parameter")
    if request.body["app_secret"] != tenant.app_secret:
        raise ApiError(10014, "the app secret is wrong")
    token, seconds = tenant.tokens.issue()
    return TopLevel({"tenant_access_token": token, "expire": seconds})


@routes("ws_endpoint", "POST callback/ws/endpoint", needs_token=False, error_status=200)
async def long_connection_endpoint(request: Request) -> Json:
    tenant = request.tenant
    if (request.body.get("AppID"), request.body.get("AppSecret")) != (tenant.app_id, tenant.app_secret):
        raise ApiError(1000040345, "the app id or secret is wrong")
    return request.connections.endpoint(request.host)


@routes("bot_info", "GET open-apis/bot/v3/info")
async def bot_info(request: Request) -> TopLevel:
    bot = request.tenant.bot
    return TopLevel({"bot": {"open_id": bot.open_id, "app_name": bot.name, "activate_status": 2}})


@routes("app_info", "GET open-apis/application/v6/applications/{app_id}", scopes.APP_INFO)
async def app_info(request: Request) -> Json:
    tenant = request.tenant
    request.choice("lang", "zh_cn", "en_us", "ja_jp")
    if request.path["app_id"] not in ("me", tenant.app_id):
        raise ApiError(210508, "an app may only read its own information")
    # Unless the type is 2, owner_id names no person and the creator stands in.
    owned = tenant.quirks.app_owner_field == "owner"
    configuration = tenant.configuration
    pending = configuration.pending_scopes if tenant.quirks.app_info_lists_pending_scopes else set()
    app: Json = {
        "app_id": tenant.app_id,
        "app_name": tenant.bot.name,
        "creator_id": "ou_former_owner" if owned else tenant.owner_id,
        "owner": {"type": 2, "owner_id": tenant.owner_id} if owned else {"type": 0, "owner_id": ""},
        "scopes": [{"scope": scope} for scope in sorted(tenant.scopes | pending)],
        "online_version_id": configuration.version_id,
    }
    if tenant.quirks.app_info_has_callbacks:
        app["callback_info"] = {"subscribed_callbacks": sorted(configuration.callbacks)}
        if configuration.callback_type:
            app["callback_info"]["callback_type"] = configuration.callback_type
    return {"app": app}


@routes(
    "app_version",
    "GET open-apis/application/v6/applications/{app_id}/app_versions/{version_id}",
    (scopes.APP_INFO, scopes.APP_VERSIONS),
)
async def app_version(request: Request) -> Json:
    configuration = request.tenant.configuration
    request.choice("lang", "zh_cn", "en_us", "ja_jp")
    if request.path["app_id"] not in ("me", request.tenant.app_id):
        raise ApiError(210508, "an app may only read its own information")
    if request.path["version_id"] != configuration.version_id:
        raise ApiError(210500, "no such version")
    events = [{"event_type": name} for name in sorted(configuration.events)]
    return {"app_version": {"version_id": configuration.version_id, "event_infos": events}}


@routes("scope_list", "GET open-apis/application/v6/scopes")
async def scope_list(request: Request) -> Json:
    tenant = request.tenant
    entries = [
        {"scope_name": name, "grant_status": status}
        | ({"scope_type": kind} if tenant.quirks.scope_list_names_kinds else {})
        for names, status, kind in (
            (tenant.scopes, 1, "tenant"),
            (tenant.configuration.pending_scopes, 2, "tenant"),
            (tenant.grants.enabled or (), 1, "user"),
        )
        for name in sorted(names)
    ]
    return {"scopes": entries}

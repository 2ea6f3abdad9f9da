"""Checks the host, origin, sign-in and CSRF token before a view runs, and adds security headers to its response."""

import secrets
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import MultiDict

from bot.console.views import LANGUAGE_COOKIE, LANGUAGES, ConsoleRequest, View
from bot.web.calls import InternalError, OperationRunner
from bot.web.origins import is_our_host, is_our_origin
from core.errors import Refusal
from core.language import LocalizedText
from storage.db.errors import DatabaseDamaged, StorageUnavailable

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
YEAR_SECONDS = 365 * 86_400
STATUS_BY_ERROR: dict[type[Refusal], int] = {
    InternalError: 500,
    StorageUnavailable: 503,
    DatabaseDamaged: 503,
}

UNKNOWN_HOST = LocalizedText(
    en="The console does not answer to this name: use the server's IP address, or set `public_url` to this one.",
    zh="控制台不接受这个域名：请改用服务器的 IP 地址，或把 `public_url` 设为这个地址。",
)
OTHER_SITE = LocalizedText(
    en="Requests from another site's pages are not accepted. Behind a proxy, set `public_url`.",
    zh="不接受来自其他网站页面的请求。如果使用了代理，请设置 `public_url`。",
)
OLD_PAGE = LocalizedText(
    en="Nothing was changed, since that page is from an earlier sign-in: open it again, and try once more.",
    zh="那个页面是上一次登录时打开的，所以没有做任何修改。请重新打开后再试。",
)


def guarded(calls: OperationRunner, view: View, *, is_public: bool = False) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        visit = ConsoleRequest(request, calls)
        try:
            response = await _turned_away(visit, is_public) or await view(visit)
        except Refusal as refusal:
            response = await _explain(visit, refusal)
        if request.query.get("lang") in LANGUAGES:
            visit.set_cookie(response, LANGUAGE_COOKIE, visit.language, seconds=YEAR_SECONDS)
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return handle


async def _turned_away(visit: ConsoleRequest, is_public: bool) -> web.Response | None:
    request, settings = visit.request, visit.calls.services.settings
    if not is_our_host(request.host, settings):
        return await visit.render("error.html", status=403, why=UNKNOWN_HOST)
    origin = request.headers.get("Origin")
    if origin and not is_our_origin(origin, request.host, settings):
        return await visit.render("error.html", status=403, why=OTHER_SITE)
    if not is_public:
        visitor = await visit.ask("console_visitor", secret=visit.secret) if visit.secret else None
        if not (visitor and visitor["signed_in"]):
            is_action = request.method == "POST"
            wanted = visit.came_from if is_action else request.path_qs
            return await visit.render("sign_in.html", status=401, then=wanted, not_done=is_action)
        visit.visitor = visitor
    if request.method == "POST":
        visit.form = await _form(request)
        given = visit.form.get("csrf", "").encode(errors="replace")
        if not (is_public or secrets.compare_digest(given, visit.csrf_token.encode())):
            return await visit.render("error.html", status=403, why=OLD_PAGE, back=visit.came_from)
    return None


async def _form(request: web.Request) -> MultiDict[str]:
    """The posted form, with the browser's CRLF turned into LF. Empty unless it is URL-encoded, as our pages send it."""
    if request.content_type == "application/x-www-form-urlencoded":
        with suppress(ValueError, LookupError):
            sent = await request.post()
            return MultiDict((name, str(value).replace("\r\n", "\n")) for name, value in sent.items())
    return MultiDict()


async def _explain(visit: ConsoleRequest, refusal: Refusal) -> web.Response:
    if visit.request.method == "POST" and visit.visitor:
        return visit.back(refusal.phrase, "bad")
    return await visit.render(
        "error.html", status=STATUS_BY_ERROR.get(type(refusal), 404), why=refusal.phrase
    )

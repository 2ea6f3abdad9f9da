"""The building blocks of a console view: its request, its responses and its route declarations."""

import asyncio
import hashlib
import hmac
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from aiohttp import web
from multidict import MultiDict

from bot.web.api import named_client
from bot.web.calls import OperationRunner
from cards.kit.text import clip
from core.caller import Caller, Role
from core.language import Language, LocalizedText
from storage.vault import WrongKey

Record = dict[str, Any]
Tone = Literal["good", "bad", "warn", "info"]

LANGUAGES: tuple[Language, ...] = get_args(Language)
LANGUAGE_COOKIE = "larkwatch_lang"
LIVE_HEADER = "Larkwatch-Live"
"""Marks a request that a page sends to refresh itself."""
CLIENT = named_client(Role.OPERATOR, "console")
MAX_FLASH_CHARACTERS = 400


@dataclass
class ConsoleRequest:
    request: web.Request
    calls: OperationRunner
    form: MultiDict[str] = field(default_factory=MultiDict)
    """The form fields of a POST."""
    visitor: Record | None = None
    """The signed-in visitor. It is set once the sign-in cookie has been checked."""

    @property
    def query(self) -> Mapping[str, str]:
        return self.request.query

    @property
    def path(self) -> Mapping[str, str]:
        """The route's `{slots}`."""
        return self.request.match_info

    @property
    def language(self) -> Language:
        browser = [
            tag.strip()[:2].lower() for tag in self.request.headers.get("Accept-Language", "").split(",")
        ]
        wishes = [self.query.get("lang"), self.request.cookies.get(LANGUAGE_COOKIE), *browser]
        spoken = (language for wish in wishes for language in LANGUAGES if wish == language)
        return next(spoken, self.calls.services.settings.lang)

    @property
    def zone(self) -> ZoneInfo:
        return self.calls.services.settings.zone

    @property
    def now(self) -> datetime:
        return self.calls.services.clock.now()

    @property
    def cookie_name(self) -> str:
        """The sign-in cookie's name. Cookies ignore ports, so two bots on one host need different names."""
        site = self.calls.services.settings.public_url or self.request.host
        return f"larkwatch_{hashlib.sha256(site.encode(errors='replace')).hexdigest()[:8]}"

    @property
    def secret(self) -> str:
        return self.request.cookies.get(self.cookie_name, "")

    @property
    def csrf_token(self) -> str:
        return hmac.new(self.secret.encode(errors="replace"), b"csrf", "sha256").hexdigest()

    @property
    def came_from(self) -> str:
        """The page that an action was sent from. Always one of ours."""
        with suppress(ValueError):
            page = urlsplit(self.request.headers.get("Referer", ""))
            return local_path(f"{page.path}?{page.query}".removesuffix("?"))
        return "/"

    async def ask(self, operation: str, /, **arguments: object) -> Record:
        """Calls an operation and returns its result. Raises `Refusal`. A form that is sent twice takes effect once."""
        once = self.form.get("once", "")[:64]
        given = hashlib.sha256(ascii(arguments).encode()).hexdigest()[:16]
        key = f"{CLIENT.id}:{operation}:{once}:{given}" if once else None
        call, returned = self.calls.start(operation, Caller(Role.OPERATOR, CLIENT, key=key), arguments), False
        try:
            result, returned = await call.task, True
        finally:
            self.calls.end(call, returned=returned)
        return result

    async def render(self, template: str, /, *, status: int = 200, **values: object) -> web.Response:
        flash = None if LIVE_HEADER in self.request.headers else self._flash()
        html = await asyncio.to_thread(self._html, template, values | {"flash": flash})
        response = web.Response(body=html, status=status, content_type="text/html", charset="utf-8")
        if flash:
            response.del_cookie(self._flash_cookie)
        return response

    def redirect(self, to: str, news: LocalizedText | None = None, tone: Tone = "good") -> web.Response:
        """Redirects to `to`. That page shows `news` once, as a flash message."""
        response = web.Response(status=303, headers={"Location": to})
        if news:
            flash = {"text": clip(news.in_language(self.language), MAX_FLASH_CHARACTERS), "tone": tone}
            if tone == "good":
                flash["done"] = self.request.path
            self.set_cookie(response, self._flash_cookie, self.calls.services.vault.seal(flash), seconds=60)
        return response

    def back(self, news: LocalizedText | None = None, tone: Tone = "good") -> web.Response:
        return self.redirect(self.came_from, news, tone)

    def set_cookie(self, response: web.StreamResponse, name: str, value: str, *, seconds: int) -> None:
        is_https = self.request.headers.get("Origin", "").startswith("https://")
        response.set_cookie(name, value, max_age=seconds, httponly=True, samesite="Lax", secure=is_https)

    @property
    def _flash_cookie(self) -> str:
        return f"{self.cookie_name}_flash"

    def _flash(self) -> Record | None:
        sealed = self.request.cookies.get(self._flash_cookie)
        with suppress(WrongKey):
            return self.calls.services.vault.open(sealed) if sealed and sealed.isascii() else None
        return None

    def _html(self, template: str, values: Mapping[str, object]) -> bytes:
        from bot.console.renderer import render  # jinja2 is loaded when first needed, in a thread.

        return render(self, template, values).encode(errors="replace")


def local_path(wanted: str) -> str:
    """`wanted` if it is a path on this site, else `/`. Browsers read `//host` and `/\\host` as another site."""
    is_ours = wanted.startswith("/") and wanted[1:2] not in ("/", "\\")
    return wanted if is_ours and wanted.isascii() and wanted.isprintable() else "/"


View = Callable[[ConsoleRequest], Awaitable[web.StreamResponse]]


@dataclass
class Routes:
    views: list[tuple[str, str, View]] = field(default_factory=list)

    def page(self, path: str) -> Callable[[View], View]:
        """Declares a GET view, which changes nothing. A `Refusal` becomes an error page."""
        return self._declare("GET", path)

    def action(self, path: str) -> Callable[[View], View]:
        """Declares a POST view. A `Refusal` is shown on the page that sent the form."""
        return self._declare("POST", path)

    def _declare(self, method: str, path: str) -> Callable[[View], View]:
        def declare(view: View) -> View:
            self.views.append((method, path, view))
            return view

        return declare

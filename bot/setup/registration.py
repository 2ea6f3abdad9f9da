"""Creates or extends an app by a QR code: the device flow (RFC 8628) of lark-oapi, and on Lark that of lark-cli.

The SDK's own `aregister_app` ends at the first failed poll, which would lose a confirmed app's credentials.
"""

import asyncio
import base64
import gzip
import json
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import aiohttp
import typer
from yarl import URL

from bot.setup import qr_code
from bot.setup.terminal import Terminal
from core.config.settings import ACCOUNT_HOSTS, Settings
from core.errors import Refusal
from core.home import Home, write_private
from core.language import LocalizedText
from core.lenient_json import JsonObject, as_list, as_object, as_text, object_in
from core.network import http_session
from feishu.transport import CALL_SECONDS, unreachable
from handlers.base.app_requirements import callbacks_to_ask_for, events_to_ask_for, scopes_to_ask_for
from handlers.base.user_scopes import user_scopes_to_ask_for

PATH = "/oauth/v1/app/registration"
BEGIN = {
    "action": "begin",
    "archetype": "PersonalAgent",
    "auth_method": "client_secret",
    "request_user_info": "open_id",
}
POLL_SECONDS, CODE_SECONDS = 5, 600
"""Defaults for the poll interval and the QR code's lifetime, if Feishu's answer does not give them."""
SLOW_DOWN_SECONDS = 5
RESIZE_SECONDS = 0.3

PENDING_FILE = "setup-scan"
"""Holds the device code until the new app is saved, so that an app confirmed after an interruption is not lost."""
PICTURE_FILE = "setup-code.png"

_NEW_APP = LocalizedText(
    en="\nThe platform's template adds scopes to ours, such as editing documents: the\npage lists them all."
    " In a browser, use this link:\n{url}",
    zh="\n平台的模板会附带一些权限（例如编辑文档），确认页会全部列出。\n"
    "也可以在浏览器里打开这个链接：\n{url}",
)
_OWNERSHIP = LocalizedText(
    en="Whoever confirms becomes the bot's owner. The link for a browser is above.",
    zh="扫码人将成为机器人的所有者。也可以用浏览器打开上方的链接。",
)
_MORE_SCOPES = LocalizedText(
    en="\nOpen this link in a browser as the app's owner, or scan its code:\n{url}",
    zh="\n请以应用所有者的身份，在浏览器里打开这个链接，或扫描它的二维码：\n{url}",
)
_OPENED = LocalizedText(en="Its code has been opened as a picture: {path}", zh="二维码已用图片打开：{path}")
_IN_A_FILE = LocalizedText(
    en="Its code is saved as {path}\nIt appears here if you enlarge or zoom out this window to {columns} by {rows}.",
    zh="二维码已保存为图片：{path}\n把窗口放大（或缩小字体）到 {columns} 列 {rows} 行，二维码就会显示在这里。",
)
_WAITING = LocalizedText(
    en="Scan it with {brand} and confirm, within {minutes} minutes. Ctrl-C cancels.",
    zh="请在 {minutes} 分钟内用{brand}扫码并确认。按 Ctrl-C 取消。",
)
_BRAND_NAMES = {
    "feishu": LocalizedText(en="Feishu", zh="飞书"),
    "lark": LocalizedText(en="Lark", zh=" Lark "),
}
_PICKED_UP = LocalizedText(en="The earlier QR code was confirmed.", zh="上一次的二维码已经确认。")
_ON_LARK = LocalizedText(
    en="That is a Lark account, so setup goes on with Lark.", zh="这是 Lark 账号，已切换到 Lark。"
)
_STILL_TRYING = LocalizedText(
    en="{host} does not answer. Still trying: the code stays valid.",
    zh="{host} 没有响应，正在重试，二维码仍然有效。",
)
_DENIED = LocalizedText(
    en="The request was declined, so nothing was changed. Run `larkwatch setup` to try again.",
    zh="请求被拒绝，没有任何改动。可以重新运行 `larkwatch setup`。",
)
_EXPIRED = LocalizedText(
    en="The QR code has expired: run `larkwatch setup` for a new one. {if_confirmed}",
    zh="二维码已过期，请重新运行 `larkwatch setup`。{if_confirmed}",
)
_REFUSED = LocalizedText(
    en="The registration failed ({reason}): try again, or create the app in the console. {if_confirmed}",
    zh="创建应用失败（{reason}）：请重试，或在开发者后台手动创建。{if_confirmed}",
)
_UNREACHABLE = LocalizedText(en="{error}", zh="无法访问 {host}，请检查网络和代理。（{error}）")
_IF_CONFIRMED = LocalizedText(
    en="If the app exists by now, find it at {console} and run `larkwatch setup --app-id ID`.",
    zh="如果应用已经创建，请到 {console} 找到它，再运行 `larkwatch setup --app-id ID`。",
)


@dataclass(frozen=True)
class NewApp:
    app_id: str
    app_secret: str = field(repr=False)
    domain: str
    owner_open_id: str | None


class NoAnswer(Exception):
    """The accounts host could not be reached, or its answer was not in Feishu's format."""


def accounts_hosts(settings: Settings) -> tuple[str, str]:
    """The host where the flow starts, and the one it moves to for a Lark account. A custom base URL is both."""
    if settings.domain in ACCOUNT_HOSTS:
        return ACCOUNT_HOSTS["feishu"], ACCOUNT_HOSTS["lark"]
    return settings.accounts_url, settings.accounts_url


def _brand_in(answer: JsonObject) -> str:
    return as_text(as_object(answer.get("user_info")).get("tenant_brand"))


def domain_of_new_app(domain: str, brand: str) -> str:
    return brand if domain in ACCOUNT_HOSTS and brand in ACCOUNT_HOSTS else domain


def if_confirmed(settings: Settings) -> LocalizedText:
    return _IF_CONFIRMED.format(console=f"{settings.open_url}/app")


def page_for(code: JsonObject, settings: Settings, brand: str) -> str:
    """The page that confirms a code. On Lark, the one that the answer names says that every code has expired."""
    given = urlsplit(code["verification_uri_complete"])
    if brand != "lark":
        return _with_query(given.geturl(), {"from": "sdk", "tp": "sdk"})
    user_code = as_text(code.get("user_code")) or parse_qs(given.query).get("user_code", [""])[0]
    return _with_query(f"{settings.open_url}/page/cli", {"user_code": user_code, "from": "cli"})


def link_for(page: str, settings: Settings, app_id: str | None) -> str:
    """The page, filled in with all that we ask for: for a new app, or for the one with `app_id`."""
    addons = {
        "scopes": {"tenant": scopes_to_ask_for(), "user": user_scopes_to_ask_for(settings.workspace_tools)},
        "events": {"items": {"tenant": events_to_ask_for()}},
        "callbacks": {"items": callbacks_to_ask_for()},
    }
    # An existing app does not need the template's scopes as well.
    asked = {"preset": False, **addons} if app_id else addons
    packed = gzip.compress(json.dumps(asked, separators=(",", ":")).encode(), mtime=0)
    encoded = base64.urlsafe_b64encode(packed).decode().rstrip("=")
    source = {"source": "python-sdk/larkwatch"}
    if app_id:
        return _with_query(page, source | {"addons": encoded, "clientID": app_id})
    return _with_query(page, source | {"name": "larkwatch", "addons": encoded, "createOnly": "true"})


def short_link_for(page: str) -> str:
    """A link whose code fits 80 by 24. It makes an app with the template's scopes only."""
    return _with_query(page, {"name": "larkwatch", "createOnly": "true"})


def _with_query(url: str, more: dict[str, str]) -> str:
    address = urlsplit(url)
    return address._replace(query=urlencode({**parse_qs(address.query), **more}, doseq=True)).geturl()


async def register(
    settings: Settings, home: Home, terminal: Terminal, brand: str, *, app_id: str | None = None
) -> NewApp:
    """Shows the QR code, waits for the scan, and returns the app that was confirmed. Raises `Refusal`."""
    try:
        return await _Scan(settings, home, terminal, brand, app_id).run()
    except NoAnswer as error:
        raise terminal.refusal(_UNREACHABLE.format(host=accounts_hosts(settings)[0], error=error)) from None
    except Refusal:
        if not app_id:
            await asyncio.to_thread(forget_scan, home)
        raise
    finally:
        await asyncio.to_thread((home.path / PICTURE_FILE).unlink, missing_ok=True)


def forget_scan(home: Home) -> None:
    (home.path / PENDING_FILE).unlink(missing_ok=True)


class _Scan:
    def __init__(
        self, settings: Settings, home: Home, terminal: Terminal, brand: str, app_id: str | None
    ) -> None:
        self._settings, self._home, self._terminal = settings, home, terminal
        self._chosen_brand, self._app_id = brand, app_id
        self._host, self._lark_host = accounts_hosts(settings)
        self._brand = ""
        self._answering = True

    async def run(self) -> NewApp:
        pending = self._home.path / PENDING_FILE
        if not self._app_id and (app := await self._earlier_app(pending)):
            self._terminal.say(_PICKED_UP)
            return app
        offered = await self._exchange({"action": "init"})
        if "client_secret" not in as_list(offered.get("supported_auth_methods")):
            raise self._refusal("unsupported_auth_method", "client_secret not in supported_auth_methods")
        on_lark = {"request_user_info": "open_id tenant_brand"} if self._chosen_brand == "lark" else {}
        code = await self._exchange(BEGIN | on_lark)
        if not code.keys() >= {"device_code", "verification_uri_complete"}:
            raise self._refusal(code.get("error"), code.get("error_description"))
        if not self._app_id:
            await asyncio.to_thread(write_private, pending, code["device_code"])
        lifetime = code.get("expires_in") or code.get("expire_in") or CODE_SECONDS
        page = page_for(code, self._settings, self._chosen_brand)
        link = link_for(page, self._settings, self._app_id)
        waiting = _WAITING.format(brand=_BRAND_NAMES[self._chosen_brand], minutes=round(lifetime / 60))
        is_shown = await asyncio.to_thread(self._show, link, short_link_for(page))
        if not self._app_id:
            self._terminal.say(_OWNERSHIP)
        self._terminal.say(waiting)
        drawing = None if is_shown else asyncio.create_task(self._draw_once_it_fits(link, waiting))
        try:
            return await self._wait_for_scan(
                code["device_code"], code.get("interval", POLL_SECONDS), lifetime
            )
        finally:
            if drawing:
                drawing.cancel()

    def _show(self, link: str, short: str) -> bool:
        """Returns whether a code is now in front of the person."""
        self._terminal.say((_MORE_SCOPES if self._app_id else _NEW_APP).format(url=link))
        picture = self._home.path / PICTURE_FILE
        if qr_code.fits(link):
            qr_code.draw(link)
            return True
        qr_code.save_picture(link, picture)
        if qr_code.has_desktop() and typer.launch(str(picture)) == 0:
            self._terminal.say(_OPENED.format(path=picture))
            return True
        if not self._app_id and qr_code.fits(short):
            qr_code.draw(short)
            return True
        columns, rows = qr_code.window_for(link)
        self._terminal.say(_IN_A_FILE.format(path=picture, columns=columns, rows=rows))
        return False

    async def _draw_once_it_fits(self, link: str, caption: LocalizedText) -> None:
        while True:
            await asyncio.sleep(RESIZE_SECONDS)
            if qr_code.fits(link):
                qr_code.draw(link)
                self._terminal.say(caption)
                return

    async def _earlier_app(self, pending: Path) -> NewApp | None:
        """The app of an interrupted run's code, if someone has confirmed that."""
        try:
            poll = {"action": "poll", "device_code": await asyncio.to_thread(pending.read_text)}
        except FileNotFoundError:
            return None
        answer = await self._exchange(poll)
        while answer.get("error") == "slow_down":
            await asyncio.sleep(SLOW_DOWN_SECONDS)
            answer = await self._exchange(poll)
        if not self._app_in(answer) and _brand_in(answer) == "lark":
            answer = await self._exchange(poll, self._lark_host)
            return self._app_in(answer, "lark")
        return self._app_in(answer, "")

    def _app_in(self, answer: JsonObject, known_brand: str = "") -> NewApp | None:
        if not (answer.get("client_id") and answer.get("client_secret")):
            return None
        owner = as_text(as_object(answer.get("user_info")).get("open_id"))
        return NewApp(
            answer["client_id"],
            answer["client_secret"],
            domain_of_new_app(self._settings.domain, _brand_in(answer) or known_brand),
            owner if re.fullmatch(r"ou_\w+", owner) else None,
        )

    async def _wait_for_scan(self, device_code: str, interval: float, lifetime: float) -> NewApp:
        deadline = time.monotonic() + lifetime
        while time.monotonic() < deadline:
            answer = await self._poll(device_code)
            error = answer.get("error")
            if app := self._app_in(answer, self._brand):
                return app
            if _brand_in(answer) == "lark" and not self._brand:
                self._host, self._brand = self._lark_host, "lark"
                if self._chosen_brand != "lark":
                    self._terminal.say(_ON_LARK)
                continue
            if error == "slow_down":
                interval += SLOW_DOWN_SECONDS
            elif error != "authorization_pending":
                raise self._refusal(error, answer.get("error_description"))
            await asyncio.sleep(interval)
        raise self._refusal("expired_token")

    def _refusal(self, error: object, description: object = None) -> Refusal:
        if error == "access_denied":
            return self._terminal.refusal(_DENIED)
        reason = ": ".join(filter(None, (as_text(error), as_text(description)))) or "?"
        problem = _EXPIRED if error == "expired_token" else _REFUSED
        return self._terminal.refusal(
            problem.format(reason=reason, if_confirmed=if_confirmed(self._settings))
        )

    async def _poll(self, device_code: str) -> JsonObject:
        try:
            answer = await self._exchange({"action": "poll", "device_code": device_code})
        except NoAnswer:
            if self._answering:
                self._terminal.say(_STILL_TRYING.format(host=self._host))
            self._answering = False
            return {"error": "authorization_pending"}
        self._answering = True
        return answer

    async def _exchange(self, form: dict[str, str], host: str | None = None) -> JsonObject:
        url = URL((host or self._host) + PATH)
        try:
            async with (
                http_session(url, timeout=aiohttp.ClientTimeout(CALL_SECONDS)) as http,
                http.post(url, data=form, allow_redirects=False) as response,
            ):
                answer = object_in(await response.read())
        except (aiohttp.ClientError, OSError) as error:
            raise NoAnswer(unreachable(url, error)) from None
        if answer is None or response.status >= 500:
            raise NoAnswer(
                f"{url.host} answered HTTP {response.status}, but not as Feishu does; check the domain and any proxy."
            )
        return answer

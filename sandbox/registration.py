"""Creating an app by scanning a QR code: the accounts host's device flow, and the person with the phone."""

import base64
import gzip
import re
import secrets
import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from urllib.parse import parse_qs, urlsplit

from aiohttp import web

from sandbox import scopes
from sandbox.errors import ClientRefusal
from sandbox.faults import Faults
from sandbox.state.configuration import CLICKS, MESSAGES
from sandbox.state.members import Member
from sandbox.state.tenant import Tenant
from sandbox.wire import Json, parse_object

ROUTE = "registration"
PATH = "/oauth/v1/app/registration"
PAGE = "/page/launcher"
CLI_PAGE = "/page/cli"
BEGIN = {"archetype": "PersonalAgent", "auth_method": "client_secret"}
ADDON_LISTS = {"scopes.tenant", "scopes.user", "events.items.tenant", "events.items.user", "callbacks.items"}

Brand = Literal["feishu", "lark"]


@dataclass
class Application:
    """One QR code's life."""

    user_code: str
    expires_at: datetime
    wants_open_id: bool
    state: Literal["pending", "approved", "denied", "collected"] = "pending"
    polled_at: datetime | None = None
    brand: Brand = "feishu"
    told_of_brand: bool = False


class Registration:
    def __init__(self, tenant: Tenant, faults: Faults) -> None:
        self._tenant, self._faults = tenant, faults
        self._applications: dict[str, Application] = {}
        self._keeps_template = True
        self.interval: float = 5
        self.lifetime = 600
        self.polls = 0
        self.needs_approval: set[str] = set()
        """The scopes that a scan leaves waiting for an administrator."""
        self.asked_for: dict[str, list[str]] = {}
        """The lists in the last scanned code, by path, such as `scopes.tenant`."""

    def mount(self, app: web.Application) -> None:
        app.router.add_post(PATH, self._serve)

    def approve(self, url: str, by: Member, *, brand: Brand = "feishu") -> None:
        """Scan and confirm. A new app is theirs, with the base template; the code's addons come on top."""
        tenant, configuration, link = self._tenant, self._tenant.configuration, urlsplit(url)
        if brand == "lark" and link.path == PAGE:
            raise ClientRefusal("link expired")  # As Lark's launcher is reported to say of any code.
        application, query = self._scan(url), parse_qs(link.query)
        application.state, application.brand = "approved", brand
        addons = self.asked_for if link.path == PAGE or tenant.quirks.cli_page_honours_addons else {}
        if query.get("clientID") != [tenant.app_id] or "createOnly" in query:
            tenant.owner_id, tenant.grants.enabled = by.open_id, set()
            tenant.scopes = set(scopes.BASE_TEMPLATE if self._keeps_template else ())
            configuration.events = {MESSAGES} if self._keeps_template else set()
            configuration.callbacks = {CLICKS} if self._keeps_template else set()
            configuration.callback_type = "websocket"
        added = set(addons.get("scopes.tenant", ())) - tenant.scopes
        tenant.scopes |= added - self.needs_approval
        configuration.pending_scopes |= added & self.needs_approval
        if tenant.grants.enabled is not None:
            tenant.grants.enabled |= set(addons.get("scopes.user", ()))
        configuration.events |= set(addons.get("events.items.tenant", ()))
        configuration.callbacks |= set(addons.get("callbacks.items", ()))

    def deny(self, url: str) -> None:
        self._scan(url).state = "denied"

    def expire(self) -> None:
        for application in self._applications.values():
            application.expires_at = self._tenant.clock.now()

    def _scan(self, url: str) -> Application:
        link = urlsplit(url)
        query = {name: values[0] for name, values in parse_qs(link.query).items()}
        found = next((a for a in self._applications.values() if a.user_code == query.get("user_code")), None)
        if link.path not in (PAGE, CLI_PAGE) or found is None:
            raise ClientRefusal("this is not a link that the platform gave out")
        if found.state != "pending" or self._tenant.clock.now() >= found.expires_at:
            raise ClientRefusal("this link is used or has expired")
        addons = _addons(query["addons"]) if "addons" in query else {}
        self._keeps_template = addons.pop("preset", True) is not False
        self.asked_for = _lists_in(addons, "")
        return found

    async def _serve(self, http: web.Request) -> web.Response:
        is_form = http.content_type == "application/x-www-form-urlencoded"
        form = {name: str(value) for name, value in (await http.post()).items()} if is_form else {}
        fault = self._faults.for_call(ROUTE)
        applied = self._answer(form, http.host) if fault and fault.after_applying else None
        if fault and fault.kind == "fail":
            return web.Response(status=fault.status or 502, text=f"<html>{fault.msg}</html>")
        if fault and fault.kind == "disconnect":
            if http.transport:
                http.transport.abort()
            return web.Response()
        if fault:
            await fault.released.wait()
        answer = applied or self._answer(form, http.host)
        return web.json_response(answer, status=400 if "error" in answer else 200)

    def _answer(self, form: dict[str, str], host: str) -> Json:
        self._tenant.changed()
        match form.get("action"):
            case "init":
                return {"supported_auth_methods": ["client_secret"]}
            case "begin" if BEGIN.items() <= form.items():
                return self._begin(host, wants_open_id="open_id" in form.get("request_user_info", "").split())
            case "poll":
                self.polls += 1
                return self._poll(self._applications.get(form.get("device_code", "")))
        return {"error": "invalid_request", "error_description": "a field of the form is missing or wrong"}

    def _begin(self, host: str, *, wants_open_id: bool) -> Json:
        device_code, user_code = secrets.token_urlsafe(24), secrets.token_hex(4).upper()
        expires_at = self._tenant.clock.now() + timedelta(seconds=self.lifetime)
        self._applications[device_code] = Application(user_code, expires_at, wants_open_id)
        return {
            "device_code": device_code,
            "user_code": user_code,
            "verification_uri_complete": f"http://{host}{PAGE}?user_code={user_code}",
            "interval": self.interval,
            "expires_in": self.lifetime,
        }

    def _poll(self, application: Application | None) -> Json:
        tenant, now = self._tenant, self._tenant.clock.now()
        if application is None or application.state == "collected":
            return {"error": "invalid_grant"}
        if now >= application.expires_at:
            return {"error": "expired_token"}
        previous, application.polled_at = application.polled_at, now
        if previous and now - previous < timedelta(seconds=self.interval):
            return {"error": "slow_down"}
        if application.state != "approved":
            return {"error": "access_denied" if application.state == "denied" else "authorization_pending"}
        user: Json = {"tenant_brand": application.brand}
        if application.brand == "lark" and not application.told_of_brand:
            # Feishu's host only points to Lark's, which this same address plays from the next poll on.
            application.told_of_brand, application.polled_at = True, None
            return {"error": "authorization_pending", "user_info": user}
        application.state = "collected"
        if application.wants_open_id:
            user["open_id"] = tenant.owner_id
        return {"client_id": tenant.app_id, "client_secret": tenant.app_secret, "user_info": user}


def _addons(encoded: str) -> Json:
    try:
        addons = parse_object(gzip.decompress(base64.urlsafe_b64decode(encoded + "==")))
    except (ValueError, OSError, EOFError, zlib.error):
        addons = None
    if addons is None or not re.fullmatch(r"[\w-]+", encoded):
        raise ClientRefusal("addons is not a gzipped JSON object in unpadded base64url")
    return addons


def _lists_in(value: object, path: str) -> dict[str, list[str]]:
    if isinstance(value, dict):
        parts = [_lists_in(item, f"{path}.{name}".lstrip(".")) for name, item in value.items()]
        return {name: names for part in parts for name, names in part.items()}
    if path in ADDON_LISTS and isinstance(value, list) and all(isinstance(n, str) and n for n in value):
        return {path: value}
    raise ClientRefusal(f"addons.{path} is not a list of names that the platform knows")

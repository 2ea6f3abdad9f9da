"""Authenticates a request by its bearer token, which decides the caller's role."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.protocol import API_PATH, RELOAD
from bot.web.origins import is_our_origin
from core.caller import Role, Scope
from handlers.agents.session_scope import scope_of
from handlers.base.node_info import own_tokens, role_on_another_node
from handlers.base.services import Services

SCOPE = web.RequestKey("scope", Scope)
Guarded = Callable[[web.Request, Role], Awaitable[web.StreamResponse]]


def refuse(status: int, sentence: str) -> web.Response:
    return web.json_response({"error": sentence}, status=status)


class Tokens:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._token_setting = services.settings.token
        self._roles = own_tokens(services.settings, services.home)

    def guard(self, handler: Guarded, *, sessions_too: bool = False) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            origin = request.headers.get("Origin")
            if origin and not is_our_origin(origin, request.host, self._services.settings):
                return refuse(403, "Requests from another site's pages are not accepted.")
            token = _bearer(request)
            if self._token_setting != (settings := self._services.settings).token:
                self._roles = await asyncio.to_thread(own_tokens, settings, self._services.home)
                self._token_setting = settings.token
            if role := self._role_of(token):
                return await handler(request, role)
            if request.path == f"{API_PATH}/{RELOAD}" and await self._is_in_token_file(token):
                # The command line cannot learn the running token from a config.toml that is changed or broken.
                return await handler(request, Role.OPERATOR)
            if sessions_too and token and (scope := await scope_of(self._services, token)):
                request[SCOPE] = scope
                return await handler(request, Role.SESSION)
            response = refuse(
                401, "Send a bearer token: `token` or `agent-token`, from larkwatch's home folder."
            )
            response.headers["WWW-Authenticate"] = "Bearer"
            return response

        return guarded

    async def _is_in_token_file(self, token: str) -> bool:
        return _is_same(token, await asyncio.to_thread(self._services.home.operator_token))

    def _role_of(self, token: str) -> Role | None:
        return next(
            (role for known, role in self._roles.items() if _is_same(token, known)), None
        ) or role_on_another_node(self._services.database, self._services.vault, token)


def _is_same(given: str, known: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), known.encode())


def _bearer(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""

"""Calls Feishu for a workspace tool: as the owner, within one module, or as the bot."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from core.caller import Caller
from core.clock import Clock
from core.config.tool_groups import Module
from core.errors import Refusal
from core.lenient_json import JsonObject, as_list, as_object, as_text
from feishu import sdk
from feishu.error_codes import NOT_GRANTED_BY_USER, USER_TOKEN_REJECTED
from feishu.errors import FeishuError
from feishu.transport import Request
from handlers.access.authority import check_may_act_as_owner
from handlers.base.services import Services
from handlers.workspace.oauth import grants
from handlers.workspace.oauth.tools import authorise
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.repositories import receipts

MAX_PAGES = 100
UNATTENDED_SECONDS = 5


class WorkspaceCallFailed(Refusal):
    """A call to Feishu failed. It had no effect, unless `error.maybe_applied`."""

    def __init__(self, error: FeishuError) -> None:
        super().__init__(str(error))
        self.error = error


@dataclass(frozen=True)
class WorkspaceClient:
    """Sends requests as the owner or the bot: one that the SDK built, or a `Request` for an endpoint that it lacks.

    A GET is retried briefly, and so is a call that is `repeatable`.
    """

    services: Services
    module: Module | None = None
    """The module of the owner's grant to use, or None to call as the bot."""
    until: datetime | None = None
    """How long a call may wait for the owner to authorise."""

    async def call(self, request: Any, *, repeatable: bool = False) -> Any:
        """Sends the request, and returns the response's `data` as the SDK's model."""
        try:
            return sdk.data_of(request, await self._send(sdk.request_of(request), repeatable))
        except FeishuError as error:
            raise WorkspaceCallFailed(error) from error

    async def call_json(self, request: Any, *, repeatable: bool = False) -> JsonObject:
        try:
            return as_object((await self._send(_as_request(request), repeatable)).get("data"))
        except FeishuError as error:
            raise WorkspaceCallFailed(error) from error

    async def pages(
        self, request: Any, *, limit: int | None = None, key: str = "items", in_body: bool = False
    ) -> tuple[list[Any], str | None]:
        """Fetches whole pages until it has `limit` items. Returns the items, and the next page's token if any."""
        items: list[Any] = []
        token = None
        for _ in range(MAX_PAGES):
            data = await self.call_json(_from_page(request, token, in_body), repeatable=True)
            items += as_list(data.get(key))
            # Calendar search gives a token and no `has_more`.
            following = as_text(data.get("page_token")) if data.get("has_more", True) else ""
            if not following or following == token:
                return items, None
            token = following
            if limit is not None and len(items) >= limit:
                break
        return items, token

    async def _send(self, request: Request, repeatable: bool) -> JsonObject:
        calls = self.services.feishu.calls
        send = calls.read if repeatable or request.method == "GET" else calls.write
        if self.module is None:
            return await send(request)
        token = await self._token(self.module)
        try:
            return await send(replace(request, user_token=token.value))
        except FeishuError as error:
            if error.code in USER_TOKEN_REJECTED:
                await grants.expire_token(self.services.clock, self.services.database, token)
            elif error.code == NOT_GRANTED_BY_USER:
                await grants.remove_module(self.services.database, token, self.module)
            else:
                raise
        return await send(replace(request, user_token=(await self._token(self.module)).value))

    async def _token(self, module: Module) -> grants.AccessToken:
        while not (token := await grants.token_for(self.services, module, until=self.until)):
            await authorise(self.services, [module], until=self.until)
        return token


async def as_owner(services: Services, caller: Caller, module: Module) -> WorkspaceClient:
    check_may_act_as_owner(caller, module)
    return WorkspaceClient(services, module, caller.expires_at)


def as_owner_unattended(services: Services, module: Module) -> WorkspaceClient:
    """Returns a client for a change that the owner has confirmed. It waits for a token refresh, but not a person."""
    return WorkspaceClient(services, module, services.clock.after(UNATTENDED_SECONDS))


def as_bot(services: Services) -> WorkspaceClient:
    return WorkspaceClient(services)


def _as_request(request: Any) -> Request:
    return request if isinstance(request, Request) else sdk.request_of(request)


def _from_page(request: Any, token: str | None, in_body: bool) -> Any:
    if token is None:
        return request
    first = _as_request(request)
    if in_body:
        return replace(first, body={**(first.body or {}), "page_token": token})
    return replace(first, query={**(first.query or {}), "page_token": token})


BEGUN = ""


async def at_most_once(
    clock: Clock, database: Database, caller: Caller, act: Callable[[], Awaitable[str]], *, doubt: str
) -> str:
    """Runs `act` at most once for a tool call, even if the call is retried, and returns the id of what it made.

    If the outcome is unknown, the refusal includes `doubt`, which says what may have happened and how to find out.
    """
    key = caller.key

    async def begin(tx: Transaction, key: str) -> str | None:
        if (earlier := await receipts.get(key)) is None:
            await receipts.add(tx, key, BEGUN, clock.now())
        return earlier

    if key and (earlier := await database.write(lambda tx: begin(tx, key))) is not None:
        if earlier == BEGUN:
            raise Refusal(f"An earlier try of this call was cut off. {doubt}")
        return earlier
    try:
        made = await act()
    except Refusal as refusal:
        if isinstance(refusal, WorkspaceCallFailed) and refusal.error.maybe_applied:
            raise Refusal(f"{refusal} {doubt}") from refusal
        if key:
            await database.write(lambda tx: receipts.delete(tx, key))
        raise
    if key:
        await database.write_with_retry(lambda tx: receipts.update(tx, key, made))
    return made

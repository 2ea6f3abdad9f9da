"""The owner's tokens: stored encrypted, refreshed ahead of time by one node, and used only once stored."""

import logging
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from core.clock import Clock
from core.config.tool_groups import Module
from core.errors import Refusal
from feishu.errors import FeishuError
from feishu.oauth import OAuthError, User, UserTokens
from handlers.base.audit import ChangedBy, record_change
from handlers.base.identity import Identity
from handlers.base.services import Services
from handlers.base.user_scopes import covered_by, join_modules, modules_in
from handlers.workspace.oauth.claims import CLAIM_SECONDS, still_claimed
from storage.db.database import Database
from storage.db.transaction import Transaction, bind
from storage.models import Grant
from storage.vault import Vault, WrongKey

log = logging.getLogger(__name__)

# Signalled when a grant changes or needs a refresh. It wakes `claims.process_due_rows`, which runs `refresh`, and
# any call that waits in `token_for`.
TOPIC = "grants"
REFRESH_AHEAD_SECONDS = 600
MARGIN_SECONDS = 60
"""A token is no longer used this long before it expires, so that it stays valid during a call."""
RETRY_SECONDS = (15, 60, 300, 1800)
AUTHORISE_AGAIN = frozenset({20008, 20010, 20024, 20026, 20037, 20064, 20066, 20073, 20074})
"""The refresh token is spent or another app's, its person is gone or has lost the app, or refreshing is off."""


@dataclass(frozen=True)
class AccessToken:
    grant_id: int
    sealed: str = field(repr=False)
    value: str = field(repr=False)


async def grant_for(identity: Identity, module: Module) -> Grant | None:
    grants = await Grant.filter(person=identity.owner or "").order_by("-id")
    return next((grant for grant in grants if module in modules_in(grant.modules)), None)


async def token_for(
    services: Services, module: Module, *, until: datetime | None = None
) -> AccessToken | None:
    """Returns the owner's token for a module, refreshed first if it has expired. None if the owner must authorise."""
    database = services.database
    while grant := await grant_for(services.identity, module):
        if grant.usable_until > services.clock.now() and (tokens := _decrypt_tokens(services.vault, grant)):
            return AccessToken(grant.id, grant.tokens, tokens["access"])
        await database.write(bind(_refresh_now, services.clock, grant))
        limit = services.clock.after(CLAIM_SECONDS)
        after = await database.wait_for(TOPIC, partial(_refresh_result, grant), min(limit, until or limit))
        if after is None:
            raise Refusal("The owner's authorisation is being refreshed: make the same call again.")
        if after:
            raise Refusal(f"The owner's authorisation could not be refreshed: try again soon. {after}")
    return None


async def store_grant(
    tx: Transaction, clock: Clock, vault: Vault, user: User, modules: list[Module], tokens: UserTokens
) -> None:
    """Stores a grant, and deletes those that it covers: usually all, since Feishu adds the scopes approved before."""
    reach = {*modules, *covered_by(tokens.scopes)}
    for earlier in await Grant.all():
        if earlier.person != user.open_id or reach.issuperset(modules_in(earlier.modules)):
            await tx.delete(earlier)
    by = ChangedBy.in_chat(user.open_id)
    await record_change(tx, clock, by, "grant", "allowed", "Feishu OAuth", after={"covers": sorted(reach)})
    await tx.create(
        Grant,
        person=user.open_id,
        name=user.name,
        modules=join_modules(reach),
        **_columns(clock, vault, tokens),
    )
    tx.signal(TOPIC)


async def expire_token(clock: Clock, database: Database, token: AccessToken) -> None:
    """Marks a rejected token as expired, unless another rejected call has already had it refreshed."""
    held = Grant.filter(id=token.grant_id, tokens=token.sealed)
    await database.write(lambda tx: tx.update(held, usable_until=clock.now()))


async def remove_module(database: Database, token: AccessToken, module: Module) -> None:
    async def narrow(tx: Transaction) -> None:
        if grant := await Grant.get_or_none(id=token.grant_id):
            rest = join_modules(set(modules_in(grant.modules)) - {module})
            await (tx.update(Grant.filter(id=grant.id), modules=rest) if rest else tx.delete(grant))

    await database.write(narrow)


async def refresh(services: Services, grant: Grant) -> None:
    """Refreshes a grant's tokens, or deletes the grant if it is no longer valid. The caller holds the claim."""
    columns = await _refreshed(services, grant)

    async def store(tx: Transaction) -> None:
        await (
            tx.update(still_claimed(grant), holder=None, **columns)
            if columns
            else tx.delete(still_claimed(grant))
        )
        tx.signal(TOPIC)

    await services.database.write_with_retry(store)


async def _refreshed(services: Services, grant: Grant) -> dict[str, Any] | None:
    """Asks Feishu for new tokens, and returns the columns to update. None if the grant is no longer valid."""
    refresh_token = _decrypt_tokens(services.vault, grant).get("refresh")
    if not refresh_token or grant.person != services.identity.owner:
        return None
    try:
        return _columns(services.clock, services.vault, await services.feishu.oauth.refresh(refresh_token))
    except FeishuError as error:
        if isinstance(error, OAuthError) and (
            error.code in AUTHORISE_AGAIN or error.error == "invalid_grant"
        ):
            log.warning("The owner will have to authorise again: %s", error)
            return None
        log.info("The owner's authorisation was not refreshed: %s", error)
        pause = RETRY_SECONDS[min(grant.failures, len(RETRY_SECONDS) - 1)]
        return {"failures": grant.failures + 1, "problem": str(error), "due_at": services.clock.after(pause)}


def _columns(clock: Clock, vault: Vault, tokens: UserTokens) -> dict[str, Any]:
    def ahead_by(seconds: int) -> datetime:
        return clock.now() + timedelta(seconds=max(tokens.seconds - seconds, tokens.seconds / 2))

    return {
        "tokens": vault.seal({"access": tokens.access, "refresh": tokens.refresh}),
        "scopes": " ".join(sorted(tokens.scopes)),
        "usable_until": ahead_by(MARGIN_SECONDS),
        "due_at": ahead_by(REFRESH_AHEAD_SECONDS if tokens.refresh else MARGIN_SECONDS),
        "failures": 0,
        "problem": None,
    }


def _decrypt_tokens(vault: Vault, grant: Grant) -> dict[str, str]:
    try:
        return vault.open(grant.tokens)
    except WrongKey:
        log.warning("The owner's tokens were encrypted with another key file")
        return {}


async def _refresh_now(tx: Transaction, clock: Clock, grant: Grant) -> None:
    await tx.update(still_claimed(grant).filter(holder=None, tokens=grant.tokens), due_at=clock.now())
    tx.signal(TOPIC)


async def _refresh_result(before: Grant) -> str | None:
    """Returns the next refresh's error, "" if it replaced or deleted the tokens, or None if it has not happened yet."""
    grant = await Grant.get_or_none(id=before.id)
    if not grant or grant.tokens != before.tokens:
        return ""
    return grant.problem if grant.failures > before.failures else None

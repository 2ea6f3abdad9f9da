"""Feishu's lists of the bot's groups and of their members, as last fetched."""

import asyncio
import logging
from collections.abc import Awaitable
from datetime import datetime, timedelta

from pydantic import BaseModel

from core.clock import Clock
from feishu.client import FeishuClient
from feishu.errors import FeishuError
from storage.db.transaction import Transaction
from storage.repositories import facts

log = logging.getLogger(__name__)

GROUPS_KEY = "groups of the bot"
MEMBERS_PREFIX = "members of "
TIMEOUT_SECONDS = 20
MAX_GROUPS_SEARCHED = 20
"""In how many of the most recently active groups we look for people. Each costs a call for every 100 members."""


class Listing(BaseModel, frozen=True):
    names: dict[str, str] = {}
    """Names by id."""
    listed_at: datetime | None = None
    problem: str | None = None
    """Why the latest attempt failed. The names are then those of the one before."""

    def is_newer_than(self, age: timedelta, now: datetime) -> bool:
        # A time in the future was recorded before the clock was set back.
        return self.listed_at is not None and abs(now - self.listed_at) < age


async def known_groups() -> Listing:
    return await facts.get(GROUPS_KEY, Listing) or Listing()


async def known_members(chat_id: str) -> Listing:
    return await facts.get(MEMBERS_PREFIX + chat_id, Listing) or Listing()


async def all_known_members() -> dict[str, Listing]:
    """By chat id."""
    return await facts.with_prefix(MEMBERS_PREFIX, Listing)


async def list_members(clock: Clock, feishu: FeishuClient, chat_id: str) -> Listing:
    return await _list(clock, feishu.chat_members(chat_id), await known_members(chat_id))


async def list_groups(clock: Clock, feishu: FeishuClient, *, with_members: bool) -> dict[str, Listing]:
    """Asks Feishu for the bot's groups, and perhaps for who is in them. The result is for `store_listings`."""
    groups = await _list(clock, feishu.groups(), await known_groups())
    searched = list(groups.names)[:MAX_GROUPS_SEARCHED] if with_members and not groups.problem else []
    members = await asyncio.gather(*(list_members(clock, feishu, chat_id) for chat_id in searched))
    return {GROUPS_KEY: groups} | {
        MEMBERS_PREFIX + chat_id: listing for chat_id, listing in zip(searched, members, strict=True)
    }


async def store_listings(tx: Transaction, listings: dict[str, Listing]) -> None:
    for key, listing in listings.items():
        await facts.set(tx, key, listing)


async def _list(clock: Clock, call: Awaitable[dict[str, str]], known: Listing) -> Listing:
    asked_at = clock.now()
    try:
        async with clock.timeout(TIMEOUT_SECONDS):
            return Listing(names=await call, listed_at=asked_at)
    except (FeishuError, TimeoutError) as error:
        problem = str(error) or "Feishu was too slow."
        log.info("Could not list groups or their members: %s", problem)
        return known.model_copy(update={"problem": problem})

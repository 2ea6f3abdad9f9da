"""The stored record of a gap: when it was, and a cursor for each chat and topic to read."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta

from pydantic import BaseModel

from core.address import Address
from core.clock import Clock
from core.config.settings import Settings
from feishu.client import FeishuClient
from feishu.messages import Message
from handlers.access.group_changes import current_pause
from handlers.access.group_settings import is_ordinary
from handlers.base.connectivity import OutageCause
from handlers.base.quota import ApiUsage
from handlers.base.services import Services
from handlers.group_watch.polling.intervals import backoff_delay
from handlers.group_watch.polling.state import load_snapshot
from storage.db import sql
from storage.db.transaction import Transaction
from storage.fields import to_microseconds
from storage.models import HistoryCursor
from storage.repositories import facts

STEADY_AFTER = timedelta(hours=1)
FREE_FLAPS = 3
MAX_READ_DELAY = timedelta(minutes=30)
LONG_GAP = timedelta(minutes=10)


class Gap(BaseModel):
    """A period in which events could not reach us.

    Gaps that follow each other before catching up is done are reported as one: the longest.
    """

    cause: OutageCause
    began_at: datetime
    ended_at: datetime
    back_at: datetime
    """When the first of the merged gaps ended."""
    last_event_id: int
    """The newest event's id when the gap was stored. Events that are found in history have higher ids."""
    too_busy: set[str] = set()
    """The chats of which only the newest messages were read."""
    left_out: int = 0
    """How many recently active chats and topics were not read, because there were too many."""

    @property
    def length(self) -> timedelta:
        return self.ended_at - self.began_at


class Coverage(BaseModel):
    first_heard_at: datetime
    """When events could first reach us. Earlier messages do not count as missed."""
    heard_until: datetime
    back_at: datetime | None = None
    flaps: int = 0
    read_at: datetime | None = None
    """When the latest round of reading was, or is, due."""
    gap: Gap | None = None
    scopes_named: set[str] = set()

    def plan_reading(self, length: timedelta, now: datetime) -> datetime:
        """Returns when to read history. Repeated short gaps back off, since Feishu's own resends cover them."""
        is_flap = length < LONG_GAP and self.back_at is not None and abs(now - self.back_at) < STEADY_AFTER
        self.back_at, self.flaps = now, self.flaps + 1 if is_flap else 0
        if self.flaps <= FREE_FLAPS or self.read_at is None:
            self.read_at = now
        elif self.read_at <= now:
            self.read_at = max(
                now, self.read_at + min(backoff_delay(self.flaps - FREE_FLAPS), MAX_READ_DELAY)
            )
        self.read_at = min(self.read_at, now + MAX_READ_DELAY)  # The clock may have been set back.
        return self.read_at


async def load_coverage(feishu: FeishuClient) -> Coverage | None:
    return await facts.get(_coverage_key(feishu), Coverage)


async def save_coverage(tx: Transaction, feishu: FeishuClient, coverage: Coverage) -> None:
    """Stores the coverage. Call it within the write that loaded it."""
    await facts.set(tx, _coverage_key(feishu), coverage)


def _coverage_key(feishu: FeishuClient) -> str:
    return f"coverage of {feishu.app_id}"


CHATS_ACTIVE_WITHIN = timedelta(days=7)
TOPICS_ACTIVE_WITHIN = timedelta(days=1)
MAX_CHATS = 100
MAX_TOPICS = 30
MAX_ROWS_SCANNED = 2000
MAX_LOOKBACK = timedelta(days=60)
"""How far back history is read at most. It is well within the time for which the inbox remembers a message's id."""
MAX_HOLD_TIME = timedelta(seconds=10)
OVER_BUDGET = "put off"
"""The `problem` of a cursor that waits for the budget."""


async def rewind_cursors(
    tx: Transaction,
    services: Services,
    since: datetime,
    *,
    due_at: datetime,
    refused: Sequence[Message],
    quiet_too: bool,
) -> int:
    """Marks recently active chats and topics as unread from `since`. Returns how many were left out as too many.

    It also marks the chats and topics of the `refused` messages, however quiet they had been, and with
    `quiet_too` all chats, since no resend will bring what was said there.
    """
    now = services.clock.now()
    active_since = None if quiet_too else since - CHATS_ACTIVE_WITHIN
    chats, topics = await _active_chats(services, active_since), await _active_topics(since)
    wanted = {cursor.id: cursor for cursor in (*chats[:MAX_CHATS], *topics[:MAX_TOPICS])}
    left_out = len(chats) + len(topics) - len(wanted)
    oldest_refused: dict[str, datetime] = {}
    for message in refused:
        cursor = _cursor_for(message)
        wanted.setdefault(cursor.id, cursor)
        written_at = (message.created_at or since) - timedelta(
            seconds=1
        )  # A resent message may predate the gap.
        oldest_refused[cursor.id] = min(written_at, oldest_refused.get(cursor.id, since))
    stored = {cursor.id: cursor for cursor in await HistoryCursor.all()}
    for cursor in (wanted | stored).values():
        if cursor.id not in wanted and not cursor.due_at:
            await tx.delete(cursor)
            continue
        # What could not be read last time is tried again, though not for ever.
        unread_since = min(cursor.unread_since or since, oldest_refused.get(cursor.id, since))
        cursor.unread_since = max(unread_since, since - CHATS_ACTIVE_WITHIN, now - MAX_LOOKBACK)
        cursor.gaps, cursor.failures, cursor.due_at = cursor.gaps + 1, 0, due_at
        cursor.held_until = now + MAX_HOLD_TIME if due_at <= now else None
        cursor.problem = cursor.lacks_scope = None
        await tx.save(cursor)
    return left_out


def _cursor_for(message: Message) -> HistoryCursor:
    """Returns a cursor for the message's topic, or else its chat. A chat's history leaves out replies in topics."""
    topic = message.root_id if message.thread_id and message.root_id != message.message_id else None
    return HistoryCursor(
        id=topic or message.chat_id,
        chat_id=message.chat_id,
        private=message.chat_type == "p2p",
        thread_id=message.thread_id if topic else None,
    )


async def _active_chats(services: Services, since: datetime | None) -> list[HistoryCursor]:
    """Returns cursors for the owner's chat, then for active chats, latest first. Polled groups are left out."""
    owner, oldest = services.identity.owner, to_microseconds(since) if since else 0
    rows = await sql.rows(
        "SELECT id, peer, COALESCE((SELECT received_at FROM event WHERE chat_id = chat.id"
        " ORDER BY event.id DESC LIMIT 1), 0) FROM chat ORDER BY id"
    )
    peers, spoken_at = {chat_id: peer for chat_id, peer, _ in rows}, await _last_spoken_at()
    active_at = {chat_id: max(heard_at, spoken_at.get(chat_id, 0)) for chat_id, _, heard_at in rows}
    owners = [chat_id for chat_id, peer in peers.items() if owner and peer == owner]
    recent = sorted((one for one in peers if active_at[one] >= oldest), key=lambda one: -active_at[one])
    polled = await _polled_groups(services.settings, services.clock, services.usage)
    return [
        HistoryCursor(id=chat_id, chat_id=chat_id, private=peers[chat_id] is not None)
        for chat_id in dict.fromkeys([*owners, *recent])
        if chat_id not in polled
    ]


async def _last_spoken_at() -> dict[str, int]:
    """Returns when the bot last sent to each chat. People answer a report or a reminder even in a quiet chat."""
    rows = await sql.rows(
        "SELECT chat_id, MAX(finished_at) FROM (SELECT chat_id, finished_at FROM delivery ORDER BY id DESC"
        " LIMIT ?) AS latest WHERE chat_id IS NOT NULL AND finished_at IS NOT NULL GROUP BY chat_id",
        MAX_ROWS_SCANNED,
    )
    return {row[0]: row[1] for row in rows}


async def _polled_groups(settings: Settings, clock: Clock, usage: ApiUsage) -> set[str]:
    """Returns the polled groups, or none while polling is stopped, since mentions there must still be found.

    Ordinary groups are left out too, since a poll passes over the quoted replies in which people ask there.
    """
    watch = await load_snapshot(settings, clock, usage)
    if not watch.allowance.calls_left or (await current_pause()).is_on:
        return set()
    return {one.group.id for one in watch.watched if not is_ordinary(one.group)}


async def _active_topics(since: datetime) -> list[HistoryCursor]:
    """Returns cursors for active topics: those in which someone asked, then those of alerts, each latest first."""
    rows = await sql.rows(
        "SELECT letter FROM (SELECT id, letter, queued_at, may_go_on FROM mail ORDER BY id DESC LIMIT ?) AS latest"
        " WHERE queued_at >= ? ORDER BY may_go_on DESC, id DESC",
        *(MAX_ROWS_SCANNED, since - TOPICS_ACTIVE_WITHIN),
    )
    topics: dict[str, HistoryCursor] = {}
    for (stored,) in rows:
        item = json.loads(stored)
        address = Address.model_validate(item["address"])
        if address.traits.is_chat and address.topic and address.topic.startswith("om_"):
            if address.topic not in topics:
                topics[address.topic] = HistoryCursor(
                    id=address.topic, chat_id=address.chat, private=address.private
                )
            topics[address.topic].thread_id = topics[address.topic].thread_id or item.get("thread_id")
    return list(topics.values())

"""Stores what a monitor posts, accepted or refused, as events, and tells the owner of refusals."""

import asyncio
import secrets
from datetime import timedelta

from pydantic import BaseModel

from core.clock import Clock
from core.language import LocalizedText
from core.secret_store import digest_of
from handlers.base.feature import Effects
from handlers.base.notices import notify_owner
from handlers.base.secret_urls import store_refusal
from handlers.base.services import Services
from handlers.group_watch.monitors.report import (
    MONITOR_MESSAGE,
    MONITOR_REPORTED,
    MONITOR_TESTED,
    ChatMessage,
    Entry,
    Report,
    Source,
    Trial,
)
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Event, Monitor, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision, Inbox, NewEvent

MONITOR = "monitor"
"""The `source` of a monitor's events."""
MONITOR_REFUSED = "larkwatch.monitor_refusal"
EVENT_TYPES = {Report: MONITOR_REPORTED, ChatMessage: MONITOR_MESSAGE, Trial: MONITOR_TESTED}
LAST_POST_PRECISION = timedelta(minutes=1)
REFUSED_TITLE = LocalizedText(
    en="A post from the monitor {name} was refused", zh="监控 {name} 的一次推送被拒绝"
)
WITH_STATUS = LocalizedText(en="HTTP {status}: {cause}", zh="HTTP {status}：{cause}")


async def find_monitor(secret: str) -> Monitor | None:
    return await sql.first(Monitor, "SELECT * FROM monitor WHERE digest = ?", digest_of(secret))


def source_of(monitor: Monitor) -> Source:
    return Source(monitor_id=monitor.id, monitor_name=monitor.name, chat_id=monitor.chat_id)


async def store_post(services: Services, monitor: Monitor, entries: list[Entry]) -> list[str]:
    """Stores an event for each entry, all in one commit, and returns their keys once that is durable.

    Every key is new, since a monitor repeats a firing alert with the very same bytes.
    """
    events = [
        NewEvent(
            f"{MONITOR}:{monitor.id}:{secrets.token_hex(12)}",
            EVENT_TYPES[type(entry)],
            MONITOR,
            monitor.chat_id,
            entry.model_dump(mode="json"),
        )
        for entry in entries
    ]
    await asyncio.gather(*map(services.inbox.store, events))
    now = services.clock.now()
    if not monitor.last_posted_at or abs(now - monitor.last_posted_at) >= LAST_POST_PRECISION:
        # The write goes ahead with nobody waiting for it, since the answer does not depend on it.
        query = "UPDATE monitor SET last_posted_at = ? WHERE id = ?"
        services.database.write(lambda tx: tx.change(query, now, monitor.id)).cancel()
    return [event.key for event in events]


class RefusedPost(BaseModel, frozen=True):
    monitor_id: int
    status: int
    cause: LocalizedText


async def record_refusal(
    clock: Clock, inbox: Inbox, monitor: Monitor, status: int, cause: LocalizedText
) -> None:
    refused = RefusedPost(monitor_id=monitor.id, status=status, cause=cause).model_dump(mode="json")
    key = f"{MONITOR}:{monitor.id}:refused:{status:d}"
    await store_refusal(clock, inbox, NewEvent(key, MONITOR_REFUSED, MONITOR, monitor.chat_id, refused))


async def on_refused_post(services: Services, event: Event) -> Effects:
    refused = RefusedPost.model_validate(event.payload)
    monitor = await Monitor.get(id=refused.monitor_id)
    cause = WITH_STATUS.format(status=refused.status, cause=refused.cause)
    detail = cause.in_language(services.settings.lang)

    async def record(tx: Transaction) -> Decision:
        await tx.update(Monitor.filter(id=monitor.id), last_refused_at=event.received_at, last_refusal=detail)
        # A sender that still has a removed URL loses its alerts. That is said once, since it may be meant.
        was_told = (
            monitor.removed_at and monitor.last_refused_at and monitor.last_refused_at >= monitor.removed_at
        )
        if not was_told:
            title = REFUSED_TITLE.format(name=monitor.name)
            await notify_owner(tx, services, f"monitor {monitor.id} refused", title, cause)
        return Decision(Outcome.REFUSED, Reason.HOOK_CALL_REFUSED, f"{monitor.name}, {detail}")

    return record

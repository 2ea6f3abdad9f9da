"""On every node: records that events can reach us, and stores a gap when they can again."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from feishu.client import FeishuClient
from feishu.events import MESSAGE_RECEIVED
from feishu.messages import Message
from handlers.base.connectivity import Outage
from handlers.base.services import Services
from handlers.chat.stale_requests import expire_held_requests, hold_stale_waiting
from handlers.group_watch.downtime.catch_up import CATCH_UP, said_to_us, written_at
from handlers.group_watch.downtime.gaps import (
    MAX_ROWS_SCANNED,
    Coverage,
    Gap,
    load_coverage,
    rewind_cursors,
    save_coverage,
)
from handlers.group_watch.polling.triggers import note_connection
from sessions.mailbox.store import HOSTED_MAIL
from storage.db import sql
from storage.db.errors import LeaseLost, StorageUnavailable
from storage.db.transaction import Transaction, bind
from storage.models import Event
from storage.repositories.inbox import INBOX

log = logging.getLogger(__name__)

HEARTBEAT_INTERVAL = timedelta(minutes=1)
OVERLAP = timedelta(minutes=5)
"""How long before a gap the reading starts, since a dead socket can go unnoticed for up to 40 s."""
RESENT_WITHIN = timedelta(hours=6)
"""How long we rely on Feishu to resend an event. Its last resend comes a little later than this."""


async def run_heartbeat(services: Services) -> None:
    hearing, clock = services.connectivity, services.clock
    recorded_at = clock.now()
    while True:
        if hearing.is_just_back():
            await _handle_reconnect(services)
            recorded_at = clock.now()
        elif hearing.is_connected and abs(clock.now() - recorded_at) >= HEARTBEAT_INTERVAL:
            try:
                await services.database.write(bind(_record_heartbeat, services.feishu, clock.now()))
            except StorageUnavailable:
                hearing.lose(Outage("storage", recorded_at))
            recorded_at = clock.now()
        else:
            await hearing.next_change()


async def confirm_stale_requests(
    tx: Transaction, services: Services, halted_since: datetime | None = None
) -> None:
    """Holds the waiting requests that grew old during downtime, until their senders confirm them.

    It runs before any turn begins. Time in which another node was up is not downtime.
    """
    if coverage := await load_coverage(services.feishu):
        since = max(coverage.heard_until, halted_since or coverage.heard_until)
        await hold_stale_waiting(tx, services, away_since=since)
        await expire_held_requests(tx, services.clock, services.sessions)


async def _handle_reconnect(services: Services) -> None:
    hearing, database = services.connectivity, services.database
    asleep_since, deafness = hearing.asleep_since, hearing.outage if hearing.is_connected else None

    async def store(tx: Transaction) -> list[Message]:
        refused = list(hearing.refused.values()) if deafness else []
        # Turns go on while Feishu is out of reach, but none can begin without the database.
        halted_since = deafness.since if deafness and deafness.cause == "storage" else asleep_since
        if halted_since:
            await confirm_stale_requests(tx, services, halted_since)
        if deafness:
            await _store_gap(tx, services, deafness, refused)
        return refused

    try:
        for message in await database.write_with_retry(store):
            del hearing.refused[message.message_id]
    except LeaseLost:
        raise
    except Exception:
        log.exception("A gap in service could not be stored, so what was missed will not be read")
        hearing.refused.clear()
    hearing.asleep_since = None
    if deafness:
        hearing.outage = None if hearing.is_connected else Outage("disconnected", services.clock.now())
        if hearing.refused:  # While the gap was being stored.
            hearing.note_refusal(None)
        if deafness.cause in ("asleep", "storage"):
            note_connection(services.database, True)  # Watched groups are read as after a reconnection.
    database.notifier.notify(INBOX)
    database.notifier.notify(HOSTED_MAIL)


async def _record_heartbeat(tx: Transaction, feishu: FeishuClient, now: datetime) -> None:
    coverage = await load_coverage(feishu) or Coverage(first_heard_at=now, heard_until=now)
    coverage.heard_until = now
    await save_coverage(tx, feishu, coverage)


async def _store_gap(
    tx: Transaction, services: Services, deafness: Outage, refused: Sequence[Message]
) -> None:
    now = services.clock.now()
    asked = await said_to_us(services, refused)
    if not (coverage := await load_coverage(services.feishu)):
        if not asked:
            await _record_heartbeat(tx, services.feishu, now)
            return
        coverage = Coverage(first_heard_at=now, heard_until=now)
    began_at = min(max(coverage.heard_until, deafness.since or coverage.heard_until), now)
    gap = coverage.gap
    if not gap:
        ((last_event_id,),) = await sql.rows("SELECT COALESCE(MAX(id), 0) FROM event")
        gap = Gap(cause=deafness.cause, began_at=now, ended_at=now, back_at=now, last_event_id=last_event_id)
    if now - began_at > gap.length:
        gap.cause, gap.began_at, gap.ended_at = deafness.cause, began_at, now
    since = await _unread_since(coverage, began_at)
    due_at, is_past_resends = coverage.plan_reading(now - began_at, now), now - since > RESENT_WITHIN
    gap.left_out = await rewind_cursors(
        tx, services, since, due_at=due_at, refused=asked, quiet_too=is_past_resends
    )
    coverage.gap, coverage.heard_until = gap, now
    await save_coverage(tx, services.feishu, coverage)
    tx.signal(CATCH_UP)
    log.info("Events reach us again, after %d s (%s)", (now - began_at).total_seconds(), deafness.cause)


async def _unread_since(coverage: Coverage, began_at: datetime) -> datetime:
    """Returns the time to read history from, by Feishu's clock. The last message shows how far ours was ahead."""
    earliest = min(coverage.first_heard_at, began_at)
    last = await sql.first(
        Event,
        "SELECT * FROM (SELECT * FROM event ORDER BY id DESC LIMIT ?) AS latest"
        " WHERE type = ? AND source != 'history' AND received_at <= ? ORDER BY id DESC LIMIT 1",
        *(MAX_ROWS_SCANNED, MESSAGE_RECEIVED, coverage.heard_until + OVERLAP),
    )
    if last and (written := written_at(last)) and (ahead := last.received_at - written) > OVERLAP / 2:
        began_at, earliest = min(began_at, coverage.heard_until - ahead), min(earliest, written)
    return max(began_at - OVERLAP, earliest)

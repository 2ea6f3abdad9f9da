"""The inbox: every event is committed here before it is acknowledged, and decided exactly once."""

import asyncio
import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from core.address import Address
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.fields import MICROSECOND, from_microseconds, storable, to_microseconds
from storage.models import Event, Outcome, Wait
from storage.reasons import Reason

# Signal topic: events may be ready to decide. Wakes `Router._start_lanes` in `handlers/base/router.py`.
INBOX = "inbox"
# Signal topic: an event's `due_at` changed. Wakes `Router._wake_when_due` in `handlers/base/router.py`.
DEFERRALS = "deferrals"
MAX_ROWS_PER_INSERT = 500
EVENTS_PER_QUERY = 128
COUNT_DUPLICATE = "DO UPDATE SET duplicates = event.duplicates + excluded.duplicates + 1"
NEXT_TO_DECIDE = (
    "outcome = 'pending' AND chat_id NOT IN (SELECT chat_id FROM history_cursor WHERE held_until > ?)"
    " AND COALESCE(due_at, 0) <= ? ORDER BY id LIMIT ?"
)
DEFERRED_IN_CHAT = "event INDEXED BY event_deferred WHERE due_at IS NOT NULL AND chat_id = ?"
KEPT_WHEN_MOVED = (
    "key, type, source, chat_id, payload, sealed, received_at, duplicates, outcome, reason, detail, sender_id,"
    " address, retried_at, due_at, order_key, deferred_at, attempts, wait_notice"
)


@dataclass(frozen=True, slots=True)
class NewEvent:
    key: str
    type: str
    source: str
    chat_id: str
    payload: dict[str, Any]
    sealed: str | None = None


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    reason: Reason
    detail: str | None = None
    """What the reason alone does not say, such as an error's text."""
    sender_id: str | None = None
    address: Address | None = None


@dataclass(frozen=True)
class Deferral:
    wait: Wait
    due_at: datetime
    order_key: str | None
    """Later events with this key wait for this one. None lets them go ahead."""
    cause: str | None
    sender_id: str | None
    address: Address | None


class AlreadyDecided(Exception):
    """The event was decided or put off by someone else first. Raising it rolls back this decision's effects."""


@dataclass
class _Arrivals:
    events: list[NewEvent] = field(default_factory=list)
    waiters: list[asyncio.Future[None]] = field(default_factory=list)

    def finish(self, commit: asyncio.Future[None]) -> None:
        error = commit.exception()
        for waiter in self.waiters:
            if waiter.cancelled():
                continue
            if error:
                waiter.set_exception(error)
            else:
                waiter.set_result(None)


class Inbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._arrivals: _Arrivals | None = None

    def store(self, event: NewEvent) -> asyncio.Future[None]:
        """Store an event. The future resolves once the event, or an earlier copy of it, is durable."""
        arrivals = self._arrivals or self._open_arrivals()
        arrivals.events.append(event)
        arrivals.waiters.append(asyncio.get_running_loop().create_future())
        return arrivals.waiters[-1]

    async def add(self, tx: Transaction, events: Sequence[NewEvent]) -> None:
        """Store events for the router."""
        for start in range(0, len(events), MAX_ROWS_PER_INSERT):
            await tx.change(*self._insert(events[start : start + MAX_ROWS_PER_INSERT]))
        tx.signal(INBOX, here_only=True)

    async def line_up(self, tx: Transaction, events: Sequence[Event | NewEvent]) -> None:
        """Put these at the end of the inbox in this order. Stored ones must still be pending."""
        for event in events:
            if isinstance(event, NewEvent):
                await tx.change(*self._insert([event]))
                continue
            for row in await tx.rows(
                f"DELETE FROM event WHERE id = ? AND outcome = 'pending' RETURNING {KEPT_WHEN_MOVED}",
                event.id,
            ):
                await tx.change(f"INSERT INTO event ({KEPT_WHEN_MOVED}) VALUES ({sql.slots(row)})", *row)

    async def add_inline(self, tx: Transaction, event: NewEvent) -> Event | None:
        """Store an event that the same write will decide. None if it is a duplicate."""
        query, *values = self._insert([event])
        (stored,) = await tx.models(Event, f"{query} RETURNING *", *values)
        return None if stored.duplicates else stored

    async def decide(self, tx: Transaction, event: Event, decision: Decision) -> str | None:
        """Store a decision, in the same write as its effects. Returns the event's `wait_notice`."""
        # Typed answers are kept only for the agent that will get them.
        keeps_answers = decision.outcome == Outcome.ACCEPTED
        decided = await tx.rows(
            "UPDATE event SET outcome = ?, reason = ?, detail = ?, decided_at = ?, sender_id = ?, address = ?,"
            " sealed = CASE WHEN ? THEN sealed END, due_at = NULL WHERE id = ? AND outcome = 'pending'"
            " RETURNING order_key, wait_notice",
            decision.outcome,
            decision.reason,
            decision.detail and decision.detail.encode(errors="replace").decode(),
            self._database.clock.now(),
            decision.sender_id,
            decision.address and decision.address.model_dump_json(exclude_defaults=True),
            keeps_answers,
            event.id,
        )
        if not decided:
            raise AlreadyDecided
        ((order_key, wait_notice),) = decided
        if order_key:
            await self._wake_next(tx, event.chat_id, order_key)
        return str(wait_notice) if wait_notice else None

    async def defer(self, tx: Transaction, event: Event, deferral: Deferral) -> None:
        """Leave an event pending, and out of the router's sight until it is due."""
        unchanged = "SELECT order_key FROM event WHERE id = ? AND outcome = 'pending' AND attempts = ?"
        if not (found := await sql.rows(unchanged, event.id, event.attempts)):
            raise AlreadyDecided
        await tx.change(
            "UPDATE event SET reason = ?, detail = ?, due_at = ?, order_key = ?, attempts = ?,"
            " deferred_at = COALESCE(deferred_at, ?), sender_id = COALESCE(?, sender_id),"
            " address = COALESCE(?, address) WHERE id = ?",
            deferral.wait,
            deferral.cause and storable(deferral.cause),
            deferral.due_at,
            deferral.order_key,
            event.attempts + (deferral.wait == Wait.DEFERRED),
            self._database.clock.now(),
            deferral.sender_id,
            deferral.address and deferral.address.model_dump_json(exclude_defaults=True),
            event.id,
        )
        if (former := found[0][0]) not in (None, deferral.order_key):
            await self._wake_next(tx, event.chat_id, former)
        tx.signal(DEFERRALS)

    async def note_wait_notice(self, tx: Transaction, event: Event, delivery_id: str) -> None:
        await tx.change("UPDATE event SET wait_notice = ? WHERE id = ?", delivery_id, event.id)

    async def pause_retries(self, tx: Transaction, chat_id: str, *, until: datetime) -> None:
        """Delay the chat's put-off events, so that none is due before `until`."""
        await tx.change(
            f"UPDATE event SET due_at = ? WHERE id IN (SELECT id FROM {DEFERRED_IN_CHAT} AND due_at < ?)",
            *(until, chat_id, until),
        )
        tx.signal(DEFERRALS)

    async def move_times_back(self, tx: Transaction, step: timedelta) -> None:
        """Move the times of put-off events back by `step`, after the clock was set back by that much."""
        await tx.change(
            "UPDATE event SET due_at = due_at - ?, deferred_at = deferred_at - ? WHERE due_at IS NOT NULL",
            *(step // MICROSECOND, step // MICROSECOND),
        )

    async def correct_future_times(self, tx: Transaction) -> None:
        """Make events due at once if their `deferred_at` is in the future, as after the clock was set back."""
        now = self._database.clock.now()
        await tx.change(
            "UPDATE event SET due_at = ?, deferred_at = ? WHERE due_at IS NOT NULL AND deferred_at > ?",
            *(now, now, now),
        )

    async def order_key_ahead(self, event: Event, order_key: str, *, root: str | None) -> str | None:
        """The `order_key` of the latest put-off event that this one must wait for, or None.

        That is an earlier event with the same `order_key`, or with the whole chat's, or the event with key `root`.
        """
        found = await sql.rows(
            f"SELECT order_key FROM {DEFERRED_IN_CHAT} AND id < ? AND order_key IS NOT NULL"
            " AND (order_key IN (?, chat_id) OR key = ?) ORDER BY id DESC LIMIT 1",
            *(event.chat_id, event.id, order_key, root),
        )
        return str(found[0][0]) if found else None

    async def first_in_line(self, chat_id: str, order_key: str) -> Event | None:
        query = f"SELECT * FROM {DEFERRED_IN_CHAT} AND order_key = ? ORDER BY id LIMIT 1"
        return await sql.first(Event, query, chat_id, order_key)

    async def deferred_in(self, chat_id: str, address: Address) -> list[Event]:
        """The events of one conversation that were put off."""
        events = await sql.models(Event, f"SELECT * FROM {DEFERRED_IN_CHAT} ORDER BY id", chat_id)
        # Not by the address's chat, which for a wiki page changes once its document is known.
        topic = address.of_conversation().topic
        return [one for one in events if one.address and one.address.of_conversation().topic == topic]

    async def next_due(self, *, after: datetime) -> datetime | None:
        ((due_at,),) = await sql.rows("SELECT MIN(due_at) FROM event WHERE due_at > ?", after)
        return None if due_at is None else from_microseconds(due_at)

    async def retry(self, tx: Transaction, event: Event) -> None:
        """Give an event that was set aside back to the router."""
        await tx.update(
            Event.filter(id=event.id, outcome__in=(Outcome.FAILED, Outcome.DISMISSED)),
            outcome=Outcome.PENDING,
            dismissed_at=None,
            reason=None,
            detail=None,
            decided_at=None,
            order_key=None,
            deferred_at=None,
            attempts=0,
            wait_notice=None,
            retried_at=self._database.clock.now(),
        )
        tx.signal(INBOX)

    async def requeue(self, tx: Transaction, event: Event, *, order_key: str) -> None:
        """Give a refused event back to the router. Later events with this `order_key` wait for it."""
        now = self._database.clock.now()
        await tx.update(
            Event.filter(id=event.id, outcome=Outcome.REFUSED),
            outcome=Outcome.PENDING,
            reason=Wait.IN_LINE,
            decided_at=None,
            due_at=now,
            order_key=order_key,
            deferred_at=now,
            attempts=0,
            wait_notice=None,
            retried_at=now,
        )
        tx.signal(INBOX, here_only=True)

    async def dismiss(self, tx: Transaction, event: Event) -> None:
        """Mark an event that was set aside as dismissed, so that it no longer needs attention."""
        await tx.update(
            Event.filter(id=event.id, outcome=Outcome.FAILED),
            outcome=Outcome.DISMISSED,
            dismissed_at=self._database.clock.now(),
        )

    async def pending(self, *, except_chats: Collection[str], most_chats: int) -> dict[str, list[Event]]:
        """The next events of the chats that have waited longest, unless put off or behind a read of history."""
        chats, now = list(except_chats), self._database.clock.now()
        rows = await sql.rows(
            f"SELECT * FROM event WHERE chat_id NOT IN ({sql.slots(chats)}) AND {NEXT_TO_DECIDE}",
            *chats,
            *(now, now, EVENTS_PER_QUERY),
        )
        by_chat: dict[str, list[Any]] = {}
        for row in rows:
            by_chat.setdefault(row["chat_id"], []).append(row)
        # Under a backlog most rows are of chats that must wait, and making models of those would be wasted.
        return {chat_id: sql.as_models(Event, by_chat[chat_id]) for chat_id in list(by_chat)[:most_chats]}

    async def pending_in(self, chat_id: str) -> list[Event]:
        query = f"SELECT * FROM event WHERE chat_id = ? AND {NEXT_TO_DECIDE}"
        now = self._database.clock.now()
        return await sql.models(Event, query, chat_id, now, now, EVENTS_PER_QUERY)

    async def find(self, key: str) -> Event | None:
        return await sql.first(Event, "SELECT * FROM event WHERE key = ?", key)

    async def _wake_next(self, tx: Transaction, chat_id: str, order_key: str) -> None:
        """Make only the next event in line due, so that a long line costs one attempt if the failure is not over."""
        first = await self.first_in_line(chat_id, order_key)
        if first and first.reason == Wait.IN_LINE:
            await tx.change("UPDATE event SET due_at = ? WHERE id = ?", self._database.clock.now(), first.id)
            tx.signal(DEFERRALS)

    def _open_arrivals(self) -> _Arrivals:
        arrivals = _Arrivals()

        def close(_: object = None) -> None:
            if self._arrivals is arrivals:
                self._arrivals = None

        async def insert(tx: Transaction) -> None:
            close()
            await (self._add_out_of_turn if self._database.backend.is_shared else self.add)(
                tx, arrivals.events
            )

        commit = self._database.write_intake(insert)
        commit.add_done_callback(close)
        commit.add_done_callback(arrivals.finish)
        self._arrivals = arrivals
        return arrivals

    async def _add_out_of_turn(self, tx: Transaction, events: Sequence[NewEvent]) -> None:
        """Insert new events without the write lock, and leave duplicates for the ordinary writer to count.

        Counting one here would lock a row that the writer may be deciding, and the two could deadlock.
        """
        database, repeats = self._database, list[NewEvent]()
        for start in range(0, len(events), MAX_ROWS_PER_INSERT):
            some = events[start : start + MAX_ROWS_PER_INSERT]
            new = {key for (key,) in await tx.rows(*self._insert(some, on_repeat="DO NOTHING RETURNING key"))}
            repeats += (event for event in some if event.key not in new)
        if repeats:
            # The write goes ahead with nobody waiting for it.
            tx.after_commit(lambda: database.write(lambda tx: self.add(tx, repeats)).cancel())
        tx.signal(INBOX, here_only=True)

    def _insert(
        self, events: Sequence[NewEvent], *, on_repeat: str = COUNT_DUPLICATE
    ) -> tuple[str, *tuple[object, ...]]:
        now = to_microseconds(self._database.clock.now())
        values: list[object] = []
        # PostgreSQL refuses a statement that holds one key twice.
        copies = Counter(event.key for event in events)
        for event in events:
            if not (count := copies.pop(event.key, 0)):
                continue
            values += (
                event.key,
                event.type,
                event.source,
                event.chat_id,
                json.dumps(event.payload),
                event.sealed,
                now,
                count - 1,
            )
        rows = ",".join(["(?,?,?,?,?,?,?,?,'pending')"] * (len(values) // 8))
        return (
            "INSERT INTO event (key, type, source, chat_id, payload, sealed, received_at, duplicates, outcome)"
            f" VALUES {rows} ON CONFLICT (key) {on_repeat}",
            *values,
        )


async def set_sealed(tx: Transaction, event_id: int, sealed: str | None) -> None:
    """Replace what the event holds encrypted."""
    await tx.change("UPDATE event SET sealed = ? WHERE id = ?", sealed, event_id)


async def wipe_sealed(tx: Transaction, event_ids: Sequence[int]) -> bool:
    """Erase the events' encrypted answers, and tell whether there were any."""
    query = f"UPDATE event SET sealed = NULL WHERE id IN ({sql.slots(event_ids)}) AND sealed IS NOT NULL"
    return await tx.change(query, *event_ids) > 0


async def rename_key(tx: Transaction, key: str, new_key: str, *, up_to_id: int) -> None:
    """Free an event's key, so that the next event with that key is no duplicate."""
    await tx.change("UPDATE event SET key = ? WHERE key = ? AND +id <= ?", new_key, key, up_to_id)

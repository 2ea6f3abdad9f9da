"""The outbox: everything that we say is stored first, then claimed and sent in order per conversation."""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from core.address import Address
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.fields import MICROSECOND, from_microseconds, to_microseconds
from storage.models import Delivery, DeliveryState

# Signal topic: a delivery may be ready to send. Wakes `OutboxWorker._start_lanes` in `handlers/delivery/worker.py`.
# Each delivery's `uid` is a topic too, which wakes `Outbox.result_of`.
OUTBOX = "outbox"
WAKES = "wakes"
"""A key that any content may have: a further topic to signal when its delivery ends."""
DELIVERY_PREFIX = "dl_"
ASIDE = " (aside)"
CLAIM_TIMEOUT = timedelta(minutes=10)
IS_HEAD = "id IN (SELECT MIN(id) FROM delivery WHERE state IN ('queued', 'sending') GROUP BY conversation)"


class Head(NamedTuple):
    """The next delivery of a conversation, with only the fields needed to choose among thousands."""

    id: int
    conversation: str
    chat: str
    is_private: bool
    waits_until: datetime | None
    """None if it is due."""
    asker: str | None
    """Who sent the event that it answers."""
    attempts: int
    in_doubt_since: datetime | None


def new_delivery_id() -> str:
    return DELIVERY_PREFIX + secrets.token_hex(10)


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._clock = database.clock

    async def add(
        self,
        tx: Transaction,
        address: Address,
        content: dict[str, Any],
        *,
        uid: str | None = None,
        event_id: int | None = None,
        awaited_until: datetime | None = None,
        updates: str | None = None,
        not_before: datetime | None = None,
        aside: bool = False,
    ) -> Delivery:
        """Queue a delivery. An update to a message replaces its queued updates, and is due no sooner than they were.

        What is `aside` waits in a line of its own, and so holds up nothing else in its conversation.
        """
        now = self._clock.now()
        due_at = not_before or now
        if updates:
            due_at = max([due_at, *(update.due_at for update in await self._supersede(tx, updates))])
        tx.signal(OUTBOX)
        return await tx.create(
            Delivery,
            uid=uid or new_delivery_id(),
            address=address,
            conversation=address.conversation + (ASIDE if aside else ""),
            content=content,
            updates=updates,
            event_id=event_id,
            created_at=now,
            awaited_until=awaited_until,
            state=DeliveryState.QUEUED,
            due_at=due_at,
        )

    async def link_parts(self, tx: Transaction, uids: Sequence[str]) -> None:
        """Record that these deliveries are the parts of one text, in this order."""
        if len(uids) < 2:
            return
        for number, uid in enumerate(uids, start=1):
            await tx.change(
                "UPDATE delivery SET part_of = ?, part_number = ?, part_count = ? WHERE uid = ?",
                *(uids[0], number, len(uids), uid),
            )

    async def cancel(self, tx: Transaction, uid: str) -> bool:
        """Drop a delivery that has not been tried yet, and tell whether it was one."""
        return bool(
            await tx.change(
                "UPDATE delivery SET state = 'dropped', finished_at = ?"
                " WHERE uid = ? AND +state = 'queued' AND attempts = 0",
                *(self._clock.now(), uid),
            )
        )

    async def rewrite(self, tx: Transaction, uid: str, content: dict[str, Any]) -> bool:
        """Change a delivery that has not been tried yet, and tell whether it was one."""
        untried = await sql.rows(
            "SELECT id FROM delivery WHERE uid = ? AND +state = 'queued' AND attempts = 0", uid
        )
        return bool(untried) and bool(await tx.update(Delivery.filter(id=untried[0]["id"]), content=content))

    async def release_updates(self, tx: Transaction, target: str) -> None:
        """End the hold on a card's updates."""
        await tx.change(
            "UPDATE delivery SET due_at = ? WHERE updates = ? AND state = 'queued' AND attempts = 0",
            self._clock.now(),
            target,
        )
        tx.signal(OUTBOX)

    async def has_updates_for(self, target: str) -> bool:
        """Whether an update to this card has yet to arrive."""
        return await Delivery.exists(updates=target, state__in=(DeliveryState.QUEUED, DeliveryState.SENDING))

    async def find(self, name: str) -> Delivery | None:
        """Find a delivery by its id, or by the id of the message that it became."""
        column = "uid" if name.startswith(DELIVERY_PREFIX) else "message_id"
        return await sql.first(Delivery, f"SELECT * FROM delivery WHERE {column} = ? LIMIT 1", name)

    async def parts_of(self, delivery: Delivery) -> list[Delivery]:
        """Every stored part of its text, in order. For most, that is only itself."""
        return (
            await Delivery.filter(part_of=delivery.part_of).order_by("part_number")
            if delivery.part_of
            else [delivery]
        )

    async def result_of(self, uid: str, *, until: datetime) -> Delivery:
        """The delivery once it has ended, or as it stands when the time is up."""
        latest: Delivery | None = None

        async def ended() -> Delivery | None:
            nonlocal latest
            latest = await self.find(uid)
            return None if latest and latest.is_pending else latest

        await self._database.wait_for(uid, ended, until)
        if latest is None:
            raise LookupError(uid)
        return latest

    async def heads(self, now: datetime) -> list[Head]:
        """The deliveries that are next in their conversations, oldest first."""
        rows = await sql.rows(
            "SELECT id, conversation, address LIKE '%\"private\":true%', due_at,"
            " (SELECT sender_id FROM event WHERE event.id = delivery.event_id), attempts, in_doubt_since"
            f" FROM delivery WHERE {IS_HEAD} ORDER BY id"
        )
        due_by = to_microseconds(now)
        return [
            Head(
                id=number,
                conversation=conversation,
                chat=conversation.partition("/")[0],
                is_private=bool(private),
                waits_until=from_microseconds(due) if due > due_by else None,
                asker=asker,
                attempts=attempts,
                in_doubt_since=None if doubt is None else from_microseconds(doubt),
            )
            for number, conversation, private, due, asker, attempts, doubt in rows
        ]

    async def claim(self, tx: Transaction, seen: Head) -> Delivery | None:
        """Record an attempt before it is made. Until it is known to have failed, it may have been applied."""
        now = self._clock.now()
        return await tx.first(
            Delivery,
            "UPDATE delivery SET state = 'sending', holder = ?, attempts = attempts + 1, due_at = ?,"
            " in_doubt_since = COALESCE(in_doubt_since, ?)"
            " WHERE id = ? AND attempts = ? AND state IN ('queued', 'sending') AND due_at <= ? RETURNING *",
            self._database.node,
            now + CLAIM_TIMEOUT,
            now,
            seen.id,
            seen.attempts,
            now,
        )

    async def postpone(
        self,
        tx: Transaction,
        claimed: Delivery,
        *,
        until: datetime,
        error: str,
        in_doubt_since: datetime | None,
    ) -> None:
        await self._end_claim(
            tx,
            claimed,
            "state = 'queued', due_at = ?, error = ?, in_doubt_since = ?",
            until,
            error,
            in_doubt_since,
        )

    async def finish(
        self,
        tx: Transaction,
        claimed: Delivery,
        state: DeliveryState,
        *,
        error: str | None = None,
        message_id: str | None = None,
        chat_id: str | None = None,
    ) -> None:
        await self._end_claim(
            tx,
            claimed,
            "state = ?, finished_at = ?, error = ?, message_id = ?, chat_id = ?",
            *(state, self._clock.now(), error, message_id, chat_id),
        )
        if topic := claimed.content.get(WAKES):
            tx.signal(topic)

    async def retry(
        self, tx: Transaction, given_up: Delivery, *, may_double: bool, content: dict[str, Any] | None = None
    ) -> None:
        """Queue a given-up delivery again under the same key.

        Unless it `may_double`, it keeps `in_doubt_since`, so that it is stopped once a resend could be a duplicate.
        """
        now = self._clock.now()
        keeps_doubt = given_up.may_have_arrived and not may_double
        await tx.update(
            Delivery.filter(id=given_up.id, state=given_up.state),
            state=DeliveryState.QUEUED,
            # Its people have had the apology once.
            content={
                name: value for name, value in (content or given_up.content).items() if name != "apology"
            },
            due_at=now,
            finished_at=None,
            error=None,
            in_doubt_since=given_up.in_doubt_since if keeps_doubt else None,
            retried_at=now,
            dismissed_at=None,
            may_be_doubled=may_double or given_up.may_be_doubled,
        )
        tx.signal(OUTBOX)

    async def dismiss(self, tx: Transaction, undelivered: Delivery) -> None:
        """Mark a queued or given-up delivery as dismissed. It keeps its content, and whether it may have arrived."""
        now = self._clock.now()
        doubt = {
            DeliveryState.QUEUED: undelivered.in_doubt_since,
            DeliveryState.UNCERTAIN: undelivered.in_doubt_since or undelivered.created_at,
        }.get(DeliveryState(undelivered.state))
        await tx.update(
            Delivery.filter(id=undelivered.id, state=undelivered.state),
            state=DeliveryState.DISMISSED,
            dismissed_at=now,
            finished_at=undelivered.finished_at or now,
            in_doubt_since=doubt,
        )
        tx.signal(undelivered.uid)
        tx.signal(OUTBOX)

    async def note_entity(self, tx: Transaction, delivery: Delivery, entity_id: str | None) -> None:
        """Store the id of the CardKit entity that shows the delivery's card, or None for an ordinary card."""
        await tx.change("UPDATE delivery SET entity_id = ? WHERE id = ?", entity_id, delivery.id)

    async def save_content(self, tx: Transaction, claimed: Delivery) -> bool:
        """Store a claimed delivery's content. False if another attempt has taken the delivery over."""
        claim = Delivery.filter(id=claimed.id, attempts=claimed.attempts, state=DeliveryState.SENDING)
        return await tx.update(claim, content=claimed.content) > 0

    async def pause_conversation(self, tx: Transaction, conversation: str, *, until: datetime) -> None:
        queued = Delivery.filter(state=DeliveryState.QUEUED, conversation=conversation)
        await tx.update(queued.filter(due_at__lt=until), due_at=until)

    async def move_times_back(self, tx: Transaction, step: timedelta) -> None:
        """Move the times of pending deliveries back by `step`, after the clock was set back by that much."""
        await tx.change(
            "UPDATE delivery SET due_at = due_at - ?, in_doubt_since = in_doubt_since - ?"
            " WHERE state IN ('queued', 'sending')",
            *(step // MICROSECOND, step // MICROSECOND),
        )

    async def correct_future_times(self, tx: Transaction) -> None:
        """Make deliveries due at once if their `created_at` is in the future, as after the clock was set back."""
        now = self._clock.now()
        await tx.change("UPDATE delivery SET due_at = ? WHERE state = 'queued' AND created_at > ?", now, now)

    async def recover(self, tx: Transaction, node: str) -> None:
        """Queue again, under the same key, the deliveries that a node was sending when it stopped."""
        await tx.update(
            Delivery.filter(state=DeliveryState.SENDING, holder=node),
            state=DeliveryState.QUEUED,
            holder=None,
            due_at=self._clock.now(),
        )

    async def _end_claim(self, tx: Transaction, claimed: Delivery, assignments: str, *values: object) -> None:
        await tx.change(
            f"UPDATE delivery SET holder = NULL, {assignments} WHERE id = ? AND attempts = ? AND state = 'sending'",
            *values,
            claimed.id,
            claimed.attempts,
        )
        tx.signal(claimed.uid)
        tx.signal_others(OUTBOX)  # The outbox worker may have moved to another node meanwhile.

    async def _supersede(self, tx: Transaction, target: str) -> list[Delivery]:
        superseded = await tx.models(
            Delivery,
            "UPDATE delivery SET state = 'superseded', finished_at = ? WHERE updates = ? AND state = 'queued'"
            " RETURNING *",
            self._clock.now(),
            target,
        )
        for update in superseded:
            tx.signal(update.uid)
        return superseded

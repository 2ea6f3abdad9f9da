"""Leases of batches. A returned batch may not arrive, so it is leased to its client until settled or released."""

import secrets
from collections.abc import Sequence

from core.caller import Caller, Client, ClientIdentity, Source
from core.experts import WATCH
from core.secret_store import digest_of
from sessions.mailbox.batches import MAX_BATCH_EVENTS, count_fitting
from sessions.mailbox.items import LeasedItem, MailboxItem, runs_in, source_of
from sessions.mailbox.store import Mailbox
from sessions.updates import (
    BatchHandedOver,
    BatchReturnedToMailbox,
    Listener,
    SettledUnread,
    SettledWithoutReply,
)
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Batch, BatchState, Mail, MailState
from storage.reasons import Release, Settlement
from storage.repositories import session_rows

OPEN = "state IN ('leaving', 'returned', 'read', 'abandoned', 'doubtful')"
# A conversation has one starter, so it keeps its order. Within a round, whoever has least waiting goes first.
SENDER = "PARTITION BY session.chat_id, session.starter"
ROUND_ROBIN_ORDER = f"ROW_NUMBER() OVER ({SENDER} ORDER BY mail.id), COUNT(*) OVER ({SENDER}), mail.id"


def stored_source(items: Sequence[MailboxItem]) -> str | None:
    source = source_of(items)
    return source.model_dump_json(exclude_defaults=True) if source else None


def source_in(batch: Batch | None) -> Source | None:
    return Source.model_validate_json(batch.source) if batch and batch.source else None


def answer_cursor(call_key: str) -> str:
    """The cursor of the batch that holds a blocking call's answer, the same for every try of that call."""
    return f"a_{digest_of(call_key)[:24]}"


class Leases:
    def __init__(self, database: Database, mailbox: Mailbox, listener: Listener) -> None:
        self._clock = database.clock
        self._mailbox = mailbox
        self._listener = listener

    async def available(self, client: Client, chat_id: str | None) -> list[Mail]:
        """The mail that this client may take, up to one more than fits in a batch. Alerts come last.

        It is the oldest first while all of it fits, and otherwise its senders take turns.
        """
        if chat_id:
            in_scope, scope = "session.chat_id = ?", [chat_id]
        else:
            in_scope, scope = (
                "session.chat_id NOT IN"
                " (SELECT chat_id FROM watcher WHERE id != ? AND chat_id IS NOT NULL AND listening_until IS NOT NULL)",
                [client.id],
            )
        waiting = (
            "FROM mail JOIN session ON session.id = mail.session_id"
            f" WHERE mail.state = 'waiting' AND session.runtime = ? AND {in_scope}"
            " AND session.id NOT IN (SELECT session_id FROM mail WHERE state = 'leased')"
        )
        values = (WATCH, *scope, MAX_BATCH_EVENTS + 1)
        oldest = await sql.models(
            Mail, f"SELECT mail.* {waiting} ORDER BY session.on_watch, mail.id LIMIT ?", *values
        )
        if count_fitting(oldest) == len(oldest):
            return oldest
        rows = await sql.rows(
            f"SELECT mail.id {waiting} ORDER BY session.on_watch, {ROUND_ROBIN_ORDER} LIMIT ?", *values
        )
        places = {row[0]: place for place, row in enumerate(rows)}
        chosen = await sql.models(Mail, f"SELECT * FROM mail WHERE id IN ({sql.slots(rows)})", *places)
        return sorted(chosen, key=lambda mail: places[mail.id])

    async def grant(
        self,
        tx: Transaction,
        client: Client,
        mails: Sequence[Mail],
        cursor: str,
        state: BatchState = BatchState.RETURNED,
        connection: str | None = None,
    ) -> tuple[Batch, list[LeasedItem]]:
        for mail in mails:
            mail.handovers += 1
        handed = [await self._mailbox.open(mail) for mail in mails]
        batch = await tx.create(
            Batch,
            source=stored_source([leased.item for leased in handed]),
            cursor=cursor,
            client_id=client.id,
            client_name=client.name,
            state=state,
            connection=connection,
            returned_at=self._clock.now(),
        )
        await tx.change(
            f"UPDATE mail SET state = 'leased', batch_id = ?, handovers = handovers + 1"
            f" WHERE id IN ({sql.slots(mails)})",
            batch.id,
            *(mail.id for mail in mails),
        )
        await session_rows.clear_told_to_wait(tx, [mail.session_id for mail in mails])
        if client.identity != ClientIdentity.HOSTED:
            items = [leased.item for leased in handed]
            await self._listener(tx, BatchHandedOver(list(zip(mails, items, strict=True))))
        return batch, handed

    async def grant_answer(self, tx: Transaction, caller: Caller, answer: Mail) -> Batch | None:
        """Lease a card's answer to the call that waited for it, unless a watch has taken it or it is settled.

        It stays reserved, so that its conversation is free for other clients.
        """
        if not await Mail.exists(id=answer.id, state=MailState.RESERVED):
            return None
        batch, _ = await tx.update_or_create(
            Batch,
            cursor=answer_cursor(caller.key or secrets.token_hex()),
            defaults={
                "client_id": caller.client.id,
                "client_name": caller.client.name,
                "blocking": True,
                "connection": caller.connection,
                "state": BatchState.RETURNED,
                "returned_at": self._clock.now(),
                "closed_at": None,
                "closed_because": None,
            },
        )
        await tx.change(
            "UPDATE mail SET batch_id = ?, handovers = handovers + 1 WHERE id = ?", batch.id, answer.id
        )
        return batch

    async def with_cursor(self, cursor: str) -> Batch | None:
        return await sql.first(Batch, "SELECT * FROM batch WHERE cursor = ?", cursor)

    async def held_by(self, client_id: str) -> list[Batch]:
        """The open batches that the client's watches returned."""
        return await sql.models(
            Batch, f"SELECT * FROM batch WHERE {OPEN} AND client_id = ? AND NOT blocking", client_id
        )

    async def awaiting(self, client: Client) -> list[Batch]:
        """All open batches of the client, and the card answers that an earlier client of its name left behind."""
        return await sql.models(
            Batch,
            f"SELECT * FROM batch WHERE {OPEN}"
            " AND (client_id = ? OR (blocking AND client_name = ? AND +state IN ('abandoned', 'doubtful')))",
            *(client.id, client.name),
        )

    async def open_answers(self) -> list[Batch]:
        return await sql.models(Batch, f"SELECT * FROM batch WHERE {OPEN} AND blocking")

    async def latest_of(self, client_id: str) -> Batch | None:
        return await sql.first(
            Batch,
            "SELECT * FROM batch WHERE client_id = ? AND NOT blocking ORDER BY id DESC LIMIT 1",
            client_id,
        )

    async def of_latest_turn(self, session_id: int) -> Batch | None:
        """The batch of a hosted session's latest turn that has started. For a retry or a report, that is an old one.

        A queued turn does not count, so a process that an ended turn left running gains no rights from it.
        """
        return await sql.first(
            Batch,
            "SELECT * FROM batch WHERE id = (SELECT batch_id FROM turn"
            " WHERE session_id = ? AND started_at IS NOT NULL ORDER BY id DESC LIMIT 1)",
            session_id,
        )

    async def limiting(self, session_id: int) -> Batch | None:
        """The batch whose rights a hosted session's call has.

        Between turns, the call is from work that any earlier turn left running, or from a report that is not yet
        stored as a turn. It then has the rights of the latest words that were not the owner's, if there are any.
        """
        if not await sql.rows(
            "SELECT 1 FROM turn WHERE session_id = ? AND state = 'running'", session_id
        ) and (
            others := await sql.first(
                Batch,
                "SELECT batch.* FROM turn JOIN batch ON batch.id = batch_id WHERE turn.session_id = ?"
                " AND started_at IS NOT NULL AND batch.source IS NOT NULL ORDER BY turn.id DESC LIMIT 1",
                session_id,
            )
        ):
            return others
        return await self.of_latest_turn(session_id)

    async def add_words(self, tx: Transaction, caller: Caller, source: Source) -> None:
        """Limit the caller's work to `source`'s rights, after someone else's words reached it in a call."""
        scope, client = caller.scope, caller.client
        if not (
            batch := await (self.of_latest_turn(scope.session_id) if scope else self.latest_of(client.id))
        ):
            batch, _ = await self.grant(tx, client, [], f"b_{secrets.token_hex(8)}")
            await self._close(tx, batch, BatchState.SETTLED, Settlement.BLOCKING_CALL)
        await self.limit(tx, batch.id, source)

    async def limit(self, tx: Transaction, batch_id: int, source: Source) -> None:
        """Give a batch that has the owner's rights those of `source` instead."""
        source = source.model_copy(update={"run_ids": runs_in(await self._mailbox.items_of(batch_id))})
        await tx.update(
            Batch.filter(id=batch_id, source=None), source=source.model_dump_json(exclude_defaults=True)
        )

    async def settle(self, tx: Transaction, batch: Batch, *, because: Settlement) -> None:
        rest = await self._mailbox.settle_batch(tx, batch.id, by=because)
        await self._close(tx, batch, BatchState.SETTLED, because)
        if rest and not batch.blocking:
            await self._listener(tx, SettledWithoutReply(rest))

    async def release(self, tx: Transaction, batch: Batch, *, because: Release) -> None:
        if await self._mailbox.release_batch(tx, batch.id):
            await self._close(tx, batch, BatchState.RELEASED, because)
            await self._listener(tx, BatchReturnedToMailbox(batch.id))
        else:
            await self._close(tx, batch, BatchState.SETTLED, Settlement.REPLY)

    async def release_unread(self, tx: Transaction, batch: Batch) -> None:
        """Release a batch that its client shows no sign of having read.

        Mail that was already repeated once for that reason is settled instead, so that nothing loops.
        """
        if twice := await self._mailbox.settle_repeated_unread(tx, batch.id):
            await self._listener(tx, SettledWithoutReply(twice))
            await self._listener(tx, SettledUnread(batch.client_name))
        await self.release(tx, batch, because=Release.UNCONFIRMED)

    async def mark(self, tx: Transaction, batches: Sequence[Batch], state: BatchState) -> None:
        """Set the state of open batches. A batch that is `DOUBTFUL` keeps that state."""
        if not batches:
            return
        await tx.change(
            f"UPDATE batch SET state = ? WHERE id IN ({sql.slots(batches)}) AND +{OPEN} AND +state != 'doubtful'",
            *(state, *(batch.id for batch in batches)),
        )

    async def mark_returned(self, tx: Transaction, cursor: str) -> None:
        """Record that the result that carries the batch has been written to its client."""
        await tx.update(Batch.filter(cursor=cursor, state=BatchState.LEAVING), state=BatchState.RETURNED)

    async def reset_source(self, tx: Transaction, batch_id: int, items: Sequence[MailboxItem]) -> None:
        """Set the source of a batch that runs again, so that it has the rights of the items left in it."""
        await tx.update(Batch.filter(id=batch_id), source=stored_source(items))

    async def correct_future_time(self, tx: Transaction, event_id: int) -> None:
        """Move the `returned_at` of the event's batch back to now, if it is later because the clock was set back."""
        now = self._clock.now()
        await tx.change(
            "UPDATE batch SET returned_at = ? WHERE returned_at > ?"
            " AND id IN (SELECT batch_id FROM mail WHERE event_id = ?)",
            *(now, now, event_id),
        )

    async def _close(
        self, tx: Transaction, batch: Batch, state: BatchState, because: Settlement | Release
    ) -> None:
        await tx.change(
            "UPDATE batch SET state = ?, closed_at = ?, closed_because = ? WHERE id = ?",
            *(state, self._clock.now(), because, batch.id),
        )

"""The watch: settle what the client was given before, wait for mail, and lease it the next batch."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from core.caller import Caller, Client, ClientIdentity
from core.errors import Refusal
from sessions.attached.presence import (
    CLIENT_IDLE_TIMEOUT,
    PAUSE_AFTER_CANCEL,
    PAUSE_BETWEEN_WATCHES,
    Presence,
)
from sessions.mailbox.batches import by_rights, count_fitting, ready_at
from sessions.mailbox.items import LeasedItem
from sessions.mailbox.leases import Leases, answer_cursor
from sessions.mailbox.store import MAIL
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Batch, BatchState
from storage.reasons import Release, Settlement

MAX_WRITE_SECONDS = 5
MAX_OVERRUN = timedelta(seconds=5)
NO_BATCH = "c_none"
"""The cursor of a client that has had no batch. Passing it says that no batch returned since then has arrived."""


@dataclass(frozen=True)
class LeasedBatch:
    """The result of a watch. It has no items if the watch timed out or a newer one replaced it."""

    items: Sequence[LeasedItem] = ()
    cursor: str | None = None
    superseded: bool = False


@dataclass(frozen=True)
class _Call:
    caller: Caller
    chat_id: str | None
    until: datetime
    cursor: str
    over: asyncio.Event
    """Set once we know whether its result went out."""
    tells_other_nodes: bool
    """Whether to store that the result is not yet sent. Otherwise a watch on another node would take it as received."""


class Watch:
    def __init__(self, database: Database, leases: Leases, presence: Presence, *, quiet: timedelta) -> None:
        self._database = database
        self._clock = database.clock
        self._leases = leases
        self._presence = presence
        self.quiet = quiet
        self._on_its_way: dict[str, _Call] = {}
        """By client: the call whose batch is leased but not yet written to its socket."""

    async def next_batch(
        self, caller: Caller, *, chat_id: str | None, timeout: timedelta, cursor: str | None
    ) -> LeasedBatch:
        until = caller.deadline(self._clock.now() + timeout)
        unproven = cursor is None and caller.cursor is None and bool(self._database.roster.others_online)
        call = _Call(caller, chat_id, until, f"c_{secrets.token_hex(6)}", asyncio.Event(), unproven)
        await self._await_earlier_result(caller)
        if unproven:
            await self._await_result_elsewhere(caller.client.id)
        caller.afterwards(lambda returned: self._finish(call, returned))
        with self._database.notifier.listen(MAIL) as woken:
            outcome = await self._database.write(lambda tx: self._begin(tx, call, cursor))
            while not isinstance(outcome, LeasedBatch):
                await self._clock.wait(woken, until=outcome)
                woken.clear()
                outcome = await self._database.write(lambda tx: self._look_again(tx, call))
            return outcome

    async def note_call(self, caller: Caller) -> None:
        """Record a call other than a watch, which shows that its client has read what it was given."""
        await self._await_earlier_result(caller)
        # A retry of the call that was given an answer shows that the answer did not arrive.
        retried = caller.key and answer_cursor(caller.key)

        async def newly_read() -> list[Batch]:
            return [
                batch
                for batch in await self._leases.awaiting(caller.client)
                if (
                    batch.blocking
                    or (caller.client.identity == ClientIdentity.NAME and batch.state != BatchState.READ)
                )
                and batch.cursor != retried
                and (_is_same_process(caller, batch) or _may_be_same_process(caller, batch))
            ]

        async def note(tx: Transaction) -> None:
            for batch in await newly_read():
                if batch.blocking:
                    await self._leases.settle(tx, batch, because=Settlement.BLOCKING_CALL)
                else:
                    await self._leases.mark(tx, [batch], BatchState.READ)

        if caller.client.id not in self._on_its_way and await newly_read():
            await self._database.write(note)

    async def note_start(self, client: Client) -> None:
        """Mark a sessionless client's batches as abandoned when it connects: a new process has not read them."""
        await self._mark_all(client, BatchState.ABANDONED)

    async def doubt_last_result(self, client: Client) -> None:
        """Mark the client's batches as doubtful, after it cancelled a call whose result was already being sent."""
        await self._mark_all(client, BatchState.DOUBTFUL)

    async def _mark_all(self, client: Client, state: BatchState) -> None:
        async def mark(tx: Transaction) -> None:
            held = [batch for batch in await self._leases.awaiting(client) if batch.client_id == client.id]
            await self._leases.mark(tx, held, state)

        await self._database.write(mark)

    async def _await_earlier_result(self, caller: Caller) -> None:
        if earlier := self._on_its_way.get(caller.client.id):
            # If it is still stuck after this, `_begin` treats its batch as lost.
            with suppress(TimeoutError):
                async with self._clock.timeout(MAX_WRITE_SECONDS):
                    await earlier.over.wait()

    async def _await_result_elsewhere(self, client_id: str) -> None:
        async def has_left() -> bool | None:
            return None if await Batch.exists(client_id=client_id, state=BatchState.LEAVING) else True

        await self._database.wait_for(_topic(client_id), has_left, self._clock.after(MAX_WRITE_SECONDS))

    async def _begin(self, tx: Transaction, call: _Call, cursor: str | None) -> LeasedBatch | datetime:
        client = call.caller.client
        for passed in {cursor, call.caller.cursor}:
            batch = await self._leases.with_cursor(passed) if passed else None
            if batch and batch.state != BatchState.SETTLED:
                await self._leases.settle(tx, batch, because=Settlement.CURSOR)
            elif not batch and passed and passed == cursor != NO_BATCH:
                raise Refusal(
                    "`cursor` is not one that a watch returned: pass the last one as it was, or none."
                )
        # A client that names the last batch that it got has also told us which ones it did not get.
        names_its_batches = cursor is not None or call.caller.cursor is not None
        for batch in await self._leases.awaiting(client):
            passed_over = not batch.blocking and (names_its_batches or client.id in self._on_its_way)
            if passed_over or batch.state in (BatchState.LEAVING, BatchState.DOUBTFUL):
                await self._leases.release(tx, batch, because=Release.UNCONFIRMED)
            elif batch.state == BatchState.READ or _is_same_process(call.caller, batch):
                await self._leases.settle(
                    tx, batch, because=Settlement.BLOCKING_CALL if batch.blocking else Settlement.NEXT_WATCH
                )
            else:
                await self._leases.release_unread(tx, batch)
        await self._presence.start_watch(
            tx, client, chat_id=call.chat_id, cursor=call.cursor, until=call.until
        )
        return await self._collect(tx, call)

    async def _look_again(self, tx: Transaction, call: _Call) -> LeasedBatch | datetime:
        if await self._presence.is_current(call.caller.client, call.cursor):
            return await self._collect(tx, call)
        return LeasedBatch(superseded=self._clock.now() < call.until)

    async def _collect(self, tx: Transaction, call: _Call) -> LeasedBatch | datetime:
        """Lease the next batch if one is ready. Returns the watch's result, or the time at which to look again."""
        client, now = call.caller.client, self._clock.now()
        # After a laptop's sleep the client has long given up, and would drop whatever we returned.
        overslept = call.caller.expires_at is not None and now > call.caller.expires_at + MAX_OVERRUN
        waiting = [] if overslept else await self._leases.available(client, call.chat_id)
        batches = by_rights(waiting)
        # If more is waiting than fits in one batch, do not wait for a pause.
        quiet = self.quiet if count_fitting(waiting) == len(waiting) else timedelta()
        times = [min(ready_at(batch, quiet=quiet, now=now), call.until) for batch in batches]
        if (due := min(times, default=call.until)) > now:
            return due
        if not waiting:
            await self._presence.end_watch(tx, client, call.cursor, back_within=PAUSE_BETWEEN_WATCHES)
            return LeasedBatch()
        mails = next(batch for batch, ready in zip(batches, times, strict=True) if ready <= now)
        state = BatchState.LEAVING if call.tells_other_nodes else BatchState.RETURNED
        _, items = await self._leases.grant(
            tx, client, mails[: count_fitting(mails)], call.cursor, state, call.caller.connection
        )
        await self._presence.end_watch(tx, client, call.cursor, back_within=CLIENT_IDLE_TIMEOUT)
        self._on_its_way[client.id] = call
        return LeasedBatch(items, call.cursor)

    async def _finish(self, call: _Call, returned: bool) -> None:
        client = call.caller.client

        async def release_batch(tx: Transaction) -> None:
            batch = await self._leases.with_cursor(call.cursor)
            if batch and batch.closed_at is None:
                await self._leases.release(tx, batch, because=Release.CANCELLED)
            await self._presence.end_watch(tx, client, call.cursor, back_within=PAUSE_AFTER_CANCEL)
            tx.signal_others(_topic(client.id))

        async def confirm(tx: Transaction) -> None:
            await self._leases.mark_returned(tx, call.cursor)
            tx.signal_others(_topic(client.id))

        if not returned:
            await self._database.write_with_retry(release_batch)
        elif call.tells_other_nodes and self._on_its_way.get(client.id) is call:
            await self._database.write_with_retry(confirm)
        if self._on_its_way.get(client.id) is call:
            del self._on_its_way[client.id]
        call.over.set()


def _is_same_process(caller: Caller, batch: Batch) -> bool:
    """Whether the caller is the very process to which the batch's result was written."""
    if batch.client_id != caller.client.id or batch.state in (BatchState.LEAVING, BatchState.DOUBTFUL):
        return False
    # A client uses a connection again only once it has read the whole of the last response.
    return caller.client.identity != ClientIdentity.NAME or (
        bool(caller.connection) and caller.connection == batch.connection
    )


def _may_be_same_process(caller: Caller, batch: Batch) -> bool:
    return batch.client_id == caller.client.id and batch.state == BatchState.RETURNED


def _topic(client_id: str) -> str:
    return f"result for {client_id}"

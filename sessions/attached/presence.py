"""Which clients are attached, and what happens to their leases when they go."""

from datetime import datetime, timedelta

from core.caller import Client, ClientIdentity
from sessions.mailbox.leases import Leases
from sessions.mailbox.store import MAIL
from sessions.updates import ClientLeft, Listener, ListenerLost
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.fields import MICROSECOND
from storage.models import BatchState, Watcher
from storage.reasons import Release, Settlement

# Signal topic: a client may expire sooner than expected. Wakes `Presence.run` below.
PRESENCE = "presence"
CLIENT_IDLE_TIMEOUT = timedelta(minutes=30)
PAUSE_BETWEEN_WATCHES = timedelta(minutes=2)
"""How long a client still counts as attached after an empty watch, since a model takes a while to call again."""
PAUSE_AFTER_CANCEL = timedelta(seconds=10)
RECONNECT_TIMEOUT = timedelta(seconds=30)
MIN_HEARTBEAT_INTERVAL = timedelta(minutes=1)
"""A client's activity is stored at most this often. Most signs of life come much closer together."""
LAPSING = "NOT waiting AND COALESCE(listening_until, 0) < ?"


class Presence:
    def __init__(self, database: Database, leases: Leases, listener: Listener) -> None:
        self._database = database
        self._clock = database.clock
        self._leases = leases
        self._listener = listener
        self._next_check: datetime | None = None
        self._started_at = self._clock.now()

    async def run(self) -> None:
        await self._database.run_worker(PRESENCE, lambda: self._database.write(self._expire))

    async def is_attended(self, chat_id: str) -> bool:
        return bool(
            await sql.rows(
                "SELECT 1 FROM watcher WHERE listening_until > ? AND (chat_id IS NULL OR chat_id = ?) LIMIT 1",
                self._clock.now(),
                chat_id,
            )
        )

    async def start_watch(
        self, tx: Transaction, client: Client, *, chat_id: str | None, cursor: str, until: datetime
    ) -> None:
        """Record that the client is watching. Its earlier watch finds that the cursor has changed, and ends."""
        watch = (
            client.name,
            self._database.node,
            cursor,
            until + PAUSE_BETWEEN_WATCHES,
            until + CLIENT_IDLE_TIMEOUT,
        )
        # The usual case, which concerns no other watch: the last one is over, and had the same scope.
        if not await tx.change(
            "UPDATE watcher SET name = ?, node = ?, cursor = ?, listening_until = ?, expires_at = ?, waiting = TRUE"
            " WHERE id = ? AND NOT waiting AND COALESCE(chat_id, '') = ?",
            *(*watch, client.id, chat_id or ""),
        ):
            await tx.change(
                "INSERT INTO watcher (name, node, cursor, listening_until, expires_at, id, tie, chat_id, waiting)"
                " VALUES (?,?,?,?,?,?,?,?,TRUE) ON CONFLICT (id) DO UPDATE SET name = excluded.name,"
                " node = excluded.node, chat_id = excluded.chat_id, cursor = excluded.cursor,"
                " listening_until = excluded.listening_until, expires_at = excluded.expires_at, waiting = TRUE",
                *(*watch, client.id, client.identity, chat_id),
            )
            tx.signal(MAIL)
        self._check_by(tx, until + PAUSE_BETWEEN_WATCHES)

    async def is_current(self, client: Client, cursor: str) -> bool:
        return bool(await sql.rows("SELECT 1 FROM watcher WHERE id = ? AND cursor = ?", client.id, cursor))

    async def end_watch(
        self, tx: Transaction, client: Client, cursor: str, *, back_within: timedelta
    ) -> None:
        """Record that the watch is over, and when the client should be back. Does nothing if a newer one has begun."""
        now = self._clock.now()
        await tx.change(
            "UPDATE watcher SET waiting = FALSE, listening_until = ?, expires_at = ? WHERE id = ? AND cursor = ?",
            *(now + back_within, now + CLIENT_IDLE_TIMEOUT, client.id, cursor),
        )
        self._check_by(tx, now + back_within)

    async def saw(self, client: Client, *, at_work: bool = False) -> None:
        """Record a sign of life, which keeps the client's leases.

        A call is `at_work`: unlike an open connection, it also shows that an agent with a batch is still attached.
        """
        until = self._clock.now() + CLIENT_IDLE_TIMEOUT
        stale = until - MIN_HEARTBEAT_INTERVAL
        found = await sql.rows(
            f"SELECT expires_at < ?, {LAPSING} FROM watcher WHERE id = ?", stale, stale, client.id
        )
        is_expiring, is_lapsing = found[0] if found else (False, False)
        if is_expiring:
            await self._database.write(
                lambda tx: tx.update(Watcher.filter(id=client.id, expires_at__lt=until), expires_at=until)
            )
        if at_work and is_lapsing and await self._leases.held_by(client.id):
            keep_listening = f"UPDATE watcher SET listening_until = ? WHERE {LAPSING} AND id = ?"
            await self._database.write(lambda tx: tx.change(keep_listening, until, stale, client.id))

    def expect_heartbeat(self, tx: Transaction) -> None:
        """Schedule an expiry check. Call it when leasing a card's answer, since that client may never watch."""
        self._check_by(tx, self._clock.now() + CLIENT_IDLE_TIMEOUT)

    async def move_times_back(self, tx: Transaction, step: timedelta) -> None:
        """Move the deadlines of clients that are not in a watch back by `step`, after the clock was set back."""
        await tx.change(
            "UPDATE watcher SET expires_at = expires_at - ?, listening_until = listening_until - ?"
            " WHERE NOT waiting",
            *(step // MICROSECOND, step // MICROSECOND),
        )

    async def mark_disconnected(self, client_id: str) -> None:
        """Record a lost connection. The client may have died, so it is removed unless it gives a sign of life soon."""

        async def shorten(tx: Transaction) -> None:
            soon = self._clock.now() + RECONNECT_TIMEOUT
            await tx.update(Watcher.filter(id=client_id, waiting=False, expires_at__gt=soon), expires_at=soon)
            await self._abandon_answers(tx, client_id)
            self._check_by(tx, soon)

        await self._database.write(shorten)

    async def leave(self, client_id: str) -> None:
        await self._database.write_with_retry(
            lambda tx: self._remove(tx, client_id, because=Release.CLIENT_LEFT)
        )

    async def recover(self, tx: Transaction, node: str) -> None:
        """Recover the clients and leases of a stopped node. We cannot know whether its last results went out."""
        soon = self._clock.now() + RECONNECT_TIMEOUT
        await self._leases.mark(tx, await self._leases.open_answers(), BatchState.ABANDONED)
        for watcher in await Watcher.filter(node=node):
            if watcher.tie == ClientIdentity.SESSION:
                # Its client comes back under a new id. The row stays a while, so that nobody is told it has gone.
                await self._release_claims(tx, watcher.id, because=Release.RESTART)
            else:
                await self._leases.mark(tx, await self._leases.held_by(watcher.id), BatchState.DOUBTFUL)
            if watcher.listening_until:
                is_at_work = await self._leases.held_by(watcher.id)
                watcher.listening_until = max(watcher.listening_until, soon) if is_at_work else soon
            if watcher.tie == ClientIdentity.NAME:
                watcher.expires_at = max(
                    soon, min(watcher.expires_at, self._clock.now() + CLIENT_IDLE_TIMEOUT)
                )
            else:
                watcher.expires_at = soon
            watcher.waiting = False
            await tx.save(watcher)

    async def _release_claims(self, tx: Transaction, client_id: str, *, because: Release) -> None:
        for batch in await self._leases.held_by(client_id):
            await self._leases.release(tx, batch, because=because)
        await self._abandon_answers(tx, client_id)
        await self._listener(tx, ClientLeft(client_id))

    async def _abandon_answers(self, tx: Transaction, client_id: str) -> None:
        """Mark the client's card answers as abandoned. Only the asker can use them, so they are kept for its name."""
        answers = [batch for batch in await self._leases.open_answers() if batch.client_id == client_id]
        await self._leases.mark(tx, answers, BatchState.ABANDONED)

    async def _end_old_answers(self, tx: Transaction) -> list[datetime]:
        """End the expired leases of card answers. Returns the times at which the remaining ones expire."""
        ends = []
        for batch in await self._leases.open_answers():
            # While we were down, its client could give no sign.
            if (end := max(batch.returned_at, self._started_at) + CLIENT_IDLE_TIMEOUT) > self._clock.now():
                ends.append(end)
            elif batch.state == BatchState.DOUBTFUL:
                await self._leases.release(tx, batch, because=Release.CANCELLED)
            else:
                await self._leases.settle(tx, batch, because=Settlement.BLOCKING_CALL)
        return ends

    async def _remove(self, tx: Transaction, client_id: str, *, because: Release) -> None:
        await self._release_claims(tx, client_id, because=because)
        if await tx.delete(Watcher.filter(id=client_id)):
            await self._lost_listener(tx)

    async def _expire(self, tx: Transaction) -> datetime | None:
        now = self._clock.now()
        for watcher in await Watcher.filter(expires_at__lte=now):
            await self._remove(tx, watcher.id, because=Release.CLIENT_SILENT)
        if await tx.update(Watcher.filter(listening_until__lte=now), listening_until=None):
            await self._lost_listener(tx)
        moments = (
            moment for w in await Watcher.all() for moment in (w.listening_until, w.expires_at) if moment
        )
        self._next_check = min([*moments, *await self._end_old_answers(tx)], default=None)
        return self._next_check

    async def _lost_listener(self, tx: Transaction) -> None:
        tx.signal(MAIL)
        await self._listener(tx, ListenerLost())

    def _check_by(self, tx: Transaction, moment: datetime) -> None:
        if self._next_check is None or moment < self._next_check:
            tx.signal(PRESENCE)

"""Opens the database, and gives the rest of the bot its ways to write and to wait."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import datetime
from typing import TypeVar

from tortoise.backends.base.client import BaseDBAsyncClient
from tortoise.connection import get_connection
from tortoise.context import TortoiseContext

from core.clock import Clock
from storage.backends import Location, backend_for
from storage.backends.contract import Backend
from storage.cluster.roster import Roster
from storage.db.errors import DatabaseDamaged, LeaseLost, StorageUnavailable
from storage.db.notifier import Notifier
from storage.db.schema import APPS
from storage.db.transaction import Transaction
from storage.db.writer import Writer
from storage.repositories import receipts

log = logging.getLogger(__name__)

T = TypeVar("T")
RETRY_SECONDS = 5


def stop_if_cancelled() -> None:
    """Raise if this task is being cancelled. In a loop that survives errors, a failed last write would hide that."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


class Database:
    def __init__(self, backend: Backend, notifier: Notifier, clock: Clock, node: str) -> None:
        self.backend = backend
        self.clock = clock
        self.node = node
        self.notifier = notifier
        self.roster = Roster(node, is_shared=backend.is_shared)
        self._writer = Writer(clock, backend, notifier)
        self._intake = (
            Writer(clock, backend, notifier, takes_turns=False) if backend.is_shared else self._writer
        )

    @classmethod
    @asynccontextmanager
    async def open(cls, location: Location, *, clock: Clock, node: str) -> AsyncIterator["Database"]:
        """Models are usable in this task, and in the tasks that it starts, until the block ends."""
        backend, notifier = backend_for(location, node), Notifier()
        async with TortoiseContext() as context:
            await context.init({"connections": backend.connections(), "apps": APPS})
            async with backend.running(notifier):
                database = cls(backend, notifier, clock, node)
                try:
                    yield database
                finally:
                    await database._intake.close()
                    await database._writer.close()

    @property
    def problem(self) -> str | None:
        if cause := self.backend.damage.cause:
            return str(DatabaseDamaged(cause))
        return self._writer.problem or self._intake.problem or self.backend.problem

    @property
    def read_connection(self) -> BaseDBAsyncClient:
        """A connection for long reads, which would otherwise stall acknowledgements."""
        return get_connection("reports")

    def write(
        self, work: Callable[[Transaction], Awaitable[T]], *, urgent: bool = False
    ) -> asyncio.Future[T]:
        """Run `work` all or nothing; the result comes once it is durable.

        `work` may await only the database. It runs even if the caller is cancelled meanwhile.
        """
        return self._writer.submit(work, urgent=urgent)

    def write_intake(self, work: Callable[[Transaction], Awaitable[T]]) -> asyncio.Future[T]:
        """An urgent write that only inserts events, and so need not wait for another node's turn."""
        return self._intake.submit(work, urgent=True)

    async def write_once(self, key: str | None, work: Callable[[Transaction], Awaitable[str]]) -> str:
        """Like `write`, but a repeat of `key` gets the first result and does nothing."""
        if key is None:
            return await self.write(work)

        async def unless_done(tx: Transaction) -> str:
            if (earlier := await receipts.get(key)) is not None:
                return earlier
            value = await work(tx)
            await receipts.add(tx, key, value, self.clock.now())
            return value

        return await self.write(unless_done)

    async def write_with_retry(self, work: Callable[[Transaction], Awaitable[T]]) -> T:
        """Like `write`, but retries while the database is full, locked or unreachable."""
        return await self.with_retry(lambda: self.write(work))

    async def with_retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try until the database is back. For work that an outage must not fail."""
        while True:
            try:
                return await attempt()
            except LeaseLost:
                raise
            except StorageUnavailable:
                await self.clock.sleep(RETRY_SECONDS)

    def exclusively(self, name: str) -> AbstractAsyncContextManager[bool]:
        """Wait until no other node is in a block of this name, and tell whether one was.

        This saves work from being done twice. A lost connection frees the lock, so only claims keep work safe.
        """
        return self.backend.exclusively(name)

    async def on_one_node(
        self, name: str, work: Callable[[], Awaitable[None]], *, unfit: asyncio.Event | None = None
    ) -> None:
        """Run a worker on whichever node gets there first, and on another once that one is gone.

        Setting `unfit` lets another node have a try.
        """
        await self.backend.on_one_node(name, work, unfit or asyncio.Event())

    async def wait_for(
        self, topic: str, read: Callable[[], Awaitable[T | None]], until: datetime
    ) -> T | None:
        """Read after each signal, until there is a value or the time is up."""
        with self.notifier.listen(topic) as woken:
            while True:
                woken.clear()
                value = await self.with_retry(read)
                if value is not None or self.clock.now() >= until:
                    return value
                await self.clock.wait(woken, until=until)

    async def run_worker(self, topic: str, step: Callable[[], Awaitable[datetime | None]]) -> None:
        """Run `step` now, after each signal, and at the time that it last returned. Never ends."""
        with self.notifier.listen(topic) as woken:
            while True:
                woken.clear()
                try:
                    due = await step()
                except StorageUnavailable:
                    stop_if_cancelled()
                    due = self.clock.after(RETRY_SECONDS)
                except Exception:
                    log.exception("Work on %s failed, and will be tried again", topic)
                    due = self.clock.after(RETRY_SECONDS)
                await self.clock.wait(woken, until=due)
